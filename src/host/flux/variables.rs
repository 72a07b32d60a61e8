//! A Kustomization's `postBuild` variables, and which Secrets they bring into a manifest.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::kustomization::Kustomization;
use super::substitute::{Variable, substitute};
use super::values::Source;
use crate::model::gitops;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at, text};
use crate::model::redact::is_withheld;

#[derive(Default)]
pub(crate) struct Variables {
    /// Each value, if it is known, with the place of its Secret in `secrets`.
    values: BTreeMap<String, (Option<String>, Option<usize>)>,
    secrets: Vec<Source>,
    /// The sources that cannot be read, with the reason. Any name may be theirs.
    pub(crate) unread: Vec<(ObjectId, String)>,
    always: bool,
}

/// A manifest's text after substitution.
pub(crate) struct Substituted {
    pub(crate) text: String,
    /// The Secrets whose values it has, or will have.
    pub(crate) secrets: Vec<Source>,
    /// The variables that it uses with no default, and that nothing sets.
    pub(crate) unset: BTreeSet<String>,
}

impl Variables {
    /// Mirrors `LoadVariables` of fluxcd/pkg. `wanted` gives an object as it will be, and `live` as it is.
    pub(crate) fn of(
        kustomization: &Kustomization,
        wanted: impl Fn(&ObjectId) -> Lookup,
        live: impl Fn(&ObjectId) -> Lookup,
    ) -> Result<Self, String> {
        let object = &kustomization.object;
        let mut all =
            Self { always: text(object, "/spec/postBuild/substituteStrategy") == "Always", ..Self::default() };
        for (id, is_optional) in kustomization.substitute_from() {
            let place = id.is_secret().then_some(all.secrets.len());
            let content = match wanted(&id) {
                Lookup::Present(source) => {
                    all.values.extend(data(&source).into_iter().map(|(name, value)| (name, (value, place))));
                    let clear = if gitops::is_encrypted(&source) { live(&id).present() } else { Some(source) };
                    let values = clear.and_then(|clear| data(&clear).into_values().collect::<Option<Value>>());
                    values.ok_or_else(|| "it is encrypted".to_owned())
                }
                Lookup::Absent if is_optional => continue,
                Lookup::Absent => Err("it does not exist yet".to_owned())
                    .inspect_err(|why| all.unread.push((id.clone(), why.clone()))),
                Lookup::Unknown(why) => Err(why).inspect_err(|why| all.unread.push((id.clone(), why.clone()))),
            };
            all.secrets.extend(id.is_secret().then(|| Source::of_variables(id, content)));
        }
        for (name, value) in at(object, "/spec/postBuild/substitute").as_object().into_iter().flatten() {
            let value = value.as_str().ok_or_else(|| format!("spec.postBuild.substitute.{name} must be a string"))?;
            all.values.insert(name.clone(), (Some(value.replace('\n', "")), None));
        }
        Ok(all)
    }

    /// `text` is the YAML of `manifest`. None if Flux leaves it as it is.
    pub(crate) fn substitute(&self, manifest: &Value, text: &str) -> Result<Option<Substituted>, &'static str> {
        let has_none = self.values.is_empty() && self.unread.is_empty() && !self.always;
        if has_none || !text.contains('$') || gitops::says(manifest, "substitute", "disabled") {
            return Ok(None);
        }
        let (mut used, mut unset) = (BTreeSet::new(), BTreeSet::new());
        let is_unread = |at: &usize| self.unread.iter().any(|(id, _)| *id == self.secrets[*at].id);
        let text = substitute(text, &mut |name, has_default| match self.values.get(name) {
            Some((value, secret)) => {
                used.extend(*secret);
                value.clone().map_or(Variable::Unknown, Variable::Set)
            }
            None if self.unread.is_empty() => {
                unset.extend((!has_default).then(|| name.to_owned()));
                Variable::Unset
            }
            None => {
                used.extend((0..self.secrets.len()).filter(is_unread));
                Variable::Unknown
            }
        })?;
        Ok(Some(Substituted { text, secrets: used.into_iter().map(|at| self.secrets[at].clone()).collect(), unset }))
    }
}

/// Each key of a ConfigMap or a Secret, with its value if that is in the clear.
fn data(source: &Value) -> BTreeMap<String, Option<String>> {
    let entries = |map: &'static str| {
        let is_encoded = map == "data" && ObjectId::of(source).is_secret();
        source[map].as_object().into_iter().flatten().map(move |(name, value)| {
            let clear = value.as_str().filter(|text| !is_withheld(text) && !text.starts_with("ENC["));
            let decode =
                |text: &str| String::from_utf8(BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?).ok();
            let value = clear.and_then(|text| if is_encoded { decode(text) } else { Some(text.to_owned()) });
            (name.clone(), value.map(|value| value.replace('\n', "")))
        })
    };
    entries("data").chain(entries("stringData")).collect()
}
