//! A private copy of a repository, with the files that source-controller would put in its artifact.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::model::redact::Redactor;
use crate::render::kustomize;
use crate::render::program::{self, private_folder};

const MAX_BYTES: u64 = 1 << 30;
/// How the folders start in which builds run.
pub(super) const SCRATCH: &str = ".holdfast-";
/// What source-controller leaves out unless it is told otherwise, as far as it can be YAML.
const LEFT_OUT: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n\
                        codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

pub(super) struct Tree {
    _folder: TempDir,
    top: PathBuf,
}

impl Tree {
    pub(super) fn empty() -> Result<Self> {
        let folder = private_folder()?;
        let top = folder.path().canonicalize()?.join("top");
        std::fs::create_dir(&top)?;
        Ok(Self { _folder: folder, top })
    }

    /// The files as they are now. Like Flux, it follows no link.
    pub(super) fn copy(from: &Path) -> Result<Self> {
        ensure!(from.is_dir(), "{} is not a folder", from.display());
        let (copy, mut size) = (Self::empty()?, 0);
        let mut walk = WalkBuilder::new(from);
        walk.standard_filters(false).add_custom_ignore_filename(".sourceignore");
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let entry = entry?;
            let target = copy.top.join(entry.path().strip_prefix(from)?);
            if entry.depth() == 0 || entry.file_type().is_some_and(|file_type| file_type.is_dir()) {
                std::fs::create_dir_all(target)?;
            } else if entry.file_type().is_some_and(|file_type| file_type.is_file()) {
                size += entry.metadata()?.len();
                ensure!(
                    size <= MAX_BYTES,
                    "{} holds more than the limit of {} GiB; list what Flux does not need in .sourceignore",
                    from.display(),
                    MAX_BYTES >> 30
                );
                let content =
                    std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
                std::fs::write(target, content)?;
            }
        }
        Ok(copy)
    }

    /// The files of a commit, below the folder `within` of its repository.
    fn at(within: &Path, commit: &str) -> Result<Self> {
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
        Self::copy(&files)
    }

    /// The files that a change starts from: those of the merge base, so that what `base` has gained since does not
    /// look like its removal.
    pub(super) fn before_change(within: &Path, base: &str) -> Result<Self> {
        let ask = |words: &[&str]| {
            git(Command::new("git").arg("-C").arg(within).args(words)).ok().map(|said| said.trim().to_owned())
        };
        // A shallow clone may have none.
        let fork = ask(&["merge-base", "--end-of-options", base, "HEAD"]);
        // An earlier commit with no change of its own can only mean a way back from `base`.
        let goes_back = fork == ask(&["rev-parse", "HEAD"]) && ask(&["status", "--porcelain"]).as_deref() == Some("");
        Self::at(within, fork.as_deref().filter(|_| !goes_back).unwrap_or(base))
    }

    /// A branch, a tag or a commit of another repository, with git's own credentials.
    pub(super) fn fetch(url: &str, reference: &str) -> Result<Self> {
        ensure!(
            ["https://", "http://", "ssh://"].iter().any(|scheme| url.starts_with(scheme)),
            "its URL is not one that Flux takes"
        );
        let folder = private_folder()?;
        git(Command::new("git").args(["init", "--quiet", "--bare"]).arg(folder.path()))?;
        let mut fetch = Command::new("git");
        fetch.env("GIT_TERMINAL_PROMPT", "0").arg("-C").arg(folder.path());
        git(fetch.args(["fetch", "--quiet", "--depth=1", "--end-of-options", url, reference]))?;
        Self::at(folder.path(), "FETCH_HEAD")
    }

    /// Where a path from the top is.
    pub(super) fn locate(&self, path: &Path) -> PathBuf {
        self.top.join(normal(path))
    }

    /// A message, without the copy's own place.
    pub(super) fn shown(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.top.display()), "")
    }

    /// Every file and folder, from the top.
    pub(super) fn entries(&self, below: &Path) -> impl Iterator<Item = PathBuf> {
        let all = WalkDir::new(self.locate(below))
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_scratch(entry.path()));
        all.flatten().filter_map(|entry| Some(entry.path().strip_prefix(&self.top).ok()?.to_owned()))
    }

    /// The files that the two do not have alike, from the top.
    pub(super) fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::from_iter([self, other].into_iter().flat_map(|tree| tree.entries(Path::new(""))));
        paths.retain(|path| std::fs::read(self.locate(path)).ok() != std::fs::read(other.locate(path)).ok());
        paths
    }

    /// What Flux builds of a folder with no `kustomization.yaml`, as paths from that folder. `ignore` is the
    /// source's `spec.ignore`. Mirrors `scanManifests` of fluxcd/pkg.
    pub(super) fn scan(&self, folder: &Path, ignore: Option<&str>) -> Result<Vec<PathBuf>> {
        let mut rules = GitignoreBuilder::new(&self.top);
        ignore.unwrap_or(LEFT_OUT).lines().try_for_each(|line| rules.add_line(None, line).map(drop))?;
        let (rules, folder, mut found) = (rules.build()?, self.locate(folder), Vec::new());
        let mut entries = WalkDir::new(&folder).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
            let is_left_out = is_scratch(path) || rules.matched(path, is_folder).is_ignore();
            let is_resource = if is_folder { kustomize::kustomization_file(path).is_some() } else { is_yaml(path) };
            if is_resource && !is_left_out {
                found.push(path.strip_prefix(&folder)?.to_owned());
            }
            if is_folder && (is_resource || is_left_out) {
                entries.skip_current_dir();
            }
        }
        Ok(found)
    }
}

/// A path from the top, which no `..` and no leading `/` leaves.
pub(super) fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut all, part| {
        match part {
            Component::Normal(name) => all.push(name),
            Component::ParentDir => drop(all.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
        all
    })
}

pub(super) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

pub(super) fn is_scratch(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()))
}

pub(super) fn git(command: &mut Command) -> Result<String> {
    program::run(command, &Redactor::new(false, Vec::new))
}
