//! A new image that cannot open the files of the old one.

use super::{Break, Fix, Reach, Transition, has_bound_claim, pairing};
use crate::judge::Upgrade;
use crate::kinds::formats::{DataFormat, FORMATS};
use crate::kinds::mounts::Container;
use crate::kinds::{Kind, workload};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::text;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::Concern;

pub(super) fn compare<'a>(
    upgrade: &'a Upgrade<'a>,
    transition: &Transition<'a>,
    reader: &dyn Reader,
    reach: &mut Reach<'a>,
) -> Result<(), ServerError> {
    let id = &transition.rendered.id;
    // A task uses such an image for its client.
    if Kind::for_id(id).family.runs_once() || id.kind == workload::CRON_JOB {
        return Ok(());
    }
    let [before, after] = transition.containers();
    for old in before.iter().filter(|old| !old.is_init) {
        let Some(new) = pairing::successor(old, &before, &after).filter(|new| new.image() != old.image()) else {
            continue;
        };
        let Some((old_row, new_row)) = rows(upgrade, old, new) else { continue };
        if !is_server(old_row, old) || !shares_a_claim(old, new) || !has_bound_claim([old], reader)? {
            continue;
        }
        let (format, path) = (&old_row.name, new.field.key("image"));
        let (Some(from), Some(to)) = (old_row.major(old.image()), new_row.major(new.image())) else {
            let note = format!("Whether {id} can open its {format} files is not known: an image's tag has no version.");
            reach.concerns.push((Concern::BlindSpot, note));
            continue;
        };
        if new_row.opens(from, to) {
            continue;
        }
        let reason = format!("Its claim holds the files of {format} {from}, which {format} {to} refuses to open.");
        let values = [old.spec.get("image"), new.spec.get("image")];
        let fix = Fix::Image { rendered: new.image().to_owned(), live: old.image().to_owned() };
        reach.breaks.push(Break {
            rendered: transition.rendered,
            finding: transition.finding(upgrade, "data-format", path, values, reason),
            subjects: vec![id.clone(), transition.old_id.clone()],
            goal: Goal::AcceptVersion,
            left: Vec::new(),
            successions: Vec::new(),
            predecessor: None,
            is_in_doubt: false,
            fixes: Ok(vec![(transition.rendered.index, fix)]),
            by_hand: Remedy::new(
                Goal::StayOnVersion,
                Means::KeepImageByValues { format: format.to_string(), version: from.to_string() },
            ),
        });
    }
    Ok(())
}

/// The rows of two containers that keep the same format. The policy's own come first.
fn rows<'u>(upgrade: &'u Upgrade, old: &Container, new: &Container) -> Option<(&'u DataFormat, &'u DataFormat)> {
    let row = |container: &Container| {
        upgrade.run.policy.formats.iter().chain(&*FORMATS).find(|row| row.is_for(container.image()))
    };
    row(old).zip(row(new)).filter(|(old, new)| old.name == new.name)
}

/// A container with a command of its own, and no claim at the data folder, is a client such as a backup sidecar.
fn is_server(row: &DataFormat, container: &Container) -> bool {
    let data = folder(row, container).and_then(|folder| container.find(&folder));
    container.spec["command"].is_null() || data.is_some_and(|(_, view)| view.storage.is_claimed())
}

/// On other claims the new version starts empty, which is a break of its own.
fn shares_a_claim(old: &Container, new: &Container) -> bool {
    let mut claimed = old.mounts.iter().filter(|mount| mount.view.storage.is_claimed());
    claimed.any(|mount| new.mounts.iter().any(|other| other.view.storage.is_same(&mount.view.storage)))
}

/// Where a container keeps its files. None if a variable says so that is set from elsewhere.
fn folder(row: &DataFormat, container: &Container) -> Option<String> {
    match row.variables.iter().find_map(|name| container.variable(name)) {
        Some(variable) => {
            Some(text(variable, "/value").to_owned()).filter(|path| path.starts_with('/') && !path.contains('$'))
        }
        None => row.folder.clone(),
    }
}

/// The data folders of a database before and after, and the variables that differ. None for any other program, and
/// for another major version, which may keep its files elsewhere.
pub(super) fn data_folders<'u>(
    upgrade: &'u Upgrade,
    old: &Container,
    new: &Container,
) -> Option<(String, String, Vec<&'u str>)> {
    let (old_row, new_row) = rows(upgrade, old, new)?;
    if old_row.major(old.image()) != new_row.major(new.image()) {
        return None;
    }
    let variables =
        new_row.variables.iter().map(String::as_str).filter(|name| old.variable(name) != new.variable(name));
    Some((folder(old_row, old)?, folder(new_row, new)?, variables.collect()))
}
