//! What may not change.
