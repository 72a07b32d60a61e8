//! Works out what a run needs to know of the cluster, in as few rounds as it can.

use std::collections::BTreeSet;

use super::rendered::{self, Rendered};
use super::{CheckError, Upgrade, unresolved};
use crate::applier::Method;
use crate::kinds::Kind;
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::helm;
use crate::model::lookup::Query;
use crate::model::object::{LAST_APPLIED, ObjectId, annotation, is_terminating};
use crate::policy::Settings;
use crate::policy::options::Applier;
use crate::schema::Shape;

/// The objects to judge, each with its final namespace, after looking them up.
pub(crate) fn objects<'a>(
    manifests: &'a [Manifest],
    live: &mut Live,
    settings: &Settings,
    server: Option<&dyn Server>,
) -> Result<Vec<Rendered<'a>>, CheckError> {
    let mut objects = rendered::read(manifests, settings)?;
    let namespace = settings.namespace.clone().or(live.namespace.clone()).unwrap_or_else(|| "default".to_owned());
    live.version = live.version.or(settings.kube_version);
    for definition in objects.iter().filter(|rendered| rendered.id.is_definition()).map(|rendered| rendered.manifest) {
        live.add_scope(definition);
    }
    let locate = |objects: &mut [Rendered], live: &Live| {
        objects.iter_mut().for_each(|rendered| rendered.id = live.locate(std::mem::take(&mut rendered.id), &namespace));
    };
    locate(&mut objects, live);
    let named =
        |rendered: &&Rendered| !rendered.id.name.is_empty() && unresolved::in_name(rendered, settings).is_none();
    if let Some(server) = server.filter(|_| !objects.is_empty()) {
        let wanted =
            |rendered: &Rendered| Query::Object { api_version: rendered.api_version.into(), id: rendered.id.clone() };
        let namespaces: BTreeSet<_> = objects.iter().filter(named).filter_map(|s| s.id.namespace.as_deref()).collect();
        let mut queries: Vec<_> = objects.iter().filter(named).map(wanted).collect();
        queries.extend(
            namespaces.into_iter().filter_map(|name| Query::related("v1", ObjectId::new("", "Namespace", None, name))),
        );
        queries.extend(settings.release.clone().map(Query::Release));
        server.look_up(&queries, live)?;
        locate(&mut objects, live);

        if settings.release.is_none() && settings.applier.is_none_or(Applier::is_helm) {
            let releases = objects.iter().filter_map(|rendered| live.client_side_release(&rendered.id));
            let queries: BTreeSet<_> = releases.map(Query::Release).collect();
            if !queries.is_empty() {
                server.look_up(&Vec::from_iter(queries), live)?;
            }
        }
    }
    live.locate_all(&namespace);
    if settings.applier.is_none() {
        objects.retain(|rendered| !helm::is_hook(rendered.manifest) || is_applied_plainly(rendered, live, settings));
    }
    let mut covered = objects.iter().filter(named).map(|rendered| live.covers(&rendered.id)).peekable();
    if live.origin == Origin::Snapshot && covered.peek().is_some() && !covered.any(|covered| covered) {
        return Err(CheckError::Live(format!(
            "the snapshot covers none of the objects (looked for in namespace {namespace}); take it from these manifests"
        )));
    }
    Ok(objects)
}

/// Helm replaces its hooks, but `helm template | kubectl apply` updates them like any other object.
fn is_applied_plainly(hook: &Rendered, live: &Live, settings: &Settings) -> bool {
    live.get(&hook.id).present().is_some_and(|mut object| {
        annotation(&object, LAST_APPLIED).is_some()
            || Method::of(&hook.id, Some(&mut object), Shape::Unknown, live, settings).applier == Applier::Server
    })
}

/// The other objects that bear on a problem in this one or on its way out, and are not known yet.
pub(crate) fn related(upgrade: &Upgrade, rendered: &Rendered) -> Vec<Query> {
    let Rendered { id, manifest, api_version, .. } = rendered;
    let live = upgrade.live.get(id).present();
    let mut queries = live.map(|live| (Kind::for_id(id).related)(&live, manifest)).unwrap_or_default();
    if upgrade.definitions(rendered).is_some_and(|known| known.live.as_ref().is_some_and(is_terminating)) {
        queries.push(Query::all(api_version, &id.kind, None));
    }
    queries.retain(|query| !upgrade.live.answers(query));
    queries
}
