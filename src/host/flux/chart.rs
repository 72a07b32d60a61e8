//! Which chart a HelmRelease asks for, and what Flux changes in it before Helm sees it.

use serde_json::Value;

use super::kustomization::source_id;
use super::release::{HelmRelease, stated};
use crate::host::gitops::charts::{Remote, exact};
use crate::live::Live;
use crate::model::object::{ObjectId, at, items, text};
use crate::model::status::Concern;

/// Stands for a commit that has yet to be made, in a version that Flux makes from it.
const NEXT_COMMIT: &str = "000000000000";

/// Where a chart is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Location {
    Git { source: ObjectId, path: String },
    Remote(Remote),
}

/// What Flux adds to a chart's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    None,
    /// The start of an OCI artifact's digest.
    Digest,
    /// The start of the commit.
    Commit,
    /// The generation of the HelmChart, where that has `valuesFiles`.
    Generation,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chart {
    pub(crate) location: Location,
    pub(crate) build: Build,
    /// They take the place of the chart's own `values.yaml`.
    pub(crate) values_files: Vec<String>,
    pub(crate) ignores_missing_values: bool,
}

impl Chart {
    /// `find` gives a source, or why it cannot.
    pub(crate) fn of(release: &HelmRelease, find: impl Fn(&ObjectId) -> Result<Value, String>) -> Result<Self, String> {
        let (reference, home) = (at(release.object, "/spec/chartRef"), Some(release.namespace.as_str()));
        let named = source_id(reference, home);
        match named.kind.as_str() {
            "" if at(release.object, "/spec/chart").is_null() => {
                Err("it has neither spec.chart nor spec.chartRef".to_owned())
            }
            "" => Self::from_spec(at(release.object, "/spec/chart/spec"), home, find),
            "HelmChart" => Self::from_spec(&find(&named)?["spec"], named.namespace.as_deref(), find),
            "OCIRepository" => {
                let source = find(&named)?;
                let part = |key: &str| stated(&source, &format!("/spec/ref/{key}"));
                let (suffix, version) = match (part("digest"), part("semver"), part("tag")) {
                    (Some(digest), ..) => (format!("@{digest}"), ""),
                    (None, Some(_), _) if part("semverFilter").is_some() => {
                        return Err(format!("{named} has a semverFilter"));
                    }
                    (None, Some(range), _) => (String::new(), range),
                    (None, None, tag) => (format!(":{}", tag.unwrap_or("latest")), ""),
                };
                let remote = remote(&source, None, format!("{}{suffix}", text(&source, "/spec/url")), version)?;
                Ok(Self {
                    location: Location::Remote(remote),
                    build: Build::Digest,
                    values_files: Vec::new(),
                    ignores_missing_values: false,
                })
            }
            _ => Err(format!("holdfast cannot fetch a chart from {named}")),
        }
    }

    fn from_spec(
        spec: &Value,
        home: Option<&str>,
        find: impl Fn(&ObjectId) -> Result<Value, String>,
    ) -> Result<Self, String> {
        let (named, chart, version) =
            (source_id(&spec["sourceRef"], home), text(spec, "/chart"), text(spec, "/version"));
        let values_files =
            Vec::from_iter(items(spec, "/valuesFiles").iter().filter_map(Value::as_str).map(str::to_owned));
        let mut build = if values_files.is_empty() { Build::None } else { Build::Generation };
        let location = match named.kind.as_str() {
            "GitRepository" | "Bucket" => {
                build = if spec["reconcileStrategy"] == "Revision" { Build::Commit } else { build };
                Location::Git { source: named, path: chart.to_owned() }
            }
            "HelmRepository" => {
                let source = find(&named)?;
                let url = text(&source, "/spec/url").trim_end_matches('/');
                Location::Remote(match url.starts_with("oci://") {
                    true => remote(&source, None, format!("{url}/{chart}"), version)?,
                    false => remote(&source, Some(url), chart.to_owned(), version)?,
                })
            }
            _ => return Err(format!("holdfast cannot fetch a chart from {named}")),
        };
        Ok(Self { location, build, values_files, ignores_missing_values: spec["ignoreMissingValuesFiles"] == true })
    }
}

