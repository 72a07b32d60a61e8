//! Where a run acts.

use std::path::PathBuf;

use crate::model::command::ShellCommand;
use crate::model::helm::ReleaseId;
use crate::model::object::ObjectId;

#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    pub(crate) cluster: ClusterChoice,
    /// The namespace of manifests that name none.
    pub(crate) namespace: Option<String>,
    /// The run's own namespace, where `namespace` is not given or is that of one release among many.
    pub(crate) home: Option<String>,
    pub(crate) release: Option<ReleaseId>,
    /// The Flux Kustomization that applies the manifests, and prunes what they drop.
    pub(crate) kustomization: Option<ObjectId>,
    /// The Argo CD Application that does.
    pub(crate) application: Option<ObjectId>,
}

/// What picks the cluster. Once a run has connected it names its context, so that no other program, and no command
/// that it prints, follows a change of the current one.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterChoice {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
}

impl Target {
    /// The namespace that consent means where it gives none.
    pub(crate) fn home(&self) -> Option<&str> {
        self.home.as_deref().or(self.namespace.as_deref())
    }

    /// A command of kubectl about one object of this cluster. `rest` follows the object.
    pub(crate) fn kubectl(&self, verb: &[&str], id: &ObjectId, rest: &[&str]) -> ShellCommand {
        let command = ShellCommand::new(&["kubectl"]).with(verb.iter().copied());
        self.cluster.aim(command.with_object(id).with(rest.iter().copied()))
    }
}

impl ClusterChoice {
    /// Points a command of holdfast, kubectl, Flux or Helm at the cluster.
    pub(crate) fn aim(&self, command: ShellCommand) -> ShellCommand {
        let context_flag = if command.program() == "helm" { "--kube-context" } else { "--context" };
        let mut command = command;
        if !command.has("--kubeconfig") {
            command = command.with_flag("--kubeconfig", self.kubeconfig.iter().map(|path| path.display()));
        }
        if !command.has(context_flag) {
            command = command.with_flag(context_flag, &self.context);
        }
        command
    }
}
