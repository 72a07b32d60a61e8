//! One install and its upgrade, and which of that upgrade's faults are the chart's.

use serde_json::Value;

use super::variants::Variant;
use crate::kinds::Family;
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome, Removed, Verdict};
use crate::session::Session;

/// An upgrade with one set of values.
pub(super) struct Trial {
    pub(super) variant: Variant,
    /// It has the manifests of the install.
    pub(super) session: Session,
    pub(super) installed: Vec<Manifest>,
    pub(super) manifests: Vec<Manifest>,
    pub(super) outcome: Outcome,
}

impl Trial {
    pub(super) fn installed_as(&self, id: &ObjectId) -> Option<&Manifest> {
        let namespace = self.session.namespace();
        self.installed.iter().find(|manifest| ObjectId::of(&manifest.value).stands_for(id, &namespace))
    }

    /// The objects that a judgement of this upgrade deletes with their data.
    pub(super) fn losses<'a>(&self, outcome: &'a Outcome) -> Vec<&'a Removed> {
        let has_data = |removed: &Removed| self.installed_as(&removed.id).is_none_or(|last| shows_data(&last.value));
        outcome.removed.iter().filter(|removed| removed.action == Action::Abort && has_data(removed)).collect()
    }
}

/// Whether an object installs, and then fails its upgrade or loses its data by it.
pub(super) fn is_broken(object: &Judged) -> bool {
    object.action == Action::Abort && matches!(object.verdict, Verdict::Immutable | Verdict::Blocked)
}

/// Charts drop many custom resources that have no data. So one counts only if its spec speaks of storage.
fn shows_data(manifest: &Value) -> bool {
    let spec = manifest["spec"].to_string().to_lowercase();
    Family::of(manifest) != Family::Custom
        || ["storage", "volumeclaim", "persist"].iter().any(|word| spec.contains(word))
}
