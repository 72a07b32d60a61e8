//! Upgrades that the server accepts and that leave a workload without its data, as two renders show them.

use serde_json::{Value, json};

use crate::support::database::Database;
use crate::support::verdicts::named_claim;
use crate::support::{Run, Sandbox};

const POSTGRES_DATA: &str = "/var/lib/postgresql/data";

/// A render with the claims `data` and `other`.
fn render(database: &Database) -> String {
    named_claim("data", "slow", "1Gi") + &named_claim("other", "slow", "1Gi") + &database.text()
}

fn holdfast(sandbox: &Sandbox, before: &str, after: &str, words: &str) -> Run {
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words(words).words("--previous before.yaml -n shop --applier helm4").stdin(after)
}

/// The findings of the objects that stop the run.
fn stops(before: &str, after: &str, flags: &str) -> Vec<Value> {
    let output = holdfast(&Sandbox::offline(), before, after, &format!("check -o json {flags}")).output();
    let report = output.json();
    let stopped = report["objects"].as_array().unwrap().iter().filter(|object| object["action"] == "abort");
    let findings = Vec::from_iter(stopped.flat_map(|object| object["fields"].as_array().unwrap().clone()));
    assert_eq!(output.code, i32::from(!findings.is_empty()), "{output}");
    findings
}

fn rules(before: &Database, after: &Database) -> Vec<Value> {
    Vec::from_iter(stops(&render(before), &render(after), "").iter().map(|finding| finding["rule"].clone()))
}

