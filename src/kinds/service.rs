//! Services. A dry run neither allocates nor frees their addresses and node ports, so it cannot vouch for them.

use std::borrow::Borrow;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::deletion::{Assessor, Deleter, Propagation, Severity};
use super::selectors::Style;
use super::{Family, Kind, Read};
use crate::model::lookup::{List, Query};
use crate::model::object::{ObjectId, carry_spec, items, items_mut, namespace, set_default, text};
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;

pub(crate) const KIND: &str = "Service";
/// Stands for the address that the server gave a Service, where only its manifest is known.
const ALLOCATED: &str = "(allocated)";

/// The default of kube-apiserver's `--service-node-port-range`. No request tells it, and a dry run does not check it.
const USUAL_NODE_PORTS: RangeInclusive<u64> = 30_000..=32_767;

pub(super) const KINDS: &[Kind] = &[Kind {
    name: KIND,
    family: Family::Service,
    update: Some(update),
    warnings,
    assume_live: |service| {
        if text(service, "/spec/type") != "ExternalName" {
            set_default(service, "/spec", "clusterIP", ALLOCATED.into());
        }
    },
    related: |live, manifest| match new_addresses(manifest, live).as_slice() {
        [] => Vec::new(),
        _ => vec![Query::all("v1", KIND, None), Query::all("v1", KIND, namespace(live))],
    },
    quota_usage: |service, resource| match resource {
        "services.loadbalancers" => Some(Quantity::count(usize::from(service["spec"]["type"] == "LoadBalancer"))),
        "services.nodeports" => {
            let takes = |port: &&Value| allocates_node_ports(service) || port["nodePort"].is_u64();
            Some(Quantity::count(items(service, "/spec/ports").iter().filter(takes).count()))
        }
        _ => None,
    },
    selectors: &["spec.selector"],
    selector_style: Style::MAP,
    // Nothing could adopt its endpoints.
    propagation: |_| Propagation::Background,
    hazards,
    ..Kind::PLAIN
}];

fn addresses(service: &Value) -> Vec<&str> {
    let all = [&service["spec"]["clusterIP"]].into_iter().chain(items(service, "/spec/clusterIPs"));
    all.filter_map(Value::as_str).filter(|address| !["", "None"].contains(address)).collect()
}

pub(crate) fn new_addresses<'a>(service: &'a Value, live: &Value) -> Vec<&'a str> {
    addresses(service).into_iter().filter(|address| !addresses(live).contains(address)).collect()
}

/// An address that the manifest asks for anew, and the one of `services` that has it.
pub(crate) fn taken_address<'a>(
    manifest: &'a Value,
    live: &Value,
    services: impl IntoIterator<Item = impl Borrow<Value>>,
) -> Option<(&'a str, ObjectId)> {
    let wanted = new_addresses(manifest, live);
    services.into_iter().take_while(|_| !wanted.is_empty()).find_map(|other| {
        let taken = wanted.iter().find(|address| addresses(other.borrow()).contains(address))?;
        Some((*taken, ObjectId::of(other.borrow())))
    })
}

/// Each node port that a Service names, and where.
pub(crate) fn node_ports(service: &Value) -> Vec<(FieldPath, u64)> {
    let spec = FieldPath::of(&["spec"]);
    let places = (0..items(service, "/spec/ports").len()).map(|index| spec.key("ports").index(index).key("nodePort"));
    let numbered = |place: FieldPath| Some((place.clone(), place.get(service)?.as_u64().filter(|port| *port != 0)?));
    places.chain([spec.key("healthCheckNodePort")]).filter_map(numbered).collect()
}

fn port_numbers(service: &Value) -> Vec<u64> {
    node_ports(service).into_iter().map(|(_, port)| port).collect()
}

/// The node ports that the manifest names and the live Service does not have.
pub(crate) fn new_node_ports(manifest: &Value, live: &Value) -> Vec<(FieldPath, u64)> {
    let held = port_numbers(live);
    node_ports(manifest).into_iter().filter(|(_, port)| !held.contains(port)).collect()
}

/// The node ports that the live Service gives up when the manifest is applied.
pub(crate) fn freed_node_ports(manifest: &Value, live: &Value) -> Vec<u64> {
    let mut next = manifest.clone();
    keep_node_ports(&mut next, live);
    new_node_ports(live, &next).into_iter().map(|(_, port)| port).collect()
}

fn allocates_node_ports(service: &Value) -> bool {
    let spec = &service["spec"];
    spec["type"] == "NodePort" || (spec["type"] == "LoadBalancer" && spec["allocateLoadBalancerNodePorts"] != false)
}

/// Where a port is, if that is outside the default range.
pub(crate) fn outside_usual_range(port: u64) -> Option<String> {
    let (low, high) = USUAL_NODE_PORTS.into_inner();
    (!USUAL_NODE_PORTS.contains(&port)).then(|| format!("outside the usual range, {low} to {high}"))
}

/// The object as it can be dry-run while `holder` still has its node ports.
pub(crate) fn without_ports_of(object: &Value, holder: &Value) -> Value {
    let (mut trial, held) = (object.clone(), port_numbers(holder));
    if Family::of(object) == Family::Service {
        for (path, _) in node_ports(object).iter().filter(|(_, port)| held.contains(port)) {
            path.remove(&mut trial);
        }
    }
    trial
}

