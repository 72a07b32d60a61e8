//! One manifest beside its live object, as the applier would send it.

use serde_json::{Value, json};

use super::subject::strip_hosts_own;
use super::{Cause, Class, Run, Subject};
use crate::live::{Lookup, Origin, withheld};
use crate::object::{ObjectId, text};
use crate::options::Applier;
use crate::outcome::Finding;
use crate::path::FieldPath;
use crate::predict::{Method, Model, Prediction, helm_release};
use crate::rules::diff::translate;
use crate::rules::validity;

/// Stands for the address that the server gave a Service, where only its manifest is known.
const ALLOCATED: &str = "(allocated)";

pub(crate) struct Case<'a> {
    pub(crate) run: &'a Run<'a>,
    pub(crate) subject: &'a Subject<'a>,
    pub(crate) model: Model<'a>,
    pub(crate) method: Method,
    /// The manifest without its host's annotations, and with what the applier adds.
    pub(crate) sent: Value,
    /// The live object without `managedFields`; null if there is none.
    pub(crate) live: Value,
    /// None if there is no live object.
    pub(crate) prediction: Option<Prediction>,
}

impl<'a> Case<'a> {
    /// `manifest` is the subject's own, or an edit of it. The error tells why its live state is unknown.
    pub(crate) fn new(run: &'a Run<'a>, subject: &'a Subject<'a>, manifest: &Value) -> Result<Self, String> {
        let id = &subject.id;
        let model = run.model(subject);
        let found = match run.live.get(id) {
            _ if id.name.is_empty() => None,
            Lookup::Present(object) => Some(object),
            Lookup::Absent if run.live.origin == Origin::Render => {
                run.live.previous(id).map(|last| imagine(id, &last, model))
            }
            Lookup::Absent => None,
            Lookup::Unknown(why) => return Err(why),
        };
        Ok(Self::against(run, subject, manifest, found))
    }

