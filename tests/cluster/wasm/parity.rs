//! Both modules give the native binary's verdicts, output and diagnostics.

use holdfast::KubeVersion;
use holdfast::manifest::{MAX_DEPTH, to_yaml};
use serde_json::{Value, json};

use super::built;
use crate::support::krm::{list, shop_items, snapshot};
use crate::support::{Output, Sandbox, cases, root, tools};

/// Runs each named ResourceList through all three builds, and gives the native binary's replies.
fn compare(inputs: &[(String, String)]) -> Vec<Output> {
    let sandbox = Sandbox::offline();
    let texts: Vec<&String> = inputs.iter().map(|(_, text)| text).collect();
    let replay = sandbox.run(tools::node()).arg(root().join("tests/cluster/wasm/replay.js")).arg(built(""));
    let (wasm, native) = std::thread::scope(|scope| {
        let wasm = scope.spawn(|| replay.stdin(json!(texts).to_string()).ok().json());
        let native: Vec<Output> = texts.iter().map(|text| sandbox.holdfast().stdin(text).output()).collect();
        (wasm.join().unwrap(), native)
    });
    for (at, ((name, _), native)) in inputs.iter().zip(&native).enumerate() {
        let Output { code, stdout, stderr, .. } = native;
        assert_eq!(wasm[at]["npm"], json!({"stdout": stdout, "stderr": stderr, "status": code}), "npm: {name}");
        let kpt = wasm[at]["kpt"].as_str().unwrap();
        if *code == 0 {
            assert_eq!(kpt, stdout, "kpt: {name}");
        } else {
            let told = holdfast::manifest::parse(kpt).unwrap();
            assert_eq!(told, [format!("holdfast stopped the run.\n\n{stderr}")], "kpt: {name}");
        }
    }
    native
}

/// The status that each policy gives, in the order abort, pin, recreate.
fn statuses(name: &str, items: &[Value]) -> Vec<i32> {
    let call = |policy: &str| (format!("{name} {policy}"), to_yaml(&list(items, json!({"onChange": policy}))));
    compare(&["abort", "pin", "recreate"].map(call)).iter().map(|reply| reply.code).collect()
}

/// A custom resource whose `spec.value` changes under a CEL rule.
fn custom(rule: &str, old: Value, new: Value) -> Vec<Value> {
    let value = json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": rule}]});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"value": value}}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "disks.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Disk", "plural": "disks"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let disk = |value: Value| {
        let metadata = json!({"name": "disk", "namespace": "shop"});
        json!({"apiVersion": "example.com/v1", "kind": "Disk", "metadata": metadata, "spec": {"value": value}})
    };
    vec![disk(new), snapshot(&[disk(old), definition])]
}

#[test]
fn built_in_rules_agree() {
    assert_eq!(statuses("claims", &shop_items()), [1, 0, 1]);
    let mut items = shop_items().split_off(2);
    for labels in ["/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
        items[0].pointer_mut(labels).unwrap()["tier"] = json!("web");
    }
    assert_eq!(statuses("selector", &items), [1, 0, 0]);
}

#[test]
fn cel_rules_agree_where_a_32_bit_build_could_differ() {
    let nested = format!("{}self == oldSelf{}", "(".repeat(28), ")".repeat(28));
    let deep = |leaf: i32| (0..MAX_DEPTH - 10).fold(json!(leaf), |inner, _| json!({"a": inner}));
    for (rule, old, new) in [
        ("self >= oldSelf", json!(1_i64 << 40), json!((1_i64 << 32) + 1)),
        ("!quantity(self).isLessThan(quantity(oldSelf))", json!("8Ei"), json!("7Ei")),
        ("timestamp(self) >= timestamp(oldSelf)", json!("2100-01-01T00:00:00Z"), json!("2040-01-01T00:00:00Z")),
        ("self.matches('^' + oldSelf + '.*')", json!("größe"), json!("容量")),
        (&nested, json!(1.5), json!(2.5)),
        ("self == oldSelf", deep(1), deep(2)),
    ] {
        assert_eq!(statuses(rule, &custom(rule, old, new)), [1, 0, 0], "{rule}");
    }
}

#[test]
fn awkward_and_bad_input_agrees() {
    let commented = std::fs::read_to_string(root().join("tests/fixtures/krm/commented.yaml")).unwrap();
    let uncovered = commented.replace("name: orders", "name: other");
    let mut added = shop_items().split_off(2);
    added.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "added"}}));
    let inputs = [
        ("comments", commented.clone(), 0),
        ("CRLF", commented.replace('\n', "\r\n"), 0),
        ("JSON", list(&shop_items(), json!({"onChange": "pin", "namespace": ""})).to_string(), 0),
        ("a version", to_yaml(&list(&shop_items(), json!({"kubeVersion": "1.20", "onChange": "pin"}))), 0),
        ("unchecked", to_yaml(&list(&added, Value::Null)), 0),
        ("strict", to_yaml(&list(&added, json!({"strict": true}))), 2),
        ("uncovered", uncovered, 2),
        ("a misspelling", commented.replace("on-change", "on-chnage"), 2),
        ("bad YAML", commented.replace("[ReadWriteOnce]", "[ReadWriteOnce"), 2),
        ("a tag before a comma", commented.replace("[ReadWriteOnce]", "[!x, y"), 2),
        ("too deep", "[".repeat(100_000), 2),
    ];
    let replies = compare(&inputs.clone().map(|(name, text, _)| (name.to_owned(), text)));
    for ((name, _, status), reply) in inputs.iter().zip(replies) {
        assert_eq!(reply.code, *status, "{name}: {reply}");
    }
}

#[test]
fn every_recorded_case_agrees_under_abort_and_pin() {
    let (mut inputs, mut recorded) = (Vec::new(), Vec::new());
    for version in [KubeVersion::OLDEST, crate::support::cases::NEWEST_RECORDED] {
        for case in cases::recorded(version) {
            let items = [case["desired"].clone(), snapshot(case["live"].as_array().unwrap())];
            for policy in ["abort", "pin"] {
                let spec = json!({"onChange": policy, "applier": case["applier"], "kubeVersion": version});
                let name = format!("{version} {} {} {policy}", case["applier"], case["name"]);
                inputs.push((name, to_yaml(&list(&items, spec))));
                recorded.push((case["verdict"].clone(), policy));
            }
        }
    }
    // Three builds that all fail, or all pass everything, would agree too.
    let replies = compare(&inputs);
    let mut pinned = 0;
    for (((name, _), (verdict, policy)), reply) in inputs.iter().zip(&recorded).zip(&replies) {
        let may_stop = verdict != "accepted" || reply.stdout.contains("would not end up as its manifest says");
        assert!(reply.code == 0 || (reply.code == 1 && may_stop), "{name}: {reply}");
        pinned += usize::from(*policy == "pin" && reply.code == 0 && reply.stdout.contains("holdfast/pinned"));
    }
    let immutable = recorded.iter().filter(|(verdict, policy)| verdict == "immutable" && *policy == "pin").count();
    assert!(pinned * 5 > immutable * 4, "only {pinned} of {immutable} immutable cases were pinned");
    eprintln!("{} calls agree; {pinned} of {immutable} immutable cases were pinned", inputs.len());
}
