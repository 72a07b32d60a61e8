//! A request's own command line, and the commands that carry on from it.

use std::path::PathBuf;

use super::Request;
use crate::model::command::ShellCommand;
use crate::model::helm::Revision;
use crate::model::object::ObjectId;
use crate::policy::{Consent, Policy, flag_value};

/// What the command line says. A policy file may say the same for years, and mostly to no effect.
#[derive(Clone, Debug, Default)]
pub(crate) struct GivenFlags {
    /// The flags that are keys of a policy too.
    pub(crate) keys: Policy,
    pub(crate) policy_files: Vec<PathBuf>,
    pub(crate) release: Option<String>,
    pub(crate) force_conflicts: bool,
    /// The whole command line, where it is holdfast's own and is text.
    pub(crate) command: Option<ShellCommand>,
}

impl Request {
    /// The command that makes this request again.
    pub(crate) fn command(&self) -> Option<ShellCommand> {
        let command = self.given.command.clone()?;
        // A flag would turn a comparison of two renders into a run against a cluster.
        Some(if self.is_offline() { command } else { self.target.cluster.aim(command) })
    }

    /// Gives another command of holdfast this run's policy and its cluster, and consent for these objects.
    pub(crate) fn pass_on(&self, command: ShellCommand, consents: &[ObjectId]) -> ShellCommand {
        let keys = &self.given.keys;
        let is_listed = |consent: &Consent| consents.iter().any(|id| consent.names(id, self.target.home()));
        let other_consents = keys.consent.iter().filter(|consent| !is_listed(consent));
        let command = command
            .with_switch("--move-data", keys.move_data)
            .with_flag("--renamed", &keys.renamed)
            .with_flag("--consent", consents.iter().map(flag_value))
            .with_flag("--consent", other_consents)
            .with_flag("--skip", &keys.skip)
            .with_flag("--policy", self.given.policy_files.iter().map(|path| path.display()))
            .with_flag("--old-volume", keys.old_volume)
            .with_flag("--copy-image", &keys.copy_image)
            .with_switch("--all-at-once", keys.all_at_once)
            .with_flag("--max-downtime", &keys.max_downtime)
            .with_switch("--clear-finalizers", keys.clear_finalizers);
        self.target.cluster.aim(command)
    }

    /// The command that undoes a run. `run` are the words that name it.
    pub(crate) fn restore_command(&self, run: Vec<String>, consents: &[ObjectId]) -> ShellCommand {
        let command = ShellCommand::new(&["holdfast", "restore"]).with(run);
        self.target.cluster.aim(command.with_flag("--consent", consents.iter().map(flag_value)))
    }

    /// The plain `helm rollback` to a revision.
    pub(crate) fn rollback_command(&self, to: &Revision) -> ShellCommand {
        self.target.cluster.aim(ShellCommand::new(&["helm"]).with(rollback_words(to)))
    }

    /// The rollback that crosses a recreation. It gets nothing of this run's policy that could erase a volume.
    pub(crate) fn way_back(&self, to: &Revision, consents: &[ObjectId], moves_data: bool) -> ShellCommand {
        let command = ShellCommand::new(&["helm", "holdfast"]).with(rollback_words(to));
        let mut command = self.target.cluster.aim(command).with(["--on-change", "recreate"]);
        if moves_data {
            command = command
                .with(["--move-data"])
                .with_flag("--copy-image", &self.policy.copy_image)
                .with_switch("--all-at-once", self.policy.all_at_once)
                .with_flag("--max-downtime", &self.policy.max_downtime);
        }
        command.with_flag("--consent", consents.iter().map(flag_value)).with_flag("--skip", &self.policy.skip)
    }
}

fn rollback_words(to: &Revision) -> [String; 5] {
    ["rollback", &to.release, &to.revision.to_string(), "--namespace", &to.namespace].map(str::to_owned)
}
