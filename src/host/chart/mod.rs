//! `holdfast chart`: what will break the upgrades of a chart. It needs no cluster.
//!
//! Each set of values is rendered as an install, and as the upgrade that follows it. The two are judged as any other
//! comparison of two renders is.

mod findings;
mod judge;
mod note;
mod sources;
mod switches;
mod trial;
mod variants;
mod versions;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::reason;
use crate::host::helm::request::of_any_helm;
use crate::model::parallel;
use crate::policy::{Applier, spelling};
use crate::report::chart::ChartReport;
use crate::report::{Format, Subject, json};
use crate::run::GivenFlags;
use crate::session::{self, Session, StandIn, publish};
use judge::ChartJudge;
use sources::Sources;
use variants::Variant;

/// The names that a chart is rendered with, unless flags give others.
const RELEASE: &str = "my-release";
const NAMESPACE: &str = "default";

#[derive(Debug, Args)]
pub(crate) struct ChartFlags {
    /// Charts, files of charts, or folders that hold charts [default: .]
    #[arg(value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// Also compare with the last release: a commit, a chart's folder or archive, or oci://REGISTRY/CHART:VERSION
    #[arg(long, value_name = "REF|CHART")]
    base: Option<String>,
    /// One more file of values to try, on its own
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// More entries for a chart's .Capabilities.APIVersions
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

pub(crate) fn run(given: &GivenFlags, flags: &ChartFlags) -> Result<u8> {
    let session = open(given)?;
    let files = flags.values.iter().map(|file| Variant::of_file(file, &file.display().to_string()));
    let judge = ChartJudge {
        session: &session,
        capabilities: Capabilities::of(&session, false, &flags.api_versions)?.flags(),
        given: files.collect::<Result<_>>()?,
    };
    let sources = Sources::find(&flags.paths, flags.base.as_deref())?;
    let report_on = |source: &PathBuf| {
        let mut report = ChartReport::new(&sources.name_of(source));
        if let Err(error) =
            sources.open(source).and_then(|(chart, base)| judge.judge(&chart, base.as_ref(), &mut report))
        {
            report.failures.push(reason(error)?);
        }
        anyhow::Ok(report)
    };
    let reports = parallel::map_on(parallel::processors(), &sources.charts, report_on);
    let reports = reports.into_iter().collect::<Result<Vec<_>>>()?;
    let subject = Subject::Charts(&reports);
    session.write_report(|| json::of(&subject))?;
    publish(&subject, flags.output, Path::new(""))?;
    Ok(crate::report::chart::status(&reports))
}

fn open(given: &GivenFlags) -> Result<Session> {
    let mut request = of_any_helm(session::read_request(given)?, Applier::Helm4);
    let has_files = request.policy.live.is_some() || request.policy.previous.is_some();
    ensure!(!has_files, "`holdfast chart` renders both sides itself; --base takes the place of --live and --previous");
    spelling::check(&request.policy, &[]).map_err(anyhow::Error::msg)?;
    request.target.namespace.get_or_insert(NAMESPACE.to_owned());
    request.purpose.shares_flags = true;
    let release = given.release.clone().unwrap_or(RELEASE.to_owned());
    let stand_in = StandIn::comparison_with("the installed release");
    Ok(Session::blank(session::access_of(&request)?, Some(stand_in), request)?.in_own_namespace(Some(release)))
}
