//! Objects and what their schemas make of them. Each schema is that of `spec`.

use serde_json::json;

use super::*;

const NONE: [&str; 0] = [];

fn crd(spec: &Value) -> Value {
    let root = json!({"type": "object", "properties": {"spec": spec}});
    json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": root}, "subresources": {"status": {}}}]}})
}

fn violations(schema: &Value, old: Option<Value>, new: Value, ratcheting: bool) -> Vec<SchemaViolation> {
    let crd = crd(schema);
    let schema = Schema::of(&crd, "v1").unwrap();
    let normalized = |spec: Value| {
        let mut object = json!({"spec": spec});
        schema.normalize(&mut object);
        object
    };
    schema.validate(&normalized(new), old.map(normalized).as_ref(), ratcheting)
}

fn summary(violations: &[SchemaViolation]) -> Vec<String> {
    violations.iter().map(|violation| format!("{:?} {}", violation.kind, violation.path)).collect()
}

fn update(schema: &Value, old: Value, new: Value) -> Vec<String> {
    summary(&violations(schema, Some(old), new, true))
}

fn create(schema: &Value, new: Value) -> Vec<String> {
    summary(&violations(schema, None, new, true))
}

fn with(mut schema: Value, key: &str, value: Value) -> Value {
    schema[key] = value;
    schema
}

fn ruled(schema: Value, rule: &str) -> Value {
    with(schema, "x-kubernetes-validations", json!([{"rule": rule}]))
}

fn frozen(schema: Value) -> Value {
    ruled(schema, "self == oldSelf")
}

fn text() -> Value {
    json!({"type": "string"})
}

