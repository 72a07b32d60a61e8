//! `holdfast flux`: judges a HelmRelease's next upgrade, and writes its pins into it as patches.

mod render;
mod report;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::args::{Format, Shared};
use super::input::{self, Inputs};
use super::session::Session;
use super::{FAILED, REFUSED, console};
use crate::host::flux::entry::Renderers;
use crate::host::flux::plan::{Plan, Planner};
use crate::host::flux::release::HelmRelease;
use crate::host::flux::secrecy::Secrecy;
use crate::host::flux::values::{self};
use crate::live::server::Server;
use crate::live::{Origin, Release};
use crate::manifest::{Manifest, Stream};
use crate::model::helm;
use crate::model::lookup::{Lookup, Query};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId};
use crate::model::redact::Redactor;
use crate::policy::OnChange;
use crate::policy::options::{Applier, Host, Probe};
use crate::report::Setting;
use report::Report;

/// The field manager of Flux's Helm releases.
const MANAGER: &str = "helm-controller";

#[derive(Debug, Args)]
pub(super) struct Flags {
    /// The file that holds the HelmRelease
    // It takes the place of the shared flag of this name, so it has that flag's type.
    #[arg(long, value_name = "FILE")]
    release: String,
    /// Rendered manifests (files, folders, or - for stdin), or one local chart [default: stdin]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A local chart, as a folder or an archive, to render with the HelmRelease's values
    #[arg(long, value_name = "PATH", conflicts_with = "paths")]
    chart: Option<PathBuf>,
    /// Which HelmRelease, if the file holds several
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    name: Option<String>,
    /// Rewrite the file instead of printing it
    #[arg(long, group = "mode")]
    in_place: bool,
    /// Write nothing; fail if the release would stall, or if its pins are stale or missing
    #[arg(long, group = "mode")]
    check: bool,
    /// Print the release's manifests with their pins and marks, for `holdfast recreate`
    #[arg(long, group = "mode")]
    manifests: bool,
    /// The form of the report of --check [default: text]
    #[arg(short, long, value_name = "FORMAT", requires = "check", conflicts_with_all = ["in_place", "manifests"])]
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
        self.chart.is_none() && (self.paths.is_empty() || self.paths.iter().any(|path| path == Path::new("-")))
    }
}

pub(super) fn run(shared: &Shared, flags: &Flags) -> Result<u8> {
    let text = input::file(Path::new(&flags.release))?;
    let file = Stream::read(&text).with_context(|| flags.release.clone())?;
    let mut session = Session::new(shared)?;
    let release = HelmRelease::find(file.manifests(), flags.name.as_deref(), session.settings.namespace.as_deref())
        .with_context(|| flags.release.clone())?;
    let chart = flags.chart()?;
    let given = if chart.is_some() { Vec::new() } else { Inputs::read(&flags.paths)?.manifests };
    follow(&release, &mut session, flags)?;

    let sources = values::sources(&release, |id| find(id, file.manifests(), &release, &session))
        .map_err(anyhow::Error::msg)
        .with_context(|| flags.release.clone())?;
    let secrecy = Secrecy::new(&sources);
    session.live.add(&secrecy.as_secret());
    let mut rendered = match chart {
        Some(chart) => render::template(chart, &release, &sources, session.live.version, &redactor(&[], &session))?,
        None => given,
    };
    // A renderer that failed earlier in a pipe must not cost the release its pins.
    ensure!(!rendered.is_empty(), "there are no manifests to judge");
    rendered.retain(|manifest| release.post_renders_hooks() || !helm::is_hook(&manifest.value));
    let renderers = Renderers::of(&release);
    let known = redactor(&rendered, &session);
    let manifests = render::post_render(rendered, &renderers, &known)?;
    let stamped: Vec<_> = manifests.iter().map(|manifest| release.stamp(manifest)).collect();

    // Rendering is not time spent on the cluster; but one that has not answered yet gets no second timeout.
    if let Some(cluster) = session.cluster.as_ref().filter(|_| !session.live.releases.is_empty()) {
        cluster.restart_clock();
    }
    let report_file = session.settings.report.take();
    let mut outcome = session.check(&stamped).context("the rendered manifests")?;
    outcome.objects.iter_mut().for_each(|object| secrecy.mask(object, &stamped[object.index].value));
    let (mut plan, mut commands): (Plan, Vec<String>) = Default::default();
    if !flags.manifests && session.failed_open().is_none() {
        let redactor = redactor(&manifests, &session);
        plan = Planner { release: &release, renderers: &renderers, manifests: &manifests, secrecy: &secrecy, redactor }
            .plan(&mut outcome);
        let recreated = report::abort_what_stalls(&mut outcome, &plan, flags.check);
        commands = report::recreation(&recreated, &release, flags, shared);
    }
    let status = match outcome.exit_code() {
        0 if !plan.in_doubt.is_empty() => FAILED,
        0 if flags.check && plan.changes_file() => REFUSED,
        status => status,
    };
    let report = Report { outcome: &outcome, plan: &plan, commands, checking: flags.check, status };
    tell(&report, &session, flags, report_file.as_deref())?;
    if status != 0 || flags.check {
        return Ok(status);
    }

    if flags.manifests {
        let judged = outcome.objects.iter().map(|o| o.edited.as_ref().unwrap_or(&stamped[o.index].value));
        console::print(&render::stream(judged))?;
        return Ok(0);
    }
    let changed = plan.changes_file().then(|| renderers.rewrite(&file, &release, &plan.patches)).transpose()?;
    match (flags.in_place, changed) {
        (true, Some(changed)) => {
            replace(Path::new(&flags.release), &changed).with_context(|| format!("cannot write {}", flags.release))?;
        }
        (true, None) => {}
        (false, changed) => console::print(changed.as_ref().unwrap_or(&text))?,
    }
    Ok(0)
}

