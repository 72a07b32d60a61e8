//! What a cluster's folder leads to. The expected values are those that Flux's controllers gave.

use serde_json::json;

use super::{Repo, eventful, kustomization, release};
use crate::support::assert_snapshot;
use crate::support::flux::{claim, job};

const APPS: &str = "Kustomization/flux-system/apps";

#[test]
fn nesting_components_patches_images_names_and_variables_all_count() {
    let repo = Repo::offline("");
    repo.put("clusters/prod/deep/settings.yml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: flux-system}, data: {A: file, B: file, N: '3'}}");
    repo.put("clusters/prod/.sops.yaml", "creation_rules: []\n");
    repo.put("clusters/prod/draft.yaml", "not: [valid\n");
    repo.put(".sourceignore", "draft.yaml\n");
    repo.apps("prod", "  postBuild: {substitute: {B: inline}, substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: none, optional: true}]}\n");
    let spec = "  targetNamespace: deep\n  namePrefix: p-\n  components: [../component, ../absent]\n  ignoreMissingComponents: true
  images: [{name: migrate, newTag: '2'}]\n  commonMetadata: {labels: {team: shop}}
  patches: [{target: {kind: Job}, patch: '- {op: add, path: /spec/backoffLimit, value: ${N}}'}]
  postBuild: {substitute: {C: '${A}-${B}'}}\n";
    repo.base(&kustomization("inner", "inner", spec));
    repo.put("inner/job.yaml", &job("[{name: C, value: '${C}'}, {name: D, value: '${D:=default} $${C}'}]"));
    repo.put("inner/raw.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: raw, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}, data: {a: '${C}'}}");
    repo.put(
        "component/kustomization.yaml",
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {from: component}}",
    );

    let built = repo.manifests("Kustomization/flux-system/inner");
    let [raw, job] = ["ConfigMap", "Job"].map(|kind| built.iter().find(|own| own["kind"] == kind).unwrap());
    let labels = json!({"team": "shop", "kustomize.toolkit.fluxcd.io/name": "inner", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    assert_eq!(
        job["metadata"],
        json!({"name": "p-migrate", "namespace": "deep", "labels": labels, "annotations": {"from": "component"}})
    );
    let env = json!([{"name": "C", "value": "file-inline"}, {"name": "D", "value": "default ${C}"}]);
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][0],
        json!({"name": "main", "image": "migrate:2", "env": env})
    );
    assert_eq!((&job["spec"]["backoffLimit"], &raw["data"]["a"]), (&json!(3), &json!("${C}")));
}

#[test]
fn one_report_has_every_release_and_every_kustomization() {
    let repo = Repo::offline(&(claim("shop", "old") + &claim("plain", "old")));
    repo.base(&(release("shop", "") + &release("cart", "") + &claim("plain", "slow")));
    assert_snapshot("flux-repo-text", &repo.flux("--check").exits(1).stdout);
    assert_snapshot("flux-repo-markdown", &repo.flux("--output markdown").exits(1).stdout);
    let report = repo.report("", 1);
    let applied =
        report["flux"]["applied"].as_array().unwrap().iter().map(|own| format!("{} {}", own["name"], own["status"]));
    assert_eq!(Vec::from_iter(applied), [r#""flux-system" 0"#, r#""apps" 1"#, r#""cart" 0"#, r#""shop" 1"#]);
    assert_eq!(eventful(&repo.report("--name shop/cart", 0)), [""; 0]);
}

#[test]
fn what_cannot_be_followed_is_unchecked_by_name_and_hides_nothing_else() {
    let repo = Repo::offline(&claim("shop", "old"));
    let lost = [
        kustomization("missing", "nowhere", ""),
        kustomization("remote", "apps/base", "  kubeConfig: {secretRef: {name: other}}\n"),
        kustomization("bucket", "apps", "").replace("GitRepository", "Bucket"),
        kustomization("broken", "broken", ""),
    ];
    repo.put("clusters/prod/lost.yaml", &lost.concat());
    repo.put("broken/kustomization.yaml", "resources: [absent.yaml]\n");
    repo.base(&(release("shop", "") + &release("valueless", "  valuesFrom: [{kind: Secret, name: absent}]\n")));
    let mut found = eventful(&repo.report("", 1));
    found.sort();
    let unchecked = ["broken", "bucket", "missing", "remote"].map(|name| format!("Kustomization {name} unchecked"));
    assert_eq!(
        found,
        [
            &["HelmRelease valueless unchecked".to_owned()],
            &unchecked[..],
            &["PersistentVolumeClaim shop immutable".to_owned()]
        ]
        .concat()
    );
    repo.flux("--in-place").exits(2).stderr_has("its path nowhere is no folder").never_shows("/top/");
    let skips = ["broken", "bucket", "missing", "remote"].map(|name| format!("Kustomization/flux-system/{name}"));
    repo.flux("--in-place --strict --skip HelmRelease/shop/valueless --skip").arg(skips.join(",")).ok();

    repo.flux("").env("PATH", "").exits(2).stderr_has("cannot run kustomize");
    repo.holdfast()
        .words("flux --repo repo --path clusters/prd --live live.yaml")
        .exits(2)
        .stderr_has("has no folder clusters/prd");
    repo.put("clusters/prod/bad.yaml", "a: [\n");
    repo.flux("").exits(2).no_stdout().stderr_has("cannot build clusters/prod");
}

#[test]
fn encrypted_values_are_not_final() {
    const CIPHER: &str = "'ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]'";
    let repo = Repo::offline(&(claim("shop", "old") + &claim("plain", "old")));
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: vars, namespace: flux-system}}, stringData: {{CLASS: {CIPHER}}}, sops: {{version: 3.10.2}}}}"
    );
    repo.put("clusters/prod/vars.yaml", &secret);
    repo.apps("prod", "  targetNamespace: shop\n  postBuild: {substituteFrom: [{kind: Secret, name: vars}]}\n");
    repo.base(&(release("shop", "  values: {class: '${CLASS}'}\n") + &claim("plain", "'${CLASS}'")));
    assert_eq!(
        eventful(&repo.report("", 0)),
        ["PersistentVolumeClaim plain unchecked", "PersistentVolumeClaim shop unchecked"]
    );
}