/// Gives a new spec the old one's addresses, unless it has its own or no use for them. Returns whether it did.
pub(crate) fn keep_addresses(spec: &mut Value, old: &Value) -> bool {
    let chosen = !text(spec, "/clusterIP").is_empty() || !items(spec, "/clusterIPs").is_empty();
    if chosen || spec["type"] == "ExternalName" || ["", "None"].contains(&text(old, "/clusterIP")) {
        return false;
    }
    let families = if text(spec, "/ipFamilyPolicy").ends_with("DualStack") { 2 } else { 1 };
    spec["clusterIP"] = old["clusterIP"].clone();
    spec["clusterIPs"] = items(old, "/clusterIPs").iter().take(families).cloned().collect();
    true
}

/// The same for the node ports that a new Service leaves to the server.
pub(crate) fn keep_node_ports(service: &mut Value, old: &Value) {
    let balanced = service["spec"]["type"] == "LoadBalancer";

    let chosen = node_ports(service);
    let keep = |service: &mut Value, place: FieldPath, port: &Value| {
        let free = |port: u64| chosen.iter().all(|(at, taken)| *at != place && *taken != port);
        if port.as_u64().is_some_and(free) {
            place.put(service, Some(port.clone()));
        }
    };
    if allocates_node_ports(service) {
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

/// Mirrors `patchAllocatedValues`, `normalizeClusterIPs` and `dropTypeDependentFields`.
fn update(new: &mut Value, old: &Value) {
    const ADDRESSING: [&str; 4] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];
    let kind = text(new, "/spec/type").to_owned();
    let checks_health = kind == "LoadBalancer" && text(new, "/spec/externalTrafficPolicy") == "Local";
    let mut void = Vec::new();
    for (applies, keys) in [(kind != "ExternalName", &ADDRESSING[..]), (checks_health, &["healthCheckNodePort"])] {
        if applies { carry_spec(new, old, keys) } else { void.extend(keys) }
    }
    if kind != "LoadBalancer" {
        void.extend(["loadBalancerClass", "allocateLoadBalancerNodePorts"]);
    }
    let Some(spec) = new.get_mut("spec").and_then(Value::as_object_mut) else { return };
    spec.retain(|key, value| !(void.contains(&key.as_str()) && old["spec"][key] == *value));
    if kind == "ClusterIP" || kind == "ExternalName" {
        let allocated =
            |port: &Value| items(old, "/spec/ports").iter().any(|old_port| old_port["nodePort"] == port["nodePort"]);
        if items(new, "/spec/ports").iter().all(|port| port["nodePort"].is_null() || allocated(port)) {
            items_mut(new, "/spec/ports").for_each(|port| drop(FieldPath::of(&["nodePort"]).remove(port)));
        }
    }
}

/// A Service that stays headless still leads to its pods, and nothing is lost, so the upgrade is not stopped for it.
fn warnings(live: &Value, manifest: &Value) -> Vec<String> {
    let stays_headless = text(live, "/spec/clusterIP") == "None"
        && text(manifest, "/spec/clusterIP").is_empty()
        && ["", "ClusterIP"].contains(&text(manifest, "/spec/type"));
    Vec::from_iter(stays_headless.then(|| {
        String::from(
            "spec.clusterIP: the Service stays headless, although the manifest does not ask for that; to give it an \
             address, delete it and apply again",
        )
    }))
}

fn hazards(deletion: &mut Assessor) -> Read {
    let (service, successor) = (deletion.object, deletion.successor);
    check_allocations(deletion)?;
    match addresses(service).first() {
        Some(own) if addresses(successor).contains(own) => deletion.note(format!("It keeps the address {own}.")),
        Some(own) => deletion.note(format!("It gives up the address {own}; clients must look its name up again.")),
        None => {}
    }
    let (kept, lost): (Vec<_>, Vec<_>) =
        port_numbers(service).into_iter().partition(|port| port_numbers(successor).contains(port));
    for (verb, ports) in [("keeps", kept), ("gives up", lost)].iter().filter(|(_, ports)| !ports.is_empty()) {
        deletion.note(format!("It {verb} node port {}.", Vec::from_iter(ports.iter().map(u64::to_string)).join(", ")));
    }
    deletion.note(match text(service, "/spec/type") {
        "LoadBalancer" => "Its load balancer is deleted, and a new one may get another external address.",
        _ => "It takes no connections for a moment.",
    });
    Ok(())
}

/// Whether the successor can have the addresses and node ports that it asks for.
fn check_allocations(deletion: &mut Assessor) -> Read {
    let (service, successor) = (deletion.object, deletion.successor);
    let moves = !new_addresses(successor, service).is_empty();
    let ports = new_node_ports(successor, service).into_iter().filter(|_| !deletion.by(Deleter::Restore));
    let unusual = Vec::from_iter(ports.filter_map(|(_, port)| Some((port, outside_usual_range(port)?))));
    if !moves && unusual.is_empty() {
        return Ok(());
    }
    let services = match deletion.reader().list("v1", KIND, None)? {
        List::Known(all) => Some(all),
        List::Unknown(why) => {
            if moves {
                deletion.add(Severity::Risk, format!("Its new address may be another Service's: {why}."));
            }
            deletion.list(KIND, namespace(service))?
        }
    };
    let Some(services) = services else { return Ok(()) };
    if let Some((address, holder)) = taken_address(successor, service, services.iter()) {
        deletion.add(Severity::Obstacle, format!("The address {address} belongs to {holder}."));
    }
    // The range has no gaps, so a port between two that are in use is within it.
    let used = Vec::from_iter(services.iter().flat_map(port_numbers));
    let is_between = |port: &u64| used.iter().any(|low| low <= port) && used.iter().any(|high| high >= port);
    for (port, outside) in unusual.iter().filter(|(port, _)| !is_between(port)) {
        deletion.add(Severity::Risk, format!("Node port {port} is {outside}."));
    }
    Ok(())
}
