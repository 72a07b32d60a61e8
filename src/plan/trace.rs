//! What an unfinished run leaves on live objects, for people and for a user who cannot read its backup.

use serde_json::Value;

use super::handover;
use super::saved::has_set;
use crate::kinds::writers;

/// On a workload that holdfast has stopped, with the reason.
pub(crate) const STOPPED: &str = "holdfast/stopped";
/// The fields of a spec by which a move pauses a workload or an autoscaler.
const PAUSES: [&str; 3] = ["replicas", "suspend", "behavior"];

/// Whether holdfast has paused the object, or pointed it at pods that it hands over, and has yet to undo that. A run
/// that ends hands each field back to its manager.
pub(crate) fn is_held(object: &Value) -> bool {
    let is_stopped = writers::is_paused(object) && PAUSES.iter().any(|key| has_set(object, key));
    let is_frozen = object["spec"]["paused"] == true && has_set(object, "paused");
    is_stopped || is_frozen || writers::is_gated(object) || handover::is_bridged(object)
}
