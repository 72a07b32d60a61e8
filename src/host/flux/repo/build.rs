//! Builds one Kustomization as kustomize-controller does: kustomize, then substitution.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::scan;
use crate::host::flux::carrier::Holder;
use crate::host::flux::kustomization::{Kustomization, take_traces};
use crate::host::flux::patch::Patch;
use crate::host::flux::values::Source;
use crate::host::flux::variables::Variables;
use crate::host::gitops::tree::{self, Tree};
use crate::manifest::{self, Manifest};
use crate::model::object::ObjectId;

/// The folder that a Kustomization builds.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) tree: Arc<Tree>,
    pub(super) folder: PathBuf,
    /// The `spec.ignore` of its source.
    pub(super) ignore: Option<String>,
}

/// Which of holdfast's patches a build runs.
#[derive(Clone, Copy)]
pub(super) enum Patches<'a> {
    Committed,
    Only(&'a [Patch]),
}

/// What kustomize gives.
pub(super) struct Output {
    /// Each object as text, which is what Flux substitutes in, and parsed.
    pub(super) documents: Vec<(String, Value)>,
    /// holdfast's patches in the folder's `kustomization.yaml` and in `spec.patches`.
    pub(super) committed: Vec<Patch>,
    /// Those in the `kustomization.yaml` alone.
    pub(super) in_overlay: Vec<Patch>,
}

/// One object that a Kustomization applies.
pub(super) struct Object {
    pub(super) manifest: Manifest,
    /// Its id when the Kustomization's patches meet it.
    pub(super) stated: ObjectId,
    /// The file that has it, from the top.
    pub(super) file: Option<PathBuf>,
    /// For a HelmRelease or a Kustomization, itself before substitution and with no carrier; else null.
    pub(super) bare: Value,
    /// The Secrets whose values were substituted into it.
    pub(super) secrets: Vec<Source>,
}

impl Place {
    /// The folder's `kustomization.yaml`, from the top.
    pub(super) fn overlay(&self) -> Option<PathBuf> {
        self.tree.overlay_path(&self.folder)
    }

    pub(super) fn build(&self, kustomization: &Kustomization, patches: Patches) -> Result<Output> {
        let folder = self.tree.locate(&self.folder);
        ensure!(folder.is_dir(), "its path {} is no folder of its source", self.folder.display());
        let mut file = match self.tree.overlay(&self.folder)? {
            Some(overlay) => overlay,
            None => json!({"resources": scan::resources(&self.tree, &self.folder, self.ignore.as_deref())?}),
        };
        let mut own = kustomization.clone();
        let in_overlay = Holder::Overlay.patches(&file);
        let committed = [in_overlay.clone(), Holder::Kustomization.patches(&own.object)].concat();
        if let Patches::Only(patches) = patches {
            file = Holder::Overlay.with(&file, Vec::new());
            own.object = Holder::Kustomization.with(&own.object, patches.iter().map(Patch::item).collect());
        }
        let generated = own.generate(file, |path| folder.join(path).exists());
        let text = self.tree.build_with(&self.folder, &generated, &["--load-restrictor=LoadRestrictionsNone"])?;
        let document = |text: &str| Ok(manifest::parse(text)?.pop().map(|value| (text.to_owned(), value)));
        let documents =
            text.split_inclusive("\n---\n").map(|part| part.strip_suffix("---\n").unwrap_or(part)).map(document);
        Ok(Output { documents: documents.filter_map(Result::transpose).collect::<Result<_>>()?, committed, in_overlay })
    }

    /// The objects after substitution. Adds to `unset` the variables that nothing sets.
    pub(super) fn substitute(
        &self,
        output: &Output,
        variables: &Variables,
        unset: &mut BTreeSet<String>,
    ) -> Result<Vec<Object>> {
        let object = |(text, built): &(String, Value)| {
            let mut bare = built.clone();
            let (stated, origin) = take_traces(&mut bare);
            let (mut value, mut secrets) = (bare.clone(), Vec::new());
            if let Some(done) = variables.substitute(built, text).map_err(|why| anyhow!("{stated}: {why}"))? {
                // The parser's message could quote a Secret's value.
                let parsed = manifest::parse(&done.text).ok().and_then(|mut all| all.pop()).filter(Value::is_object);
                value = parsed.with_context(|| format!("{stated} is no YAML after substitution"))?;
                take_traces(&mut value);
                secrets = done.secrets;
                unset.extend(done.unset);
            }
            let file = origin.map(|path| tree::normal(&self.folder.join(Path::new(&path))));
            let manifest = Manifest { value, source: file.as_ref().map(|path| path.display().to_string()), line: 1 };
            let bare = if Holder::of(&stated).is_some() { bare } else { Value::Null };
            Ok(Object { manifest, stated, file, bare, secrets })
        };
        output.documents.iter().map(object).collect()
    }
}
