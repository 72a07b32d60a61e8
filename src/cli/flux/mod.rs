//! `holdfast flux`: its flags, and the choice between one HelmRelease and a whole repository.

mod pruned;
mod recreation;
mod release;
mod render;
mod repo;
mod report;
mod single;
mod uninstall;
mod upgrade;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use tempfile::NamedTempFile;

use super::args::{Format, Shared};
use super::session::Session;
use crate::judge::CheckError;
use crate::report::Rerun;
use crate::report::advice::without;
use render::MissingProgram;
use upgrade::Patching;

#[derive(Debug, Args)]
pub(super) struct Flags {
    /// The file that holds the HelmRelease
    // It takes the place of the shared flag of this name, so it has that flag's type.
    #[arg(long, value_name = "FILE", required_unless_present = "repo", conflicts_with = "repo")]
    release: Option<String>,
    /// Rendered manifests (files, folders, or - for stdin), or one local chart [default: stdin]
    #[arg(value_name = "PATH", conflicts_with = "repo")]
    paths: Vec<PathBuf>,
    /// A local chart, as a folder or an archive, to render with the HelmRelease's values
    #[arg(long, value_name = "PATH", conflicts_with_all = ["paths", "repo"])]
    chart: Option<PathBuf>,
    /// The top of a Flux repository, to judge all that --path leads to
    #[arg(long, value_name = "DIR", requires = "path")]
    repo: Option<PathBuf>,
    /// The cluster's folder in the repository, such as clusters/prod
    #[arg(long, value_name = "DIR", requires = "repo")]
    path: Option<PathBuf>,
    /// Judge only what differs from this commit; without --live, --context or --kubeconfig, compare with it alone
    #[arg(long, value_name = "REF", requires = "repo")]
    base: Option<String>,
    /// Only this HelmRelease; with --repo, Kustomization/NAMESPACE/NAME names a Kustomization
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    name: Option<String>,
    /// More entries for a chart's .Capabilities.APIVersions [default: the cluster's]
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Let a new patch carry free text of a live object, such as a variable's value; never a Secret's
    #[arg(long)]
    commit_free_text: bool,
    /// Write the pins into the files; otherwise --release prints its file, and --repo checks
    #[arg(long, group = "mode")]
    in_place: bool,
    /// Write nothing; fail if something would stall, or if pins are stale or missing
    #[arg(long, group = "mode")]
    check: bool,
    /// Print the manifests with their pins and marks, for `holdfast recreate`
    #[arg(long, group = "mode")]
    manifests: bool,
    /// The form of the report of --check [default: text]
    #[arg(short, long, value_name = "FORMAT", conflicts_with_all = ["in_place", "manifests"])]
    output: Option<Format>,
}

impl Flags {
    fn chart(&self) -> Result<Option<&Path>> {
        match (self.paths.iter().find(|path| render::is_chart(path)), self.paths.len()) {
            (Some(chart), 2..) => bail!("{} is a chart, so it must be the only path", chart.display()),
            (chart, _) => Ok(chart.or(self.chart.as_ref()).map(PathBuf::as_path)),
        }
    }

    fn reads_stdin(&self) -> bool {
        self.repo.is_none()
            && self.chart.is_none()
            && (self.paths.is_empty() || self.paths.iter().any(|path| path == Path::new("-")))
    }

    /// Whether the files stay as they are, and the result is a report.
    fn checks(&self) -> bool {
        self.check || (self.repo.is_some() && !self.in_place && !self.manifests)
    }

    fn patching(&self) -> Patching {
        match (self.manifests, self.commit_free_text) {
            (true, _) => Patching::Off,
            (false, true) => Patching::WithFreeText,
            (false, false) => Patching::WithoutFreeText,
        }
    }
}

pub(super) fn run(shared: &Shared, flags: &Flags) -> Result<u8> {
    match (&flags.release, flags.repo.as_ref().zip(flags.path.as_ref())) {
        _ if flags.output.is_some() && !flags.checks() => bail!("--output needs --check"),
        (Some(file), _) => single::run(shared, flags, file),
        (None, Some((top, path))) => repo::run(shared, flags, top, path),
        (None, None) => bail!("give --release FILE, or --repo DIR with --path DIR"),
    }
}

/// A session whose advice is a command that writes the pins, since a check would only find them missing.
fn open_session(shared: &Shared, flags: &Flags) -> Result<Session> {
    let mut session = Session::new(shared)?;
    session.runs.feeds_recreation = flags.manifests;
    if let Rerun::Command(arguments) = &mut session.style.rerun
        && flags.checks()
    {
        *arguments = without(&without(arguments, "--output"), "-o");
        arguments.retain(|word| word != "--check" && !word.starts_with("-o"));
        let end_of_flags = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
        arguments.insert(end_of_flags, "--in-place".to_owned());
    }
    Ok(session)
}

/// Why one thing cannot be followed. A program that is missing, or a misspelt policy, fails the whole run.
fn reason(error: anyhow::Error) -> Result<String> {
    if error.is::<MissingProgram>() || matches!(error.downcast_ref(), Some(CheckError::Policy(_))) {
        Err(error)
    } else {
        Ok(format!("{error:#}"))
    }
}

/// Replaces a file's content in one step, through a link if it is one, and keeps its mode.
fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let mut next = NamedTempFile::new_in(path.parent().context("it is in no folder")?)?;
    next.write_all(text.as_bytes())?;
    next.as_file().set_permissions(path.metadata()?.permissions())?;
    next.as_file().sync_all()?;
    next.persist(&path)?;
    Ok(())
}
