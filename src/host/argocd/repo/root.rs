//! The folder of `--path`, and the Application that applies it.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::files::RepoFiles;
use crate::host::argocd::application::{Application, sources_of};
use crate::host::argocd::inventory;
use crate::host::argocd::settings::{Settings, USUAL_NAMESPACE};
use crate::host::argocd::source::{CLUSTER_LABEL, Recipe};
use crate::host::gitops::tree::normal;
use crate::manifest::Manifest;
use crate::model::gitops::{self, Controller};
use crate::model::object::{ObjectId, text};
use crate::model::pruner::Pruner;
use crate::render::chart::is_chart;
use crate::render::kustomize::kustomization_file;
use crate::session::Session;

/// An Application with no name that applies the folder, and its recipe. A plain folder is read with those below it,
/// except for charts.
pub(super) fn nameless(folder: &Path, files: &RepoFiles, settings: &Settings) -> Result<(Application, Recipe)> {
    let found = files.tree.locate(folder);
    let mut source = json!({"path": folder});
    if is_chart(&found) {
        source["helm"] = json!({"releaseName": "root"});
    } else if kustomization_file(&found).is_none() {
        source["directory"] = json!({"recurse": true});
    }
    let spec = json!({"source": source, "destination": {"namespace": settings.namespace}});
    let application = Application { id: Application::id_of(&settings.namespace, ""), object: json!({"spec": spec}) };
    let mut recipe = Recipe::of(&application, settings, &files.at_hand())?;
    if source["directory"].is_object() {
        let is_in_chart = |path: &Path| path.ancestors().any(|folder| is_chart(&files.tree.locate(folder)));
        recipe.keep_files(|path, text| !is_in_chart(path) && text.contains(gitops::ARGOCD_GROUP));
    }
    Ok((application, recipe))
}

/// Whether Argo CD itself reads the object. Of a folder that no known Application applies, only those are judged.
pub(super) fn is_argocds(object: &Value) -> bool {
    Controller::Argocd.applies_for(&ObjectId::of(object)) || is_cluster(object)
}

pub(super) fn is_cluster(object: &Value) -> bool {
    ObjectId::of(object).is_secret() && object["metadata"]["labels"][CLUSTER_LABEL] == "cluster"
}

/// Argo CD's own namespace: the usual one, unless all of the folder's Applications are in another.
pub(super) fn argocd_namespace(manifests: &[Manifest]) -> Option<String> {
    let ids = manifests.iter().map(|manifest| ObjectId::of(&manifest.value));
    let namespaces = Vec::from_iter(ids.filter(|id| Controller::Argocd.applies_for(id)).filter_map(|id| id.namespace));
    namespaces.first().filter(|_| namespaces.iter().all(|name| name != USUAL_NAMESPACE)).cloned()
}

/// The sources of the folder's Applications and templates, and its git generators.
pub(super) fn stated_sources(manifests: &[Manifest]) -> Vec<&Value> {
    let mut all = Vec::new();
    for manifest in manifests {
        let spec = &manifest.value["spec"];
        all.extend(sources_of(spec).into_iter().chain(sources_of(&spec["template"]["spec"])));
        git_generators(spec, &mut all);
    }
    all
}

pub(super) fn git_generators<'a>(holder: &'a Value, found: &mut Vec<&'a Value>) {
    for generator in holder["generators"].as_array().into_iter().flatten() {
        found.extend(generator.get("git"));
        git_generators(&generator["matrix"], found);
        git_generators(&generator["merge"], found);
    }
}

/// The Application that applies the folder: one of its own, or the live one that tracks those.
pub(super) fn owner(
    folder: &Path,
    manifests: &[Manifest],
    files: &RepoFiles,
    home: &str,
    session: &Session,
) -> Option<Application> {
    let applies_folder = |application: &Application| applies(application, folder, files);
    let own = manifests.iter().map(|manifest| Application {
        id: session.live.locate(ObjectId::of(&manifest.value), home),
        object: manifest.value.clone(),
    });
    let own = Vec::from_iter(own.filter(|application| Controller::Argocd.applies_for(&application.id)));
    if let Some(found) = own.iter().find(|application| applies_folder(application)) {
        return Some(found.clone());
    }
    let tracked = own.iter().find_map(|application| inventory::find(&application.id, session).present())?;
    let Pruner::Application(instance) = Pruner::of(&tracked)? else { return None };
    let id = Application::id_of_instance(&instance, home);
    Some(Application { object: inventory::find(&id, session).present()?, id }).filter(applies_folder)
}

/// Whether an Application has this folder of the repository for a source.
pub(super) fn applies(application: &Application, folder: &Path, files: &RepoFiles) -> bool {
    let is_it = |source: &&Value| {
        source["path"].as_str().is_some_and(|path| normal(Path::new(path)) == folder)
            && files.is_own(text(source, "/repoURL"))
    };
    gitops::is_application(&application.id) && application.sources().iter().any(is_it)
}
