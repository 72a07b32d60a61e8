//! The values of Secrets, and the keys that pods read.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{pod, workload};
use crate::model::object::{items, text};

/// The keys that pods read of one Secret.
#[derive(Default)]
pub(crate) struct Keys {
    all: bool,
    named: BTreeSet<String>,
}

impl Keys {
    pub(crate) fn includes(&self, key: &str) -> bool {
        self.all || self.named.contains(key)
    }
}

/// Each key with its bytes, as the server would store them.
pub(crate) fn values(secret: &Value) -> BTreeMap<String, Vec<u8>> {
    let entries = |map: &str| secret[map].as_object().into_iter().flatten();
    let mut values = BTreeMap::new();
    for (key, encoded) in entries("data") {
        let encoded = encoded.as_str().unwrap_or_default().replace(['\r', '\n'], "");
        values.extend(BASE64_STANDARD.decode(encoded).ok().map(|bytes| (key.clone(), bytes)));
    }
    for (key, plain) in entries("stringData") {
        values.extend(plain.as_str().map(|plain| (key.clone(), plain.as_bytes().to_vec())));
    }
    values
}

pub(crate) fn encode(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

/// The Secrets that a workload's containers read, as variables or as files, by name.
pub(crate) fn read_by(workload: &Value) -> BTreeMap<String, Keys> {
    let spec = &workload::pod_template(workload)["spec"];
    let mut found = BTreeMap::<String, Keys>::new();
    let mut add = |name: &str, keys: Vec<&str>| {
        if !name.is_empty() {
            let read = found.entry(name.to_owned()).or_default();
            read.all |= keys.is_empty();
            read.named.extend(keys.into_iter().map(str::to_owned));
        }
    };
    for container in pod::containers(spec) {
        for variable in items(container, "/env") {
            add(text(variable, "/valueFrom/secretKeyRef/name"), vec![text(variable, "/valueFrom/secretKeyRef/key")]);
        }
        for source in items(container, "/envFrom") {
            add(text(source, "/secretRef/name"), Vec::new());
        }
    }
    for volume in items(spec, "/volumes") {
        let projected = items(volume, "/projected/sources").iter().map(|source| (&source["secret"], "/name"));
        for (source, name) in projected.chain([(&volume["secret"], "/secretName")]) {
            add(text(source, name), items(source, "/items").iter().map(|item| text(item, "/key")).collect());
        }
    }
    found
}