/// The workload that `--on-change pin` writes. Neither that output nor the same command finds anything after it.
fn pinned(before: &Database, after: &Database) -> Value {
    let sandbox = Sandbox::offline();
    let output = holdfast(&sandbox, &render(before), &render(after), "--on-change pin").ok().stdout;
    assert_eq!(stops(&render(before), &output, ""), Vec::<Value>::new());
    assert_eq!(holdfast(&sandbox, &output, &render(after), "--on-change pin").ok().stdout, output);
    holdfast::manifest::Stream::read(&output).unwrap().manifests().last().unwrap().value.clone()
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn postgres(image: &str) -> Database {
    Database::set("slow").mounted(POSTGRES_DATA, None).with("image", image)
}

#[test]
fn whatever_hides_the_data_is_a_conflict_that_a_pin_or_consent_resolves() {
    let before = Database::deployment();
    let newer = before.with("image", "example.com/store:2");
    for after in [
        newer.with_volume(json!({"emptyDir": {}})),
        newer.with_volume(json!({"hostPath": {"path": "/srv"}})),
        newer.on("other"),
        newer.mounted("/data", Some("store")),
        newer.mounted("/srv/data", None),
        newer.with("volumeMounts", json!([])),
        newer.with("name", "store").on("other"),
        newer.named("store").on("other"),
    ] {
        assert_eq!(rules(&before, &after), ["data-out-of-reach"], "{}", after.text());
        assert!(stops(&render(&before), &render(&after), "--consent pvc/data").is_empty());
        assert_eq!(stops(&render(&before), &render(&after), "--consent pvc/other").len(), 1);

        let kept = pinned(&before, &after);
        assert_eq!(container(&kept)["image"], "example.com/store:2");
        let mounts = container(&kept)["volumeMounts"].as_array().unwrap();
        let mount = mounts.iter().find(|mount| mount["mountPath"] == "/data").unwrap();
        let volumes = kept["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
        let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        assert_eq!((&volume["persistentVolumeClaim"]["claimName"], &mount["subPath"]), (&json!("data"), &Value::Null));
    }
}

#[test]
fn what_leaves_the_data_in_reach_is_no_conflict() {
    let (deployment, set) = (Database::deployment(), Database::set("slow"));
    let added =
        json!([{"name": "data", "mountPath": "/data"}, {"name": "data", "mountPath": "/logs", "subPath": "logs"}]);
    let told = |path: &str| deployment.mounted(path, None).with("args", json!([format!("--store={path}")]));
    for (before, after) in [
        (deployment.clone(), deployment.with("volumeMounts", added)),
        (deployment.clone(), deployment.mounted("/data/", None)),
        (deployment.clone(), deployment.with("name", "store")),
        (deployment.clone(), deployment.named("store")),
        (deployment.clone(), set.on("data")),
        (deployment.mounted("/data/store", Some("store")), deployment.clone()),
        (deployment.with_volume(json!({"emptyDir": {}})), deployment.clone()),
        (told("/data"), told("/srv/data")),
        (set.scaled(3), set.clone()),
    ] {
        assert!(rules(&before, &after).is_empty(), "{}", after.text());
    }
    let claims = named_claim("data", "slow", "1Gi") + &named_claim("other", "slow", "1Gi");
    assert!(stops(&render(&deployment), &claims, "").is_empty());
}

#[test]
fn a_renamed_set_would_start_empty_and_a_pin_keeps_its_name() {
    let (before, after) = (Database::set("slow"), Database::set("slow").named("store"));
    let found = stops(&render(&before), &render(&after), "").remove(0);
    assert_eq!((&found["path"], &found["rule"]), (&json!("metadata.name"), &json!("data-out-of-reach")));
    assert!(found["reason"].as_str().unwrap().starts_with("It takes the place of StatefulSet shop/db."), "{found}");
    assert_eq!(pinned(&before, &after)["metadata"]["name"], "db");
    assert!(stops(&render(&before), &render(&after), "--consent sts/db").is_empty());
}

#[test]
fn other_ordinals_lead_to_other_claims_unless_the_set_merely_shrinks() {
    let set = |replicas: u32, start: u32| {
        let ordinals = format!("  ordinals: {{start: {start}}}\n  serviceName:");
        Database::set("slow").scaled(replicas).text().replace("  serviceName:", &ordinals)
    };
    assert_eq!(stops(&set(2, 0), &set(2, 1), "")[0]["path"], "spec.ordinals");
    assert!(stops(&set(2, 0), &set(2, 1), "--consent sts/db").is_empty());
    holdfast(&Sandbox::offline(), &set(2, 0), &set(2, 1), "--on-change pin").ok().stdout_has("start: 0");
    assert!(stops(&set(2, 0), &set(1, 1), "").is_empty());
    assert!(stops(&set(1, 1), &set(2, 0), "").is_empty());
}

#[test]
fn a_change_of_kind_is_followed_and_has_no_pin() {
    let (before, after) = (render(&Database::deployment()), render(&Database::set("slow")));
    assert_eq!(stops(&before, &after, "")[0]["path"], "kind");
    let output = holdfast(&Sandbox::offline(), &before, &after, "--on-change pin").exits(1);
    output.no_stdout().stderr_has("while Deployment shop/db still runs");
}

#[test]
fn a_pairing_with_a_rival_is_in_doubt_and_another_program_is_no_successor() {
    let before = Database::set("slow");
    let rivals = render(&before.named("left")) + &before.named("right").text();
    let found = stops(&render(&before), &rivals, "");
    assert!(found.len() == 1 && found[0]["reason"].as_str().unwrap().contains("in doubt"), "{found:?}");

    let other = before.named("queue").with("name", "queue").with("image", "example.com/queue:1");
    assert!(stops(&render(&before), &render(&other).replace("app: db", "app: queue"), "").is_empty());
}

#[test]
fn another_major_version_of_postgresql_is_a_conflict() {
    for (old, new, is_conflict) in [
        ("postgres:16.4", "postgres:17.0", true),
        ("postgres:17-alpine", "docker.io/library/postgres:16", true),
        ("postgres:9.5", "postgres:9.6", true),
        ("postgis/postgis:15-3.4", "postgis/postgis:16-3.4", true),
        ("pgvector/pgvector:pg16", "pgvector/pgvector:0.8.0-pg17", true),
        ("bitnami/postgresql:16.4.0-debian-12-r9", "bitnamilegacy/postgresql:17.0.0-debian-12-r0", true),
        ("postgres:16.4", "mirror.example.com:5000/postgres:16.9-bookworm", false),
        ("postgres:16.4", "pgvector/pgvector:pg16", false),
        ("postgis/postgis:16-3.4", "postgis/postgis:16-3.5", false),
        ("example.com/postgres-exporter:16", "example.com/postgres-exporter:17", false),
    ] {
        let (before, after) = (postgres(old), postgres(new));
        assert_eq!(rules(&before, &after), Vec::from_iter(is_conflict.then_some("data-format")), "{old} to {new}");
        if is_conflict {
            assert_eq!(container(&pinned(&before, &after))["image"], old);
            assert!(stops(&render(&before), &render(&after), "--consent sts/db").is_empty());
        }
    }
    let scratch = |image: &str| postgres(image).with_volume(json!({"emptyDir": {}}));
    assert!(rules(&scratch("postgres:16"), &scratch("postgres:17")).is_empty());
}

#[test]
fn a_tag_without_a_version_is_a_blind_spot() {
    let (before, after) = (render(&postgres("postgres:16")), render(&postgres("postgres:latest")));
    holdfast(&Sandbox::offline(), &before, &after, "check --strict").exits(2).stdout_has("has no version");
    assert!(stops(&before, &after, "").is_empty());
}

#[test]
fn another_data_folder_is_a_conflict_whose_pin_keeps_the_variable() {
    let before = postgres("postgres:16");
    let after = before.with("env", json!([{"name": "PGDATA", "value": format!("{POSTGRES_DATA}/pgdata")}]));
    assert_eq!(rules(&before, &after), ["data-out-of-reach"]);
    assert_eq!(container(&pinned(&before, &after))["env"], Value::Null);
    let moved = before.mounted("/pg", None).with("env", json!([{"name": "PGDATA", "value": "/pg"}]));
    assert!(rules(&before, &moved).is_empty());
}

#[test]
fn a_policy_adds_formats_of_its_own() {
    let sandbox = Sandbox::offline();
    let policy = |row: &str| format!("apiVersion: holdfast/v1\nkind: Policy\nspec:\n  formats: [{row}]\n");
    sandbox.write("policy.yaml", policy(r"{name: Store, images: [store], major: '^(\d+)', allows: next}"));
    let at = |version: u8| render(&Database::deployment().with("image", format!("example.com/store:{version}")));
    let check = |from: u8, to: u8| holdfast(&sandbox, &at(from), &at(to), "check --policy policy.yaml");
    check(1, 2).ok();
    check(1, 3).exits(1).stdout_has("the files of Store 1, which Store 3 refuses");
    check(2, 1).exits(1);
    sandbox.write("policy.yaml", policy("{name: Store, images: [store], major: '('}"));
    check(1, 2).exits(2).stderr_has("formats");
}

#[test]
fn a_flag_that_applies_to_nothing_says_so() {
    let same = render(&Database::deployment());
    for flag in ["--consent pvc/missing", "--renamed missing=lost", "--move-data"] {
        let output = holdfast(&Sandbox::offline(), &same, &same, &format!("check {flag}")).ok();
        output.stdout_has(flag.split(' ').next().unwrap());
    }
    let after = render(&Database::deployment().on("other"));
    let output = holdfast(&Sandbox::offline(), &same, &after, "check --consent pvc/data").ok();
    output.never_shows("--consent");
}
