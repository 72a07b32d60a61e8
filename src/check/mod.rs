//! One run, from the manifests to the outcome and the advice.

mod notes;
mod pass;
mod snapshot;

use std::borrow::Cow;

use crate::judge::{CheckError, lookup};
use crate::live::Live;
use crate::live::server::Server;
use crate::manifest::Manifest;
use crate::model::outcome::Outcome;
use crate::model::status::REFUSED;
use crate::policy::OnChange;
use crate::resolve::reach::{self, Decision};
use crate::resolve::whole;
use crate::run::Request;
use crate::run::{Options, Target};

#[cfg(feature = "cli")]
pub(crate) use {notes::idle_flags, snapshot::snapshot};

/// One pin of reach can uncover another, as a kept name does a changed image. The manifests are edited this often.
const MAX_REACH_ROUNDS: usize = 4;

/// Judges manifests against live state, with no network, and applies the policy.
pub fn check(manifests: &[Manifest], live: &mut Live, options: &Options) -> Result<Outcome, CheckError> {
    check_with(manifests, live, &options.into(), None)
}

/// [`check`], with a server to look live state up on and to dry-run with.
pub(crate) fn check_with(
    manifests: &[Manifest],
    live: &mut Live,
    run: &Request,
    server: Option<&dyn Server>,
) -> Result<Outcome, CheckError> {
    let home = run.target.home.clone().unwrap_or_else(|| lookup::namespace(run, live));
    let target = Target { home: Some(home), ..run.target.clone() };
    let run = &Request { target, ..run.clone() };
    let passes = Passes { server, unread: server.map(|_| live.clone()) };
    let mut outcome = passes.carry_out(manifests, live, run)?;
    if run.purpose.advises && outcome.exit_code() == REFUSED {
        let gets_through = |run: &Request| {
            let trial = passes.carry_out(manifests, &mut passes.fresh(live), run);
            trial.map(|trial| trial.exit_code() != REFUSED)
        };
        // The findings stand if the cluster fails during a trial.
        outcome.advice = whole::advise(&outcome, run, gets_through).ok();
    }
    if !run.purpose.shares_flags {
        outcome.notes.extend(notes::idle_flags(&outcome, run));
    }
    Ok(outcome)
}

/// What the passes of one run share.
struct Passes<'a> {
    server: Option<&'a dyn Server>,
    /// What was known before the server was asked.
    unread: Option<Live>,
}

impl Passes<'_> {
    /// The state for another pass, which must not take the releases that an earlier one has looked up for given.
    fn fresh(&self, live: &Live) -> Live {
        self.unread.as_ref().unwrap_or(live).clone()
    }

    /// A pin that keeps data in reach can change an object's name, and so has the whole upgrade judged again.
    fn carry_out(&self, manifests: &[Manifest], live: &mut Live, run: &Request) -> Result<Outcome, CheckError> {
        let (mut outcome, mut open) = pass::run(manifests, live, run, self.server)?;
        let (mut current, mut pins) = (Cow::Borrowed(manifests), Vec::new());
        for _ in 0..MAX_REACH_ROUNDS {
            if !open.iter().any(Decision::is_to_be_pinned) {
                break;
            }
            let edited = reach::pinned(&current, open.iter().filter(|decision| decision.is_to_be_pinned()));
            let mut state = self.fresh(live);
            let (next_outcome, next_open) = pass::run(&edited, &mut state, run, self.server)?;
            if refuse_unworkable(&mut open, Decision::is_to_be_pinned, &next_outcome, &next_open) {
                continue;
            }
            pins.extend(open.into_iter().filter(Decision::is_to_be_pinned));
            current = Cow::Owned(edited);
            outcome = next_outcome;
            open = next_open;
            *live = state;
        }
        self.try_pins(&current, live, run, &mut open)?;
        for pin in &pins {
            pin.report_pin(&mut outcome, &current);
        }
        for decision in &open {
            decision.report(&mut outcome);
        }
        Ok(outcome)
    }

    /// Leaves a pin to be offered only if the upgrade passes with it.
    fn try_pins(
        &self,
        manifests: &[Manifest],
        live: &Live,
        run: &Request,
        open: &mut [Decision],
    ) -> Result<(), CheckError> {
        for decision in open.iter_mut().filter(|decision| decision.is_to_be_pinned()) {
            decision.refuse_pin("each pin calls for another".to_owned());
        }
        if !open.iter().any(Decision::may_offer_pin) {
            return Ok(());
        }
        let edited = reach::pinned(manifests, open.iter().filter(|decision| decision.may_offer_pin()));
        let run = run.with_on_change(OnChange::Pin);
        let (outcome, left) = pass::run(&edited, &mut self.fresh(live), &run, self.server)?;
        refuse_unworkable(open, Decision::may_offer_pin, &outcome, &left);
        Ok(())
    }
}

/// Takes back each of the `tried` pins that the pass with them has not borne out. Tells whether there was one.
fn refuse_unworkable(open: &mut [Decision], tried: fn(&Decision) -> bool, pinned: &Outcome, left: &[Decision]) -> bool {
    let mut has_refused = false;
    for decision in open.iter_mut().filter(|decision| tried(decision)) {
        if let Some(why) = decision.obstacle_in(pinned, left) {
            decision.refuse_pin(why);
            has_refused = true;
        }
    }
    has_refused
}
