//! The record that Helm creates before an upgrade or a rollback writes anything.

use serde_json::Value;

use crate::model::helm::{self, ReleaseId, Revision};
use crate::model::object::{ObjectId, items, text};

/// The kinds in which Helm keeps its records.
pub(super) const KINDS: [&str; 2] = ["Secret", "ConfigMap"];

/// Whether a record that another follows is that of a revision which never went through. One that is still pending
/// was killed.
pub(super) fn has_failed(stored: &Value) -> bool {
    matches!(text(stored, "/metadata/labels/status"), "failed" | "pending-upgrade")
}

/// A release record that announces an upgrade or a rollback.
pub(super) struct PendingRelease {
    pub(super) release: ReleaseId,
    pub(super) is_rollback: bool,
    pub(super) kind: &'static str,
    pub(super) stored: Value,
}

impl PendingRelease {
    /// None for any other object, and for the record of a first install.
    pub(super) fn of(stored: Value, namespace: &str) -> Option<Self> {
        let id = ObjectId::of(&stored);
        let kind = KINDS.into_iter().find(|kind| id.is("", kind))?;
        let label = |key: &str| stored["metadata"]["labels"][key].as_str();
        let is_rollback = match (label("owner")?, label("status")?) {
            ("helm", "pending-upgrade") => false,
            ("helm", "pending-rollback") => true,
            _ => return None,
        };
        let release = ReleaseId { namespace: namespace.to_owned(), name: label("name")?.to_owned() };
        Some(Self { release, is_rollback, kind, stored })
    }

    pub(super) fn revision(&self) -> Option<Revision> {
        let ReleaseId { namespace, name } = self.release.clone();
        Some(Revision {
            release: name,
            namespace,
            revision: text(&self.stored, "/metadata/labels/version").parse().ok()?,
        })
    }

    /// The record of the revision before this one.
    pub(super) fn predecessor(&self) -> Option<ObjectId> {
        let revision = self.revision()?.revision.checked_sub(1)?;
        Some(ObjectId::new(
            "",
            self.kind,
            Some(&self.release.namespace),
            &helm::record_name(&self.release.name, revision),
        ))
    }

    /// A program that embeds Helm applies under its own name, which the server has noted on the record. Helm's own
    /// and Flux's are told from the live objects.
    pub(super) fn field_manager(&self) -> Option<String> {
        let manager = text(items(&self.stored, "/metadata/managedFields").first()?, "/manager");
        let is_known = ["helm", "kubectl"].iter().any(|known| manager.to_lowercase().starts_with(known));
        (!is_known).then(|| manager.to_owned())
    }
}
