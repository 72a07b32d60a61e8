//! What is left of an intent in a cluster, and the plan for that.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::intent::{ChangeAction, IntendedChange, JobIntent};
use super::successors::{self, End};
use crate::kinds::{claim, placeholder};
use crate::manifest::Manifest;
use crate::model::lookup::{Lookup, Query};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ClaimSuccession, Judged, Outcome, Verdict};
use crate::plan::lookups::Lookups;
use crate::plan::{Facts, Intent, Plan, Section};
use crate::policy::{Consent, OnChange, Policy};
use crate::recreation::Recreation;
use crate::recreation::operator::Operator;
use crate::run::{GivenFlags, Request};
use crate::session::Session;

/// The session of the Job. It knows no release, and takes its manifests for a part of the applier's.
pub(super) fn open(intent: &JobIntent, given: &GivenFlags) -> Result<Session> {
    let mut policy = Policy { namespace: Some(intent.workplace().to_owned()), no_prune: true, ..intent.read_policy()? };
    policy.skip.extend(intent.with_action(ChangeAction::Expect).map(|change| Consent::of(&change.object.id())));
    Session::open(Request::new(GivenFlags { force_conflicts: true, command: None, ..given.clone() }, policy))
}

/// The plan that the Job would have now, or why it would have none. `lookups` is what the chart reads.
pub(crate) fn rehearse(intent: &JobIntent, beside: &Session, lookups: &Lookups) -> Result<Result<Plan, String>> {
    let cluster = &beside.request().target.cluster;
    let keys = Policy { kubeconfig: cluster.kubeconfig.clone(), context: cluster.context.clone(), ..Policy::default() };
    let session = open(intent, &GivenFlags { keys, ..GivenFlags::default() })?;
    let operator = Operator::of_job(None);
    let manifests = manifests(intent, &session)?;
    let deleted = to_delete(intent, &Facts::fresh(session.required_cluster()?, Vec::new()))?;
    let mut plan = Plan::default();
    if !manifests.is_empty() {
        let mut recreation = Recreation::open(session, &operator, &manifests, true)?;
        recreation.chart.lookups = lookups.clone();
        let outcome = judge(intent, &mut recreation)?;
        if let Some(why) = objection(&outcome) {
            return Ok(Err(why));
        }
        plan = recreation.draft(&outcome)?;
    }
    plan.sections.extend(deleted.iter().map(|object| Section::left_to_applier(Intent::Replace(ObjectId::of(object)))));
    Ok(Ok(plan))
}

/// Why an outcome gets no plan, if it gets none.
pub(super) fn objection(outcome: &Outcome) -> Option<String> {
    let stops = |object: &&Judged| object.action == Action::Abort || object.is_unchecked();
    let Some(object) = outcome.objects.iter().find(stops) else {
        return (outcome.exit_code() != 0).then(|| outcome.notes.join(" "));
    };
    let reasons = object.findings.iter().map(|finding| &finding.reason).chain(&object.warnings);
    let refusals = object.remedies.iter().filter_map(|remedy| remedy.refusal());
    Some(format!("{}: {}", object.id, Vec::from_iter(reasons.map(String::as_str).chain(refusals)).join(" ")))
}

/// The manifests that the Job plans with. There are none if nothing is left to replace or to move. It is an error if an
/// object is neither as the intent expects nor as it wants.
pub(super) fn manifests(intent: &JobIntent, session: &Session) -> Result<Vec<Manifest>> {
    let mut session = session.fork();
    let is_read = |change: &&IntendedChange| match change.action {
        ChangeAction::Replace | ChangeAction::Follow | ChangeAction::Unlock => true,
        ChangeAction::Move => !change.fields.is_empty(),
        ChangeAction::Delete | ChangeAction::Retire | ChangeAction::Expect | ChangeAction::Suspend => false,
    };
    let query = |change: &IntendedChange| Query::Object {
        api_version: change.object.api_version.clone(),
        id: change.object.id(),
    };
    session.look_up(&Vec::from_iter(intent.changes.iter().filter(is_read).map(query)))?;
    let mut all = replacements(intent, &session)?;
    let moves = pending_moves(intent, &Facts::fresh(session.required_cluster()?, Vec::new()))?;
    if !moves.is_empty() {
        all.iter_mut().for_each(|manifest| successors::follow_moves(&mut manifest.value, intent));
        let is_pending = |change: &&IntendedChange| moves.iter().any(|own| change.target_for(&own.from).is_some());
        let pending = intent.with_action(ChangeAction::Move).filter(is_pending);
        all.extend(pending.filter_map(|change| successors::target_of(change, &session.live)));
        all.extend(intent.with_action(ChangeAction::Expect).map(successors::outline_of));
    }
    Ok(all)
}

