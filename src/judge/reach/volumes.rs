//! Follows each claim through the upgrade: who mounts it, where, and which folder of it.

use serde_json::Value;

use super::{Break, Fix, Reach, Transition, bound_claims, formats, pairing};
use crate::judge::Upgrade;
use crate::kinds::mounts::{self, Container, Mount, Storage, View, below};
use crate::kinds::{Family, Kind, claim, placeholder, stateful_set, volume};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, annotation, items, name, text};
use crate::model::outcome::ClaimSuccession;
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::Concern;
use crate::model::words::{first_few, has_word};

/// The fields by which an autoscaler names its workload.
const TARGETS: [&str; 2] = ["scaleTargetRef", "targetRef"];

/// A container that no longer finds its data.
struct Loss<'c> {
    container: &'c Container<'c>,
    mount: &'c Mount<'c>,
    /// Where it looked for its data, and what it found.
    had: (String, View),
    successor: &'c Container<'c>,
    /// The mount in which the successor looks, and what it finds there.
    finds: Option<(&'c Mount<'c>, View)>,
    /// The variables that name the folder, if they differ.
    variables: Vec<&'c str>,
}

pub(super) fn follow<'a>(
    upgrade: &'a Upgrade<'a>,
    transition: &Transition<'a>,
    reader: &dyn Reader,
    reach: &mut Reach<'a>,
) -> Result<(), ServerError> {
    let [before, after] = transition.containers();
    let mut storages = Vec::new();
    for mount in before.iter().flat_map(|container| &container.mounts) {
        if mount.view.storage.is_claimed() && !storages.contains(&&mount.view.storage) {
            storages.push(&mount.view.storage);
        }
    }
    for storage in storages {
        let mut losses = losses(upgrade, storage, &before, &after);
        if losses.is_empty() || is_left_to_recreation(transition, storage, &after) {
            continue;
        }
        let left = bound_claims(storage, reader)?;
        let mut lasting = Vec::new();
        for loss in losses.drain(..) {
            if !left.is_empty() && !has_its_data(upgrade, &loss, &left, reader)? {
                lasting.push(loss);
            }
        }
        let Some(first) = lasting.first() else { continue };
        let (path, values) = field_of(transition, first);
        if transition.is_unresolved(upgrade, &path) {
            let note =
                format!("Whether {} stays on {storage} is not known: {path} is not final.", transition.rendered.id);
            reach.concerns.push((Concern::BlindSpot, note));
            continue;
        }
        let finding = transition.finding(upgrade, "data-out-of-reach", path, values, reason(transition, first, &left));
        let successions = successions(upgrade, transition, first, &left);
        let mut subjects = left.clone();
        if matches!(storage, Storage::Template(_)) {
            subjects = vec![transition.old_id.clone()];
            subjects.extend(left.first().filter(|_| left.len() == 1).cloned());
        }
        reach.breaks.push(Break {
            rendered: transition.rendered,
            finding,
            subjects,
            goal: Goal::StartAfresh,
            left,
            successions,
            predecessor: transition.is_renamed().then(|| transition.old_id.clone()),
            is_in_doubt: transition.is_in_doubt,
            fixes: fixes(upgrade, transition, &lasting),
            by_hand: Remedy::new(Goal::StayOnData, by_hand(transition, first)),
        });
    }
    Ok(())
}

