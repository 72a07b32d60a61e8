//! The Flux Operator's ResourceSets.

use super::{Repo, SOURCE, eventful, stopped};

fn set(inputs: &str, more: &str) -> String {
    format!(
        r#"---
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {{name: tenants}}
spec:
  inputs: {inputs}
{more}
  resources:
    - apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {{name: << inputs.name | slugify >>, namespace: shop}}
      spec:
        chart: {{spec: {{chart: ./charts/shop, sourceRef: {SOURCE}}}}}
        values: {{class: << inputs.class | quote >>, literal: "{{{{ kept }}}}"}}
  resourcesTemplate: |
    <<- if hasKey inputs "scratch" >>
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {{name: << inputs.scratch >>, namespace: shop}}
    spec: {{accessModes: [ReadWriteOnce], storageClassName: << inputs.class >>, resources: {{requests: {{storage: 1Gi}}}}}}
    <<- end >>
"#
    )
}

#[test]
fn a_set_is_expanded_to_its_releases_and_its_own_objects() {
    let repo = Repo::offline("");
    repo.base(&set("[{name: Team A, class: slow}, {name: b, class: slow, scratch: tmp}]", ""));
    repo.commit();
    assert_eq!(repo.manifests("team-a")[0]["spec"]["storageClassName"], "slow");
    let own = repo.manifests("ResourceSet/shop/tenants");
    assert_eq!(own[0]["spec"]["values"]["literal"], "{{ kept }}");
    assert_eq!(own[0]["metadata"]["labels"]["resourceset.fluxcd.controlplane.io/name"], "tenants");

    repo.base(&set("[{name: Team A, class: slow}, {name: b, class: fast, scratch: tmp}]", ""));
    let conflicts = ["tmp", "b"].map(|name| format!("PersistentVolumeClaim {name} immutable"));
    assert_eq!(eventful(&repo.report("--base HEAD", 1)), conflicts);
    repo.flux("--base HEAD --in-place").exits(1).stderr_has("keep the value in its inputs");

    repo.base(&set("[{name: Team A, class: slow}]", ""));
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["tmp", "b"]);
    repo.base("{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}");
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["tmp", "b", "team-a"]);
}

#[test]
fn a_static_provider_gives_inputs_and_any_other_is_named() {
    let repo = Repo::offline("");
    let with = |kind: &str, class: &str| {
        repo.base(&format!(
            "{}---\n{{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSetInputProvider, metadata: {{name: one}}, \
             spec: {{type: {kind}, defaultValues: {{name: a, class: {class}}}}}}}\n",
            set("[]", "  inputsFrom: [{name: one}]")
        ));
    };
    with("Static", "slow");
    repo.commit();
    with("Static", "fast");
    assert_eq!(eventful(&repo.report("--base HEAD", 1)), ["PersistentVolumeClaim a immutable"]);
    with("GitHubPullRequest", "fast");
    repo.flux("--base HEAD").exits(2).stdout_has("are not static");
}
