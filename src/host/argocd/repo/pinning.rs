//! Judges an Application's manifests without its pins, and tells which pins it needs.

use anyhow::Result;
use serde_json::Value;

use super::job::JobPlan;
use super::walk::ArgoApplier;
use super::write;
use crate::host::argocd::application::Application;
use crate::host::argocd::ignore::{self, RESPECT};
use crate::host::argocd::pin::{self, IgnorePin};
use crate::host::argocd::plugin::PluginSettings;
use crate::host::gitops::flags::RepoFlags;
use crate::host::gitops::judging::{ApplierPlan, RepoApplier, Verdicts};
use crate::host::gitops::operations;
use crate::host::gitops::pins::{self, PinState, PinStates, refuse_pin};
use crate::manifest::Manifest;
use crate::model::free_text::scalars;
use crate::model::gitops;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ConflictKind, Judged, Outcome, Verdict};
use crate::model::path::FieldPath;
use crate::model::status::Concern;
use crate::policy::OnChange;
use crate::run::Request;
use crate::session::Session;

/// The pins that an Application needs.
#[derive(Default)]
pub(super) struct IgnorePlan {
    pub(super) pins: Vec<IgnorePin>,
    /// The objects of the pins that it has, and that the plan decides on.
    pub(super) replaced: Vec<ObjectId>,
    pub(super) states: PinStates,
    /// Whether a source must get a new name, for Argo CD to try a failed sync again once it has the pins.
    pub(super) renames_source: bool,
    /// Why the run is refused once the pins are written.
    pub(super) must_come_first: Option<String>,
    pub(super) job: JobPlan,
}

impl ApplierPlan for IgnorePlan {
    fn pins(&self) -> &PinStates {
        &self.states
    }
}

pub(super) struct Pinning<'a> {
    pub(super) applier: &'a ArgoApplier<'a>,
    /// The Application as the cluster has it, or as it was before the change.
    pub(super) released: Option<&'a Application>,
    /// Whether files that it reads have changed, or may have.
    pub(super) is_changed_by_files: bool,
    pub(super) flags: &'a RepoFlags,
}

