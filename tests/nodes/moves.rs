//! `--move-data`, under an application that goes on writing.

use serde_json::{Value, json};

use crate::ledger::{Ledger, MOVE, upgrade};
use crate::support::recipes::recipe;
use crate::support::{Helm, eventually};

const AWKWARD_FILES: &str = r#"
    mkdir -p 'odd/a folder/empty' && cd odd
    for name in $'line\nbreak' 'back\slash' -dash 'ünï *?[x]' $'\xff' ' space ' '#hash' ';semi'; do echo "$name" >"./$name"; done
    echo linked >one && ln one ../two && ln -s one near && ln -s /nowhere far && mkfifo pipe
    truncate -s 32M sparse && echo end >>sparse
    chown 1234:5678 one 'a folder' && chown -h 42:42 near && chmod 4750 one && chmod 1700 'a folder'
    echo top >$'../top\nlevel' && echo top >../.hidden && echo top >'../#top'
    find . -exec touch -h -d '2001-02-03 04:05:06' {} +
    chown 7:7 .. && chmod 2777 .."#;
const LISTING: &str = r#"
    stat -c '%u:%g %a' .
    find . -mindepth 1 ! -name records -printf '%p %y %U:%G %m %n %Ts %l\n' | sort | cat -v
    find . -type f ! -name records ! -name sparse -exec sha256sum {} + | sort | cat -v
    stat -c %s odd/sparse && tail -c 4 odd/sparse && [ "$(du -k odd/sparse | cut -f 1)" -lt 1024 ]"#;

