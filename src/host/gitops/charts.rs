//! Gets a run's charts, each once: from a repository's files, or by `helm pull`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::repositories::{Once, SharedResult};
use super::tree::{Tree, normal};
use crate::input;
use crate::manifest::{self, to_yaml};
use crate::model::object::{items, text};
use crate::model::redact::Redactor;
use crate::render::chart::{LocalChart, copy_folder};
use crate::render::program;

const ARCHIVE: &str = "chart.tgz";
const DIGEST: &str = "digest";
const LOCKS: [&str; 2] = ["Chart.lock", "requirements.lock"];

/// What `helm pull` takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Remote {
    /// An HTTP repository; None if `chart` is an `oci://` reference.
    pub(crate) repository: Option<String>,
    pub(crate) chart: String,
    /// A version or a range; empty for the newest, or if `chart` has a tag or a digest.
    pub(crate) version: String,
    pub(crate) plain_http: bool,
}

impl Remote {
    /// A chart of an HTTP repository, or of an OCI registry, whose address can lack its scheme.
    pub(crate) fn in_repository(url: &str, name: &str, version: &str) -> Self {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Self::in_artifact(&format!("oci://{}/{name}", url.trim_start_matches("oci://")), version);
        }
        Self {
            repository: Some(url.to_owned()),
            chart: name.to_owned(),
            version: version.to_owned(),
            plain_http: false,
        }
    }

    /// `version` can be a digest.
    pub(crate) fn in_artifact(url: &str, version: &str) -> Self {
        let (chart, version) =
            if version.starts_with("sha256:") { (format!("{url}@{version}"), "") } else { (url.to_owned(), version) };
        Self { repository: None, chart, version: version.to_owned(), plain_http: false }
    }

    pub(crate) fn key(&self) -> String {
        json!([self.repository, self.chart, self.version]).to_string()
    }

    /// Whether it names the same chart tomorrow.
    pub(crate) fn is_exact(&self) -> bool {
        let tag = self.chart.rsplit_once(':').map_or("", |(_, tag)| tag);
        self.chart.contains("@sha") || exact(&self.version).is_some() || exact(&tag.replace('_', "+")).is_some()
    }
}

pub(crate) fn exact(version: &str) -> Option<semver::Version> {
    version.trim().trim_start_matches(['=', 'v']).parse().ok()
}

/// The charts of a run.
pub(crate) struct Charts {
    /// For charts that may be others tomorrow.
    scratch: TempDir,
    pulled: Once<Remote, SharedResult<PathBuf>>,
    completed: Once<PathBuf, SharedResult<()>>,
    /// What `helm repo list` gives.
    added: OnceLock<Value>,
    updated: Once<String, SharedResult<String>>,
}

impl Charts {
    pub(crate) fn new() -> Result<Self> {
        let (pulled, completed, added, updated) = Default::default();
        Ok(Self { scratch: program::private_folder()?, pulled, completed, added, updated })
    }

    /// A chart of a repository, with the dependencies that its folder lacks.
    pub(crate) fn local(&self, path: &Path) -> Result<LocalChart> {
        self.completed.try_get(path.to_owned(), || add_dependencies(path, path))?;
        LocalChart::open(path)
    }

    /// A chart of a registry, with the digest of its artifact if it has one.
    pub(crate) fn remote(&self, remote: &Remote) -> Result<(LocalChart, Option<String>)> {
        let folder = self.pulled.try_get(remote.clone(), || self.pull(remote))?;
        let chart = LocalChart::open(&folder.join(ARCHIVE))?.called(&remote.chart);
        Ok((chart, std::fs::read_to_string(folder.join(DIGEST)).ok()))
    }

    /// The folder that holds the chart's archive. An exact version is kept for later runs.
    fn pull(&self, remote: &Remote) -> Result<PathBuf> {
        let parent = match dirs::cache_dir() {
            Some(cache) if remote.is_exact() => cache.join("holdfast").join("charts"),
            Some(_) | None => self.scratch.path().to_owned(),
        };
        let folder = parent.join(format!("{:.32x}", Sha256::digest(remote.key())));
        if folder.join(ARCHIVE).is_file() {
            return Ok(folder);
        }
        let next = std::fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent));
        let next = next.with_context(|| format!("cannot write to the cache {}", parent.display()))?;
        let mut pull = Command::new("helm");
        pull.arg("pull").arg("--destination").arg(next.path()).args(remote.plain_http.then_some("--plain-http"));
        pull.args((!remote.version.is_empty()).then(|| format!("--version={}", remote.version)));
        // Helm uses the credentials of a repository that was added only if it is called by its name.
        match remote.repository.as_ref().map(|url| (url, self.name_of(url))) {
            Some((_, Some(name))) => {
                self.updated.try_get(name.clone(), || helm(&["repo", "update", "--", &name]))?;
                pull.args(["--", &format!("{name}/{}", remote.chart)])
            }
            Some((url, None)) => pull.args([&format!("--repo={url}"), "--", &remote.chart]),
            None => pull.args(["--", &remote.chart]),
        };
        let said = program::run_for_both_streams(&mut pull, &Redactor::new(false, Vec::new))
            .context(format!("helm pull {}", remote.chart))?;
        let archive = std::fs::read_dir(next.path())?.next().context("helm pull wrote no chart")??.path();
        std::fs::rename(archive, next.path().join(ARCHIVE))?;
        if let Some(digest) = said.lines().find_map(|line| line.strip_prefix("Digest: ")) {
            std::fs::write(next.path().join(DIGEST), digest)?;
        }
        // Another run may have been quicker.
        std::fs::rename(next.path(), &folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
        Ok(folder)
    }

    fn name_of(&self, url: &str) -> Option<String> {
        // Helm 3 fails if there is none.
        let list =
            || helm(&["repo", "list", "--output=json"]).ok().and_then(|json| json.parse().ok()).unwrap_or_default();
        let added = items(self.added.get_or_init(list), "")
            .iter()
            .find(|entry| text(entry, "/url").trim_end_matches('/') == url)?;
        Some(text(added, "/name").to_owned())
    }
}

