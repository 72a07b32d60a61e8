//! A HelmRelease's chart as source-controller makes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::walk::RepoWalk;
use crate::host::flux::chart::{Chart, Location};
use crate::host::gitops::charts::{self, Charts};
use crate::host::gitops::inputs::{self, Fingerprint};
use crate::host::gitops::tree::normal;
use crate::input;
use crate::live::Live;
use crate::manifest::{self, to_yaml};
use crate::model::object::merge;
use crate::render::chart::{LocalChart, is_chart};

/// The chart with the version and the default values that Flux gives it.
pub(super) fn get(charts: &Charts, wanted: &Chart, walk: &RepoWalk, live: &Live) -> Result<LocalChart> {
    let (mut chart, digest, tree) = match &wanted.location {
        Location::Git { source, path } => {
            let tree = walk.tree_of(source)?;
            let found = tree.locate(Path::new(path));
            ensure!(is_chart(&found) && found.exists(), "{source} has no chart at {path}");
            (charts.local(&found)?.called(path), None, Some(tree))
        }
        Location::Remote(remote) => {
            let (chart, digest) = charts.remote(remote)?;
            (chart, digest, None)
        }
    };
    if !wanted.values_files.is_empty() {
        let (folder, mut values) = (chart.folder()?, json!({}));
        for name in &wanted.values_files {
            let path =
                tree.as_ref().map_or_else(|| folder.join(normal(Path::new(name))), |tree| tree.locate(Path::new(name)));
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

/// Stands for all that a chart of a repository is made from: its files, its local dependencies and its values files.
pub(super) fn fingerprint(chart: &Chart, walk: &RepoWalk) -> Result<Fingerprint> {
    let Location::Git { source, path } = &chart.location else { return Ok(Fingerprint::default()) };
    let tree = walk.tree_of(source)?;
    let mut paths = charts::folders(&tree, Path::new(path));
    paths.extend(chart.values_files.iter().map(|file| normal(Path::new(file))));
    Ok(inputs::fingerprint(&tree, paths.iter().flat_map(|path| tree.entries(path))))
}
