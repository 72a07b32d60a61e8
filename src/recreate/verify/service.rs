//! A Service's addresses and node ports, which a dry run does not allocate and so cannot vouch for.

use anyhow::Result;
use serde_json::Value;

use super::{Review, Scene};
use crate::object::{ObjectId, items, text};
use crate::recreate::api::{namespace, uid};
use crate::service::{USUAL_NODE_PORTS, node_ports};

pub(super) fn check(scene: &Scene, review: &mut Review) -> Result<()> {
    let (current, next) = (&scene.swap.current, &scene.swap.next.body);
    let (had, wanted) = (addresses(current), addresses(next));
    let (held, asked) = (ports(current), ports(next));
    let new_address = wanted.iter().any(|address| !had.contains(address));
    let unusual: Vec<_> =
        asked.iter().filter(|port| !held.contains(port) && !USUAL_NODE_PORTS.contains(port)).collect();

    if new_address || !unusual.is_empty() {
        let everywhere = scene.api.list("v1", "Service", None)?;
        if everywhere.is_none() && new_address {
            review.risk(scene, "This user may not list all Services, so its new address may be another's.");
        }
        let services = everywhere.map_or_else(|| scene.api.all("Service", namespace(current)), Ok)?;
        for other in services.iter().filter(|other| uid(other) != uid(current)) {
            if let Some(address) = addresses(other).iter().find(|address| wanted.contains(address)) {
                review.refuse(format!("The address {address} belongs to {}.", ObjectId::of(other)));
            }
        }
        // The range has no gaps, so a port between two that are in use is within it.
        let used: Vec<_> = services.iter().flat_map(ports).collect();
        let is_between = |port: &u64| used.iter().any(|low| low <= port) && used.iter().any(|high| high >= port);
        for port in unusual.into_iter().filter(|port| !is_between(port) && !scene.swap.restores) {
            let (low, high) = USUAL_NODE_PORTS.into_inner();
            review.risk(scene, &format!("Node port {port} is outside the usual range, {low} to {high}."));
        }
    }

    match had.first() {
        Some(address) if wanted.contains(address) => review.note(format!("It keeps the address {address}.")),
        Some(address) => {
            review.note(format!("It gives up the address {address}; clients must look its name up again."))
        }
        None => {}
    }
    let (kept, lost): (Vec<_>, Vec<_>) = held.iter().partition(|port| asked.contains(port));
    for (verb, ports) in [("keeps", kept), ("gives up", lost)].iter().filter(|(_, ports)| !ports.is_empty()) {
        let numbers: Vec<_> = ports.iter().map(u64::to_string).collect();
        review.note(format!("It {verb} node port {}.", numbers.join(", ")));
    }
    review.note(match text(current, "/spec/type") {
        "LoadBalancer" => "Its load balancer is deleted, and a new one may get another external address.",
        _ => "It takes no connections for a moment.",
    });
    Ok(())
}

fn addresses(service: &Value) -> Vec<&str> {
    let all = [&service["spec"]["clusterIP"]].into_iter().chain(items(service, "/spec/clusterIPs"));
    all.filter_map(Value::as_str).filter(|address| !["", "None"].contains(address)).collect()
}

fn ports(service: &Value) -> Vec<u64> {
    node_ports(service).into_iter().map(|(_, port)| port).collect()
}
