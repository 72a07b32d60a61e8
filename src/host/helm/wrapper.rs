//! `helm holdfast`: runs Helm again with holdfast as its post-renderer, and shows what holdfast had to say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

use super::again::HelmCommand;
use super::command_line::{CommandLine, Flag, HelmVerb, Invocation, owns_flag};
use super::handoff::{Handoff, Job, RendererAnswer};
use super::plugin::{HELM4_FOLDER, NAME};
use super::{FlagReader, consent, helm_program, hooks, parent, status_of, values, variable};
use crate::console;
use crate::execute::interrupt;
use crate::policy::Applier;
use crate::session::Session;

/// Gives holdfast a flag whose name Helm has too.
const PREFIX: &str = "holdfast-";
/// Helm 4 exports this to its plugins, and Helm 3 does not.
const HELM4_VARIABLE: &str = "HELM_CONTENT_CACHE";

const ABOUT: &str = "\
Runs Helm with holdfast as its post-renderer, which catches changes to immutable fields before Helm writes.

Usage: helm holdfast upgrade|install|template [Helm's arguments] [holdfast's flags]
       helm holdfast rollback RELEASE [REVISION] [Helm's flags] [holdfast's flags]
       helm holdfast uninstall RELEASE... [Helm's flags] [holdfast's flags]

holdfast follows Helm's namespace, cluster and release. Of its own flags, it takes:";

/// One Helm command with holdfast in it.
#[derive(Clone)]
pub(super) struct HelmCall {
    pub(super) invocation: Invocation,
    /// Helm's own words, the verb first.
    pub(super) words: Vec<String>,
    /// holdfast's flags.
    pub(super) flags: Vec<String>,
    /// The user's own post-renderer and its arguments.
    pub(super) chained: Vec<String>,
    /// See [`Job::Capture`].
    pub(super) captures: bool,
}

pub(super) fn run(arguments: &[OsString], reader: FlagReader) -> Result<u8> {
    let text = |word: &OsString| word.clone().into_string().map_err(|_| anyhow!("an argument is not UTF-8"));
    let words: Vec<String> = arguments.iter().map(text).collect::<Result<_>>()?;
    let own = (reader.definition)();
    let line =
        CommandLine::read(&words, &|name| own_flag(&own, name).is_some_and(|flag| flag.get_action().takes_values()));
    if words.is_empty() || line.last("help").is_some() {
        return crate::console::succeed(&help(own));
    }
    interrupt::follow_parent();
    let mut run = HelmCall::read(&words, &line, &own)?;
    let flags = reader.read_words(&run.flags)?;
    match run.invocation.verb {
        HelmVerb::Rollback => return super::rollback::run(&run, &flags),
        HelmVerb::Uninstall => return super::uninstall::run(&run, &flags),
        HelmVerb::Upgrade | HelmVerb::Install | HelmVerb::Template => {}
    }
    let _values = values::spool(&mut run.words)?;
    super::crds::beside(&run, &flags, || {
        super::recreate::run_if_asked(&run, &flags)?.map_or_else(|| carry_out(&run), Ok)
    })
}

/// Does what the user asked. Objects marked for recreation stop a run that writes; see `render`.
pub(super) fn carry_out(run: &HelmCall) -> Result<u8> {
    let mut command = run.command()?;
    let hides_output = run.hides_output();
    if hides_output {
        command.stdout(Stdio::null());
    }
    let answer = run.execute(command)?;
    console::tell(&answer.diagnostics);
    if hides_output && answer.status == 0 {
        console::tell("This was a dry run, and it passed. Nothing was changed.\n");
    }
    Ok(answer.status)
}

impl HelmCall {
    /// Sorts the words into Helm's, holdfast's and another post-renderer's.
    fn read(words: &[String], line: &CommandLine, own: &clap::Command) -> Result<Self> {
        let invocation = line
            .invocation(&variable)
            .context("`helm holdfast` runs upgrade, install, template, rollback or uninstall; see its --help")?;
        let is_taken = |flag: &&Flag| flag.name.starts_with("post-renderer") || own_flag(own, &flag.name).is_some();
        let taken: Vec<_> = line.flags.iter().filter(is_taken).collect();
        let mut flags: Vec<_> = taken.iter().filter_map(|flag| spell(own_flag(own, &flag.name)?, flag)).collect();
        let mut chained = Vec::new();
        match line.values("post-renderer").pop().filter(|program| !program.is_empty()) {
            Some(program) if Path::new(&program).file_stem().is_some_and(|stem| stem != NAME) => {
                chained = [vec![program], line.values("post-renderer-args")].concat();
            }
            _ => flags.extend(line.values("post-renderer-args")),
        }
        let verb = line.operands[0].0;
        let is_helms = |index: &usize| *index != verb && !taken.iter().any(|flag| flag.words.contains(index));
        let order = [verb].into_iter().chain((0..words.len()).filter(is_helms));
        Ok(Self {
            invocation,
            words: order.map(|index| words[index].clone()).collect(),
            flags,
            chained,
            captures: false,
        })
    }