/// The claim that takes the place of each one that is left. There are none unless that is clear for all of them.
fn successions(upgrade: &Upgrade, transition: &Transition, loss: &Loss, left: &[ObjectId]) -> Vec<ClaimSuccession> {
    let had = &loss.had.1;
    let Some((_, finds)) = &loss.finds else { return Vec::new() };
    if finds.folder != had.folder || finds.storage.is_same(&had.storage) {
        return Vec::new();
    }
    let numbered =
        |template: &ObjectId, suffix: &str| ObjectId { name: format!("{}{suffix}", template.name), ..template.clone() };
    let successor = |old: &ObjectId| match (&had.storage, &finds.storage) {
        (Storage::Claim(_), Storage::Claim(new)) => Some(new.clone()),
        // A set that keeps its name is replaced for a change of its templates, which has a move of its own.
        _ if !transition.is_renamed() => None,
        (Storage::Template(earlier), Storage::Template(new)) => {
            Some(numbered(new, old.name.strip_prefix(&earlier.name)?))
        }
        (Storage::Template(_), Storage::Claim(new)) if left.len() == 1 => Some(new.clone()),
        (Storage::Claim(_), Storage::Template(new)) => {
            let renames = upgrade.run.policy.renamed.iter().filter(|renamed| renamed.old == old.name);
            let mut named = renames.map(|renamed| ObjectId { name: renamed.new.clone(), ..new.clone() });
            let first = numbered(new, &format!("-{}", stateful_set::first_ordinal(&transition.new)));
            Some(named.find(|claim| finds.storage.includes(claim)).unwrap_or(first))
        }
        _ => None,
    };
    let predecessor = transition.is_renamed().then(|| transition.old_id.clone());
    let pairs = left
        .iter()
        .map(|old| Some(ClaimSuccession { from: old.clone(), to: successor(old)?, predecessor: predecessor.clone() }));
    pairs.collect::<Option<_>>().unwrap_or_default()
}

/// Where the containers that mount some storage would not find the same there.
fn losses<'c>(
    upgrade: &'c Upgrade,
    storage: &Storage,
    before: &'c [Container<'c>],
    after: &'c [Container<'c>],
) -> Vec<Loss<'c>> {
    let mounts_it = |container: &&Container| container.mounts.iter().any(|mount| mount.view.storage == *storage);
    let users = Vec::from_iter(before.iter().filter(mounts_it));
    let mut losses = Vec::new();
    for (nth, container) in users.iter().enumerate() {
        let Some(successor) = pairing::successor(container, before, after) else { continue };
        // The first is the application. A helper beside it may stop mounting its data, and an init container mount it anywhere.
        let is_helper = nth > 0;
        if is_helper && container.is_init {
            continue;
        }
        let folders = formats::data_folders(upgrade, container, successor);
        if let Some((old_folder, new_folder, variables)) = folders
            && let Some((mount, had)) = container.find(&old_folder).filter(|(_, had)| had.storage == *storage)
        {
            let finds = successor.find(&new_folder);
            if !finds.as_ref().is_some_and(|(_, view)| is_same(view, &had)) {
                losses.push(Loss { container, mount, had: (old_folder, had), successor, finds, variables });
            }
            continue;
        }
        for mount in container.mounts.iter().filter(|mount| mount.view.storage == *storage) {
            let finds = successor.find(&mount.path);
            let is_there = finds.as_ref().is_some_and(|(_, view)| is_same(view, &mount.view));
            let is_let_go = is_helper && finds.is_none();
            if !is_there
                && !is_let_go
                && !is_split(container, mount, successor)
                && !is_told_where(container, mount, successor)
            {
                let had = (format!("/{}", mount.path), mount.view.clone());
                losses.push(Loss { container, mount, had, successor, finds, variables: Vec::new() });
            }
        }
    }
    losses
}

fn is_same(view: &View, other: &View) -> bool {
    view.storage.is_same(&other.storage) && view.folder == other.folder
}

/// Whether the mount gives way to mounts of its folders, each where it was.
fn is_split(container: &Container, mount: &Mount, successor: &Container) -> bool {
    let mut inner = successor.mounts.iter().filter(|inner| below(&mount.path, &inner.path).is_some());
    inner.any(|inner| {
        container.find(&inner.path).is_some_and(|(_, had)| had.storage.is_claimed() && is_same(&had, &inner.view))
    })
}

/// Whether the mount moves, and the container's arguments or variables, which named its old path, name the new one.
fn is_told_where(container: &Container, mount: &Mount, successor: &Container) -> bool {
    let names = |container: &Container, path: &str| {
        let run = ["command", "args", "env"].map(|key| container.spec[key].to_string()).concat();
        has_word(&run, &format!("/{path}"))
    };
    let mut moved = successor.mounts.iter().filter(|moved| is_same(&moved.view, &mount.view));
    names(container, &mount.path) && moved.any(|moved| names(successor, &moved.path))
}

