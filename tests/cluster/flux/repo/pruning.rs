//! A repository against a real API server, where objects stand as Flux's controllers leave them.

use serde_json::json;

use super::{Repo, bind, eventful, plane_with_flux, release, stopped};
use crate::support::flux::claim;
use crate::support::verdicts::{definition, store};
use crate::support::{ControlPlane, Helm, eventually};

#[test]
fn what_the_inventory_has_and_the_repository_drops_is_judged_as_kustomize_controller_prunes_it() {
    let plane = plane_with_flux();
    let repo = Repo::new(plane.sandbox(), "shop");
    repo.helm(Helm::V4).words("install shop repo/charts/shop -n shop").ok();
    let labels = |owner: &str| {
        format!(
            "labels: {{kustomize.toolkit.fluxcd.io/name: {owner}, kustomize.toolkit.fluxcd.io/namespace: flux-system}}"
        )
    };
    let applied = [
        claim(&format!("goes, {}, annotations: {{helm.sh/resource-policy: keep}}", labels("apps")), "slow"),
        claim(
            &format!("spared, {}, annotations: {{kustomize.toolkit.fluxcd.io/prune: disabled}}", labels("apps")),
            "slow",
        ),
        claim(&format!("moved, {}", labels("other")), "slow"),
        release(&format!("shop, {}", labels("apps")), ""),
    ];
    plane.kubectl("apply --server-side --field-manager kustomize-controller -n shop -f -").stdin(applied.concat()).ok();
    let ids = ["goes__PersistentVolumeClaim", "spared__PersistentVolumeClaim", "moved__PersistentVolumeClaim"];
    let mut entries = Vec::from(ids.map(|id| json!({"id": format!("shop_{id}"), "v": "v1"})));
    entries.push(json!({"id": "shop_shop_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"}));
    let apps = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "apps"}, "status": {"inventory": {"entries": entries}}});
    plane.create("/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations", &apps);
    for name in ["goes", "spared", "moved", "shop"] {
        bind(&plane, "shop", name);
    }

    assert_eq!(stopped(&repo.report("", 1)), ["goes"]);
    repo.flux("--consent pvc/shop/goes --strict").ok();

    // kustomize-controller drops what kubectl's own managers have set.
    plane.kubectl("annotate -n shop pvc/goes kustomize.toolkit.fluxcd.io/prune=disabled").ok();
    let told = repo.flux("").exits(1).stdout;
    let advice = told.lines().find_map(|line| line.split_once("kubectl ")).unwrap().1;
    plane.kubectl(advice).ok();
    repo.flux("").ok();

    repo.base(&claim("fresh", "slow"));
    assert_eq!(stopped(&repo.report("", 1)), ["shop"]);

    let reader = plane.user();
    reader.allow(None, "get,list", "persistentvolumeclaims,namespaces");
    let words = format!("--kubeconfig {}", reader.kubeconfig.display());
    repo.flux(&words).exits(2).no_stdout().stderr_has("forbidden");
}

#[test]
fn a_chart_sees_the_clusters_apis_and_the_crds_that_come_before_it() {
    let plane = ControlPlane::shared();
    let repo = Repo::new(plane.sandbox(), &plane.namespace("flux-apis"));
    let [served, coming] = ["served.flux.test", "coming.flux.test"];
    let size = "size: {type: integer}";
    plane.apply("default", &[served, coming].map(|group| definition(group, size)).join("---\n"));
    plane
        .kubectl("wait --for condition=established crd")
        .args([served, coming].map(|group| format!("stores.{group}")))
        .ok();
    let template = format!(
        "{{{{ if not (.Capabilities.APIVersions.Has \"{served}/v1/Store\") }}}}{{{{ fail \"not served\" }}}}{{{{ end }}}}\n{}",
        store(coming, "", "colour: red")
    );
    repo.put("charts/shop/templates/all.yaml", &template);
    eventually("the kinds are discovered", || repo.flux("").output().stdout.contains("colour"));
    repo.flux("").exits(1);

    let next = definition(coming, &format!("{size}, colour: {{type: string}}"));
    repo.put("clusters/prod/crd.yaml", &next);
    assert_eq!(eventful(&repo.report("--name shop", 0)), [""; 0]);
    std::fs::remove_file(repo.dir().join("repo/clusters/prod/crd.yaml")).unwrap();
    repo.put("charts/shop/crds/all.yaml", &(definition("other.flux.test", size) + "---\n" + &next));
    for (policy, status) in [("Skip", 1), ("Create", 1), ("CreateReplace", 0)] {
        repo.base(&release("shop", &format!("  upgrade: {{crds: {policy}}}\n")));
        repo.flux("").exits(status);
        repo.holdfast()
            .words("flux --release repo/apps/base/all.yaml repo/charts/shop -n flux-apis --check")
            .exits(status);
    }
}

