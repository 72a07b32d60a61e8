//! The ways past a delete that stops the run, apart from a pin and a move.

use crate::judge::deletes::Delete;
use crate::model::helm::RESOURCE_POLICY;
use crate::model::outcome::{DeleteCause, Remedy};
use crate::model::pruner::Pruner;
use crate::policy::options::Host;
use crate::policy::{Settings, consent_flag};

const LEAVE: &str = "leave it behind";
const KEEP_DATA: &str = "keep its data";

pub(super) fn of(delete: &Delete, settings: &Settings) -> Vec<Remedy> {
    let consent = Remedy::new("delete it", consent_flag(&delete.id));
    match &delete.cause {
        DeleteCause::Dropped => {
            let mut remedies = Vec::from_iter(leave_behind(delete));
            remedies.push(consent);
            if !settings.is_by_helm() && settings.host != Host::Flux && settings.release.is_none() {
                let always_prunes = matches!(delete.pruner, Some(Pruner::Release(_)));
                let goal = if always_prunes { "if these are not all" } else { "if nothing prunes it" };
                remedies.push(Remedy::new(goal, "--no-prune"));
            }
            remedies
        }
        DeleteCause::OtherRelease(_) if settings.uninstalls => vec![release_annotation()],
        DeleteCause::OtherRelease(_) => Vec::from_iter(leave_behind(delete)),
        DeleteCause::Uninstall => vec![release_annotation(), consent],
        DeleteCause::Hook => {
            let means = "make it an ordinary object, or a hook of the install alone; `keep` does not spare a hook";
            vec![Remedy::new(KEEP_DATA, means), consent]
        }
        DeleteCause::ScaledDown(set) => {
            let means = format!("leave {set} its replicas, or set its whenScaled to Retain");
            vec![Remedy::new(KEEP_DATA, means), Remedy::new("delete the claims", consent_flag(set))]
        }
        DeleteCause::NewVersion => vec![Remedy::new("keep it", "use Helm 4.1.1 or later for this upgrade")],
        DeleteCause::Adopted => {
            let means = format!("leave out --atomic or --rollback-on-failure, or give it {RESOURCE_POLICY}: keep");
            vec![Remedy::new(KEEP_DATA, means + " in the chart"), Remedy::new("take the risk", consent.means)]
        }
    }
}

fn leave_behind(delete: &Delete) -> Option<Remedy> {
    Some(Remedy::new(LEAVE, delete.pruner.as_ref()?.keep_command(&delete.id, &delete.object)))
}

fn release_annotation() -> Remedy {
    let means = format!(
        "first upgrade the release with {RESOURCE_POLICY}: keep in its manifest; an uninstall ignores the live object's"
    );
    Remedy::new(LEAVE, means)
}
