//! The new object, written as its applier would write it, so that later applies treat it as their own.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, write_of};
use super::kinds::Kind;
use crate::live::Live;
use crate::mark;
use crate::object::{HELM_FILENAME, ObjectId, annotation, items, remove_annotation, set_annotation, text};
use crate::options::{Applier, Options};
use crate::path::FieldPath;
use crate::predict::{Method, Style, helm_release};
use crate::report::redact::LAST_APPLIED;
use crate::schema::Shape;
use crate::server::{Verb, Write};
use crate::service::{node_ports, without_ports_of};

/// What the server sets, and refuses or ignores in a create.
const SERVERS_OWN: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replacement {
    pub(super) body: Value,
    pub(super) manager: String,
    pub(super) server_side: bool,
    /// Whether the applier creates it, after the objects that it needs.
    pub(super) left_to_applier: bool,
}

impl Replacement {
    pub(super) fn new(manifest: &Value, old: &Value, live: &Live, options: &Options) -> Self {
        let id = ObjectId::of(old);
        let method = Method::of(&id, Some(&mut old.clone()), Shape::Unknown, live, options);
        let mut body = manifest.clone();
        mark::remove(&mut body);
        remove_annotation(&mut body, HELM_FILENAME);
        strip_servers_own(&mut body);
        FieldPath::of(&["metadata", "namespace"]).put(&mut body, id.namespace.map(Value::from));
        let release = options.release.clone().or_else(|| helm_release(old));
        if let Some(release) = release.filter(|_| method.applier.is_helm()) {
            FieldPath::of(&["metadata", "labels", "app.kubernetes.io/managed-by"]).put(&mut body, Some(json!("Helm")));
            set_annotation(&mut body, "meta.helm.sh/release-name", &release.name);
            set_annotation(&mut body, "meta.helm.sh/release-namespace", &release.namespace);
        }
        // An object from `kubectl create` can be too large for the annotation.
        if method.applier == Applier::Client && (options.applier.is_some() || annotation(old, LAST_APPLIED).is_some()) {
            remove_annotation(&mut body, LAST_APPLIED);
            let applied = format!("{body}\n");
            set_annotation(&mut body, LAST_APPLIED, &applied);
        }
        let server_side = matches!(method.style, Style::Apply { .. });
        Self { body, manager: method.manager, server_side, left_to_applier: false }
    }

    pub(super) fn write(&self) -> Write {
        let verb = if self.server_side { Verb::Apply { force: false } } else { Verb::Create };
        Write { manager: self.manager.clone(), ..write_of(&self.body, verb, self.body.clone()) }
    }

    /// Carries over the addresses and node ports of a Service that the manifest leaves to the server. The server
    /// keeps them through a later apply that omits them.
    pub(super) fn keep_allocations(&mut self, api: &Api, old: &Value) -> Result<()> {
        if Kind::of(old) != Kind::Service || !self.body["spec"].is_object() {
            return Ok(());
        }
        let mut addressed = self.body.clone();
        if keep_addresses(&mut addressed["spec"], &old["spec"]) {
            // The address can be of a family that is no longer wanted, or of a range that the cluster has dropped.
            let trial = without_ports_of(&addressed, old);
            let reply = api.dry_run(&write_of(old, Verb::Create, trial))?;
            if reply.code != 422 {
                self.body = addressed;
            }
        }
        keep_node_ports(&mut self.body, old);
        Ok(())
    }
}

pub(super) fn strip_servers_own(object: &mut Value) {
    for key in SERVERS_OWN {
        FieldPath::of(&["metadata", key]).remove(object);
    }
}

fn keep_addresses(spec: &mut Value, old: &Value) -> bool {
    let chosen = !text(spec, "/clusterIP").is_empty() || !items(spec, "/clusterIPs").is_empty();
    if chosen || spec["type"] == "ExternalName" || ["", "None"].contains(&text(old, "/clusterIP")) {
        return false;
    }
    let families = if text(spec, "/ipFamilyPolicy").ends_with("DualStack") { 2 } else { 1 };
    spec["clusterIP"] = old["clusterIP"].clone();
    spec["clusterIPs"] = items(old, "/clusterIPs").iter().take(families).cloned().collect();
    true
}

fn keep_node_ports(service: &mut Value, old: &Value) {
    let balanced = service["spec"]["type"] == "LoadBalancer";
    let allocates = balanced && service["spec"]["allocateLoadBalancerNodePorts"] != false;
    let chosen = node_ports(service);
    let keep = |service: &mut Value, place: FieldPath, port: &Value| {
        let free = |port: u64| chosen.iter().all(|(at, own)| *at != place && *own != port);
        if port.as_u64().is_some_and(free) {
            place.put(service, Some(port.clone()));
        }
    };
    if allocates || service["spec"]["type"] == "NodePort" {
        let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
        let mut spare: Vec<_> = items(old, "/spec/ports").iter().collect();
        for (index, port) in items(service, "/spec/ports").to_vec().iter().enumerate() {
            let same =
                |key: &str| spare.iter().position(|had| had[key] == port[key] && protocol(had) == protocol(port));
            if let Some(at) = same("name").or_else(|| same("port")) {
                let place = FieldPath::of(&["spec", "ports"]).index(index).key("nodePort");
                keep(service, place, &spare.remove(at)["nodePort"]);
            }
        }
    }
    if balanced && service["spec"]["externalTrafficPolicy"] == "Local" {
        keep(service, FieldPath::of(&["spec", "healthCheckNodePort"]), &old["spec"]["healthCheckNodePort"]);
    }
}