fn a_claim_moves_with_all_that_it_holds(helm: Helm) {
    let ledger = Ledger::install(&format!("move-{helm:?}").to_lowercase(), helm, "extras=true");
    let (old, folder) = (ledger.volume("data")["metadata"]["name"].take(), ledger.folder("data"));
    let old = old.as_str().unwrap();
    ledger.shell(&folder, AWKWARD_FILES);
    let specs = || ["hpa/ledger", "cronjob/audit"].map(|own| ledger.get(own)["spec"].take());
    let (files, paused, values) = (ledger.shell(&folder, LISTING), specs(), "extras=true,class=late,size=1Gi,tag=2");

    ledger.helm(&format!("holdfast upgrade app ./app --set {values}")).exits(1).stderr_has("--move-data");
    ledger.while_writing(|| {
        let from_manual = recipe("Storage class").commands.into_iter().find(|own| own.contains("--move-data")).unwrap();
        let more = format!("--set {values} --copy-image local.test/busybox:1 --yes");
        let output = ledger.helm(&format!("{} {more}", from_manual.strip_prefix("helm ").unwrap())).ok();
        output.stderr_has("Up to 2Gi").stderr_has("Downtime: after a first copy").stderr_has("paused CronJob");
        assert!(
            output.stderr.lines().last().unwrap().contains(&format!("kubectl patch persistentvolume/{old}")),
            "{output}"
        );
    });
    ledger.assert_on("late", &["data"]);
    assert_eq!(ledger.pods_started("ledger-"), 2);
    assert_eq!([ledger.shell(&ledger.folder("data"), LISTING), ledger.shell(&folder, LISTING)], [&*files; 2]);
    assert_eq!(specs(), paused);
    assert_eq!(ledger.get(&format!("pv/{old}"))["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    ledger.helm(&format!("upgrade app ./app --set {values}")).ok();

    ledger.helm("holdfast rollback app 1 --on-change recreate --yes").exits(1);
    ledger.while_writing(|| drop(ledger.helm(&format!("holdfast rollback app 1 {MOVE} --consent pvc/data")).ok()));
    ledger.assert_on("slow", &["data"]);
}

#[test]
fn a_claim_moves_under_helm_3() {
    a_claim_moves_with_all_that_it_holds(Helm::V3);
}

#[test]
fn a_claim_moves_under_helm_4() {
    a_claim_moves_with_all_that_it_holds(Helm::V4);
}

#[test]
fn a_stateful_set_moves_the_claims_of_a_scaled_down_replica_too() {
    let ledger = Ledger::install("move-set", Helm::V3, "replicas=2,class=late");
    ledger.shell(&ledger.folder("data-ledger-1"), "echo idle >note");
    ledger.helm("upgrade app ./app --set replicas=1,class=late --wait").ok();
    ledger.while_writing(|| drop(ledger.helm(&upgrade("replicas=1,class=fast", "StatefulSet/ledger")).ok()));
    ledger.assert_on("fast", &["data-ledger-0", "data-ledger-1"]);
    assert_eq!(ledger.shell(&ledger.folder("data-ledger-1"), "cat note"), "idle\n");
    ledger.helm("upgrade app ./app --set replicas=1,class=fast").ok();
}

#[test]
fn a_renamed_template_moves_and_the_pause_deletes_no_claim() {
    let ledger = Ledger::install("move-template", Helm::V4, "replicas=2,whenScaled=Delete");
    let values = "replicas=2,whenScaled=Delete,claim=disk,class=late";
    ledger.while_writing(|| drop(ledger.helm(&upgrade(values, "StatefulSet/ledger --renamed data=disk")).ok()));
    ledger.assert_on("late", &["disk-ledger-0", "disk-ledger-1"]);
    assert_eq!(
        ledger.get("statefulset/ledger")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"],
        "Delete"
    );
    ledger.helm(&format!("upgrade app ./app --set {values}")).ok();
}

#[test]
fn a_renamed_claim_moves_and_its_old_volume_goes_on_request() {
    let ledger = Ledger::install("move-renamed", Helm::V3, "class=slow");
    let old = ledger.folder("data");
    let words = upgrade("claim=books,class=fast", "pvc/data --renamed data=books --old-volume delete");
    ledger.while_writing(|| drop(ledger.helm(&words).ok()));
    ledger.assert_renamed_on("fast", &["books"]);
    eventually("the old volume is erased", || !old.exists());
    ledger.helm("upgrade app ./app --set claim=books,class=fast").ok();
}

#[test]
fn a_claim_for_one_pod_moves_as_the_workloads_user_in_a_restricted_namespace() {
    let ledger = Ledger::new("move-restricted", Helm::V4);
    ledger.kubectl("label namespace move-restricted pod-security.kubernetes.io/enforce=restricted").ok();
    ledger.kubectl(&format!("apply -f {}", ledger.render("user=1000,mode=ReadWriteOncePod"))).ok();
    ledger.await_serving();
    let rule = json!({"match": {"kind": "pvc", "name": "data"}, "onChange": "recreate", "moveData": true});
    let spec = json!({"copyImage": "local.test/busybox:1", "rules": [rule]});
    ledger
        .sandbox
        .write("policy.yaml", json!({"apiVersion": "holdfast/v1", "kind": "Policy", "spec": spec}).to_string());
    ledger.while_writing(|| {
        let output =
            ledger.holdfast(&format!("recreate --policy policy.yaml --yes {}", ledger.render("user=1000"))).ok();
        output.stderr_has("as user 1000").stderr_has("paused for the whole copy");
        ledger.kubectl("apply -f rendered.yaml").ok();
    });
    ledger.assert_on("slow", &["data"]);
    assert_eq!(ledger.get("pvc/data")["spec"]["accessModes"], json!(["ReadWriteOnce"]));
}

#[test]
fn a_copy_that_cannot_be_made_leaves_the_application_running() {
    let ledger = Ledger::install("move-fails", Helm::V4, "class=slow");
    ledger.shell(&ledger.folder("data"), "head -c 3M /dev/urandom >big");
    let pods = || Vec::from_iter(ledger.all("pods").iter().map(|pod| pod["metadata"]["uid"].clone()));
    let before: Vec<Value> = pods();
    ledger.while_writing(|| {
        ledger.helm(&upgrade("size=1Mi", "pvc/data")).exits(2).stderr_has("will not fit");
        let missing = upgrade("class=fast", "pvc/data").replace("local.test/busybox:1", "127.0.0.1:1/missing");
        ledger.helm(&missing).exits(2).stderr_has("cannot be pulled").stderr_has("on its old volumes");
    });
    ledger.assert_on("slow", &["data"]);
    assert_eq!(pods(), before);
}

#[test]
fn a_failed_atomic_upgrade_goes_back_with_every_record() {
    let ledger = Ledger::install("move-atomic", Helm::V3, "class=slow");
    let old = ledger.folder("data");
    let words = upgrade("class=fast,fails=post-upgrade", "pvc/data --atomic --old-volume delete");
    ledger.while_writing(|| drop(ledger.helm(&words).exits(1)));
    ledger.kubectl("delete job fails --cascade=foreground").ok();
    ledger.assert_on("slow", &["data"]);
    assert!(old.exists());
}

#[test]
fn going_back_to_the_old_volume_needs_consent() {
    let ledger = Ledger::install("move-restore", Helm::V4, "class=slow");
    let old = ledger.folder("data");
    ledger.helm(&upgrade("class=fast", "pvc/data --backup-dir backups")).ok();
    ledger.await_serving();
    let new = ledger.folder("data");
    let restore = format!("restore --yes {}", ledger.shell(ledger.sandbox.dir(), "ls backups/*.backup.json"));
    ledger.holdfast(&restore).exits(1).stderr_has("stays behind").stderr_has("--consent");
    ledger.holdfast(&format!("{restore} --consent pvc/data")).ok();
    ledger.await_serving();
    ledger.assert_on("slow", &["data"]);
    assert!(ledger.folder("data") == old && new.join("records").exists());
}
