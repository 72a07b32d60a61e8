//! The recorded claim states and chart pairs.

use std::fs::read_to_string;
use std::path::Path;

use serde_json::Value;

use super::shop::{Shop, backups, reclaim_policy, uid};
use crate::support::{ControlPlane, Helm, Spec, cases, eventually};

fn read(case: &Path, file: &str) -> String {
    read_to_string(case.join(file)).unwrap()
}

/// The cases have cluster-scoped objects with fixed names, which other tests use too.
fn private_plane() -> ControlPlane {
    ControlPlane::start(Spec { controllers: true, ..Spec::default() })
}

#[test]
fn a_claim_is_replaced_in_every_state_exactly_when_its_class_differs() {
    let plane = private_plane();
    for state in ["bound", "lost", "terminating", "same-class", "terminating-unchanged"] {
        let case = cases::own().join(format!("seeds/002-{state}"));
        let shop = Shop::on(&plane, state);
        shop.apply(&(read(&case, "setup.yaml") + "---\n" + &read(&case, "before.yaml")));
        shop.sandbox.run("sh").arg(case.join("drift.sh")).env("NAMESPACE", &shop.name).ok();
        let old = shop.get("pvc/config");
        let volume = old["spec"]["volumeName"].as_str().unwrap();

        let run = shop.recreate("--consent pvc/config --clear-finalizers --wait 5s", &read(&case, "after.yaml"));
        // An unchanged claim that is being deleted would vanish after the apply.
        let output = run.exits(i32::from(state == "terminating-unchanged"));
        let differs = read(&case, "before.yaml") != read(&case, "after.yaml");
        assert_eq!(shop.uid("pvc/config") != uid(&old), differs, "{output}");
        assert_eq!(backups(&shop.sandbox).len(), usize::from(differs));
        assert_eq!(reclaim_policy(&shop.get(&format!("pv/{volume}"))), "Retain");
        shop.apply(&read(&case, "after.yaml"));
        if differs {
            output.stderr_has(&format!("kept PersistentVolume {volume}"));
            shop.restore("").ok();
            assert_eq!(shop.get("pvc/config")["spec"]["volumeName"], volume);
        }
    }
}

#[test]
fn every_immutable_chart_pair_upgrades_to_the_end_under_both_helms() {
    let plane = private_plane();
    let namespace = plane.namespace("demo");
    let mut upgraded = 0;
    for case in cases::folders("charts") {
        let expect: Value = serde_json::from_str(&read(&case, "expect.json")).unwrap();
        for helm in Helm::BOTH.into_iter().filter(|_| expect["verdict"] == "immutable") {
            let shop = Shop { plane: &plane, name: namespace.clone(), sandbox: plane.sandbox() };
            let run = |words: &str, render: &str| {
                // A render is no template: it can hold braces of its own.
                shop.sandbox.chart("app", r#"{{ .Files.Get "render.yaml" }}"#);
                shop.sandbox.write("app/render.yaml", read(&case, render));
                super::helm::plain(&shop, helm, words).arg("--no-hooks").ok()
            };
            shop.sandbox.holdfast().with_helm(helm).words("install helm").ok();
            run("install app ./app", "before.yaml");
            let refused = &expect["objects"][0];
            let object = format!("{}/{}", refused["kind"].as_str().unwrap(), refused["name"].as_str().unwrap());
            let (old, is_set) = (shop.get(&object), refused["kind"] == "StatefulSet");
            eventually("its claim exists", || !is_set || !shop.list("persistentvolumeclaims").is_empty());
            let claims = super::shop::uids(&shop.list("persistentvolumeclaims"));

            run("holdfast upgrade app ./app --on-change recreate --yes", "after.yaml");
            assert_ne!(shop.uid(&object), uid(&old), "{case:?}");
            run("upgrade app ./app", "after.yaml");
            let now = super::shop::uids(&shop.list("persistentvolumeclaims"));
            assert!(claims.iter().all(|claim| now.contains(claim)), "{case:?}");
            eventually("every pod has an owner", || {
                shop.list("pods").iter().all(|pod| pod["metadata"]["ownerReferences"].is_array())
            });

            super::helm::plain(&shop, helm, "uninstall app --no-hooks").ok();
            shop.await_pods(0);
            shop.kubectl("delete pvc --all").ok();
            upgraded += 1;
        }
    }
    assert!(upgraded >= 2, "no chart pair was found");
}
