//! `ignoreDifferences`. With `RespectIgnoreDifferences=true`, Argo CD sends the live value of each ignored field.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::live::withheld;
use crate::manifest::Manifest;
use crate::model::lookup::Query;
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;
use crate::session::Session;

pub(super) const RESPECT: &str = "RespectIgnoreDifferences=true";

/// One step of the jq expressions that are understood: a key, an index, every item, or the items that a `select` picks.
static JQ_STEP: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"\.(\w+)|\.?\["([^"]*)"\]|\."([^"]*)""#;
    let select = r#"\.?\[\]\??\s*\|\s*select\(\s*\.([\w.]+)\s*==\s*("[^"]*"|\d+)\s*\)"#;
    Regex::new(&format!(r"^[\s|]*(?:{key}|\.?\[(\d+)\]|{select}|\.?\[\])\??")).expect("the pattern is a valid one")
});

#[derive(Clone)]
enum IgnoreStep {
    /// In a list, an index.
    Key(String),
    /// The items that have these values; all, if there are none.
    Items(Vec<(FieldPath, Value)>),
}

/// Gives each ignored field of the manifests its live value. Returns a note on each expression that is not understood.
pub(super) fn respect(manifests: &mut [Manifest], rules: &[Value], session: &mut Session) -> Result<Vec<String>> {
    let namespace = session.namespace();
    let locate =
        |manifest: &Manifest, session: &Session| session.live.locate(ObjectId::of(&manifest.value), &namespace);
    let mut queries = Vec::new();
    for manifest in manifests.iter() {
        let id = locate(manifest, session);
        if rules.iter().any(|rule| is_for(rule, &id)) {
            queries.extend(Query::related(text(&manifest.value, "/apiVersion"), id));
        }
    }
    session.look_up(&queries)?;
    let mut notes = Vec::new();
    for manifest in manifests {
        let id = locate(manifest, session);
        for rule in rules.iter().filter(|rule| is_for(rule, &id)) {
            let Some(live) = last_known(&id, session) else { break };
            for expression in hold_rule(&mut manifest.value, &live, rule) {
                notes.push(format!(
                    "holdfast does not evaluate `{expression}`, so {id} is judged as if that ignored nothing."
                ));
            }
        }
    }
    Ok(notes)
}

/// The live object or, where two renders are compared, the earlier one.
pub(super) fn last_known(id: &ObjectId, session: &Session) -> Option<Value> {
    if session.compares_renders() { session.live.previous(id) } else { session.live.get(id).present() }
}

fn is_for(rule: &Value, id: &ObjectId) -> bool {
    let matches = |key: &str, own: &str| WildMatch::new(text(rule, key)).matches(own);
    let allows = |key: &str, own: &str| text(rule, key).is_empty() || text(rule, key) == own;
    matches("/group", &id.group)
        && matches("/kind", &id.kind)
        && allows("/name", &id.name)
        && allows("/namespace", id.namespace.as_deref().unwrap_or_default())
}

/// Returns the rule's expressions that are not understood.
pub(super) fn hold_rule<'a>(manifest: &mut Value, live: &Value, rule: &'a Value) -> Vec<&'a str> {
    let texts = |key: &str| items(rule, key).iter().filter_map(Value::as_str);
    let mut unknown = Vec::new();
    for pointer in texts("/jsonPointers") {
        let keys = pointer.split('/').skip(1).map(|key| IgnoreStep::Key(key.replace("~1", "/").replace("~0", "~")));
        hold(manifest, live, &Vec::from_iter(keys), true);
    }
    for expression in texts("/jqPathExpressions") {
        match parse_jq(expression) {
            Some(steps) => hold(manifest, live, &steps, true),
            None => unknown.push(expression),
        }
    }
    for entry in items(live, "/metadata/managedFields") {
        if texts("/managedFieldsManagers").any(|manager| entry["manager"] == manager) {
            // Argo CD gives way only where the manifest has another value.
            owned(&entry["fieldsV1"]).iter().for_each(|steps| hold(manifest, live, steps, false));
        }
    }
    unknown
}

