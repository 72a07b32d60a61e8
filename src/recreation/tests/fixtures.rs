//! The backups that holdfast 1d37e6c wrote when it was killed at each stage, with the objects that it left. Each is
//! finished, and each is undone, by a machine that has only the copy in the cluster.

use std::io::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::Shop;
use super::scenarios::claim_spec;
use crate::kinds::claim;
use crate::model::object::{name, text};
use crate::plan::journal::Heading::{self, AllBack, Forward, ObjectsBack};
use crate::plan::journal::Stage::{self, Copying, HandingOver, Pausing, Replacing, Resuming, Switching};

const FIXTURES: [(&str, Heading, Stage); 12] = [
    ("handover-saved", Forward, Replacing),
    ("handover-bridged", Forward, HandingOver),
    ("handover-orphaned", Forward, HandingOver),
    ("handover-adopted", Forward, HandingOver),
    ("handover-going-back", ObjectsBack, HandingOver),
    ("move-copying", Forward, Copying),
    ("move-pausing", Forward, Pausing),
    ("move-verified", Forward, Switching),
    ("move-switching", Forward, Switching),
    ("move-resuming", Forward, Resuming),
    ("move-ended", Forward, Replacing),
    ("move-going-back", AllBack, Switching),
];

fn read(fixture: &str, part: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/backups/{fixture}.{part}.json"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The manifests that those runs were given, in a namespace of the fixture's name.
fn manifests(namespace: &str, app: &str, class: Option<&str>) -> Vec<Value> {
    let metadata = |name: &str| json!({"name": name, "namespace": namespace});
    let mut pod = json!({"containers": [{"name": "main", "image": "local.test/busybox:1"}]});
    let mut all = Vec::new();
    if let Some(class) = class {
        pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        all.push(
            json!({"apiVersion": "v1", "kind": claim::KIND, "metadata": metadata("data"), "spec": claim_spec(class)}),
        );
    }
    let labels = json!({"app": app});
    all.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata("web"),
        "spec": {"selector": labels, "ports": [{"port": 80}]}}));
    all.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata("web"), "spec": {
        "replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod},
    }}));
    all
}

fn site(fixture: &str) -> Shop {
    let (before, after) = if fixture.starts_with("move") {
        (manifests(fixture, "a", Some("slow")), manifests(fixture, "a", Some("fast")))
    } else {
        (manifests(fixture, "a", None), manifests(fixture, "b", None))
    };
    let site = Shop::new(1, fixture, before, after);
    let bytes = read(fixture, "backup");
    let backup: Value = serde_json::from_slice(&bytes).expect("the fixture is JSON");
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&bytes).expect("memory takes it");

    let mut world = site.cluster.world();
    world.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": backup["spec"]["cluster"]["uid"]}}));
    world.create(json!({
        "apiVersion": "v1", "kind": "Secret", "type": "holdfast/backup.v1",
        "metadata": {"name": format!("holdfast.backup.{}", name(&backup)), "namespace": fixture,
            "labels": {"owner": "holdfast"}, "annotations": {"holdfast/backup": name(&backup)}},
        "data": {"backup": BASE64_STANDARD.encode(packed.finish().expect("memory takes it"))},
    }));
    for object in serde_json::from_slice::<Vec<Value>>(&read(fixture, "objects")).expect("the fixture is a list") {
        world.put(object);
    }
    // One row was written before the run, and a verified copy has it too.
    let transfer = &backup["spec"]["migration"]["transfers"][0];
    for volume in [text(transfer, "/old/metadata/name"), text(transfer, "/new/metadata/name")] {
        if !volume.is_empty() {
            world.disks.insert(volume.to_owned(), vec![0]);
            world.rows = vec!["data".to_owned()];
        }
    }
    drop(world);
    site
}

#[test]
fn each_backup_of_1d37e6c_opens_at_its_stage() {
    for (fixture, heading, stage) in FIXTURES {
        let runs = site(fixture).unfinished().expect("it opens");
        assert_eq!(runs.open[0].journal.progress, heading.at(stage), "{fixture}");
    }
}

#[test]
fn each_run_of_1d37e6c_is_finished() {
    for (fixture, heading, _) in FIXTURES {
        let site = site(fixture);
        site.recreate().unwrap_or_else(|error| panic!("{fixture}: {error:#}"));
        site.apply(&site.after);
        site.assert_serves();
        site.assert_has_rows(if heading == Forward { usize::MAX } else { 1 });
    }
}

#[test]
fn each_run_of_1d37e6c_is_undone() {
    for (fixture, ..) in FIXTURES {
        let site = site(fixture);
        site.restore().unwrap_or_else(|error| panic!("{fixture}: {error:#}"));
        site.apply(&site.before);
        site.assert_serves();
        site.assert_has_rows(1);
    }
}
