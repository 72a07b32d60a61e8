//! Joins what became of each HelmRelease and Kustomization into the one report of a repository.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::applier::{ApplierKind, FluxApplier};
use super::judge::JudgedApplier;
use super::name_of;
use super::walk::RepoWalk;
use crate::check;
use crate::host::flux::carrier::Holder;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::plan::PatchPlan;
use crate::host::flux::recreation::{self, RecreationSteps};
use crate::host::flux::upgrade::Verdicts;
use crate::host::flux::{FluxFlags, report};
use crate::model::object::ObjectId;
use crate::model::outcome::{self, Action, Outcome};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::run::Request;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) outcome: Outcome,
    pub(super) plan: PatchPlan,
    pub(super) commands: Vec<String>,
    /// For the JSON report.
    pub(super) applied: Vec<Value>,
}

impl Summary {
    /// `untouched` has the appliers that the change leaves alone and that cannot be followed, each with the reason.
    pub(super) fn of(
        walk: &RepoWalk,
        judged: &[JudgedApplier],
        untouched: &[(FluxApplier, String)],
        run: &Request,
        flags: &FluxFlags,
    ) -> Self {
        let mut all = Self::default();
        all.outcome.strict = run.policy.strict;
        all.plan
            .states
            .extend(walk.nodes.iter().flat_map(|node| &node.built).flat_map(|built| built.faults.iter().cloned()));
        report::refuse_outdated_pins(&mut all.outcome, &all.plan, flags.checks());
        let mut recreations = Vec::new();
        for JudgedApplier { applier, result } in judged {
            match result {
                Ok(verdicts) => recreations.push(all.add(applier, verdicts, flags)),
                Err(why) => all.add_unfollowed(applier, why, true, run),
            }
        }
        for (applier, why) in untouched {
            all.add_unfollowed(applier, why, false, run);
        }
        all.commands = recreation::commands(&recreations, flags, run);
        all.drop_repeats();
        all.outcome.notes.extend(check::idle_flags(&all.outcome, run));
        all
    }

    fn add(&mut self, applier: &FluxApplier, verdicts: &Verdicts, flags: &FluxFlags) -> RecreationSteps {
        let mut outcome = verdicts.outcome.clone();
        let recreated = report::abort_what_stalls(&mut outcome, &verdicts.plan, flags.checks());
        let mut entry = entry(applier, None);
        entry["objects"] = verdicts.manifests.len().into();
        entry["status"] = outcome.exit_code().into();
        self.applied.push(entry);

        self.outcome.adopt_notes(&outcome);
        self.outcome.consented.append(&mut outcome.consented);
        let Outcome { mut objects, removed, .. } = outcome;
        if matches!(applier.kind, ApplierKind::HelmRelease(_)) {
            for object in &mut objects {
                object.file = file_of(applier);
                object.source = match object.source.take() {
                    _ if object.id == *applier.id => file_of(applier),
                    Some(template) => Some(format!("{template} of {}", name_of(applier.id))),
                    None => Some(name_of(applier.id)),
                };
            }
        }
        self.outcome.objects.append(&mut objects);
        // Two appliers can both lead to one removal.
        let known = BTreeSet::from_iter(self.outcome.removed.iter().map(|object| object.id.clone()));
        self.outcome.removed.extend(removed.into_iter().filter(|object| !known.contains(&object.id)));
        self.plan.states.extend_from_slice(&verdicts.plan.states);
        recreation_of(applier, recreated)
    }

    fn add_unfollowed(&mut self, applier: &FluxApplier, why: &str, is_touched: bool, run: &Request) {
        self.applied.push(entry(applier, Some(why)));
        let reason = format!("What it applies is not known: {}.", why.trim_end_matches('.'));
        let mut object = report::entry_of(applier.id, applier.object(), "not-followed", reason);
        object.source = file_of(applier);
        object.skipped = run.policy.skips(applier.id, applier.object());
        object.is_unread = is_touched && !object.skipped;
        if object.is_unread || (run.policy.strict && !object.skipped) {
            object.action = Action::Abort;
            object.remedies.push(Remedy::new(Goal::SkipObject, Means::Skip(applier.id.clone())));
        }
        self.outcome.objects.push(object);
    }

    /// An applier with an entry of its own is an object of the Kustomization above it too.
    fn drop_repeats(&mut self) {
        let mut last = BTreeMap::new();
        for (at, object) in self.outcome.objects.iter().enumerate() {
            if Holder::of(&object.id).is_some() && !object.findings.is_empty() {
                last.insert(object.id.clone(), at);
            }
        }
        let adds_nothing =
            |object: &outcome::Judged| object.action == Action::None && (object.skipped || object.findings.is_empty());
        for (at, object) in std::mem::take(&mut self.outcome.objects).into_iter().enumerate() {
            if !adds_nothing(&object) || last.get(&object.id).is_none_or(|last| *last == at) {
                self.outcome.objects.push(object);
            }
        }
    }
}

fn file_of(applier: &FluxApplier) -> Option<String> {
    applier.walk.object(applier.address()?).manifest.source.clone()
}

/// An item of the JSON report's `flux.applied`.
fn entry(applier: &FluxApplier, unchecked: Option<&str>) -> Value {
    let id = applier.id;
    json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "file": file_of(applier), "unchecked": unchecked})
}

fn recreation_of(applier: &FluxApplier, objects: Vec<ObjectId>) -> RecreationSteps {
    match (applier.kind, applier.release()) {
        (ApplierKind::HelmRelease(_), Ok(release)) => RecreationSteps::of(&release, objects),
        _ => {
            let kustomization = Kustomization { id: applier.id.clone(), object: applier.object().clone() };
            RecreationSteps::of_kustomization(&kustomization, objects)
        }
    }
}
