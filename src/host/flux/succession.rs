//! What becomes of the data of a release that Flux uninstalls, while it installs another in the same namespace.
//!
//! The new release's manifests are judged as if they were the old one's next revision.

use anyhow::Result;

use super::installed::Installed;
use super::release::{HelmAction, HelmRelease};
use super::upgrade::{FluxUpgrade, Verdicts};
use super::{request, uninstall};
use crate::model::helm;
use crate::model::outcome::{Action, ConflictKind, Judged};
use crate::recreation::job::changes::MarkedRun;
use crate::recreation::job::intent::IntendedChange;
use crate::recreation::job::renames;
use crate::session::Session;

/// A release that takes another's place.
pub(super) struct Successor<'a> {
    pub(super) release: &'a HelmRelease<'a>,
    pub(super) upgrade: &'a FluxUpgrade,
}

impl Successor<'_> {
    /// Adds the data that would be out of its reach to the verdicts, with the changes that move the rest. It tells whether
    /// any data moves. `blank` knows what the earlier release has applied, or can look it up.
    pub(super) fn follow(&self, earlier: &Installed, blank: Session, verdicts: &mut Verdicts) -> Result<bool> {
        let Self { release, upgrade } = self;
        if release.target_namespace() != earlier.target_namespace {
            return Ok(false);
        }
        let request = request::of_succession(blank.request(), earlier);
        let mut session = blank.serving(request.clone());
        session.live.add(&upgrade.secrecy.as_secret());
        uninstall::recall_from_export(earlier, &upgrade.manifests, &mut session);
        let (outcome, manifests) = upgrade.judge(&request, &mut session)?;
        verdicts.outcome.consented.extend_from_slice(&outcome.consented);
        for stranded in outcome.objects.iter().filter(|object| object.conflict == ConflictKind::Reach) {
            add_stranded(stranded.clone(), verdicts);
        }

        let run = &request::of_upgrade(&request, release);
        let marked = MarkedRun { outcome: &outcome, manifests: &manifests, live: &session.live, run };
        match renames::changes_of(&marked).and_then(|changes| upgrade.secrecy.vet(changes)) {
            Ok(changes) => {
                verdicts.outcome.objects.extend(self.loss_on_failure(&changes, &marked));
                verdicts.successions.extend_from_slice(&changes);
                Ok(!changes.is_empty())
            }
            Err(why) => {
                verdicts.outcome.refuse(format!("No Job can move the data to {}: {why}.", release.object_id()));
                Ok(false)
            }
        }
    }

    /// The install adopts the claims that have got the data.
    fn loss_on_failure(&self, changes: &[IntendedChange], marked: &MarkedRun) -> Option<Judged> {
        if !self.release.uninstalls_after_failed(HelmAction::Install) {
            return None;
        }
        let targets = Vec::from_iter(changes.iter().filter_map(|change| change.target_for(&change.object.id())));
        let is_lost = |object: &&Judged| {
            targets.contains(&object.id)
                && !helm::is_kept_by_uninstall(marked.manifest(object))
                && !marked.run.consents_to_loss(&object.id)
        };
        let lost = marked.outcome.objects.iter().filter(is_lost).map(|object| object.id.clone());
        uninstall::loss_on_failure(self.release, HelmAction::Install, lost.collect())
    }
}

/// No pin reaches across an uninstall.
fn add_stranded(mut stranded: Judged, verdicts: &mut Verdicts) {
    stranded.remedies.retain(|remedy| remedy.action != Some(Action::Pin));
    verdicts.outcome.advice = None;
    match verdicts.outcome.objects.iter_mut().find(|object| object.id == stranded.id) {
        Some(known) if known.action == Action::Abort => {}
        Some(known) => *known = Judged { index: known.index, ..stranded },
        None => verdicts.outcome.objects.push(Judged { index: 0, ..stranded }),
    }
}
