//! Charts from each kind of source, with what Flux changes in them.

use serde_json::Value;

use super::{Repo, eventful, release};
use crate::support::Helm;
use crate::support::files::FileServer;

const ECHO: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {it: '{{ .Chart.Version }} {{ .Values.class }}'}}";

fn repo() -> Repo {
    let repo = Repo::offline("");
    repo.put("charts/shop/templates/all.yaml", ECHO);
    repo
}

fn package(repo: &Repo, version: &str) -> Vec<u8> {
    repo.helm(Helm::V4).words("package repo/charts/shop --destination packed --version").arg(version).ok();
    std::fs::read(repo.dir().join(format!("packed/shop-{version}.tgz"))).unwrap()
}

fn from(repo: &Repo, kind: &str, source: &str, chart: &str) {
    repo.base(&format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: charts}}, spec: {source}}}\n---\n\
         {{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: shop}}, spec: {chart}}}\n"
    ));
}

fn echo(repo: &Repo, helm: Helm) -> Value {
    let printed = repo.flux("--manifests --name shop").with_helm(helm).ok().stdout;
    holdfast::manifest::parse(&printed).unwrap()[0]["data"]["it"].clone()
}

#[test]
fn a_helm_repository_gives_the_version_asked_for_with_helms_credentials_and_only_once() {
    for helm in Helm::BOTH {
        // The user `shop` with the password `open`.
        let (repo, server) = (repo(), FileServer::start(Some("Basic c2hvcDpvcGVu")));
        for version in ["1.0.0", "1.1.0", "2.0.0"] {
            server.put(&format!("/shop-{version}.tgz"), package(&repo, version));
        }
        repo.helm(helm).words("repo index packed").ok();
        server.put("/index.yaml", repo.read("packed/index.yaml"));
        let url = format!("http://{}", server.address);
        let ask = |version: &str| {
            let chart = format!(
                "{{chart: {{spec: {{chart: shop, version: '{version}', sourceRef: {{kind: HelmRepository, name: charts}}}}}}}}"
            );
            from(&repo, "HelmRepository", &format!("{{url: '{url}/'}}"), &chart);
        };
        ask("1.0.0");
        assert_eq!(eventful(&repo.report("", 2)), ["HelmRelease shop unchecked"]);
        repo.helm(helm).words("repo add ours --username shop --password open").arg(&url).ok();
        assert_eq!(echo(&repo, helm), "1.0.0 slow");
        let requests = server.requests();
        assert_eq!((echo(&repo, helm), server.requests()), ("1.0.0 slow".into(), requests));
        ask("1.x");
        assert_eq!(echo(&repo, helm), "1.1.0 slow");
        repo.flux("").ok().stdout_has("names no exact chart version");
        ask("3.0.0");
        repo.flux("--strict").exits(2).stdout_has("helm pull shop");
    }
}

#[test]
fn a_chart_of_an_oci_repository_has_its_digest_in_its_version() {
    for helm in Helm::BOTH {
        let (repo, server) = (repo(), FileServer::start(None));
        let digest = server.push("shop", "1.2.0", package(&repo, "1.2.0"));
        for reference in ["tag: 1.2.0", "semver: 1.x", &format!("digest: '{digest}'")] {
            let source = format!("{{url: 'oci://{}/shop', insecure: true, ref: {{{reference}}}}}", server.address);
            from(&repo, "OCIRepository", &source, "{chartRef: {kind: OCIRepository, name: charts}}");
            assert_eq!(echo(&repo, helm), format!("1.2.0+{} slow", &digest[7..19]));
        }
        let chart = "{chart: {spec: {chart: shop, version: 1.2.0, sourceRef: {kind: HelmRepository, name: charts}}}}";
        from(
            &repo,
            "HelmRepository",
            &format!("{{type: oci, insecure: true, url: 'oci://{}'}}", server.address),
            chart,
        );
        assert_eq!(echo(&repo, helm), "1.2.0 slow");
    }
}

#[test]
fn a_chart_of_this_repository_gets_its_dependencies_and_values_files() {
    let repo = repo();
    repo.put("charts/library/Chart.yaml", "{apiVersion: v2, name: library, version: 1.0.0, type: library}");
    repo.put("charts/library/templates/_all.tpl", "{{ define \"name\" }}echo{{ end }}");
    repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: library, version: 1.0.0, repository: 'file://../library'}]}");
    repo.put("charts/shop/templates/all.yaml", &ECHO.replace("echo", "{{ include \"name\" . }} "));
    repo.put("values/prod.yaml", "class: fast\n");
    repo.base(
        &release("shop", "")
            .replace("chart: ./", "valuesFiles: [charts/shop/values.yaml, ./values/prod.yaml], chart: ./"),
    );
    repo.commit();
    assert_eq!((echo(&repo, Helm::V4), repo.changed()), ("1.0.0+1 fast".into(), vec![]));
    repo.put("charts/library/templates/_all.tpl", "{{ define \"name\" }}other{{ end }}");
    assert_eq!(repo.report("--base HEAD", 0)["flux"]["applied"][0]["name"], "shop");
}

#[test]
fn a_lock_gives_the_versions_of_the_dependencies_that_are_not_committed() {
    for helm in Helm::BOTH {
        let (repo, server) = (repo(), FileServer::start(None));
        for version in ["1.1.0", "1.2.0"] {
            server.put(&format!("/shop-{version}.tgz"), package(&repo, version));
        }
        repo.helm(helm).words("repo index packed").ok();
        server.put("/index.yaml", repo.read("packed/index.yaml"));
        let dependency =
            format!("dependencies: [{{name: shop, version: 1.x, repository: 'http://{}'}}]", server.address);
        repo.put("charts/outer/Chart.yaml", &format!("{{apiVersion: v2, name: outer, version: 1.0.0, {dependency}}}"));
        repo.base(&release("shop", "").replace("charts/shop", "charts/outer"));
        assert_eq!(echo(&repo, helm), "1.2.0 slow");
        repo.put("charts/outer/Chart.lock", &dependency.replace("1.x", "1.1.0"));
        assert_eq!(echo(&repo, helm), "1.1.0 slow");
    }
}

#[test]
fn another_git_repository_is_fetched_at_its_reference() {
    let (repo, other) = (repo(), repo());
    other.put("charts/shop/values.yaml", "class: tagged\n");
    other.commit();
    other.git("tag v1");
    other.put("charts/shop/values.yaml", "class: newest\n");
    other.commit();
    repo.write(
        ".gitconfig",
        format!("[url \"file://{}/repo\"]\ninsteadOf = https://git.invalid/charts\n", other.dir().display()),
    );
    let chart = "{chart: {spec: {chart: charts/shop, sourceRef: {kind: GitRepository, name: charts}}}}";
    for (reference, expected) in [("tag: v1", "1.0.0 tagged"), ("branch: main", "1.0.0 newest")] {
        from(&repo, "GitRepository", &format!("{{url: 'https://git.invalid/charts', ref: {{{reference}}}}}"), chart);
        assert_eq!(echo(&repo, Helm::V4), expected);
    }
    from(&repo, "GitRepository", "{url: '--upload-pack=touch ran'}", chart);
    repo.flux("--strict").exits(2).stdout_has("not one of HTTP or SSH");
}
