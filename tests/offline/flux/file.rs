//! What the command does to the HelmRelease's file, and what `--check` says of it.

use crate::support::flux::{claim, each, flux, offline, pinned, release};
use crate::support::{Sandbox, assert_snapshot};

#[test]
fn check_tells_current_stale_needless_and_missing_pins() {
    let sandbox = pinned("");
    let before = sandbox.read("release.yaml");
    let state = |sandbox: &Sandbox, manifests: String, code: i32| {
        let report = flux(sandbox, "--check -o json").stdin(manifests).exits(code).json();
        report["flux"]["pins"][0]["state"].clone()
    };
    assert_eq!(state(&sandbox, claim("data", "fast"), 0), "current");
    assert_eq!(state(&sandbox, claim("data", "faster"), 1), "stale");
    assert_eq!(state(&sandbox, claim("data", "slow"), 1), "needless");
    assert_eq!(state(&sandbox, claim("other", "slow"), 1), "needless");
    assert_eq!(state(&offline(&release("shop", ""), &claim("data", "slow")), claim("data", "fast"), 1), "missing");
    flux(&sandbox, "--check -o markdown").stdin(claim("data", "slow")).exits(1).stdout_has("holdfast flux: failed");
    assert_eq!(sandbox.read("release.yaml"), before);
}

#[test]
fn pins_stay_when_nothing_tells_whether_they_are_needed() {
    let sandbox = pinned("");
    let before = sandbox.read("release.yaml");
    flux(&sandbox, "--in-place").exits(2).stderr_has("stdin is empty");
    flux(&sandbox, "--in-place").stdin("{apiVersion: v1, kind: List, items: []}").exits(2).stderr_has("no manifests");
    flux(&sandbox, "--in-place").stdin(claim("data", "'${CLASS}'")).exits(2).stderr_has("could not be checked");
    std::fs::remove_file(sandbox.dir().join("live.yaml")).unwrap();
    flux(&sandbox, "--in-place").stdin(claim("data", "slow")).exits(2);
    flux(&sandbox, "--in-place --on-error pass").stdin(claim("data", "slow")).ok().stderr_has("nothing was checked");
    assert_eq!(sandbox.read("release.yaml"), before);
}

#[test]
fn a_policy_and_an_annotation_beat_the_default_of_pinning() {
    let sandbox = offline(&release("shop", ""), &claim("data", "slow"));
    sandbox.write("policy.yaml", "apiVersion: holdfast/v1\nkind: Policy\nspec: {onChange: abort}\n");
    flux(&sandbox, "--policy policy.yaml").stdin(claim("data", "fast")).exits(1).no_stdout();
    let annotated = claim("data, annotations: {holdfast/on-change: abort}", "fast");
    flux(&sandbox, "").stdin(annotated).exits(1).no_stdout().stderr_has("cannot be updated");
}

#[test]
fn one_of_several_releases_is_chosen_by_name() {
    let (first, second) = (release("other", ""), release("shop", ""));
    let sandbox = offline(&format!("{first}---\n{second}"), &claim("data", "slow"));
    let run = |words: &str| flux(&sandbox, words).stdin(claim("data", "fast"));
    run("").exits(2).stderr_has("--name: other/app, shop/app");
    run("--name app").exits(2).stderr_has("several");
    run("--name web").exits(2).stderr_has("no HelmRelease web");
    run("--name shop/app").ok().stdout_has(&format!("{first}---\n{second}  postRenderers:"));
}

