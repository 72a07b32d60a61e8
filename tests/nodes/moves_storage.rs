//! Volumes that are more than a folder: a file server's export, and what a CSI driver adds.

use std::process::Child;

use serde_json::json;

use crate::ledger::{Ledger, upgrade};
use crate::support::{Helm, eventually};

struct FileServer(Child);

impl Drop for FileServer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn an_export_that_squashes_root_moves_without_its_snapshots_and_its_own_attributes() {
    let ledger = Ledger::new("storage-nfs", Helm::V4);
    // The kubelets must see the mount, and the sandbox's own folder is closed to other users.
    let home = std::env::var_os("HOLDFAST_NODES").map(std::path::PathBuf::from).unwrap().with_file_name("../export");
    std::fs::create_dir(&home).unwrap();
    ledger.shell(
        &home,
        "mkdir -p mount files/db files/.snapshot/nightly && cd files && echo old >.snapshot/nightly/row
         echo precious >db/row && chown -R 1000:1000 . && chmod 700 db && chmod 600 db/row",
    );
    let mut server =
        ledger.sandbox.run("python3").args(["-c", include_str!("file_server.py"), "files", "mount"]).current_dir(&home);
    let _server = FileServer(server.command().spawn().unwrap());
    eventually("the export is mounted", || home.join("mount/db").exists());
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "export"}, "spec": {
        "capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "nfs",
        "hostPath": {"path": home.join("mount").canonicalize().unwrap()},
    }});
    ledger.kubectl("create -f -").stdin(volume.to_string()).ok();
    ledger.helm("install app ./app --set class=nfs,user=1000 --wait").ok();

    let output = ledger.helm(&upgrade("class=fast,user=1000", "pvc/data")).ok();
    output.stderr_has("so the workload's user copies").stderr_has("leaves out the file server's snapshot folder");
    let copied = ledger.shell(&ledger.folder("data"), "ls -A; stat -c %u db/row; cat db/row");
    assert_eq!(copied, "db\n1000\nprecious\n");
}

/// As with kubernetes-csi's hostpath driver, whose attacher keeps a finalizer on each volume.
#[test]
fn a_volume_for_one_pod_is_unmounted_before_the_application_gets_it() {
    let ledger = Ledger::install("storage-one-pod", Helm::V4, "replicas=2,mode=ReadWriteOncePod");
    let old = format!("pv/{}", ledger.volume("data-ledger-0")["metadata"]["name"].as_str().unwrap());
    let finalizer = "[{op: add, path: /metadata/finalizers/-, value: external-attacher/driver}]";
    ledger.kubectl(&format!("patch {old} --type json -p '{finalizer}'")).ok();
    ledger.while_writing(|| {
        let words = upgrade("replicas=2,mode=ReadWriteOncePod,class=late", "sts/ledger");
        ledger.helm(&words).ok().stderr_has("evicted for the whole copy").stderr_has("cannot foresee the downtime");
    });
    ledger.assert_on("late", &["data-ledger-0", "data-ledger-1"]);
    assert_eq!(ledger.all("events --field-selector reason=FailedMount"), Vec::<serde_json::Value>::new());
    assert_eq!(ledger.get(&old)["spec"]["persistentVolumeReclaimPolicy"], "Retain");
}
