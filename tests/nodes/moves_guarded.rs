//! `--move-data`, where something else acts during the move, and what guards the data after it.

use serde_json::json;

use crate::ledger::{Ledger, upgrade};
use crate::support::proxy::{Fault, Proxy, Seen};
use crate::support::{Helm, Output, eventually};

/// Runs Helm, and a script just before the first write that `is_due` picks.
pub(crate) fn disturbed(ledger: &Ledger, words: &str, is_due: fn(&Seen) -> bool, script: &str) -> Output {
    let (shell, script) = (ledger.sandbox.clone(), script.replace("kubectl", &format!("kubectl -n {}", ledger.name)));
    let once = std::sync::Once::new();
    let proxy = Proxy::in_front_of(std::env::var("HOLDFAST_NODES").unwrap().as_ref(), move |seen| {
        if seen.is_write() && is_due(seen) {
            once.call_once(|| drop(shell.run("bash").args(["-ec", &script]).ok()));
        }
        Fault::None
    });
    ledger.helm_in(&ledger.sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig")), words).output()
}

fn starts_copy(seen: &Seen) -> bool {
    seen.method == "POST" && seen.path().ends_with("/jobs")
}

fn follows_last_copy(seen: &Seen) -> bool {
    seen.method == "PATCH" && seen.path().contains("/persistentvolumes/")
}

#[test]
fn what_a_short_pod_writes_after_the_last_copy_is_not_left_behind() {
    let ledger = Ledger::install("move-stranger", Helm::V4, "class=slow");
    let mount = json!({"name": "data", "mountPath": "/data"});
    let container = json!({
        "name": "main", "image": "local.test/busybox:1", "command": ["sh", "-c", "echo row >>/data/import"],
        "volumeMounts": [mount],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "import"}, "spec": {
        "restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }});
    ledger.sandbox.write("pod.json", pod.to_string());
    let ends =
        "kubectl create -f pod.json; kubectl wait pod/import --for=jsonpath={.status.phase}=Succeeded --timeout=90s";
    let words = upgrade("class=fast", "pvc/data --holdfast-timeout 2m");

    for script in [&format!("{ends}; kubectl delete pod import"), ends] {
        let output = disturbed(&ledger, &words, follows_last_copy, script);
        assert_eq!(output.stderr_has("has started Pod import").stderr_has("on its old volumes").code, 2);
        ledger.await_serving();
    }
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "slow");
    ledger.helm(&words).ok().stderr_has("goes on from what an earlier try has left");
    ledger.assert_on("fast", &["data"]);
    assert_eq!(ledger.shell(&ledger.folder("data"), "cat import"), "row\nrow\n");
}

#[test]
fn a_set_that_is_scaled_up_during_the_copy_is_not_switched_and_then_moves_with_its_safeguards() {
    let ledger = Ledger::install("move-scaled", Helm::V3, "replicas=1,class=slow");
    let scale = "kubectl scale statefulset/ledger --replicas=2";
    let output = disturbed(&ledger, &upgrade("replicas=2,class=fast", "StatefulSet/ledger"), starts_copy, scale);
    assert_eq!(output.stderr_has("scaled up since the plan").never_shows("paused StatefulSet").code, 2);
    ledger.await_serving();

    guard(&ledger, "data-ledger-1");
    ledger.helm(&upgrade("replicas=2,class=fast", "StatefulSet/ledger")).ok();
    assert_guarded(&ledger, "data-ledger-1");
    assert_eq!(ledger.volume("data-ledger-0")["spec"]["persistentVolumeReclaimPolicy"], "Delete");
}

#[test]
fn a_finalizer_that_comes_during_the_copy_keeps_the_run_open_until_the_claim_has_its_data() {
    let ledger = Ledger::install("move-held", Helm::V4, "class=slow");
    ledger.shell(&ledger.folder("data"), "echo precious >row");
    guard(&ledger, "data");
    let hold =
        "kubectl patch pvc data --type json -p '[{op: add, path: /metadata/finalizers/-, value: example.com/hold}]'";
    let words = upgrade("class=fast", "pvc/data --holdfast-wait 40s");
    let output = disturbed(&ledger, &words, starts_copy, hold);
    assert_eq!(output.stderr_has("held by example.com/hold").stderr_has("the run has not ended").code, 2);

    ledger.kubectl(r#"patch pvc data --type merge -p '{"metadata": {"finalizers": null}}'"#).ok();
    eventually("the old claim has gone", || ledger.claims().is_empty());
    ledger.helm("holdfast upgrade app ./app --set class=fast").exits(1).stderr_has("has not ended");
    ledger.helm(&words).ok();
    ledger.helm("upgrade app ./app --set class=fast").ok();
    assert_eq!(ledger.shell(&ledger.folder("data"), "cat row"), "precious\n");
    assert_guarded(&ledger, "data");

    // A restore is followed by the old manifests, whose workload would run beside this one.
    let mut successor = ledger.get("deployment/ledger");
    successor["metadata"] = json!({"name": "successor"});
    ledger.kubectl("create -f -").stdin(successor.to_string()).ok();
    let backup = ledger.shell(ledger.sandbox.dir(), "ls .local/state/holdfast/backups/*.json");
    let restore = ledger.holdfast(&format!("restore --yes --consent pvc/data {backup}")).exits(1);
    restore.stderr_has("move-held/successor would run on the old volume");
}

fn guard(ledger: &Ledger, claim: &str) {
    let volume = format!("pv/{}", ledger.volume(claim)["metadata"]["name"].as_str().unwrap());
    ledger.kubectl(&format!(r#"patch {volume} -p '{{"spec": {{"persistentVolumeReclaimPolicy": "Retain"}}}}'"#)).ok();
    ledger.kubectl(&format!("label {volume} pvc/{claim} backup=daily")).ok();
    ledger.kubectl(&format!("annotate {volume} pvc/{claim} helm.sh/resource-policy=keep")).ok();
}

#[track_caller]
fn assert_guarded(ledger: &Ledger, claim: &str) {
    let volume = ledger.volume(claim);
    assert_eq!(
        [&volume["spec"]["storageClassName"], &volume["spec"]["persistentVolumeReclaimPolicy"]],
        ["fast", "Retain"]
    );
    for object in [ledger.get(&format!("pvc/{claim}")), volume] {
        let metadata = &object["metadata"];
        assert_eq!(
            [&metadata["labels"]["backup"], &metadata["annotations"]["helm.sh/resource-policy"]],
            ["daily", "keep"]
        );
    }
}
