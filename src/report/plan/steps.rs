//! The words for each step of a plan.

use crate::plan::journal::{Heading, Progress, Stage};
use crate::plan::moving::job::CopyTask;
use crate::plan::{Act, Step};
use crate::policy::OldVolume;

pub(super) fn words(step: &Step) -> String {
    let it = step.object.as_ref().map(ToString::to_string).unwrap_or_default();
    match &step.act {
        Act::Begin(_) => "save the backup".to_owned(),
        Act::FollowMove(_) => "add the objects that are replaced to the backup, as the move has left them".to_owned(),
        Act::PrepareUndo(_) => "add what is about to be removed to the backup".to_owned(),
        Act::Save(progress) | Act::Record(progress) => format!("note in the backup that {}", stage(*progress)),
        Act::Close(_) => "end the run".to_owned(),

        Act::DryRunDelete(_) => format!("make sure that {it} is unchanged, and dry-run its deletion"),
        Act::MarkKept(_) => format!("mark {it} as kept"),
        Act::Delete(..) | Act::Displace(_) => format!("delete {it}"),
        Act::AwaitGone { clears_finalizers: false, .. } => format!("wait for {it} to go"),
        Act::AwaitGone { clears_finalizers: true, .. } => format!("wait for {it} to go, and else clear its finalizers"),
        Act::AwaitUnused(_) => format!("wait until no pod uses {it}"),
        Act::StopOrphans { all: true, .. } => format!("stop the pods of {it}"),
        Act::StopOrphans { all: false, .. } => format!("stop the pods of {it} that its successor cannot adopt"),
        Act::StopSurplusPods(_) => format!("stop the pods that {it} would scale away with their claims"),
        Act::ReserveVolume { .. } => format!("reserve {it} for its claim"),
        Act::Create { .. } => format!("create {it}"),
        Act::LeaveToApplier { .. } => format!("make sure that the applier can create {it}"),
        Act::Restore(_) => format!("create {it} from the backup"),
        Act::CompleteRestore(_) => format!("give {it} its field managers and its policies back"),

        Act::LabelPods(_) => format!("give the pods of {it} a temporary label"),
        Act::OpenBridge(_) => format!("have {it} select its pods whichever labels they have"),
        Act::AwaitWatchers => "give controllers time to see that".to_owned(),
        Act::Freeze(_) => format!("stop any rollout of {it}"),
        Act::Orphan(_) => format!("delete {it}, and leave its pods running"),
        Act::Relabel(_) => format!("give the pods of {it} their new labels"),
        Act::Adopt(_) => format!("create {it}, which takes the pods over"),
        Act::KeepRevisions(_) => format!("have {it} learn the revisions of its pods"),
        Act::CloseBridge(_) => format!("point {it} at the new labels"),
        Act::UnlabelPods(_) => format!("take the temporary label from the pods of {it}"),
        Act::Release(_) => format!("let {it} roll its pods"),

        Act::DiscardCopy(_) => format!("delete the staging claim, {it}"),
        Act::StartCopy(_, CopyTask::Live) => format!("start to copy {it} while the application runs"),
        Act::StartCopy(_, CopyTask::Prepare) => format!("make the new volume for {it}"),
        Act::StartCopy(_, CopyTask::Cold) => format!("start to copy {it}"),
        Act::KeepCopy(_) => format!("leave the staging claim, {it}, to the next try"),
        Act::AwaitFirstCopies(_) => "wait for the first copies, and foresee the downtime".to_owned(),
        Act::LimitDowntime(limit) => {
            format!("give up if the rest takes more than {}", humantime::format_duration(*limit))
        }
        Act::ReserveNewVolume(_) => format!("reserve the verified volume for the claim that follows {it}"),
        Act::ReturnToStaging(_) => format!("give the new volume of {it} back to the staging claim"),
        Act::ReserveOldVolume(_) => format!("reserve the old volume for the next {it}"),
        Act::LeavePlaceholder(_) => format!("keep the name of {it} with a claim that has no volume"),
        Act::PauseWriters => "pause the workloads that have to stop".to_owned(),
        Act::BeginStandstill => "start to watch for any pod that could write".to_owned(),
        Act::AwaitLastCopies => "copy what has changed, and verify it".to_owned(),
        Act::StopCopy(_) | Act::RemoveCopyJob(_) => format!("remove the Job that copies {it}"),
        Act::MarkVolumes(_) => format!("mark the old and the new volume of {it}"),
        Act::ConfirmStandstill => "make sure that the writers are still paused".to_owned(),
        Act::DeleteClaims(_) => format!("set the volumes of {it} to Retain, and delete their claims"),
        Act::EndStandstill => "prove that no pod has written since the last copy".to_owned(),
        Act::BindNewVolume { .. } => format!("give {it} the new volume"),
        Act::EnsureClaim(_) => format!("make sure that {it} has the new volume"),
        Act::BindOldVolume { .. } => format!("give {it} its old volume"),
        Act::ResumeWriters { .. } => "resume the paused workloads".to_owned(),
        Act::ForgetMove => "take the move out of the backup".to_owned(),

        Act::AwaitEvictable => format!("wait until all replicas are ready, and their budget lets {it} go"),
        Act::ChangeClaimTemplates(_) => format!("make sure that {it} has its new claim templates, and its pods"),
        Act::RestoreClaimTemplates(_) => format!("make sure that {it} has its old claim templates, and its pods"),
        Act::CompleteSet(_) => format!("finish creating {it} again, which takes its pods over"),
        Act::HoldReplica => format!("evict {it}, and hold its successor with a scheduling gate"),
        Act::ReleaseReplica { .. } => format!("let {it} start"),
        Act::AwaitReplicas(_) => format!("wait until all replicas of {it} are ready"),
        Act::BeginNextTurn => "note in the backup that the next claims have their turn".to_owned(),
        Act::ReleaseSet { .. } => format!("give {it} its strategy and its field managers back"),
        Act::EndRoll { .. } => "note in the backup which claims have moved".to_owned(),

        Act::HandToApplier(next) => format!("note in the backup that Helm makes revision {}", next.revision),
        Act::Apply => "run Helm".to_owned(),
        Act::NoteSuccessors(_) => "note what Helm has created".to_owned(),
        Act::RemovePendingRecord(_) => format!("delete {it}"),
        Act::StopUser(_) => format!("scale {it} to 0"),
        Act::StartUser { .. } => format!("start {it} again"),

        Act::Grow { size, .. } => format!("grow {it} to {}", size.as_str().map_or(size.to_string(), str::to_owned)),
        Act::RestartForVolumes(_) => format!("restart any pod of {it} that lacks one of its volumes"),
        Act::RestartForService { .. } => format!("have {it} restart its pods under its serviceName"),
        Act::CarryReplicas(_) => format!("give {it} the count of replicas that it had"),
        Act::AwaitEarlierVolume(_) => format!("wait for {it} to bind its earlier volume"),
        Act::ConfirmSuccessor(_) => format!("see whether {it} has been created"),
        Act::AwaitReady(_) => format!("wait for the pods of {it} to be ready"),
        Act::DisposeOfVolume { fate, .. } | Act::DisposeOfMovedVolume { fate, .. } => match fate {
            OldVolume::Keep => format!("keep {it}"),
            OldVolume::Release => format!("release {it}, with its data, to any claim"),
            OldVolume::Delete => format!("DELETE {it}, with its data"),
        },
    }
}

/// How far a run is, to follow "that".
pub(crate) fn stage(Progress { heading, stage }: Progress) -> &'static str {
    match (heading, stage) {
        (_, Stage::Copying) => "the application runs on its old volumes",
        (_, Stage::Pausing) => "the writers may be paused",
        (_, Stage::Switching) => "the claims are being switched",
        (_, Stage::Resuming) => "the writers are being resumed",
        (Heading::Forward, Stage::Replacing) => "objects are being replaced",
        (Heading::ObjectsBack | Heading::AllBack, Stage::Replacing) => "the old objects are being put back",
        (_, Stage::HandingOver) => "pods are being handed over",
        (_, Stage::Replaced) => "the replacements stand",
        (Heading::Forward, Stage::Ended) => "the run has finished",
        (Heading::ObjectsBack | Heading::AllBack, Stage::Ended) => "the run is undone",
    }
}
