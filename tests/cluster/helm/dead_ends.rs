//! Upgrades that Helm cannot make, however often it tries, and the way out of each.

use super::{Release, Way, under_both};
use crate::support::verdicts::{config_map, definition, node_port, store};
use crate::support::{ControlPlane, Helm, Spec, eventually};

under_both!(
    a_predecessor_that_is_in_the_way_is_named_and_replaced,
    a_stale_crd_is_named_with_the_command_that_upgrades_it,
);

fn a_predecessor_that_is_in_the_way_is_named_and_replaced(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "predecessor");
    let port = if helm == Helm::V3 { 30083 } else { 30084 };
    let holder = || {
        let services = release.get("services")["items"].take();
        assert_eq!(services[0]["spec"]["ports"][0]["nodePort"], port);
        assert!(services[1].is_null());
        services[0]["metadata"]["name"].clone()
    };
    release.sandbox.chart("app", &node_port("front", port));
    release.bare("install app ./app").ok();
    release.sandbox.chart("app", &node_port("entrance", port));
    for way in Way::BOTH {
        let output = release.guarded(way, "upgrade app ./app", &[]).exits(1);
        output.stderr_has(&format!("while Service {}/front stands", release.namespace));
        output.stderr_has("--on-change recreate");
    }
    assert_eq!(release.history(), ["deployed"]);
    release.guarded(Way::Wrapper, "upgrade app ./app --on-change recreate --yes", &[]).ok();
    assert_eq!(holder(), "entrance");
    release.guarded(Way::Wrapper, "rollback app 1 --on-change recreate --yes", &[]).ok();
    assert_eq!(holder(), "front");

    // A hook that never ends fails the upgrade after the predecessor has gone.
    let hook = "---\n{apiVersion: v1, kind: Pod, metadata: {name: stuck, annotations: {helm.sh/hook: pre-upgrade}}, \
                spec: {containers: [{name: main, image: stuck}]}}\n";
    release.sandbox.chart("app", &(node_port("entrance", port) + hook));
    release.guarded(Way::Wrapper, "upgrade app ./app --on-change recreate --yes --timeout 2s", &[]).exits(1);
    assert_eq!(holder(), "front");
    release.bare("uninstall app").ok();
}

fn a_stale_crd_is_named_with_the_command_that_upgrades_it(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "stale-crds");
    let group = format!("{}.test", release.namespace);
    release.sandbox.chart("app", &config_map("settings", "", "a"));
    release.sandbox.write("app/crds/stores.yaml", definition(&group, "region: {type: string}"));
    release.guarded(Way::Wrapper, "install app ./app", &[]).ok().never_shows("crds/");
    release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok().never_shows("crds/");

    release.sandbox.write("app/crds/stores.yaml", definition(&group, "size: {type: string}"));
    let output = release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok();
    output.stderr_has(&format!("differ from the cluster's: stores.{group}"));
    let command = output.stderr.split("To apply them:").nth(1).unwrap().lines().next().unwrap();
    release.sandbox.run("sh").with_helm(helm).args(["-c", command]).ok();
    release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok().never_shows("crds/");
}

/// It has a server of its own, since a kind that goes would disturb the tests that list every kind.
#[test]
fn a_kind_in_the_record_that_is_no_longer_served_is_named() {
    let plane = ControlPlane::start(Spec::default());
    for helm in [Helm::V3, Helm::V4] {
        let release = Release::new(&plane, helm, "unserved");
        let group = format!("{}.test", release.namespace);
        let serve = |served: bool| {
            let version = format!("served: {served}");
            plane.apply(&release.namespace, &definition(&group, "").replace("served: true", &version));
            let is_served = || plane.kubectl(&format!("get --raw /apis/{group}/v1/stores")).output().code == 0;
            eventually("the server follows the CRD", || is_served() == served);
            release.sandbox.run("rm").words("-rf .kube/cache").ok();
        };
        serve(true);
        release.sandbox.chart("app", &(config_map("settings", "", "a") + "---\n" + &store(&group, "", "")));
        release.bare("install app ./app").ok();
        serve(false);
        release.sandbox.chart("app", &config_map("settings", "", "b"));
        for way in Way::BOTH {
            let output = release.guarded(way, "upgrade app ./app", &[]).exits(1);
            output.stderr_has(&format!("has Store in {group}/v1, which the cluster no longer serves"));
            output.stderr_has("Serve that version with its CRD again");
        }
        serve(true);
        release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok();
        assert_eq!(release.get("configmap/settings")["data"]["mode"], "b");
    }
}
