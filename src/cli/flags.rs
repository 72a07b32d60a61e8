//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::host::argocd::ArgocdFlags;
use crate::host::chart::ChartFlags;
use crate::host::flux::FluxFlags;
use crate::host::gate::GateFlags;
use crate::host::helm::{FlagReader, HelmFlags};
use crate::model::command::ShellCommand;
use crate::model::version::KubeVersion;
use crate::policy::Policy;
use crate::policy::{Applier, Probe};
use crate::policy::{Consent, Marker, OldVolume, OnChange, OnError, Renamed};
use crate::recreation::operator::{Agreement, Operator};
use crate::run::GivenFlags;

use crate::report::{Format, rules};

const EXIT_STATUS: &str = "\
Exit status:
  0  the change goes through and loses nothing, once what you had marked is recreated
  1  something would be refused or dropped, or data would or may go without consent
  2  holdfast failed to look at something that the change touches, or at its input";

/// Catches changes to immutable Kubernetes fields before they are applied.
///
/// With no command it is a filter: manifests in on stdin, manifests that the cluster will accept out on stdout.
#[derive(Debug, Parser)]
#[command(name = "holdfast", version, after_help = EXIT_STATUS, args_override_self = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) shared: GlobalFlags,
}

impl Cli {
    pub(super) fn definition() -> clap::Command {
        super::help::tailored(Self::command())
    }

