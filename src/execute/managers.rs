//! Gives the fields that holdfast has written to their managers, so that the applier can change and drop them. No
//! write can do that along with the fields themselves.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::api::Api;
use crate::plan::saved::{fields_of_holdfast, managers};

/// Gives an object the managers that it had when it was saved, if holdfast has taken a field from them since.
pub(super) fn restore(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    let taken = fields_of_holdfast(now);
    if taken.is_some() && taken != fields_of_holdfast(saved) { set(api, now, managers(saved)) } else { Ok(()) }
}

/// An empty list would change nothing.
pub(super) fn set(api: &Api, now: &Value, wanted: &[Value]) -> Result<()> {
    if !wanted.is_empty() && managers(now) != wanted {
        api.patch(now, json!({"metadata": {"managedFields": wanted}}))?;
    }
    Ok(())
}