fn integer() -> Value {
    json!({"type": "integer"})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn preserving(schema: Value) -> Value {
    with(schema, "x-kubernetes-preserve-unknown-fields", json!(true))
}

fn list(kind: &str, items: Value) -> Value {
    json!({"type": "array", "x-kubernetes-list-type": kind, "items": items})
}

/// A map list of `{k, v}`.
fn keyed(value: Value) -> Value {
    with(list("map", object(json!({"k": text(), "v": value}))), "x-kubernetes-list-map-keys", json!(["k"]))
}

#[test]
fn a_schema_belongs_to_one_version() {
    let crd = crd(&text());
    let schema = Schema::of(&crd, "v1").unwrap();
    assert!(schema.has_status_subresource());
    assert_eq!(schema.root()["properties"]["spec"], text());
    assert!(Schema::of(&crd, "v2").is_none() && Schema::of(&json!([]), "v1").is_none());
}

#[test]
fn settling_prunes_and_defaults() {
    let defaulted = with(text(), "default", json!("d"));
    let crd = crd(&object(json!({
        "open": preserving(list("atomic", object(json!({"closed": object(json!({}))})))),
        "inner": with(object(json!({})), "x-kubernetes-embedded-resource", json!(true)),
        "map": {"type": "object", "additionalProperties": defaulted},
        "nested": with(object(json!({"a": defaulted})), "default", json!({})),
        "nullable": with(defaulted.clone(), "nullable", json!(true)),
        "plain": text(),
    })));
    let mut found = json!({"kind": "T", "metadata": {"name": "a"}, "typo": 1, "spec": {
        "open": [{"free": null, "closed": {"x": 1}}], "inner": {"kind": "A", "x": 1},
        "map": {"a": null}, "nullable": null, "plain": null,
    }});
    let pruned = Schema::of(&crd, "v1").unwrap().normalize(&mut found);
    let pruned: Vec<_> = pruned.iter().map(ToString::to_string).collect();
    assert_eq!(pruned, ["typo", "spec.open[0].closed.x", "spec.inner.x"]);
    let expected = json!({"kind": "T", "metadata": {"name": "a"}, "spec": {
        "open": [{"free": null, "closed": {}}], "inner": {"kind": "A"},
        "map": {"a": "d"}, "nullable": null, "nested": {"a": "d"},
    }});
    assert_eq!(found, expected);
}

#[test]
fn a_transition_rule_needs_a_value_on_both_sides() {
    let schema = object(json!({"a": frozen(with(text(), "nullable", json!(true)))}));
    assert_eq!(update(&schema, json!({"a": "x"}), json!({"a": "y"})), ["Transition spec.a"]);
    for other in [json!({}), json!({"a": null})] {
        assert_eq!(update(&schema, json!({"a": "x"}), other.clone()), NONE);
        assert_eq!(update(&schema, other, json!({"a": "x"})), NONE);
    }
    assert_eq!(update(&ruled(integer(), "self > oldSelf"), json!(1), json!(1)), ["Transition spec"]);
}

#[test]
fn an_optional_old_self_also_binds_a_create() {
    let rule = json!([{"rule": "self >= oldSelf.orValue(5)", "optionalOldSelf": true}]);
    let schema = with(integer(), "x-kubernetes-validations", rule);
    assert_eq!(create(&schema, json!(4)), ["Transition spec"]);
    assert_eq!(update(&schema, json!(3), json!(4)), NONE);
}

#[test]
fn items_of_a_map_list_correlate_by_key() {
    let old = json!([{"k": "a", "v": 1}, {"k": "b", "v": 2}]);
    let new = json!([{"k": "b", "v": 3}, {"k": "c", "v": 4}, {"k": "a", "v": 1}]);
    let path = |text: &str| text.parse::<FieldPath>().unwrap();
    let expected = SchemaViolation {
        path: path("spec[0].v"),
        node: path("spec[0].v"),
        old_node: Some(path("spec[1].v")),
        message: "failed rule: self == oldSelf".into(),
        kind: ViolationKind::Transition,
    };
    assert_eq!(violations(&keyed(frozen(integer())), Some(old), new, true), [expected]);
}

#[test]
fn equality_follows_the_schema() {
    let format = |name: &str| with(text(), "format", json!(name));
    let open = preserving(object(json!({"a": text()})));
    for (schema, old, new, equal) in [
        (list("set", text()), json!(["a", "b"]), json!(["b", "a"]), true),
        (list("atomic", text()), json!(["a", "b"]), json!(["b", "a"]), false),
        (list("set", format("duration")), json!(["1h"]), json!(["60m"]), false),
        (keyed(text()), json!([{"k": "a"}, {"k": "b"}]), json!([{"k": "b"}, {"k": "a"}]), true),
        (keyed(text()), json!([{"k": "a"}]), json!([{"k": "a", "v": ""}]), false),
        (format("duration"), json!("1 week"), json!("168h"), true),
        (format("date-time"), json!("2024-01-01T01:00:00+01:00"), json!("2024-01-01T00:00:00.000Z"), true),
        (format("byte"), json!("YQ=="), json!("YR=="), true),
        (json!({"type": "number"}), json!(2), json!(2.0), true),
        (json!({"x-kubernetes-int-or-string": true}), json!(1), json!("1"), false),
        (open.clone(), json!({"x": 1}), json!({"x": 2}), false),
        (open.clone(), json!({"x": {"p": 1}}), json!({"x": {"q": 1}}), false),
        (open, json!({"x": 1}), json!({"y": 1}), true),
    ] {
        assert_eq!(update(&frozen(schema), old.clone(), new.clone()).is_empty(), equal, "{old} to {new}");
    }
}

#[test]
fn adding_to_a_set_unites() {
    let schema = ruled(list("set", text()), "self + oldSelf == self");
    assert_eq!(update(&schema, json!(["a"]), json!(["b", "a"])), NONE);
    assert_eq!(update(&schema, json!(["a", "c"]), json!(["a"])), ["Transition spec"]);
}

#[test]
fn rules_name_fields_by_their_escapes() {
    for (key, name) in [("a-b.c", "a__dash__b__dot__c"), ("namespace", "__namespace__"), ("namespace", "namespace")] {
        let schema = ruled(object(json!({key: text()})), &format!("self.{name} == oldSelf.{name}"));
        assert_eq!(update(&schema, json!({key: "x"}), json!({key: "x"})), NONE);
        let found = violations(&schema, Some(json!({key: "x"})), json!({key: "y"}), true);
        assert_eq!(found[0].path, FieldPath::of(&["spec", key]));
    }
}

#[test]
fn a_breach_points_at_the_change_that_the_rule_is_about() {
    let fields = object(json!({"lock": text(), "a": text(), "inner": object(json!({"b": text(), "c": text()}))}));
    let old = json!({"lock": "on", "a": "1", "inner": {"b": "1", "c": "1"}});
    let new = json!({"lock": "off", "inner": {"b": "2", "c": "1"}});
    for (rule, path) in [
        ("self == oldSelf", "spec"),
        ("self.inner == oldSelf.inner", "spec.inner.b"),
        ("!has(oldSelf.a) || has(self.a)", "spec.a"),
        ("self.a == oldSelf.a", "spec.a"),
        ("oldSelf.lock != 'on' || self.?inner.b == oldSelf.?inner.b", "spec.inner.b"),
    ] {
        assert_eq!(update(&ruled(fields.clone(), rule), old.clone(), new.clone()), [format!("Transition {path}")]);
    }
    let rule =
        json!({"rule": "self == oldSelf", "fieldPath": ".a", "message": "fixed", "messageExpression": "self.lock"});
    let found = violations(&with(fields, "x-kubernetes-validations", json!([rule])), Some(old), new, true);
    assert_eq!((found[0].path.to_string().as_str(), found[0].message.as_str()), ("spec.a", "fixed"));
}

#[test]
fn ratcheting_forgives_what_has_not_changed() {
    for strict in [ruled(text(), "self != 'x'"), with(text(), "enum", json!(["q"]))] {
        let schema = object(json!({"a": list("atomic", strict), "b": text()}));
        let (old, new) = (json!({"a": ["x"]}), json!({"a": ["x"], "b": "y"}));
        assert_eq!(update(&schema, old.clone(), new.clone()), NONE);
        assert_eq!(summary(&violations(&schema, Some(old.clone()), new, false)), ["Value spec.a[0]"]);
        assert_eq!(update(&schema, old, json!({"a": ["x", "q"]})), ["Value spec.a[0]"]);
    }
}

#[test]
fn ratcheting_forgives_neither_errors_nor_preserved_fields() {
    let fields = object(json!({"a": text()}));
    assert_eq!(update(&ruled(fields.clone(), "self.a == 'x'"), json!({}), json!({})), ["Value spec"]);
    assert_eq!(update(&ruled(preserving(fields), "false"), json!({"x": 1}), json!({"x": 1})), ["Value spec"]);
    assert_eq!(update(&frozen(integer()), json!("x"), json!("x")), ["Transition spec"]);
}

#[test]
fn keywords_refuse_without_quoting_the_value() {
    let needs = |key: &str| json!({"required": [key]});
    let pair = object(json!({"a": text(), "b": text()}));
    for (schema, good, bad, message) in [
        (integer(), json!(1.0), json!("secret"), "must be of type integer, not string"),
        (list("atomic", text()), json!([]), json!([null]), "must be of type string, not null"),
        (with(text(), "enum", json!(["a"])), json!("a"), json!("secret"), r#"must be one of "a""#),
        (with(text(), "maxLength", json!(1)), json!("é"), json!("secret"), "must have at most 1 characters"),
        (with(text(), "pattern", json!("^a")), json!("ab"), json!("secret"), "must match ^a"),
        (with(text(), "format", json!("date")), json!("2024-02-29"), json!("2024-02-30"), "must have the format date"),
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0), "must be more than 0"),
        (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35), "must be a multiple of 0.1"),
        (list("set", text()), json!(["a", "b"]), json!(["a", "a"]), "repeats an earlier item"),
        (with(pair.clone(), "allOf", json!([needs("a")])), json!({"a": ""}), json!({}), "is required"),
        (with(pair.clone(), "not", needs("a")), json!({}), json!({"a": ""}), "must not match the schema under not"),
        (
            with(pair, "oneOf", json!([needs("a"), needs("b")])),
            json!({"a": ""}),
            json!({"a": "", "b": ""}),
            "must match exactly one schema of oneOf",
        ),
    ] {
        assert_eq!(create(&schema, good), NONE, "{message}");
        let found: Vec<_> =
            violations(&schema, None, bad, true).into_iter().map(|violation| violation.message).collect();
        assert_eq!(found, [message]);
    }
}

