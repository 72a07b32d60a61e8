//! Judges objects that no built-in table describes: by their CRD, or not at all.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, leftover, unresolved};
use crate::object::{group_and_version, items, text};
use crate::path::FieldPath;
use crate::policy::closest;
use crate::predict::{Prediction, Style};
use crate::rules::crd::{Breach, BreachKind, Schema};
use crate::rules::diff::differences;
use crate::schema::{self, Shape};
use crate::version::KubeVersion;

/// The first release in which a value that does not change is forgiven a schema that it breaks.
const RATCHETING: KubeVersion = KubeVersion(30);

pub(super) fn update(case: &Case, prediction: &Prediction, found: &mut Judgement) {
    served(case, found);
    let Prediction { old, new, .. } = prediction;
    let except = [FieldPath::of(&["metadata"]), FieldPath::of(&["apiVersion"])];
    let changes = !differences(old, new, case.model.shape, &FieldPath::default(), &except).is_empty();
    found.suspect |= old != new;
    let converted = case.live["apiVersion"] != case.subject.api_version
        && case.run.definition(case.subject).is_none_or(|(crd, _)| text(crd, "/spec/conversion/strategy") == "Webhook");
    match case.model.schema {
        _ if converted && changes => {
            let why =
                format!("The live object is known as {} only, which may differ.", text(&case.live, "/apiVersion"));
            found.causes.retain(|cause| cause.beyond_probes);
            found.causes.push(Cause::doubt("other-version", why));
        }
        Some(schema) => validate(case, schema, prediction, found),
        None if !changes || found.has(Class::Frozen) => {}
        None if schema::resource(&case.subject.id.group, &case.subject.id.kind).is_some() => {
            found
                .causes
                .push(Cause::doubt("no-schema", format!("holdfast has no schema for {}.", case.subject.api_version)));
        }
        None => {
            let why = "It changes, and the CRD that holds its rules is not known in this version.";
            found.causes.push(Cause::doubt("no-schema", why.to_owned()));
        }
    }
}

/// Whether the server will know the kind in this version.
pub(super) fn served(case: &Case, found: &mut Judgement) {
    let (api_version, id) = (case.subject.api_version, &case.subject.id);
    let definition = case.run.definition(case.subject);
    let unserved = case.run.live.unserved.contains(&(api_version.to_owned(), id.kind.clone()));
    // A CRD that cannot be read is no other than the rendered one, for all that holdfast knows.
    let hidden = !unserved && case.run.definitions(case.subject).is_some_and(|known| known.live.is_none());
    found.premature |= unserved || definition.is_some_and(|(_, changes)| changes && !hidden);
    let serves = |version: &Value| version["name"] == group_and_version(api_version).1 && version["served"] != false;
    let known_kind = definition.is_some() || found.exists || schema::resource(&id.group, &id.kind).is_some();
    // A CRD's group has a dot, so a kind in any other group is built in or misspelt.
    if !known_kind && !id.group.contains('.') {
        let meant = closest(&id.kind, schema::resources().map(|resource| resource.kind));
        let hint =
            meant.filter(|kind| *kind != id.kind).map(|kind| format!(" Did you mean {kind}?")).unwrap_or_default();
        let class = if unserved { Class::Invalid } else { Class::Doubt };
        let reason = format!("No such kind is known in {api_version}.{hint}");
        return found.causes.push(case.cause(class, "unknown-kind", &FieldPath::of(&["kind"]), reason));
    }
    if definition.map_or(!unserved, |(crd, _)| items(crd, "/spec/versions").iter().any(serves)) {
        return;
    }
    if known_kind {
        let reason = format!("The server does not serve {} in {api_version}.", id.kind);
        found.causes.push(case.cause(Class::Invalid, "version-not-served", &FieldPath::of(&["apiVersion"]), reason));
    } else {
        found
            .warnings
            .push(format!("the server does not serve {api_version} {} yet; its CRD must be installed first", id.kind));
    }
}

