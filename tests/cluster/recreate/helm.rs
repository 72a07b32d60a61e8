//! `helm holdfast upgrade --on-change recreate`, under Helm 3 and 4.

use serde_json::Value;

use super::claims::CONSENT;
use super::manifests::*;
use super::shop::{Shop, backups, reclaim_policy, uid};
use super::stateful::{settled, size};
use crate::support::{Helm, Run, Sandbox, eventually};

/// Never ends, since no pod runs.
pub(super) const STUCK_HOOK: &str = "---
apiVersion: batch/v1
kind: Job
metadata: {name: check, annotations: {helm.sh/hook: post-upgrade}}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: example/check}]}}}
";

pub(super) fn plain(shop: &Shop, helm: Helm, words: &str) -> Run {
    shop.sandbox.helm(helm).words(words).args(["-n", &shop.name])
}

pub(super) fn install(shop: &Shop, helm: Helm, manifests: &str) {
    shop.sandbox.holdfast().with_helm(helm).words("install helm").ok();
    shop.sandbox.chart("app", &shop.fill(manifests));
    plain(shop, helm, "install app ./app").ok();
}

pub(super) fn upgrade(shop: &Shop, sandbox: &Sandbox, helm: Helm, manifests: &str, flags: &str) -> Run {
    shop.sandbox.chart("app", &shop.fill(manifests));
    sandbox.helm(helm).words("holdfast upgrade app ./app --on-change recreate --yes -n").arg(&shop.name).words(flags)
}

pub(super) fn statuses(shop: &Shop, helm: Helm) -> Vec<Value> {
    let history = plain(shop, helm, "history app -o json").ok().json();
    history.as_array().unwrap().iter().map(|revision| revision["status"].clone()).collect()
}

fn selector(shop: &Shop) -> Value {
    shop.get("deployment/web")["spec"]["selector"]["matchLabels"]["app"].clone()
}

#[test]
fn a_whole_upgrade_goes_through_and_later_ones_behave_as_after_an_install() {
    for helm in Helm::BOTH {
        let shop = Shop::new("upgrade");
        shop.apply(&(storage() + &disks(true)));
        let labelled = |class| balancer(class).replace("{name: front}", "{name: front, labels: {extra: here}}");
        install(&shop, helm, &(claim("old") + &stateful_set("a", "1Gi") + &labelled("a") + &secret("first-hush")));
        shop.await_bound(3);
        let allocated = || ["clusterIP", "ports"].map(|key| shop.get("service/front")["spec"][key].clone());
        let (set, service) = (settled(&shop), allocated());

        let rest = claim("new") + &stateful_set("a", "2Gi") + &secret("second-hush");
        let flags = format!("{CONSENT} --report report.json -o json");
        let output = upgrade(&shop, &shop.sandbox, helm, &(rest.clone() + &labelled("b")), &flags).ok();
        assert!(!output.stderr.contains("hush"), "{output}");
        assert_eq!(output.json()["version"], 2);
        assert_eq!(shop.sandbox.read("report.json").matches("\"recreate\"").count(), 4);
        assert_eq!((settled(&shop), allocated(), size(&shop, "pvc/disk-db-1")), (set, service.clone(), "2Gi".into()));
        assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Retain");
        plain(&shop, helm, "get manifest app").ok().never_shows("holdfast").never_shows("clusterIP");

        shop.sandbox.chart("app", &shop.fill(&(rest + &balancer("b"))));
        plain(&shop, helm, "upgrade app ./app").ok();
        assert_eq!(shop.get("service/front")["metadata"]["labels"]["extra"], Value::Null);
        plain(&shop, helm, "rollback app 2").ok();
        assert_eq!(allocated(), service);
    }
}

#[test]
fn the_printed_command_crosses_the_upgrade_where_a_rollback_cannot() {
    for helm in Helm::BOTH {
        let shop = Shop::new("back");
        shop.apply(&storage());
        install(&shop, helm, &(deployment("a") + &balancer("a") + &claim("old")));
        shop.await_bound(1);
        let output =
            upgrade(&shop, &shop.sandbox, helm, &(deployment("b") + &balancer("b") + &claim("new")), CONSENT).ok();
        shop.await_bound(1);
        plain(&shop, helm, "rollback app 1").exits(1);

        let (_, command) = output.stderr.split_once("will not cross this revision. To go back:\n").unwrap();
        let script = format!("{} --yes", command.trim_end());
        shop.sandbox.run("sh").with_helm(helm).args(["-ec", &script]).ok();
        assert_eq!((selector(&shop), statuses(&shop, helm).pop().unwrap()), ("a".into(), "deployed".into()));
        assert_eq!(shop.get("pvc/data")["spec"]["volumeName"], shop.fill("NS-old"));
    }
}

#[test]
fn nothing_is_deleted_by_a_template_a_dry_run_or_without_a_yes() {
    for helm in Helm::BOTH {
        let shop = Shop::new("dry-helm");
        install(&shop, helm, &deployment("a"));
        for flags in ["--dry-run", "--dry-run=server", "--dry-run=client", "--dry-run=true", "--dry-run=none --dry-run"]
        {
            let output =
                shop.refuses(upgrade(&shop, &shop.sandbox, helm, &deployment("b"), flags), 0, "deployment/web");
            output.stderr_has("Its pods keep running").never_shows("to replace what is marked");
        }
        shop.refuses(plain(&shop, helm, "holdfast template app ./app --on-change recreate --yes"), 0, "deployment/web");
        let unasked = plain(&shop, helm, "holdfast upgrade app ./app --on-change recreate --dry-run=none");
        shop.refuses(unasked, 2, "deployment/web").stderr_has("add --yes");
        let typo = deployment("b") + &service("ports: [{port: 99999}]");
        shop.refuses(upgrade(&shop, &shop.sandbox, helm, &typo, ""), 1, "deployment/web");
        assert_eq!(statuses(&shop, helm), ["deployed"]);
    }
}

