//! The npm package and its launcher, and what holds for both modules as files.

use std::process::Stdio;

use holdfast::manifest::to_yaml;
use serde_json::{Value, json};

use super::{LITTLE_MEMORY, built, large_item};
use crate::support::krm::{list, shop_items};
use crate::support::{Run, Sandbox, assert_snapshot, tools};

const MODULES: [&str; 2] = ["core_bg.wasm", "holdfast-kpt.wasm"];

fn launcher() -> Run {
    Sandbox::offline().run(built("holdfast-wasm.js"))
}

fn pinning(more: &[Value]) -> String {
    to_yaml(&list(&[&shop_items(), more].concat(), json!({"onChange": "pin"})))
}

#[test]
fn each_module_is_at_most_3_mb() {
    for module in MODULES {
        let size = built(module).metadata().unwrap().len();
        assert!(size <= 3_000_000, "{module} has {size} bytes");
    }
}

#[test]
fn the_modules_import_nothing_but_their_glue() {
    let script = "const module = new WebAssembly.Module(fs.readFileSync(process.argv[1]));
        console.log(WebAssembly.Module.imports(module).map((each) => each.name).sort().join('\\n'))";
    let imports = MODULES.map(|module| Sandbox::offline().run(tools::node()).args(["-e", script]).arg(built(module)));
    let [npm, kpt] = imports.map(|run| run.ok().stdout);
    assert!(npm.lines().all(|name| name.contains("__wbindgen_")), "{npm}");
    assert!(kpt.lines().all(|name| name.starts_with("syscall/js.") || name == "runtime.resetMemoryDataView"), "{kpt}");
}

#[test]
fn the_launcher_writes_and_exits_as_the_native_binary_does() {
    let aborting = to_yaml(&list(&shop_items(), Value::Null));
    let misspelt = aborting.replace("spec: null", "spec: {onChange: pni}");
    for (input, status) in [(pinning(&[large_item()]), 0), (aborting, 1), (misspelt, 2)] {
        let (wasm, native) = (launcher().stdin(&input).exits(status), Run::holdfast().stdin(&input).exits(status));
        assert!(wasm.stdout == native.stdout && wasm.stderr == native.stderr, "{wasm}\n{native}");
    }
}

#[test]
fn what_the_sandbox_cannot_do_is_an_error() {
    let native = json!({
        "live": "a", "previous": "a", "context": "a", "kubeconfig": "a", "kustomization": "a", "report": "a",
        "timeout": "1s", "onError": "pass", "probe": "all",
    });
    let runs = [
        launcher().stdin(to_yaml(&list(&shop_items()[..3], Value::Null))),
        launcher().stdin(to_yaml(&list(&shop_items(), native))),
        launcher().stdin(to_yaml(&shop_items()[0])),
        launcher(),
        launcher().arg("--on-change=pin").stdin(pinning(&[])),
    ];
    assert_snapshot("wasm_errors", &runs.map(|run| run.exits(2).no_stdout().stderr.clone()).concat());
    launcher().stdin(b"kind: \xff").exits(2).no_stdout().stderr_has("utf-8");
}

#[test]
fn a_closed_stdout_is_status_2() {
    let sandbox = Sandbox::offline();
    let input = std::fs::File::open(sandbox.write("input.yaml", pinning(&[large_item()]))).unwrap();
    let mut run = launcher();
    let mut child = run.command().stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(2));
}

#[test]
fn a_trap_is_status_2_with_no_manifests() {
    let run = Sandbox::offline().run(tools::node()).arg(LITTLE_MEMORY).arg(built("holdfast-wasm.js"));
    run.stdin(pinning(&[large_item()])).exits(2).no_stdout().stderr_has("WASM module stopped");
}

#[test]
fn the_packed_package_installs_and_works_again_after_a_trap() {
    let sandbox = Sandbox::offline();
    let npm =
        |words: &str| sandbox.run(tools::program("wasm", "npm")).words("--offline --no-update-notifier").words(words);
    npm("pack").arg(built("")).ok();
    sandbox.write("package.json", "{}");
    npm(&format!("install --no-audit ./holdfast-wasm-{}.tgz", env!("CARGO_PKG_VERSION"))).ok();
    assert!(sandbox.read("node_modules/holdfast-wasm/index.d.ts").contains("export function run"));
    sandbox.run(sandbox.dir().join("node_modules/.bin/holdfast-wasm")).stdin(pinning(&[])).ok().stderr_has("2 pinned");

    sandbox.write("small.yaml", pinning(&[]));
    sandbox.write("large.yaml", pinning(&[large_item()]));
    let script = "import { run } from 'holdfast-wasm'; import fs from 'node:fs';
        console.log(['small', 'large', 'small'].map((name) => run(fs.readFileSync(`${name}.yaml`, 'utf8')).status).join())";
    let node = sandbox.run(tools::node()).args([LITTLE_MEMORY, "--input-type=module", "-e", script]);
    assert_eq!(node.ok().stdout, "0,2,0\n");
}
