//! `holdfast argocd --plugin`: Argo CD runs it in a source's folder, and syncs what it prints.

mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::application::{Application, IN_CLUSTER};
use super::ignore::{self, RESPECT};
use super::inventory::{self, Earlier};
use super::request;
use super::settings::{Settings, USUAL_NAMESPACE};
use super::source::{self, Recipe, Renderers, Revision};
use crate::console;
use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::tree::{Tree, View, normal};
use crate::manifest::Manifest;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, items, merge, text};
use crate::model::outcome::Outcome;
use crate::policy::{Marker, Policy};
use crate::render::kustomize;
use crate::report::Rerun;
use crate::run::{GivenFlags, Request};
use crate::session::{self, Session, StandIn};

pub(super) use settings::PluginSettings;

/// A plugin knows only the cluster, and only one of them.
struct OneCluster<'a>(&'a str);

impl Earlier for OneCluster<'_> {
    fn manifests(&self, _: &ObjectId) -> Result<Option<Vec<Manifest>>> {
        Ok(None)
    }

    fn obstacle(&self, application: &Application) -> Option<String> {
        (application.destination() != self.0)
            .then(|| format!("it applies to the cluster {}", application.destination()))
    }

    fn is_left_out(&self, _: &Application) -> bool {
        false
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

pub(super) fn run(given: &GivenFlags) -> Result<u8> {
    let instance = variable("ARGOCD_APP_NAME");
    ensure!(!instance.is_empty(), "--plugin is for Argo CD to run, which sets ARGOCD_APP_NAME");
    let stated = PluginSettings::stated_in_environment();
    let own = PluginSettings::of_source(&stated).context("the plugin has its own name")?;
    let (top, folder) = top_and_folder()?;
    let tree = Arc::new(Tree::copy(&top, View::Clone)?);
    let sidecars = session::read_request(given)?;
    let keys = own.keys(&tree, &folder)?;
    let rules = [keys.rules.clone(), sidecars.policy.rules.clone()].concat();
    let keys = Policy { rules, ..keys.flags_over(sidecars.policy) };
    let mut command = request::of_command(Request::new(given.clone(), keys)).advising();
    command.policy.mark_for = vec![Marker::Argocd];

    let home = open(command.clone())?;
    let (id, live) = find_application(&instance, &home)?;
    let argocd = if instance.contains('_') { USUAL_NAMESPACE } else { id.namespace.as_deref().unwrap_or_default() };
    let settings = Settings::read(argocd, None, &home);
    let application = as_rendered(id, live.as_ref(), json!({"path": Path::new(".").join(&folder), "plugin": stated}));
    let blank = open_destination(&application, own.get("CONTEXT"), command, home)?;

    let apis = variable("KUBE_API_VERSIONS");
    let apis = apis.split(',').filter(|api| !api.is_empty()).map(str::to_owned);
    let renderers = Renderers::new(Capabilities::stated(variable("KUBE_VERSION").parse().ok(), apis))?;
    let recipe_of = |tree: Arc<Tree>| {
        let files = Revision { tree, commit: variable("ARGOCD_APP_REVISION"), is_checkout: true };
        Recipe::of(&application, &settings, &files)
    };
    let shown = |error: anyhow::Error| anyhow::anyhow!(tree.shown(&format!("{error:#}")));
    let recipe = recipe_of(tree.clone()).map_err(shown)?;
    let mut session = blank.fork().serving(request::of_sync(blank.request(), &application));
    let locate = |object: &Value| session.live.locate(ObjectId::of(object), application.namespace());
    let rendered = source::last_of_each(&recipe.render(&renderers).map_err(shown)?, locate);
    let (mut synced, idle): (Vec<_>, Vec<_>) = rendered.into_iter().partition(|own| request::is_synced(&own.value));
    session.restart_clock();

    let mut request = match live.as_ref().filter(|live| has_other_sources(live)) {
        // Its inventory has the other sources' objects too.
        Some(live) => {
            let earlier = match last_synced(live, &folder, &top)? {
                Some(tree) => recipe_of(tree.into())?.render(&renderers).context("the revision last synced")?.to_vec(),
                None => Vec::new(),
            };
            let mut request = inventory::recall(None, &earlier, &synced, &mut session);
            request.input.lacks_inventory = false;
            request
        }
        None => inventory::recall(live.as_ref(), &[], &synced, &mut session),
    };
    request.input.renderer = recipe.renderer(&renderers);
    let mut judged = synced.clone();
    if application.has_option(RESPECT) {
        let rules = [settings.ignored(), items(&application.object, "/spec/ignoreDifferences").to_vec()].concat();
        ignore::respect(&mut judged, &rules, &mut session)?;
    }
    let mut outcome = session.check_for(&request, &judged)?;
    inventory::follow(&mut outcome, &session, &blank, &OneCluster(application.destination()))?;
    console::tell(&settings::respell(&session.diagnostics(&outcome)));
    if outcome.exit_code() != 0 {
        return Ok(outcome.exit_code());
    }
    apply_edits(&outcome, &judged, &mut synced)?;
    console::succeed(&kustomize::stream(synced.iter().chain(&idle).map(|manifest| &manifest.value)))
}

/// The top of the files that were handed over, and the source's folder from there.
fn top_and_folder() -> Result<(PathBuf, PathBuf)> {
    let here = std::env::current_dir()?;
    let mut folder = normal(Path::new(&variable("ARGOCD_APP_SOURCE_PATH")));
    // Argo CD can be told to hand over only a part of the repository.
    while !here.ends_with(&folder) {
        folder = folder.iter().skip(1).collect();
    }
    let top = here.ancestors().nth(folder.iter().count()).context("the folder has a top")?;
    Ok((top.to_owned(), folder))
}

fn open(request: Request) -> Result<Session> {
    let mut session = Session::blank(session::access_of(&request)?, StandIn::of(&request)?, request)?;
    session.style.rerun = Rerun::Plugin;
    session.style.filtering = true;
    session.style.recreate_command = String::new();
    Ok(session)
}

/// Argo CD renders an Application before it stores a new one, so there may be none.
fn find_application(instance: &str, session: &Session) -> Result<(ObjectId, Option<Application>)> {
    let own = session.usable_cluster()?.map_or(USUAL_NAMESPACE, |cluster| cluster.namespace());
    let ids = [own, USUAL_NAMESPACE].map(|home| Application::id_of_instance(instance, home));
    let mut answers = Vec::new();
    for id in &ids {
        match inventory::find(id, session) {
            Lookup::Present(object) => return Ok((id.clone(), Some(Application { id: id.clone(), object }))),
            other => answers.push(other),
        }
    }
    if let [Lookup::Unknown(why), Lookup::Unknown(_)] = answers.as_slice() {
        bail!("cannot read {}, which tells what a sync prunes: {why}", ids[0]);
    }
    let [_, usual] = ids;
    Ok((usual, None))
}

/// The Application with this one source.
fn as_rendered(id: ObjectId, live: Option<&Application>, source: Value) -> Application {
    let mut object = live.map_or_else(|| json!({"spec": {}}), |live| live.object.clone());
    let destination = json!({"namespace": variable("ARGOCD_APP_NAMESPACE")});
    merge(&mut object, &json!({"spec": {"sourceHydrator": null, "sources": [source], "destination": destination}}));
    Application { id, object }
}

/// A session for the cluster that the Application applies to. `home` is that of the cluster that holds it.
fn open_destination(
    application: &Application,
    context: Option<&str>,
    mut command: Request,
    home: Session,
) -> Result<Session> {
    let destination = application.destination();
    if let Some(context) = context {
        command.target.cluster.context = Some(context.to_owned());
        return open(command);
    }
    let is_home = destination == IN_CLUSTER
        || home.cluster().is_none_or(|cluster| cluster.url().trim_end_matches('/') == destination);
    ensure!(
        is_home,
        "the Application applies to {destination}; set CONTEXT to that cluster's context in the sidecar's kubeconfig"
    );
    Ok(home)
}

fn has_other_sources(application: &Application) -> bool {
    application.sources().into_iter().filter(|source| source::renders(source)).count() > 1
}

/// The files of this source at the last sync, if there was one.
fn last_synced(live: &Application, folder: &Path, top: &Path) -> Result<Option<Tree>> {
    let Some(last) = items(&live.object, "/status/history").last() else { return Ok(None) };
    let is_own = |source: &Value| {
        normal(Path::new(text(source, "/path"))).ends_with(folder)
            && source["repoURL"] == variable("ARGOCD_APP_SOURCE_REPO_URL")
    };
    let sources = items(last, "/sources").iter().zip(items(last, "/revisions"));
    let mut synced = sources.chain([(&last["source"], &last["revision"])]).filter(|(source, _)| is_own(source));
    let Some(commit) = synced.next().and_then(|(_, commit)| commit.as_str()) else { return Ok(None) };
    let tree = Tree::at(top, commit, View::Clone);
    tree.map(Some).context("with several sources, only the repository's history tells what this one last applied")
}

/// Makes the outcome's edits in the manifests as they were rendered, since those that were judged hold live values.
fn apply_edits(outcome: &Outcome, judged: &[Manifest], rendered: &mut [Manifest]) -> Result<()> {
    for (index, edited) in outcome.edits() {
        let patch = json_patch::diff(&judged[index].value, &edited);
        let own = &mut rendered[index].value;
        json_patch::patch(own, &patch)
            .with_context(|| format!("{} is pinned at a field that it ignores", ObjectId::of(&edited)))?;
    }
    Ok(())
}
