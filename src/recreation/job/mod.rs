//! A recreation that a Job carries out in the cluster, while a hold keeps the applier back.
//!
//! The Job has an intent, and no manifests. A successor is the live object as it was applied, with other fixed fields.

pub(crate) mod changes;
mod hold;
pub(crate) mod in_cluster;
pub(crate) mod intent;
pub(crate) mod manifests;
pub(super) mod progress;
pub(crate) mod renames;
mod rights;
pub(crate) mod run;
mod successors;
mod watch;
pub(crate) mod work;
