//! What Helm deletes beside a dropped object, and what it drops or prints.

use serde_json::{Value, json};

use super::{Release, Way, under_both};
use crate::support::verdicts::{config_map, definition, named_claim, store};
use crate::support::{ControlPlane, Helm, eventually, tools};

under_both!(
    a_hook_that_holds_data_is_deleted_only_by_consent,
    a_dropped_count_of_replicas_may_not_erase_claims,
    an_uninstall_reads_keep_from_the_record,
    a_failure_may_not_delete_an_adopted_claim,
    another_releases_object_is_neither_deleted_nor_taken_back,
    a_dry_run_prints_no_secret,
);

const KEEP: &str = "helm.sh/resource-policy: keep";

impl Release<'_> {
    pub(super) fn with_volume(helm: Helm, name: &str) -> Release<'static> {
        let release = Release::new(ControlPlane::shared(), helm, name);
        release.plane.add_volume(&release.namespace, &release.namespace);
        release
    }

    /// Writes the chart `app`, whose claim has these annotations.
    fn chart_with_claim(&self, annotations: &str) {
        let claim = named_claim(&format!("data, annotations: {{{annotations}}}"), &self.namespace, "1Gi");
        self.sandbox.chart("app", &(claim + &config_map("settings", "", "a")));
    }

    pub(super) fn await_bound(&self, claim: &str) -> Value {
        let find = || self.plane.find(&self.namespace, &format!("pvc/{claim}")).unwrap_or_default();
        eventually("the claim is bound", || find()["status"]["phase"] == "Bound");
        find()["metadata"]["uid"].take()
    }

    #[track_caller]
    pub(super) fn assert_intact(&self, claim: &str, uid: &Value) {
        let metadata = self.get(&format!("pvc/{claim}"))["metadata"].take();
        assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (uid, &Value::Null));
    }
}

fn a_hook_that_holds_data_is_deleted_only_by_consent(helm: Helm) {
    let release = Release::with_volume(helm, "hook-claim");
    release.chart_with_claim(KEEP);
    release.bare("install app ./app").ok();
    let uid = release.await_bound("data");
    release.chart_with_claim(&format!("{KEEP}, helm.sh/hook: 'pre-install,pre-upgrade'"));
    for way in Way::BOTH {
        release
            .guarded(way, "upgrade app ./app", &["--on-change=pin"])
            .exits(1)
            .stderr_has("is a hook, and Helm would");
    }
    release.guarded(Way::Wrapper, "upgrade app ./app --skip pvc/data", &[]).exits(1);
    release.guarded(Way::Wrapper, "upgrade app ./app --no-hooks", &[]).ok();
    release.assert_intact("data", &uid);

    let group = format!("{}.test", release.namespace);
    release.plane.apply(&release.namespace, &definition(&group, ""));
    release.plane.kubectl(&format!("wait --for=condition=Established crd/stores.{group}")).ok();
    release.sandbox.chart("custom", &store(&group, "annotations: {helm.sh/hook: pre-upgrade}", ""));
    release.plane.apply(&release.namespace, &store(&group, "finalizers: [shop.test/erase]", ""));
    release.guarded(Way::Wrapper, "upgrade app ./custom", &[]).exits(1).stderr_has("shop.test/erase");
}

fn a_dropped_count_of_replicas_may_not_erase_claims(helm: Helm) {
    let release = Release::with_volume(helm, "scaled");
    let Release { plane, namespace, sandbox, .. } = &release;
    plane.add_volume(&format!("{namespace}-second"), namespace);
    let chart = |replicas: Option<u32>| {
        sandbox.chart("app", &super::promise::set("db", namespace, replicas, "Delete", "Retain"))
    };
    chart(Some(2));
    release.bare("install app ./app").ok();
    let uid = release.await_bound("data-db-1");
    chart(None);
    for way in Way::BOTH {
        release
            .guarded(way, "upgrade app ./app", &[])
            .exits(1)
            .stderr_has("data-db-1 would be deleted with its replica");
    }
    release.assert_intact("data-db-1", &uid);
    release.guarded(Way::Wrapper, "upgrade app ./app --consent sts/db", &[]).ok();
    eventually("the claim has gone", || plane.find(namespace, "pvc/data-db-1").is_none());
}

fn an_uninstall_reads_keep_from_the_record(helm: Helm) {
    let release = Release::with_volume(helm, "uninstalled");
    release.chart_with_claim("");
    release.bare("install app ./app").ok();
    release.sandbox.chart("plain", &config_map("plain", "", "a"));
    release.bare("install plain ./plain").ok();
    let uid = release.await_bound("data");
    release.plane.kubectl("annotate pvc/data helm.sh/resource-policy=keep -n").arg(&release.namespace).ok();
    let stopped = release.guarded(Way::Wrapper, "uninstall plain app", &[]).exits(1);
    stopped.stderr_has("would be deleted by the uninstall").stderr_has("first upgrade the release");
    assert_eq!(release.history().len(), 2);
    release.guarded(Way::Wrapper, "uninstall app --dry-run --consent pvc/data", &[]).ok();

    release.chart_with_claim(KEEP);
    release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok();
    release.guarded(Way::Wrapper, "uninstall plain app", &[]).ok();
    assert!(release.history().is_empty());
    release.assert_intact("data", &uid);
    release.guarded(Way::Wrapper, "uninstall app", &[]).exits(1).stderr_has("not found");
    release.guarded(Way::Wrapper, "uninstall app --ignore-not-found", &[]).ok();
}

