//! What may not change, and what is invalid: rows of data for built-in kinds, a CRD's own rules for custom ones.

pub(crate) mod builtin;
pub(crate) mod cel;
pub(crate) mod crd;
pub(crate) mod diff;
pub(crate) mod listing;
pub(crate) mod validity;

use serde::de::DeserializeOwned;

/// Reads one of the tables that are built in.
pub(crate) fn embedded<T: DeserializeOwned>(yaml: &str) -> T {
    let document = crate::manifest::parse(yaml).expect("a built-in table is YAML").swap_remove(0);
    serde_json::from_value(document).expect("a built-in table has its rows' form")
}