#[test]
fn a_dry_run_prints_the_plan_and_no_secret_where_a_template_prints_the_manifests() {
    for helm in Helm::BOTH {
        let shop = Shop::new("dry-secret");
        install(&shop, helm, &secret("first-hush"));
        for flags in ["--dry-run", "--dry-run=server -o json --debug"] {
            let output = upgrade(&shop, &shop.sandbox, helm, &secret("second-hush"), flags).ok();
            output.stderr_has("replace Secret").no_stdout().never_shows("hush");
        }
        plain(&shop, helm, "holdfast template app ./app --on-change recreate").ok().stdout_has("second-hush");
    }
}

#[test]
fn an_upgrade_that_helm_itself_would_refuse_deletes_nothing() {
    for helm in Helm::BOTH {
        let shop = Shop::new("foreign");
        install(&shop, helm, &deployment("a"));
        shop.apply(&settings("old", false));
        let run = upgrade(&shop, &shop.sandbox, helm, &(deployment("b") + &settings("old", false)), "");
        shop.refuses(run, 1, "deployment/web").stderr_has("--take-ownership");
    }
}

#[test]
fn a_failed_upgrade_goes_back_with_its_pods_and_claims_whatever_helm_was_told_to_clean_up() {
    for (helm, flags) in [
        (Helm::V3, "--cleanup-on-fail"),
        (Helm::V4, "--cleanup-on-fail"),
        (Helm::V3, "--atomic"),
        (Helm::V4, "--rollback-on-failure"),
    ] {
        let shop = Shop::new("failing");
        shop.apply(&disks(true));
        install(&shop, helm, &(deployment("a") + &stateful_set("a", "1Gi") + &settings("old", false)));
        let web_pod = |pod: &Value| pod["metadata"]["generateName"] != "db-";
        let survivors =
            || shop.list("pods").into_iter().filter(|pod| !web_pod(pod)).chain(shop.list("persistentvolumeclaims"));
        shop.await_pods(3);
        shop.await_bound(2);
        let before: Vec<String> = survivors().map(|object| uid(&object)).collect();

        let after = deployment("b") + &stateful_set("a", "2Gi") + &settings("new", false) + STUCK_HOOK;
        let output = upgrade(&shop, &shop.sandbox, helm, &after, &format!("{flags} --timeout 5s")).exits(1);
        if flags == "--cleanup-on-fail" {
            output.stderr_has(&format!("helm holdfast rollback app 1 --namespace {}", shop.name));
            assert_eq!(selector(&shop), "b");
            plain(&shop, helm, "holdfast rollback app 1 --on-change recreate --yes").ok();
        }
        assert_eq!((selector(&shop), size(&shop, "pvc/disk-db-0")), ("a".into(), "2Gi".into()));
        // The rollback after a failure waits for pods, and none becomes ready here.
        assert_eq!(
            statuses(&shop, helm).pop().unwrap(),
            if flags == "--cleanup-on-fail" { "deployed" } else { "failed" }
        );
        assert_eq!(shop.get("configmap/settings")["data"]["mode"], "old");
        assert_eq!(survivors().map(|object| uid(&object)).collect::<Vec<_>>(), before);
    }
}

#[test]
fn a_job_is_created_after_its_config_map_is_updated() {
    for helm in Helm::BOTH {
        let shop = Shop::new("order");
        install(&shop, helm, &(job(1) + &settings("old", false)));
        upgrade(&shop, &shop.sandbox, helm, &(job(2) + &settings("new", false)), "").ok().stderr_has("Helm creates");
        let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
        eventually("the new pod exists", || shop.list("pods").len() == 1);
        assert!(version(&shop.list("pods")[0]) > version(&shop.get("configmap/settings")));
    }
}

#[test]
fn values_from_stdin_and_random_values_survive_the_renders() {
    for helm in Helm::BOTH {
        let shop = Shop::new("random");
        let chart = secret("{{ randAlphaNum 12 | quote }}")
            + &settings(r#"{{ .Values.mode | default "old" }} "#, true).replace("{mode: ", "{ mode: ");
        install(&shop, helm, &chart);
        let before = shop.get("secret/keys")["data"].clone();
        upgrade(&shop, &shop.sandbox, helm, &chart, "-f -").stdin("mode: new").ok();
        assert_ne!(shop.get("secret/keys")["data"], before);
        assert_eq!(shop.get("configmap/settings")["data"]["mode"], "new");
    }
}

#[test]
fn an_install_or_an_upgrade_without_a_conflict_needs_no_yes_and_saves_no_backup() {
    for helm in Helm::BOTH {
        let shop = Shop::new("calm");
        shop.sandbox.holdfast().with_helm(helm).words("install helm").ok();
        shop.sandbox.chart("app", &shop.fill(&(deployment("a") + &store("a"))));
        shop.sandbox.write("app/crds/store.yaml", shop.fill(&definition("Namespaced")));
        for _ in 0..2 {
            plain(&shop, helm, "holdfast upgrade --install app ./app --on-change recreate --holdfast-wait 1m").ok();
        }
        assert_eq!(statuses(&shop, helm), ["superseded", "deployed"]);
        assert!(backups(&shop.sandbox).is_empty());
    }
}