fn a_failure_may_not_delete_an_adopted_claim(helm: Helm) {
    let release = Release::with_volume(helm, "adopted");
    release.plane.apply(&release.namespace, &named_claim("data", &release.namespace, "1Gi"));
    let uid = release.await_bound("data");
    release.chart_with_claim("");
    let undo = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    for verb in ["install", "upgrade --install"] {
        let words = format!("{verb} app ./app --take-ownership {undo}");
        release.guarded(Way::Wrapper, &words, &[]).exits(1).stderr_has("would be deleted if Helm fails");
    }
    release.guarded(Way::Wrapper, "install app ./app --take-ownership", &[]).ok();
    release.guarded(Way::Wrapper, &format!("upgrade app ./app {undo}"), &[]).ok();
    release.guarded(Way::Wrapper, "uninstall app", &[]).exits(1);
    release.assert_intact("data", &uid);
}

fn another_releases_object_is_neither_deleted_nor_taken_back(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "handed-on");
    release.sandbox.chart("both", &(config_map("mine", "", "a") + &config_map("theirs", "", "a")));
    release.sandbox.chart("mine", &config_map("mine", "", "b"));
    release.bare("install app ./both").ok();
    release
        .plane
        .kubectl("annotate --overwrite cm/theirs meta.helm.sh/release-name=other -n")
        .arg(&release.namespace)
        .ok();
    let stopped = release.guarded(Way::Wrapper, "upgrade app ./mine --on-change pin --consent cm/theirs", &[]).exits(1);
    stopped.stderr_has("It belongs to the release other");
    release.plane.kubectl(stopped.stderr.lines().find_map(|line| line.split_once("kubectl ")).unwrap().1).ok();
    release.guarded(Way::Wrapper, "upgrade app ./mine --on-change pin", &[]).ok();
    assert_eq!(release.get("cm/theirs")["metadata"]["annotations"]["meta.helm.sh/release-name"], "other");
}

fn a_dry_run_prints_no_secret(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "quiet");
    release
        .sandbox
        .chart("app", "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {pin: hunter-22}}");
    release.sandbox.write("app/templates/NOTES.txt", "The pin is hunter-22.");
    for words in ["install app ./app --dry-run", "upgrade --install app ./app --dry-run=server --debug"] {
        release.guarded(Way::Wrapper, words, &[]).ok().never_shows("hunter-22").stderr_has("This was a dry run");
    }
    release.guarded(Way::Wrapper, "install app ./app --dry-run -o json", &[]).ok().stdout_has("hunter-22");
    assert!(release.history().is_empty());
}

/// A CRD of the release's own, in two versions, and its group.
fn serve_store(release: &Release, properties: &str) -> String {
    let group = format!("{}.test", release.namespace);
    let mut crd = holdfast::manifest::parse(&definition(&group, properties)).unwrap().remove(0);
    let mut second = crd["spec"]["versions"][0].clone();
    json_patch::merge(&mut second, &json!({"name": "v2", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    release.plane.apply(&release.namespace, &crd.to_string());
    release.plane.kubectl(&format!("wait --for=condition=Established crd/stores.{group}")).ok();
    group
}

#[test]
fn helm3_may_not_send_a_field_that_a_stale_crd_drops() {
    let release = Release::new(ControlPlane::shared(), Helm::V3, "stale-crd");
    let group = serve_store(&release, "size: {type: integer}");
    release.sandbox.chart("old", &store(&group, "", "size: 1"));
    release.sandbox.chart("new", &store(&group, "", "size: 1, team: sales"));
    release.guarded(Way::Wrapper, "install app ./old", &[]).ok();
    release.guarded(Way::Wrapper, "upgrade app ./new", &[]).exits(1).stderr_has("upgrade the CRD first");
    serve_store(&release, "size: {type: integer}, team: {type: string}");
    let probe = || release.plane.kubectl("apply --dry-run=server -f -").stdin(store(&group, "", "team: a"));
    eventually("the server has the field", || probe().output().code == 0);
    release.guarded(Way::Wrapper, "upgrade app ./new", &[]).ok();
    assert_eq!(release.get(&format!("stores.{group}/first"))["spec"]["team"], "sales");
}

#[test]
fn helm3_may_not_meet_a_new_object_twice() {
    let release = Release::new(ControlPlane::shared(), Helm::V3, "twice");
    release.sandbox.chart("app", &config_map("settings", "", "a").repeat(2));
    release.guarded(Way::Wrapper, "install app ./app", &[]).exits(1).stderr_has("this new object twice");
    release.bare("install app ./app").exits(1).stderr_has("already exists");
}

#[test]
fn only_an_early_helm4_is_kept_from_changing_an_api_version() {
    let release = Release::new(ControlPlane::shared(), Helm::V4, "api-version");
    let group = serve_store(&release, "");
    release.sandbox.chart("v1", &store(&group, "", ""));
    release.sandbox.chart("v2", &store(&group, "", "").replace("/v1", "/v2"));
    let early = |words: &str| {
        release.sandbox.run(tools::program("helm40", "helm")).words(words).args(["-n", &release.namespace])
    };
    let exists = || release.plane.find(&release.namespace, &format!("stores.{group}/first")).is_some();
    release.bare("install app ./v1").ok();
    early("holdfast upgrade app ./v2").exits(1).stderr_has("use Helm 4.1.1 or later");
    release.guarded(Way::Wrapper, "upgrade app ./v2", &[]).ok();
    assert!(exists());
    early("upgrade app ./v1").ok();
    assert!(!exists());
}
