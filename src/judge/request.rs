//! One manifest beside its live object, as the applier would send it.

use serde_json::{Value, json};

use super::rendered::strip_hosts_own;
use super::{Category, Problem, Rendered, Upgrade};
use crate::applier::{Decoder, Method, Prediction, Strategy};
use crate::kinds::{Kind, validity};
use crate::live::{Origin, withheld};
use crate::model::gitops::Controller;
use crate::model::lookup::Lookup;
use crate::model::object::{LAST_APPLIED, ObjectId, annotation, set_namespace, uid};
use crate::model::outcome::Finding;
use crate::model::path::FieldPath;
use crate::model::{gitops, helm};
use crate::policy::Applier;
use crate::schema::diff::translate;

pub(crate) struct ApplyRequest<'a> {
    pub(crate) upgrade: &'a Upgrade<'a>,
    pub(crate) rendered: &'a Rendered<'a>,
    pub(crate) decoder: Decoder<'a>,
    pub(crate) method: Method,
    /// The manifest without its host's annotations, and with what the applier adds.
    pub(crate) sent: Value,
    /// The live object without `managedFields`; null if there is none.
    pub(crate) live: Value,
    /// None if there is no live object.
    pub(crate) prediction: Option<Prediction>,
}

impl<'a> ApplyRequest<'a> {
    /// `manifest` is the object's own, or an edit of it. The error tells why its live state is unknown.
    pub(crate) fn new(upgrade: &'a Upgrade<'a>, rendered: &'a Rendered<'a>, manifest: &Value) -> Result<Self, String> {
        let id = &rendered.id;
        let decoder = upgrade.decoder(rendered);
        let found = match upgrade.live.get(id) {
            _ if id.name.is_empty() => None,
            Lookup::Present(object) => Some(object),
            Lookup::Absent if upgrade.live.origin == Origin::Render => {
                upgrade.live.previous(id).map(|last| assume_live(id, &last, decoder))
            }
            Lookup::Absent => None,
            Lookup::Unknown(why) => return Err(why),
        };
        Ok(Self::against(upgrade, rendered, manifest, found))
    }

    /// The request against a given live object.
    pub(super) fn against(
        upgrade: &'a Upgrade<'a>,
        rendered: &'a Rendered<'a>,
        manifest: &Value,
        mut found: Option<Value>,
    ) -> Self {
        let id = &rendered.id;
        let decoder = upgrade.decoder(rendered);
        let mut method = Method::for_manifest(manifest, id, found.as_mut(), decoder.shape, upgrade.live, upgrade.run);
        let mut live = found.unwrap_or_default();
        let mut sent = manifest.clone();
        strip_hosts_own(&mut sent);
        FieldPath::of(&["metadata", "managedFields"]).remove(&mut sent);
        if gitops::is_encrypted(&sent) && !upgrade.run.applier.knows_hooks {
            FieldPath::of(&["sops"]).remove(&mut sent);
        }
        if upgrade.live.origin == Origin::Snapshot {
            let uid = uid(&live).to_owned();
            withheld::reveal(
                [&mut live].into_iter().chain(&mut method.previous),
                &sent,
                &uid,
                upgrade.live.key.as_ref(),
            );
        }

        for object in [&mut sent, &mut live].into_iter().chain(&mut method.previous).filter(|one| one.is_object()) {
            set_namespace(object, id.namespace.as_deref());
        }
        // kubectl adds its own annotation, so it never removes the whole map.
        if method.applier == Applier::Client && sent["metadata"]["annotations"].is_null() {
            FieldPath::of(&["metadata", "annotations"]).put(&mut sent, Some(json!({})));
        }
        if method.applier.is_helm() {
            helm::stamp(&mut sent, &live, upgrade.run.target.release.as_ref());
        }
        let is_sent_whole = upgrade.run.applier.sync.replaces(&sent, &live) && !gitops::is_forced(&sent, &live);
        if is_sent_whole && method.controllers(upgrade.run) == [Controller::Argocd] {
            method.strategy = Strategy::Replace;
        }
        let prediction = live.is_object().then(|| decoder.predict(id, &sent, &live, &method));
        Self { upgrade, rendered, decoder, method, sent, live, prediction }
    }

    /// The same manifest sent in another way, or to another live object, which has no `managedFields`.
    pub(super) fn retried(&self, method: Method, live: Value) -> Self {
        let prediction = Some(self.decoder.predict(&self.rendered.id, &self.sent, &live, &method));
        Self { method, live, prediction, sent: self.sent.clone(), ..*self }
    }

