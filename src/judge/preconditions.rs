//! What the cluster's state means for an object: what blocks it, and where a success would be false.

use super::{ApplyPhase, ApplyRequest, Basis, Category, Judgement, Problem, prerequisites};
use crate::applier::Strategy;
use crate::kinds::{Family, Kind, service};
use crate::live::Release;
use crate::model::command::ShellCommand;
use crate::model::helm;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, finalizers, held_by, is_terminating, items, text};
use crate::model::outcome::Finding;
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::model::words::first_few;

pub(super) fn check(request: &ApplyRequest, found: &mut Judgement) {
    let ApplyRequest { upgrade, rendered, live, .. } = request;
    if let Some(problem) = foreign(request) {
        (found.problems, found.dry_run_misleads) = (vec![problem], true);
        return;
    }
    let must_be_created = !found.exists || found.has(Category::Immutable);
    let namespace = rendered.id.namespace.as_deref().and_then(|name| upgrade.namespaces.get(name));
    let definition = upgrade.definitions(rendered).and_then(|known| known.live.as_ref());
    let doomed = [
        namespace.and_then(|lookup| match lookup {
            Lookup::Present(namespace) if is_terminating(namespace) => Some(namespace_terminating(request)),
            Lookup::Present(_) | Lookup::Absent | Lookup::Unknown(_) => None,
        }),
        definition.filter(|definition| is_terminating(definition)).map(|_| definition_terminating(request)),
    ];
    for problem in doomed.into_iter().flatten() {
        if must_be_created {
            found.problems.push(problem);
        } else {
            let reason = format!("The update will pass, but the object is about to go. {}", problem.finding.reason);
            found.problems.push(Problem { finding: Finding { reason, ..problem.finding.clone() }, ..problem }.silent());
        }
    }
    prerequisites::check_namespace(request, found);
    // Only a dry run can tell whether a namespace that may not be read takes new objects.
    found.suspect |= !found.exists && matches!(namespace, Some(Lookup::Unknown(_)));
    let owners = &request.merged()["metadata"]["ownerReferences"];
    found.suspect |= *owners != live["metadata"]["ownerReferences"];

    if is_terminating(live) && rendered.phase == ApplyPhase::Main {
        let reason =
            format!("It is being deleted ({}). An update passes, and the object then vanishes.", held_by(live));
        let wait = request.upgrade.run.target.kubectl(&["wait", "--for=delete"], &rendered.id, &[]);
        let problem = Problem::of_object(Category::Dropped, "terminating", reason).silent();
        found.problems.push(problem.with_remedy(Goal::AwaitDeletion, Means::Run(wait)));
    }
    let kind = Kind::for_id(&rendered.id);
    found.warnings.extend((kind.warnings)(live, &request.sent));
    if kind.family == Family::Service {
        allocations(request, found);
    }
    second_copy(request, found);
}

fn second_copy(request: &ApplyRequest, found: &mut Judgement) {
    let ApplyRequest { upgrade, rendered, method, .. } = request;
    let first = upgrade.rendered(&rendered.id).filter(|first| first.index != rendered.index);
    let Some(first) = first else { return };
    if rendered.id.name.is_empty() || rendered.phase != ApplyPhase::Main {
        return;
    }
    let creates_each = upgrade.run.applier.creates_each_copy && !matches!(method.strategy, Strategy::Apply { .. });
    if creates_each && !found.exists {
        let reason = "The manifests have this new object twice, and Helm fails at the second copy.".to_owned();
        let problem = Problem::of_object(Category::Invalid, "repeated-object", reason).outlasts_dry_run();
        found.problems.push(problem.with_remedy(Goal::FixManifest, Means::KeepOneCopy));
    } else if first.manifest != rendered.manifest {
        found.warnings.push("the stream has this object twice, and the copies differ; the later one wins".to_owned());
    }
}

