//! The native binary as a KRM function, with no orchestrator.

use holdfast::manifest::to_yaml;
use serde_json::{Value, json};

use crate::support::krm::{function, list, only, shop_items, snapshot};
use crate::support::verdicts::with_live;
use crate::support::{Run, Sandbox, assert_snapshot, root};

fn pin() -> Value {
    json!({"onChange": "pin"})
}

fn class(reply: &str) -> Value {
    only(reply)["items"][0]["spec"]["storageClassName"].clone()
}

#[test]
fn a_pin_keeps_comments_annotations_and_earlier_results() {
    let input = std::fs::read_to_string(root().join("tests/fixtures/krm/commented.yaml")).unwrap();
    let output = Run::holdfast().stdin(&input).ok();
    assert_eq!(class(&output.stdout), "local");
    let kept: Vec<&str> = output.stdout.lines().collect();
    let lost: Vec<&str> = input.lines().filter(|line| !kept.contains(line)).map(str::trim).collect();
    assert_eq!(lost, ["storageClassName: replicated # kpt-set: ${class}"]);
    assert_snapshot("krm_pin", &output.stdout);
}

#[test]
fn an_abort_gives_error_results_and_edits_no_item() {
    let rules = json!({"rules": [{"match": {"name": "orders"}, "onChange": "pin"}]});
    let output = function(&list(&shop_items(), rules)).exits(1);
    let reply = only(&output.stdout);
    assert_eq!(reply["items"], json!(shop_items()));
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "uploads", "namespace": "shop"});
    let field = json!({"path": "spec.storageClassName", "currentValue": "replicated", "proposedValue": "local"});
    let [_, result] = reply["results"].as_array().unwrap().as_slice() else { panic!("{output}") };
    assert_eq!((&result["severity"], &result["resourceRef"], &result["field"]), (&json!("error"), &claim, &field));
    assert_snapshot("krm_abort", &output.stderr);
}

#[test]
fn a_list_with_no_conflict_comes_back_byte_for_byte() {
    let input = format!("# kept\n{}", to_yaml(&list(&shop_items()[2..], Value::Null)));
    let output = Run::holdfast().stdin(&input).ok();
    assert_eq!((output.stdout, output.stderr.as_str()), (input, ""));
}

#[test]
fn a_list_with_no_items_still_gets_a_list() {
    for rest in ["", "items: []\n", "items:\nfunctionConfig: {}\n"] {
        let input = format!("apiVersion: config.kubernetes.io/v1\nkind: ResourceList\n{rest}");
        assert_eq!(with_live("").holdfast().words("--live live.yaml").stdin(&input).ok().stdout, input);
    }
}

#[test]
fn json_gets_yaml() {
    let output = Run::holdfast().stdin(list(&shop_items(), pin()).to_string()).ok();
    assert_eq!(class(&output.stdout_has("\nkind: ResourceList\n").stdout), "local");
}

#[test]
fn a_config_map_flags_or_a_policy_file_configure_it_too() {
    let mut input = list(&shop_items(), Value::Null);
    assert_eq!(class(&function(&input).words("--on-change pin").ok().stdout), "local");
    let policy = root().join("examples/policy.yaml");
    assert_eq!(class(&function(&input).arg("--policy").arg(&policy).ok().stdout), "local");
    input["functionConfig"] = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"on-change": "pin"}});
    assert_eq!(class(&function(&input).ok().stdout), "local");
    function(&input).words("--on-change abort").exits(1);
    function(&input).arg("--policy").arg(&policy).exits(2).no_stdout().stderr_has("keep one of them");
}

#[test]
fn a_repeated_key_is_an_error_in_the_config_and_not_in_an_item() {
    let input = std::fs::read_to_string(root().join("tests/fixtures/krm/commented.yaml")).unwrap();
    let item = input.replace("    accessModes: [ReadWriteOnce]\n", &"    accessModes: [ReadWriteOnce]\n".repeat(2));
    assert_ne!(item, input);
    assert_eq!(class(&Run::holdfast().stdin(&item).ok().stdout), "local");
    for (old, new, key) in [
        ("{on-change: pin}", "{on-change: abort, 'on-change': pin}", "functionConfig.data.on-change"),
        ("  data: {", "  data: {}\n  data: {", "functionConfig.data"),
        ("functionConfig:", "functionConfig: {}\nfunctionConfig:", "functionConfig"),
    ] {
        let output = Run::holdfast().stdin(item.replace(old, new)).exits(2);
        output.no_stdout().stderr_has(&format!("{key}: this key is given twice"));
    }
}

