//! The gate before the deletion of a claim, and the consent that lets one go.

use serde_json::json;

use super::Gate;
use crate::helm::{Release, Way, under_both};
use crate::support::verdicts::{config_map, named_claim};
use crate::support::{ControlPlane, Helm, Output, eventually};

under_both!(
    an_uninstall_erases_no_claim_without_consent,
    a_tenants_consent_holds_once,
    a_failed_upgrade_is_taken_back_with_its_new_claim_and_no_older_one,
);

const STOPPED: &str = "holdfast stopped the deletion of PersistentVolumeClaim";

/// A namespace with a gate, and with volumes of a class of its name.
struct Guarded {
    release: Release<'static>,
    gate: Gate,
}

impl Guarded {
    fn new(helm: Helm, name: &str, flags: &str) -> Self {
        let release = Release::new(ControlPlane::shared(), helm, name);
        let gate = Gate::start(&release.sandbox, flags).guard(release.plane, &release.namespace);
        Self { release, gate }
    }

    /// Creates a volume that is reserved for the claim of this name.
    fn volume(&self, claim: &str, policy: &str) {
        let Release { plane, namespace, .. } = &self.release;
        let spec = json!({
            "storageClassName": namespace, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/data"}, "persistentVolumeReclaimPolicy": policy,
            "claimRef": {"namespace": namespace, "name": claim},
        });
        let metadata = json!({"generateName": format!("{namespace}-")});
        plane.create("/api/v1/persistentvolumes", &json!({"metadata": metadata, "spec": spec}));
    }

    /// The manifest of a claim, whose volume is erased with it.
    fn claim(&self, name: &str) -> String {
        self.volume(name, "Delete");
        named_claim(name, &self.release.namespace, "1Gi")
    }

    fn await_bound(&self, claim: &str) {
        eventually("the claim is bound", || {
            self.kubectl(&format!("get pvc/{claim} -o jsonpath={{.status.phase}}")).stdout == "Bound"
        });
    }

    fn await_gone(&self, claim: &str) {
        eventually("the claim has gone", || self.kubectl(&format!("get pvc/{claim}")).code != 0);
    }

    fn stays(&self, claim: &str) -> bool {
        self.release.get(&format!("pvc/{claim}"))["metadata"]["deletionTimestamp"].is_null()
    }

    fn kubectl(&self, words: &str) -> Output {
        self.release.plane.kubectl(words).args(["-n", &self.release.namespace]).output()
    }

    /// Runs the command for consent that a refusal gives.
    fn follow(&self, refusal: &str) {
        let line =
            refusal.lines().find(|line| line.contains("holdfast/consent=")).unwrap_or_else(|| panic!("{refusal}"));
        let command = &line[line.find("kubectl").unwrap()..];
        self.release.sandbox.run("sh").args(["-ec", command]).ok();
    }
}

fn an_uninstall_erases_no_claim_without_consent(helm: Helm) {
    let shop = Guarded::new(helm, "gate-uninstall", "");
    let release = &shop.release;
    for name in ["one", "two"] {
        release.sandbox.chart(name, &shop.claim(name));
        release.bare(&format!("install {name} ./{name}")).ok();
        shop.await_bound(name);
    }
    release.bare("uninstall one").exits(1);
    assert!(shop.stays("one"));
    let line =
        format!("the deletion of PersistentVolumeClaim {}/one, by admin: refused: Its volume", release.namespace);
    eventually("the log tells who, what and why", || shop.gate.log().contains(&line));

    release.guarded(Way::Wrapper, "uninstall two --consent pvc/two", &[]).ok();
    shop.await_gone("two");
}

fn a_tenants_consent_holds_once(helm: Helm) {
    let shop = Guarded::new(helm, "gate-consent", "");
    let release = &shop.release;
    let settings = config_map("settings", "", "a");
    release.sandbox.chart("with", &(shop.claim("files") + &settings));
    release.sandbox.chart("without", &settings);
    let hook = "---\n{apiVersion: v1, kind: Pod, metadata: {name: never, annotations: {helm.sh/hook: pre-upgrade}}, \
                spec: {containers: [{name: main, image: none}]}}\n";
    release.sandbox.chart("failing", &format!("{settings}{hook}"));
    release.bare("install app ./with").ok();
    shop.await_bound("files");

    release.guarded(Way::Wrapper, "upgrade app ./failing --consent pvc/files --timeout 1s", &[]).exits(1);
    release.guarded(Way::Wrapper, "upgrade app ./without --consent pvc/files --dry-run=server", &[]).ok();
    release.bare("upgrade app ./without").exits(1).stderr_has("--consent");
    release.guarded(Way::Wrapper, "upgrade app ./without --consent pvc/files", &[]).ok();
    shop.await_gone("files");

    // A chart cannot give it.
    let claim = shop.claim("files").replace("name: files", "name: files, annotations: {holdfast/consent: 'true'}");
    release.sandbox.chart("again", &(claim + &settings));
    release.bare("upgrade app ./again").ok();
    shop.await_bound("files");
    shop.follow(&release.bare("upgrade app ./without").exits(1).stderr);
    release.bare("upgrade app ./without").ok();
    shop.await_gone("files");
}