/// Helm refuses to add an object to a release if another has it, or none does. Flux adopts it.
fn foreign(request: &ApplyRequest) -> Option<Problem> {
    let ApplyRequest { upgrade, rendered, live, method, .. } = request;
    let (run, owner) = (upgrade.run, helm::release_of(live));
    let release = run.target.release.as_ref()?;
    if !method.applier.is_helm() || !live.is_object() {
        return None;
    }
    // Without the record, an object with no owner may be one of the release's that has lost its metadata.
    let is_known = matches!(upgrade.live.releases.get(release), Some(Release::Recorded { .. } | Release::Absent));
    let is_added = upgrade.live.previous(&rendered.id).is_none()
        && (is_known || owner.as_ref().is_some_and(|holder| holder != release));
    let adopts = run.applier.adopts || rendered.phase != ApplyPhase::Main;
    if adopts || !is_added || helm::belongs_to(live, release) {
        return None;
    }
    let reason = match owner.filter(|owner| owner != release) {
        Some(owner) => format!("It belongs to the release {} in namespace {}.", owner.name, owner.namespace),
        None => "It exists, and lacks the label and annotations by which Helm knows the release's objects.".to_owned(),
    };
    Some(
        Problem::of_object(Category::Blocked, "ownership", reason)
            .with_remedy(Goal::DecideOwner, Means::RenameOrTakeOwnership),
    )
}

/// A Service's new node ports and addresses.
fn allocations(request: &ApplyRequest, found: &mut Judgement) {
    let ApplyRequest { upgrade, live, sent, .. } = request;
    let add = |found: &mut Judgement, category, rule, path: &FieldPath, reason: String| {
        found.problems.push(request.problem(category, rule, path, reason).by(Basis::Allocation).outlasts_dry_run());
    };
    for (path, port) in service::new_node_ports(sent, live) {
        found.suspect = true;
        if let Some(outside) = service::outside_usual_range(port) {
            let reason = format!("The port is {outside}, and a dry run does not check the range.");
            add(found, Category::Unchecked, "node-port-range", &path, reason);
        }
    }
    if found.has(Category::Immutable)
        && let Some((_, holder)) = service::taken_address(sent, live, upgrade.live.known("", service::KIND, None))
    {
        let path = FieldPath::of(&["spec", "clusterIP"]);
        add(found, Category::Invalid, "address-taken", &path, format!("{holder} has this address."));
    }
}

pub(super) fn namespace_terminating(request: &ApplyRequest) -> Problem {
    let name: &str = request.rendered.id.namespace.as_deref().unwrap_or_default();
    let namespace = request.upgrade.live.get(&ObjectId::new("", "Namespace", None, name)).present().unwrap_or_default();
    let conditions = items(&namespace, "/status/conditions").iter().filter(|condition| condition["status"] == "True");
    let mut holds: Vec<_> = conditions.map(|condition| text(condition, "/message").to_owned()).collect();
    holds.extend((!finalizers(&namespace).is_empty()).then(|| held_by(&namespace)));
    let holds = if holds.is_empty() { String::new() } else { format!(" {}.", holds.join("; ")) };
    let reason = format!("Namespace {name} is terminating and takes no new objects.{holds}");
    let describe =
        request.upgrade.run.target.cluster.aim(ShellCommand::new(&["kubectl", "describe", "namespace", name]));
    request
        .problem(Category::Blocked, "namespace-terminating", &FieldPath::default(), reason)
        .with_remedy(Goal::AwaitTermination, Means::ClearNamespace(describe))
}

pub(super) fn definition_terminating(request: &ApplyRequest) -> Problem {
    let id = &request.rendered.id;
    let definition = request.upgrade.definitions(request.rendered).and_then(|known| known.live.as_ref());
    let name: &str = definition.map_or(&id.kind, |definition| text(definition, "/metadata/name"));
    let remaining = request.upgrade.live.known(&id.group, &id.kind, None);
    let holds = first_few(remaining.map(|object| format!("{} ({})", ObjectId::of(&object), held_by(&object))));
    let waits = match definition {
        _ if !holds.is_empty() => format!(" It waits for {holds}."),
        Some(definition) => format!(" It is {}.", held_by(definition)),
        None => String::new(),
    };
    let reason = format!("The CRD {name} is terminating and takes no new objects.{waits}");
    request
        .problem(Category::Blocked, "definition-terminating", &FieldPath::default(), reason)
        .with_remedy(Goal::AwaitTermination, Means::ClearFinalizersOfResources)
}

/// A field of the manifest that server-side apply will not take from its manager unless it is forced.
pub(super) fn field_conflict(request: &ApplyRequest, path: &FieldPath, manager: &str) -> Problem {
    let place = crate::schema::diff::translate(path, &request.sent, request.merged(), request.decoder.shape)
        .unwrap_or_else(|| path.clone());
    let reason = format!("The field manager {manager:?} owns this field, and the applier does not force conflicts.");
    super::unresolved::unchecked(request, "field-owned", &place).unwrap_or_else(|| {
        request
            .problem(Category::FieldConflict, "field-owned", &place, reason)
            .with_remedy(Goal::SettleFieldConflict, Means::ForceOrYieldField)
    })
}
