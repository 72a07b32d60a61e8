//! What a host knows of its applier, its input and its output. The defaults are those of a pipe into kubectl.

use std::sync::Arc;

use serde_json::Value;

use super::renderer::Renderer;
use crate::model::gitops::{Controller, SyncOptions};
use crate::policy::Applier;

/// What the applier is about to do. It decides which hooks run, and what is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operation {
    /// An apply or an upgrade. Where a release has no record yet, that is its install.
    #[default]
    Apply,
    Install,
    Rollback,
    /// It reads `keep` from the release's record, and not from the live objects.
    Uninstall,
}

/// How the applier behaves.
#[derive(Clone, Debug, Default)]
pub(crate) struct ApplierTraits {
    pub(crate) operation: Operation,
    /// How it merges a manifest with the live object. Without it, each live object tells.
    pub(crate) method: Option<Applier>,
    pub(crate) field_manager: Option<String>,
    /// Helm 4's `--server-side`. Without it, the release keeps its method.
    pub(crate) server_side: Option<bool>,
    /// It takes fields from other managers.
    pub(crate) forces_conflicts: bool,
    /// It sends whole objects in place of patches.
    pub(crate) sends_whole_objects: bool,
    /// What an Argo CD Application says for all of its objects.
    pub(crate) sync: SyncOptions,
    /// It deletes and creates an object whose update is refused.
    pub(crate) recreates_refused: bool,
    /// It deletes what the manifests lack, whatever `--no-prune` says.
    pub(crate) always_prunes: bool,
    /// It treats the hooks among the manifests as Helm does.
    pub(crate) knows_hooks: bool,
    /// It runs none of them this time.
    pub(crate) skips_hooks: bool,
    /// It takes over objects that are not the release's.
    pub(crate) adopts: bool,
    /// holdfast runs it after the replacements, so it can create successors in its own order.
    pub(crate) creates_successors: bool,
    /// It sends a create for each copy of a new object, unless it applies server-side.
    pub(crate) creates_each_copy: bool,
    /// It installs a chart's `crds/` before the first revision.
    pub(crate) installs_definitions: bool,
    /// It tries again until a namespace or a kind has come from elsewhere.
    pub(crate) retries: bool,
    /// It uninstalls or rolls back after a failure.
    pub(crate) undoes_failure: bool,
    /// The CRDs and namespaces that something else applies before the manifests.
    pub(crate) applied_first: Arc<[Value]>,
    /// Asks it for its version. That starts a process, so it waits for a reason.
    pub(crate) ask_version: Option<fn() -> Option<semver::Version>>,
}

/// What is known of the manifests.
#[derive(Clone, Debug, Default)]
pub(crate) struct InputTraits {
    /// They leave out objects that stay.
    pub(crate) is_partial: bool,
    /// No record tells what their Application last applied, so the tracking marks of live objects must.
    pub(crate) lacks_inventory: bool,
    /// The applier itself has rendered them, so nothing substitutes or decrypts a value later.
    pub(crate) is_final: bool,
    /// Names and namespaces may change after holdfast has seen them.
    pub(crate) may_be_renamed: bool,
    /// They may have been rendered as revision 1, whatever the release's is, and so may the names of hooks.
    pub(crate) lacks_revision: bool,
    /// The chart's `lookup` had no cluster to ask.
    pub(crate) lacks_lookup: bool,
    /// Local configuration, whose names the manifests' references follow like any others.
    pub(crate) unapplied: Vec<Value>,
    /// Set where the host renders the chart itself.
    pub(crate) renderer: Option<Renderer>,
}

/// What becomes of holdfast's edits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OutputTraits {
    /// They end up in files that users commit, where no secret may go.
    pub(crate) is_committed: bool,
    /// They become patches, which cannot add an object.
    pub(crate) is_patches: bool,
    /// They cannot give an object another name.
    pub(crate) has_fixed_names: bool,
}

/// What the run is for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Purpose {
    /// It goes on to plan the replacement of what it marks.
    pub(crate) plans: bool,
    /// A Job in the repository replaces what it marks.
    pub(crate) leads_to_job: bool,
    /// Its output goes to `holdfast recreate`, which looks for unfinished runs itself.
    pub(crate) feeds_recreation: bool,
    /// If it stops, it goes on to work out what would resolve all of it.
    pub(crate) advises: bool,
    /// It pins a conflict on which no flag, rule or annotation speaks, if that pin is a wise one.
    pub(crate) pins_unasked: bool,
    /// With no `--probe`, it gives a dry run to every object that changes.
    pub(crate) probes_changes: bool,
    /// It follows each of this controller's appliers among the manifests to what that applies.
    pub(crate) follows: Option<Controller>,
    /// It is one of several that share a command line, so a flag that does nothing here may serve another.
    pub(crate) shares_flags: bool,
    /// The applier writes nothing in it.
    pub(crate) is_dry_run: bool,
    /// It fails open, so a custom resource may go unless something shows that it holds data.
    pub(crate) needs_sign_of_data: bool,
    /// The spelling of the policy's kinds and fields has been checked already.
    pub(crate) is_vetted: bool,
}