    /// The case against a given live object.
    pub(super) fn against(
        run: &'a Run<'a>,
        subject: &'a Subject<'a>,
        manifest: &Value,
        mut found: Option<Value>,
    ) -> Self {
        let id = &subject.id;
        let model = run.model(subject);
        let mut method = Method::of(id, found.as_mut(), model.shape, run.live, run.options);
        let mut live = found.unwrap_or_default();
        let mut sent = manifest.clone();
        strip_hosts_own(&mut sent);
        FieldPath::of(&["metadata", "managedFields"]).remove(&mut sent);
        if run.live.origin == Origin::Snapshot {
            let salt = text(&live, "/metadata/uid").to_owned();
            withheld::reveal([&mut live].into_iter().chain(&mut method.previous), &sent, &salt);
        }
        let release = run.options.release.clone().or_else(|| helm_release(&live));
        for object in [&mut sent, &mut live].into_iter().chain(&mut method.previous).filter(|one| one.is_object()) {
            FieldPath::of(&["metadata", "namespace"]).put(object, id.namespace.as_deref().map(Value::from));
        }
        // kubectl adds its own annotation, so it never removes the whole map.
        if method.applier == Applier::Client && sent["metadata"]["annotations"].is_null() {
            FieldPath::of(&["metadata", "annotations"]).put(&mut sent, Some(json!({})));
        }
        if let Some(release) = release.filter(|_| method.applier.is_helm()) {
            let home = helm_release(&live).unwrap_or(release);
            let annotations =
                json!({"meta.helm.sh/release-name": home.name, "meta.helm.sh/release-namespace": home.namespace});
            let stamp =
                json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}});
            json_patch::merge(&mut sent, &stamp);
        }
        let prediction = live.is_object().then(|| model.predict(id, &sent, &live, &method));
        Self { run, subject, model, method, sent, live, prediction }
    }

    /// The object that the server would validate, as it is spelt.
    pub(crate) fn merged(&self) -> &Value {
        self.prediction.as_ref().map_or(&self.sent, |prediction| &prediction.merged)
    }

    /// Whether an edit of the manifest could still create the object, as far as the rules tell.
    pub(crate) fn stands_alone(&self, manifest: &Value) -> bool {
        let faults = |manifest: &Value| {
            let (created, _) = self.model.afresh(&self.subject.id, manifest);
            match self.model.schema {
                Some(schema) => schema.validate(&created, None, false).len(),
                None => validity::faults(&Value::Null, &created, self.model.shape, self.run.version).violations.len(),
            }
        };
        faults(manifest) <= faults(self.subject.manifest)
    }

    /// The manifest's own path to a place in the merged object, where a list can have more items.
    pub(crate) fn own_path(&self, path: &FieldPath) -> FieldPath {
        translate(path, self.merged(), &self.sent, self.model.shape).unwrap_or_else(|| path.clone())
    }

    /// The live and the merged value at a place in the merged object, as they are spelt or else as defaulted.
    pub(crate) fn values(&self, path: &FieldPath) -> (Option<&Value>, Option<&Value>) {
        let Some(Prediction { merged, old, new, .. }) = &self.prediction else { return (None, path.get(&self.sent)) };
        let pick =
            |path: &FieldPath, spelt, settled| path.get(spelt).filter(|v| !v.is_null()).or_else(|| path.get(settled));
        let in_live = translate(path, merged, &self.live, self.model.shape);
        let wanted = self.as_string_data(path).unwrap_or_else(|| path.clone());
        (in_live.and_then(|path| pick(&path, &self.live, old)), pick(&wanted, merged, new))
    }

    /// Where the manifest sets this key of a Secret's `data`, if it does so under `stringData`.
    pub(crate) fn as_string_data(&self, path: &FieldPath) -> Option<FieldPath> {
        let plain = FieldPath::of(&["stringData", path.last_key()?]);
        let in_data = self.subject.id.is_secret() && path.parent()? == FieldPath::of(&["data"]);
        (in_data && plain.get(&self.sent).is_some()).then_some(plain)
    }

    /// A cause at a place in the merged object, with both values. The empty path is a cause without a field.
    pub(crate) fn cause(&self, class: Class, rule: &str, path: &FieldPath, reason: impl Into<String>) -> Cause {
        let (live, desired) = if path.steps().is_empty() { (None, None) } else { self.values(path) };
        let show = |value: Option<&Value>| self.run.redactor.show(&self.subject.id, path, value);
        let finding = Finding {
            rule: rule.to_owned(),
            path: self.as_string_data(path).unwrap_or_else(|| self.own_path(path)),
            live: show(live),
            desired: show(desired),
            reason: reason.into(),
        };
        Cause::new(class, finding, path.clone())
    }
}

/// The object that applying `previous` would have left, with what only the cluster knows marked as unknown.
fn imagine(id: &ObjectId, previous: &Value, model: Model) -> Value {
    let mut object = previous.clone();
    strip_hosts_own(&mut object);
    let (mut object, _) = model.afresh(id, &object);
    FieldPath::of(&["metadata", "namespace"]).put(&mut object, id.namespace.as_deref().map(Value::from));
    let mut assume = |key: &str, value: &str| {
        if object["spec"][key].is_null() {
            FieldPath::of(&["spec", key]).put(&mut object, Some(value.into()));
        }
    };
    if id.is("", "PersistentVolumeClaim") {
        assume("storageClassName", withheld::UNKNOWN);
        assume("volumeName", withheld::UNKNOWN);
        let status = json!({"phase": "Bound", "capacity": object["spec"]["resources"]["requests"]});
        FieldPath::of(&["status"]).put(&mut object, Some(status));
    } else if id.is("", "Service") && text(previous, "/spec/type") != "ExternalName" {
        assume("clusterIP", ALLOCATED);
    } else if id.is_definition() {
        let stored =
            crate::object::items(previous, "/spec/versions").iter().filter(|version| version["storage"] == true);
        let names: Value = stored.map(|version| version["name"].clone()).collect();
        FieldPath::of(&["status", "storedVersions"]).put(&mut object, Some(names));
    }
    object
}
