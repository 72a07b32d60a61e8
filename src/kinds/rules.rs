//! The rows of `rules.yaml`, and how one is applied to an update.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cel::{self, Unevaluated};
use crate::model::object::ObjectId;
use crate::model::path::{FieldPath, PathStep};
use crate::model::version::KubeVersion;
use crate::schema::Shape;
use crate::schema::diff::differences;

/// One restriction on updates. The head of `rules.yaml` describes the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(crate) struct FieldRule {
    pub(crate) id: String,
    pub(crate) kinds: Vec<String>,
    pub(crate) paths: Vec<FieldPath>,
    pub(crate) except: Vec<FieldPath>,
    pub(crate) change: AllowedChange,
    pub(crate) when: Option<String>,
    pub(crate) unless: Option<String>,
    pub(crate) condition: Option<String>,
    pub(crate) since: Option<KubeVersion>,
    pub(crate) until: Option<KubeVersion>,
    pub(crate) report: RuleReport,
    pub(crate) also: Vec<FieldPath>,
    pub(crate) selects_template: bool,
    pub(crate) needs: Option<String>,
    pub(crate) effect: Effect,
    pub(crate) reason: String,
    pub(crate) cost: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AllowedChange {
    #[default]
    Never,
    SetOnce,
    Reorder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RuleReport {
    #[default]
    Differences,
    Path,
    Keys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Effect {
    #[default]
    Refused,
    Stale,
    Ignored,
}

pub(crate) static RULES: LazyLock<Vec<FieldRule>> =
    LazyLock::new(|| crate::manifest::embedded(include_str!("rules.yaml")));

/// The two sides of an update, both normalized.
pub(crate) struct Update<'a> {
    pub(crate) old: &'a Value,
    pub(crate) new: &'a Value,
    pub(crate) shape: Shape<'a>,
    /// A claim's StorageClass: null if there is none, and nothing if that is not known.
    pub(crate) class: Option<&'a Value>,
}

/// A change that a rule forbids, or may forbid.
pub(crate) struct Hit {
    /// The rule's path.
    pub(crate) root: FieldPath,
    /// What differs under it.
    pub(crate) differences: Vec<FieldPath>,
    /// Why the rule's condition has no answer.
    pub(crate) undecided: Option<Unevaluated>,
}

impl FieldRule {
    pub(crate) fn is_for(&self, id: &ObjectId) -> bool {
        self.kinds.iter().any(|kind| kind == "*" || kind.split_once('.').unwrap_or((kind, "")) == (&id.kind, &id.group))
    }

    pub(crate) fn holds_in(&self, version: KubeVersion) -> bool {
        self.since.is_none_or(|since| since <= version) && self.until.is_none_or(|until| version <= until)
    }

    pub(crate) fn hits(&self, update: &Update) -> Vec<Hit> {
        let roots = self.paths.iter().flat_map(|pattern| pattern.expand(&[update.old, update.new]));
        // A list item that comes or goes does not change the fields in it.
        let paired = |root: &FieldPath| {
            let last_item = root.steps().iter().rposition(|step| matches!(step, PathStep::Index(_)));
            let item: FieldPath = root.steps()[..last_item.map_or(0, |at| at + 1)].iter().cloned().collect();
            item.get(update.old).is_some() && item.get(update.new).is_some()
        };
        roots.filter(paired).filter_map(|root| self.hit(update, root)).collect()
    }

    fn hit(&self, update: &Update, root: FieldPath) -> Option<Hit> {
        let [old, new] = [update.old, update.new].map(|object| root.get(object).unwrap_or(&Value::Null));
        let within = |part: &Value, whole: &Value| {
            part.as_array()
                .zip(whole.as_array())
                .is_some_and(|(part, whole)| part.iter().all(|item| whole.contains(item)))
        };
        let allowed = match self.change {
            AllowedChange::Never => false,
            AllowedChange::SetOnce => old.is_null(),
            AllowedChange::Reorder => within(old, new) && within(new, old),
        };
        if allowed || old == new {
            return None;
        }
        let differences = differences(update.old, update.new, update.shape, &root, &self.except);
        if differences.is_empty() {
            return None;
        }
        let key: Value = root.last_key().into();
        let mut bindings =
            vec![("self", update.new), ("oldSelf", update.old), ("value", new), ("oldValue", old), ("key", &key)];
        bindings.extend(update.class.map(|class| ("class", class)));
        let test = |source: &Option<String>, absent: bool| {
            source.as_ref().map_or(Ok(absent), |source| cel::holds(source, &bindings))
        };
        let undecided = match test(&self.when, true) {
            Ok(false) => return None,
            applies => match (applies, test(&self.unless, false)) {
                (_, Ok(true)) => return None,
                (Err(why), _) | (_, Err(why)) => Some(why),
                (Ok(_), Ok(false)) => None,
            },
        };
        Some(Hit { root, differences, undecided })
    }
}