    /// Whether the operator, this object or, for a new one, another of the stream tells that the applier is kubectl.
    pub(super) fn is_surely_kubectl(&self) -> bool {
        let upgrade = self.upgrade;
        let tells = |request: &ApplyRequest| {
            request.method.applier == Applier::Client && annotation(&request.live, LAST_APPLIED).is_some()
        };
        let other_tells = |other: &Rendered| {
            upgrade.live.get(&other.id) != Lookup::Absent
                && ApplyRequest::new(upgrade, other, other.manifest).is_ok_and(|request| tells(&request))
        };
        let any_tells = || *upgrade.has_kubectls_objects.get_or_init(|| upgrade.objects.iter().any(other_tells));
        upgrade.run.applier.method.is_some() || tells(self) || (self.prediction.is_none() && any_tells())
    }

    /// The object that the server would validate, as it is spelt.
    pub(crate) fn merged(&self) -> &Value {
        self.prediction.as_ref().map_or(&self.sent, |prediction| &prediction.merged)
    }

    /// Whether the path lies in a field that the server may have, though holdfast does not know it.
    pub(super) fn is_unknown(&self, path: &FieldPath) -> bool {
        self.prediction.iter().flat_map(|prediction| &prediction.unknown_fields).any(|field| path.is_within(field))
    }

    /// Whether an edit of the manifest could still create the object, as far as the rules tell.
    pub(crate) fn can_be_created(&self, manifest: &Value) -> bool {
        let errors = |manifest: &Value| {
            let (created, _) = self.decoder.as_created(&self.rendered.id, manifest);
            match self.decoder.schema {
                Some(schema) => schema.validate(&created, None, false).len(),
                None => {
                    validity::errors(&Value::Null, &created, self.decoder.shape, self.upgrade.version).violations.len()
                }
            }
        };
        errors(manifest) <= errors(self.rendered.manifest)
    }

    /// The manifest's own path to a place in the merged object, where a list can have more items.
    pub(crate) fn own_path(&self, path: &FieldPath) -> FieldPath {
        translate(path, self.merged(), &self.sent, self.decoder.shape).unwrap_or_else(|| path.clone())
    }

    /// The live and the merged value at a place in the merged object, as they are spelt or else as defaulted.
    pub(crate) fn values(&self, path: &FieldPath) -> (Option<&Value>, Option<&Value>) {
        let Some(Prediction { merged, old, new, .. }) = &self.prediction else { return (None, path.get(&self.sent)) };
        let pick = |path: &FieldPath, spelt, normalized| {
            path.get(spelt).filter(|v| !v.is_null()).or_else(|| path.get(normalized))
        };
        let in_live = translate(path, merged, &self.live, self.decoder.shape);
        let wanted = self.as_string_data(path).unwrap_or_else(|| path.clone());
        (in_live.and_then(|path| pick(&path, &self.live, old)), pick(&wanted, merged, new))
    }

    /// Where the manifest sets this key of a Secret's `data`, if it does so under `stringData`.
    pub(crate) fn as_string_data(&self, path: &FieldPath) -> Option<FieldPath> {
        let plain = FieldPath::of(&["stringData", path.last_key()?]);
        let in_data = self.rendered.id.is_secret() && path.parent()? == FieldPath::of(&["data"]);
        (in_data && plain.get(&self.sent).is_some()).then_some(plain)
    }

    /// What the server said of this object, as it may be shown.
    pub(super) fn show_server_text(&self, message: &str) -> String {
        self.upgrade.redactor.server_text(&self.rendered.id, message, &[&self.live, &self.sent])
    }

    /// A problem at a place in the merged object, with both values. The empty path is a problem without a field.
    pub(crate) fn problem(
        &self,
        category: Category,
        rule: &str,
        path: &FieldPath,
        reason: impl Into<String>,
    ) -> Problem {
        let (live, desired) = if path.steps().is_empty() { (None, None) } else { self.values(path) };
        let show = |value: Option<&Value>| self.upgrade.redactor.show(&self.rendered.id, path, value);
        let finding = Finding {
            rule: rule.to_owned(),
            path: self.as_string_data(path).unwrap_or_else(|| self.own_path(path)),
            live: show(live),
            desired: show(desired),
            reason: reason.into(),
        };
        Problem::new(category, finding, path.clone())
    }
}

/// The object that applying `previous` would have left, with what only the cluster knows marked as unknown.
fn assume_live(id: &ObjectId, previous: &Value, decoder: Decoder) -> Value {
    let mut object = previous.clone();
    strip_hosts_own(&mut object);
    FieldPath::of(&["sops"]).remove(&mut object);
    let spelt = object;
    let (mut object, decode_errors) = decoder.as_created(id, &spelt);
    decoder.keep_unknown(&mut object, &spelt, &decode_errors, |_| !decoder.knows_fields);
    set_namespace(&mut object, id.namespace.as_deref());
    (Kind::for_id(id).assume_live)(&mut object);
    object
}
