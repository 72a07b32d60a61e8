//! Finds the charts that the arguments stand for, and the last release of each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::host::gitops::charts::{self, Charts, Remote};
use crate::host::gitops::tree::{self, Tree, View};
use crate::render::chart::{LocalChart, is_chart};

pub(super) struct Sources {
    pub(super) charts: Vec<PathBuf>,
    base: Base,
}

enum Base {
    None,
    Chart(LocalChart),
    /// The files of a commit, and the top of the checkout that they stand for.
    Commit(Tree, PathBuf),
}

impl Sources {
    /// Of a folder of charts, only those count that differ from a commit.
    pub(super) fn find(paths: &[PathBuf], base: Option<&str>) -> Result<Self> {
        let here = [PathBuf::from(".")];
        let paths = if paths.is_empty() { &here[..] } else { paths };
        let (mut named, mut found) = (BTreeSet::new(), BTreeSet::new());
        for path in paths {
            ensure!(path.exists() || chart_around(path).is_some(), "there is no {}", path.display());
            let below = if is_chart(path) || !path.is_dir() { Vec::new() } else { charts_below(path) };
            if below.is_empty() {
                // A hook is given every file that has changed, of a chart or not.
                let chart = chart_around(path);
                ensure!(chart.is_some() || path.is_file(), "{} holds no chart", path.display());
                named.extend(chart);
            }
            found.extend(below);
        }
        let base = match base {
            None => Base::None,
            Some(base) => Base::of(base, named.first().or(found.first())).with_context(|| format!("--base {base}"))?,
        };
        named.extend(found.into_iter().filter(|chart| base.may_differ(chart)));
        ensure!(
            named.len() <= 1 || !matches!(base, Base::Chart(_)),
            "--base is one chart, so give one chart to compare"
        );
        Ok(Self { charts: named.into_iter().collect(), base })
    }

    pub(super) fn name_of(&self, chart: &Path) -> String {
        chart.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(chart).display().to_string()
    }

    /// A chart with its dependencies, and its last release if it has one.
    pub(super) fn open(&self, path: &Path) -> Result<(LocalChart, Option<LocalChart>)> {
        let chart = charts::completed(path)?.called(&self.name_of(path));
        let base = match &self.base {
            Base::None => None,
            Base::Chart(base) => Some(base.clone()),
            Base::Commit(tree, top) => {
                let earlier =
                    Some(tree.locate(&within(top, path)?)).filter(|earlier| earlier.exists() && is_chart(earlier));
                earlier.map(|earlier| charts::completed(&earlier)).transpose().context("its last release")?
            }
        };
        Ok((chart, base))
    }
}

impl Base {
    /// `chart` is one of those that are judged.
    fn of(given: &str, chart: Option<&PathBuf>) -> Result<Self> {
        if given.starts_with("oci://") {
            let charts = Charts::new()?;
            let (mut pulled, _) = charts.remote(&Remote::in_artifact(given, ""))?;
            // The copy outlasts what was pulled.
            pulled.folder()?;
            return Ok(Self::Chart(pulled));
        }
        if is_chart(Path::new(given)) {
            return Ok(Self::Chart(charts::completed(Path::new(given))?));
        }
        let Some(chart) = chart else { return Ok(Self::None) };
        let folder = if chart.is_dir() { chart } else { Path::new(".") };
        let top = tree::git(Command::new("git").arg("-C").arg(folder).args(["rev-parse", "--show-toplevel"]))?;
        let top = Path::new(top.trim_end()).canonicalize()?;
        Ok(Self::Commit(Tree::before_change(&top, given, View::Clone)?, top))
    }

    /// Whether a chart, or a dependency of it in the repository, has other files than at the commit.
    fn may_differ(&self, chart: &Path) -> bool {
        let Self::Commit(tree, top) = self else { return true };
        let Ok(chart) = within(top, chart) else { return true };
        charts::folders(tree, &chart).iter().any(|folder| {
            let mut listed = Command::new("git");
            listed.arg("-C").arg(top.join(folder)).args([
                "ls-files",
                "-z",
                "--cached",
                "--others",
                "--exclude-standard",
            ]);
            let Ok(listed) = tree::git(&mut listed) else { return true };
            let mut files = listed.split_terminator('\0').map(|file| folder.join(file)).chain(tree.entries(folder));
            files.any(|file| std::fs::read(top.join(&file)).ok() != std::fs::read(tree.locate(&file)).ok())
        })
    }
}

fn within(top: &Path, path: &Path) -> Result<PathBuf> {
    let real = path.canonicalize()?;
    Ok(real.strip_prefix(top).context("it is in another repository than the other charts")?.to_owned())
}

/// The chart that a path is, or is in. A file of a subchart stands for the chart that has it.
fn chart_around(path: &Path) -> Option<PathBuf> {
    let folders = path.ancestors().map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    let mut charts = folders.filter(|folder| folder.exists() && is_chart(folder));
    let nearest = charts.next()?;
    Some(if nearest == path && path.is_dir() { nearest } else { charts.last().unwrap_or(nearest) }.to_owned())
}

fn charts_below(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            walk.skip_current_dir();
        } else if is_chart(entry.path()) {
            found.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    found
}
