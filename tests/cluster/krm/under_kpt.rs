//! The real kpt, with the native binary and with the WASM module.

use std::path::PathBuf;

use holdfast::manifest::to_yaml;
use serde_json::json;

use super::{Shop, edit, files, with_examples};
use crate::support::krm::{SHOP, only, snapshot};
use crate::support::{Run, Sandbox, tools};
use crate::wasm;

#[derive(Clone, Copy, Debug)]
enum Build {
    Native,
    Wasm,
}

const BOTH: [Build; 2] = [Build::Native, Build::Wasm];

fn kpt(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(tools::kpt()).env("KPT_FN_WASM_RUNTIME", "nodejs").arg("--truncate-output=false").words(words)
}

fn eval(sandbox: &Sandbox, build: Build, package: &str) -> Run {
    let run = kpt(sandbox, "fn eval").arg(package);
    match build {
        Build::Native => run.words("--exec holdfast"),
        Build::Wasm => run.words("--allow-alpha-wasm --exec").arg(wasm::built("holdfast-kpt.wasm")),
    }
}

fn catch_and_rescue(shop: &Shop, sandbox: &Sandbox, build: Build) {
    let package: PathBuf = sandbox.dir().join(SHOP);
    let before = files(&package);
    shop.assert_names_both_claims(&eval(sandbox, build, SHOP).exits(1).stderr);
    assert_eq!(files(&package), before);

    eval(sandbox, build, SHOP).words("-- on-change=pin").ok().stderr_has("keeps its live values");
    let pinned = files(&package);
    let changed: Vec<&PathBuf> = before.keys().filter(|path| pinned.get(*path) != before.get(*path)).collect();
    assert_eq!(changed, [&PathBuf::from("claims.yaml")]);
    let record = "  annotations:\n    holdfast/pinned: \"{\\\"spec.storageClassName\\\":\\\"replicated\\\"}\"\n";
    let expected = before[changed[0]].replace("Name: replicated", "Name: local");
    assert_eq!(pinned[changed[0]].replace(record, ""), expected, "comments and styles stay");
    eval(sandbox, build, SHOP).ok();
    assert_eq!(files(&package), pinned);

    kpt(&shop.sandbox, "live init").args([SHOP, "--namespace", &shop.namespace]).ok();
    kpt(&shop.sandbox, "live apply --inventory-policy adopt --reconcile-timeout 2m").arg(SHOP).ok();
    shop.assert_rescued();
}

/// One test, since both runs would install kpt's CRD at once.
#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn both_builds_catch_and_pin_two_claims() {
    let shop = Shop::install("kpt-native");
    catch_and_rescue(&shop, &shop.sandbox, Build::Native);
    let shop = Shop::install("kpt-wasm");
    catch_and_rescue(&shop, &shop.go_offline(), Build::Wasm);
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn the_examples_pipeline_renders_with_both_builds() {
    let [native, wasm] = BOTH.map(|build| {
        let sandbox = with_examples(Sandbox::offline());
        let mut render = kpt(&sandbox, "fn render --allow-exec").arg(SHOP);
        if let Build::Wasm = build {
            let module = format!("exec: {}", wasm::built("holdfast-kpt.wasm").display());
            edit(&sandbox, &format!("{SHOP}/Kptfile"), "exec: holdfast", &module);
            render = render.arg("--allow-alpha-wasm");
        }
        render.ok();
        sandbox.read(format!("{SHOP}/claims.yaml"))
    });
    assert!(native.contains("storageClassName: local # survives"), "{native}");
    assert_eq!(native, wasm);
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn kpt_reads_the_results_of_an_abort() {
    let sandbox = with_examples(Sandbox::offline());
    eval(&sandbox, Build::Native, SHOP).words("--results-dir results").exits(1);
    let result = &only(&sandbox.read("results/results.yaml"))["items"][0]["results"][1];
    assert_eq!((&result["severity"], &result["resourceRef"]["name"]), (&json!("error"), &json!("uploads")));
    assert_eq!(result["field"]["path"], "spec.storageClassName");
    assert_eq!(result["file"], json!({"path": "claims.yaml", "index": 1}));
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn a_secrets_value_is_never_pinned_into_the_package() {
    let secret = |value: &str| {
        let metadata = json!({"name": "token", "namespace": "shop"});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": {"key": value}})
    };
    for build in BOTH {
        let sandbox = Sandbox::offline();
        sandbox.write("package/secret.yaml", to_yaml(&secret("bmV3LXZhbHVl")));
        sandbox.write("package/snapshot.yaml", to_yaml(&snapshot(&[secret("b2xkLXZhbHVl")])));
        let before = files(&sandbox.dir().join("package"));
        let refused = eval(&sandbox, build, "package").words("-- on-change=pin").exits(1);
        refused.stderr_has("into a file that is committed").never_shows("b2xkLXZhbHVl").never_shows("bmV3LXZhbHVl");
        assert_eq!(files(&sandbox.dir().join("package")), before);
    }
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn an_error_fails_the_run_and_leaves_the_files_alone() {
    for build in BOTH {
        let sandbox = with_examples(Sandbox::offline());
        let before = files(&sandbox.dir().join(SHOP));
        // kpt looks for this text to tell a success.
        eval(&sandbox, build, SHOP).args(["--", "on-change=kind: ResourceList"]).exits(1).stderr_has("unknown value");
        assert_eq!(files(&sandbox.dir().join(SHOP)), before);
    }
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn the_module_fails_without_a_snapshot() {
    let sandbox = with_examples(Sandbox::offline());
    std::fs::remove_file(sandbox.dir().join(SHOP).join("snapshot.yaml")).unwrap();
    let before = files(&sandbox.dir().join(SHOP));
    eval(&sandbox, Build::Wasm, SHOP).exits(1).stderr_has("no item is a Snapshot");
    assert_eq!(files(&sandbox.dir().join(SHOP)), before);
}

#[test]
#[ignore = "it needs kpt: scripts/test --kpt"]
fn a_large_package_passes_and_a_trap_leaves_it_alone() {
    let sandbox = with_examples(Sandbox::offline());
    sandbox.write(format!("{SHOP}/large.yaml"), to_yaml(&wasm::large_item()));
    let before = files(&sandbox.dir().join(SHOP));
    let node = format!("#!/bin/sh\nexec '{}' {} \"$@\"\n", tools::node().display(), wasm::LITTLE_MEMORY);
    sandbox.script("small/node", &node);
    let path = format!("{}:{}", sandbox.dir().join("small").display(), std::env::var("PATH").unwrap());
    eval(&sandbox, Build::Wasm, SHOP).words("-- on-change=pin").env("PATH", path).exits(1).stderr_has("unreachable");
    assert!(files(&sandbox.dir().join(SHOP)) == before);

    eval(&sandbox, Build::Wasm, SHOP).words("-- on-change=pin").ok();
    assert!(sandbox.read(format!("{SHOP}/claims.yaml")).contains("storageClassName: local"));
    assert!(sandbox.read(format!("{SHOP}/large.yaml")) == before[&PathBuf::from("large.yaml")]);
}
