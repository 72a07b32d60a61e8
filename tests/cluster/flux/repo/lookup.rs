//! Charts that call `lookup`, or that generate what they should have looked up.

use super::{Repo, bind, eventful, release, stopped};
use crate::support::database::Database;
use crate::support::flux::{claim, each};
use crate::support::{ControlPlane, Helm};

const LOOKUP: &str = r#"lookup "v1" "PersistentVolumeClaim" .Release.Namespace "shop""#;
const SETTINGS: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings} }\n";

fn claim_unless_it_exists() -> String {
    format!("{SETTINGS}{{{{ if not ({LOOKUP}) }}}}\n{}{{{{ end }}}}\n", claim("shop", "slow"))
}

#[test]
fn lookup_finds_what_the_named_cluster_has() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-lookup");
    let repo = Repo::new(plane.sandbox(), &namespace);
    repo.put("charts/shop/templates/all.yaml", &claim_unless_it_exists());
    repo.helm(Helm::V4).words("install shop repo/charts/shop -n").arg(&namespace).ok();
    bind(plane, &namespace, "shop");
    for helm in Helm::BOTH {
        let run = repo.flux("--name shop --output json --kubeconfig").arg(plane.kubeconfig()).with_helm(helm);
        let run = run.env("KUBECONFIG", repo.dir().join("absent")).env("HELM_KUBECONTEXT", "other");
        assert_eq!(stopped(&run.exits(1).json()), ["shop"]);
    }
    let words = "flux --release repo/apps/base/all.yaml repo/charts/shop --check --output json -n";
    assert_eq!(stopped(&repo.holdfast().words(words).arg(&namespace).exits(1).json()), ["shop"]);
}

#[test]
fn a_new_release_that_calls_lookup_is_rendered_as_an_install_with_its_own_crd() {
    let plane = ControlPlane::shared();
    let repo = Repo::new(plane.sandbox(), &plane.namespace("flux-lookup-new"));
    let group = "lookup.flux.test";
    let guard =
        format!("{{{{ if and (not ({LOOKUP})) .Release.IsUpgrade }}}}{{{{ fail \"no password\" }}}}{{{{ end }}}}");
    repo.put("charts/shop/crds/all.yaml", &crate::support::verdicts::definition(group, "size: {type: integer}"));
    repo.put(
        "charts/shop/templates/all.yaml",
        &format!("{guard}\n{{apiVersion: {group}/v1, kind: Store, metadata: {{name: a}} }}\n"),
    );
    repo.put("charts/shop/templates/more.yaml", SETTINGS);
    assert_eq!(each(&repo.flux("--manifests --name shop").ok().stdout, "/kind"), ["ConfigMap", "Store"]);
}

#[test]
fn with_no_cluster_a_release_is_unchecked_only_if_it_reaches_a_lookup() {
    let repo = Repo::offline("");
    repo.put("charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}");
    repo.put(
        "charts/inner/templates/all.yaml",
        &format!("{{{{ if .Values.on }}}}\n{}{{{{ end }}}}", claim_unless_it_exists()),
    );
    repo.put("charts/inner/templates/NOTES.txt", &format!("{{{{ {LOOKUP} }}}}"));
    repo.helm(Helm::V4).words("package repo/charts/inner --destination repo/charts/shop/charts").ok();
    repo.put("charts/shop/templates/all.yaml", "{{ tpl (.Values.extra | default \"\") . }}");
    repo.flux("--strict").ok();
    for values in ["{inner: {'on': true}}".to_owned(), format!("{{extra: '# {{{{ {LOOKUP} }}}}'}}")] {
        repo.base(&release("shop", &format!("  values: {values}\n")));
        assert_eq!(eventful(&repo.report("", 0)), ["HelmRelease shop unchecked"]);
        repo.flux("--strict").exits(2);
    }
}

#[test]
fn a_generated_password_stops_the_run_and_is_written_into_no_file() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-generated");
    let repo = Repo::new(plane.sandbox(), &namespace);
    let database = Database::deployment().with("envFrom", serde_json::json!([{"secretRef": {"name": "login"}}]));
    let secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\n\
                  data:\n  password: {{ randAlphaNum 24 | b64enc }}\n";
    repo.put("charts/shop/templates/all.yaml", &(claim("data", "slow") + &database.text() + secret));
    repo.helm(Helm::V4).words("install shop repo/charts/shop -n").arg(&namespace).ok();
    bind(plane, &namespace, "data");
    let password = plane.get(&namespace, "secret/login")["data"]["password"].take();
    let before = repo.get("apps/base/all.yaml");
    let output = repo.flux("--name shop --on-change pin --in-place --commit-free-text").exits(1);
    output.stderr_has("generates this key anew").stderr_has("a file that is committed");
    output.never_shows(password.as_str().unwrap());
    assert_eq!(repo.get("apps/base/all.yaml"), before);
    repo.flux("--name shop --consent secret/login -n").arg(&namespace).ok();
}
