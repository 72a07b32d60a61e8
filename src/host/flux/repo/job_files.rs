//! `--in-place`: writes each Job into the cluster's folder, and its hold into what it holds back.
//!
//! No other cluster reads that folder, nothing there changes namespaces, and it is applied although a Kustomization
//! below it fails.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::applier::FluxApplier;
use super::build::Patches;
use super::builder::Builder;
use super::job::Jobs;
use super::judge::JudgedFluxApplier;
use super::sharing::Sharing;
use super::walk::RepoWalk;
use crate::host::flux::hold;
use crate::host::flux::patch;
use crate::host::flux::plan::JobPlan;
use crate::host::gitops::blocks;
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::job::CommittedJob;
use crate::host::gitops::operations::{self, PatchOperation};
use crate::manifest::Stream;
use crate::model::gitops::{self, KUSTOMIZE_GROUP};
use crate::model::object::{ObjectId, name, namespace, set_annotation};
use crate::recreation::job::intent::JobIntent;
use crate::recreation::job::manifests;

const HOLD_HEADER: &str = "# The hold of a Job that `holdfast flux` has written.\n";

/// Edits the private copy of the repository. A run that does not pass writes only the holds that must come first.
pub(super) fn write(
    walk: &RepoWalk,
    jobs: &Jobs,
    judged: &[JudgedFluxApplier],
    passes: bool,
    edits: &mut FileEdits,
) -> Result<()> {
    let mut files = JobFiles { walk, edits, namespaces: BTreeSet::new(), sharing: OnceCell::new() };
    let (mut holds, mut objects) = (Vec::new(), Vec::new());
    for (applier, verdicts) in judged.iter().filter_map(|own| Some((&own.applier, own.result.as_ref().ok()?))) {
        let plan = &verdicts.plan.job;
        let hold = match plan {
            JobPlan::Unchanged => continue,
            JobPlan::HoldFirst(hold) => Some(hold.as_str()),
            JobPlan::LiftHold | JobPlan::Write(_) | JobPlan::Remove if !passes => continue,
            JobPlan::Write(intent) => Some(intent.name.as_str()),
            JobPlan::LiftHold | JobPlan::Remove => None,
        };
        if let Some(old) = jobs.committed.get(applier.id).filter(|_| !matches!(plan, JobPlan::LiftHold)) {
            files.edits.remove_job(&old.intent, old.file.as_deref())?;
        }
        if let (JobPlan::Write(intent), Some(image)) = (plan, jobs.flags.shared.job_image()) {
            objects.extend(files.add_job(intent, image)?);
        }
        files.set_hold(applier, hold).with_context(|| format!("the hold of {}", applier.id))?;
        holds.push((applier.id, hold));
    }
    if holds.is_empty() {
        return Ok(());
    }
    if !files.edits.removed.is_empty() {
        jobs.committed.values().try_for_each(|job| files.keep_namespaces_of(job))?;
    }
    // The walk's own builder remembers the files as they were.
    let builder = Builder::new(walk.builder.checkout);
    let after = RepoWalk::new(&builder, walk.tree.clone(), Patches::Only(&[]), None)?;
    for (id, hold) in holds {
        ensure!(after.get(id).is_some_and(|now| hold::of(&now.manifest.value) == hold), "{id} would not get its hold");
    }
    for id in objects {
        ensure!(after.get(&id).is_some(), "the cluster's folder would give {id} another name or namespace");
    }
    Ok(())
}

struct JobFiles<'a, 'tree> {
    walk: &'a RepoWalk<'a>,
    edits: &'a mut FileEdits<'tree>,
    /// Those that a Job of this run brings.
    namespaces: BTreeSet<String>,
    /// It takes a look at the whole repository.
    sharing: OnceCell<Sharing>,
}

impl JobFiles<'_, '_> {
    /// Gives the ids of its objects.
    fn add_job(&mut self, intent: &JobIntent, image: &str) -> Result<Vec<ObjectId>> {
        let mut objects = manifests::of(intent, image);
        let namespaces = self.lacking_namespaces(&objects);
        objects.splice(..0, namespaces);
        for object in &mut objects {
            set_annotation(object, &format!("{KUSTOMIZE_GROUP}/substitute"), "disabled");
        }
        self.edits.add_job(&self.walk.builder.checkout.folder, intent, &objects)?;
        Ok(objects.iter().map(ObjectId::of).collect())
    }

