//! Markers that stand in a snapshot for values that must not be committed.

const PREFIX: &str = "holdfast-withheld";

/// Whether this text stands for a value that a snapshot withheld.
pub(crate) fn is_marker(text: &str) -> bool {
    text.starts_with(PREFIX)
}
