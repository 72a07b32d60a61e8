//! Looks up what a later run without the cluster will ask for.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::judge::{CheckError, Contents, Upgrade, lookup};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::live::server::Server;
use crate::live::withheld::SnapshotKey;
use crate::manifest::Manifest;
use crate::model::lookup::Query;
use crate::resolve::{self, removal};
use crate::run::Request;

/// Looks up the live state that these manifests need, as a `Snapshot` object.
pub(crate) fn snapshot(
    manifests: &[Manifest],
    run: &Request,
    server: &dyn Server,
    include_secrets: bool,
    key: Option<SnapshotKey>,
) -> Result<Value, CheckError> {
    let mut live = Live::default();
    live.key = key;
    let contents = lookup::contents(manifests, &mut live, run, Some(server))?;
    let upgrade = Upgrade::new(&contents, &live, run);
    let mut queries =
        BTreeSet::from_iter(upgrade.objects.iter().flat_map(|rendered| lookup::related(&upgrade, rendered)));
    drop(upgrade);
    // A list across namespaces would put strangers' objects in the file.
    queries.retain(|query| !matches!(query, Query::All { namespace: None, .. }));
    server.look_up(&Vec::from_iter(queries), &mut live)?;
    record_deletions(&contents, &mut live, run, server)?;
    live.namespace.clone_from(&run.target.namespace);
    let upgrade = Upgrade::new(&contents, &live, run);
    Ok(live.to_snapshot((!include_secrets).then_some(&upgrade.redactor)))
}

/// Adds what it takes to assess what the upgrade removes and, for `--mark-for`, the replacement of any object.
fn record_deletions(
    contents: &Contents,
    live: &mut Live,
    run: &Request,
    server: &dyn Server,
) -> Result<(), CheckError> {
    let (upgrade, reader) = (Upgrade::new(contents, live, run), Cached::new(live, Some(server)));
    removal::assess(&upgrade, contents, &reader)?;
    let marked = if run.policy.mark_for.is_empty() { [].iter() } else { contents.objects.iter() };
    let existing =
        Vec::from_iter(marked.filter_map(|rendered| Some((live.get(&rendered.id).present()?, rendered.manifest))));
    resolve::recreation::assess(&upgrade, &existing, &reader)?;
    resolve::read_for_pins(&upgrade, &reader)?;
    drop(upgrade);
    reader.into_answers().record(live, |list| list.namespace.is_some() || list.kind == "StorageClass");
    Ok(())
}