#[test]
fn only_some_keywords_stop_the_rules() {
    let schema = object(json!({"a": frozen(text()), "b": {"type": "integer", "minimum": 1}}));
    assert_eq!(update(&schema, json!({"a": "x"}), json!({"a": "y", "b": "1"})), ["Type spec.b"]);
    assert_eq!(update(&schema, json!({"a": "x"}), json!({"a": "y", "b": 0})), ["Value spec.b", "Transition spec.a"]);
}

#[test]
fn what_cannot_be_evaluated_never_passes() {
    assert_eq!(update(&ruled(text(), "self.shout() == oldSelf"), json!("a"), json!("a")), ["Unevaluated spec"]);
    assert_eq!(update(&ruled(text(), "self == oldSelf +"), json!("a"), json!("a")), ["Unevaluated spec"]);
    let unknown = json!({"pattern": r"\p{Ogham}"});
    assert_eq!(create(&with(text(), "not", unknown.clone()), json!("a")), ["Unevaluated spec"]);
    assert_eq!(create(&with(text(), "anyOf", json!([unknown, {"minLength": 1}])), json!("a")), NONE);
}

#[test]
fn defaults_that_multiply_meet_a_limit() {
    let level =
        |inner: Value, _| with(list("atomic", object(json!({"a": inner}))), "default", json!(vec![json!({}); 10]));
    let schema = (0..12).fold(with(text(), "default", json!("x".repeat(9999))), level);
    assert!(violations(&schema, None, json!([{}]), true)[0].message.contains("more than 16 MiB"));
}

#[test]
fn the_rules_of_one_object_share_a_budget() {
    let schema = list("atomic", ruled(integer(), "lists.range(400000).size() > 0"));
    let found = violations(&schema, None, json!(vec![0; 100]), true);
    assert!(found.last().unwrap().message.contains("more than 10000000 steps"));
}
