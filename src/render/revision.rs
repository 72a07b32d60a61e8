//! Has `helm template`, whose revision is always 1, render a chart as a later one.

use anyhow::Result;
use serde_json::Value;

use super::chart::{ChartFile, LocalChart};

const KEY: &str = ".Revision";

/// A copy of the chart that sees the revision which `next` gives. None if the chart itself will do.
pub(crate) fn numbered(
    chart: &LocalChart,
    files: &[ChartFile],
    values: &Value,
    next: impl FnOnce() -> u32,
) -> Result<Option<LocalChart>> {
    let is_named = files.iter().filter_map(ChartFile::text).any(|text| text.contains(KEY));
    if !is_named && !values.to_string().contains(KEY) {
        return Ok(None);
    }
    let revision = next();
    if revision == 1 {
        return Ok(None);
    }
    let mut copy = LocalChart::open(chart.path())?.called(&chart.name);
    setter(files, revision).write_below(copy.folder()?)?;
    Ok(Some(copy))
}

/// All templates share one `.Release`, and Helm runs the deepest first. So a template below all others can set it.
pub(super) fn setter(files: &[ChartFile], revision: u32) -> ChartFile {
    let depth = files.iter().map(|file| file.path.components().count()).max().unwrap_or_default();
    let path = format!("templates/{}revision.yaml", "z/".repeat(depth));
    ChartFile { path: path.into(), content: format!(r#"{{{{- $_ := set .Release "Revision" {revision} -}}}}"#).into() }
}