fn helm(words: &[&str]) -> Result<String> {
    program::run(Command::new("helm").args(words), &Redactor::new(false, Vec::new))
        .context(format!("helm {} {}", words[0], words[1]))
}

fn dependencies(folder: &Path) -> Vec<Value> {
    LocalChart::open(folder).map(|chart| items(&chart.metadata, "/dependencies").to_vec()).unwrap_or_default()
}

/// The dependencies that a chart's folder lacks. If there is a lock, that alone tells which.
pub(crate) fn missing_dependencies(folder: &Path) -> Result<Vec<Value>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let present = Vec::from_iter(std::fs::read_dir(folder.join("charts")).into_iter().flatten().flatten());
    let has = |name: &str| {
        present.iter().any(|entry| LocalChart::open(&entry.path()).is_ok_and(|chart| chart.metadata["name"] == name))
    };
    let mut wanted = locked(folder)?.unwrap_or_else(|| dependencies(folder));
    wanted.retain(|dependency| !has(text(dependency, "/name")));
    Ok(wanted)
}

/// A chart with the dependencies that its folder lacks. That folder stays as it is.
pub(crate) fn completed(path: &Path) -> Result<LocalChart> {
    let mut chart = LocalChart::open(path)?;
    if !missing_dependencies(path)?.is_empty() {
        let folder = chart.path().to_owned();
        add_dependencies(&folder, chart.folder()?)?;
    }
    Ok(chart)
}

/// `copy` is the chart that gets them.
fn add_dependencies(folder: &Path, copy: &Path) -> Result<()> {
    let mut wanted = missing_dependencies(folder)?;
    if wanted.is_empty() {
        return Ok(());
    }
    // A chart of nothing but those keeps Helm from replacing what is there, and needs no `helm repo add`.
    for dependency in &mut wanted {
        if let Some(relative) = text(dependency, "/repository").strip_prefix("file://") {
            dependency["repository"] = format!("file://{}", folder.join(relative).display()).into();
        }
    }
    let is_local = wanted.iter().all(|dependency| !text(dependency, "/repository").starts_with("http"));
    let flags = if is_local { "--skip-refresh=true" } else { "--skip-refresh=false" };
    let fetcher = program::private_folder()?;
    let metadata = json!({"apiVersion": "v2", "name": "dependencies", "version": "1.0.0", "dependencies": wanted});
    std::fs::write(fetcher.path().join("Chart.yaml"), to_yaml(&metadata))?;
    helm(&["dependency", "update", flags, "--", &fetcher.path().to_string_lossy()])?;
    copy_folder(&fetcher.path().join("charts"), &copy.join("charts"), |_| true)
}

/// The dependencies of the chart's lock, each once: a lock repeats one for each of its aliases.
fn locked(folder: &Path) -> Result<Option<Vec<Value>>> {
    let Some(name) = LOCKS.into_iter().find(|name| folder.join(name).is_file()) else { return Ok(None) };
    let lock = manifest::parse(&input::file(&folder.join(name))?).context(name)?.pop().unwrap_or_default();
    let mut all = Vec::new();
    for dependency in items(&lock, "/dependencies") {
        if !all.contains(dependency) {
            all.push(dependency.clone());
        }
    }
    Ok(Some(all))
}

/// A chart's folder and those of its local dependencies, from the top.
pub(crate) fn folders(tree: &Tree, chart: &Path) -> Vec<PathBuf> {
    let mut all = vec![normal(chart)];
    let mut next = 0;
    while let Some(folder) = all.get(next).cloned() {
        for dependency in dependencies(&tree.locate(&folder)) {
            let relative = text(&dependency, "/repository").strip_prefix("file://");
            let local = relative.map(|relative| normal(&folder.join(relative)));
            all.extend(local.filter(|local| !all.contains(local)));
        }
        next += 1;
    }
    all
}
