//! What an Application has applied and may prune, and what goes with one that is deleted.

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::application::{API_VERSION, Application};
use super::request;
use crate::host::gitops::{find_live, removals};
use crate::live::reader::Cached;
use crate::manifest::Manifest;
use crate::model::gitops;
use crate::model::lookup::{List, Lookup, Query, Reader};
use crate::model::object::{ObjectId, owner_id, owner_references};
use crate::model::outcome::{Outcome, Removed};
use crate::run::Request;
use crate::session::Session;

/// What tells of the time before the change, beside the cluster.
pub(super) trait Earlier {
    /// What an Application or an ApplicationSet gave then. None if nothing tells, or if it did not exist.
    fn manifests(&self, id: &ObjectId) -> Result<Option<Vec<Manifest>>>;
    /// Why its objects cannot be looked at, if they cannot.
    fn obstacle(&self, application: &Application) -> Option<String>;
    /// Whether its objects are another run's to judge.
    fn is_left_out(&self, application: &Application) -> bool;
}

/// The Application or the ApplicationSet as it is in the cluster, or in the file of live state.
pub(super) fn find(id: &ObjectId, session: &Session) -> Lookup {
    if id.name.is_empty() { Lookup::Absent } else { find_live(API_VERSION, id, &session.fork()) }
}

/// Gives the session what was last applied, and returns its request. Where no `live` Application tells that, the
/// objects' tracking marks do.
pub(super) fn recall(
    live: Option<&Application>,
    earlier: &[Manifest],
    next: &[Manifest],
    session: &mut Session,
) -> Request {
    let mut request = session.request().clone();
    let namespace = session.namespace();
    let mut applied = Vec::from_iter(earlier.iter().map(|manifest| manifest.value.clone()));
    if !session.compares_renders() {
        match live {
            Some(live) => applied = live.inventory(),
            None => request.input.lacks_inventory = true,
        }
        // For the others, the live object tells more.
        let locate = |object: &Value| session.live.locate(ObjectId::of(object), &namespace);
        let kept = HashSet::<_>::from_iter(next.iter().map(|manifest| locate(&manifest.value)));
        applied.retain(|object| !kept.contains(&locate(object)));
    }
    for object in applied.iter().filter(|object| !gitops::is_passing_hook(object)) {
        session.live.add_previous(object, &namespace);
    }
    request
}

/// Adds what is deleted with each Application and ApplicationSet that the outcome removes. `session` gave the outcome,
/// and `blank` is aimed at nothing.
pub(super) fn follow(outcome: &mut Outcome, session: &Session, blank: &Session, earlier: &impl Earlier) -> Result<()> {
    removals::follow(outcome, session, |id, object| {
        ensure!(object["spec"].is_object(), "it cannot be read");
        let application = Application { id: id.clone(), object: object.clone() };
        if gitops::is_application_set(id) {
            return drop_generated(id, &[], blank, earlier).map(Some);
        }
        if !application.cascades() || earlier.is_left_out(&application) {
            return Ok(None);
        }
        if let Some(why) = earlier.obstacle(&application) {
            return Err(anyhow!(why));
        }
        let mut session = blank.fork().serving(request::of_cascade(blank.request(), &application));
        let live = Some(&application).filter(|live| live.object["status"]["resources"].is_array());
        let manifests = if live.is_none() { earlier.manifests(id)? } else { None };
        let request = recall(live, &manifests.unwrap_or_default(), &[], &mut session);
        Ok(Some((session.check_for(&request, &[])?, session)))
    })
}

/// An outcome that removes each Application which a set has generated, and which is not among `kept`.
pub(super) fn drop_generated(
    set: &ObjectId,
    kept: &[Manifest],
    blank: &Session,
    earlier: &impl Earlier,
) -> Result<(Outcome, Session)> {
    let mut session = blank.fork();
    let is_its = |object: &&Value| owner_references(object).iter().any(|owner| owner_id(owner, object) == *set);
    let namespace = set.namespace.as_deref().unwrap_or_default();
    session.look_up(&[Query::all(API_VERSION, "Application", Some(namespace))])?;
    let generated = match Cached::new(&session.live, None).list(API_VERSION, "Application", Some(namespace))? {
        List::Known(all) if all.iter().any(|object| is_its(&object)) => all.iter().filter(is_its).cloned().collect(),
        listed => {
            let rendered = earlier.manifests(set)?;
            if let (List::Unknown(why), None, false) = (listed, &rendered, session.is_offline()) {
                return Err(anyhow!("its Applications cannot be listed: {why}"));
            }
            Vec::from_iter(rendered.unwrap_or_default().into_iter().map(|manifest| manifest.value))
        }
    };
    let mut outcome = Outcome::default();
    for application in &generated {
        let id = ObjectId::of(application);
        if kept.iter().all(|manifest| ObjectId::of(&manifest.value) != id) {
            session.live.add_previous(application, namespace);
            outcome.removed.push(Removed::dropped(API_VERSION, id));
        }
    }
    Ok((outcome, session))
}