fn a_failed_upgrade_is_taken_back_with_its_new_claim_and_no_older_one(helm: Helm) {
    let shop = Guarded::new(helm, "gate-atomic", "");
    let release = &shop.release;
    let never_ready =
        "---\n{apiVersion: v1, kind: Pod, metadata: {name: never}, spec: {containers: [{name: a, image: none}]}}\n";
    release.sandbox.chart("old", &config_map("settings", "", "a"));
    release.sandbox.chart("new", &(config_map("settings", "", "b") + &shop.claim("fresh") + never_ready));
    let older = shop.claim("older");
    release.plane.apply(&release.namespace, &older);
    release.bare("install app ./old").ok();

    release.bare("upgrade app ./new --timeout 1s --wait").exits(1);
    shop.await_bound("fresh");
    release.bare("rollback app").ok().stderr_has("it takes back a revision that has failed");
    shop.await_gone("fresh");
    assert_eq!(release.get("cm/settings")["data"]["mode"], "a");

    shop.await_bound("older");
    release.sandbox.chart("adopting", &(config_map("settings", "", "c") + &older + never_ready));
    release.bare("upgrade app ./adopting --timeout 1s --wait --take-ownership").exits(1);
    release.bare("rollback app").output();
    assert_eq!(release.get("cm/settings")["data"]["mode"], "a");
    assert!(shop.stays("older"));
}

#[test]
fn a_sets_claim_outlasts_its_namespace_and_others_pass() {
    let shop = Guarded::new(Helm::V4, "gate-claims", "");
    let Release { plane, namespace, .. } = &shop.release;
    shop.volume("data-db-0", "Delete");
    shop.volume("retained", "Retain");
    let template = holdfast::manifest::parse(&named_claim("data", namespace, "1Gi")).unwrap().remove(0);
    let labels = json!({"app": "db"});
    let pods = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "none"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": pods, "volumeClaimTemplates": [template]});
    plane.create(
        &format!("/apis/apps/v1/namespaces/{namespace}/statefulsets"),
        &json!({"metadata": {"name": "db"}, "spec": spec}),
    );
    let unbound = named_claim("unbound", "none", "1Gi");
    plane.apply(namespace, &(named_claim("retained", namespace, "1Gi") + &unbound + &shop.claim("opted")));
    plane.kubectl("create -f - -n").arg(namespace).stdin(shop.claim("by-hand")).ok();
    ["data-db-0", "retained", "opted", "by-hand"].iter().for_each(|claim| shop.await_bound(claim));

    assert_eq!(shop.kubectl("delete pvc retained unbound by-hand").code, 0);
    assert!(shop.kubectl("delete pvc opted").stderr.contains(STOPPED));
    shop.kubectl(&format!("label namespace {namespace} holdfast/guard-claims=false"));
    eventually("the namespace has opted out", || shop.kubectl("delete pvc opted").code == 0);
    shop.kubectl(&format!("label namespace {namespace} holdfast/guard-claims-"));
    eventually("it is guarded again", || shop.kubectl("delete pvc data-db-0 --dry-run=server").code != 0);

    let refused = shop.gate.count("refused");
    shop.kubectl(&format!("delete namespace {namespace} --wait=false"));
    eventually("the namespace's controller is refused", || shop.gate.count("refused") > refused);
    assert!(shop.stays("data-db-0"));
    shop.follow(&shop.kubectl("delete pvc data-db-0").stderr);
    shop.kubectl("delete pvc data-db-0 --wait=false");
    shop.await_gone("data-db-0");
}

#[test]
fn warn_only_lets_a_claim_go() {
    let shop = Guarded::new(Helm::V4, "gate-warns-claim", "--warn-only");
    shop.release.plane.apply(&shop.release.namespace, &shop.claim("data"));
    shop.await_bound("data");
    let output = shop.kubectl("delete pvc data");
    assert!(output.code == 0 && output.stderr.contains("would be erased"), "{output}");
}
