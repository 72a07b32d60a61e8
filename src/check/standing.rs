//! What the cluster's state means for an object: what blocks it, and where a success would be false.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement};
use crate::live::Lookup;
use crate::object::{ObjectId, is_terminating, items, shell_word, text};
use crate::path::FieldPath;
use crate::service::USUAL_NODE_PORTS;

/// How many of the objects that hold a CRD are named.
const MAX_NAMED: usize = 5;

pub(super) fn assess(case: &Case, found: &mut Judgement) {
    let Case { run, subject, live, .. } = case;
    let must_be_created = !found.exists || found.has(Class::Frozen);
    let namespace = subject.id.namespace.as_deref().and_then(|name| run.namespaces.get(name));
    let definition = run.definitions(subject).and_then(|known| known.live.as_ref());
    let doomed = [
        namespace.and_then(|lookup| match lookup {
            Lookup::Present(namespace) if is_terminating(namespace) => Some(namespace_terminating(case)),
            Lookup::Present(_) | Lookup::Absent | Lookup::Unknown(_) => None,
        }),
        definition.filter(|definition| is_terminating(definition)).map(|_| definition_terminating(case)),
    ];
    for cause in doomed.into_iter().flatten() {
        if must_be_created {
            found.causes.push(cause);
        } else {
            found
                .warnings
                .push(format!("the update will pass, but the object is about to go. {}", cause.finding.reason));
        }
    }
    // Only a dry run can tell whether a namespace that may not be read takes new objects.
    found.suspect |= !found.exists && matches!(namespace, Some(Lookup::Unknown(_)));
    let owners = &case.merged()["metadata"]["ownerReferences"];
    found.suspect |= *owners != live["metadata"]["ownerReferences"];

    if is_terminating(live) {
        found
            .warnings
            .push(format!("it is being deleted ({}); an update passes, and the object then vanishes", held_by(live)));
    }
    if subject.id.is("", "PersistentVolumeClaim") && text(live, "/status/phase") == "Lost" {
        found.warnings.push(format!(
            "the claim is Lost: its volume {} is gone, and no update brings it back",
            text(live, "/spec/volumeName")
        ));
    }
    if subject.id.is("", "Service") {
        service(case, found);
    }
    if run.rendered(&subject.id).is_some_and(|first| first.index != subject.index && first.manifest != subject.manifest)
        && !subject.id.name.is_empty()
    {
        found.warnings.push("the stream has this object twice, and the copies differ; the later one wins".to_owned());
    }
}

fn service(case: &Case, found: &mut Judgement) {
    let Case { run, subject, live, sent, .. } = case;
    let address = text(sent, "/spec/clusterIP");
    if text(live, "/spec/clusterIP") == "None"
        && address.is_empty()
        && ["", "ClusterIP"].contains(&text(sent, "/spec/type"))
    {
        found.warnings.push(format!(
            "spec.clusterIP: the Service stays headless, although the manifest does not ask for that; to give it an \
             address, run `kubectl delete {}` and apply again",
            subject.id.kubectl_arguments()
        ));
    }
    for (index, port) in items(sent, "/spec/ports").iter().enumerate() {
        let is_new = |_: &u64| items(live, "/spec/ports").iter().all(|own| own["nodePort"] != port["nodePort"]);
        if let Some(number) = port["nodePort"].as_u64().filter(|number| *number > 0).filter(is_new) {
            found.suspect = true;
            if !USUAL_NODE_PORTS.contains(&number) {
                let path = FieldPath::of(&["spec", "ports"]).index(index).key("nodePort");
                let reason =
                    "The port is outside the usual range, 30000 to 32767, and a dry run does not check the range.";
                found.causes.push(case.cause(Class::Doubt, "node-port-range", &path, reason).beyond_probes());
            }
        }
    }
    if found.has(Class::Frozen) && !["", "None"].contains(&address) {
        let holds = |other: &Value| {
            items(other, "/spec/clusterIPs").iter().any(|own| own == address)
                || text(other, "/spec/clusterIP") == address
        };
        if let Some(holder) = run
            .live
            .all("", "Service", None)
            .filter(holds)
            .map(|other| ObjectId::of(&other))
            .find(|id| *id != subject.id)
        {
            let path = FieldPath::of(&["spec", "clusterIP"]);
            found.causes.push(
                case.cause(Class::Invalid, "address-taken", &path, format!("{holder} has this address."))
                    .beyond_probes(),
            );
        }
    }
}

fn held_by(object: &Value) -> String {
    let finalizers: Vec<_> = items(object, "/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    if finalizers.is_empty() {
        "no finalizer holds it".to_owned()
    } else {
        format!("held by {}", finalizers.join(", "))
    }
}

pub(super) fn namespace_terminating(case: &Case) -> Cause {
    let name: &str = case.subject.id.namespace.as_deref().unwrap_or_default();
    let namespace = case.run.live.get(&ObjectId::new("", "Namespace", None, name)).present().unwrap_or_default();
    let standing = items(&namespace, "/status/conditions").iter().filter(|condition| condition["status"] == "True");
    let mut holds: Vec<_> = standing.map(|condition| text(condition, "/message").to_owned()).collect();
    holds.extend((!items(&namespace, "/metadata/finalizers").is_empty()).then(|| held_by(&namespace)));
    let holds = if holds.is_empty() { String::new() } else { format!(" {}.", holds.join("; ")) };
    let reason = format!("Namespace {name} is terminating and takes no new objects.{holds}");
    let look = format!(
        "clear what `kubectl describe namespace {}` lists, wait until it is gone, then create it again",
        shell_word(name)
    );
    case.cause(Class::Blocked, "namespace-terminating", &FieldPath::default(), reason)
        .with_remedy("let it finish", look)
}

pub(super) fn definition_terminating(case: &Case) -> Cause {
    let id = &case.subject.id;
    let definition = case.run.definitions(case.subject).and_then(|known| known.live.as_ref());
    let name: &str = definition.map_or(&id.kind, |definition| text(definition, "/metadata/name"));
    let remaining: Vec<_> = case.run.live.all(&id.group, &id.kind, None).collect();
    let mut holds: Vec<_> = remaining
        .iter()
        .take(MAX_NAMED)
        .map(|object| format!("{} ({})", ObjectId::of(object), held_by(object)))
        .collect();
    holds.extend((remaining.len() > MAX_NAMED).then(|| format!("{} more", remaining.len() - MAX_NAMED)));
    let waits = match definition {
        _ if !holds.is_empty() => format!(" It waits for {}.", holds.join(", ")),
        Some(definition) => format!(" It is {}.", held_by(definition)),
        None => String::new(),
    };
    let reason = format!("The CRD {name} is terminating and takes no new objects.{waits}");
    let means = "run the operator until it clears those finalizers, or remove them; then install the CRD again";
    case.cause(Class::Blocked, "definition-terminating", &FieldPath::default(), reason)
        .with_remedy("let it finish", means)
}

/// A field of the manifest that server-side apply will not take from its manager unless it is forced.
pub(super) fn owned(case: &Case, path: &FieldPath, manager: &str) -> Cause {
    let place = crate::rules::diff::translate(path, &case.sent, case.merged(), case.model.shape)
        .unwrap_or_else(|| path.clone());
    let reason = format!("The field manager {manager:?} owns this field, and the applier does not force conflicts.");
    let means = "pass --force-conflicts to Helm, or leave the field out of the chart";
    super::unresolved::doubt(case, "field-owned", &place).unwrap_or_else(|| {
        case.cause(Class::Owned, "field-owned", &place, reason).with_remedy("take or yield it", means)
    })
}
