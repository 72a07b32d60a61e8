//! Puts `--consent` on the live objects that Helm is about to delete, so that a gate lets them go.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::command_line::Invocation;
use super::request;
use super::wrapper::helm_version;
use crate::cluster::Cluster;
use crate::cluster::api::ApiServer;
use crate::kinds::claim;
use crate::model::consent;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, name, namespace, uid};
use crate::model::outcome::{Action, DeleteCause, Outcome, Removed};
use crate::plan::handover::is_owned_by;
use crate::plan::patch_of;
use crate::run::GivenFlags;
use crate::session::{self, Session};

/// A StatefulSet's claims go some time after Helm has ended, and a killed run takes nothing back.
const LASTS: Duration = Duration::from_secs(3600);

/// Gives each object that has got it, with nothing but its names. A failure stops nothing: there may be no gate, and
/// one that refuses tells the command.
pub(super) fn give(session: &Session, outcome: &Outcome) -> Vec<Value> {
    let Some(cluster) = session.cluster() else { return Vec::new() };
    session.restart_clock();
    let end = Timestamp::now() + LASTS;
    let lost = outcome.removed.iter().filter(|removed| is_lost(removed));
    let objects = lost.flat_map(|removed| with_its_claims(cluster, removed));
    let marked = objects.filter(|object| annotate(cluster, object, Some(consent::until(object, end))));
    marked.map(|object| names_of(&object)).collect()
}

/// For a Helm that has failed. What is left ends by itself.
pub(super) fn take_back(invocation: &Invocation, marked: &[Value]) {
    let open = || -> Result<Session> {
        let operators = session::read_request(&GivenFlags::default())?;
        request::open(request::of(operators, helm_version()?, invocation), invocation)
    };
    if !marked.is_empty()
        && let Ok(session) = open()
        && let Some(cluster) = session.cluster()
    {
        for object in marked {
            annotate(cluster, object, None);
        }
    }
}

/// Runs Helm with the consent in place, and gives its status.
pub(super) fn around(
    session: &Session,
    outcome: &Outcome,
    invocation: &Invocation,
    run_helm: impl FnOnce() -> Result<u8>,
) -> Result<u8> {
    let marked = if invocation.writes { give(session, outcome) } else { Vec::new() };
    let status = run_helm();
    if !matches!(status, Ok(0)) {
        take_back(invocation, &marked);
    }
    status
}

/// Whether its data goes by consent when Helm succeeds.
fn is_lost(removed: &Removed) -> bool {
    removed.holds.is_some() && removed.action == Action::None && !removed.moves && removed.cause != DeleteCause::Adopted
}

/// The garbage collector deletes the claims that an object owns only once that object has gone.
fn with_its_claims(cluster: &Cluster, removed: &Removed) -> Vec<Value> {
    let Some(object) = cluster.get(&removed.api_version, &removed.id).ok().and_then(|found| found.present()) else {
        return Vec::new();
    };
    let mut all = Vec::new();
    if !removed.id.is("", claim::KIND)
        && let Some(Ok(List::Known(claims))) =
            namespace(&object).map(|home| cluster.list("v1", claim::KIND, Some(home)))
    {
        all.extend(claims.iter().filter(|claim| is_owned_by(claim, &object)).cloned());
    }
    all.push(object);
    all
}

fn annotate(cluster: &Cluster, object: &Value, value: Option<String>) -> bool {
    let write = patch_of(object, json!({"metadata": {"annotations": {consent::ANNOTATION: value}}}));
    let is_written = matches!(ApiServer::write(cluster, &write), Ok(Ok(_)));
    log::debug!("{}: whether its consent was written: {is_written}", ObjectId::of(object));
    is_written
}

fn names_of(object: &Value) -> Value {
    let metadata = json!({"name": name(object), "namespace": namespace(object), "uid": uid(object)});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
}
