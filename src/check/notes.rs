//! What there is to tell of a run as a whole.

use crate::judge::{ApplyPhase, Judgement, Rendered, Upgrade};
use crate::kinds::{Family, Kind};
use crate::live::{Origin, Release};
use crate::model::gitops;
use crate::model::object::ObjectId;
use crate::model::outcome::{Outcome, Verdict};
use crate::model::version::KubeVersion;
use crate::model::words::first_few;
use crate::run::Request;

/// Why what the upgrade of a named release removes is not known.
pub(super) fn unknown_release(upgrade: &Upgrade) -> Option<String> {
    match upgrade.live.releases.get(upgrade.run.target.release.as_ref()?)? {
        Release::Unknown(why) if upgrade.run.policy.previous.is_none() => Some(format!(
            "What the upgrade removes is not known without Helm's record ({why}). --previous can stand in."
        )),
        Release::Unknown(_) | Release::Recorded { .. } | Release::Absent => None,
    }
}

/// Names the objects whose change makes Flux apply others, which this run does not see.
pub(super) fn unrendered(upgrade: &Upgrade) -> Option<String> {
    let changes = |rendered: &&Rendered| {
        (gitops::is_helm_release(&rendered.id) || gitops::is_kustomization(&rendered.id))
            && !rendered.skipped
            && upgrade.changes_spec(rendered)
    };
    if upgrade.run.target.kustomization.is_some() {
        return None;
    }
    let changed = upgrade.objects.iter().filter(changes);
    let names = first_few(changed.map(|rendered| rendered.id.to_string()));
    (!names.is_empty())
        .then(|| format!("What Flux renders for {names} was not looked at. `holdfast flux` judges that."))
}

/// What limits the whole run.
pub(super) fn limits(upgrade: &Upgrade, judgements: &[Judgement], dry_runs: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let unknown = judgements.iter().filter(|judgement| judgement.last_applied_unknown).count();
    if upgrade.live.origin == Origin::Render {
        notes.push("Only two renders were compared; a cluster's own state and rules can still refuse this.".to_owned());
    } else if unknown > 0 {
        notes.push(format!(
            "Nothing tells what was last applied to {unknown} of the objects, so a dropped field goes unseen. \
             Use `holdfast snapshot`, `kubectl get --show-managed-fields` or --previous."
        ));
    }
    let conflicts = judgements.iter().any(|judgement| judgement.verdict() == Verdict::Immutable);
    if conflicts && upgrade.run.input.lacks_lookup {
        notes.push(
            "Helm's `lookup` finds nothing in this run, so a value that the chart would reuse can look changed. With \
             --dry-run=server, the verdict is the real upgrade's."
                .to_owned(),
        );
    }
    if conflicts
        && upgrade.hooks.iter().any(|hook| hook.phase < ApplyPhase::Main && Family::of(hook.manifest).runs_once())
    {
        notes.push(
            "A hook runs before these objects are applied. If it replaces one of them itself, let that one through \
             with --skip KIND/NAME."
                .to_owned(),
        );
    }
    if upgrade.version < KubeVersion::OLDEST {
        notes.push(format!(
            "The rules describe Kubernetes {} and later; this is {}.",
            KubeVersion::OLDEST,
            upgrade.version
        ));
    } else if upgrade.version > KubeVersion::NEWEST {
        notes.push(format!(
            "The rules describe Kubernetes up to {}; this is {}, {}.",
            KubeVersion::NEWEST,
            upgrade.version,
            if dry_runs { "so dry runs decide" } else { "and no dry run confirms them" }
        ));
    }
    notes
}

/// Names each `--consent`, `--renamed` and `--move-data` that changes nothing, since its user counts on it.
pub(crate) fn idle_flags(outcome: &Outcome, run: &Request) -> Vec<String> {
    let conflicts =
        outcome.objects.iter().filter(|object| object.verdict == Verdict::Immutable).map(|object| &object.id);
    let at_stake = outcome.removed.iter().filter(|removed| removed.holds.is_some()).map(|removed| &removed.id);
    let at_stake = Vec::from_iter(at_stake.chain(conflicts).chain(&outcome.consented));
    let is_of = |id: &ObjectId, family: Family| Kind::for_id(id).family == family;
    let has_claims = |id: &ObjectId| is_of(id, Family::Claim) || is_of(id, Family::StatefulSet);
    // With consent, a set's claims move to the class of its template, although the set has no conflict.
    let sets = outcome.objects.iter().filter(|object| object.verdict != Verdict::New).map(|object| &object.id);
    let sets =
        sets.filter(|id| run.policy.may_move_data() && is_of(id, Family::StatefulSet) && run.consents_to_loss(id));
    let at_stake = Vec::from_iter(at_stake.into_iter().chain(sets));
    let stays = |id: &ObjectId| outcome.objects.iter().any(|object| object.id == *id && object.verdict != Verdict::New);
    let movable =
        Vec::from_iter(at_stake.iter().filter(|id| is_of(id, Family::Claim) || (has_claims(id) && stays(id))));

    let mut notes = Vec::new();
    for consent in &run.given.keys.consent {
        if !at_stake.iter().any(|id| consent.names(id, run.target.home())) {
            notes.push(format!("--consent {consent} applies to nothing: no object of that name needs it."));
        }
    }
    for renamed in &run.given.keys.renamed {
        let names_data = movable.iter().any(|id| id.name == renamed.old || is_of(id, Family::StatefulSet));
        let is_new_workload = |id: &ObjectId| id.name == renamed.new && Kind::for_id(id).family.runs_pods();
        let names_workload = outcome.objects.iter().any(|object| is_new_workload(&object.id));
        if !(names_workload || (names_data && run.policy.may_move_data())) {
            let (old, new) = (&renamed.old, &renamed.new);
            notes.push(format!(
                "--renamed {old}={new} applies to nothing: it names a workload, or a claim or a claim template for --move-data."
            ));
        }
    }
    if run.given.keys.move_data && movable.is_empty() && outcome.successions.is_empty() {
        notes.push("--move-data applies to nothing: no claim is replaced or renamed. No data moves.".to_owned());
    }
    notes
}