    /// Flags may stand before and after a command's name.
    pub(super) fn read(arguments: &[OsString]) -> Result<Self, clap::Error> {
        let parse = |words: &[OsString]| {
            let matches = Self::definition().try_get_matches_from([OsString::from("holdfast")].iter().chain(words))?;
            Self::from_arg_matches(&matches)
        };
        let mut cli = parse(arguments)?;
        // clap would let a list after the name, such as `--policy`, replace the one before it.
        if cli.command.is_some() && arguments[0].as_encoded_bytes().starts_with(b"-") {
            let is_name = |at: &usize| {
                Self::command().find_subcommand(&arguments[*at]).is_some() && parse(&arguments[..*at]).is_ok()
            };
            let mut moved = arguments.to_vec();
            moved[..=(0..arguments.len()).find(is_name).unwrap_or(0)].rotate_right(1);
            cli = parse(&moved)?;
        }
        cli.shared.arguments = arguments.iter().map(|word| word.clone().into_string().ok()).collect();
        Ok(cli)
    }
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Give each object's verdict, and write no manifests
    Check {
        /// Files, folders, or - for stdin [default: stdin]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The form of the report
        #[arg(short, long, default_value = "text", value_name = "FORMAT")]
        output: Format,
        /// Ask the clusters of several kubeconfig contexts side by side, and give one table
        #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
        contexts: Vec<String>,
    },
    /// Print the live state that manifests need, for --live
    Snapshot {
        /// Files, folders, or - for stdin [default: stdin]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Keep the values of Secrets; such a snapshot must not be committed
        #[arg(long)]
        include_secrets: bool,
    },
    /// Replace the objects that are marked for recreation, after saving a backup
    Recreate {
        /// Files, folders, or - for stdin [default: stdin]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Show the plan and its digest, and change nothing
        #[arg(long, help_heading = "Recreation")]
        dry_run: bool,
        #[command(flatten)]
        plan: PlanFlags,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Carry out the intent of a Job that `holdfast flux --image` has written
    #[command(hide = true)]
    Job {
        /// The file of the intent
        intent: PathBuf,
        /// A folder that the pod can write to
        #[arg(long, value_name = "FOLDER")]
        backup_dir: PathBuf,
    },
    /// Put back what a recreation removed
    Restore {
        /// The file that a recreation saved, or the name of its run
        backup: PathBuf,
        /// Show the plan and its digest, and change nothing
        #[arg(long, help_heading = "Recreation")]
        dry_run: bool,
        #[command(flatten)]
        plan: PlanFlags,
    },
    /// List unfinished runs, kept volumes, backups and pins, each with the command that ends it
    Status {
        #[command(flatten)]
        list: ListFlags,
        /// Where backups are kept [default: holdfast/backups in the user's state folder]
        #[arg(long, value_name = "FOLDER")]
        backup_dir: Option<PathBuf>,
    },
    /// Remove the backups of runs that have ended; they can hold the values of Secrets
    PruneBackups {
        /// The names of runs, as `holdfast status` lists them
        #[arg(value_name = "NAME", required_unless_present = "older_than")]
        names: Vec<String>,
        /// Only those whose run began longer ago than this, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Name them, and remove nothing
        #[arg(long)]
        dry_run: bool,
        /// Where backups are kept [default: holdfast/backups in the user's state folder]
        #[arg(long, value_name = "FOLDER")]
        backup_dir: Option<PathBuf>,
    },
    /// List the pins that stand in a namespace or cluster
    Pins {
        #[command(flatten)]
        list: ListFlags,
        /// Exit 1 if a pin stands, and 2 if none was found but a kind could not be read
        #[arg(long)]
        fail: bool,
    },
    /// Print what is immutable, and why
    Rules {
        /// One kind, such as StatefulSet or pvc [default: every kind]
        kind: Option<String>,
        /// The form of the list
        #[arg(short, long, default_value = "text", value_name = "FORMAT")]
        output: rules::RulesFormat,
    },
    /// Judge a Flux repository or one HelmRelease, and write the pins into it as patches
    Flux(FluxFlags),
    /// Judge an Argo CD repository, and write the pins into its Applications; or be its plugin
    Argocd(ArgocdFlags),
    /// Tell a chart's author what will break its upgrades; it needs no cluster
    Chart(ChartFlags),
    /// Serve the admission webhook that stops a bad Helm upgrade before its first write
    Gate(GateFlags),
    /// Install holdfast into another tool
    Install {
        #[command(subcommand)]
        integration: Integration,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Subcommand)]
pub(super) enum Integration {
    /// Install `helm holdfast`, for Helm 3 and Helm 4
    Helm {
        /// Also install Helm 4's `--post-renderer holdfast`; Helm 3 then loads no plugin from the same folder
        #[arg(long)]
        helm4_only: bool,
    },
}

// What every command that carries a plan out takes.
#[derive(Debug, Args)]
pub(super) struct PlanFlags {
    /// Carry the plan out without asking
    #[arg(long, help_heading = "Recreation")]
    yes: bool,
    /// Carry the plan out without asking, but only if it has this digest
    #[arg(long, value_name = "DIGEST", value_parser = NonEmptyStringValueParser::new(), help_heading = "Recreation")]
    approve: Option<String>,
    /// Also print the whole plan to stdout, in this form
    #[arg(short, long, value_name = "FORMAT", help_heading = "Recreation")]
    output: Option<Format>,
    /// The most time to wait for one thing, such as an object to go or pods to be ready
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    #[arg(help_heading = "Recreation")]
    wait: Duration,
    /// Where backups are kept [default: holdfast/backups in the user's state folder]
    #[arg(long, value_name = "FOLDER", help_heading = "Recreation")]
    backup_dir: Option<PathBuf>,
}

impl From<PlanFlags> for Operator {
    fn from(PlanFlags { yes, approve, output, wait, backup_dir }: PlanFlags) -> Self {
        let agreement = match approve {
            // With both flags, the stricter counts.
            Some(digest) => Agreement::Digest(digest),
            None if yes => Agreement::AnyPlan,
            None => Agreement::Prompt(super::prompt::agrees),
        };
        Self { agreement, wait, backup_dir, output, job_image: None }
    }
}

// What the commands take that can have a Job carry their plan out.
#[derive(Debug, Args)]
pub(super) struct JobFlags {
    /// Have a Job carry the plan out, and follow its log
    #[arg(long, requires = "image", help_heading = "Recreation")]
    in_cluster: bool,
    /// The image of that Job
    #[arg(long, value_name = "IMAGE", requires = "in_cluster", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Recreation")]
    image: Option<String>,
}

impl JobFlags {
    pub(super) fn operator(self, plan: PlanFlags) -> Operator {
        Operator { job_image: self.image.filter(|_| self.in_cluster), ..plan.into() }
    }
}

#[derive(Debug, Args)]
pub(super) struct ListFlags {
    /// Look in every namespace, and at cluster-scoped objects
    #[arg(short = 'A', long)]
    pub(super) all_namespaces: bool,
    /// The form of the list
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub(super) output: ListFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum ListFormat {
    Text,
    Json,
}

// What holdfast takes under Helm. It has no commands there: Helm would take their output for the release.
#[derive(Debug, Parser)]
#[command(name = "holdfast", no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct UnderHelm {
    #[command(flatten)]
    shared: GlobalFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) const UNDER_HELM: FlagReader = FlagReader {
    definition: UnderHelm::command,
    read: |arguments| {
        let UnderHelm { shared, plan, job } = UnderHelm::try_parse_from(arguments)?;
        Ok(HelmFlags { given: shared.into(), operator: job.operator(plan) })
    },
};

// The flags that every command takes, before or after its name. Each beats the policy's key of the same name.
// A doc comment here would become the help text of every command that flattens it.
#[derive(Clone, Debug, Default, Args)]
pub(super) struct GlobalFlags {
    /// What to do when an immutable field would change [default: abort]
    #[arg(long, global = true, value_name = "ACTION", help_heading = "Policy")]
    pub(super) on_change: Option<OnChange>,
    /// A policy file; several all apply, the later first
    #[arg(long, global = true, value_name = "FILE", help_heading = "Policy")]
    pub(super) policy: Vec<PathBuf>,
    /// Allow recreating or removing one object that holds data
    #[arg(long, global = true, value_name = "KIND/[NAMESPACE/]NAME", value_delimiter = ',', help_heading = "Policy")]
    pub(super) consent: Vec<Consent>,
    /// Let one object through unjudged and untouched
    #[arg(long, global = true, value_name = "KIND/[NAMESPACE/]NAME", value_delimiter = ',', help_heading = "Policy")]
    pub(super) skip: Vec<Consent>,
    /// Also write this applier's own recreate marker
    #[arg(long, global = true, value_name = "APPLIER", value_delimiter = ',', help_heading = "Policy")]
    pub(super) mark_for: Vec<Marker>,
    /// What becomes of a replaced claim's volume [default: keep]
    #[arg(long, global = true, value_name = "FATE", help_heading = "Policy")]
    pub(super) old_volume: Option<OldVolume>,
    /// Give a replaced or renamed claim its data
    #[arg(long, global = true, help_heading = "Policy")]
    pub(super) move_data: bool,
    /// The new name of a workload, claim or claim template, where holdfast cannot tell
    #[arg(long, global = true, value_name = "OLD=NEW", value_delimiter = ',', help_heading = "Policy")]
    pub(super) renamed: Vec<Renamed>,
    /// The image that copies data, with rsync and a POSIX shell [default: a pinned instrumentisto/rsync-ssh]
    #[arg(long, global = true, value_name = "IMAGE", help_heading = "Policy")]
    pub(super) copy_image: Option<String>,
    /// Stop all replicas of a StatefulSet for a move, whatever their budget [default: one at a time]
    #[arg(long, global = true, help_heading = "Policy")]
    pub(super) all_at_once: bool,
    /// The longest that a move may keep a workload or a replica stopped [default: 5m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = humantime::parse_duration)]
    #[arg(help_heading = "Policy")]
    pub(super) max_downtime: Option<Duration>,
    /// Clear the finalizers that hold up a recreation
    #[arg(long, global = true, help_heading = "Policy")]
    pub(super) clear_finalizers: bool,
    /// Fail when an object could not be checked
    #[arg(long, global = true, help_heading = "Policy")]
    pub(super) strict: bool,
    /// What to do when the cluster cannot be read [default: fail]
    #[arg(long, global = true, value_name = "ACTION", help_heading = "Policy")]
    pub(super) on_error: Option<OnError>,

