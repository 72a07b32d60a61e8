//! Whether an object may be marked for recreation, and with which flags.

use serde_json::Value;

use super::Resolution;
use super::proof::Draft;
use crate::judge::{ApplyRequest, Basis, Category, Judgement, Problem, Upgrade, unresolved};
use crate::kinds::deletion::{Assessment, Batch, Deleter, Deletion, Hazard, Severity};
use crate::kinds::{Family, Kind};
use crate::live::Origin;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::Action;
use crate::model::remedy::{Asking, Means};
use crate::policy::{Applier, Marker, OnChange, mark};

/// A conflict that is not pinned, and what replacing its object would take.
pub(super) struct Recreatability {
    /// What the object holds, if it is of a kind that holds data.
    data: Option<String>,
    consent: bool,
    /// Whether a mark would be more than the manifest's own wish, which nothing would act on.
    is_wanted: bool,
    /// Whether its data is to move, which lifts some hazards. Only the plan can tell which.
    moves_data: bool,
    hazards: Vec<Hazard>,
    /// Why the object must not be marked, whatever the policy says.
    pub(super) refusal: Option<String>,
    pub(super) live: Value,
}

/// Assesses the replacement of each live object by its manifest, as whoever acts on the marks would do it.
pub(crate) fn assess(
    upgrade: &Upgrade,
    replaced: &[(Value, &Value)],
    reader: &dyn Reader,
) -> Result<Vec<Assessment>, ServerError> {
    let deleter = if upgrade.run.policy.mark_for.is_empty() { Deleter::Recreate } else { Deleter::Applier };
    assess_for(deleter, upgrade, replaced, reader)
}

pub(super) fn assess_for(
    deleter: Deleter,
    upgrade: &Upgrade,
    replaced: &[(Value, &Value)],
    reader: &dyn Reader,
) -> Result<Vec<Assessment>, ServerError> {
    let mut order = Vec::from_iter(0..replaced.len());
    order.sort_by_key(|at| Family::of(&replaced[*at].0));
    let deletion = |at: &usize| Deletion { object: &replaced[*at].0, successor: replaced[*at].1 };
    let deletions = Vec::from_iter(order.iter().map(deletion));
    let stream = Vec::from_iter(upgrade.objects.iter().map(|rendered| rendered.manifest));
    let mut assessed =
        Vec::from_iter(order.into_iter().zip(Batch::new(&deletions, deleter, &stream, reader).assess()?));
    assessed.sort_by_key(|(at, _)| *at);
    Ok(assessed.into_iter().map(|(_, assessment)| assessment).collect())
}

/// Works out what replacing the `chosen` objects together would take, and puts each result at its object's position.
pub(super) fn work_through(
    upgrade: &Upgrade,
    all: &[Resolution],
    drafts: &[Draft],
    chosen: impl Iterator<Item = usize>,
    reader: &dyn Reader,
    results: &mut [Option<Recreatability>],
) -> Result<(), ServerError> {
    let requests = Vec::from_iter(chosen.filter_map(|at| Some((at, all[at].request(upgrade)?))));
    let successor = |at: usize| {
        drafts[at].manifest().filter(|_| drafts[at].action == Action::Recreate).unwrap_or(all[at].rendered.manifest)
    };
    let replaced = Vec::from_iter(requests.iter().map(|(at, request)| (request.live.clone(), successor(*at))));
    // A plan assesses the deletions itself, and knows more. An abort has no plan to follow it.
    let is_planned = upgrade.run.purpose.plans && requests.iter().all(|(at, _)| drafts[*at].action == Action::Recreate);
    let assessed = if is_planned { Vec::new() } else { assess(upgrade, &replaced, reader)? };
    let mut hazards = assessed.into_iter().map(|assessment| assessment.hazards);
    for (at, request) in &requests {
        let own =
            if !upgrade.run.purpose.plans || drafts[*at].action != Action::Recreate { hazards.next() } else { None };
        results[*at] = Some(Recreatability::new(request, &all[*at].found, own.unwrap_or_default(), reader)?);
    }
    Ok(())
}

impl Recreatability {
    fn new(
        request: &ApplyRequest,
        found: &Judgement,
        hazards: Vec<Hazard>,
        reader: &dyn Reader,
    ) -> Result<Self, ServerError> {
        let ApplyRequest { upgrade, rendered, live, .. } = request;
        let fields = Vec::from_iter(found.problems.iter().map(|problem| problem.finding.path.clone()));
        let data = Kind::for_id(&rendered.id).data.map(|describe| describe(live, reader)).transpose()?;
        let consent = upgrade.run.has_consent(&rendered.id, rendered.manifest, &fields);
        let (run, id, manifest) = (upgrade.run, &rendered.id, rendered.manifest);
        let is_asked = fields.iter().any(|field| run.policy.asks_for(OnChange::Recreate, id, manifest, field));
        let is_wanted = is_asked || run.acts_on_marks() || mark::names(manifest, live);
        let moves_data = run.policy.moves_data(id, manifest);
        let recreation = Self { data, consent, is_wanted, moves_data, hazards, refusal: None, live: live.clone() };
        Ok(Self { refusal: recreation.find_refusal(request, found), ..recreation })
    }

