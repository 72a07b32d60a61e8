//! A chart on disk, and the private copy in which Flux's changes to it are made.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::input;
use crate::manifest::{self, to_yaml};
use crate::model::object::text;

const METADATA: &str = "Chart.yaml";
/// Helm's own limit on what an archive unpacks to.
const MAX_CHART_BYTES: u64 = 100 << 20;

pub(crate) fn is_chart(path: &Path) -> bool {
    path.join(METADATA).is_file() || path.extension().is_some_and(|extension| extension == "tgz")
}

/// One file of a chart or of its subcharts.
#[derive(Clone)]
pub(crate) struct ChartFile {
    /// From the chart's folder.
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
}

impl ChartFile {
    pub(crate) fn text(&self) -> Option<&str> {
        std::str::from_utf8(&self.content).ok()
    }

    pub(super) fn write_below(&self, folder: &Path) -> Result<()> {
        let target = folder.join(&self.path);
        std::fs::create_dir_all(target.parent().unwrap_or(folder))?;
        Ok(std::fs::write(target, &self.content)?)
    }

    fn is_packed_subchart(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "tgz")
            && self.path.parent().is_some_and(|folder| folder.ends_with("charts"))
    }
}

/// A folder or an archive.
#[derive(Clone)]
pub(crate) struct LocalChart {
    /// What messages call it.
    pub(crate) name: String,
    /// Its `Chart.yaml`.
    pub(crate) metadata: Value,
    path: PathBuf,
    copy: Option<Arc<TempDir>>,
}

impl LocalChart {
    pub(crate) fn open(given: &Path) -> Result<Self> {
        let name = given.display().to_string();
        // Helm would take a path that does not exist for a chart in a repository.
        let path = given.canonicalize().with_context(|| format!("cannot read {name}"))?;
        let text = if path.is_dir() { input::file(&path.join(METADATA)) } else { packed_metadata(&path) };
        let metadata = text.and_then(|text| Ok(manifest::parse(&text)?.pop().filter(Value::is_object)));
        let metadata = metadata.with_context(|| format!("the chart {name}"))?.context("its Chart.yaml is empty")?;
        Ok(Self { name, metadata, path, copy: None })
    }

    pub(crate) fn called(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn version(&self) -> &str {
        text(&self.metadata, "/version")
    }

    pub(crate) fn set_version(&mut self, version: &str) -> Result<()> {
        self.metadata["version"] = version.into();
        let text = to_yaml(&self.metadata);
        Ok(std::fs::write(self.folder()?.join(METADATA), text)?)
    }

    /// All its files, with each packed subchart as a folder.
    pub(crate) fn files(&self) -> Result<Vec<ChartFile>> {
        let mut room = MAX_CHART_BYTES;
        let mut pending = if self.path.is_dir() {
            read_folder(&self.path)
        } else {
            unpack(File::open(&self.path)?, Path::new(""), &mut room)?
        };
        let mut files = Vec::new();
        while let Some(file) = pending.pop() {
            if file.is_packed_subchart() {
                pending.extend(unpack(file.content.as_slice(), &file.path.with_extension("unpacked"), &mut room)?);
            } else {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// The folder of a copy that may be changed.
    pub(crate) fn folder(&mut self) -> Result<&Path> {
        if self.copy.is_none() {
            let copy = super::program::private_folder()?;
            if self.path.is_dir() {
                copy_folder(&self.path, &copy.path().join("chart"), |_| true)?;
            } else {
                archive(&self.path)?.unpack(copy.path())?;
            }
            let mut folders = std::fs::read_dir(copy.path())?.flatten().map(|entry| entry.path());
            self.path = folders.find(|folder| is_chart(folder)).context("the archive holds no chart")?;
            self.copy = Some(copy.into());
        }
        Ok(&self.path)
    }
}

fn archive(path: &Path) -> Result<tar::Archive<impl Read + use<>>> {
    Ok(tar::Archive::new(GzDecoder::new(File::open(path)?).take(MAX_CHART_BYTES)))
}

/// A file that cannot be read is left for Helm to report, unless `.helmignore` has it.
fn read_folder(folder: &Path) -> Vec<ChartFile> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Vec::new();
    for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        if let (Ok(path), Ok(content)) = (entry.path().strip_prefix(folder), std::fs::read(entry.path())) {
            files.push(ChartFile { path: path.to_owned(), content });
        }
    }
    files
}

/// The files of an archive, as if its one folder were `folder`. `room` is how many bytes may still be unpacked.
fn unpack(packed: impl Read, folder: &Path, room: &mut u64) -> Result<Vec<ChartFile>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(GzDecoder::new(packed).take(MAX_CHART_BYTES)).entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        ensure!(entry.size() <= *room, "it unpacks to more than the limit of {} MiB", MAX_CHART_BYTES >> 20);
        *room -= entry.size();
        let mut path = folder.to_owned();
        path.extend(entry.path()?.components().filter(|part| matches!(part, Component::Normal(_))).skip(1));
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        files.push(ChartFile { path, content });
    }
    Ok(files)
}

fn packed_metadata(path: &Path) -> Result<String> {
    for entry in archive(path)?.entries()? {
        let entry = entry?;
        if entry.path().is_ok_and(|path| path.ends_with(METADATA) && path.iter().count() == 2) {
            return input::text(entry);
        }
    }
    anyhow::bail!("it has no {METADATA}")
}

/// A private folder that is the chart with these files.
pub(super) fn write_copy<'a>(files: impl IntoIterator<Item = &'a ChartFile>) -> Result<TempDir> {
    let copy = super::program::private_folder()?;
    files.into_iter().try_for_each(|file| file.write_below(copy.path()))?;
    Ok(copy)
}

/// Copies the files and folders for which `keeps` says so.
pub(crate) fn copy_folder(from: &Path, to: &Path, keeps: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in WalkDir::new(from)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || keeps(entry.path()))
    {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(target)?;
        } else {
            // `fs::copy` would keep a read-only mode.
            std::io::copy(&mut File::open(entry.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}
