//! The example chart's two bound claims are moved to another storage class, together with a new image.

use serde_json::{Value, json};

use super::{Release, Way, under_both};
use crate::support::{ControlPlane, Helm, Spec, assert_snapshot, eventually, root};

const CLAIMS: [&str; 2] = ["pvc/orders", "pvc/uploads"];
const UPGRADE: &str = "upgrade app ./shop --set storageClass=replicated --set image=example.com/shop:2.0";
const PIN: &[&str] = &["--on-change=pin"];

under_both!(
    helm_alone_fails_halfway,
    abort_names_both_claims_and_changes_nothing,
    pin_completes_the_upgrade_and_leaves_a_release_that_works,
    a_mark_that_nothing_will_act_on_stops_the_upgrade,
);

/// Installs the chart with `values`, which lead to `class`, and waits until both claims are bound.
fn shop<'a>(plane: &'a ControlPlane, helm: Helm, class: &str, values: &str) -> Release<'a> {
    let release = Release::new(plane, helm, "shop");
    std::os::unix::fs::symlink(root().join("examples/shop"), release.sandbox.dir().join("shop")).unwrap();
    for (claim, size) in [("orders", "1Gi"), ("uploads", "10Gi")] {
        let spec = json!({
            "storageClassName": class, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/srv/shop"}, "claimRef": {"namespace": release.namespace, "name": claim},
        });
        let name = format!("{}-{claim}", release.namespace);
        plane.create("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}));
    }
    release.guarded(Way::Wrapper, &format!("install app ./shop {values}"), &[]).ok();
    eventually("both claims are bound", || CLAIMS.iter().all(|claim| release.get(claim)["status"]["phase"] == "Bound"));
    release
}

fn shop_on_local_disks(helm: Helm) -> Release<'static> {
    shop(ControlPlane::shared(), helm, "local", "--set storageClass=local")
}

fn image(release: &Release) -> Value {
    release.get("deployment/shop")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

/// Each claim's uid and class.
fn claims(release: &Release) -> [Value; 2] {
    CLAIMS.map(|claim| release.get(claim)).map(|pvc| json!([pvc["metadata"]["uid"], pvc["spec"]["storageClassName"]]))
}

/// All that an upgrade could change. Controllers write the rest whenever they like.
fn state(release: &Release) -> Vec<Value> {
    let objects = release.get("pvc,deployments,services,secrets");
    let written = |object: &Value| {
        let metadata = &object["metadata"];
        json!([
            metadata["uid"],
            metadata["labels"],
            metadata["annotations"]["holdfast/pinned"],
            object["spec"],
            object["data"]
        ])
    };
    objects["items"].as_array().unwrap().iter().map(written).collect()
}

fn helm_alone_fails_halfway(helm: Helm) {
    let release = shop_on_local_disks(helm);
    release.bare(UPGRADE).exits(1).stderr_has("spec is immutable after creation");
    assert_eq!(image(&release), "example.com/shop:2.0");
    assert_eq!(release.history(), ["deployed", "failed"]);
}

fn abort_names_both_claims_and_changes_nothing(helm: Helm) {
    let release = shop_on_local_disks(helm);
    let before = state(&release);
    for way in Way::BOTH {
        let output = release.guarded(way, UPGRADE, &[]).exits(1);
        for claim in ["orders", "uploads"] {
            output.stderr_has(&format!("PersistentVolumeClaim {}/{claim} cannot be updated", release.namespace));
        }
        output.stderr_has(r#"spec.storageClassName: live "local", rendered "replicated""#);
        output.stderr_has("shop/templates/claims.yaml").stderr_has("Nothing was applied.");
        assert_eq!(state(&release), before, "{way:?}");
        assert_eq!(release.history(), ["deployed"], "{way:?}");
        if way == Way::Wrapper {
            let own =
                &output.stderr[output.stderr.find("error: Pers").unwrap()..output.stderr.rfind("Error:").unwrap()];
            assert_snapshot("helm_abort", &own.replace(&release.namespace, "shop"));
        }
    }
}

fn pin_completes_the_upgrade_and_leaves_a_release_that_works(helm: Helm) {
    for way in Way::BOTH {
        pin_upgrade_again_and_roll_back(&shop_on_local_disks(helm), way, "--set storageClass=local");
    }
}

#[test]
fn pin_keeps_a_class_that_came_from_the_clusters_default() {
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    let metadata = json!({"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class = json!({"metadata": metadata, "provisioner": "kubernetes.io/no-provisioner"});
    plane.create("/apis/storage.k8s.io/v1/storageclasses", &class);
    for helm in Helm::BOTH {
        let release = shop(&plane, helm, "standard", "");
        assert_eq!(claims(&release)[0][1], "standard");
        pin_upgrade_again_and_roll_back(&release, Way::Wrapper, "--set storageClass=");
    }
}

/// `agreeing` are the values with which the chart asks for what is live.
fn pin_upgrade_again_and_roll_back(release: &Release, way: Way, agreeing: &str) {
    let before = claims(release);
    let runs = |tag: &str| {
        assert_eq!(image(release), format!("example.com/shop:{tag}"), "{way:?}");
        assert_eq!(claims(release), before, "{way:?}");
    };
    let pins = || release.sandbox.holdfast().words("pins --fail -n").arg(&release.namespace);

    let output = release.guarded(way, UPGRADE, PIN).ok();
    for claim in ["orders", "uploads"] {
        output.stderr_has(&format!("pinned: PersistentVolumeClaim {}/{claim}", release.namespace));
    }
    runs("2.0");
    let listed = pins().words("--output json").exits(1).json();
    assert_eq!(listed["objects"].as_array().unwrap().len(), 2, "{listed}");
    assert_eq!(listed["objects"][0]["name"], "orders");
    assert_eq!(listed["objects"][0]["fields"], json!([{"path": "spec.storageClassName", "wanted": "replicated"}]));

    release.guarded(way, &UPGRADE.replace("2.0", "3.0"), PIN).ok().stderr_has("2 pinned");
    runs("3.0");
    release.bare("rollback app 1").ok();
    runs("1.0");
    pins().ok();
    release.bare("rollback app 3").ok();
    runs("3.0");
    pins().exits(1).stdout_has("2 objects are pinned");

    release.guarded(way, &format!("{UPGRADE} {agreeing}"), PIN).ok().never_shows("pinned");
    runs("2.0");
    pins().ok().stdout_has("No pin was found");
    assert!(!release.history().contains(&"failed".to_owned()));
}

fn a_mark_that_nothing_will_act_on_stops_the_upgrade(helm: Helm) {
    let release = Release::with_conflict(helm, "marked");
    let flags = &["--on-change=recreate"];
    let uid = release.get("deployment/web")["metadata"]["uid"].clone();
    let output = release.guarded(Way::Plain, "upgrade app ./new", flags).exits(1);
    output.stderr_has("web is marked for recreation").stderr_has("helm holdfast upgrade RELEASE CHART");
    for way in Way::BOTH {
        for words in ["template app ./new", "upgrade app ./new --dry-run=server"] {
            let output = release.guarded(way, words, flags).ok();
            output.stderr_has("marked for recreation");
            let prints_plan = way == Way::Wrapper && words.starts_with("upgrade");
            assert_eq!(output.stdout.contains("holdfast/"), !prints_plan, "{output}");
        }
    }
    assert_eq!(release.get("deployment/web")["metadata"]["uid"], uid);
    assert_eq!(release.history(), ["deployed"]);
}
