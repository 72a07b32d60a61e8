//! The annotations that steer kustomize-controller and Argo CD, SOPS, and what a HelmRelease hides.

use crate::support::Run;
use crate::support::verdicts::{config_map, with_live};

const FORCE: &str = "annotations: {kustomize.toolkit.fluxcd.io/force: enabled}";
const REPLACE: &str = "annotations: {argocd.argoproj.io/sync-options: 'Replace=true, Force=true'}";

fn job(metadata: &str, image: &str) -> String {
    format!(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: migrate, namespace: shop, {metadata}}}, \
         spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: '{image}'}}]}}}}}}}}\n"
    )
}

fn claim(metadata: &str, class: &str) -> String {
    crate::support::flux::claim(&format!("data, namespace: shop, {metadata}"), class)
}

fn bound(metadata: &str) -> String {
    claim(metadata, "slow") + "  volumeName: disk\nstatus: {phase: Bound}\n"
}

fn filter(live: &str, rendered: &str, flags: &str) -> Run {
    with_live(live).holdfast().words("--live live.yaml").words(flags).stdin(rendered)
}

#[test]
fn a_job_that_the_applier_replaces_or_skips_is_no_conflict_and_is_never_pinned() {
    for metadata in [
        FORCE,
        REPLACE,
        "labels: {kustomize.toolkit.fluxcd.io/force: Enabled}",
        "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}",
        "annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}",
        "annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}",
        "annotations: {argocd.argoproj.io/hook: PreSync}",
        "annotations: {argocd.argoproj.io/hook: Skip}",
        "annotations: {argocd.argoproj.io/hook: Sync, argocd.argoproj.io/hook-delete-policy: 'HookFailed,BeforeHookCreation'}",
    ] {
        for flags in ["", "--on-change pin"] {
            assert_eq!(filter(&job(metadata, "a:1"), &job(metadata, "a:2"), flags).ok().stdout, job(metadata, "a:2"));
        }
        filter(&job(metadata, "a:1"), &job(metadata, "a:2"), "--field-manager kubectl").exits(1);
    }
}

#[test]
fn a_marker_on_the_live_object_counts_too() {
    for metadata in [FORCE, REPLACE] {
        filter(&job(metadata, "a:1"), &job("", "a:2"), "").ok().stderr_has("will delete it and create it anew");
    }
}

#[test]
fn an_annotation_that_replaces_nothing_or_is_for_another_applier_leaves_the_conflict() {
    for (metadata, flags) in [
        ("annotations: {argocd.argoproj.io/sync-options: Replace=true}", ""),
        ("annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded}", ""),
        ("annotations: {helm.sh/hook: pre-upgrade}", "--applier client"),
        ("annotations: {kustomize.toolkit.fluxcd.io/force: disabled}", ""),
        (FORCE, "--applier helm4"),
        (FORCE, "--field-manager argocd-controller"),
        (REPLACE, "--applier server --field-manager kustomize-controller"),
    ] {
        filter(&job(metadata, "a:1"), &job(metadata, "a:2"), flags).exits(1);
    }
}

#[test]
fn a_claim_that_the_applier_would_replace_goes_only_by_consent() {
    let (live, next) = (bound(FORCE), claim(FORCE, "fast"));
    filter(&live, &claim(FORCE, "slow"), "").ok().stderr_has("with its data, once an update is refused");
    filter(&live, &next, "").exits(1).stderr_has("will delete it with its data");
    filter(&live, &next, "--on-change pin").ok().stdout_has("storageClassName: slow");
    assert_eq!(filter(&live, &next, "--consent pvc/data").ok().stdout, next);

    let (live, next) = (bound(REPLACE), claim(REPLACE, "fast"));
    for (rendered, flags) in [(&claim(REPLACE, "slow"), ""), (&next, ""), (&next, "--on-change pin")] {
        filter(&live, rendered, flags).exits(1).stderr_has("anew on each sync");
    }
    assert_eq!(filter(&live, &next, "--consent pvc/data").ok().stdout, next);
}

