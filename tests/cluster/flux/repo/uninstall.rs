//! Whatever makes helm-controller uninstall a release. Where a cluster is used, Helm stands in for it.

use serde_json::json;

use super::{Repo, bind, eventful, plane_with_flux, release, stopped};
use crate::support::flux::claim;
use crate::support::verdicts::deployment;
use crate::support::{ControlPlane, Helm};

const KEPT: &str = "shop, annotations: {helm.sh/resource-policy: keep}";

fn rename_chart(repo: &Repo) {
    repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: fork, version: 1.0.0}");
}

#[test]
fn a_chart_of_another_name_takes_the_claim_unless_it_is_updated_in_place() {
    let repo = Repo::offline("");
    repo.commit();
    rename_chart(&repo);
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["shop"]);
    repo.flux("--base HEAD --consent pvc/shop/shop").ok();
    repo.flux("--base HEAD --consent pvc/shop/shop --move-data")
        .exits(1)
        .stdout_has("its whole release is uninstalled");
    repo.base(&release("shop", "  upgrade: {chartNameChangeStrategy: InPlaceUpdate}\n"));
    repo.flux("--base HEAD --strict").ok();
}

#[test]
fn another_name_or_namespace_takes_the_claim_while_suspended_too() {
    let repo = Repo::offline("");
    repo.base(&release("shop", "  suspend: true\n"));
    repo.commit();
    for spec in ["releaseName: store", "releaseName: shop\n  targetNamespace: web", "storageNamespace: web"] {
        repo.base(&release("shop", &format!("  suspend: true\n  {spec}\n")));
        assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["shop"]);
    }
    repo.base(&claim("other", "slow"));
    repo.flux("--base HEAD").ok();
}

#[test]
fn what_an_uninstall_deletes_needs_no_pin() {
    let repo = Repo::offline("");
    let labels = "app: '{{ .Chart.Name }}' ";
    repo.put("charts/shop/templates/all.yaml", &deployment("web", labels, labels));
    repo.commit();
    rename_chart(&repo);
    repo.flux("--base HEAD --in-place").ok().stderr_has("installs it anew");
    assert_eq!(repo.changed(), ["charts/shop/Chart.yaml"]);
}

#[test]
fn a_release_that_a_chart_drops_is_not_let_through_unseen() {
    let repo = Repo::offline("");
    repo.put("charts/apps/Chart.yaml", "{apiVersion: v2, name: apps, version: 1.0.0}");
    repo.put("charts/apps/templates/all.yaml", &(release("inner", "").replace("}}}", "} } }").replace("}}", "} }")));
    repo.base(&release("apps", "").replace("charts/shop", "charts/apps"));
    repo.commit();
    repo.put("charts/apps/templates/all.yaml", &claim("other", "slow"));
    repo.flux("--base HEAD").exits(2);
    repo.flux("--base HEAD --consent HelmRelease/shop/inner").exits(2).stdout_has("HelmRelease shop/inner is pruned");
    repo.flux("--base HEAD --consent HelmRelease/shop/inner --skip HelmRelease/shop/inner").ok();
}

#[test]
fn a_remediation_that_uninstalls_is_refused_beside_data() {
    let repo = Repo::offline("");
    repo.commit();
    let uninstalls = "remediation: {strategy: uninstall, retries: 1}";
    for (upgrade, status) in [
        ("remediation: {retries: 3}".to_owned(), 0),
        ("remediation: {strategy: uninstall}".to_owned(), 0),
        (format!("{uninstalls}, strategy: {{name: RetryOnFailure}}"), 0),
        ("remediation: {strategy: uninstall, remediateLastFailure: true}".to_owned(), 1),
        (uninstalls.to_owned(), 1),
    ] {
        repo.base(&release("shop", &format!("  upgrade: {{{upgrade}}}\n")));
        repo.flux("--base HEAD").exits(status);
    }
    assert_eq!(eventful(&repo.report("--base HEAD", 1)), ["HelmRelease shop blocked"]);
    repo.flux("--base HEAD --consent pvc/shop/shop").ok();
    repo.put("charts/shop/templates/all.yaml", &claim(KEPT, "slow"));
    repo.flux("--base HEAD").ok();
}

#[test]
fn a_claim_that_is_a_hook_goes_wherever_flux_runs_that_hook() {
    let hook = claim("shop, annotations: {helm.sh/hook: pre-upgrade}", "slow");
    let repo = Repo::offline("");
    repo.put("charts/shop/templates/all.yaml", &(hook + &claim("other", "slow")));
    repo.commit();
    for (spec, status) in [("timeout: 1m", 1), ("postRenderStrategy: nohooks", 1), ("upgrade: {disableHooks: true}", 0)]
    {
        repo.base(&release("shop", &format!("  {spec}\n")));
        repo.flux("--base HEAD").exits(status);
    }
}

#[test]
fn a_first_install_that_adopts_a_claim_may_not_be_remedied_by_an_uninstall() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-adopt");
    let repo = Repo::new(plane.sandbox(), &namespace);
    repo.base(&release("shop", "  install: {remediation: {retries: 3}}\n"));
    repo.flux("--name shop").ok();
    plane.apply(&namespace, &claim("shop", "slow"));
    bind(plane, &namespace, "shop");
    assert_eq!(eventful(&repo.report("--name shop", 1)), ["HelmRelease shop blocked"]);
    repo.holdfast()
        .words("flux --release repo/apps/base/all.yaml repo/charts/shop --check -n")
        .arg(&namespace)
        .exits(1);
    repo.base(&release("shop", "  install: {remediation: {retries: 3}, strategy: {name: RetryOnFailure}}\n"));
    repo.flux("--name shop").ok();
}

#[test]
fn the_live_release_tells_what_is_uninstalled_and_only_its_record_what_is_kept() {
    let plane = plane_with_flux();
    let repo = Repo::new(plane.sandbox(), "shop");
    repo.helm(Helm::V4).words("install shop repo/charts/shop -n shop").ok();
    bind(&plane, "shop", "shop");
    let apply = |spec: &str| {
        let words = "apply --server-side --field-manager kustomize-controller -n shop -f -";
        plane.kubectl(words).stdin(release("shop", spec)).ok();
    };
    let both_exit = |status: i32| {
        repo.flux("--name shop").exits(status);
        repo.holdfast().words("flux --release repo/apps/base/all.yaml repo/charts/shop -n shop --check").exits(status);
    };
    apply("");
    both_exit(0);
    rename_chart(&repo);
    both_exit(1);

    // The new name has reached the suspended HelmRelease, and only its status has the old one.
    repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    apply("  suspend: true\n  releaseName: store\n");
    let history = [json!({"version": 1, "name": "shop", "namespace": "shop", "chartName": "shop"})];
    let status = json!({"status": {"storageNamespace": "shop", "history": history}});
    plane.kubectl("patch helmrelease shop -n shop --type merge -p").arg(status.to_string()).ok();
    repo.base(&release("shop", "  releaseName: store\n"));
    both_exit(1);

    plane.kubectl("annotate -n shop pvc/shop helm.sh/resource-policy=keep").ok();
    both_exit(1);
    repo.put("charts/shop/templates/all.yaml", &claim(KEPT, "slow"));
    both_exit(1);
    repo.helm(Helm::V4).words("upgrade shop repo/charts/shop -n shop").ok();
    both_exit(0);
    repo.helm(Helm::V4).words("uninstall shop -n shop").ok();
    assert!(plane.get("shop", "pvc/shop")["metadata"]["deletionTimestamp"].is_null());
}
