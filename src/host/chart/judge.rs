//! Tries one chart with each set of values: against its next release, and against its last.

use anyhow::{Context, Result};

use super::findings::Findings;
use super::trial::Trial;
use super::variants::Variant;
use super::{note, switches, versions};
use crate::host::gitops::{reason, side_by_side};
use crate::model::object::text;
use crate::render::chart::{ChartFile, LocalChart};
use crate::render::release::{HelmTemplate, Upgrades};
use crate::report::chart::{ChartReport, LastRelease};
use crate::run::Renderer;
use crate::session::Session;

pub(super) struct ChartJudge<'a> {
    /// It is aimed at the release, and knows nothing of it.
    pub(super) session: &'a Session,
    /// The flags that tell Helm what the cluster is.
    pub(super) capabilities: Vec<String>,
    /// Those of `--values`.
    pub(super) given: Vec<Variant>,
}

/// A set of values with which a chart does not render.
struct Unrendered {
    variant: Variant,
    why: String,
    /// Whether it is only the upgrade that fails.
    is_installed: bool,
}

impl ChartJudge<'_> {
    pub(super) fn judge(&self, chart: &LocalChart, base: Option<&LocalChart>, report: &mut ChartReport) -> Result<()> {
        chart.version().clone_into(&mut report.version);
        if text(&chart.metadata, "/type") == "library" {
            report.skipped.push("It is a library, which has no releases.".to_owned());
            return Ok(());
        }
        let files = chart.files()?;
        let next = Upgrades::new(&files, &versions::next(&chart.metadata))?;
        let (trials, unrendered) = self.try_all(chart, &files, &next)?;
        report.tried = trials.iter().map(|trial| trial.variant.name.clone()).collect();
        for Unrendered { variant, why, is_installed } in unrendered {
            let is_needed = !variant.is_guess || (variant.files.is_empty() && (is_installed || trials.is_empty()));
            let action = if is_installed { "upgrade" } else { "install" };
            let list = if is_needed { &mut report.failures } else { &mut report.skipped };
            list.push(format!("The {action} does not render with {}: {why}", variant.name));
        }
        let mut findings = Findings::new(chart, &files);
        report.next = findings.of_next_release(&trials);
        if let Some(base) = base {
            self.compare(chart, &files, base, &mut findings, report)?;
        }
        Ok(())
    }

    /// Users keep their values, so those of the last release count, and no switch that only this one has.
    fn compare(
        &self,
        chart: &LocalChart,
        files: &[ChartFile],
        base: &LocalChart,
        findings: &mut Findings,
        report: &mut ChartReport,
    ) -> Result<()> {
        let (trials, unrendered) = self.try_all(base, &base.files()?, &Upgrades::new(files, &chart.metadata)?)?;
        let version = base.version().to_owned();
        let list = if trials.is_empty() { &mut report.failures } else { &mut report.skipped };
        for Unrendered { variant, why, is_installed } in unrendered {
            let action = if is_installed { "upgrade from" } else { "install of" };
            list.push(format!("The {action} {version} does not render with {}: {why}", variant.name));
        }
        let lacking = versions::lacking_for_break(&base.metadata, &chart.metadata);
        let (outcome, first_seen) = findings.of_this_release(&trials, lacking.as_deref());
        let mut steps = Vec::new();
        if lacking.is_none() {
            for (trial, broken) in trials.iter().zip(first_seen).filter(|(_, broken)| !broken.is_empty()) {
                steps.push(note::of(trial, &broken, text(&chart.metadata, "/name"), chart.version())?);
            }
        }
        report.last = Some(LastRelease { version, outcome, steps });
        Ok(())
    }

    /// The guesses build on the first given values that render, since many a chart needs some.
    fn try_all(
        &self,
        chart: &LocalChart,
        files: &[ChartFile],
        next: &Upgrades,
    ) -> Result<(Vec<Trial>, Vec<Unrendered>)> {
        let stated = [vec![Variant::defaults()], Variant::of_tests(files), self.given.clone()].concat();
        let try_each = |variants: &[Variant]| {
            side_by_side(variants, |variant| self.try_one(chart, next, variant)).into_iter().collect::<Result<Vec<_>>>()
        };
        let mut results = try_each(&stated)?;
        if let Some(first) = results.iter().flatten().next() {
            let switches = switches::guess(&chart.metadata, files);
            let guessed = Vec::from_iter(switches.iter().map(|switches| first.variant.with(switches)));
            results.extend(try_each(&guessed)?);
        }
        let (mut trials, mut unrendered) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(trial) => trials.push(trial),
                Err(failure) => unrendered.push(failure),
            }
        }
        Ok((trials, unrendered))
    }

    fn try_one(&self, chart: &LocalChart, next: &Upgrades, variant: &Variant) -> Result<Result<Trial, Unrendered>> {
        let release = self.session.request().target.release.as_ref().context("the session has a release")?;
        let helm = HelmTemplate::new(release, &self.capabilities, &variant.files)?;
        let failed =
            |error, is_installed| Ok(Err(Unrendered { variant: variant.clone(), why: reason(error)?, is_installed }));
        let installed = match helm.install(chart) {
            Ok(installed) => installed,
            Err(error) => return failed(error, false),
        };
        let upgraded = next.of(release, &installed)?;
        let manifests = match helm.upgrade(&upgraded) {
            Ok(manifests) => manifests,
            Err(error) => return failed(error, true),
        };
        let mut request = self.session.request().clone();
        // No redactor has seen what Helm says of a failure.
        request.input.renderer =
            Some(Renderer::new(move || helm.upgrade(&upgraded).map_err(|_| "it has failed".to_owned())));
        let mut session = self.session.fork().serving(request);
        installed.iter().for_each(|manifest| session.live.add_previous(&manifest.value, &release.namespace));
        // Most users have no holdfast to act on the chart's annotations.
        match session.fork().check_for(&session.request().without_remedies(), &manifests) {
            Ok(outcome) => Ok(Ok(Trial { variant: variant.clone(), session, installed, manifests, outcome })),
            Err(error) => failed(error, true),
        }
    }
}
