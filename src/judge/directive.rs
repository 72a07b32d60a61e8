//! Objects that kustomize-controller or Argo CD is told to skip or to replace, where others would update them.

use serde_json::Value;

use super::{ApplyRequest, Category, Judgement, Problem};
use crate::kinds;
use crate::model::gitops::{self, Controller, Directive};
use crate::model::helm;
use crate::model::remedy::{Goal, Means};
use crate::policy::{Applier, mark};

/// A directive that an object has, and who would follow it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Directed {
    pub(crate) directive: Directive,
    pub(crate) by: Controller,
    /// Whether only the directive suggests that this controller is the applier.
    pub(crate) is_assumed: bool,
}

/// What the manifest or the live object asks of the applier. holdfast's own markers do not count: they stand for a
/// conflict, which must go on being one.
pub(super) fn of(request: &ApplyRequest) -> Option<Directed> {
    let run = request.upgrade.run;
    let unmarked = |object: &Value| {
        let mut head = serde_json::json!({"metadata": object["metadata"]});
        mark::remove(&mut head);
        if object.is_null() { Value::Null } else { head }
    };
    if !run.applier.recreates_refused && ![&request.sent, &request.live].into_iter().any(may_direct) {
        return None;
    }
    let (manifest, live) = (unmarked(&request.sent), unmarked(&request.live));
    let controllers = request.method.controllers(run);
    let is_assumed = controllers.len() > 1;
    // Whichever applier has written the live object, it was none of these.
    if is_assumed && request.method.knows_managers() {
        return None;
    }
    let direct = |by: &Controller| {
        let directive = by
            .directive(&manifest, &live, run.applier.sync)
            .or(run.applier.recreates_refused.then_some(Directive::Force))?;
        // Whoever names an applier for a chart's hooks, and not Argo CD, means that one.
        let is_plain = directive == Directive::Hook && gitops::is_only_helm_hook(&manifest);
        (!(is_plain && is_assumed && run.applier.method.is_some())).then_some(Directed {
            directive,
            by: *by,
            is_assumed,
        })
    };
    controllers.iter().find_map(direct)
}

fn is_forced_server_side(request: &ApplyRequest) -> bool {
    let ApplyRequest { sent, live, method, upgrade, .. } = request;
    method.applier == Applier::Server
        && gitops::is_forced(sent, live)
        && !upgrade.run.applier.sync.replaces(sent, live)
        && method.controllers(upgrade.run) == [Controller::Argocd]
}

/// Spares most objects the copies.
fn may_direct(object: &Value) -> bool {
    let keys = ["labels", "annotations"].into_iter().filter_map(|map| object["metadata"][map].as_object());
    let mut keys = keys.flat_map(|map| map.keys());
    helm::is_hook(object) || keys.any(|key| key.starts_with(gitops::KUSTOMIZE_GROUP) || key.starts_with("argocd."))
}

impl Directed {
    /// The doubt about a conflict that only this controller gets past, if another applier may be used after all.
    pub(crate) fn doubt(self) -> Option<Problem> {
        let reason = format!(
            "{} gets past its conflict, and kubectl does not. Name the applier with --field-manager.",
            self.by.name()
        );
        self.is_assumed.then(|| Problem::unchecked("applier-unknown", reason).outlasts_dry_run())
    }
}

/// Takes a directive into the judgement. A replacement is left to `resolve`, which knows what a delete costs.
pub(super) fn honour(request: &ApplyRequest, found: &mut Judgement) {
    found.directed = of(request);
    if let Some(directed @ Directed { directive: Directive::Skip, by, .. }) = found.directed {
        let hides_change = found.problems.iter().any(|problem| problem.is_conflict());
        *found = Judgement { exists: found.exists, dry_run_misleads: true, ..Judgement::default() };
        if hides_change {
            found.warnings.push(format!("{} is told to leave it alone, so its change is not applied", by.name()));
            found.problems.extend(directed.doubt());
        }
    }
    if is_forced_server_side(request) {
        let why = "Argo CD fails the sync of an object that has Force=true and is applied server-side.";
        let problem = Problem::of_object(Category::Blocked, "force-with-server-side", why.to_owned());
        found.directed = None;
        found.problems.push(problem.with_remedy(Goal::FixManifest, Means::DropForce).outlasts_dry_run());
    }
    let is_resolved = found.problems.iter().all(|problem| !problem.is_conflict());
    if let Some(change) = mark::lingers_for_argocd(&request.live)
        && is_resolved
        && request.upgrade.run.applier.sync.replaces(&request.sent, &request.live)
    {
        let why =
            "still has holdfast's marker for Argo CD, which reads it there too and would replace the object again";
        let clear = request.upgrade.run.target.kubectl(&["annotate", "--overwrite"], &request.rendered.id, &[&change]);
        if kinds::holds_data(&request.rendered.id) {
            let problem = Problem::of_object(Category::Blocked, "marker-lingers", format!("The live object {why}."));
            found.problems.push(problem.with_remedy(Goal::KeepData, Means::Run(clear)).outlasts_dry_run());
        } else {
            found.warnings.push(format!("the live object {why}. Before the next sync, run `{clear}`"));
        }
    }
}
