//! `holdfast flux --release`: one HelmRelease in one file, with a local chart or rendered manifests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::change::Change;
use super::pruned::Past;
use super::upgrade::{self, ChartInputs, FluxUpgrade, Verdicts};
use super::{FluxFlags, request, uninstall};
use crate::console;
use crate::host::flux::carrier::Holder;
use crate::host::flux::chart::{self, Build};
use crate::host::flux::entry;
use crate::host::flux::release::HelmRelease;
use crate::host::flux::values;
use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::report::{self, Wording};
use crate::host::gitops::summary::Summary;
use crate::host::gitops::{edited, find_live, open_session, pins, replace};
use crate::input::{self, Inputs};
use crate::model::command::ShellCommand;
use crate::recreation::job::intent::IntendedChange;
use crate::render::chart::LocalChart;
use crate::render::kustomize;
use crate::run::{GivenFlags, Request};
use crate::session::{Session, StandIn};

use crate::manifest::{Manifest, Stream};
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at, items};
use crate::model::status::Concern;
use crate::policy::Probe;

const WORDING: Wording = Wording { command: "holdfast flux", key: "flux", holder: "HelmRelease", files: "file" };

pub(super) fn run(given: &GivenFlags, flags: &FluxFlags, name: &str) -> Result<u8> {
    let text = input::file(Path::new(name))?;
    let file = Stream::read(&text).with_context(|| name.to_owned())?;
    let mut request = request::of_command(given, flags)?;
    let release = HelmRelease::find(file.manifests(), flags.name.as_deref(), request.target.namespace.as_deref())
        .with_context(|| name.to_owned())?;
    if let Some(overlay) = overlay_that_patches_with(Path::new(name)) {
        bail!(
            "{name} is a patch of {}, and not the whole HelmRelease: its values are incomplete, and post-renderers in \
             it would replace the base's. Use --repo with --path",
            overlay.display()
        );
    }
    let chart = flags.chart()?;
    let rendered = if chart.is_some() { Vec::new() } else { Inputs::read(&flags.paths)?.manifests };
    ensure!(
        !release.is_remote() || request.is_offline() || request.policy.names_cluster(),
        "the HelmRelease installs into another cluster (spec.kubeConfig); name it with --context or --kubeconfig"
    );
    if flags.shared.check && !request.is_offline() {
        request.policy.probe.get_or_insert(Probe::All);
    }
    request.target.home = Some(release.target_namespace().to_owned());
    let stand_in = StandIn::of(&request)?;
    let blank = open_session(request, stand_in, &flags.shared)?;
    let mut session = blank.fork().serving(request::of_upgrade(blank.request(), &release));
    if session.cluster().is_some() {
        session.style.place += &format!(", namespace {}", release.target_namespace());
    }
    upgrade::read_record(&release, &mut session);

    let sources = values::sources(&release, |id| find(id, file.manifests(), &release, &session))
        .map_err(anyhow::Error::msg)
        .with_context(|| name.to_owned())?;
    let mut upgrade = FluxUpgrade::of(&release, &sources, &mut session);
    upgrade.patching = flags.patching();
    // A cluster that has not answered yet gets no second try.
    let asks_cluster = session.cluster().is_some() && !session.live.releases.is_empty();
    let is_empty = match chart {
        Some(path) => {
            values::compose(&release, &sources, &[]).map_err(anyhow::Error::msg)?;
            let chart = local_chart(path, &release, &session, &mut upgrade.doubts)?;
            let capabilities = &Capabilities::of(&session, asks_cluster, &flags.shared.api_versions)?;
            let inputs = ChartInputs {
                chart: &chart,
                sources: &sources,
                earlier: None,
                follows_render: false,
                capabilities,
                asks_cluster,
            };
            upgrade.render(&release, inputs, upgrade::next_action(&release, &session), &session)?;
            upgrade.manifests.is_empty()
        }
        None if rendered.is_empty() => true,
        None => upgrade.post_render(&release, rendered, &session).map(|()| false)?,
    };
    // A renderer that failed earlier in a pipe must not cost the release its pins.
    ensure!(!is_empty, "there are no manifests to judge");
    if session.compares_renders() {
        upgrade.pin_previous(&mut session, |_, _| true);
    }

    // Rendering is not time spent on the cluster; but one that has not answered yet gets no second timeout.
    if asks_cluster {
        session.restart_clock();
    }
    let mut verdicts = if flags.shared.manifests {
        upgrade.judge_only(&upgrade::request_after_record(&release, &session), &mut session)?
    } else {
        if asks_cluster || session.is_offline() {
            upgrade.prior = uninstall::find_prior(&release, &session);
        }
        let past = Past { blank: &blank, recall: &|_, _| bail!("only --repo renders it") };
        Change { release: &release, upgrade: &upgrade, past, was_applied: &|_| false }.judge(&mut session)?
    };
    let mut job_command = None;
    if !flags.shared.manifests && verdicts.needs_job() {
        match verdicts.job_changes(true, &session) {
            Ok(changes) => job_command = Some(command_for_job(&changes, blank.request())),
            Err(why) => verdicts.refuse_any_job(&release.object_id(), why),
        }
    }
    let Verdicts { mut outcome, plan, manifests: judged, replacer, .. } = verdicts;
    outcome.notes.extend(crate::check::idle_flags(&outcome, session.request()));
    if !flags.shared.manifests {
        report::abort_what_stalls(&mut outcome, &plan.states, &replacer, flags.shared.check);
    }
    if job_command.is_some() {
        report::refuse_without_job(&mut outcome, &release.object_id());
    }
    let is_outdated = pins::are_outdated(&plan.states);
    let is_patch = ["chart", "chartRef", "interval"].iter().all(|key| release.object["spec"][key].is_null());
    if is_patch && is_outdated && !flags.shared.check {
        let note = format!(
            "{name} has no chart and no interval, so it is a patch, whose postRenderers would replace its base's. Use --repo."
        );
        outcome.raise(Concern::Failure, note);
    }
    for object in &mut outcome.objects {
        object.file = Some(name.to_owned());
    }
    let summary = Summary { outcome, pins: plan.states, job_command, ..Summary::default() };
    summary.tell(&WORDING, &session, &flags.shared)?;
    let outcome = summary.outcome;
    if outcome.exit_code() != 0 || flags.shared.check {
        return Ok(outcome.exit_code());
    } else if flags.shared.manifests {
        return crate::console::succeed(&edited(&outcome, &judged));
    }
    let rewrite = || entry::rewrite(&file, release.index, Holder::HelmRelease, &plan.patches);
    match (flags.shared.in_place, is_outdated.then(rewrite).transpose()?) {
        (true, Some(changed)) => replace(Path::new(name), &changed).with_context(|| format!("cannot write {name}"))?,
        (true, None) => {}
        (false, changed) => console::print(changed.as_ref().unwrap_or(&text))?,
    }
    Ok(0)
}

