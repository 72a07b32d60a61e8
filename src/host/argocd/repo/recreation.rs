//! The commands that replace objects while Argo CD keeps its hands off.

use super::walk::ArgoApplier;
use crate::host::argocd::ArgocdFlags;
use crate::host::argocd::application::IN_CLUSTER;
use crate::host::gitops::consents;
use crate::host::gitops::judging::RepoApplier;
use crate::model::command::ShellCommand;
use crate::model::gitops::Controller;
use crate::model::object::ObjectId;
use crate::run::Request;

/// With this annotation, Argo CD leaves an Application alone.
const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

/// One commit carries the change of every Application, so all are paused before it and resumed after it.
pub(super) fn commands(all: &[(ArgoApplier, Vec<ObjectId>)], flags: &ArgocdFlags, run: &Request) -> Vec<String> {
    let mut steps = Vec::new();
    if all.is_empty() {
        return steps;
    }
    for set in all.iter().filter_map(|(applier, _)| applier.set()) {
        let step = format!("# First release {} with {SKIP} in spec.preservedFields.annotations.", set.id());
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    let annotate = |changes: &[&str]| {
        let commands = all.iter().map(|(applier, _)| {
            let command = ShellCommand::new(&["kubectl", "annotate", "--overwrite"]).with_object(applier.id());
            let command = command.with(changes.iter().copied());
            // The target is the cluster that it applies to, which need not hold the Application.
            let is_here = applier.node().application.destination() == IN_CLUSTER;
            if is_here { run.target.cluster.aim(command).to_string() } else { command.to_string() }
        });
        Vec::from_iter(commands)
    };
    steps.extend(annotate(&[&format!("{SKIP}=true")]));
    for (applier, objects) in all {
        let consents = consents(objects, run);
        steps.push(format!(
            "{} --manifests | {} --yes",
            judge(applier, flags, run, &consents),
            recreate(applier, run, &consents)
        ));
    }
    for (applier, objects) in all {
        steps.push(format!("{} --in-place", judge(applier, flags, run, &consents(objects, run))));
    }
    steps.push("# Commit and push, and wait until the Applications have that commit's specs.".to_owned());
    steps.extend(annotate(&[&format!("{SKIP}-"), "argocd.argoproj.io/refresh=hard"]));
    steps
}

/// This command for one Application, against the cluster, and with no mode.
fn judge(applier: &ArgoApplier, flags: &ArgocdFlags, run: &Request, consents: &[ObjectId]) -> ShellCommand {
    let (id, cluster) = (applier.id(), applier.node().application.destination());
    let command = flags
        .shared
        .pass_on(ShellCommand::new(&["holdfast", "argocd"]))
        .with(["--name".to_owned(), format!("{}/{}", id.namespace.as_deref().unwrap_or_default(), id.name)])
        .with_flag("--destination", Some(cluster).filter(|cluster| *cluster != IN_CLUSTER))
        .with_flag("-n", &run.given.keys.namespace)
        .with_flag("--on-change", run.given.keys.on_change);
    run.pass_on(command, consents)
}

fn recreate(applier: &ArgoApplier, run: &Request, consents: &[ObjectId]) -> ShellCommand {
    let application = &applier.node().application;
    let method = if application.has_option("ServerSideApply=true") { "server" } else { "client" };
    let command = ShellCommand::new(&["holdfast", "recreate", "--on-change", "recreate"])
        .with(["-n", application.namespace(), "--applier", method])
        .with(["--field-manager", Controller::Argocd.manager(), "--force-conflicts"]);
    run.pass_on(command, consents)
}
