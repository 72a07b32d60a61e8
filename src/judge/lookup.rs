//! Works out what a run needs to know of the cluster, in as few rounds as it can.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::deletes::inventory::{self, Inventory};
use super::rendered::{self, ApplyPhase, Rendered};
use super::{CheckError, Upgrade, hooks, unresolved};
use crate::applier::Method;
use crate::kinds::{Family, Kind};
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::helm;
use crate::model::lookup::Query;
use crate::model::object::{LAST_APPLIED, ObjectId, annotation, is_terminating, text};
use crate::policy::Applier;
use crate::run::Request;
use crate::schema::Shape;

/// What an upgrade consists of, each object with its final namespace.
pub(crate) struct Contents<'a> {
    pub(crate) objects: Vec<Rendered<'a>>,
    /// The hooks that Helm will run.
    pub(crate) hooks: Vec<Rendered<'a>>,
    /// The CRDs that are in place by then, and that are not judged here.
    pub(crate) earlier: Vec<Rendered<'a>>,
    /// The objects of the last release that the manifests no longer have, each with its last manifest.
    pub(crate) dropped: Vec<(ObjectId, Value)>,
    /// The hooks that Helm will run and delete, even where they cannot be judged.
    pub(crate) deleted_hooks: Vec<Rendered<'a>>,
    pub(crate) inventory: Inventory,
}

/// The namespace of manifests that name none.
pub(crate) fn namespace(run: &Request, live: &Live) -> String {
    run.target.namespace.clone().or(live.namespace.clone()).unwrap_or_else(|| "default".to_owned())
}

/// Sorts the manifests, and looks up the live state of all that the upgrade touches.
pub(crate) fn contents<'a>(
    manifests: &'a [Manifest],
    live: &mut Live,
    run: &'a Request,
    server: Option<&dyn Server>,
) -> Result<Contents<'a>, CheckError> {
    let [mut objects, mut hooks] = rendered::read(manifests, run)?;
    hooks.retain(|hook| hooks::may_run(hook.manifest, run));
    let namespace = namespace(run, live);
    live.version = live.version.or(run.policy.kube_version);
    let first = |manifest| Rendered { phase: ApplyPhase::PreHook(i64::MIN), ..Rendered::new(0, manifest, None) };
    let earlier = Vec::from_iter(run.applier.applied_first.iter().map(first));
    for definition in objects.iter().chain(&earlier).filter(|rendered| rendered.id.is_definition()) {
        live.add_scope(definition.manifest);
    }
    // The releases that the live objects lead to may have more than this stream was ever meant to hold.
    let is_whole = live.origin != Origin::Snapshot || run.policy.previous.is_some();
    let given = Vec::from_iter(live.previous_ids().filter(|_| is_whole).cloned());
    let locate = |all: [&mut Vec<Rendered>; 2], live: &Live| {
        learn_kinds(all[0], live, run);
        for rendered in all.into_iter().flatten() {
            rendered.id = live.locate(std::mem::take(&mut rendered.id), &namespace);
            rendered.skipped = run.policy.skips(&rendered.id, rendered.manifest);
        }
    };
    locate([&mut objects, &mut hooks], live);
    if let Some(server) = server {
        server.look_up(&first_queries(&objects, &hooks, run), live)?;
        locate([&mut objects, &mut hooks], live);
        if run.target.release.is_none() && run.applier.method.is_none_or(Applier::is_helm) {
            let releases = objects.iter().filter_map(|rendered| live.client_side_release(&rendered.id));
            server.look_up(&Vec::from_iter(BTreeSet::from_iter(releases.map(Query::Release))), live)?;
        }
    }
    live.locate_all(&namespace);

    let last = if run.target.release.is_some() { live.previous_ids().cloned().collect() } else { given };
    let dropped = dropped(last.into_iter().map(|id| live.locate(id, &namespace)), &objects, live, run);
    if let Some(server) = server {
        let query = |(id, last): &(ObjectId, Value)| Query::related(text(last, "/apiVersion"), id.clone());
        server.look_up(&Vec::from_iter(dropped.iter().filter_map(query)), live)?;
    }
    let inventory = inventory::take(&Vec::from_iter(objects.iter().chain(&hooks)), live, run, server)?;
    if run.applier.method.is_none() {
        objects.retain(|rendered| !helm::is_hook(rendered.manifest) || is_applied_plainly(rendered, live, run));
    }
    let mut covered =
        objects.iter().filter(|object| is_sought(object, run)).map(|object| live.covers(&object.id)).peekable();
    if live.origin == Origin::Snapshot && covered.peek().is_some() && !covered.any(|covered| covered) {
        return Err(CheckError::Live(format!(
            "the snapshot covers none of the objects (looked for in namespace {namespace}); take it from these manifests"
        )));
    }
    let dropped = dropped.into_iter().map(|(id, last)| (live.locate(id, &namespace), last)).collect();
    let mut hooks = hooks::that_run(hooks, live, run);
    let deleted_hooks = hooks.iter().filter(|hook| helm::ever_deletes_hook(hook.manifest)).cloned().collect();
    if !hooks::can_be_judged(live, run) {
        hooks.clear();
    }
    Ok(Contents { objects, hooks, earlier, dropped, deleted_hooks, inventory })
}

