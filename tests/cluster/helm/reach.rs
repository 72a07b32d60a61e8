//! Upgrades that Helm and the server would pass, and after which an application would not have its data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Release, Way, under_both};
use crate::support::database::Database;
use crate::support::verdicts::named_claim;
use crate::support::{Helm, eventually};

under_both!(
    a_pin_keeps_a_renamed_deployment_on_its_claim,
    a_renamed_set_keeps_its_name_or_starts_afresh,
    a_claim_that_is_not_bound_has_nothing_to_lose,
    a_generated_password_is_a_conflict_and_is_never_shown,
    a_changed_value_and_a_new_certificate_are_no_conflict,
);

const GENERATED: &str = r#"{{- $password := .Values.password | default (randAlphaNum 24) }}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ $password | b64enc }}
  unread: {{ randAlphaNum 24 | b64enc }}
---
apiVersion: v1
kind: Secret
metadata: {name: client}
stringData: {url: "postgres://shop:{{ $password }}@db"}
"#;

const CERTIFICATE: &str = r#"{{- $authority := genCA "shop" 1 }}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ $authority.Cert | b64enc }}, tls.key: {{ $authority.Key | b64enc }} }
"#;

fn reading_the_password() -> Database {
    let source = json!({"secretKeyRef": {"name": "login", "key": "password"}});
    Database::deployment().with("env", json!([{"name": "PASSWORD", "valueFrom": source}]))
}

impl Release<'_> {
    fn chart_of(&self, claim: &str, database: &Database, more: &str) {
        self.sandbox.chart("app", &(named_claim(claim, &self.namespace, "1Gi") + &database.text() + more));
    }

    fn secret(&self, name: &str, key: &str) -> String {
        let encoded = self.get(&format!("secret/{name}"))["data"][key].take();
        String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
    }

    fn pod_spec(&self, workload: &str) -> Value {
        self.get(workload)["spec"]["template"]["spec"].take()
    }
}

fn a_pin_keeps_a_renamed_deployment_on_its_claim(helm: Helm) {
    let release = Release::with_volume(helm, "renamed-deployment");
    release.chart_of("data", &Database::deployment(), "");
    release.bare("install app ./app").ok();
    let uid = release.await_bound("data");
    let renamed = Database::deployment().named("store").on("store").with("image", "example.com/store:2");
    release.chart_of("store", &renamed, "");
    for way in Way::BOTH {
        let output = release.guarded(way, "upgrade app ./app", &[]).exits(1);
        output.stderr_has("takes the place of Deployment").stderr_has("--on-change pin");
    }
    for _ in 0..2 {
        release.guarded(Way::Wrapper, "upgrade app ./app", &["--on-change=pin"]).ok();
        release.assert_intact("data", &uid);
        let pods = release.pod_spec("deployment/db");
        assert_eq!(pods["volumes"][0]["persistentVolumeClaim"]["claimName"], "data");
        assert_eq!(pods["containers"][0]["image"], "example.com/store:2");
        assert_eq!(release.get("deployments")["items"].as_array().unwrap().len(), 1);
    }
}

fn a_renamed_set_keeps_its_name_or_starts_afresh(helm: Helm) {
    let release = Release::with_volume(helm, "renamed-set");
    let set = Database::set(&release.namespace);
    release.sandbox.chart("app", &set.text());
    release.bare("install app ./app").ok();
    let uid = release.await_bound("data-db-0");
    release.sandbox.chart("app", &set.named("store").with("image", "example.com/store:2").text());
    release.guarded(Way::Wrapper, "upgrade app ./app", &[]).exits(1).stderr_has("data-db-0 would be left behind");
    release.guarded(Way::Plain, "upgrade app ./app", &["--on-change=pin"]).ok();
    assert_eq!(release.pod_spec("statefulset/db")["containers"][0]["image"], "example.com/store:2");
    assert_eq!(release.plane.find(&release.namespace, "statefulset/store"), None);

    release.guarded(Way::Wrapper, "upgrade app ./app --consent sts/db", &[]).ok();
    eventually("the new set has a claim", || release.plane.find(&release.namespace, "pvc/data-store-0").is_some());
    release.assert_intact("data-db-0", &uid);
}

fn a_claim_that_is_not_bound_has_nothing_to_lose(helm: Helm) {
    let release = Release::new(crate::support::ControlPlane::shared(), helm, "unbound");
    release.chart_of("data", &reading_the_password(), GENERATED);
    release.bare("install app ./app").ok();
    release.chart_of("data", &reading_the_password().with_volume(json!({"emptyDir": {}})), GENERATED);
    release.guarded(Way::Wrapper, "upgrade app ./app", &[]).ok();
    assert!(release.pod_spec("deployment/db")["volumes"][0]["emptyDir"].is_object());
}

fn a_generated_password_is_a_conflict_and_is_never_shown(helm: Helm) {
    let release = Release::with_volume(helm, "generated");
    release.chart_of("data", &reading_the_password(), GENERATED);
    release.bare("install app ./app").ok();
    release.await_bound("data");
    let first = release.secret("login", "password");
    for way in Way::BOTH {
        let unread = release.secret("login", "unread");
        for (mode, status) in [("--on-change=abort", 1), ("--on-change=pin", 0)] {
            let flags = [mode, "--show-values", "--report=report.json"];
            let output = release.guarded(way, "upgrade app ./app", &flags).exits(status);
            output.stderr_has("data.password").never_shows("data.unread");
            for spelling in [first.clone(), BASE64_STANDARD.encode(&first)] {
                output.never_shows(&spelling);
                assert!(!release.sandbox.read("report.json").contains(&spelling));
            }
        }
        assert_eq!(release.secret("login", "password"), first);
        assert_eq!(release.secret("client", "url"), format!("postgres://shop:{first}@db"));
        assert_ne!(release.secret("login", "unread"), unread);
    }
    release.guarded(Way::Wrapper, "upgrade app ./app --consent secret/login", &[]).ok();
    assert_ne!(release.secret("login", "password"), first);
}

fn a_changed_value_and_a_new_certificate_are_no_conflict(helm: Helm) {
    let release = Release::with_volume(helm, "reissued");
    let database = reading_the_password().with("envFrom", json!([{"secretRef": {"name": "tls"}}]));
    release.chart_of("data", &database, &format!("{GENERATED}{CERTIFICATE}"));
    release.bare("install app ./app --set password=the-first").ok();
    release.await_bound("data");
    let certificate = release.secret("tls", "tls.crt");
    release.guarded(Way::Wrapper, "upgrade app ./app --set password=the-second", &[]).ok();
    assert_eq!(release.secret("login", "password"), "the-second");
    assert_ne!(release.secret("tls", "tls.crt"), certificate);
}