    /// The same command in the session's context, whichever is the current one by the time that it runs.
    pub(super) fn aimed_at(&self, session: &Session) -> Self {
        let mut run = self.clone();
        if let Some(context) = &session.access().context {
            run.words.insert(1, format!("--kube-context={context}"));
            run.invocation.target.context = Some(context.clone());
        }
        run
    }

    /// Helm's dry run prints every Secret, and the chart's notes. Only whoever names a form of output gets that.
    pub(super) fn hides_output(&self) -> bool {
        let line = CommandLine::read(&self.words, &|_| false);
        let is_asked_for = line.last("output").is_some() || line.switch("hide-secret") == Some(true);
        !self.invocation.writes && self.invocation.verb != HelmVerb::Template && !is_asked_for
    }

    /// Helm, with holdfast as its post-renderer. It inherits the target, which the outer Helm exported.
    pub(super) fn command(&self) -> Result<Command> {
        let mut command = Command::new(helm_program());
        command.arg(&self.words[0]).arg("--post-renderer");
        if helm_version()? == Applier::Helm4 {
            let plugin: PathBuf = std::env::var_os("HELM_PLUGIN_DIR").context("run this as `helm holdfast`")?.into();
            let others = std::env::var_os("HELM_PLUGINS").unwrap_or_default();
            let folders = [plugin.join(HELM4_FOLDER)].into_iter().chain(std::env::split_paths(&others));
            command.arg(NAME).env("HELM_PLUGINS", std::env::join_paths(folders)?);
        } else {
            command.arg(std::env::current_exe()?);
        }
        command.args(&self.words[1..]);
        Ok(command)
    }

    /// The same command, to be run as a dry run.
    pub(super) fn again(&self) -> Result<HelmCommand> {
        let command = self.command()?;
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect();
        let handoff = Handoff::new(self, Job::Filter);
        Ok(HelmCommand { program: helm_program(), words: words_of(&command), variables, folder: None, handoff })
    }

    /// Runs Helm to its end. The status is holdfast's if holdfast stopped Helm, else Helm's.
    pub(super) fn execute(&self, mut command: Command) -> Result<RendererAnswer> {
        let file = NamedTempFile::with_prefix("holdfast-").context("cannot make a temporary file")?;
        let mut helm = |hooks: Option<&Path>| {
            let mut handoff = Handoff::new(self, if self.captures { Job::Capture } else { Job::Filter });
            (handoff.answer, handoff.hooks) = (file.path().to_owned(), hooks.map(Path::to_owned));
            handoff.words = words_of(&command);
            handoff.hand_to(&mut command)?;
            command.spawn().and_then(interrupt::wait_for).context("cannot run helm")
        };
        let ended = if helm_version()? == Applier::Helm3 { hooks::beside(self, helm) } else { helm(None) }?;
        let written = std::fs::read(file.path())?;
        // Helm can fail before it starts its post-renderer.
        let mut answer: RendererAnswer =
            if written.is_empty() { RendererAnswer::default() } else { serde_json::from_slice(&written)? };
        if answer.status == 0 {
            answer.status = status_of(ended);
        }
        if answer.status != 0 {
            consent::take_back(&self.invocation, &answer.consented);
        }
        Ok(answer)
    }
}

fn words_of(command: &Command) -> Vec<String> {
    command.get_args().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// Starting Helm once more to ask would take most of the time that holdfast may add to an upgrade.
pub(super) fn helm_version() -> Result<Applier> {
    match std::env::var_os(HELM4_VARIABLE) {
        None => Ok(Applier::Helm3),
        Some(_) if parent::inherited(HELM4_VARIABLE) => parent::ask_version(&helm_program()),
        Some(_) => Ok(Applier::Helm4),
    }
}

/// holdfast's flag that a name stands for among Helm's.
fn own_flag<'a>(own: &'a clap::Command, name: &str) -> Option<&'a clap::Arg> {
    let long = name.strip_prefix(PREFIX).or((!owns_flag(name)).then_some(name))?;
    own.get_arguments().find(|flag| flag.get_long() == Some(long))
}

fn spell(own: &clap::Arg, given: &Flag) -> Option<String> {
    let long = own.get_long()?;
    Some(given.value.as_ref().map_or_else(|| format!("--{long}"), |value| format!("--{long}={value}")))
}

fn help(own: clap::Command) -> String {
    let mut shown = own.help_template("{all-args}").mut_args(|flag| match flag.get_long() {
        Some("timeout") => flag.long("holdfast-timeout"),
        Some("output") => flag.long("holdfast-output").short(None),
        Some("wait") => flag.long("holdfast-wait"),
        Some("kube-version") => flag.long("holdfast-kube-version"),
        Some("namespace" | "context" | "kubeconfig" | "release" | "applier" | "force-conflicts") => flag.hide(true),
        _ => flag,
    });
    format!("{ABOUT}\n\n{}", shown.render_help())
}
