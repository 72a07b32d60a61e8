//! The order in which a sync applies objects. It starts a wave when the one before it is healthy.

use serde_json::Value;

use crate::model::object::{annotation, set_annotation};

pub(super) const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// Mirrors `syncwaves.Wave`, which falls back on the weight of a Helm hook.
pub(super) fn of(object: &Value) -> i64 {
    [WAVE, "helm.sh/hook-weight"].iter().find_map(|key| annotation(object, key)?.parse().ok()).unwrap_or(0)
}

pub(super) fn set(object: &mut Value, wave: i64) {
    set_annotation(object, WAVE, &wave.to_string());
}