    /// The namespace of manifests that name none [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", help_heading = "Cluster")]
    pub(super) namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME", help_heading = "Cluster")]
    pub(super) context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Which objects get a dry run [default: suspects; under Helm, all that change]
    #[arg(long, global = true, value_name = "WHICH", help_heading = "Cluster")]
    pub(super) probe: Option<Probe>,
    /// The most time to spend on the cluster [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = humantime::parse_duration)]
    #[arg(help_heading = "Cluster")]
    pub(super) timeout: Option<Duration>,

    /// Read live state from a snapshot, or from objects as `kubectl get -o yaml` writes them
    #[arg(long, global = true, value_name = "FILE", help_heading = "Without a cluster")]
    pub(super) live: Option<PathBuf>,
    /// The manifests last applied; without --live, --context or --kubeconfig, compare with these alone
    #[arg(long, global = true, value_name = "FILE", help_heading = "Without a cluster")]
    pub(super) previous: Option<PathBuf>,
    /// The Kubernetes version whose rules hold, such as 1.37
    #[arg(long, global = true, value_name = "VERSION", help_heading = "Without a cluster")]
    pub(super) kube_version: Option<KubeVersion>,

    /// What applies the output [default: what each live object tells]
    #[arg(long, global = true, help_heading = "Applier")]
    pub(super) applier: Option<Applier>,
    /// The applier's field manager
    #[arg(long, global = true, value_name = "NAME", help_heading = "Applier")]
    pub(super) field_manager: Option<String>,
    /// The Helm release that the manifests upgrade
    #[arg(long, global = true, value_name = "NAME", help_heading = "Applier")]
    pub(super) release: Option<String>,
    /// Nothing deletes what the manifests lack: the applier does not prune, or they are only a part
    #[arg(long, global = true, help_heading = "Applier")]
    pub(super) no_prune: bool,
    /// Helm 4 will take fields from other managers
    #[arg(long, global = true, help_heading = "Applier")]
    pub(super) force_conflicts: bool,