impl Pinning<'_> {
    fn application(&self) -> &Application {
        &self.applier.node().application
    }

    pub(super) fn judge(
        &self,
        rendered: &[Manifest],
        request: &Request,
        session: &mut Session,
    ) -> Result<Verdicts<IgnorePlan>> {
        let committed = obeyed_pins(self.application());
        // Two renders do not show what a released pin holds, so it stands.
        let mut standing = committed.clone();
        standing.retain(|pin| session.compares_renders() && self.released_pins().iter().any(|old| old.holds_like(pin)));
        let (manifests, notes) = self.as_sent(rendered, &standing, self.application().has_option(RESPECT), session)?;
        let unread = session.fork();
        let pin_of = |object: &Judged| {
            Some(IgnorePin::between(&object.id, &manifests[object.index].value, object.edited.as_ref()?))
        };
        let has_pin = |object: &Judged| committed.iter().any(|pin| pin.id == object.id);
        let is_same_pin =
            |object: &Judged| pin_of(object).is_some_and(|new| committed.iter().any(|old| old.holds_like(&new)));
        let pins_itself = self.has_pinning_plugin();
        let request = &if pins_itself { request.with_on_change(OnChange::Pin) } else { request.clone() };
        let mut outcome = pins::check(request, &manifests, session, has_pin, is_same_pin)?;
        outcome.notes.extend(notes);
        let mut plan = IgnorePlan::default();
        if !self.flags.manifests && !outcome.has_failed_open && !pins_itself {
            plan.pins = outcome.with_action(Action::Pin).filter_map(pin_of).collect();
            for held in standing {
                match plan.pins.iter_mut().find(|pin| pin.id == held.id) {
                    Some(pin) => pin.pointers.extend(held.pointers),
                    None => plan.pins.push(held),
                }
            }
            self.prove(rendered, &mut plan, &mut outcome, request, unread)?;
            self.compare(&mut plan, &mut outcome, session);
            self.time(&mut plan, &mut outcome, &manifests, session);
        }
        Ok(Verdicts::new(outcome, plan, manifests))
    }

    fn released_pins(&self) -> Vec<IgnorePin> {
        self.released.map(obeyed_pins).unwrap_or_default()
    }

    /// Whether holdfast's plugin renders it, and pins at each sync.
    fn has_pinning_plugin(&self) -> bool {
        let plugins =
            self.application().sources().into_iter().map(|source| PluginSettings::of_source(&source["plugin"]));
        let plugins = Vec::from_iter(plugins);
        !plugins.is_empty()
            && plugins.iter().all(|own| own.as_ref().is_some_and(|own| own.get("ON_CHANGE") == Some("pin")))
    }

    /// The manifests as Argo CD sends them with these pins, and the notes on the user's own rules.
    fn as_sent(
        &self,
        rendered: &[Manifest],
        pins: &[IgnorePin],
        respects: bool,
        session: &mut Session,
    ) -> Result<(Vec<Manifest>, Vec<String>)> {
        let mut manifests = rendered.to_vec();
        if !respects {
            return Ok((manifests, Vec::new()));
        }
        let mut rules = [self.applier.walk.settings.ignored(), pin::users_rules(&self.application().object)].concat();
        rules.extend(pins.iter().map(IgnorePin::entry));
        let notes = ignore::respect(&mut manifests, &rules, session)?;
        Ok((manifests, notes))
    }

    /// Judges what Argo CD would send with the plan's pins, and takes them all back unless that passes and does what
    /// the pinned manifests do.
    fn prove(
        &self,
        rendered: &[Manifest],
        plan: &mut IgnorePlan,
        outcome: &mut Outcome,
        request: &Request,
        mut session: Session,
    ) -> Result<()> {
        if outcome.with_action(Action::Pin).next().is_none() {
            return Ok(());
        }
        let (sent, _) = self.as_sent(rendered, &plan.pins, true, &mut session)?;
        let mut why = None;
        for object in outcome.with_action(Action::Pin).filter(|object| !object.id.is_secret()) {
            let pinned = pin::without_record(object.edited.as_ref().unwrap_or(&Value::Null));
            if let Some(path) = first_difference(&pinned, &sent[object.index].value) {
                why = Some(format!("Argo CD can only hold live values, and {} needs another at {path}", object.id));
            }
        }
        if why.is_none() {
            let trial = session.check_for(&request.without_remedies(), &sent)?;
            let passed = |id: &ObjectId| {
                outcome
                    .objects
                    .iter()
                    .any(|object| object.id == *id && matches!(object.action, Action::None | Action::Pin))
            };
            let refused = trial.with_action(Action::Abort).find(|object| passed(&object.id));
            why =
                refused.map(|object| format!("with the live values that Argo CD would hold, {} is refused", object.id));
        }
        let committed = obeyed_pins(self.application());
        let new = Vec::from_iter(plan.pins.iter().filter(|pin| committed.iter().all(|old| !old.holds_like(pin))));
        if why.is_none() && !new.is_empty() {
            why = write::obstacle(self.applier, &new).map(|why| {
                let entries = operations::inline(&new.iter().map(|pin| pin.entry()).collect());
                format!("{why}. Give the Application the sync option {RESPECT}, and these ignoreDifferences: {entries}")
            });
        }
        if let Some(why) = why {
            for object in outcome.objects.iter_mut().filter(|object| object.action == Action::Pin) {
                refuse_pin(object, why.clone());
            }
            plan.pins.clear();
        }
        Ok(())
    }

    /// Gives each pin its state.
    fn compare(&self, plan: &mut IgnorePlan, outcome: &mut Outcome, session: &Session) {
        let (listed, obeyed) = (IgnorePin::all_in(&self.application().object), obeyed_pins(self.application()));
        for pin in &mut plan.pins {
            let state = match obeyed.iter().find(|old| old.holds_like(pin)) {
                Some(old) => {
                    pin.is_ahead = old.is_ahead;
                    PinState::Current
                }
                None if listed.iter().any(|old| old.id == pin.id) => PinState::Stale,
                None => PinState::Missing,
            };
            plan.replaced.push(pin.id.clone());
            plan.states.push((pin.id.clone(), state));
        }
        for old in listed.into_iter().filter(|old| !plan.states.iter().any(|(id, _)| *id == old.id)).collect::<Vec<_>>()
        {
            let judged = outcome.objects.iter().find(|object| object.id == old.id);
            let is_new = self.released_pins().iter().all(|released| !released.holds_like(&old));
            let state = match judged.map(|object| (object.action, object.verdict)) {
                // A set's template has the pins of all its Applications.
                None if self.applier.set().is_some() => continue,
                Some((Action::Abort | Action::Recreate, _)) => continue,
                Some((_, Verdict::Unchecked)) => {
                    let note =
                        format!("{} could not be checked, so nothing tells whether its pin is still needed.", old.id);
                    outcome.raise(Concern::Failure, note);
                    continue;
                }
                Some(_) if session.compares_renders() || (old.is_ahead && is_new && self.flags.checks()) => {
                    plan.pins.push(old.clone());
                    PinState::Current
                }
                Some(_) | None => PinState::Needless,
            };
            plan.replaced.push(old.id.clone());
            plan.states.push((old.id, state));
        }
        if session.compares_renders() {
            for gone in self.released_pins().iter().filter(|old| plan.pins.iter().all(|pin| pin.id != old.id)) {
                if outcome.objects.iter().any(|object| object.id == gone.id) {
                    let note = format!(
                        "The pin of {} is removed, and only the cluster can tell whether it is needed.",
                        gone.id
                    );
                    outcome.raise(Concern::BlindSpot, note);
                }
            }
        }
    }

    /// An Application can sync a commit's files before it has that commit's pins. If that sync only fails, a change to
    /// a source has Argo CD try it again. If it would do harm, the pins must be released first.
    fn time(&self, plan: &mut IgnorePlan, outcome: &mut Outcome, manifests: &[Manifest], session: &Session) {
        let follows_commits = self.applier.recipe().is_some_and(|recipe| recipe.follows_commits());
        let Some(released) =
            self.released.filter(|old| old.is_automated() && follows_commits && self.is_changed_by_files)
        else {
            return;
        };
        let is_released = |pin: &IgnorePin| self.released_pins().iter().any(|old| old.holds_like(pin));
        let late = Vec::from_iter(
            outcome
                .with_action(Action::Pin)
                .filter(|object| plan.pins.iter().any(|pin| pin.id == object.id && !is_released(pin))),
        );
        let does_harm = |object: &&Judged| {
            let live = ignore::last_known(&object.id, session).unwrap_or_default();
            object.verdict != Verdict::Immutable
                || object.conflict != ConflictKind::Update
                || gitops::is_forced(&manifests[object.index].value, &live)
        };
        let late_ids = Vec::from_iter(late.iter().map(|object| object.id.clone()));
        let is_tried_again = released.sources() != self.application().sources();
        let can_be_renamed = pin::nameable_source(&self.application().object).is_some();
        let needs_own_commit = late.iter().any(does_harm) || (!late.is_empty() && !is_tried_again && !can_be_renamed);
        plan.renames_source = !late.is_empty() && !needs_own_commit && !is_tried_again;
        for pin in plan.pins.iter_mut().filter(|pin| late_ids.contains(&pin.id)) {
            let is_outdated = plan.renames_source || (needs_own_commit && !pin.is_ahead);
            pin.is_ahead |= needs_own_commit;
            for (_, state) in plan.states.iter_mut().filter(|(id, state)| *id == pin.id && *state == PinState::Current)
            {
                *state = if is_outdated { PinState::Stale } else { PinState::Current };
            }
        }
        if needs_own_commit {
            let note = format!(
                "{} can sync this change before it has the pins, and would apply a part of it. Merge its pins first, \
                 in a commit of their own.",
                self.applier.id()
            );
            if self.flags.checks() { outcome.refuse(note) } else { plan.must_come_first = Some(note) }
        }
    }
}

/// The pins that a sync of the Application obeys.
pub(super) fn obeyed_pins(application: &Application) -> Vec<IgnorePin> {
    if application.has_option(RESPECT) { IgnorePin::all_in(&application.object) } else { Vec::new() }
}

/// A field of `pinned` that has another value in `sent`, which can have the server's defaults too.
fn first_difference(pinned: &Value, sent: &Value) -> Option<FieldPath> {
    let mut found = None;
    scalars(&FieldPath::default(), pinned, &mut |path, value| {
        if found.is_none() && path.get(sent) != Some(value) {
            found = Some(path.clone());
        }
    });
    found
}
