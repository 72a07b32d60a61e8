//! The namespace and the CRD that an object needs, and whether they will be there in time.

use super::{ApplyRequest, Category, Judgement, Problem, Rendered};
use crate::live::{Origin, Release};
use crate::model::command::ShellCommand;
use crate::model::gitops::{self, Controller};
use crate::model::lookup::Lookup;
use crate::model::object::ObjectId;
use crate::model::remedy::{Goal, Means};
use crate::run::Operation;

const NAMESPACE: &str = "namespace-missing";
const KIND: &str = "kind-not-served";

/// An export or two renders leave namespaces out, so only a cluster or a snapshot can tell that one is missing.
pub(super) fn check_namespace(request: &ApplyRequest, found: &mut Judgement) {
    let upgrade = request.upgrade;
    let namespace = request.rendered.id.namespace.as_deref().and_then(|name| upgrade.namespaces.get(name));
    if matches!(upgrade.live.origin, Origin::Cluster | Origin::Snapshot) && namespace == Some(&Lookup::Absent) {
        found.problems.extend(missing_namespace(request));
    }
}

/// The problem of an object whose namespace does not exist now. None if the applier makes that first.
pub(super) fn missing_namespace(request: &ApplyRequest) -> Option<Problem> {
    let ApplyRequest { upgrade, rendered, .. } = request;
    let (run, name) = (upgrade.run, rendered.id.namespace.as_deref()?);
    let id = ObjectId::new("", "Namespace", None, name);
    let made = upgrade.rendered(&id).or_else(|| upgrade.hooks.iter().find(|hook| hook.id == id));
    let is_runs_own = run.target.home.as_deref() == Some(name) || run.target.namespace.as_deref() == Some(name);
    // Helm creates its own namespace, or fails before its first write.
    let is_helms_own = is_runs_own && (request.method.applier.is_helm() || run.target.release.is_some());
    if is_helms_own || made.is_some_and(|made| upgrade.comes_first(made, rendered)) || upgrade.is_made_earlier(&id) {
        return None;
    }
    if let Some(made) = made {
        return comes_too_late(request, made, NAMESPACE);
    }
    let reason = format!("Namespace {name} does not exist, and the manifests do not create it.");
    if run.input.may_be_renamed {
        let reason = format!("{reason} If an overlay above this kustomization sets another, list holdfast there.");
        return Some(Problem::unchecked(NAMESPACE, reason).outlasts_dry_run());
    }
    // Another Kustomization may bring it, and Argo CD may be told to create the Application's own.
    if run.applier.retries || (is_runs_own && is_by(request, Controller::Argocd)) {
        return Some(Problem::unchecked(NAMESPACE, reason).outlasts_dry_run());
    }
    let problem = Problem::of_object(Category::Blocked, NAMESPACE, reason).outlasts_dry_run();
    let create = run.target.cluster.aim(ShellCommand::new(&["kubectl", "create", "namespace", name]));
    Some(problem.with_remedy(Goal::CreateFirst, Means::Run(create)))
}

/// The problem of an object whose kind the server does not serve now. None if the applier waits for its CRD.
pub(super) fn missing_definition(request: &ApplyRequest) -> Option<Problem> {
    let ApplyRequest { upgrade, rendered, .. } = request;
    let run = upgrade.run;
    if let Some(definition) = upgrade.definitions(rendered).and_then(|known| known.rendered) {
        if upgrade.is_made_earlier(&definition.id) {
            return None;
        }
        return comes_too_late(request, definition, KIND);
    }
    // Wherever Flux or Argo CD applies, it has brought its own kinds.
    if run.purpose.follows.is_some_and(|controller| controller.brings(&rendered.id)) {
        return None;
    }
    let (api_version, kind) = (rendered.api_version, &rendered.id.kind);
    let reason = format!("The server does not serve {kind} in {api_version}, and the manifests bring no CRD for it.");
    let is_new = run.target.release.as_ref().and_then(|id| upgrade.live.releases.get(id)) == Some(&Release::Absent);
    let may_install_crds =
        (run.applier.operation == Operation::Install || is_new) && (run.purpose.is_dry_run || run.purpose.plans);
    let may_come = if run.applier.installs_definitions {
        may_install_crds
    } else {
        run.applier.retries || gitops::awaits_its_kind(rendered.manifest)
    };
    if may_come {
        return Some(Problem::unchecked(KIND, reason).outlasts_dry_run());
    }
    let problem = Problem::of_object(Category::Blocked, KIND, reason).outlasts_dry_run();
    Some(problem.with_remedy(Goal::InstallDefinitionFirst, Means::ApplyDefinition))
}

/// kubectl keeps the stream's order, and both it and Helm resolve every kind before their first write. Flux and
/// Argo CD apply namespaces and CRDs first, and wait for them.
fn comes_too_late(request: &ApplyRequest, needed: &Rendered, rule: &str) -> Option<Problem> {
    let (run, is_helm) = (request.upgrade.run, request.method.applier.is_helm());
    let is_kubectl = run.applier.field_manager.as_deref().is_none_or(|manager| manager.starts_with("kubectl"));
    if !is_helm && (!is_kubectl || run.applier.retries) {
        return None;
    }
    let reason = format!("It needs {}, which the same apply creates too late for it", needed.id);
    if !is_helm && !request.is_surely_kubectl() {
        let reason = format!("{reason}, if that is kubectl's. Name any other applier with --field-manager.");
        return Some(Problem::unchecked(rule, reason).outlasts_dry_run());
    }
    let problem = Problem::of_object(Category::Blocked, rule, format!("{reason}.")).outlasts_dry_run();
    Some(problem.with_remedy(Goal::CreateNeededFirst, Means::ApplyFirst(needed.id.clone())))
}

fn is_by(request: &ApplyRequest, controller: Controller) -> bool {
    request.method.controllers(request.upgrade.run) == [controller]
}