/// The manifest's nulls that the schema has no use for. Other writes drop them; server-side apply refuses them.
fn nulls(case: &Case, value: &Value, shape: Shape, path: &FieldPath) -> Vec<FieldPath> {
    let Shape::Custom(schema) = shape else { return Vec::new() };
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, item)| nulls(case, item, shape.under(key), &path.key(key))).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(at, item)| nulls(case, item, shape.item(), &path.index(at))).collect()
        }
        Value::Null if schema["type"].is_string() && schema["nullable"] != true && schema["default"].is_null() => {
            case.own_path(path).get(&case.sent).filter(|own| own.is_null()).map(|_| path.clone()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn validate(case: &Case, schema: Schema, prediction: &Prediction, found: &mut Judgement) {
    if matches!(case.method.style, Style::Apply { .. }) && !case.method.blind {
        let reason = "Server-side apply refuses a null where the CRD allows none; leave the field out.";
        let paths = nulls(case, &prediction.merged, case.model.shape, &FieldPath::default());
        found.causes.extend(paths.iter().map(|path| case.cause(Class::Invalid, "null-field", path, reason)));
    }
    let breaches = schema.validate(&prediction.new, Some(&prediction.old), case.run.version >= RATCHETING);
    let refuses = |breach: &&Breach| breach.kind != BreachKind::Unevaluated;
    let mut afresh = Vec::new();
    if breaches.iter().any(|breach| refuses(&breach)) || found.has(Class::Frozen) {
        let (mut created, _) = case.model.afresh(&case.subject.id, &case.sent);
        if schema.has_status_subresource() {
            FieldPath::of(&["status"]).remove(&mut created);
        }
        afresh = schema.validate(&created, None, false);
    }
    let sentence = |breach: &Breach| format!("The CRD says: {}", breach.message);
    for breach in afresh.iter().filter(refuses) {
        let doubt = unresolved::doubt_within(case, &breach.path);
        found
            .causes
            .push(doubt.unwrap_or_else(|| case.cause(Class::Invalid, "crd-schema", &breach.path, sentence(breach))));
    }
    for breach in &breaches {
        match breach.kind {
            BreachKind::Unevaluated => {
                let reason = format!("A rule of the CRD could not be evaluated: {}", breach.message);
                found.causes.push(case.cause(Class::Doubt, "crd-rule", &breach.path, reason));
            }
            BreachKind::Transition => found.causes.extend(transition(case, prediction, breach, &sentence(breach))),
            BreachKind::Type | BreachKind::Value if afresh.iter().any(|breach| refuses(&breach)) => {}
            BreachKind::Type | BreachKind::Value => {
                let inside = breach.node.get(&prediction.new);
                let keys = inside.and_then(Value::as_object).into_iter().flat_map(|map| map.keys().map(String::as_str));
                found.causes.push(leftover::cause(
                    case,
                    "crd-schema",
                    &breach.node,
                    &Vec::from_iter(keys),
                    &sentence(breach),
                ));
            }
        }
    }
}

/// A failed transition rule is a conflict, unless all that differs under it is not final or not known.
fn transition(case: &Case, prediction: &Prediction, breach: &Breach, reason: &str) -> Vec<Cause> {
    let changed = differences(&prediction.old, &prediction.new, case.model.shape, &breach.path, &[]);
    let doubts: Option<Vec<Cause>> = changed.iter().map(|path| unresolved::doubt(case, "crd-rule", path)).collect();
    if let Some(doubts) = doubts.filter(|doubts| !doubts.is_empty()) {
        return doubts;
    }
    let mut cause = case.cause(Class::Frozen, "crd-rule", &breach.path, reason);
    let outermost = if breach.node.steps().is_empty() { FieldPath::of(&["spec"]) } else { breach.node.clone() };
    cause.places.extend((outermost != breach.path).then_some(outermost));
    cause.places.retain(|place| !place.steps().is_empty());
    vec![cause]
}