    pub(super) fn may_be_marked(&self, upgrade: &Upgrade) -> bool {
        self.is_wanted && self.is_possible(upgrade)
    }

    /// Whether it would be marked if the operator asked for that.
    pub(super) fn is_possible(&self, upgrade: &Upgrade) -> bool {
        let is_hindered = !self.moves_data && self.obstacles(upgrade).next().is_some();
        self.refusal.is_none() && !is_hindered && (self.consent || self.stake().is_none())
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &str> {
        self.hazards.iter().filter(move |hazard| hazard.severity == severity).map(|hazard| hazard.text.as_str())
    }

    /// What the operator would consent to.
    pub(super) fn stake(&self) -> Option<&str> {
        self.data.as_deref().or_else(|| self.of(Severity::Risk).next())
    }

    /// How to recreate the object, given how to ask for that, with what must be done first.
    pub(super) fn means(&self, upgrade: &Upgrade, id: &ObjectId, asking: Asking) -> Means {
        Means::Recreate {
            asking,
            consent: self.stake().map(|stake| (id.clone(), stake.to_owned())),
            first: self.obstacles(upgrade).map(str::to_owned).collect(),
        }
    }

    /// What must be seen to before the object can be replaced.
    pub(super) fn obstacles(&self, upgrade: &Upgrade) -> impl Iterator<Item = &str> {
        let mut obstacles = Vec::from_iter(self.of(Severity::Obstacle));
        if upgrade.live.origin == Origin::Cluster {
            obstacles.extend(self.of(Severity::Unknown));
        }
        obstacles.into_iter()
    }

    /// What the object holds, if it is of a kind that holds data.
    pub(super) fn data(&self) -> Option<String> {
        self.data.clone()
    }

    fn find_refusal(&self, request: &ApplyRequest, found: &Judgement) -> Option<String> {
        let immutable = found.problems.iter().filter(|problem| problem.category == Category::Immutable);
        let placeholder = immutable.clone().find_map(|problem| unresolved::placeholder_in(request, problem.path()));
        let is_unchecked = |problem: &&Problem| {
            problem.category == Category::Unchecked
                && problem.outlasts_dry_run
                && !(problem.basis == Basis::Allocation && self.consent)
        };
        if immutable.count() == 0 || found.has(Category::StaleMetadata) {
            return Some("nothing here calls for deleting the object".to_owned());
        } else if let Some(dropped) = found.problems.iter().find(|problem| problem.basis == Basis::UnknownField) {
            return Some(format!("a replacement would lack {} too", dropped.finding.path));
        } else if let Some(path) = placeholder {
            return Some(format!("{path} holds a placeholder, which a replacement would keep"));
        } else if let Some(unchecked) = found.problems.iter().find(is_unchecked) {
            return Some(format!("{} could not be checked, so a replacement may fail", unchecked.finding.path));
        } else if let Some(why) = &found.replacement_unvalidated {
            return Some(format!("the server could not validate a replacement ({why})"));
        }
        // An applier acts on its marker at once. Before `holdfast recreate` there is time to clear an obstacle.
        let by_applier = !request.upgrade.run.policy.mark_for.is_empty();
        let has_claims = matches!(Family::of(&request.live), Family::Claim | Family::StatefulSet);
        if by_applier
            && has_claims
            && request.upgrade.run.policy.moves_data(&request.rendered.id, request.rendered.manifest)
        {
            return Some("the applier would move no data; `holdfast recreate` does, without --mark-for".to_owned());
        }
        let run = request.upgrade.run;
        let is_patched =
            request.method.applier != Applier::Server && !run.applier.sync.replaces(&request.sent, &request.live);
        if run.policy.mark_for.contains(&Marker::Argocd) && !is_patched {
            return Some(
                "with ServerSideApply or Replace, Argo CD takes only a marker that would replace it again at the next \
                 sync; `holdfast recreate` needs none"
                    .to_owned(),
            );
        }
        let least = if by_applier { Severity::Obstacle } else { Severity::Loss };
        let worst =
            self.hazards.iter().filter(|hazard| hazard.severity >= least).max_by_key(|hazard| hazard.severity)?;
        Some(match worst.severity {
            Severity::Loss | Severity::Unknown if by_applier => format!(
                "the applier deletes with a cascade, and keeps no backup. {} `holdfast recreate` takes more care than \
                 --mark-for can",
                worst.text
            ),
            _ => worst.text.clone(),
        })
    }
}
