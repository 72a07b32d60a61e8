//! ApplicationSets, in both template syntaxes.

use super::{Repo, URL};
use crate::support::repository::{eventful, stopped};

/// A set whose Applications render `charts/shop` into a namespace of their own name. `spec` has more lines.
pub(super) fn set(generators: &str, name: &str, class: &str, spec: &str) -> String {
    format!(
        r#"---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {{name: shops, namespace: argocd}}
spec:
  generators: [{generators}]
  template:
    metadata: {{name: '{name}'}}
    spec:
      project: default
      destination: {{name: in-cluster, namespace: '{name}'}}
      source: {{repoURL: '{URL}', path: charts/shop, helm: {{valuesObject: {{class: '{class}'}}}}}}
{spec}"#
    )
}

pub(super) const GO: &str = "  goTemplate: true\n";

fn cluster(name: &str, stage: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, namespace: argocd, labels: \
         {{argocd.argoproj.io/secret-type: cluster, stage: {stage}}}}}, stringData: {{name: {name}, server: 'https://{name}'}}}}\n"
    )
}

#[test]
fn each_generator_gives_its_parameters_in_both_syntaxes() {
    let repo = Repo::offline();
    for (folder, config) in
        [("One_A", "db: {class: gold}"), ("two", "- db: {class: fast}"), ("old", "{}"), (".hidden", "{}")]
    {
        repo.put(&format!("teams/{folder}/config.yaml"), config);
    }
    repo.put("apps/clusters.yaml", &(cluster("east", "prod") + &cluster("west", "test")));
    let git = |keys: &str| format!("{{git: {{repoURL: '{URL}', revision: HEAD, {keys}}}}}");
    let folders = git("directories: [{path: 'teams/*'}, {path: teams/old, exclude: true}]");
    let files = git("files: [{path: 'teams/[Ot]*config.yaml'}]");
    let list = "{list: {elements: [{name: east, class: gold}, {name: north, class: fast}]}}";
    let inner = git("files: [{path: 'teams/<<team>>/config.yaml'}], values: {both: '<<team>>-<<db.class>>'}");
    for (generators, name, class, expected) in [
        (list.to_owned(), "<<name>>", "<<class>>", "east=gold north=fast"),
        (list.replace("]}}", "]}, selector: {matchLabels: {class: fast}}}"), "<<name>>", "<<class>>", "north=fast"),
        (list.replace("north", "east"), "<<name>>", "<<class>>", "east=gold"),
        (folders, "<<path.basenameNormalized>>", "slow", "one-a=slow two=slow"),
        (files, "<<path.basenameNormalized>>", "<<db.class>>", "one-a=gold two=fast"),
        ("{clusters: {}}".to_owned(), "<<name>>", "slow", "east=slow west=slow in-cluster=slow"),
        (
            "{clusters: {selector: {matchLabels: {stage: prod}}, values: {class: 'for-<<name>>'}}}".to_owned(),
            "<<name>>-<<metadata.labels.stage>>",
            "<<values.class>>",
            "east-prod=for-east",
        ),
        (
            format!("{{matrix: {{generators: [{{list: {{elements: [{{team: two}}]}}}}, {inner}]}}}}"),
            "<<values.both>>",
            "<<db.class>>",
            "two-fast=fast",
        ),
        (
            format!(
                "{{merge: {{mergeKeys: [name], generators: [{{list: {{elements: [{{name: east, class: slow}}, {{name: west, class: slow}}]}}}}, {list}]}}}}"
            ),
            "<<name>>",
            "<<class>>",
            "east=gold west=slow",
        ),
    ] {
        for (open, spec) in [("{{", ""), ("{{ .", GO)] {
            repo.apps(&set(&generators, name, class, spec).replace("<<", open).replace(">>", "}}"));
            let found = repo.names().into_iter().map(|name| {
                format!("{name}={}", repo.manifests(&name)[0]["spec"]["storageClassName"].as_str().unwrap())
            });
            assert_eq!(Vec::from_iter(found).join(" "), expected, "{generators} {spec}");
        }
    }
}

#[test]
fn a_go_template_has_sprig_argocds_own_functions_and_a_patch() {
    let repo = Repo::offline();
    let list = "{list: {elements: [{name: Shop_EU, branch: feature/very-long-name, big: true}]}}";
    let patch = "  templatePatch: |\n    {{- if .big }}\n    spec: {source: {helm: {releaseName: {{ .branch | slugify 14 }}}}}\n    {{- end }}\n";
    repo.apps(&set(
        list,
        "{{ normalize .name }}",
        r#"{{ dig "class" "normalize" . | upper | lower }}"#,
        &format!("{GO}{patch}"),
    ));
    let claim = &repo.manifests("shop-eu")[0];
    assert_eq!([&claim["metadata"]["name"], &claim["spec"]["storageClassName"]], ["feature-very", "normalize"]);
    repo.apps(&set(list, "{{ nothing .name }}", "slow", GO));
    repo.argocd("--live nothing.yaml").exits(2).stdout_has(r#"function "nothing" not defined"#);
}

#[test]
fn an_application_that_a_set_drops_takes_its_data_unless_the_set_preserves_it() {
    let both = "{list: {elements: [{name: a}, {name: b}]}}";
    for (spec, lost) in [
        ("", &["b"][..]),
        ("  syncPolicy: {preserveResourcesOnDeletion: true}\n", &[]),
        ("  syncPolicy: {applicationsSync: create-update}\n", &[]),
    ] {
        let repo = Repo::offline();
        repo.apps(&set(both, "{{name}}", "slow", spec));
        repo.commit();
        repo.apps(&set("{list: {elements: [{name: a}]}}", "{{name}}", "slow", spec));
        assert_eq!(stopped(&repo.report("--base HEAD", i32::from(!lost.is_empty()))), lost, "{spec}");
    }
    let repo = Repo::offline();
    repo.apps(&set(both, "{{name}}", "slow", ""));
    repo.commit();
    repo.apps("");
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["a", "b"]);
}

#[test]
fn a_set_that_needs_a_service_or_unknown_clusters_fails_only_a_change_that_may_reach_it() {
    for generator in
        ["{pullRequest: {github: {owner: a, repo: b}}}", "{clusters: {selector: {matchLabels: {stage: prod}}}}"]
    {
        let repo = Repo::offline();
        repo.apps(&set(generator, "{{name}}", "slow", ""));
        repo.commit();
        repo.put("README.md", "More words.");
        assert_eq!(eventful(&repo.report("--base HEAD", 0)), ["ApplicationSet shops unchecked"]);
        repo.put("charts/shop/values.yaml", "class: fast");
        repo.argocd("--base HEAD").exits(2);
    }
}
