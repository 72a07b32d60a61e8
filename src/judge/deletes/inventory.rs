//! What an applier may prune where no record or file tells what it last applied. The live objects' marks tell.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::judge::Rendered;
use crate::kinds::{claim, pod, stateful_set, volume};
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::model::lookup::{List, Query, ServerError};
use crate::model::object::{DEFINITION_KIND, ObjectId, controller_of, owner_id, owner_references, text};
use crate::model::parallel;
use crate::model::pruner::{MARKS, Pruner};
use crate::run::Request;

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
    run: &Request,
    server: Option<&dyn Server>,
) -> Result<Inventory, ServerError> {
    let mut inventory = Inventory::default();
    let is_told = run.target.release.is_some() || run.policy.previous.is_some() || live.origin == Origin::Render;
    // A transformer does not see final names, and a recreation deletes only what it replaces.
    let is_needless = is_told || run.purpose.plans || run.input.may_be_renamed || run.applier.always_prunes;
    let application = run.target.application.as_ref();
    if !run.may_prune() || application.map_or(is_needless, |_| !run.input.lacks_inventory) {
        return Ok(inventory);
    }
    let named = application.filter(|id| !id.name.is_empty()).map(Pruner::of_application);
    let known = &*live;
    let pruner_of = |object: &&Rendered| Pruner::of(&known.get_if_it_holds(&object.id, &MARKS)?);
    if named.is_none() && !rendered.iter().any(|object| pruner_of(object).is_some()) {
        return Ok(inventory);
    }
    let read_pruners = || match &named {
        Some(names) => BTreeSet::from(names.clone()),
        None => BTreeSet::from_iter(parallel::map(rendered, pruner_of).into_iter().flatten()),
    };
    let pruners = match server {
        None => read_pruners(),
        Some(server) => {
            let mut namespaces =
                BTreeSet::from_iter(rendered.iter().filter_map(|object| object.id.namespace.as_deref()));
            namespaces.extend(application.and(run.target.namespace.as_deref()));
            let (pruners, listed) = parallel::beside(read_pruners, || list_holders(&namespaces, server));
            let (holders, unknown) = listed?;
            inventory.unknown = unknown;
            look_up_holders(holders, &pruners, &namespaces, live, server)?;
            pruners
        }
    };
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

/// The objects that can hold data, and the reason if a namespace's are not known.
fn list_holders(namespaces: &BTreeSet<&str>, server: &dyn Server) -> Result<(Vec<Value>, Option<String>), ServerError> {
    let (mut holders, mut hidden, mut unknown) = (Vec::new(), Vec::new(), None);
    let lists = server.list_metadata(&HOLDERS.map(|(api_version, kind, _)| (api_version, kind)), None)?;
    for ((api_version, kind, is_namespaced), list) in HOLDERS.into_iter().zip(lists) {
        match list {
            List::Known(all) => holders.extend_from_slice(&all),
            List::Unknown(_) if is_namespaced => hidden.push((api_version, kind)),
            // Whoever may not list a kind across the cluster is taken not to prune it there.
            List::Unknown(_) => {}
        }
    }
    for namespace in namespaces {
        for list in server.list_metadata(&hidden, Some(namespace))? {
            match list {
                List::Known(all) => holders.extend_from_slice(&all),
                List::Unknown(why) => unknown = unknown.or(Some(why)),
            }
        }
    }
    Ok((holders, unknown))
}

/// Adds the pruners' holders to `live`, and the owners of those in these namespaces.
fn look_up_holders(
    mut holders: Vec<Value>,
    pruners: &BTreeSet<Pruner>,
    namespaces: &BTreeSet<&str>,
    live: &mut Live,
    server: &dyn Server,
) -> Result<(), ServerError> {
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
    Ok(())
}

/// A pod owns only the claims of its ephemeral volumes.
fn owners_of(object: &Value) -> Vec<(String, ObjectId)> {
    let references = owner_references(object).iter().filter(|reference| reference["kind"] != pod::KIND);
    references.map(|reference| (text(reference, "/apiVersion").to_owned(), owner_id(reference, object))).collect()
}