#[test]
fn the_items_of_a_list_among_the_items_are_judged() {
    let items = shop_items();
    let inner = json!({"apiVersion": "v1", "kind": "List", "metadata": {"name": "claims"}, "items": items[..2]});
    let reply = only(&function(&list(&[inner, items[3].clone()], pin())).ok().stdout);
    assert_eq!(reply["items"][0]["items"][1]["spec"]["storageClassName"], "local");
    let empty = json!({"apiVersion": "v1", "kind": "List", "items": null});
    let reply = only(&function(&list(&[empty.clone(), items[3].clone()], pin())).ok().stdout);
    assert_eq!(reply["items"][0], empty);
}

#[test]
fn a_snapshot_item_means_no_kubeconfig_is_read() {
    let sandbox = Sandbox::offline();
    let broken = sandbox.with_kubeconfig(sandbox.write("kubeconfig", "{"));
    let spec = json!({"onChange": "pin", "context": "prod", "probe": "all"});
    assert_eq!(class(&broken.holdfast().stdin(to_yaml(&list(&shop_items(), spec))).ok().stdout), "local");
    broken.holdfast().stdin(to_yaml(&list(&shop_items()[..3], pin()))).exits(2).no_stdout();
}

#[test]
fn a_snapshot_is_in_no_result_and_is_kept_from_being_applied() {
    let mut items = shop_items();
    items[3]["metadata"] = json!({"name": "holdfast-snapshot"});
    let output = function(&list(&items, pin())).ok();
    let reply = only(&output.stdout);
    assert_eq!(reply["items"][3], shop_items()[3]);
    assert!(!format!("{}{}", reply["results"], output.stderr).contains("Snapshot"), "{output}");
}

#[test]
fn on_error_pass_lets_the_items_through_with_a_warning() {
    let items = &shop_items()[..3];
    let output = function(&list(items, json!({"onError": "pass"}))).ok();
    let reply = only(&output.stderr_has("nothing was checked").stdout);
    assert_eq!(reply["items"], json!(items));
    assert!(reply["results"].as_array().unwrap().iter().all(|result| result["severity"] == "warning"), "{output}");
    assert!(reply["results"].to_string().contains("nothing was checked"), "{output}");
}

#[test]
fn only_kustomize_gets_a_secrets_value_pinned() {
    let secret = |value: &str, annotations: Value| {
        let metadata = json!({"name": "token", "namespace": "shop", "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": {"key": value}})
    };
    let kustomize = json!({"kustomize.config.k8s.io/id": "name: token"});
    let mixed = json!({"kustomize.config.k8s.io/id": "name: token", "internal.config.kubernetes.io/seqindent": "wide"});
    for (annotations, status, value) in [(kustomize, 0, "b2xk"), (mixed, 1, "bmV3"), (json!({}), 1, "bmV3")] {
        let mut live = snapshot(&[secret("b2xk", json!({}))]);
        json_patch::merge(&mut live["metadata"]["annotations"], &annotations);
        let output = function(&list(&[secret("bmV3", annotations), live], pin())).exits(status);
        let reply = only(&output.stdout);
        assert_eq!(reply["items"][0]["data"]["key"], value);
        let told = format!("{}{}", reply["results"], output.stderr);
        assert!(!told.contains("b2xk") && !told.contains("bmV3"), "{told}");
    }
}

#[test]
fn results_hold_no_control_characters() {
    let mut items = shop_items();
    items[0]["spec"]["storageClassName"] = json!("a\u{1b}[2J\nkind: Secret");
    items[0]["metadata"]["annotations"] = json!({"config.kubernetes.io/path": "\u{1b}[2J.yaml"});
    let output = function(&list(&items, Value::Null)).exits(1);
    let result = &only(&output.never_shows("\u{1b}").stdout)["results"][0];
    for text in [&result["message"], &result["file"]["path"]].map(|text| text.as_str().unwrap()) {
        assert!(text.contains("\\u001b[2J") && !text.contains(char::is_control), "{text:?}");
    }
}

#[test]
fn bad_input_gives_status_2_and_no_list() {
    let changed = |pointer: &str, value: Value| {
        let mut input = list(&shop_items(), pin());
        input["results"] = Value::Null;
        *input.pointer_mut(pointer).unwrap() = value;
        to_yaml(&input)
    };
    let inputs = [
        changed("/items", json!({"a": "b"})),
        changed("/items/1", json!("text")),
        changed("/items/1/metadata", json!({"annotations": {"config.kubernetes.io/path": "claims.yaml"}})),
        changed("/items/3/apiVersion", json!("holdfast/v9")),
        changed("/results", json!("text")),
        changed("/functionConfig/spec", json!({"onChnage": "pin"})),
        changed("/functionConfig/spec", json!({"live": root().join("examples/live.yaml")})),
        changed("/functionConfig", json!({"apiVersion": "v1", "kind": "Secret"})),
        changed("/results", Value::Null) + "---\nkind: Other\n",
    ];
    let errors = inputs.map(|input| Run::holdfast().stdin(input).exits(2).no_stdout().stderr.clone());
    assert_snapshot("krm_errors", &errors.concat());
}
