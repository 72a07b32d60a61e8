//! Finds the Helm process that runs holdfast as its post-renderer.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::again::HelmCommand;
use super::command_line::{CommandLine, Invocation};
use super::handoff::Handoff;
use crate::policy::Applier;

/// How far up Helm is looked for: scripts and their subshells may sit in between.
const MAX_GENERATIONS: usize = 6;

/// The Helm above this process.
pub(super) struct Parent {
    /// None if its command line cannot be read.
    pub(super) invocation: Option<Invocation>,
    /// Whether it reads this process's stdout itself.
    pub(super) is_direct: bool,
    pub(super) program: Option<PathBuf>,
    /// Its command line, without the program.
    words: Vec<String>,
    folder: Option<PathBuf>,
    pid: Pid,
}

impl Parent {
    pub(super) fn find() -> Option<Self> {
        let wanted = basics().with_cmd(UpdateKind::Always).with_exe(UpdateKind::Always).with_cwd(UpdateKind::Always);
        let mut system = System::new();
        let mut pid = own_parent(&mut system)?;
        for generation in 0..MAX_GENERATIONS {
            let process = inspect(&mut system, pid, wanted)?;
            let invocation = invocation_of(process);
            let is_direct = generation == 0;
            if invocation.is_some() || (is_direct && is_named(process, "helm")) {
                let (program, folder) = (process.exe().map(Into::into), process.cwd().map(Into::into));
                let words = words_of(process).into_iter().skip(1).collect();
                return Some(Self { invocation, is_direct, program, words, folder, pid });
            }
            pid = process.parent()?;
        }
        None
    }

    /// Its command, if that is known.
    pub(super) fn command(&self) -> Option<HelmCommand> {
        let (program, handoff) = (self.program.clone()?.into(), Handoff::of_plain(self.invocation.clone()?));
        Some(HelmCommand {
            program,
            words: self.words.clone(),
            variables: Vec::new(),
            folder: self.folder.clone(),
            handoff,
        })
    }

    /// Writes to the stderr that the user sees where the system allows that, else to the terminal.
    pub(super) fn ends_with(&self, text: &str) {
        if text.is_empty() {
            return;
        }
        // helmfile drops the stderr of a Helm that succeeds.
        let shown = helmfile_above(self.pid).unwrap_or(self.pid);
        let places = [format!("/proc/{shown}/fd/2"), "/dev/tty".to_owned()];
        if let Some(mut place) = places.iter().find_map(|path| OpenOptions::new().append(true).open(path).ok()) {
            let _ = place.write_all(text.as_bytes());
        }
    }
}

fn helmfile_above(mut pid: Pid) -> Option<Pid> {
    let mut system = System::new();
    for _ in 0..MAX_GENERATIONS {
        let process = inspect(&mut system, pid, basics())?;
        if is_named(process, "helmfile") {
            return Some(pid);
        }
        pid = process.parent()?;
    }
    None
}

fn is_named(process: &Process, name: &str) -> bool {
    Path::new(process.name()).file_stem() == Some(OsStr::new(name))
}

/// What a process does, if it is a Helm with a post-renderer, whatever its file is called.
fn invocation_of(process: &Process) -> Option<Invocation> {
    let words: Vec<_> = words_of(process).into_iter().skip(1).collect();
    let line = CommandLine::read(&words, &|_| false);
    line.last("post-renderer")?;
    let mut invocation = line.invocation(&super::variable)?;
    // A script in between may have changed folder.
    for path in [&mut invocation.target.kubeconfig, &mut invocation.target.ca_file].into_iter().flatten() {
        *path = process.cwd().unwrap_or(Path::new("")).join(&*path).to_string_lossy().into_owned();
    }
    Some(invocation)
}

/// sysinfo drops empty words on Linux, which would make `--description "" -n shop` lose its namespace.
#[cfg(target_os = "linux")]
fn words_of(process: &Process) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{}/cmdline", process.pid())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

