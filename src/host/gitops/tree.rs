//! A private copy of a repository, with the files that its applier would see.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::input;
use crate::manifest::{self, to_yaml};
use crate::model::redact::Redactor;
use crate::render::chart::copy_folder;
use crate::render::kustomize;
use crate::render::program::{self, private_folder};

const MAX_BYTES: u64 = 1 << 30;
/// How the folders start in which builds run.
const SCRATCH: &str = ".holdfast-";

/// Which files of a repository its applier sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// Those of source-controller's artifact: no link, and nothing that a `.sourceignore` lists.
    Artifact,
    /// All of them, with the links that stay inside the repository.
    Clone,
}

pub(crate) struct Tree {
    _folder: Arc<TempDir>,
    top: PathBuf,
}

impl Tree {
    pub(crate) fn empty() -> Result<Self> {
        let folder = private_folder()?;
        let top = folder.path().canonicalize()?.join("top");
        std::fs::create_dir(&top)?;
        Ok(Self { _folder: folder.into(), top })
    }

    /// The files as they are now.
    pub(crate) fn copy(from: &Path, view: View) -> Result<Self> {
        ensure!(from.is_dir(), "{} is not a folder", from.display());
        let from = &from.canonicalize()?;
        let (copy, mut size) = (Self::empty()?, 0);
        let mut walk = WalkBuilder::new(from);
        walk.standard_filters(false);
        if view == View::Artifact {
            walk.add_custom_ignore_filename(".sourceignore");
        }
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let entry = entry?;
            let target = copy.top.join(entry.path().strip_prefix(from)?);
            if entry.depth() == 0 || entry.file_type().is_some_and(|file_type| file_type.is_dir()) {
                std::fs::create_dir_all(target)?;
            } else if entry.file_type().is_some_and(|file_type| file_type.is_file()) {
                size += entry.metadata()?.len();
                let hint = if view == View::Artifact { "; list what Flux does not need in .sourceignore" } else { "" };
                let limit = MAX_BYTES >> 30;
                ensure!(size <= MAX_BYTES, "{} holds more than the limit of {limit} GiB{hint}", from.display());
                let content =
                    std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
                std::fs::write(target, content)?;
            } else if view == View::Clone
                && entry.path_is_symlink()
                && let Ok(real) = entry.path().canonicalize()
                && let Ok(inside) = real.strip_prefix(from)
            {
                link(&copy.top.join(inside), &target)?;
            }
        }
        Ok(copy)
    }

    /// One folder of it, as a repository of its own.
    pub(crate) fn below(&self, folder: &Path) -> Self {
        Self { _folder: self._folder.clone(), top: self.locate(folder) }
    }

    /// The files of a commit, below the folder `within` of its repository.
    pub(crate) fn at(within: &Path, commit: &str, view: View) -> Result<Self> {
        let folder = private_folder()?;
        let (archive, files) = (folder.path().join("files.tar"), folder.path().join("files"));
        git(Command::new("git")
            .arg("-C")
            .arg(within)
            .args(["archive", "--output"])
            .arg(&archive)
            .args(["--end-of-options", commit]))?;
        std::fs::create_dir(&files)?;
        tar::Archive::new(std::fs::File::open(archive)?).unpack(&files)?;
        Self::copy(&files, view)
    }

    /// The files that a change starts from: those of the merge base, so that what `base` has gained since does not
    /// look like its removal.
    pub(crate) fn before_change(within: &Path, base: &str, view: View) -> Result<Self> {
        let ask = |words: &[&str]| {
            git(Command::new("git").arg("-C").arg(within).args(words)).ok().map(|said| said.trim().to_owned())
        };
        // A shallow clone may have none.
        let fork = ask(&["merge-base", "--end-of-options", base, "HEAD"]);
        // An earlier commit with no change of its own can only mean a way back from `base`.
        let goes_back = fork == ask(&["rev-parse", "HEAD"]) && ask(&["status", "--porcelain"]).as_deref() == Some("");
        Self::at(within, fork.as_deref().filter(|_| !goes_back).unwrap_or(base), view)
    }

    /// A branch, a tag or a commit of another repository, with git's own credentials.
    pub(crate) fn fetch(url: &str, reference: &str, view: View) -> Result<Self> {
        let has_scheme = ["https://", "http://", "ssh://"].iter().any(|scheme| url.starts_with(scheme));
        let is_short_ssh = view == View::Clone && url.starts_with("git@");
        ensure!(has_scheme || is_short_ssh, "its URL is not one of HTTP or SSH");
        let folder = private_folder()?;
        git(Command::new("git").args(["init", "--quiet", "--bare"]).arg(folder.path()))?;
        let mut fetch = Command::new("git");
        fetch.env("GIT_TERMINAL_PROMPT", "0").arg("-C").arg(folder.path());
        git(fetch.args(["fetch", "--quiet", "--depth=1", "--end-of-options", url, reference]))?;
        Self::at(folder.path(), "FETCH_HEAD", view)
    }

    /// A folder's `kustomization.yaml`, from the top.
    pub(crate) fn overlay_path(&self, folder: &Path) -> Option<PathBuf> {
        Some(folder.join(kustomize::kustomization_file(&self.locate(folder))?.file_name()?))
    }

    /// What that file holds, if there is one.
    pub(crate) fn overlay(&self, folder: &Path) -> Result<Option<Value>> {
        let Some(path) = self.overlay_path(folder) else { return Ok(None) };
        let mut read =
            manifest::parse(&input::file(&self.locate(&path))?).with_context(|| path.display().to_string())?;
        let overlay = read.pop().filter(Value::is_object);
        overlay.map(Some).with_context(|| format!("{} is not a mapping", path.display()))
    }

    /// What kustomize builds of a folder with another `kustomization.yaml`. A copy beside the folder has the same paths
    /// to all else, and leaves the folder to the builds that take it for their base.
    pub(crate) fn build_with(&self, folder: &Path, overlay: &Value, flags: &[&str]) -> Result<String> {
        let folder = self.locate(folder);
        let parent = folder.parent().context("the top has a parent")?;
        let beside = tempfile::Builder::new().prefix(SCRATCH).tempdir_in(parent)?;
        let own = kustomize::kustomization_file(&folder);
        copy_folder(&folder, beside.path(), |path| !is_scratch(path) && Some(path) != own.as_deref())?;
        std::fs::write(beside.path().join("kustomization.yaml"), to_yaml(overlay))?;
        kustomize::build(beside.path(), flags, &Redactor::new(false, Vec::new)).context("kustomize build")
    }

    /// Where a path from the top is.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        self.top.join(normal(path))
    }

    /// A message, without the copy's own place.
    pub(crate) fn shown(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.top.display()), "")
    }

    /// Every file and folder, from the top.
    pub(crate) fn entries(&self, below: &Path) -> impl Iterator<Item = PathBuf> {
        let all = WalkDir::new(self.locate(below))
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_scratch(entry.path()));
        all.flatten().filter_map(|entry| Some(entry.path().strip_prefix(&self.top).ok()?.to_owned()))
    }

    /// The files that the two do not have alike, from the top.
    pub(crate) fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::from_iter([self, other].into_iter().flat_map(|tree| tree.entries(Path::new(""))));
        paths.retain(|path| std::fs::read(self.locate(path)).ok() != std::fs::read(other.locate(path)).ok());
        paths
    }
}

#[cfg(unix)]
fn link(real: &Path, at: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(real, at)
}

#[cfg(windows)]
fn link(real: &Path, at: &Path) -> std::io::Result<()> {
    std::os::windows::fs::symlink_file(real, at)
}

/// A path from the top, which no `..` and no leading `/` leaves.
pub(crate) fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut all, part| {
        match part {
            Component::Normal(name) => all.push(name),
            Component::ParentDir => drop(all.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
        all
    })
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

pub(crate) fn is_scratch(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()))
}

pub(crate) fn git(command: &mut Command) -> Result<String> {
    program::run(command, &Redactor::new(false, Vec::new))
}