/// A set that drops a claim template must be replaced, and the assessment of that asks for consent or moves the data.
fn is_left_to_recreation(transition: &Transition, storage: &Storage, after: &[Container]) -> bool {
    let is_mounted = after.iter().flat_map(|container| &container.mounts).any(|mount| mount.view.storage == *storage);
    let has_template = items(&transition.new, "/spec/volumeClaimTemplates").iter().any(|template| {
        matches!(storage, Storage::Template(id) if id.name == format!("{}-{}", name(template), transition.old_id.name))
    });
    transition.is_refused && matches!(storage, Storage::Template(_)) && !is_mounted && !has_template
}

/// Whether the other claim that the successor finds has the same data: the same volume, a clone, or a finished move.
fn has_its_data(upgrade: &Upgrade, loss: &Loss, left: &[ObjectId], reader: &dyn Reader) -> Result<bool, ServerError> {
    let (Some((_, view)), [old_id]) = (&loss.finds, left) else { return Ok(false) };
    let Storage::Claim(new_id) = &view.storage else { return Ok(false) };
    if view.folder != loss.had.1.folder {
        return Ok(false);
    }
    let rendered = upgrade.rendered(new_id).map(|rendered| rendered.manifest.clone());
    let Some(new) = reader.get("v1", new_id)?.present().or(rendered) else { return Ok(false) };
    if placeholder::is(&new) {
        return Ok(false);
    }
    if claim::is_clone_of(&new, &old_id.name) {
        return Ok(true);
    }
    let old = reader.get("v1", old_id)?.present().unwrap_or_default();
    if claim::volume_name(&old).is_empty() || claim::volume_name(&new).is_empty() {
        return Ok(false);
    }
    let new_volume = reader.get("v1", &claim::volume_id(&new))?.present().unwrap_or_default();
    Ok([Some(claim::volume_name(&new)), annotation(&new_volume, volume::MOVED_FROM)]
        .contains(&Some(claim::volume_name(&old))))
}

/// The field that makes the difference, with its values before and after.
fn field_of<'c>(transition: &'c Transition, loss: &Loss<'c>) -> (FieldPath, [Option<&'c Value>; 2]) {
    let Transition { old, new, .. } = transition;
    let Some((found, view)) = &loss.finds else {
        let list = loss.mount.field.parent().unwrap_or_default();
        return (loss.successor.field.join(&list), [Some(loss.mount.item), None]);
    };
    let mount_field = loss.successor.field.join(&found.field);
    if view.storage.is_same(&loss.had.1.storage) {
        if let Some(variable) = loss.variables.first() {
            let values = [loss.container, loss.successor].map(|container| container.variable(variable));
            return (loss.successor.field.key("env"), values);
        }
        return (mount_field, [Some(loss.mount.item), Some(found.item)]);
    }
    let old_volume = mounts::volume_named(old, text(loss.mount.item, "/name")).map(|(_, volume)| volume);
    match (&view.storage, mounts::volume_named(new, text(found.item, "/name"))) {
        (Storage::Template(_), _) if old["kind"] != new["kind"] => {
            (FieldPath::of(&["kind"]), [old.get("kind"), new.get("kind")])
        }
        (Storage::Template(_), _) if name(old) != name(new) => {
            let path = FieldPath::of(&["metadata", "name"]);
            (path.clone(), [path.get(old), path.get(new)])
        }
        (Storage::Claim(_) | Storage::Other(_), Some((nth, volume))) => {
            let volumes = mounts::pod_spec_path(new).unwrap_or_default().key("volumes");
            (volumes.index(nth), [old_volume, Some(volume)])
        }
        _ => (mount_field, [Some(loss.mount.item), Some(found.item)]),
    }
}

