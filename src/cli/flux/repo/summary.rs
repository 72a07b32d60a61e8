//! Joins what became of each HelmRelease and Kustomization into the one report of a repository.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::applier::Kind;
use super::judge::Judged;
use super::name_of;
use super::walk::Walk;
use crate::cli::args::Shared;
use crate::cli::flux::recreation::{self, Owner};
use crate::cli::flux::{Flags, report};
use crate::host::flux::plan::Plan;
use crate::model::object::text;
use crate::model::outcome::{self, Action, Finding, Outcome, Verdict};

#[derive(Default)]
pub(super) struct Summary {
    pub(super) outcome: Outcome,
    pub(super) plan: Plan,
    pub(super) commands: Vec<String>,
    /// For the JSON report.
    pub(super) applied: Vec<Value>,
}

impl Summary {
    pub(super) fn of(walk: &Walk, judged: &[Judged], strict: bool, flags: &Flags, shared: &Shared) -> Self {
        let mut all = Self { outcome: Outcome { strict, ..Outcome::default() }, ..Self::default() };
        all.plan
            .states
            .extend(walk.nodes.iter().flat_map(|node| &node.built).flat_map(|built| built.faults.iter().cloned()));
        let mut unfollowed = Vec::new();
        for Judged { applier, result } in judged {
            let file = applier.address().and_then(|address| walk.object(address).manifest.source.clone());
            let id = applier.id;
            let mut entry = json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "file": file, "unchecked": result.as_ref().err()});
            match result {
                Err(why) => unfollowed.push(unchecked(applier, file, why, strict)),
                Ok(verdicts) => {
                    let mut outcome = verdicts.outcome.clone();
                    let recreated = report::abort_what_stalls(&mut outcome, &verdicts.plan, flags.checks());
                    let owner = match applier.release().ok().filter(|_| matches!(applier.kind, Kind::HelmRelease(_))) {
                        Some(release) => Owner::of(&release),
                        None => Owner {
                            id: id.clone(),
                            target_namespace: id.namespace.clone().unwrap_or_default(),
                            is_remote: false,
                        },
                    };
                    all.commands.extend(recreation::commands(&recreated, &owner, flags, shared));
                    entry["objects"] = outcome.objects.len().into();
                    entry["status"] = outcome.exit_code().into();
                    all.add(
                        outcome,
                        &verdicts.plan,
                        matches!(applier.kind, Kind::HelmRelease(_)).then(|| (name_of(id), file)),
                    );
                }
            }
            all.applied.push(entry);
        }
        // What cannot be followed is an object of the Kustomization above it too.
        for object in unfollowed {
            let passes = |own: &outcome::Judged| own.action == Action::None && own.findings.is_empty();
            all.outcome.objects.retain(|own| own.id != object.id || !passes(own));
            all.outcome.objects.push(object);
        }
        all
    }

    /// `release` names the HelmRelease that renders the objects, and its file.
    fn add(&mut self, outcome: Outcome, plan: &Plan, release: Option<(String, Option<String>)>) {
        self.outcome.adopt_notes(&outcome);
        let Outcome { mut objects, removed, .. } = outcome;
        for (object, (name, file)) in objects.iter_mut().filter_map(|object| Some((object, release.as_ref()?))) {
            let template = object.source.take().map(|template| format!("{template} of ")).unwrap_or_default();
            object.source = Some(format!("{template}{name}"));
            object.file.clone_from(file);
        }
        self.outcome.objects.append(&mut objects);
        // A release that gets another name loses its objects once.
        let known = BTreeSet::from_iter(self.outcome.removed.iter().map(|own| own.id.clone()));
        self.outcome.removed.extend(removed.into_iter().filter(|own| !known.contains(&own.id)));
        self.plan.states.extend_from_slice(&plan.states);
        self.plan.in_doubt.extend_from_slice(&plan.in_doubt);
    }
}

fn unchecked(applier: &super::applier::Applier, source: Option<String>, why: &str, strict: bool) -> outcome::Judged {
    let (path, live, desired) = Default::default();
    let reason = format!("What it applies is not known: {}.", why.trim_end_matches('.'));
    outcome::Judged {
        index: 0,
        api_version: text(applier.object(), "/apiVersion").to_owned(),
        id: applier.id.clone(),
        file: source.clone(),
        source,
        verdict: Verdict::Unchecked,
        action: if strict { Action::Abort } else { Action::None },
        findings: vec![Finding { rule: "not-followed".to_owned(), path, live, desired, reason }],
        remedies: Vec::new(),
        warnings: Vec::new(),
        probed: false,
        skipped: false,
        is_unread: false,
        edited: None,
    }
}
