//! Objects that each pass alone, and fail together.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{Basis, Category, Judgement, Problem, Rendered, Upgrade};
use crate::kinds::{Family, Kind, quota, service};
use crate::live::Origin;
use crate::model::lookup::{List, Query, Reader, ServerError};
use crate::model::object::{ObjectId, name};
use crate::model::parallel;
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;
use crate::model::remedy::{Goal, Means};

/// The objects that can take up more of a quota than they do, in the applier's order, each with its judgement's place.
fn consumers<'a>(upgrade: &Upgrade<'a>, judgements: &[Judgement]) -> Vec<(usize, &'a Rendered<'a>)> {
    let can_grow = |object: &Rendered| matches!(Kind::for_id(&object.id).family, Family::Claim | Family::Service);
    let consumes = |(at, own): &(usize, &Rendered)| {
        let is_first = upgrade.rendered(&own.id).is_some_and(|first| first.index == own.index);
        is_first && own.id.namespace.is_some() && !own.skipped && (!judgements[*at].exists || can_grow(own))
    };
    let mut all = Vec::from_iter(upgrade.objects.iter().enumerate().filter(consumes));
    all.sort_by_key(|(_, object)| upgrade.position(object));
    all
}

/// The quotas of each namespace where more than one object is created or grows, or the stream has a quota.
pub(crate) fn queries(upgrade: &Upgrade, judgements: &[Judgement]) -> BTreeSet<Query> {
    let grows = |object: &Rendered| {
        let Some(live) = upgrade.live.get(&object.id).present() else { return true };
        let resources = ["requests.storage", "services.loadbalancers", "services.nodeports"];
        resources.iter().any(|resource| quota::usage(object.manifest, resource) > quota::usage(&live, resource))
    };
    let quotas = upgrade.objects.iter().filter(|object| object.id.is("", quota::KIND));
    let mut seen = BTreeSet::from_iter(quotas.map(|quota| &quota.id.namespace));
    let consumers = consumers(upgrade, judgements);
    let growing = parallel::map(&consumers, |(_, consumer)| grows(consumer).then_some(*consumer));
    let crowded = growing.into_iter().flatten().filter(|consumer| !seen.insert(&consumer.id.namespace));
    crowded.map(|consumer| Query::all("v1", quota::KIND, consumer.id.namespace.as_deref())).collect()
}

/// Adds a problem to each object that an earlier one leaves no room for. `quotas` are those of [`queries`]. Returns a
/// note for each that is not known.
pub(crate) fn judge(
    upgrade: &Upgrade,
    judgements: &mut [Judgement],
    quotas: &BTreeSet<Query>,
    reader: &dyn Reader,
) -> Result<Vec<String>, ServerError> {
    let consumers = consumers(upgrade, judgements);
    share_allocations(upgrade, &consumers, judgements);
    let mut notes = Vec::new();
    for query in quotas {
        let Query::All { api_version, kind, namespace } = query else { continue };
        let near =
            Vec::from_iter(consumers.iter().filter(|(_, consumer)| consumer.id.namespace == *namespace).copied());
        match reader.list(api_version, kind, namespace.as_deref())? {
            List::Known(all) => all.iter().for_each(|quota| fill(upgrade, quota, &near, judgements)),
            // No other source claims to know what admission would say.
            List::Unknown(why) if upgrade.live.origin == Origin::Cluster => {
                notes.push(format!("Whether the new objects together fit a quota is not known: {why}."));
            }
            List::Unknown(_) => {}
        }
    }
    Ok(notes)
}

/// Two Services that ask for one node port, or one address.
fn share_allocations(upgrade: &Upgrade, consumers: &[(usize, &Rendered)], judgements: &mut [Judgement]) {
    let mut holders = HashMap::new();
    for (at, own) in consumers.iter().filter(|(_, consumer)| Kind::for_id(&consumer.id).family == Family::Service) {
        let Ok(live) = upgrade.live_object(&own.id) else { continue };
        let ports = service::new_node_ports(own.manifest, &live).into_iter();
        let ports = ports.map(|(path, port)| ("node-port-taken", path, port.to_string()));
        let addresses = service::new_addresses(own.manifest, &live).into_iter();
        let addresses =
            addresses.map(|address| ("address-taken", FieldPath::of(&["spec", "clusterIP"]), address.to_owned()));
        for (rule, path, value) in ports.chain(addresses) {
            let holder = *holders.entry(value).or_insert(&own.id);
            if *holder != own.id
                && let Ok(request) = upgrade.request(own, own.manifest)
            {
                let reason = format!("{holder} asks for the same, and is applied first.");
                let problem = request.problem(Category::Invalid, rule, &path, reason);
                judgements[*at].problems.push(problem.by(Basis::Allocation).outlasts_dry_run());
            }
        }
    }
}

/// Counts the objects against a quota, as it will be when each is applied. What they free comes back only later.
fn fill(upgrade: &Upgrade, live: &Value, consumers: &[(usize, &Rendered)], judgements: &mut [Judgement]) {
    let home = consumers.first().and_then(|(_, consumer)| consumer.id.namespace.as_deref());
    let next = upgrade.rendered(&ObjectId::new("", quota::KIND, home, name(live)));
    let mut taken = HashMap::new();
    for (at, own) in consumers {
        let quota = next.filter(|next| upgrade.comes_first(next, own)).map_or(live, |next| next.manifest);
        let found = &mut judgements[*at];
        let Ok(old) = upgrade.live_object(&own.id) else { continue };
        if quota::is_scoped(quota) || found.verdict().is_refused() {
            continue;
        }
        for (resource, limit) in quota::limits(quota) {
            let more = quota::usage(own.manifest, resource).0 - quota::usage(&old, resource).0;
            let Some(used) = quota::used(live, resource) else { continue };
            if more <= 0 {
                continue;
            }
            let total = taken.entry(resource).or_insert(used.0);
            *total = total.saturating_add(more);
            if *total > limit.0 {
                let reason = format!(
                    "ResourceQuota {} has no room for it after the objects before it: {resource} would be {}, and is \
                     limited to {limit}.",
                    name(live),
                    Quantity(*total)
                );
                let problem = Problem::of_object(Category::Blocked, "quota", reason).outlasts_dry_run();
                found.problems.push(problem.with_remedy(Goal::MakeRoom, Means::RaiseQuota));
            }
        }
    }
}
