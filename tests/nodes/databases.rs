//! `--move-data` under real databases, which must keep every write that they have acknowledged.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::ledger::upgrade;
use crate::namespace::Namespace;
use crate::support::kill::{kill, nth, rotating};
use crate::support::{Helm, eventually, tools};
use crate::traffic;

/// About as many writes as the move of three replicas makes.
const WRITES_OF_A_ROLL: usize = 90;

fn put(address: SocketAddr, number: usize) -> std::io::Result<()> {
    let entry = json!({"key": BASE64_STANDARD.encode(number.to_string()), "value": ""});
    traffic::post(address, "/v3/kv/put", &entry.to_string()).map(drop)
}

/// The numbers that one member has.
fn keys_of(member: &Value) -> BTreeSet<usize> {
    let address = SocketAddr::new(member["status"]["podIP"].as_str().unwrap().parse().unwrap(), 2379);
    let all = json!({"key": "AA==", "range_end": "AA==", "keys_only": true});
    let reply: Value =
        serde_json::from_str(&traffic::post(address, "/v3/kv/range", &all.to_string()).unwrap()).unwrap();
    let key = |entry: &Value| BASE64_STANDARD.decode(entry["key"].as_str().unwrap()).unwrap();
    reply["kvs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| String::from_utf8(key(entry)).unwrap().parse().unwrap())
        .collect()
}

#[test]
fn etcd_serves_through_a_rolling_move_that_is_killed_once() {
    let store = Namespace::new("etcd", Helm::V4, include_str!("etcd.yaml"));
    store.helm("install app ./app --wait").ok();
    let address = store.address("store");
    eventually("etcd takes writes", || put(address, 0).is_ok());

    let words = upgrade("class=late", "sts/store");
    let counts = traffic::sent_during(&[address], put, || {
        kill(&store.sandbox, nth(rotating(WRITES_OF_A_ROLL)), |sandbox| store.helm_in(sandbox, &words));
        eventually("two members take a write", || store.serving_pods("app=store") >= 2 && put(address, 0).is_ok());
        store.helm(&words).ok();
    });
    store.assert_on("late", &["data-store-0", "data-store-1", "data-store-2"]);
    let acknowledged = BTreeSet::from_iter(counts[0].answered.iter().copied());
    eprintln!("etcd acknowledged {} of {} writes", acknowledged.len(), counts[0].sent);
    assert!(acknowledged.len() > counts[0].sent / 2, "{counts:?}");
    for member in store.all("pods") {
        assert!(keys_of(&member).is_superset(&acknowledged), "{} has lost a write", member["metadata"]["name"]);
    }
    store.helm("upgrade app ./app --set class=late").ok();
}

#[test]
fn postgresql_moves_with_a_new_image_in_a_restricted_namespace_and_stops_once() {
    let db = Namespace::new("postgres", Helm::V3, include_str!("postgres.yaml"));
    db.kubectl("label namespace postgres pod-security.kubernetes.io/enforce=restricted").ok();
    db.helm("install app ./app --wait").ok();
    let address = db.address("db");
    let sandbox = &db.sandbox;
    let sql = |statement: &str| {
        let url = format!("postgresql://postgres@{address}/postgres?connect_timeout=10");
        sandbox.run(tools::program("postgres", "psql")).args([&url, "-Atc", statement]).output()
    };
    eventually("there is a table", || sql("create table rows (number int)").code == 0);

    let insert = |_, number| match sql(&format!("insert into rows values ({number})")) {
        output if output.code == 0 => Ok(()),
        output => Err(std::io::Error::other(output.stderr)),
    };
    let counts = traffic::sent_during(&[address], insert, || {
        let output = db.helm(&upgrade("class=late,tag=2", "pvc/data --wait")).ok();
        output.stderr_has("as user 999").stderr_has("leaves out the owners").stderr_has("stopped only once");
        eventually("it answers again", || sql("select 1").code == 0);
    });
    db.assert_on("late", &["data"]);
    assert_eq!(db.pods_started("db-"), 2);
    let rows =
        BTreeSet::from_iter(sql("select number from rows").stdout.lines().map(|row| row.parse::<usize>().unwrap()));
    eprintln!("PostgreSQL acknowledged {} of {} rows", counts[0].answered.len(), counts[0].sent);
    assert!(!counts[0].answered.is_empty() && counts[0].answered.iter().all(|number| rows.contains(number)));
}
