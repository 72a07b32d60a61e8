//! The KRM function, with no orchestrator.

mod metadata;
mod protocol;
