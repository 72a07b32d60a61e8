//! The real kustomize and kubectl: the transformer, native and WASM, the generator, and the pipe.

use holdfast::manifest::parse;

use super::{Shop, build, edit, with_examples};
use crate::support::Sandbox;
use crate::support::krm::{SHOP, example};
use crate::wasm;

const GENERATOR: &str = "krm/examples/generator";
const TRANSFORMER: &str = "krm/examples/transformer";

/// Builds an example under abort and then under pin, and applies the result.
fn catch_and_rescue(shop: &Shop, sandbox: &Sandbox, example: &str) {
    let config = format!("{example}/holdfast.yaml");
    edit(sandbox, &config, "onChange: pin", "onChange: abort");
    shop.assert_names_both_claims(&build(sandbox, example).exits(1).no_stdout().stderr);
    edit(sandbox, &config, "onChange: abort", "onChange: pin");
    let pinned = build(sandbox, example).ok();
    shop.plane.apply(&shop.namespace, &pinned.stderr_has("2 pinned").never_shows("Snapshot").stdout);
    shop.assert_rescued();
}

#[test]
fn the_transformer_catches_and_pins_two_claims() {
    let shop = Shop::install("krm-transformer");
    catch_and_rescue(&shop, &shop.sandbox, TRANSFORMER);
}

#[test]
fn the_wasm_transformer_catches_and_pins_two_claims() {
    wasm::built("holdfast-wasm.js");
    let shop = Shop::install("krm-wasm");
    catch_and_rescue(&shop, &shop.go_offline(), "krm/examples/wasm");
}

#[test]
fn the_generator_catches_and_pins_two_claims() {
    let shop = Shop::install("krm-generator");
    edit(&shop.sandbox, &format!("{GENERATOR}/holdfast.yaml"), "  live:", "  # live:");
    catch_and_rescue(&shop, &shop.sandbox, GENERATOR);
}

#[test]
fn the_pipe_to_kubectl_catches_and_pins_two_claims() {
    let shop = Shop::install("krm-pipe");
    let shell = |line: &str| shop.sandbox.run("bash").args(["-o", "pipefail", "-c", line]).env("APP", SHOP);
    let refused = shell("kustomize build $APP | holdfast | kubectl apply -f -").exits(1);
    shop.assert_names_both_claims(&refused.no_stdout().stderr);
    shop.assert_names_both_claims(&shell("holdfast check $APP").exits(1).stdout);
    shell("kustomize build $APP | holdfast --on-change pin | kubectl apply -f -").ok();
    shop.assert_rescued();
    let server_side = "--applier server | kubectl apply --server-side --force-conflicts -f -";
    shell(&format!("kubectl kustomize $APP | holdfast --on-change pin {server_side}")).ok();
    shop.assert_rescued();
}

#[test]
fn the_bundled_examples_give_the_same_manifests_with_no_cluster() {
    wasm::built("holdfast-wasm.js");
    let sandbox = with_examples(Sandbox::offline());
    let plain = sandbox.kustomize().args(["build", SHOP]).ok().stdout;
    let piped = sandbox.holdfast().words("--on-change pin --live krm/examples/shop/snapshot.yaml").stdin(plain).ok();
    let expected = parse(&piped.stdout).unwrap();
    assert_eq!(expected[0]["spec"]["storageClassName"], "local");
    for example in [TRANSFORMER, GENERATOR, "krm/examples/wasm"] {
        assert_eq!(parse(&build(&sandbox, example).ok().stdout).unwrap(), expected, "{example}");
    }
}

#[test]
fn a_transformer_after_another_function_still_knows_kustomize() {
    let sandbox = with_examples(Sandbox::offline());
    let first = sandbox.read(format!("{TRANSFORMER}/holdfast.yaml")).replace("holdfast\n", "cat\n");
    sandbox.write(format!("{TRANSFORMER}/first.yaml"), first);
    let more = "configMapGenerator: [{name: settings, literals: [a=b]}]\ntransformers:\n  - first.yaml";
    edit(&sandbox, &format!("{TRANSFORMER}/kustomization.yaml"), "transformers:", more);
    build(&sandbox, TRANSFORMER).ok().stderr_has("kustomize adds a hash").stdout_has("name: settings-");
}

#[test]
fn a_transformer_below_an_overlay_gives_no_silent_all_clear() {
    let shop = Shop::install("krm-overlay");
    let sandbox = &shop.sandbox;
    for file in ["claims.yaml", "deployment.yaml"] {
        edit(sandbox, &format!("{SHOP}/{file}"), &format!("namespace: {}", shop.namespace), "namespace: krm-nowhere");
    }
    let overlay = format!("namespace: {}\nresources: [../{TRANSFORMER}]\n", shop.namespace);
    sandbox.write("overlay/kustomization.yaml", overlay);
    let blind = build(sandbox, "overlay").ok();
    blind.stderr_has("PersistentVolumeClaim krm-nowhere/orders could not be checked").stderr_has("list holdfast there");

    sandbox.write(format!("{SHOP}/snapshot.yaml"), example("snapshot.yaml"));
    build(sandbox, "overlay")
        .exits(1)
        .no_stdout()
        .stderr_has("covers none")
        .stderr_has("list holdfast in that overlay");
}

#[test]
fn kustomize_skips_the_function_without_enable_exec() {
    let sandbox = with_examples(Sandbox::offline());
    let skipped = sandbox.kustomize().args(["build", "--enable-alpha-plugins", TRANSFORMER]).ok();
    skipped.stdout_has("storageClassName: replicated").never_shows("pinned");
}

#[test]
fn a_generator_fails_with_its_inner_build_and_cannot_recurse() {
    for (path, cause) in [("../missing", "missing"), (".", "plugins disabled"), ("--help", "--help")] {
        let sandbox = with_examples(Sandbox::offline());
        edit(
            &sandbox,
            &format!("{GENERATOR}/holdfast.yaml"),
            "kustomization: ../shop",
            &format!("kustomization: {path}"),
        );
        let failed = build(&sandbox, GENERATOR).exits(1);
        failed.no_stdout().stderr_has(cause).stderr_has(&format!("error: kustomize build {path}: it failed"));
    }
}

#[test]
fn a_generators_config_is_refused_as_a_transformer() {
    let sandbox = with_examples(Sandbox::offline());
    edit(&sandbox, &format!("{TRANSFORMER}/holdfast.yaml"), "spec:\n", "spec:\n  kustomization: ../shop\n");
    build(&sandbox, TRANSFORMER).exits(1).no_stdout().stderr_has("belongs under kustomize's `generators:`");
}
