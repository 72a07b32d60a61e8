//! What may not change.

pub(crate) mod cel;
pub(crate) mod crd;