#[test]
fn a_secret_variable_is_neither_shown_nor_committed() {
    let repo = Repo::offline(&job("[{name: TOKEN, value: earlier-s3cr3t}]"));
    repo.put("clusters/prod/vars.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: flux-system}, stringData: {TOKEN: later-s3cr3t}}");
    repo.apps("prod", "  targetNamespace: shop\n  postBuild: {substituteFrom: [{kind: Secret, name: vars}]}\n");
    repo.base(&job("[{name: TOKEN, value: '${TOKEN}'}]"));
    repo.commit();
    repo.flux("--in-place --on-change pin --commit-free-text --show-env --verbose")
        .exits(1)
        .stderr_has("of substituteFrom")
        .never_shows("s3cr3t");
    assert_eq!(repo.changed(), [""; 0]);
}

#[test]
fn a_variable_that_nothing_sets_is_named() {
    let repo = Repo::offline("");
    repo.apps("prod", "  targetNamespace: shop\n  postBuild: {substitute: {A: a}}\n");
    repo.base(&job("[{name: A, value: 'x${TYPO}'}]"));
    repo.flux("--strict").exits(2).stdout_has("nothing sets").stdout_has("TYPO");
}

#[test]
fn an_artifact_that_a_generator_copies_together_is_followed() {
    let repo = Repo::offline(&claim("plain", "old"));
    let generator = "{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: all, namespace: flux-system}, spec: {
  sources: [{alias: git, kind: GitRepository, name: flux-system}],
  artifacts: [{name: apps, copy: [{from: '@git/apps/base/**', to: '@artifact/base/'}, {from: '@git/apps/prod', to: '@artifact/'}]}]}}";
    repo.put("clusters/prod/generator.yaml", generator);
    let apps = kustomization("apps", "prod", "  targetNamespace: shop\n");
    repo.put(
        "clusters/prod/apps.yaml",
        &apps.replace("GitRepository, name: flux-system", "ExternalArtifact, name: apps"),
    );
    repo.base(&claim("plain", "new"));
    repo.commit();
    repo.flux("--in-place").ok();
    assert_eq!(repo.changed(), ["clusters/prod/apps.yaml"]);
    assert_eq!(repo.manifests(APPS)[0]["spec"]["storageClassName"], "old");
}

#[test]
fn a_job_that_the_kustomization_forces_is_never_pinned() {
    let repo = Repo::offline(&(job("[{name: A, value: one}]") + &claim("plain", "old")));
    repo.apps("prod", "  targetNamespace: shop\n  force: true\n");
    repo.base(&(job("[{name: A, value: two}]") + &claim("plain", "new")));
    assert_eq!(eventful(&repo.report("", 1)), ["PersistentVolumeClaim plain immutable"]);
    repo.flux("--in-place").ok().stderr_has("will delete it with its data");
    let pins = repo.get("apps/prod/kustomization.yaml");
    assert!(pins.contains("PersistentVolumeClaim") && !pins.contains("Job"), "{pins}");
}