fn reason(transition: &Transition, loss: &Loss, left: &[ObjectId]) -> String {
    let (path, had) = &loss.had;
    let succession = match (transition.is_renamed(), transition.is_in_doubt) {
        (false, _) => String::new(),
        (true, false) => format!("It takes the place of {}. ", transition.old_id),
        (true, true) => format!("It seems to take the place of {}, though that is in doubt. ", transition.old_id),
    };
    let finds = loss.finds.as_ref().map_or("no volume".to_owned(), |(_, view)| view.to_string());
    format!(
        "{succession}At {path}, the container {} has {had}, and would find {finds}. The data in {} would be left behind.",
        loss.container.name(),
        first_few(left.iter().map(|claim| claim.name.clone()))
    )
}

fn by_hand(transition: &Transition, loss: &Loss) -> Means {
    let (path, had) = &loss.had;
    match (&had.storage, transition.is_renamed()) {
        (Storage::Template(_), true) => Means::KeepNameByValues(transition.old_id.clone()),
        _ => Means::KeepMountByValues { volume: had.to_string(), path: path.to_string() },
    }
}

/// A renamed workload keeps its name. The applier would start a successor on the volume while the old pods still write.
fn fixes(upgrade: &Upgrade, transition: &Transition, losses: &[Loss]) -> Result<Vec<(usize, Fix)>, String> {
    let index = transition.rendered.index;
    let mut fixes = if transition.is_renamed() { keep_name(upgrade, transition)? } else { Vec::new() };
    for loss in losses {
        let container = loss.successor.name().to_owned();
        for name in &loss.variables {
            let item = loss.container.variable(name).cloned();
            fixes.push((index, Fix::Variable { container: container.clone(), name: (*name).to_owned(), item }));
        }
        let volume = match loss.mount.view.storage {
            Storage::Template(_) => None,
            Storage::Claim(_) | Storage::Other(_) => {
                mounts::volume_named(&transition.old, text(loss.mount.item, "/name"))
            }
        };
        let list = loss.mount.field.parent().unwrap_or_default().to_string();
        let (item, volume) = (loss.mount.item.clone(), volume.map(|(_, volume)| volume.clone()));
        fixes.push((index, Fix::Mount { container, list, item, volume }));
    }
    Ok(fixes)
}

fn keep_name(upgrade: &Upgrade, transition: &Transition) -> Result<Vec<(usize, Fix)>, String> {
    let (old, new) = (&transition.old_id, &transition.rendered.id);
    if !old.is(&new.group, &new.kind) || old.namespace != new.namespace {
        return Err(format!("it would start on the volume while {old} still runs"));
    }
    if upgrade.run.output.has_fixed_names {
        return Err(format!("it would have to keep the name {}, which no patch or function can give it", old.name));
    }
    let name = |field: FieldPath| Fix::Field { field, value: Some(old.name.as_str().into()) };
    let mut fixes = vec![(transition.rendered.index, name(FieldPath::of(&["metadata", "name"])))];
    for other in upgrade.objects.iter().filter(|other| other.id.namespace == new.namespace) {
        for key in TARGETS {
            let target = &other.manifest["spec"][key];
            if target["name"] == new.name.as_str() && target["kind"].as_str().is_none_or(|kind| kind == new.kind) {
                fixes.push((other.index, name(FieldPath::of(&["spec", key, "name"]))));
            }
        }
        if Kind::for_id(new).family == Family::StatefulSet && names_a_pod(other.manifest, &new.name) {
            return Err(format!("it would have to keep the name {}, but {} names its pods anew", old.name, other.id));
        }
    }
    Ok(fixes)
}

/// Whether a manifest has the name of a set's pod, with an ordinal or a variable for one.
fn names_a_pod(manifest: &Value, set: &str) -> bool {
    let (text, prefix) = (manifest.to_string(), format!("{set}-"));
    let mut rests = text.match_indices(&prefix).map(|(start, _)| &text[start + prefix.len()..]);
    // A chart's label has a version there.
    let is_ordinal = |rest: &str| {
        let after = rest.trim_start_matches(|character: char| character.is_ascii_digit());
        let is_version =
            after.strip_prefix('.').is_some_and(|more| more.starts_with(|next: char| next.is_ascii_digit()));
        after.len() < rest.len() && !is_version
    };
    rests.any(|rest| is_ordinal(rest) || rest.starts_with(['$', '{', '%']))
}
