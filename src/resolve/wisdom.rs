//! Pins that work, but that nobody should get without asking for them.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Resolution;
use super::proof::Draft;
use crate::judge::Upgrade;
use crate::kinds::{Family, Kind, binding, secret};
use crate::model::gitops;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::Action;
use crate::model::words::has_word;

/// A shorter value turns up in other objects by chance.
const MIN_SHARED_CHARS: usize = 3;
/// Selectors follow a pin by themselves, and metadata configures nothing.
const IGNORED_KEYS: [&str; 6] = ["metadata", "selector", "labelSelector", "matchLabels", "status", "apiVersion"];

/// Judges the pins of one set of drafts.
pub(super) struct Wisdom<'a> {
    upgrade: &'a Upgrade<'a>,
    reader: &'a dyn Reader,
    all: &'a [Resolution<'a>],
    drafts: &'a [Draft],
    changes: OnceCell<Vec<TextChange<'a>>>,
}

/// The texts that an object loses and gains, with its pins in place.
struct TextChange<'a> {
    id: &'a ObjectId,
    lost: BTreeSet<String>,
    gained: BTreeSet<String>,
}

impl<'a> Wisdom<'a> {
    pub(super) fn new(
        upgrade: &'a Upgrade<'a>,
        reader: &'a dyn Reader,
        all: &'a [Resolution<'a>],
        drafts: &'a [Draft],
    ) -> Self {
        Self { upgrade, reader, all, drafts, changes: OnceCell::new() }
    }

    /// Why the pin of the object at this position takes the operator's own word. None if it is wise, or has no pin.
    pub(super) fn objection(&self, at: usize) -> Result<Option<String>, ServerError> {
        let (rendered, draft) = (self.all[at].rendered, &self.drafts[at]);
        let Some(pinned) = draft.manifest() else { return Ok(None) };
        if draft.action != Action::Pin || draft.pin.is_none() {
            return Ok(None);
        }
        let family = Kind::for_id(&rendered.id).family;
        if family.runs_once() {
            return Ok(Some("the new version of it would never run".to_owned()));
        }
        if family == Family::Binding {
            return self.kept_right(rendered.api_version, &rendered.id, rendered.manifest, pinned);
        }
        Ok(self.parted_value(&rendered.id, rendered.manifest, pinned))
    }

    fn kept_right(
        &self,
        api_version: &str,
        id: &ObjectId,
        rendered: &Value,
        pinned: &Value,
    ) -> Result<Option<String>, ServerError> {
        let role_of = |binding: &Value| {
            let mut role = binding::role_id(binding);
            if role.kind == "Role" {
                role.namespace.clone_from(&id.namespace);
            }
            role
        };
        let (kept, wanted) = (role_of(pinned), role_of(rendered));
        if kept == wanted {
            return Ok(None);
        }
        Ok(match (self.role(api_version, &kept)?, self.role(api_version, &wanted)?) {
            (Some(old), Some(new)) if binding::is_covered(&old, &[&new]) => None,
            (Some(_), Some(_)) => Some(format!("its subjects would keep rights of {kept} that the change takes away")),
            _ => Some(format!("its subjects would keep the rights of {kept}, which the change may take away")),
        })
    }

    /// A role as it will be after the upgrade.
    fn role(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, ServerError> {
        match self.upgrade.rendered(id) {
            Some(rendered) => Ok(Some(rendered.manifest.clone())),
            None => Ok(self.reader.get(api_version, id)?.present()),
        }
    }

    /// Names an object in which the same value changes, and is not pinned.
    fn parted_value(&self, id: &ObjectId, rendered: &Value, pinned: &Value) -> Option<String> {
        let held_back = TextChange::between(id, pinned, rendered);
        if held_back.gained.is_empty() {
            return None;
        }
        let changes = self.changes.get_or_init(|| self.changes());
        let partner = changes.iter().find(|change| change.goes_with(&held_back))?;
        if partner.id == id {
            return Some("the same value changes in another of its fields".to_owned());
        }
        Some(format!("a value that goes with this one changes in {}", partner.id))
    }

    fn changes(&self) -> Vec<TextChange<'a>> {
        let mut changes = Vec::new();
        for (resolution, draft) in self.all.iter().zip(self.drafts) {
            let rendered = resolution.rendered;
            // What Flux applies for it is judged, and pinned, by itself.
            if gitops::is_helm_release(&rendered.id) {
                continue;
            }
            let live = self.upgrade.live_object(&rendered.id).unwrap_or_default();
            let change = TextChange::between(&rendered.id, &live, draft.manifest().unwrap_or(rendered.manifest));
            if !change.gained.is_empty() && !change.lost.is_empty() {
                changes.push(change);
            }
        }
        changes
    }
}

impl<'a> TextChange<'a> {
    fn between(id: &'a ObjectId, before: &Value, after: &Value) -> Self {
        let (before, after) = (texts(id, before), texts(id, after));
        Self { id, lost: &before - &after, gained: &after - &before }
    }

    /// Whether it turns the other's old value into the other's new one. Two Secrets can also hold a value and
    /// something that is derived from it, such as a hash or a signed certificate.
    fn goes_with(&self, other: &Self) -> bool {
        let shares = |texts: &BTreeSet<String>, values: &BTreeSet<String>| {
            values.iter().any(|value| texts.iter().any(|text| has_word(text, value)))
        };
        let are_secrets = self.id.is_secret() && other.id.is_secret() && self.id != other.id;
        are_secrets || (shares(&self.gained, &other.gained) && shares(&self.lost, &other.lost))
    }
}

/// The strings of an object, with a Secret's decoded.
fn texts(id: &ObjectId, object: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    if id.is_secret() {
        found.extend(secret::values(object).values().map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
    } else {
        collect(object, &mut found);
    }
    found.retain(|text| text.len() >= MIN_SHARED_CHARS);
    found
}

fn collect(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => {
            found.insert(text.clone());
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if !IGNORED_KEYS.contains(&key.as_str()) {
                    collect(field, found);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