/// A Job goes into the cluster's folder, which one file does not tell.
fn command_for_job(changes: &[IntendedChange], run: &Request) -> ShellCommand {
    let command = ShellCommand::new(&["holdfast", "flux", "--repo", ".", "--path", "FOLDER"])
        .with(["--in-place", "--image", "IMAGE"])
        .with_flag("--on-change", run.given.keys.on_change);
    let named = changes.iter().map(|change| change.object.id()).filter(|id| run.has_consent_flag(id));
    run.pass_on(command, &Vec::from_iter(named))
}

/// The chart with the version that Flux gives it. Adds why it may not be the one that Flux installs.
fn local_chart(
    path: &Path,
    release: &HelmRelease,
    session: &Session,
    doubts: &mut Vec<(Concern, String)>,
) -> Result<LocalChart> {
    ensure!(
        items(release.object, "/spec/chart/spec/valuesFiles").is_empty(),
        "spec.chart.spec.valuesFiles are paths in Flux's source; use --repo, or render the chart and pass the manifests"
    );
    let mut chart = LocalChart::open(path)?;
    doubts.extend(chart::mismatch(release, &chart.metadata));
    if at(release.object, "/spec/chartRef/kind") == "OCIRepository" {
        match Build::Digest.version(chart.version(), None, &session.live) {
            Some(version) => chart.set_version(&version)?,
            None => log::debug!("no live object tells the digest that Flux adds to the chart's version"),
        }
    }
    Ok(chart)
}

fn find(id: &ObjectId, file: &[Manifest], release: &HelmRelease, session: &Session) -> Lookup {
    let is_it = |object: &&Value| session.live.locate(ObjectId::of(object), &release.namespace) == *id;
    upgrade::find_values(file.iter().map(|manifest| &manifest.value).find(is_it), || match session.cluster() {
        Some(_) if release.is_remote() => Lookup::Unknown("it is in the cluster that runs Flux".to_owned()),
        _ => find_live("v1", id, session),
    })
}

/// The `kustomization.yaml`, beside the file or above it, that lists it as a patch.
fn overlay_that_patches_with(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    file.ancestors().skip(1).find_map(|folder| {
        let path = kustomize::kustomization_file(folder)?;
        let overlay = crate::manifest::parse(&input::file(&path).ok()?).ok()?.pop()?;
        let is_it = |name: &str| folder.join(name).canonicalize().is_ok_and(|found| found == file);
        kustomize::patch_files(&overlay).any(is_it).then_some(path)
    })
}
