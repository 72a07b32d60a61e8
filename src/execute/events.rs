//! The Events in which holdfast tells what it does to an object.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::cluster::api::Api;
use crate::live::server::Verb;
use crate::model::object::{name, namespace, uid};
use crate::model::words::short_digest;
use crate::plan::{MANAGER, write_of};

/// An Event that cannot be created stops nothing.
pub(crate) fn record(api: &Api, object: &Value, severity: &str, reason: &str, message: &str) {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let unique = short_digest(&format!("{} {} {reason}", uid(object), object["metadata"]["resourceVersion"]));
    let event = json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("holdfast.{unique}"), "namespace": namespace(object)},
        "involvedObject": {
            "apiVersion": object["apiVersion"], "kind": object["kind"],
            "namespace": namespace(object), "name": name(object), "uid": uid(object),
        },
        "type": severity, "reason": reason, "message": message, "source": {"component": MANAGER},
        "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    if let Err(error) = api.send("create", &write_of(&event, Verb::Create, event.clone())) {
        log::debug!("{error:#}");
    }
}
