//! Works out what a run needs to know of the cluster, in as few rounds as it can.

use std::collections::BTreeSet;

use serde_json::Value;

use super::subject::{self, Subject};
use super::{CheckError, Run, unresolved};
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::object::{ObjectId, annotation, is_terminating, items, text};
use crate::options::{Applier, Options};
use crate::pin::RBAC_GROUP;
use crate::predict::Method;
use crate::report::redact::LAST_APPLIED;
use crate::schema::{self, Shape};
use crate::server::{Server, Want};

/// The objects to judge, each with its final namespace, after looking them up.
pub(super) fn subjects<'a>(
    manifests: &'a [Manifest],
    live: &mut Live,
    options: &Options,
    server: Option<&dyn Server>,
) -> Result<Vec<Subject<'a>>, CheckError> {
    let mut subjects = subject::read(manifests, options)?;
    let namespace = options.namespace.clone().or(live.namespace.clone()).unwrap_or_else(|| "default".to_owned());
    live.version = live.version.or(options.policy.kube_version);
    for definition in subjects.iter().filter(|subject| subject.id.is_definition()).map(|subject| subject.manifest) {
        live.add_scope(definition);
    }
    let locate = |subjects: &mut [Subject], live: &Live| {
        subjects.iter_mut().for_each(|subject| subject.id = live.locate(std::mem::take(&mut subject.id), &namespace));
    };
    locate(&mut subjects, live);
    let named = |subject: &&Subject| !subject.id.name.is_empty() && unresolved::in_name(subject, options).is_none();
    if let Some(server) = server.filter(|_| !subjects.is_empty()) {
        let wanted =
            |subject: &Subject| Want::Object { api_version: subject.api_version.into(), id: subject.id.clone() };
        let namespaces: BTreeSet<_> = subjects.iter().filter(named).filter_map(|s| s.id.namespace.as_deref()).collect();
        let mut wants: Vec<_> = subjects.iter().filter(named).map(wanted).collect();
        wants.extend(namespaces.into_iter().map(|name| about("v1", ObjectId::new("", "Namespace", None, name))));
        wants.extend(options.release.clone().map(Want::Release));
        server.look_up(&wants, live)?;
        locate(&mut subjects, live);

        if options.release.is_none() && options.applier.is_none_or(Applier::is_helm) {
            let releases = subjects.iter().filter_map(|subject| live.client_side_release(&subject.id));
            let wants: BTreeSet<_> = releases.map(Want::Release).collect();
            if !wants.is_empty() {
                server.look_up(&Vec::from_iter(wants), live)?;
            }
        }
    }
    live.locate_all(&namespace);
    if options.applier.is_none() {
        subjects.retain(|subject| !subject.is_hook() || is_applied_plainly(subject, live, options));
    }
    let mut covered = subjects.iter().filter(named).map(|subject| live.covers(&subject.id)).peekable();
    if live.origin == Origin::Snapshot && covered.peek().is_some() && !covered.any(|covered| covered) {
        return Err(CheckError::Live(format!(
            "the snapshot covers none of the objects (looked for in namespace {namespace}); take it from these manifests"
        )));
    }
    Ok(subjects)
}

/// Helm replaces its hooks, but `helm template | kubectl apply` updates them like any other object.
fn is_applied_plainly(hook: &Subject, live: &Live, options: &Options) -> bool {
    live.get(&hook.id).present().is_some_and(|mut object| {
        annotation(&object, LAST_APPLIED).is_some()
            || Method::of(&hook.id, Some(&mut object), Shape::Unknown, live, options).applier == Applier::Server
    })
}

fn about(api_version: &str, id: ObjectId) -> Want {
    Want::Context { api_version: api_version.to_owned(), id }
}

fn all(api_version: &str, kind: &str, namespace: Option<&str>) -> Want {
    Want::All { api_version: api_version.to_owned(), kind: kind.to_owned(), namespace: namespace.map(str::to_owned) }
}

/// The other objects that bear on a conflict in this one, or on its way out.
pub(super) fn context(run: &Run, subject: &Subject) -> Vec<Want> {
    let Run { live, options, .. } = run;
    let Subject { id, manifest, .. } = subject;
    let namespace = id.namespace.as_deref();
    let object = live.get(id).present().unwrap_or_default();
    let custom = schema::resource(&id.group, &id.kind).is_none();
    let mut wants = Vec::new();
    if run.definitions(subject).is_some_and(|known| known.live.as_ref().is_some_and(is_terminating)) {
        wants.push(all(subject.api_version, &id.kind, None));
    }
    if object.is_null() {
        return wants;
    }
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "PersistentVolumeClaim") => {
            let class = ObjectId::new("storage.k8s.io", "StorageClass", None, super::conflicts::class_name(&object));
            let volume = ObjectId::new("", "PersistentVolume", None, text(&object, "/spec/volumeName"));
            wants.extend([("storage.k8s.io/v1", class), ("v1", volume)].map(|(version, id)| about(version, id)));
        }
        ("", "Service")
            if !["", "None", text(&object, "/spec/clusterIP")].contains(&text(manifest, "/spec/clusterIP")) =>
        {
            wants.extend([all("v1", "Service", None), all("v1", "Service", namespace)]);
        }
        ("apps", "StatefulSet") => {
            wants.push(about("v1", ObjectId::new("", "Service", namespace, text(&object, "/spec/serviceName"))));
        }
        (RBAC_GROUP, _) if object["roleRef"].is_object() => {
            wants.push(about("rbac.authorization.k8s.io/v1", crate::pin::role_of(id, &object)));
        }
        _ if id.is_definition() => {
            let served = items(&object, "/spec/versions").iter().find(|version| version["served"] == true);
            let api_version = |version: &Value| format!("{}/{}", text(&object, "/spec/group"), text(version, "/name"));
            wants.extend(served.map(|version| all(&api_version(version), text(&object, "/spec/names/kind"), None)));
        }
        _ => {}
    }
    if !options.mark_for.is_empty() && (custom || id.is("apps", "StatefulSet")) {
        wants.extend([all("v1", "PersistentVolumeClaim", namespace), all("apps/v1", "StatefulSet", namespace)]);
    }
    wants.retain(|want| !matches!(want, Want::Context { id, .. } if id.name.is_empty()));
    wants
}