#[test]
fn a_release_is_judged_with_the_crd_that_another_release_brings() {
    let (plane, group, size) = (ControlPlane::shared(), "brought.flux.test", "size: {type: integer}");
    let repo = Repo::new(plane.sandbox(), &plane.namespace("flux-brought"));
    plane.apply("default", &definition(group, size));
    repo.put("charts/shop/templates/all.yaml", &store(group, "", "colour: red"));
    eventually("the kind is discovered", || repo.flux("").output().stdout.contains("colour"));
    repo.flux("").exits(1);

    repo.put("charts/types/Chart.yaml", "{apiVersion: v2, name: types, version: 1.0.0}");
    repo.put("charts/types/templates/all.yaml", &definition(group, &format!("{size}, colour: {{type: string}}")));
    repo.base(&(release("shop", "") + &release("types", "").replace("charts/shop", "charts/types")));
    let report = repo.flux("--output json").output().json();
    assert!(!eventful(&report).iter().any(|own| own.starts_with("Store")), "{report}");
    assert!(report["objects"].as_array().unwrap().iter().any(|own| own["kind"] == "Store"), "{report}");
}

#[test]
fn helms_record_tells_whether_a_forced_upgrade_replaces() {
    let plane = ControlPlane::shared();
    for (helm, conflicts) in [(Helm::V3, vec!["PersistentVolumeClaim shop immutable"]), (Helm::V4, vec![])] {
        let namespace = plane.namespace("flux-forced");
        let repo = Repo::new(plane.sandbox(), &namespace);
        repo.helm(helm).words("install shop repo/charts/shop -n").arg(&namespace).ok();
        plane.kubectl(r#"patch pvc shop -p '{"spec": {"volumeName": "unmade"}}' -n"#).arg(&namespace).ok();
        repo.base(&release("shop", "  upgrade: {force: true}\n"));
        assert_eq!(eventful(&repo.report("--name shop", i32::from(!conflicts.is_empty()))), conflicts);
    }
}

#[test]
fn preserved_values_come_from_helms_record() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-preserve");
    let repo = Repo::new(plane.sandbox(), &namespace);
    repo.helm(Helm::V4).words("install shop repo/charts/shop --set class=fast -n").arg(&namespace).ok();
    assert_eq!(eventful(&repo.report("--name shop", 1)), ["PersistentVolumeClaim shop immutable"]);
    repo.base(&release("shop", "  upgrade: {preserveValues: true}\n"));
    assert_eq!(eventful(&repo.report("--name shop", 0)), [""; 0]);
}

#[test]
fn a_kustomizations_manifests_can_be_piped_to_a_recreation() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-repo-recreate");
    let repo = Repo::new(plane.sandbox(), &namespace);
    let job = |value: &str| crate::support::flux::job(&format!("[{{name: A, value: {value}}}]"));
    plane
        .kubectl("apply --server-side --field-manager kustomize-controller -f - -n")
        .arg(&namespace)
        .stdin(job("one"))
        .ok();
    repo.base(&job("two"));
    let report = repo.report("--on-change recreate", 1);
    let command =
        "holdfast flux --repo repo --path clusters/prod --on-change recreate --context local --in-place --image IMAGE";
    assert_eq!(report["flux"]["commands"], json!([command]));
    let manifests = repo.flux("--on-change recreate --manifests --name Kustomization/flux-system/apps").ok().stdout;
    let recreate = "recreate --on-change recreate --applier server --field-manager kustomize-controller --yes";
    repo.holdfast().words(recreate).stdin(manifests).ok();
    assert_eq!(
        plane.get(&namespace, "job/migrate")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
        "two"
    );
    repo.flux("--on-change recreate").ok();
}

#[test]
fn a_namespace_that_another_kustomization_brings_is_not_missed() {
    let repo = Repo::new(ControlPlane::shared().sandbox(), "flux-not-yet");
    repo.base(&claim("plain", "slow"));
    let apps = "--name Kustomization/flux-system/apps";
    assert_eq!(eventful(&repo.report(apps, 0)), ["PersistentVolumeClaim plain unchecked"]);
    repo.put("clusters/prod/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: flux-not-yet}}");
    assert_eq!(eventful(&repo.report(apps, 0)), [""; 0]);
}
