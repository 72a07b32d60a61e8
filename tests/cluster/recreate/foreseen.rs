//! What can be known before the delete is refused before it.

use super::helm::{STUCK_HOOK, install, plain, upgrade};
use super::manifests::*;
use super::shop::Shop;
use super::stateful::settled;
use crate::support::webhook::Webhook;
use crate::support::{Helm, eventually};

const WEB: &str = "deployment/web";

#[test]
fn pods_that_admission_would_refuse() {
    let shop = Shop::new("baseline");
    shop.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", shop.name)).ok();
    shop.apply(&(deployment("a") + &job(1)));
    let (on_host, ranked) = ("      hostNetwork: true\n", "      priorityClassName: NS-high\n");
    shop.refuses(shop.recreate("", &(deployment("b") + on_host)), 1, WEB).stderr_has("violates PodSecurity");
    shop.refuses(shop.recreate("", &(job(2) + on_host)), 1, "job/migrate").stderr_has("pods would be refused");
    shop.refuses(shop.recreate("", &(deployment("b") + ranked)), 1, WEB).stderr_has("no PriorityClass");
    let class = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NS-high}, value: 1}\n";
    shop.recreate("--dry-run", &(deployment("b") + ranked + class)).ok();
    let open = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: NS, labels: {pod-security.kubernetes.io/enforce: privileged}}}\n";
    shop.recreate("--dry-run", &(deployment("b") + on_host + &open.replace("NS", &shop.name)))
        .ok()
        .stderr_has("lift what refuses them");
}

#[test]
fn an_invalid_hook() {
    for helm in Helm::BOTH {
        let shop = Shop::new("bad-hook");
        install(&shop, helm, &deployment("a"));
        let hook = STUCK_HOOK.replace("post-upgrade", "pre-upgrade").replace("Never", "Always");
        shop.refuses(upgrade(&shop, &shop.sandbox, helm, &(deployment("b") + &hook), ""), 1, WEB)
            .stderr_has("restartPolicy");
    }
}

#[test]
fn flags_that_helm_4_refuses_only_as_it_updates() {
    for (installer, flag) in [(Helm::V4, "--force-replace"), (Helm::V3, "--force-conflicts")] {
        let shop = Shop::new("flags");
        install(&shop, installer, &deployment("a"));
        shop.refuses(upgrade(&shop, &shop.sandbox, Helm::V4, &deployment("b"), flag), 1, WEB)
            .stderr_has("Helm refuses");
    }
}

#[test]
fn a_history_that_cannot_be_read() {
    let shop = Shop::new("no-history");
    install(&shop, Helm::V3, &deployment("a"));
    shop.sandbox.chart("app", &deployment("b"));
    let flaky =
        shop.sandbox.script("flaky", "#!/bin/sh\n[ $1 != history ] || { echo timeout >&2; exit 1; }\nexec helm \"$@\"");
    let run = shop.sandbox.holdfast().with_helm(Helm::V3).env("HELM_BIN", flaky);
    let run = run.words("helm-wrapper upgrade app ./app --on-change recreate --yes --atomic -n").arg(&shop.name);
    shop.refuses(run, 2, WEB).stderr_has("`helm history` failed: timeout");
}

#[test]
fn a_replacement_that_would_have_the_same_conflict() {
    let mirror = Webhook {
        kind: "Mutating",
        rule: "{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}",
        answer: "{ allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(
                   [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'mirrored' }])) }",
    };
    let shop = Shop::new("mirrored");
    let mut child = mirror.serve(shop.plane, &shop.sandbox, &shop.name);
    let trial = || shop.kubectl("create --dry-run=server -o json -f -").stdin(job(1)).ok().json();
    eventually("the webhook is in force", || {
        trial()["spec"]["template"]["spec"]["containers"][0]["image"] == "mirrored"
    });
    shop.apply(&job(1));
    shop.refuses(shop.recreate("", &job(1)), 1, "job/migrate").stderr_has("the conflict would stay");
    drop(child.stdin.take());
    child.wait().unwrap();
}

#[test]
fn a_service_that_would_get_its_second_family_again() {
    for helm in Helm::BOTH {
        let shop = Shop::new("again");
        let dual = service("ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4], ports: [{port: 80}]");
        install(&shop, helm, &dual);
        let run = upgrade(&shop, &shop.sandbox, helm, &dual.replace("front}", "front, labels: {new: label}}"), "");
        shop.refuses(run, 1, "service/front").stderr_has("keeps both families");
    }
}

#[test]
fn a_renamed_template_needs_consent_and_a_shrunk_one_a_note() {
    let shop = Shop::new("renamed");
    shop.apply(&(disks(true) + &stateful_set("a", "1Gi")));
    settled(&shop);
    let renamed = stateful_set("a", "1Gi").replace("{name: disk}", "{name: store}");
    shop.refuses(shop.recreate("", &renamed), 1, "statefulset/db")
        .stderr_has("no data is copied")
        .stderr_has("--consent StatefulSet/");
    shop.recreate("--dry-run --consent sts/db", &renamed).ok().stderr_has("restarts them one by one");
    shop.recreate("--dry-run", &stateful_set("a", "500Mi")).ok().stderr_has("No claim can shrink");
}

#[test]
fn the_way_that_is_offered_for_a_bound_volume_works() {
    let shop = Shop::new("bound-volume");
    let chart =
        |handle: &str| volume("own", "own").replace("Handle: own", handle).replace("Delete", "Retain") + &claim("own");
    install(&shop, Helm::V4, &chart("Handle: one"));
    shop.await_bound(1);
    let run = || upgrade(&shop, &shop.sandbox, Helm::V4, &chart("Handle: two"), &shop.fill("--consent pv/NS-own"));
    shop.refuses(run(), 1, "pv/NS-own").stderr_has("and delete the claim");
    shop.kubectl("delete pvc data").ok();
    run().ok();
    shop.await_bound(1);
    plain(&shop, Helm::V4, "upgrade app ./app").ok();
}
