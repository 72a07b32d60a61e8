//! Works out what users have to run for a release that breaks, with holdfast and without.

use anyhow::Result;
use serde_json::Value;

use super::trial::{Trial, is_broken};
use crate::kinds::{self, Family, workload};
use crate::model::command::ShellCommand;
use crate::model::labels::{Selector, selects};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ConflictKind, Judged};
use crate::model::remedy::{Goal, Means};
use crate::policy::{Consent, OnChange, flag_value};
use crate::report::chart::{BrokenObject, UpgradeSteps};
use crate::run::Request;

/// `shown` are the objects that no earlier set of values has shown. The commands resolve all that this one shows.
pub(super) fn of(trial: &Trial, shown: &[ObjectId], chart: &str, version: &str) -> Result<UpgradeSteps> {
    let target = &trial.session.request().target;
    let release = target.release.as_ref().map_or("", |release| &release.name);
    let upgrade = |program: &[&str]| {
        let words = ["upgrade", release, &format!("REPO/{chart}"), "--version", version, "--reset-then-reuse-values"];
        ShellCommand::new(program).with(words).with_flag("-n", &target.namespace)
    };
    let with_holdfast = upgrade(&["helm", "holdfast"]);
    let mut objects = Vec::new();
    for object in trial.outcome.objects.iter().filter(|object| is_broken(object) && shown.contains(&object.id)) {
        objects.push(BrokenObject::Changed(object.id.clone(), object.findings.clone()));
    }
    let removed = trial.outcome.removed.iter().filter(|removed| shown.contains(&removed.id));
    objects.extend(removed.map(|removed| BrokenObject::Deleted(removed.id.clone())));
    let pins = passes(trial, &trial.session.request().with_on_change(OnChange::Pin))?;
    Ok(UpgradeSteps {
        values: (!trial.variant.files.is_empty()).then(|| trial.variant.name.clone()),
        objects,
        replacing: replacing(trial, with_holdfast.clone())?,
        pinning: pins.then(|| with_holdfast.with(["--on-change", "pin"])),
        by_hand: by_hand(trial).map(|commands| [commands, vec![upgrade(&["helm"])]].concat()),
    })
}

fn passes(trial: &Trial, request: &Request) -> Result<bool> {
    let outcome = trial.session.fork().check_for(request, &trial.manifests)?;
    Ok(trial.losses(&outcome).is_empty() && !outcome.objects.iter().any(is_broken))
}

/// The command that replaces the objects and moves their data, if that resolves everything.
fn replacing(trial: &Trial, upgrade: ShellCommand) -> Result<Option<ShellCommand>> {
    let mut request = trial.session.request().with_on_change(OnChange::Recreate);
    request.purpose.leads_to_job = true;
    let outcome = trial.session.fork().check_for(&request, &trial.manifests)?;
    let of_objects = outcome.objects.iter().flat_map(|object| &object.remedies);
    let mut consents = Vec::new();
    for remedy in of_objects.chain(outcome.removed.iter().flat_map(|removed| &removed.remedies)) {
        if let Means::Move { consent, renamed: None, .. } = &remedy.means {
            consents.push(consent.clone());
        }
    }
    // Two renders do not show the claims of a StatefulSet, which stay as they are unless they are moved.
    consents.extend(outcome.with_action(Action::Recreate).filter(|set| changes_storage(set)).map(|set| set.id.clone()));
    consents.sort();
    consents.dedup();
    request.policy.move_data = !consents.is_empty();
    request.policy.consent.extend(consents.iter().map(Consent::of));
    let command = upgrade.with(["--on-change", "recreate"]).with_switch("--move-data", request.policy.move_data);
    Ok(passes(trial, &request)?.then(|| command.with_flag("--consent", consents.iter().map(flag_value))))
}

fn changes_storage(set: &Judged) -> bool {
    let is_of_volume =
        |key: &&str| set.findings.iter().any(|own| own.path.passes("volumeClaimTemplates") && own.path.passes(key));
    ["storageClassName", "accessModes"].iter().any(is_of_volume)
}

/// The commands that let a plain upgrade through. None if data would go, or would be left behind.
fn by_hand(trial: &Trial) -> Option<Vec<ShellCommand>> {
    let (live, target) = (&trial.session.live, &trial.session.request().target);
    if !trial.losses(&trial.outcome).is_empty() {
        return None;
    }
    let mut commands = Vec::new();
    for object in trial.outcome.objects.iter().filter(|object| is_broken(object)) {
        if let Some(patch) = clearing(object) {
            commands.push(patch.clone());
            continue;
        }
        let (last, next) = (live.previous(&object.id)?, &trial.manifests[object.index].value);
        match Family::of(next) {
            _ if object.conflict != ConflictKind::Update => return None,
            Family::StatefulSet if !keeps_its_claims(&last, next) => return None,
            // A cascade can take its claims along.
            Family::StatefulSet => {
                commands.push(target.kubectl(&["delete"], &object.id, &["--cascade=orphan"]));
                let adopts_pods = selects(&next["spec"]["selector"], &workload::pod_labels(&last))
                    && kinds::stateful_set::has_same_volumes(&last, next)
                    && last["spec"]["serviceName"] == next["spec"]["serviceName"];
                if !adopts_pods {
                    let pods = Selector::read(&last["spec"]["selector"]).query();
                    let delete = ShellCommand::new(&["kubectl", "delete", "pods", "-l", &pods]);
                    commands.push(delete.with_flag("-n", &object.id.namespace));
                }
            }
            _ if kinds::holds_data(&object.id) => return None,
            _ => commands.push(target.kubectl(&["delete"], &object.id, &[])),
        }
    }
    Some(commands)
}

/// The patch for an object whose only fault is a leftover of the last release.
fn clearing(object: &Judged) -> Option<&ShellCommand> {
    let remedy = object.remedies.iter().find(|remedy| remedy.goal == Goal::ClearLeftover)?;
    match &remedy.means {
        Means::Run(patch) if object.findings.len() == 1 => Some(patch),
        _ => None,
    }
}

fn keeps_its_claims(last: &Value, next: &Value) -> bool {
    kinds::stateful_set::assumed_claims(last, 0).iter().all(|claim| kinds::stateful_set::has_claim(next, claim))
}