/// The chart of a HelmRepository or an OCIRepository.
fn remote(source: &Value, repository: Option<&str>, chart: String, version: &str) -> Result<Remote, String> {
    let schemes: &[&str] = if repository.is_some() { &["https://", "http://"] } else { &["oci://"] };
    let address = repository.unwrap_or(&chart);
    if !schemes.iter().any(|scheme| address.starts_with(scheme)) {
        return Err(format!("the URL of {} must start with {}", ObjectId::of(source), schemes[0]));
    } else if [address, &chart, version].iter().any(|part| part.contains("${")) {
        return Err("its chart's address awaits a variable that is not known".to_owned());
    }
    let (repository, plain_http) = (repository.map(str::to_owned), at(source, "/spec/insecure") == true);
    Ok(Remote {
        repository,
        chart,
        version: version.trim_matches('*').is_empty().then(String::new).unwrap_or(version.to_owned()),
        plain_http,
    })
}

impl Build {
    /// The chart's version as Helm gets it, where that is another. `digest` is the artifact's, if it was pulled; else
    /// the installed objects may tell. Mirrors helm-controller's `mutateChartWithSourceRevision`.
    pub(crate) fn version(self, version: &str, digest: Option<&str>, live: &Live) -> Option<String> {
        let base = version.trim_start_matches('v').split('+').next().unwrap_or_default();
        let installed = |form: &str| {
            let pattern = regex_lite::Regex::new(&format!(r"{}[+_]({form})\b", regex_lite::escape(base))).ok()?;
            let objects = live.previous_ids().filter_map(|id| live.previous(id)).chain(live.everything());
            objects.into_iter().find_map(|object| Some(pattern.captures(&object.to_string())?[1].to_owned()))
        };
        let build = match (self, digest.and_then(|digest| digest.rsplit(':').next())) {
            (Self::None, _) => return None,
            (Self::Digest, Some(digest)) => format!("{digest:.12}"),
            (Self::Digest, None) => installed("[0-9a-f]{12}")?,
            (Self::Commit, _) => NEXT_COMMIT.to_owned(),
            (Self::Generation, _) => installed("[0-9]{1,9}").unwrap_or("1".to_owned()),
        };
        Some(format!("{base}+{build}"))
    }
}

/// The source that a HelmRelease names for its chart, and the chart's path or name there.
pub(crate) fn stated_place(release: &HelmRelease) -> (ObjectId, String) {
    let spec = at(release.object, "/spec/chart/spec");
    let reference = if spec.is_null() { at(release.object, "/spec/chartRef") } else { &spec["sourceRef"] };
    (source_id(reference, Some(&release.namespace)), text(spec, "/chart").to_owned())
}

/// Why a local chart, whose `Chart.yaml` this is, may not be the one that Flux installs.
pub(crate) fn mismatch(release: &HelmRelease, metadata: &Value) -> Option<(Concern, String)> {
    let spec = at(release.object, "/spec/chart/spec");
    if text(spec, "/sourceRef/kind") != "HelmRepository" {
        return None;
    }
    let (name, version) = (text(spec, "/chart"), text(spec, "/version"));
    let (own_name, own_version) = (text(metadata, "/name"), text(metadata, "/version"));
    if name.rsplit('/').next() != Some(own_name)
        || exact(version).is_some_and(|wanted| Some(wanted) != exact(own_version))
    {
        let note = format!(
            "The HelmRelease asks for the chart {name} {version}, but the one that was judged is {own_name} {own_version}."
        );
        return Some((Concern::Failure, note));
    }
    if exact(version).is_none() {
        return Some((Concern::BlindSpot, floating(&release.object_id(), own_version)));
    }
    None
}

pub(crate) fn floating(release: &ObjectId, version: &str) -> String {
    format!("{release} names no exact chart version, so Flux may install another than {version}, with no pull request.")
}