/// Sets the session up to judge as helm-controller applies, and connects.
fn follow(release: &HelmRelease, session: &mut Session, flags: &Flags) -> Result<()> {
    let is_offline = session.is_offline();
    ensure!(
        !release.is_remote() || is_offline || session.access.context.is_some() || session.access.kubeconfig.is_some(),
        "the HelmRelease installs into another cluster (spec.kubeConfig); name it with --context or --kubeconfig"
    );
    session.release = None;
    session.style.recreate_command = String::new();
    let settings = &mut session.settings;
    settings.host = Host::Flux;
    settings.applier = settings.applier.or(Some(Applier::Helm4));
    settings.force_conflicts = true;
    settings.server_side = release.server_side();
    settings.release = Some(release.id());
    settings.namespace = Some(release.target_namespace().to_owned());
    settings.on_change.get_or_insert(OnChange::Pin);
    if flags.check && !is_offline {
        settings.probe.get_or_insert(Probe::All);
    }
    // A failure here comes again in the check, where `--on-error` decides what it means.
    if session.connect().is_ok()
        && let Some(cluster) = &session.cluster
    {
        cluster.look_up(&[Query::Release(release.id())], &mut session.live).ok();
    }
    let was_client_side =
        matches!(session.live.releases.get(&release.id()), Some(Release::Recorded { server_side: false, .. }));
    session.settings.replace = release.replaces() && release.server_side().map_or(was_client_side, |on| !on);
    Ok(())
}

/// An object of `valuesFrom`. One in the file wins, since it is applied together with the HelmRelease.
fn find(id: &ObjectId, file: &[Manifest], release: &HelmRelease, session: &Session) -> Lookup {
    let is_it = |object: &&Value| session.live.locate(ObjectId::of(object), &release.namespace) == *id;
    let in_file = file.iter().map(|manifest| &manifest.value).find(is_it);
    let elsewhere = || match &session.cluster {
        Some(_) if release.is_remote() => Lookup::Unknown("it is in the cluster that runs Flux".to_owned()),
        Some(cluster) => match cluster.read("v1", id) {
            Ok(object) => object.map_or(Lookup::Absent, Lookup::Present),
            Err(error) => Lookup::Unknown(error.to_string()),
        },
        None if session.live.origin == Origin::List => session.live.get(id),
        None => session.live.get(id).present().map_or_else(
            || Lookup::Unknown("it is not in the HelmRelease's file, and there is no cluster to ask".to_owned()),
            Lookup::Present,
        ),
    };
    match in_file {
        Some(object) if object.get("sops").is_none() => Lookup::Present(object.clone()),
        Some(_) => elsewhere().present().map_or_else(|| Lookup::Unknown("it is encrypted".to_owned()), Lookup::Present),
        None => elsewhere(),
    }
}

/// Knows the Secrets among these manifests, the live ones and those of `valuesFrom`.
fn redactor(manifests: &[Manifest], session: &Session) -> Redactor<'static> {
    let rendered = manifests.iter().map(|manifest| &manifest.value).filter(|value| ObjectId::of(value).is_secret());
    let secrets: Vec<_> = rendered.cloned().chain(session.live.known("", "Secret", None)).collect();
    let definitions: Vec<_> = session.live.known(DEFINITION_GROUP, DEFINITION_KIND, None).collect();
    Redactor::new(false, move || secrets.clone()).with_definitions(move || definitions.clone())
}

fn tell(report: &Report, session: &Session, flags: &Flags, file: Option<&Path>) -> Result<()> {
    if let Some(path) = file {
        std::fs::write(path, report.render(Format::Json, &session.style))
            .with_context(|| format!("cannot write the report {}", path.display()))?;
    }
    match session.failed_open() {
        Some(warning) => console::tell(&warning),
        None if !flags.check && report.is_eventful() => console::tell(&report.render(Format::Text, &session.style)),
        None => {}
    }
    if flags.check {
        let setting = Setting { colour: console::stdout_has_colour(), ..session.style.clone() };
        console::print(&report.render(flags.output.unwrap_or(Format::Text), &setting))?;
    }
    Ok(())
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
