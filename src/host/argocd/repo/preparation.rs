//! What an Application gets for as long as it has a Job: one more source, and options under which a sync waits for it.
//!
//! Annotations tell what it had before, so that all of it can be taken back.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::job_place::is_job_source;
use super::walk::ArgoApplier;
use super::write::{self, PinPlace};
use crate::host::argocd::application::sources_of;
use crate::host::gitops::blocks;
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::judging::RepoApplier;
use crate::host::gitops::operations::PatchOperation;
use crate::manifest::Stream;
use crate::model::gitops;
use crate::model::object::{annotation, items, remove_annotation, set_annotation};
use crate::model::path::FieldPath;

pub(super) const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
pub(super) const NO_SERVER_DIFF: &str = "ServerSideDiff=false";
pub(super) const SELECTIVE_SYNC: &str = "ApplyOutOfSyncOnly=true";
const HAD_COMPARE_OPTIONS: &str = "holdfast/had-compare-options";
const HAD_SYNC_OPTION: &str = "holdfast/had-sync-option";
const HAD_ONE_SOURCE: &str = "holdfast/had-one-source";
const SYNC_OPTIONS: [&str; 3] = ["spec", "syncPolicy", "syncOptions"];
const HEADER: &str = "# For a Job that `holdfast argocd` has written. It goes with that Job.\n";

#[derive(Clone, Default, PartialEq)]
pub(super) struct Preparation {
    /// The source that has the Job.
    pub(super) source: Option<Value>,
    /// A server-side diff fails on the change, and then no sync starts.
    pub(super) ends_server_diff: bool,
    /// A selective sync passes a Job that has failed.
    pub(super) ends_selective_sync: bool,
}

impl Preparation {
    /// What an Application or a set has got so far.
    pub(super) fn of(holder: &Value) -> Self {
        let application = write::template_of(holder);
        Self {
            source: sources_of(&application["spec"]).into_iter().find(|source| is_job_source(source)).cloned(),
            ends_server_diff: annotation(application, HAD_COMPARE_OPTIONS).is_some(),
            ends_selective_sync: annotation(application, HAD_SYNC_OPTION).is_some(),
        }
    }

    /// What both need.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            source: self.source.or(other.source),
            ends_server_diff: self.ends_server_diff || other.ends_server_diff,
            ends_selective_sync: self.ends_selective_sync || other.ends_selective_sync,
        }
    }

    /// Gives an Application or a set this, and no more.
    pub(super) fn write(&self, holder: &ArgoApplier, place: &PinPlace, edits: &mut FileEdits) -> Result<()> {
        let has_hydrator = !write::template_of(holder.object())["spec"]["sourceHydrator"].is_null();
        ensure!(self.source.is_none() || !has_hydrator, "a hydrator takes no second source");
        match place {
            PinPlace::OwnFile(file, index) => {
                let text = edits.read(file)?;
                let stream = Stream::read(&text)?;
                let stated = &stream.manifests()[*index].value;
                let prepared = write::with_template(stated, self.added_to(bare(write::template_of(stated))));
                let changed = stream.splice(&BTreeMap::from([(*index, prepared)]));
                let keeps_comments = changed.matches('#').count() >= text.matches('#').count();
                ensure!(
                    keeps_comments,
                    "its comments would be lost; make its `source` the one item of `sources` yourself"
                );
                edits.put(file, changed)
            }
            PinPlace::Overlay(file) => {
                let (text, target) = (edits.read(file)?, write::patch_target(holder.object()));
                edits.put(file, blocks::set_patch(&Stream::read(&text)?, &target, HEADER, &self.patch(holder))?)
            }
        }
    }

    fn added_to(&self, mut application: Value) -> Value {
        if let Some(source) = &self.source {
            if application["spec"]["sources"].is_null() {
                set_annotation(&mut application, HAD_ONE_SOURCE, "true");
            }
            let sources = sources_of(&application["spec"]).into_iter().chain([source]).cloned().collect();
            FieldPath::of(&["spec", "source"]).remove(&mut application);
            application["spec"]["sources"] = sources;
        }
        if self.ends_server_diff {
            let had = annotation(&application, COMPARE_OPTIONS).unwrap_or_default().to_owned();
            let others = had.split_terminator(',').filter(|option| !option.contains("ServerSideDiff"));
            let options = Vec::from_iter(others.chain([NO_SERVER_DIFF])).join(",");
            set_annotation(&mut application, COMPARE_OPTIONS, &options);
            set_annotation(&mut application, HAD_COMPARE_OPTIONS, &had);
        }
        if self.ends_selective_sync {
            if let Some(Value::Array(options)) = FieldPath::of(&SYNC_OPTIONS).get_mut(&mut application) {
                options.retain(|option| option != SELECTIVE_SYNC);
            }
            set_annotation(&mut application, HAD_SYNC_OPTION, SELECTIVE_SYNC);
        }
        application
    }

    /// The operations that an overlay needs. They move the base's source, so that it goes on following the base.
    fn patch(&self, holder: &ArgoApplier) -> Vec<PatchOperation> {
        let mut before = bare(write::template_of(holder.object()));
        let after = self.added_to(before.clone());
        let mut operations = Vec::new();
        if annotation(&after, HAD_ONE_SOURCE).is_some() {
            let is_set = gitops::is_application_set(holder.id());
            let spec = FieldPath::of(if is_set { &["spec", "template", "spec"] } else { &["spec"] });
            operations.push(PatchOperation::Add { path: spec.key("sources"), value: json!([]), rendered: None });
            operations.push(PatchOperation::Move { from: spec.key("source"), path: spec.key("sources").index(0) });
            before["spec"]["sources"] = json!([FieldPath::of(&["spec", "source"]).remove(&mut before)]);
        }
        let [before, after] = [before, after].map(|template| write::with_template(holder.object(), template));
        operations.extend(write::patch_between(before, &after));
        operations
    }
}

/// An Application or a template as it was before any preparation.
fn bare(prepared: &Value) -> Value {
    let mut application = prepared.clone();
    if let Some(Value::Array(sources)) = application["spec"].get_mut("sources") {
        sources.retain(|source| !is_job_source(source));
    }
    if let (Some(_), [only]) = (annotation(prepared, HAD_ONE_SOURCE), items(&application, "/spec/sources")) {
        application["spec"]["source"] = only.clone();
        FieldPath::of(&["spec", "sources"]).remove(&mut application);
    }
    match annotation(prepared, HAD_COMPARE_OPTIONS) {
        Some("") => remove_annotation(&mut application, COMPARE_OPTIONS),
        Some(had) => set_annotation(&mut application, COMPARE_OPTIONS, had),
        None => {}
    }
    if let Some(had) = annotation(prepared, HAD_SYNC_OPTION) {
        let path = FieldPath::of(&SYNC_OPTIONS);
        let options = items(prepared, &path.pointer()).iter().cloned().chain([had.into()]).collect();
        path.put(&mut application, Some(options));
    }
    for key in [HAD_COMPARE_OPTIONS, HAD_SYNC_OPTION, HAD_ONE_SOURCE] {
        remove_annotation(&mut application, key);
    }
    if application["metadata"]["annotations"] == json!({}) {
        FieldPath::of(&["metadata", "annotations"]).remove(&mut application);
    }
    application
}
