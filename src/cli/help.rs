//! Which of the shared flags each command's help shows, and the defaults that differ there.
//!
//! Every command takes them all, so that one set of flags can serve several commands.

use clap::{Arg, Command};

const CLUSTER: &str = "namespace context kubeconfig timeout verbose";
const JUDGING: &str = "policy consent skip kube_version strict report show_env show_values";
const RESOLVING: &str = "on_change move_data renamed";
const REPLACING: &str = "old_volume copy_image all_at_once max_downtime clear_finalizers";
const FILTERING: &str = "probe on_error live previous";
const APPLIER: &str = "applier field_manager release no_prune force_conflicts";

/// The ids of the shared flags that bear on a command, with spaces between them.
fn flags_of(command: &str) -> &'static [&'static str] {
    match command {
        "" | "check" => &[CLUSTER, JUDGING, RESOLVING, FILTERING, APPLIER, "mark_for"],
        "recreate" => &[CLUSTER, JUDGING, RESOLVING, REPLACING, APPLIER, "previous"],
        "flux" => &[CLUSTER, JUDGING, RESOLVING, REPLACING, FILTERING, "applier field_manager"],
        "argocd" => &[CLUSTER, JUDGING, RESOLVING, REPLACING, "probe on_error live no_prune"],
        "chart" => &["policy consent skip kube_version report show_env show_values namespace release"],
        "snapshot" => &[CLUSTER, "policy previous release applier field_manager no_prune"],
        "restore" => &[CLUSTER, "policy consent report clear_finalizers"],
        "gate" => &["context kubeconfig timeout verbose policy consent skip strict probe on_error field_manager"],
        "status" | "pins" => &[CLUSTER],
        "rules" => &["kube_version live"],
        _ => &[],
    }
}

/// What a shared flag means to one command, where that is not what it means to the filter.
fn help_for(command: &str, flag: &str) -> Option<&'static str> {
    Some(match (command, flag) {
        ("flux" | "argocd", "on_change") => {
            "What to do when an immutable field would change [default: pin, where that is safe]"
        }
        ("flux", "namespace") => "The namespace of manifests that name none [default: default]",
        ("argocd", "namespace") => "Argo CD's own namespace [default: argocd]",
        ("flux" | "argocd", "probe") => "Which objects get a dry run [default: with --repo, all that change]",
        ("flux" | "argocd", "copy_image") => "The image that copies data [default: that of --image]",
        ("recreate", "previous") => "The manifests last applied; it takes --context or --kubeconfig too",
        ("gate", "probe") => "Which objects get a dry run [default: suspects]",
        ("check", "probe") => "Which objects get a dry run [default: all]",
        ("chart", "namespace") => "The namespace to render with [default: default]",
        ("chart", "release") => "The name of the release to render with [default: my-release]",
        ("gate", "timeout") => "The most time for one review [default: 30s]",
        ("status" | "pins", "namespace") => "The namespace to look in [default: the context's]",
        ("restore", "namespace") => "The namespace that holds a run's backup [default: the context's]",
        _ => return None,
    })
}

/// Gives each command its own copy of the shared flags.
pub(super) fn tailored(program: Command) -> Command {
    let shared = Vec::from_iter(program.get_arguments().filter(|flag| flag.is_global_set()).cloned());
    program.mut_args(|flag| tailor("", flag)).mut_subcommands(|command| with_own_flags(command, &shared))
}

fn with_own_flags(command: Command, shared: &[Arg]) -> Command {
    let is_lacking = |flag: &&Arg| command.get_arguments().all(|own| own.get_id() != flag.get_id());
    let own = Vec::from_iter(shared.iter().filter(is_lacking).map(|flag| tailor(command.get_name(), flag.clone())));
    command.args(own)
}

fn tailor(command: &str, flag: Arg) -> Arg {
    let id = flag.get_id().as_str();
    let applies = flags_of(command).iter().flat_map(|group| group.split(' ')).any(|own| own == id);
    match help_for(command, id) {
        Some(help) => flag.help(help),
        None => flag.hide(!applies),
    }
}
