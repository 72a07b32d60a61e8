//! What an applier may prune where no record or file tells what it last applied. The live objects' marks tell.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::judge::Rendered;
use crate::kinds::{claim, pod, stateful_set, volume};
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::model::lookup::{List, Query, ServerError};
use crate::model::object::{DEFINITION_KIND, ObjectId, controller_of, owner_id, owner_references, text};
use crate::model::pruner::{MARKS, Pruner};
use crate::policy::Settings;
use crate::policy::options::Host;

/// The kinds that hold data, each with whether it has a namespace. Any other holds data only as an owner of these.
const HOLDERS: [(&str, &str, bool); 5] = [
    ("v1", claim::KIND, true),
    ("apps/v1", stateful_set::KIND, true),
    ("v1", volume::KIND, false),
    ("v1", "Namespace", false),
    ("apiextensions.k8s.io/v1", DEFINITION_KIND, false),
];
/// How far owner references are followed up from a claim.
const MAX_GENERATIONS: usize = 4;

#[derive(Default)]
pub(crate) struct Inventory {
    /// The objects that share a pruner with the manifests' own, and that the manifests lack.
    pub(crate) unrendered: Vec<ObjectId>,
    /// Why there may be claims among them that were not seen.
    pub(crate) unknown: Option<String>,
}

/// `rendered` has every object of the stream, hooks too.
pub(in crate::judge) fn take(
    rendered: &[&Rendered],
    live: &mut Live,
    settings: &Settings,
    server: Option<&dyn Server>,
) -> Result<Inventory, ServerError> {
    let mut inventory = Inventory::default();
    let is_told = settings.release.is_some() || settings.previous.is_some() || live.origin == Origin::Render;
    // A transformer does not see final names, and a recreation deletes only what it replaces.
    if is_told || !settings.may_prune() || settings.plans || !matches!(settings.host, Host::Pipe | Host::Kpt) {
        return Ok(inventory);
    }
    let marked = rendered.iter().filter_map(|object| live.get_if_it_holds(&object.id, &MARKS));
    let pruners = BTreeSet::from_iter(marked.filter_map(|object| Pruner::of(&object)));
    if pruners.is_empty() {
        return Ok(inventory);
    }
    if let Some(server) = server {
        let namespaces = BTreeSet::from_iter(rendered.iter().filter_map(|object| object.id.namespace.as_deref()));
        inventory.unknown = look_up_holders(&pruners, &namespaces, live, server)?;
    }
    let in_stream = HashSet::<_>::from_iter(rendered.iter().map(|object| &object.id));
    for id in live.ids().filter(|id| !in_stream.contains(id)) {
        let Some(object) = live.get_if_it_holds(id, &MARKS) else { continue };
        // A controller copies its own marks to what it makes.
        if is_member(&object, &pruners) && controller_of(&object).is_none() {
            inventory.unrendered.push(id.clone());
        }
    }
    Ok(inventory)
}

fn is_member(object: &Value, pruners: &BTreeSet<Pruner>) -> bool {
    Pruner::of(object).is_some_and(|pruner| pruners.contains(&pruner))
}

/// Adds the pruners' objects that can hold data to `live`. Gives the reason if a namespace's claims are not known.
fn look_up_holders(
    pruners: &BTreeSet<Pruner>,
    namespaces: &BTreeSet<&str>,
    live: &mut Live,
    server: &dyn Server,
) -> Result<Option<String>, ServerError> {
    let (mut holders, mut unknown) = (Vec::new(), None);
    for (api_version, kind, is_namespaced) in HOLDERS {
        match server.list_metadata(api_version, kind, None)? {
            List::Known(all) => holders.extend_from_slice(&all),
            // Whoever may not list a kind across the cluster is taken not to prune it there.
            List::Unknown(_) if !is_namespaced => {}
            List::Unknown(_) => {
                for namespace in namespaces {
                    match server.list_metadata(api_version, kind, Some(namespace))? {
                        List::Known(all) => holders.extend_from_slice(&all),
                        List::Unknown(why) => unknown = unknown.or(Some(why)),
                    }
                }
            }
        }
    }
    let members = holders.iter().filter(|holder| is_member(holder, pruners));
    let queries = members.filter_map(|member| Query::related(text(member, "/apiVersion"), ObjectId::of(member)));
    server.look_up(&Vec::from_iter(queries), live)?;

    holders.retain(|holder| namespaces.contains(text(holder, "/metadata/namespace")));
    for _ in 0..MAX_GENERATIONS {
        let owners = BTreeSet::from_iter(holders.iter().flat_map(owners_of));
        let queries = owners.iter().filter_map(|(api_version, id)| Query::related(api_version, id.clone()));
        server.look_up(&Vec::from_iter(queries), live)?;
        holders = owners.into_iter().filter_map(|(_, id)| live.get(&live.locate(id, "")).present()).collect();
    }
    Ok(unknown)
}

/// A pod owns only the claims of its ephemeral volumes.
fn owners_of(object: &Value) -> Vec<(String, ObjectId)> {
    let references = owner_references(object).iter().filter(|reference| reference["kind"] != pod::KIND);
    references.map(|reference| (text(reference, "/apiVersion").to_owned(), owner_id(reference, object))).collect()
}