/// Lets the policy name the stream's custom kinds as their CRDs do.
fn learn_kinds(objects: &[Rendered], live: &Live, run: &Request) {
    let names = Vec::from_iter(run.policy.kinds().filter(|kind| !kind.is_built_in()));
    if names.is_empty() {
        return;
    }
    let kinds = BTreeSet::from_iter(objects.iter().map(|object| (&object.id.group, &object.id.kind)));
    let known = Vec::from_iter(kinds.into_iter().filter_map(|(group, kind)| live.definition(group, kind)));
    let rendered = objects.iter().filter(|object| object.id.is_definition()).map(|object| object.manifest);
    for definition in known.iter().chain(rendered).chain(&*run.applier.applied_first) {
        names.iter().for_each(|name| name.learn(definition));
    }
}

/// Whether there is a live object to look for.
fn is_sought(rendered: &Rendered, run: &Request) -> bool {
    !rendered.skipped && !rendered.id.name.is_empty() && unresolved::in_name(rendered, run).is_none()
}

fn first_queries(objects: &[Rendered], hooks: &[Rendered], run: &Request) -> Vec<Query> {
    let object =
        |rendered: &Rendered| Query::Object { api_version: rendered.api_version.into(), id: rendered.id.clone() };
    let objects = objects.iter().filter(|object| is_sought(object, run));
    // A skip is no consent to what Helm deletes for a hook.
    let hooks = hooks.iter().filter(|hook| unresolved::in_name(hook, run).is_none() && !hook.id.name.is_empty());
    let namespaces = objects.clone().chain(hooks.clone()).filter_map(|rendered| rendered.id.namespace.as_deref());
    let namespaces = BTreeSet::from_iter(namespaces);
    let namespaces =
        namespaces.into_iter().map(|name| Query::related("v1", ObjectId::new("", "Namespace", None, name)));
    // Helm can run a hook that its user may not get. A custom kind's scope and definition take the stricter query.
    let hooks = hooks.map(|hook| match Kind::for_id(&hook.id).family {
        Family::Custom if run.input.is_final && !hook.skipped => Some(object(hook)),
        _ => Query::related(hook.api_version, hook.id.clone()),
    });
    let release = run.target.release.clone().map(Query::Release);
    objects.map(object).chain(hooks.chain(namespaces).flatten()).chain(release).collect()
}

fn dropped(
    last: impl Iterator<Item = ObjectId>,
    objects: &[Rendered],
    live: &Live,
    run: &Request,
) -> Vec<(ObjectId, Value)> {
    let rendered = HashSet::<_>::from_iter(objects.iter().map(|rendered| &rendered.id));
    let gone = last.filter(|id| run.may_prune() && !id.name.is_empty() && !rendered.contains(id));
    let was_applied = |last: &Value| {
        (!helm::is_hook(last) || run.target.kustomization.is_some() || run.target.application.is_some())
            && (run.target.release.is_some() || !rendered::is_local(last))
    };
    gone.filter_map(|id| live.previous(&id).filter(was_applied).map(|last| (id, last))).collect()
}

/// Helm replaces its hooks, but whatever applies the output of `helm template` may update them.
fn is_applied_plainly(hook: &Rendered, live: &Live, run: &Request) -> bool {
    live.get(&hook.id).present().is_some_and(|mut object| {
        annotation(&object, LAST_APPLIED).is_some()
            || Method::of(&hook.id, Some(&mut object), Shape::Unknown, live, run).applier == Applier::Server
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
