//! Judges all that helm-controller does for one HelmRelease: the uninstall that may come first, the upgrade, and the
//! remedy for a failure.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::pruned::{self, Past};
use super::succession::Successor;
use super::uninstall;
use super::upgrade::{self, FluxUpgrade, Verdicts};
use crate::host::flux::installed::{Installed, Prior};
use crate::host::flux::plan::PatchPlan;
use crate::host::flux::release::{HelmAction, HelmRelease};
use crate::host::gitops::report::entry_of;
use crate::host::gitops::{reason, removals};
use crate::live::Release;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Outcome, Verdict};
use crate::model::remedy::Way;
use crate::policy::{OnChange, Rule};
use crate::run::{Operation, Request};
use crate::session::Session;

/// One HelmRelease, with what is known of the time before the change.
pub(super) struct Change<'a> {
    pub(super) release: &'a HelmRelease<'a>,
    pub(super) upgrade: &'a FluxUpgrade,
    pub(super) past: Past<'a>,
    /// Whether a Kustomization applied an object before the change.
    pub(super) was_applied: &'a dyn Fn(&ObjectId) -> bool,
}

impl Change<'_> {
    /// `session` is aimed at the release.
    pub(super) fn judge(&self, session: &mut Session) -> Result<Verdicts> {
        let Self { release, upgrade, .. } = self;
        let gone = self.assess_reinstall(session)?;
        let uninstalled = BTreeSet::from_iter(gone.iter().flat_map(|gone| &gone.removed).map(|gone| gone.id.clone()));
        let request = self.request(&uninstalled, session);
        uninstall::recall_from_export(&Installed::from_spec(release), &upgrade.manifests, session);
        let (mut outcome, manifests) = upgrade.judge(&request, session)?;
        if outcome.has_failed_open {
            let plan = PatchPlan { patches: upgrade.committed.clone(), ..PatchPlan::default() };
            return Ok(Verdicts::new(outcome, plan, manifests));
        }
        clear_conflicts(&mut outcome, &uninstalled);
        let plan = upgrade.plan(&mut outcome, session)?;

        let mut next = Vec::from_iter(manifests.iter().map(|manifest| manifest.value.clone()));
        for object in &outcome.objects {
            if let Some(edited) = &object.edited {
                next[object.index].clone_from(edited);
            }
        }
        pruned::follow(&mut outcome, session, &self.past)?;
        if let Some(gone) = gone {
            removals::add_removals(&mut outcome, gone, &self.cause());
            outcome.advice = None;
        }
        self.add_remediations(&mut outcome, &next, &uninstalled, session)?;
        if upgrade.misses_lookup {
            self.add_lookup(&mut outcome, session);
        }
        let mut verdicts = Verdicts::new(outcome, plan, manifests);
        // What cannot be recalled has been told with the uninstall.
        if let Some((earlier, _)) = self.reason_to_uninstall()
            && let Ok(blank) = self.past.session_for(&release.object_id())
        {
            Successor { release, upgrade }.follow(earlier, blank, &mut verdicts)?;
        }
        Ok(verdicts)
    }

    /// `uninstalled` are the objects that go with the old release, if that is uninstalled first.
    fn request(&self, uninstalled: &BTreeSet<ObjectId>, session: &Session) -> Request {
        let mut request = upgrade::request_after_record(self.release, session);
        let mut action = upgrade::next_action(self.release, session);
        if self.reason_to_uninstall().is_some() {
            action = HelmAction::Install;
            request.applier.operation = Operation::Install;
            request.input.is_partial = true;
        }
        request.applier.skips_hooks = !self.release.runs_hooks(action);
        // What the uninstall deletes is created anew, and needs neither a pin nor a recreation.
        for id in uninstalled {
            request.policy.rules.insert(0, Rule { on_change: Some(OnChange::Abort), ..Rule::of(id, Way::Pin) });
        }
        request
    }

    fn reason_to_uninstall(&self) -> Option<(&Installed, &'static str)> {
        let Prior::Present(installed) = &self.upgrade.prior else { return None };
        Some((installed, installed.reason_to_uninstall(self.release, self.upgrade.chart_name.as_deref())?))
    }

    fn cause(&self) -> String {
        let why = self.reason_to_uninstall().map_or("changes", |(_, why)| why);
        format!("{}, which {why}, so that Flux uninstalls its release first", self.release.object_id())
    }

    /// What goes with the old release, if helm-controller uninstalls it or may.
    fn assess_reinstall(&self, session: &Session) -> Result<Option<Outcome>> {
        let id = self.release.object_id();
        let unknown = |fate: &str, why: &str| {
            let mut outcome = Outcome::default();
            removals::add_unknown(&mut outcome, &id, self.release.object, fate, why, session);
            Ok(Some(outcome))
        };
        if let Prior::Unknown(why) = &self.upgrade.prior {
            return unknown("may get another release", why);
        }
        let Some((installed, why)) = self.reason_to_uninstall() else { return Ok(None) };
        let assess = || {
            let (mut gone, earlier) = uninstall::assess(installed, self.past.session_for(&id)?)?;
            pruned::follow(&mut gone, &earlier, &self.past)?;
            gone.notes.push(format!("{id} {why}, so Flux uninstalls its release and installs it anew."));
            Ok(gone)
        };
        match assess() {
            Ok(gone) => Ok(Some(gone)),
            Err(error) => unknown(why, &reason(error)?),
        }
    }

    fn add_remediations(
        &self,
        outcome: &mut Outcome,
        next: &[Value],
        uninstalled: &BTreeSet<ObjectId>,
        session: &Session,
    ) -> Result<()> {
        let wanted = Installed::from_spec(self.release);
        let installs = match session.live.releases.get(&wanted.id) {
            _ if self.reason_to_uninstall().is_some() => true,
            Some(Release::Absent) => true,
            Some(Release::Recorded { .. }) => false,
            Some(Release::Unknown(_)) | None => matches!(self.upgrade.prior, Prior::Absent),
        };
        let is_adopted = |id: &ObjectId| {
            if !installs || uninstalled.contains(id) {
                return false;
            }
            if session.compares_renders() {
                return session.live.previous(id).is_some() || (self.was_applied)(id);
            }
            session
                .live
                .get(id)
                .present()
                .is_some_and(|object| self.release.takes_ownership(HelmAction::Install) || wanted.has(&object))
        };
        for action in [HelmAction::Install, HelmAction::Upgrade] {
            outcome.objects.extend(uninstall::of_remediation(self.release, action, next, is_adopted, self.past.blank)?);
        }
        Ok(())
    }

    fn add_lookup(&self, outcome: &mut Outcome, session: &Session) {
        let (id, object) = (self.release.object_id(), self.release.object);
        let reason =
            "Its chart calls `lookup`, which finds nothing without a cluster, so Flux may render other objects.";
        let mut entry = entry_of(&id, object, "needs-lookup", reason.to_owned());
        entry.skipped = session.request().policy.skips(&id, object);
        if outcome.strict && !entry.skipped {
            entry.action = Action::Abort;
        }
        outcome.objects.push(entry);
    }
}

/// An object that is deleted before it is applied meets no immutable field.
fn clear_conflicts(outcome: &mut Outcome, deleted: &BTreeSet<ObjectId>) {
    for object in &mut outcome.objects {
        if object.verdict == Verdict::Immutable && deleted.contains(&object.id) {
            object.verdict = Verdict::New;
            object.action = Action::None;
            object.findings.clear();
            object.remedies.clear();
        }
    }
}