#[test]
fn holdfasts_own_marker_is_no_directive_and_is_reported_while_argocd_still_reads_it() {
    let flags = "--on-change recreate --mark-for argocd";
    let marked = filter(&job("", "a:1"), &job("", "a:2"), flags).ok();
    marked.stdout_has("sync-options: Force=true\n");
    assert_eq!(filter(&job("", "a:1"), &marked.stdout, flags).ok().stdout, marked.stdout);
    filter(&marked.stdout, &job("", "a:2"), flags).ok().never_shows("again");
    filter(&marked.stdout, &job("", "a:3"), "").exits(1);
    filter(&job("", "a:1"), &job("", "a:2"), &format!("{flags} --applier server"))
        .exits(1)
        .stderr_has("replace it again");
    let marker =
        "annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true', holdfast/marked-for: argocd}";
    filter(&claim(marker, "fast"), &claim("", "fast"), flags).exits(1).stderr_has("keep its data");
}

#[test]
fn force_alone_has_argocd_replace_what_is_refused_unless_it_applies_server_side() {
    let force = "annotations: {argocd.argoproj.io/sync-options: Force=true}";
    let argocd = |applier: &str| format!("--field-manager argocd-controller --applier {applier}");
    filter(&job(force, "a:1"), &job(force, "a:2"), &argocd("client")).ok().stderr_has("will delete it");
    filter(&claim(force, "slow"), &claim(force, "fast"), &argocd("client")).exits(1).stderr_has("with its data");
    filter(&job(force, "a:1"), &job("", "a:1"), &argocd("server")).exits(1).stderr_has("take Force=true off");
}

#[test]
fn what_a_prune_is_told_to_spare_is_not_removed() {
    for (annotation, is_removed) in [
        ("kustomize.toolkit.fluxcd.io/prune: disabled", false),
        ("argocd.argoproj.io/sync-options: Prune=false", false),
        ("kustomize.toolkit.fluxcd.io/prune: enabled", true),
    ] {
        let (stays, sandbox) = (config_map("settings", "", "a"), with_live(""));
        sandbox.write("before.yaml", stays.clone() + &claim(&format!("annotations: {{{annotation}}}"), "slow"));
        let report = sandbox.holdfast().words("check --previous before.yaml -o json").stdin(stays);
        let report = report.exits(i32::from(is_removed)).json();
        assert_eq!(report["removed"].as_array().unwrap().len(), usize::from(is_removed), "{annotation}");
    }
}

#[test]
fn values_that_sops_has_encrypted_are_not_final() {
    let secret = |key: &str, cipher: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: db, namespace: shop}}, immutable: true, \
             {key}: {{password: 'ENC[AES256_GCM,data:{cipher},iv:AAAA,tag:AAAA,type:str]'}}, sops: {{version: 3.10.2}}}}\n"
        )
    };
    let live = "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, immutable: true, data: {password: b3Blbg==}}";
    for key in ["data", "stringData"] {
        for earlier in [live, &secret(key, "AAAA")] {
            let output = filter(earlier, &secret(key, "BBBB"), "--on-change pin").ok();
            assert_eq!(output.stderr_has("encrypted with SOPS").stdout, secret(key, "BBBB"));
        }
    }
}

#[test]
fn a_changed_helm_release_says_that_its_chart_was_not_looked_at() {
    let release = |class: &str| crate::support::flux::release("shop", &format!("  values: {{class: {class}}}\n"));
    filter(&release("slow"), &release("slow"), "--strict").ok().never_shows("holdfast flux");
    filter(&release("slow"), &release("fast"), "")
        .ok()
        .stderr_has("HelmRelease shop/app was not looked at. `holdfast flux`");
    filter(&config_map("other", "", "a"), &release("fast"), "--strict").exits(2);
}
