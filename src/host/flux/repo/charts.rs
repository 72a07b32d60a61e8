//! Gets each HelmRelease's chart as source-controller would: from a repository's files, or by `helm pull`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::sources::Once;
use super::tree::{Tree, normal};
use super::walk::RepoWalk;
use crate::host::flux::chart::{Chart, Location, Remote};
use crate::host::flux::values::merge;
use crate::input;
use crate::live::Live;
use crate::manifest::{self, to_yaml};
use crate::model::object::{items, text};
use crate::model::redact::Redactor;
use crate::render::chart::{LocalChart, copy_folder, is_chart};
use crate::render::program::{self, MissingProgram};

const ARCHIVE: &str = "chart.tgz";
const DIGEST: &str = "digest";
const LOCKS: [&str; 2] = ["Chart.lock", "requirements.lock"];

/// An error that several releases can share.
type SharedResult<T> = Result<T, std::sync::Arc<anyhow::Error>>;

/// The charts of a run.
pub(super) struct Charts {
    /// For charts that may be others tomorrow.
    scratch: TempDir,
    pulled: Once<Remote, SharedResult<PathBuf>>,
    completed: Once<PathBuf, SharedResult<()>>,
    /// What `helm repo list` gives.
    added: OnceLock<Value>,
    updated: Once<String, SharedResult<String>>,
}

impl Charts {
    pub(super) fn new() -> Result<Self> {
        let (pulled, completed, added, updated) = Default::default();
        Ok(Self { scratch: program::private_folder()?, pulled, completed, added, updated })
    }

    /// The chart with the version and the default values that Flux gives it.
    pub(super) fn get(&self, wanted: &Chart, walk: &RepoWalk, live: &Live) -> Result<LocalChart> {
        let (mut chart, digest, tree) = match &wanted.location {
            Location::Git { source, path } => {
                let tree = walk.tree_of(source)?;
                let found = tree.locate(Path::new(path));
                ensure!(is_chart(&found) && found.exists(), "{source} has no chart at {path}");
                own(self.completed.get(found.clone(), || Ok(add_dependencies(&found)?)))?;
                (LocalChart::open(&found)?.called(path), None, Some(tree))
            }
            Location::Remote(remote) => {
                let folder = own(self.pulled.get(remote.clone(), || Ok(self.pull(remote)?)))?;
                let chart = LocalChart::open(&folder.join(ARCHIVE))?.called(&remote.chart);
                (chart, std::fs::read_to_string(folder.join(DIGEST)).ok(), None)
            }
        };
        if !wanted.values_files.is_empty() {
            let (folder, mut values) = (chart.folder()?, json!({}));
            for name in &wanted.values_files {
                let path = tree
                    .as_ref()
                    .map_or_else(|| folder.join(normal(Path::new(name))), |tree| tree.locate(Path::new(name)));
                ensure!(path.is_file() || wanted.ignores_missing_values, "its source has no values file {name}");
                if path.is_file() {
                    manifest::parse(&input::file(&path)?)
                        .context(name.clone())?
                        .iter()
                        .for_each(|layer| merge(&mut values, layer));
                }
            }
            std::fs::write(folder.join("values.yaml"), to_yaml(&values))?;
        }
        if let Some(version) = wanted.build.version(chart.version(), digest.as_deref(), live) {
            chart.set_version(&version)?;
        }
        Ok(chart)
    }

    /// The folder that holds the chart's archive. An exact version is kept for later runs.
    fn pull(&self, remote: &Remote) -> Result<PathBuf> {
        let parent = match dirs::cache_dir() {
            Some(cache) if remote.is_exact() => cache.join("holdfast").join("charts"),
            Some(_) | None => self.scratch.path().to_owned(),
        };
        let key = json!([remote.repository, remote.chart, remote.version]).to_string();
        let folder = parent.join(format!("{:.32x}", Sha256::digest(key)));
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
                own(self.updated.get(name.clone(), || Ok(helm(&["repo", "update", "--", &name])?)))?;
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

fn own<T>(shared: SharedResult<T>) -> Result<T> {
    shared.map_err(|error| {
        error.downcast_ref::<MissingProgram>().map_or_else(|| anyhow!("{error:#}"), |missing| missing.clone().into())
    })
}

fn dependencies(folder: &Path) -> Vec<Value> {
    LocalChart::open(folder).map(|chart| items(&chart.metadata, "/dependencies").to_vec()).unwrap_or_default()
}

/// source-controller fetches the dependencies that a chart's folder lacks. If there is a lock, that alone tells which.
fn add_dependencies(folder: &Path) -> Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    let present = Vec::from_iter(std::fs::read_dir(folder.join("charts")).into_iter().flatten().flatten());
    let has = |name: &str| {
        present.iter().any(|entry| LocalChart::open(&entry.path()).is_ok_and(|chart| chart.metadata["name"] == name))
    };
    let mut wanted = locked(folder)?.unwrap_or_else(|| dependencies(folder));
    wanted.retain(|dependency| !has(text(dependency, "/name")));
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
    copy_folder(&fetcher.path().join("charts"), &folder.join("charts"), |_| true)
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

/// Stands for all that a chart of a repository is made from: its files, its local dependencies and its values files.
pub(super) fn fingerprint(chart: &Chart, walk: &RepoWalk) -> Result<Vec<u8>> {
    let Location::Git { source, path } = &chart.location else { return Ok(Vec::new()) };
    let tree: &Tree = &*walk.tree_of(source)?;
    let mut paths = Vec::from_iter([path].into_iter().chain(&chart.values_files).map(|file| normal(Path::new(file))));
    let (mut digest, mut next) = (Sha256::new(), 0);
    while let Some(path) = paths.get(next).cloned() {
        for dependency in dependencies(&tree.locate(&path)) {
            let local =
                text(&dependency, "/repository").strip_prefix("file://").map(|relative| normal(&path.join(relative)));
            paths.extend(local.filter(|local| !paths.contains(local)));
        }
        for file in tree.entries(&path) {
            digest.update(file.as_os_str().as_encoded_bytes());
            digest.update(Sha256::digest(std::fs::read(tree.locate(&file)).unwrap_or_default()));
        }
        next += 1;
    }
    Ok(digest.finalize().to_vec())
}
