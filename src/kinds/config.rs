//! ConfigMaps and Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::deletion::Assessor;
use super::{Family, Kind, Read, pod};
use crate::model::lookup::List;
use crate::model::object::{listing, namespace, owner_references};
use crate::model::path::FieldPath;
use crate::model::redact::is_withheld;

const WORKLOADS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
];

const CONFIG: Kind = Kind { family: Family::Config, hazards, ..Kind::PLAIN };

pub(super) const KINDS: &[Kind] =
    &[Kind { name: "ConfigMap", ..CONFIG }, Kind { name: "Secret", decode: encode_string_data, ..CONFIG }];

fn encode_string_data(secret: &mut Value) {
    let encode = |text: &str| if is_withheld(text) { text.into() } else { BASE64_STANDARD.encode(text).into() };
    let strings = FieldPath::of(&["stringData"]).remove(secret);
    for (key, value) in strings.iter().filter_map(Value::as_object).flatten() {
        FieldPath::of(&["data", key]).put(secret, value.as_str().map(encode));
    }
}

fn hazards(deletion: &mut Assessor) -> Read {
    if !deletion.is_for_plan() {
        return Ok(());
    }
    let (mut users, mut unread) = (Vec::new(), Vec::new());
    for (api_version, kind) in WORKLOADS {
        match deletion.reader().list(api_version, kind, namespace(deletion.object))? {
            List::Known(all) => users.extend(all.iter().filter(|user| pod::uses(user, deletion.object)).cloned()),
            List::Unknown(_) => unread.push(kind),
        }
    }
    let made_by_listed =
        |owner: &Value| owner["kind"] == "ReplicaSet" || WORKLOADS.iter().any(|(_, kind)| owner["kind"] == *kind);
    users.retain(|user| !owner_references(user).iter().any(made_by_listed));
    if !users.is_empty() {
        deletion.note(format!("These use it, and keep the old content until their pods restart: {}.", listing(&users)));
    } else if unread.is_empty() {
        deletion.note("No workload uses it.");
    }
    if !unread.is_empty() {
        deletion.note(format!("These kinds may use it too, but cannot be listed: {}.", unread.join(", ")));
    }
    Ok(())
}
