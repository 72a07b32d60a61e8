//! The ways past a delete that stops the run, apart from a pin and a move.

use crate::judge::deletes::Delete;
use crate::model::gitops;
use crate::model::outcome::DeleteCause;
use crate::model::pruner::Pruner;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::run::{Operation, Request};

pub(super) fn of(delete: &Delete, run: &Request) -> Vec<Remedy> {
    let consent = Means::Consent(vec![delete.id.clone()]);
    let keep_in_record = Remedy::new(Goal::LeaveBehind, Means::ReleaseKeepFirst);
    match &delete.cause {
        DeleteCause::Dropped => {
            let mut remedies = Vec::from_iter(leave_behind(delete, run));
            remedies.push(Remedy::new(Goal::Delete, consent));
            if !run.applier.always_prunes && run.target.release.is_none() {
                let is_helms = matches!(delete.pruner, Some(Pruner::Release(_)));
                let goal = if is_helms { Goal::AdmitPartialInput } else { Goal::AdmitNoPruning };
                remedies.push(Remedy::new(goal, Means::Flag("--no-prune")));
            }
            remedies
        }
        DeleteCause::OtherRelease(_) if run.applier.operation == Operation::Uninstall => vec![keep_in_record],
        DeleteCause::OtherRelease(_) => Vec::from_iter(leave_behind(delete, run)),
        DeleteCause::Uninstall if run.target.application.is_some() => {
            let option = gitops::turn_off(&delete.object, "Delete");
            let annotate = run.target.kubectl(&["annotate", "--overwrite"], &delete.id, &[&option]);
            vec![Remedy::new(Goal::LeaveBehind, Means::Run(annotate)), Remedy::new(Goal::Delete, consent)]
        }
        DeleteCause::Uninstall => vec![keep_in_record, Remedy::new(Goal::Delete, consent)],
        DeleteCause::Hook => {
            vec![Remedy::new(Goal::KeepData, Means::StopBeingHook), Remedy::new(Goal::Delete, consent)]
        }
        DeleteCause::ScaledDown(set) => vec![
            Remedy::new(Goal::KeepData, Means::KeepReplicas(set.clone())),
            Remedy::new(Goal::DeleteClaims, Means::Consent(vec![set.clone()])),
        ],
        DeleteCause::NewVersion => vec![Remedy::new(Goal::KeepObject, Means::UseLaterHelm)],
        DeleteCause::Adopted => {
            vec![Remedy::new(Goal::KeepData, Means::DropAtomicOrKeep), Remedy::new(Goal::TakeRisk, consent)]
        }
    }
}

fn leave_behind(delete: &Delete, run: &Request) -> Option<Remedy> {
    let command = delete.pruner.as_ref()?.keep_command(&delete.id, &delete.object);
    Some(Remedy::new(Goal::LeaveBehind, Means::Run(run.target.cluster.aim(command))))
}
