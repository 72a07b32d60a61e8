//! Keeps the values of Secrets, those of `valuesFrom` included, out of the patches and the report.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::values::Source;
use crate::host::gitops::operations::PatchOperation;
use crate::model::copies::MIN_SUBSTRING;
use crate::model::free_text::{Class, classify, scalars, spelling};
use crate::model::object::ObjectId;
use crate::model::outcome::Judged;
use crate::model::path::FieldPath;
use crate::model::redact::Redactor;
use crate::model::remedy::Means;
use crate::recreation::job::intent::IntendedChange;
use crate::report;
use crate::resolve::record;

/// A shorter value in a name or a key is taken for chance: a database's user is often named like its chart.
const MIN_IN_NAME: usize = 12;

/// What the Secrets of `valuesFrom` and `substituteFrom` hold.
#[derive(Default)]
pub(crate) struct Secrecy {
    /// Each value, as it is and in base64, with its Secret.
    values: Vec<(String, String)>,
    /// A Secret that cannot be read, and why.
    unread: Option<(String, String)>,
}

impl Secrecy {
    /// Gives the changes back, unless their intent would commit a value of a Secret.
    pub(crate) fn vet(&self, changes: Vec<IntendedChange>) -> Result<Vec<IntendedChange>, String> {
        for field in changes.iter().flat_map(|change| &change.fields) {
            if let Some(secret) = [&field.from, &field.to].into_iter().find_map(|value| self.origin(value)) {
                return Err(format!("{} comes from {secret}, and the intent is committed", field.path.join(".")));
            }
        }
        Ok(changes)
    }

    pub(crate) fn new<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Self {
        let mut secrecy = Self::default();
        for Source { id, content, list, .. } in sources.into_iter().filter(|source| source.id.is_secret()) {
            let id = format!("{id} of {list}");
            match content {
                Ok(content) => {
                    for (_, text) in content.iter().flat_map(|content| leaves(&FieldPath::default(), content)) {
                        let spellings = [text.trim().to_owned(), BASE64_STANDARD.encode(&text)];
                        secrecy.values.extend(spellings.map(|spelling| (spelling, id.clone())));
                    }
                }
                Err(why) => secrecy.unread = Some((id.clone(), why.clone())),
            }
        }
        secrecy.values.retain(|(value, _)| !value.is_empty());
        secrecy
    }

    /// The values as one Secret, for a [`Redactor`] to know them by. No real object can have its name.
    pub(crate) fn as_secret(&self) -> Value {
        let entry = |(index, (value, _)): (usize, &(String, String))| (index.to_string(), value.as_str().into());
        let data: Map<_, _> = self.values.iter().enumerate().map(entry).collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "spec.valuesFrom"}, "stringData": data})
    }

    /// The Secret that some part of this value came from.
    pub(super) fn origin(&self, value: &Value) -> Option<&String> {
        let texts = leaves(&FieldPath::default(), value);
        let holds = |text: &str, secret: &str| match secret.len() {
            MIN_SUBSTRING.. => text.contains(secret),
            _ => text.trim() == secret,
        };
        self.values.iter().find(|(secret, _)| texts.iter().any(|(_, text)| holds(text, secret))).map(|(_, id)| id)
    }

    /// Why an object's pins must not be committed. `known` has the chart's own Secrets.
    pub(super) fn objection(&self, operations: &[PatchOperation], pinned: &Value, known: &Redactor) -> Option<String> {
        let recorded = record::read(pinned);
        let mut written: Vec<_> = recorded.iter().map(|(path, wanted)| (path, wanted)).collect();
        for operation in operations {
            let PatchOperation::Add { path, value, rendered } = operation else { continue };
            written.push((path, value));
            // The live value may be one that the Secret held before, which nothing remembers.
            if let Some(id) = rendered.as_ref().and_then(|rendered| self.origin(rendered)) {
                return Some(format!("{path} comes from {id}, and the patch is committed"));
            }
            let untraced =
                has_dropped_text(&ObjectId::of(pinned), path, value, rendered.as_ref().unwrap_or(&Value::Null));
            if let Some((_, id)) = self.values.first()
                && untraced
            {
                return Some(format!("the live {path} may have come from {id}, and the patch is committed"));
            }
        }
        written.into_iter().find_map(|(path, value)| {
            let origin = match self.origin(value) {
                Some(id) => id.clone(),
                None => known.leaks(path, value).then(|| "a Secret".to_owned())?,
            };
            Some(format!("it would write a value of {origin} ({path}) into a patch, which is committed"))
        })
    }

    /// Why a patch, with the names and keys that it spells out, must not be added to the file.
    pub(super) fn objection_to_text(&self, object: &ObjectId, text: &str) -> Option<String> {
        if let Some((id, why)) = &self.unread {
            return Some(format!(
                "a pinned value may come from {id}, which cannot be read ({why}), and the patch \
                 is committed; pin against a cluster where you may read it"
            ));
        }
        let is_spelt =
            |value: &String| value.len() >= MIN_IN_NAME && (text.contains(value) || object.name.contains(value));
        let (_, id) = self.values.iter().find(|(value, _)| is_spelt(value))?;
        Some(format!("a name in the patch comes from {id}, and the patch is committed"))
    }

    /// Hides both values of each finding where either may come from a Secret. `rendered` is the object's manifest.
    pub(crate) fn mask(&self, object: &mut Judged, rendered: &Value) {
        let redactor = Redactor::new(true, || vec![self.as_secret()]);
        for finding in &mut object.findings {
            let shown = [finding.live.value(), finding.desired.value()];
            let is_known =
                shown.into_iter().chain(finding.path.get(rendered)).any(|value| self.origin(value).is_some());
            let has_text = |value: &&Value| has_dropped_text(&object.id, &finding.path, value, &Value::Null);
            let is_untraced = (self.unread.is_some() && shown.iter().any(has_text))
                || (!self.values.is_empty() && has_dropped_text(&object.id, &finding.path, shown[0], shown[1]));
            if !finding.path.steps().is_empty() && (is_known || is_untraced) {
                finding.live.hide();
                finding.desired.hide();
            }
        }
        let reasons = object.findings.iter_mut().map(|finding| &mut finding.reason);
        for text in reasons.chain(&mut object.warnings) {
            if self.origin(&text.as_str().into()).is_some() {
                *text = redactor.server_text(&ObjectId::default(), text, &[]);
            }
        }
        for remedy in &mut object.remedies {
            let text = report::remedy::means(&remedy.means);
            if self.origin(&text.as_str().into()).is_some() {
                remedy.means = Means::Masked(redactor.server_text(&ObjectId::default(), &text, &[]));
            }
        }
    }
}

/// Whether the live value has free text where the rendered one has nothing, so that nothing tells its origin.
fn has_dropped_text(id: &ObjectId, path: &FieldPath, live: &Value, rendered: &Value) -> bool {
    let kept: HashSet<_> = leaves(path, rendered).into_iter().map(|(path, _)| path).collect();
    let mut found = false;
    scalars(path, live, &mut |path, scalar| {
        found |=
            !kept.contains(path) && !matches!(classify(id, &Value::Null, path, scalar), Class::Name | Class::Plain);
    });
    found
}

/// Every string and number in a value, as text, with its path.
fn leaves(path: &FieldPath, value: &Value) -> Vec<(FieldPath, String)> {
    let mut found = Vec::new();
    scalars(path, value, &mut |path, scalar| {
        found.extend((!scalar.is_boolean()).then(|| (path.clone(), spelling(scalar))))
    });
    found
}