/// Makes the manifest as `live` is at a path. Only if it `adds` does it get a field that it lacks.
fn hold(manifest: &mut Value, live: &Value, steps: &[IgnoreStep], adds: bool) {
    match (steps, manifest) {
        // A snapshot has digests in the place of a Secret's values.
        ([], _) if withheld::is_in(live) => {}
        ([], manifest) => manifest.clone_from(live),
        ([IgnoreStep::Key(key), rest @ ..], Value::Object(map)) => match (map.get_mut(key), live.get(key)) {
            (Some(_), None) if rest.is_empty() => drop(map.shift_remove(key)),
            (Some(own), held) => hold(own, held.unwrap_or(&Value::Null), rest, adds),
            (None, Some(held)) if adds && key != "status" => {
                let mut added = json!({});
                hold(&mut added, held, rest, adds);
                if added != json!({}) {
                    map.insert(key.clone(), added);
                }
            }
            (None, _) => {}
        },
        ([IgnoreStep::Key(key), rest @ ..], Value::Array(list)) => {
            if let Some((own, held)) = key.parse::<usize>().ok().and_then(|at| list.get_mut(at).zip(live.get(at))) {
                hold(own, held, rest, adds);
            }
        }
        ([IgnoreStep::Items(wanted), rest @ ..], Value::Array(list)) => {
            let is_picked = |item: &Value| wanted.iter().all(|(path, value)| path.get(item) == Some(value));
            for (at, own) in list.iter_mut().enumerate().filter(|(_, own)| is_picked(own)) {
                let is_twin = |held: &&Value| is_picked(held) && held["name"] == own["name"];
                let has_identity = !wanted.is_empty() || own["name"].is_string();
                let held = if has_identity { items(live, "").iter().find(is_twin) } else { live.get(at) };
                if let Some(held) = held {
                    hold(own, held, rest, adds);
                }
            }
        }
        ([_, ..], _) => {}
    }
}

fn parse_jq(expression: &str) -> Option<Vec<IgnoreStep>> {
    let (mut steps, mut rest) = (Vec::new(), expression.trim());
    while !rest.is_empty() {
        let found = JQ_STEP.captures(rest)?;
        steps.push(match ((1..=4).find_map(|group| found.get(group)), found.get(5)) {
            (Some(key), _) => IgnoreStep::Key(key.as_str().to_owned()),
            (None, Some(field)) => {
                let path = FieldPath::of(&Vec::from_iter(field.as_str().split('.')));
                IgnoreStep::Items(vec![(path, found[6].parse().ok()?)])
            }
            (None, None) => IgnoreStep::Items(Vec::new()),
        });
        rest = &rest[found[0].len()..];
    }
    (!steps.is_empty()).then_some(steps)
}

/// The paths of the fields in a manager's entry.
fn owned(fields: &Value) -> Vec<Vec<IgnoreStep>> {
    let mut all = Vec::new();
    for (name, inner) in fields.as_object().into_iter().flatten() {
        let step = match name.split_once(':') {
            Some(("f", key)) => IgnoreStep::Key(key.to_owned()),
            Some(("k", keys)) => {
                let keys = keys.parse::<Value>().unwrap_or_default();
                let keys = keys.as_object().into_iter().flatten();
                IgnoreStep::Items(keys.map(|(key, value)| (FieldPath::of(&[key]), value.clone())).collect())
            }
            Some(_) | None => continue,
        };
        if *inner == json!({}) {
            all.push(vec![step.clone()]);
        }
        all.extend(owned(inner).into_iter().map(|rest| [vec![step.clone()], rest].concat()));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(rule: Value) -> (Value, usize) {
        let pod = |class: &str, images: [&str; 2]| json!({"class": class, "containers": [{"name": "a", "image": images[0]}, {"name": "b", "image": images[1]}]});
        let mut manifest = json!({"spec": pod("new", ["a2", "b2"]), "labels": {"new": "x"}});
        let fields =
            json!({"f:spec": {"f:containers": {"k:{\"name\":\"b\"}": {"f:image": {}}}}, "f:labels": {"f:a/b": {}}});
        let metadata = json!({"managedFields": [{"manager": "updater", "fieldsV1": fields}]});
        let live = json!({"metadata": metadata, "spec": pod("old", ["a1", "b1"]), "labels": {"a/b": "y"}});
        let unknown = hold_rule(&mut manifest, &live, &rule).len();
        let spec = &manifest["spec"];
        (
            json!([spec["class"], spec["containers"][0]["image"], spec["containers"][1]["image"], manifest["labels"]]),
            unknown,
        )
    }

    #[test]
    fn each_form_of_rule_takes_the_live_value_of_its_fields_alone() {
        let own = json!({"new": "x"});
        for (key, path, expected) in [
            ("jsonPointers", "/spec/class", json!(["old", "a2", "b2", own])),
            ("jsonPointers", "/spec/containers/1/image", json!(["new", "a2", "b1", own])),
            ("jsonPointers", "/labels/a~1b", json!(["new", "a2", "b2", {"new": "x", "a/b": "y"}])),
            ("jsonPointers", "/labels/new", json!(["new", "a2", "b2", {}])),
            ("jqPathExpressions", ".spec.containers[]?.image", json!(["new", "a1", "b1", own])),
            (
                "jqPathExpressions",
                r#".spec.containers[] | select(.name == "a") | .image"#,
                json!(["new", "a1", "b2", own]),
            ),
            ("jqPathExpressions", r#".labels["new"]"#, json!(["new", "a2", "b2", {}])),
            ("managedFieldsManagers", "updater", json!(["new", "a2", "b1", own])),
        ] {
            assert_eq!(held(json!({key: [path]})), (expected, 0), "{path}");
        }
        assert_eq!(held(json!({"jqPathExpressions": [".spec | .. | .image?"]})), (json!(["new", "a2", "b2", own]), 1));
    }
}