#[test]
fn a_release_whose_place_is_not_known_is_refused() {
    let unplaced = release("shop", "").replace("  namespace: shop\n", "");
    for (file, words, message) in [
        (unplaced.clone(), "", "names no namespace"),
        (release("shop", ""), "-n other", "neither"),
        (release("shop", "  targetNamespace: ${TEAM}\n"), "", "spec.targetNamespace awaits substitution"),
        (release("shop", "  kubeConfig: {secretRef: {name: edge}}\n"), "", "another cluster"),
        (release("shop", "  postRenderers: {}\n"), "", "must be a list"),
        (claim("data", "slow"), "", "holds no HelmRelease"),
    ] {
        let sandbox = Sandbox::offline();
        sandbox.write("release.yaml", file);
        flux(&sandbox, words).stdin(claim("data", "fast")).exits(2).no_stdout().stderr_has(message);
    }
    let sandbox = offline(&unplaced, &claim("data", "slow"));
    flux(&sandbox, "-n shop").stdin(claim("data", "fast")).ok().stdout_has("postRenderers");
}

#[test]
fn a_recreation_gets_the_command_for_a_job_and_no_patch() {
    let live = claim("data", "slow");
    let sandbox = offline(&release("flux-system", "  targetNamespace: shop\n"), &live);
    sandbox.write("last.yaml", live);
    sandbox.write("new claims.yaml", claim("data", "fast"));
    let words = "'new claims.yaml' --previous last.yaml --on-change recreate --consent pvc/data";
    assert_snapshot("flux_recreate", &flux(&sandbox, words).exits(1).no_stdout().stderr);
    let moving = flux(&sandbox, words).words("--move-data --copy-image 'example/rsync;1'").exits(1);
    moving.stderr_has("IMAGE --on-change recreate --move-data").stderr_has("--copy-image 'example/rsync;1'");

    let manifests = flux(&sandbox, words).arg("--manifests").ok().stdout;
    assert_eq!(each(&manifests, "/metadata/annotations/holdfast~1recreate"), ["true"]);
    assert_eq!(each(&manifests, "/metadata/labels/helm.toolkit.fluxcd.io~1namespace"), ["flux-system"]);
}

#[test]
fn two_renders_do_not_show_a_pin_to_be_needless() {
    let sandbox = crate::support::flux::pinned("");
    let before = sandbox.read("release.yaml");
    sandbox.write("render.yaml", claim("data", "fast"));
    for mode in ["--check", "--in-place"] {
        sandbox.holdfast().words("flux --release release.yaml render.yaml --previous render.yaml").arg(mode).ok();
    }
    assert_eq!(sandbox.read("release.yaml"), before);
}

#[test]
fn a_file_that_is_only_a_patch_gets_no_pins() {
    let patch = release("shop", "  values: {}\n").replace("  interval: 10m\n", "");
    let sandbox = offline(&patch, &claim("data", "slow"));
    flux(&sandbox, "--in-place").stdin(claim("data", "fast")).exits(2).stderr_has("so it is a patch");
    assert_eq!(sandbox.read("release.yaml"), patch);
}

#[test]
fn the_command_that_a_check_prints_writes_the_pins() {
    let sandbox = offline(&release("shop", ""), &claim("data", "slow"));
    sandbox.write("claims.yaml", claim("data", "fast"));
    let told = flux(&sandbox, "claims.yaml -o text --check").exits(1).stdout;
    sandbox.run("sh").args(["-c", told.lines().last().unwrap()]).ok();
    flux(&sandbox, "claims.yaml --check").ok();
}

#[test]
fn an_export_shows_what_goes_with_a_dropped_claim_or_another_release_name() {
    let metadata = "data, labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: shop}, \
                    annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: shop}";
    let volume = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {persistentVolumeReclaimPolicy: Delete}}";
    let live = format!("{}  volumeName: disk\n---\n{volume}", claim(metadata, "slow"));
    for (spec, name, status) in [("", "data", 0), ("", "other", 1), ("  releaseName: store\n", "data", 1)] {
        let sandbox = offline(&release("shop", spec), &live);
        flux(&sandbox, "--check").stdin(claim(name, "slow")).exits(status);
        flux(&sandbox, "--check --consent pvc/data").stdin(claim(name, "slow")).ok();
    }
}