    /// Write the JSON report to a file
    #[arg(long, global = true, value_name = "FILE", help_heading = "Report")]
    pub(super) report: Option<PathBuf>,
    /// Show the values of containers' environment variables
    #[arg(long, global = true, help_heading = "Report")]
    pub(super) show_env: bool,
    /// Show free text, such as arguments and a ConfigMap's data; never a Secret's
    #[arg(long, global = true, help_heading = "Report")]
    pub(super) show_values: bool,
    /// Show each request and decision on stderr
    #[arg(long, global = true, help_heading = "Report")]
    pub(super) verbose: bool,

    /// The whole command line, where it is holdfast's own and is text.
    #[arg(skip)]
    pub(super) arguments: Option<Vec<String>>,
}

impl From<GlobalFlags> for GivenFlags {
    fn from(flags: GlobalFlags) -> Self {
        let keys = Policy {
            on_change: flags.on_change,
            consent: flags.consent,
            mark_for: flags.mark_for,
            old_volume: flags.old_volume,
            clear_finalizers: flags.clear_finalizers,
            move_data: flags.move_data,
            renamed: flags.renamed,
            copy_image: flags.copy_image,
            all_at_once: flags.all_at_once,
            max_downtime: flags.max_downtime.map(|limit| humantime::format_duration(limit).to_string()),
            namespace: flags.namespace,
            applier: flags.applier,
            field_manager: flags.field_manager,
            kube_version: flags.kube_version,
            strict: flags.strict,
            no_prune: flags.no_prune,
            show_env: flags.show_env,
            show_values: flags.show_values,
            skip: flags.skip,
            probe: flags.probe,
            on_error: flags.on_error,
            context: flags.context,
            kubeconfig: flags.kubeconfig,
            timeout: flags.timeout.map(|timeout| humantime::format_duration(timeout).to_string()),
            live: flags.live,
            previous: flags.previous,
            report: flags.report,
            verbose: flags.verbose,
            ..Policy::default()
        };
        Self {
            keys,
            policy_files: flags.policy,
            release: flags.release,
            force_conflicts: flags.force_conflicts,
            command: flags.arguments.map(|words| ShellCommand::new(&["holdfast"]).with(words)),
        }
    }
}
