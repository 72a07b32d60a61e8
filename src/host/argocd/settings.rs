//! What Argo CD's own ConfigMap says of rendering and syncing.

use std::path::Path;

use serde_json::{Map, Value};

use crate::host::gitops::find_live;
use crate::host::gitops::inputs::documents;
use crate::host::gitops::tree::{Tree, is_yaml};
use crate::manifest;
use crate::model::object::{ObjectId, set_annotation};
use crate::model::path::FieldPath;
use crate::model::pruner::TRACKING_ID;
use crate::session::Session;

pub(super) const USUAL_NAMESPACE: &str = "argocd";
const BUILD_OPTIONS: &str = "kustomize.buildOptions";
const TRACKING_METHOD: &str = "application.resourceTrackingMethod";
const LABEL_KEY: &str = "application.instanceLabelKey";
const IGNORED: &str = "resource.customizations.ignoreDifferences.";
const KEYS: [&str; 4] = [BUILD_OPTIONS, TRACKING_METHOD, LABEL_KEY, IGNORED];
const MAX_LABEL_BYTES: usize = 63;

#[derive(Clone, Default)]
pub(super) struct Settings {
    /// Argo CD's own.
    pub(super) namespace: String,
    data: Map<String, Value>,
}

impl Settings {
    /// Those of the live ConfigMap. If that cannot be read, those that the repository's files state: in the ConfigMap,
    /// in a patch of it, or in the values of Argo CD's chart.
    pub(super) fn read(namespace: &str, tree: Option<&Tree>, session: &Session) -> Self {
        let mut data = Map::new();
        let id = ObjectId::new("", "ConfigMap", Some(namespace), "argocd-cm");
        if let Some(live) = find_live("v1", &id, &session.fork()).present() {
            collect(&live, &mut data);
        } else if let Some(tree) = tree {
            for path in tree.entries(Path::new("")).filter(|path| is_yaml(path)) {
                documents(&tree.locate(&path), &KEYS).iter().for_each(|document| collect(document, &mut data));
            }
        }
        Self { namespace: namespace.to_owned(), data }
    }

    fn text(&self, key: &str) -> &str {
        self.data.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// Those of kustomize's flags that run no program of the repository.
    pub(super) fn build_flags(&self) -> Vec<&'static str> {
        let known =
            [("--enable-helm", "--enable-helm"), ("LoadRestrictionsNone", "--load-restrictor=LoadRestrictionsNone")];
        known.into_iter().filter(|(word, _)| self.text(BUILD_OPTIONS).contains(word)).map(|(_, flag)| flag).collect()
    }

    /// The rules for all Applications, in the form of `spec.ignoreDifferences`.
    pub(super) fn ignored(&self) -> Vec<Value> {
        let mut rules = Vec::new();
        for (key, text) in &self.data {
            let Some(name) = key.strip_prefix(IGNORED) else { continue };
            let parsed = manifest::parse(text.as_str().unwrap_or_default()).ok().and_then(|mut all| all.pop());
            let Some(mut rule) = parsed.filter(Value::is_object) else { continue };
            let (group, kind) = if name == "all" { ("*", "*") } else { name.split_once('_').unwrap_or(("", name)) };
            rule["group"] = group.into();
            rule["kind"] = kind.into();
            rules.push(rule);
        }
        rules
    }

    /// Marks a manifest as an Application's. Mirrors `SetAppInstance`.
    pub(super) fn track(&self, manifest: &mut Value, instance: &str, namespace: &str) {
        let id = ObjectId::of(manifest);
        if id.is_definition() {
            return;
        }
        let method = self.text(TRACKING_METHOD);
        if method != "label" {
            let namespace = id.namespace.as_deref().unwrap_or(namespace);
            set_annotation(
                manifest,
                TRACKING_ID,
                &format!("{instance}:{}/{}:{namespace}/{}", id.group, id.kind, id.name),
            );
        }
        if method.ends_with("label") {
            let key = Some(self.text(LABEL_KEY)).filter(|key| !key.is_empty()).unwrap_or("app.kubernetes.io/instance");
            let value = format!("{instance:.MAX_LABEL_BYTES$}");
            let value = value.trim_end_matches(|c: char| !c.is_alphanumeric());
            FieldPath::of(&["metadata", "labels", key]).put(manifest, Some(value.into()));
        }
    }
}

/// Takes the settings from wherever a document has them.
fn collect(document: &Value, data: &mut Map<String, Value>) {
    for item in document.as_array().into_iter().flatten() {
        collect(item, data);
    }
    for (key, value) in document.as_object().into_iter().flatten() {
        if value.is_string() && KEYS.iter().any(|known| key.starts_with(known)) {
            data.insert(key.clone(), value.clone());
        }
        collect(value, data);
    }
}