    /// A Job that stays gets the namespaces that the file of a removed one had for both.
    fn keep_namespaces_of(&mut self, job: &CommittedJob) -> Result<()> {
        let Some(file) = job.file.as_ref().filter(|file| !self.edits.removed.contains(*file)) else { return Ok(()) };
        let lacking = self.lacking_namespaces(&manifests::of(&job.intent, ""));
        if lacking.is_empty() {
            return Ok(());
        }
        let text = self.edits.read(file)?;
        let stream = Stream::read(&text)?;
        self.edits.put(file, stream.write(&(stream.manifests().len()..).zip(lacking).collect()))
    }

    /// The namespaces of these objects that nothing brings yet.
    fn lacking_namespaces(&mut self, objects: &[Value]) -> Vec<Value> {
        let mut lacking = Vec::new();
        for name in objects.iter().filter_map(namespace) {
            if !self.has_namespace(name) && self.namespaces.insert(name.to_owned()) {
                lacking.push(namespace_for_bootstrap(name));
            }
        }
        lacking
    }

    /// Whether it exists by the time that the cluster's folder is applied, on a new cluster too.
    fn has_namespace(&self, wanted: &str) -> bool {
        let root = &self.walk.nodes[0];
        let mut own = root.built.iter().flat_map(|built| &built.objects);
        let own_namespace = root.kustomization.id.namespace.as_deref();
        ["default", "kube-system"].contains(&wanted)
            || own_namespace == Some(wanted)
            || own.any(|object| {
                let is_going = object.file.as_ref().is_some_and(|file| self.edits.removed.contains(file));
                object.stated.is("", "Namespace") && name(&object.manifest.value) == wanted && !is_going
            })
    }

    /// Into the applier's own file if no other cluster reads that, and else into the overlay that builds it.
    fn set_hold(&mut self, applier: &FluxApplier, wanted: Option<&str>) -> Result<()> {
        if hold::of(applier.object()) == wanted {
            return Ok(());
        }
        let address = applier.address().context("no file has it")?;
        let object = self.walk.object(address);
        let built = self.walk.nodes[address.0].built.as_ref().map_err(|why| anyhow!("{why}"))?;
        let sharing = self.sharing.get_or_init(|| Sharing::of(self.walk));
        if let Some(file) = object.file.as_ref().filter(|file| sharing.is_private(file, &built.place)) {
            let text = self.edits.read(file)?;
            let stream = Stream::read(&text)?;
            let list = hold::list_path(&object.bare);
            let is_it = |own: &Value| {
                own["kind"] == *object.stated.kind
                    && name(own) == object.stated.name
                    && namespace(own).is_none_or(|own| Some(own) == object.stated.namespace.as_deref())
                    && list.get(own) == list.get(&object.bare)
                    && !gitops::is_encrypted(own)
            };
            if let Some(index) = stream.manifests().iter().position(|manifest| is_it(&manifest.value)) {
                let held = hold::with(&stream.manifests()[index].value, wanted);
                return self.edits.put(file, stream.splice(&BTreeMap::from([(index, held)])));
            }
        }
        let file = built.place.overlay().filter(|file| sharing.is_private(file, &built.place));
        let folder = built.place.folder.display();
        let file = file.with_context(|| format!("give {folder} a kustomization.yaml that no other cluster reads"))?;
        let all = Vec::from_iter(built.objects.iter().map(|object| object.stated.clone()));
        let target = patch::target(&object.stated, true, &all).map_err(|why| anyhow!(why))?;
        let text = self.edits.read(&file)?;
        let patched = with_hold_patch(&Stream::read(&text)?, &target, &hold::with(&object.bare, None), wanted)?;
        self.edits.put(&file, patched)
    }
}

/// On a new cluster, the Job's roles come before whatever makes their namespace. This never changes or deletes one.
fn namespace_for_bootstrap(name: &str) -> Value {
    let annotations =
        json!({format!("{KUSTOMIZE_GROUP}/ssa"): "IfNotPresent", format!("{KUSTOMIZE_GROUP}/prune"): "disabled"});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}

/// A `kustomization.yaml` whose patch gives `bare` this hold, or none.
fn with_hold_patch(overlay: &Stream, target: &Value, bare: &Value, wanted: Option<&str>) -> Result<String> {
    let (list, held) = (hold::list_path(bare), hold::with(bare, wanted));
    let edits = match (list.get(bare), list.get(&held).and_then(|all| all.as_array()?.last())) {
        // The base's list keeps what it gains later.
        (Some(_), Some(item)) => vec![PatchOperation::Add { path: list.key("-"), value: item.clone(), rendered: None }],
        _ => operations::between(bare, &held),
    };
    blocks::set_patch(overlay, target, HOLD_HEADER, if wanted.is_some() { &edits } else { &[] })
}