/// The objects that are still to be replaced, with those that follow them.
fn replacements(intent: &JobIntent, session: &Session) -> Result<Vec<Manifest>> {
    let has_manifest = |change: &&IntendedChange| {
        matches!(change.action, ChangeAction::Replace | ChangeAction::Follow | ChangeAction::Unlock)
            && session.live.get(&change.object.id()) != Lookup::Absent
    };
    let at = |end: End| {
        let manifest = |change: &IntendedChange| {
            let unknown = || format!("nothing tells what was last applied to {}", change.object.id());
            successors::manifest_at(end, change, &session.live).with_context(unknown)
        };
        intent.changes.iter().filter(has_manifest).map(manifest).collect::<Result<Vec<_>>>()
    };
    let wanted = at(End::To)?;
    if wanted.is_empty() {
        return Ok(wanted);
    }
    let left = conflicts(&wanted, session)?;
    if let Some(id) = conflicts(&at(End::From)?, session)?.intersection(&left).next() {
        bail!("the fixed fields of {id} are neither those that the intent starts from nor those that it wants");
    }
    Ok(if left.is_empty() { Vec::new() } else { wanted })
}

fn conflicts(manifests: &[Manifest], session: &Session) -> Result<BTreeSet<ObjectId>> {
    let mut request = session.request().with_on_change(OnChange::Abort);
    request.policy.move_data = false;
    let outcome = session.fork().check_for(&request, manifests)?;
    let refused = outcome.objects.into_iter().filter(|object| object.verdict == Verdict::Immutable);
    Ok(refused.map(|object| object.id).collect())
}

/// The claims that still have the data which the intent moves.
fn pending_moves(intent: &JobIntent, facts: &Facts) -> Result<Vec<ClaimSuccession>> {
    let mut found = Vec::new();
    for change in intent.with_action(ChangeAction::Move) {
        let all = facts.all("v1", claim::KIND, change.object.namespace.as_deref())?;
        let claims = Vec::from_iter(all.iter().filter(|claim| !placeholder::is(claim)));
        for from in claims.iter().filter(|claim| claim::has_volume(claim)).map(|claim| ObjectId::of(claim)) {
            let Some(to) = change.target_for(&from) else { continue };
            let is_taken = claims.iter().any(|claim| ObjectId::of(claim) == to);
            ensure!(!is_taken, "both {from} and {to} exist, so it is not clear which has the data");
            found.push(ClaimSuccession { from, to, predecessor: None });
        }
    }
    Ok(found)
}

/// Has the server judge the manifests, and adds the renames, which only the intent knows.
pub(super) fn judge(intent: &JobIntent, recreation: &mut Recreation) -> Result<Outcome> {
    let mut outcome = recreation.judge()?;
    let facts = Facts::fresh(recreation.session.required_cluster()?, Vec::new());
    outcome.successions.extend(pending_moves(intent, &facts)?);
    for workload in present(intent, ChangeAction::Retire, &facts)? {
        recreation.session.live.add_previous(&workload, intent.workplace());
    }
    Ok(outcome)
}

/// The Jobs and pods that are still to be deleted.
pub(super) fn to_delete(intent: &JobIntent, facts: &Facts) -> Result<Vec<Value>> {
    for id in intent.with_action(ChangeAction::Delete).map(|change| change.object.id()) {
        ensure!(id.is("batch", "Job") || id.is("", "Pod"), "an intent deletes only Jobs and pods");
    }
    present(intent, ChangeAction::Delete, facts)
}

/// The live objects of the changes that have this action.
pub(super) fn present(intent: &JobIntent, action: ChangeAction, facts: &Facts) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for change in intent.with_action(action) {
        found.extend(facts.read(&change.object.api_version, &change.object.id())?);
    }
    Ok(found)
}
