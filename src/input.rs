//! Reads manifests from stdin, files and folders.

use std::ffi::OsStr;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::judge::CheckError;
use crate::live::withheld::{KEY_VARIABLE, SnapshotKey};
use crate::manifest::{MAX_INPUT_BYTES, Manifest, Stream};

pub(crate) const STDIN: &str = "stdin";

const IS_EMPTY: &str =
    "is empty; did its render fail? If there are no objects, say so with `{apiVersion: v1, kind: List, items: []}`";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

/// The manifests of several files.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) manifests: Vec<Manifest>,
    /// The file of each manifest.
    files: Vec<String>,
    /// Where kubectl could not read the files.
    pub(crate) unreadable: Vec<String>,
}

impl Inputs {
    /// Reads files, folders and `-`; with no path, stdin.
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut inputs = Self::default();
        if paths.is_empty() {
            inputs.add(STDIN, named_stream(STDIN, &stdin()?)?);
        }
        for path in paths {
            let name = path.display().to_string();
            if path == Path::new("-") {
                inputs.add(STDIN, named_stream(STDIN, &stdin()?)?);
            } else if path.is_dir() {
                inputs.add_folder(path)?;
            } else {
                inputs.add(&name, named_stream(&name, &file(path)?)?);
            }
        }
        Ok(inputs)
    }

    /// A file of a folder may be empty, as a template that is switched off leaves it. Not all of them may.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let mut is_blank = true;
        for path in manifest_files(folder)? {
            let (name, text) = (path.display().to_string(), file(&path)?);
            let stream = Stream::read_to_judge(&text).with_context(|| name.clone())?;
            is_blank &= stream.is_blank();
            self.add(&name, stream);
        }
        ensure!(!is_blank, "every file of {} {IS_EMPTY}", folder.display());
        Ok(())
    }

    fn add(&mut self, name: &str, stream: Stream) {
        self.unreadable.extend(stream.unreadable().iter().map(|place| format!("{name}: {place}.")));
        for mut manifest in stream.into_manifests() {
            if manifest.source.is_none() && name != STDIN {
                manifest.source = Some(name.to_owned());
            }
            self.manifests.push(manifest);
            self.files.push(name.to_owned());
        }
    }

    /// The file that holds the manifest at this position.
    pub(crate) fn file_of(&self, index: usize) -> Option<&str> {
        self.files.get(index).map(String::as_str).filter(|file| *file != STDIN)
    }

    /// Adds the file's name to an error that is about one manifest.
    pub(crate) fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(&CheckError::Input { index, .. }) => error.context(self.files[index].clone()),
            _ => error,
        }
    }
}

pub(crate) fn manifests(name: &str, text: &str) -> Result<Vec<Manifest>> {
    Ok(named_stream(name, text)?.into_manifests())
}

/// A file that the user named. An empty one is what a failed render leaves, and proves nothing.
fn named_stream<'a>(name: &str, text: &'a str) -> Result<Stream<'a>> {
    let stream = Stream::read_to_judge(text).with_context(|| name.to_owned())?;
    ensure!(!stream.is_blank(), "{name} {IS_EMPTY}");
    Ok(stream)
}

/// The manifest files below a folder, in order of name. Hidden entries, such as `.git`, are left out.
fn manifest_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_one_of = |name: Option<&OsStr>, names: &[&str]| name.is_some_and(|name| names.iter().any(|n| name == *n));
    let is_manifest =
        |path: &Path| is_one_of(path.extension(), &EXTENSIONS) && !is_one_of(path.file_name(), &KUSTOMIZATIONS);
    let is_dangling = |path: &Path| path.is_symlink() && matches!(path.try_exists(), Ok(false));
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if is_manifest(entry.path()) && entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if error.path().is_some_and(|path| is_dangling(path) && !is_manifest(path)) => {}
            Err(error) => match (error.path(), error.io_error()) {
                (Some(path), Some(cause)) => bail!("cannot read {}: {cause}", path.display()),
                _ => bail!(error),
            },
        }
    }
    ensure!(!files.is_empty(), "{} holds no manifests in .yaml, .yml or .json files", folder.display());
    Ok(files)
}

/// All of stdin. Call this before connecting: a kubeconfig's credential plugin inherits stdin.
pub(crate) fn stdin() -> Result<String> {
    ensure!(!std::io::stdin().is_terminal(), "no manifests were given: pipe them to stdin");
    text(std::io::stdin().lock()).context("cannot read stdin")
}

/// The key of a snapshot's digests. An empty variable is none, as CI gives for a secret that a job may not have.
pub(crate) fn snapshot_key() -> Result<Option<SnapshotKey>> {
    let text = std::env::var_os(KEY_VARIABLE).unwrap_or_default();
    if text.is_empty() {
        return Ok(None);
    }
    SnapshotKey::new(text.to_string_lossy().trim()).map(Some).map_err(anyhow::Error::msg)
}

pub(crate) fn file(path: &Path) -> Result<String> {
    let read = || text(std::fs::File::open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads UTF-8, or UTF-16 with a byte order mark, to the end or to the size limit.
pub(crate) fn text(source: impl Read) -> Result<String> {
    // Pages that are never written cost nothing, where a buffer that grew would leave as much again behind.
    let mut bytes = Vec::with_capacity(MAX_INPUT_BYTES + 1);
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source);
    decoded.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_INPUT_BYTES, "it is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20);
    bytes.shrink_to_fit();
    String::from_utf8(bytes).context("it is not UTF-8 text, nor UTF-16 with a byte order mark")
}