/// On macOS it also reads a variable of the environment for each empty word. `ps` shows where they were.
#[cfg(not(target_os = "linux"))]
fn words_of(process: &Process) -> Vec<String> {
    let words = Vec::from_iter(process.cmd().iter().map(|word| word.to_string_lossy().into_owned()));
    if !words.iter().any(|word| word.starts_with("--post-renderer")) {
        return words;
    }
    let listed = Command::new("/bin/ps").args(["-ww", "-o", "args=", "-p", &process.pid().to_string()]).output();
    listed.map(|listed| with_empty_words(&words, &String::from_utf8_lossy(&listed.stdout))).unwrap_or_default()
}

/// Puts back the empty words of a command line, given all its words joined by spaces. Only spaces are compared, since
/// `ps` escapes other characters.
#[cfg(any(test, not(target_os = "linux")))]
fn with_empty_words(words: &[String], joined: &str) -> Vec<String> {
    let leading = |text: &str| text.len() - text.trim_start_matches(' ').len();
    let (mut all, mut rest) = (Vec::new(), Some(joined.trim_end_matches('\n')));
    for word in words {
        let Some(text) = rest.filter(|text| !text.trim().is_empty()) else { break };
        let empty = if word.trim().is_empty() { 0 } else { leading(text).saturating_sub(leading(word)) };
        all.extend(std::iter::repeat_n(String::new(), empty).chain([word.clone()]));
        let spaces = empty + word.matches(' ').count() + 1;
        rest = text.splitn(spaces + 1, ' ').nth(spaces);
    }
    all.extend(rest.into_iter().flat_map(|text| text.split(' ')).take_while(|word| word.is_empty()).map(str::to_owned));
    all
}

/// Whether the parent process was itself started with this variable.
pub(super) fn inherited(variable: &str) -> bool {
    let mut system = System::new();
    let prefix = format!("{variable}=");
    own_parent(&mut system)
        .and_then(|pid| inspect(&mut system, pid, basics().with_environ(UpdateKind::Always)))
        .is_some_and(|parent| parent.environ().iter().any(|entry| entry.to_string_lossy().starts_with(&prefix)))
}

/// Asks a Helm for its major version, which costs as much as starting Helm.
pub(super) fn ask_version(program: &OsStr) -> Result<Applier> {
    let version = version_text(program)?;
    match version.split_once('.') {
        Some(("v3", _)) => Ok(Applier::Helm3),
        Some(("v4", _)) => Ok(Applier::Helm4),
        _ => bail!("holdfast works with Helm 3 and 4, and this is {version:?}"),
    }
}

/// The exact version of the Helm that runs holdfast.
pub(super) fn exact_version() -> Option<semver::Version> {
    let program = Parent::find().and_then(|parent| parent.program).map_or_else(super::helm_program, Into::into);
    version_text(&program).ok()?.trim().trim_start_matches('v').parse().ok()
}

fn version_text(program: &OsStr) -> Result<String> {
    let asked =
        Command::new(program).args(["version", "--template", "{{.Version}}"]).output().context("cannot run helm")?;
    Ok(String::from_utf8_lossy(&asked.stdout).into_owned())
}

fn basics() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

fn own_parent(system: &mut System) -> Option<Pid> {
    inspect(system, Pid::from_u32(std::process::id()), basics())?.parent()
}

fn inspect(system: &mut System, pid: Pid, wanted: ProcessRefreshKind) -> Option<&Process> {
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid)
}

#[cfg(test)]
mod tests {
    #[test]
    fn empty_words_come_back_and_the_environment_stays_out() {
        let lines: [&[&str]; 5] = [
            &["helm", "upgrade", "--description", "", "-n", "shop"],
            &["helm", "--description", "", "", " two  spaces ", "-n", "shop"],
            &["helm", "--description", "née\tà", "--kube-context", ""],
            &["helm", "--description", " ", "-n", "shop"],
            &["helm", "upgrade", "-n", "shop"],
        ];
        for line in lines {
            let kept = line.iter().filter(|word| !word.is_empty()).chain(&["HOME=/", "A=b c"]).take(line.len());
            let listed = line.join(" ").replace('é', "M-CM-)").replace('\t', "\\011") + "\n";
            assert_eq!(super::with_empty_words(&Vec::from_iter(kept.map(|word| word.to_string())), &listed), line);
        }
    }
}
