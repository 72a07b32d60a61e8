//! The words for what a plan tells of an object, and for what stands in its way.

use crate::kinds::{claim, volume};
use crate::model::object::{ObjectId, name};
use crate::model::path::FieldPath;
use crate::model::words::first_few;
use crate::plan::note::{HandoverObstacle, Note, Obstacle, OldData, SecondRestart, Unchecked};
use crate::policy::{OldVolume, consent_flag};

pub(crate) fn note(note: &Note) -> String {
    let label = if note.is_downtime() { "Downtime: " } else { "" };
    format!("{label}{}", without_label(note))
}

pub(super) fn without_label(note: &Note) -> String {
    match note {
        Note::Hazard(hazard) => hazard.text.clone(),
        Note::RefusedPods { why } => format!("Its successor's pods would be refused: {why}."),
        Note::UncheckedPods(cause) => {
            let why = match cause {
                Unchecked::LiftedByManifests => "these manifests lift what refuses them now",
                Unchecked::MayNotCreatePods => "this user may not create pods",
                Unchecked::Refused { why } => why,
            };
            format!("Whether its pods would be admitted was not checked: {why}.")
        }
        Note::NotRestorable { why } => format!("It could not be restored: {why}."),
        Note::Grows { claim, from, to } => format!("Claim {claim} grows from {from} to {to}."),
        Note::StaysSmall { claim, size, is_bound: false } => {
            format!("Claim {claim} stays at {size}: only a bound claim can grow.")
        }
        Note::StaysSmall { claim, size, is_bound: true } => {
            format!("Claim {claim} stays at {size}: its storage class does not allow expansion.")
        }
        Note::GrowthIsLeft { claim } => format!("Claim {claim} grows."),
        Note::MakesWayFor(id) => format!("It goes first, to make way for {id}."),
        Note::WaitsForApplier => "It is deleted, and the applier creates it again.".to_owned(),
        Note::CreatedByApplier { hooks } if hooks.is_empty() => "Helm creates its successor.".to_owned(),
        Note::CreatedByApplier { hooks } => {
            format!("Helm creates its successor, so it is missing while these hooks run: {}.", listing(hooks))
        }
        Note::WaitsForApply(needed) => {
            format!("It must not start before {} is applied, so the apply creates it.", listing(needed))
        }
        Note::StartsBeforeApply(needed) => {
            format!("Its pods start before {} is applied; restart them after the apply.", listing(needed))
        }
        Note::DeletedByEarlierRun => "An interrupted run has deleted it.".to_owned(),
        Note::ReplacedByEarlierRun => "An interrupted run has replaced it.".to_owned(),

        Note::ReusesVolume(volume) => format!("The new claim binds volume {volume} again, which stays at Retain."),
        Note::LeavesVolume(volume, fate) => {
            let fate = match fate {
                OldVolume::Keep => "kept, where no claim can bind it",
                OldVolume::Release => "released, with its data, to any claim",
                OldVolume::Delete => "DELETED, and no restore brings it back",
            };
            format!("No data is copied. Volume {volume} is {fate}.")
        }
        Note::BindsEarlierVolume { volume, revision } => {
            format!("It binds volume {volume} again, with the data of revision {revision}.")
        }
        Note::NoEarlierVolume { revision } => {
            format!("No volume of revision {revision} was kept for it, so it starts EMPTY.")
        }

        Note::NotHandedOver(obstacle) => format!("Its pods cannot be handed over: {}.", handover_obstacle(obstacle)),
        Note::Bridged(objects) => format!("These follow the pods to their new labels: {}.", listing(objects)),
        Note::LosesPods { selecting, .. } => {
            format!("{} loses these pods, since no manifest gives it their new labels.", short(selecting))
        }
        Note::SelectorsUnread { why } => format!("What else selects its pods was not read: {why}."),
        Note::KeepsRevision => "Its successor keeps the current revision, at which pods are held back.".to_owned(),

        Note::Copies { volume, claim } => format!(
            "Up to {} on volume {} is copied to a new volume for claim {}: {}, {}, class {:?}.",
            volume::capacity(volume),
            name(volume),
            name(claim),
            claim::size_text(claim),
            Vec::from_iter(claim::access_modes(claim)).join(", "),
            claim::storage_class(claim)
        ),
        Note::CopyJob { image, user } => {
            let user = user.map(|user| format!(" as user {user}")).unwrap_or_default();
            format!(
                "A Job with {image} copies it{user}, and verifies it by checksum. It leaves out SELinux labels, and the \
                 extended attributes trusted.* and system.*, such as the ACLs of NFSv4."
            )
        }
        Note::GoesOnFromCopy { staging } => format!("It goes on from what an earlier try has left in claim {staging}."),
        Note::PassesVolume { volume, claim } => format!("Nothing is copied: claim {claim} gets its volume, {volume}."),
        Note::EvictsReplica { pod, for_whole_copy } => {
            let time = if *for_whole_copy { "the whole copy" } else { "the rest of the copy" };
            format!("One replica moves at a time. {} is evicted for {time}, while the others serve.", short(pod))
        }
        Note::PausesForSwitch(writers) => {
            format!("these are paused while the claim is switched: {}.", listing(writers))
        }
        Note::StopsAllReplicas { set, replicas } => {
            format!("All {replicas} replicas of {} stop together, whatever their disruption budget says.", short(set))
        }
        Note::StaysStopped { predecessors, successors, hooks } => {
            let successors = if successors.is_empty() { "its successor".to_owned() } else { listing(successors) };
            let until = match hooks.as_deref() {
                None => format!("you apply the manifests, which start {successors}"),
                Some([]) => format!("Helm starts {successors}"),
                Some(hooks) => format!("Helm has run {}, and starts {successors}", listing(hooks)),
            };
            format!("{} stays stopped for good, and nothing serves until {until}.", listing(predecessors))
        }
        Note::LimitsDowntime(limit) => format!(
            "holdfast gives up if the pods would stay stopped for more than {} (--max-downtime).",
            humantime::format_duration(*limit)
        ),
        Note::StartsWithNewTemplate(id) => {
            format!("{} starts with its new pod template, so its pods are stopped only once.", short(id))
        }
        Note::RestartsAgain(id, cause) => {
            let cause = match cause {
                SecondRestart::Hooks(hooks) => format!("Helm has to run {} first", listing(hooks)),
                SecondRestart::Needs(needed) => format!("{} has to be applied first", listing(needed)),
                SecondRestart::OtherChanges => "that depends on its other changes".to_owned(),
            };
            format!("{} restarts again for its new pod template, since {cause}.", short(id))
        }
        Note::LeavesPlaceholder { claim, removal } => format!(
            "A claim {claim} stays, with no volume, so that a plain rollback waits and does not start empty. To remove \
             it:  {removal}"
        ),
        Note::NoWriters => "Nothing uses it, so there is no downtime.".to_owned(),
        Note::PausesAfterFirstCopy(writers) => format!(
            "after a first copy, these are paused while what has changed is copied and the claim is switched: {}.",
            listing(writers)
        ),
        Note::PausesForWholeCopy(writers) => {
            format!("only one pod can mount it, so these are paused for the whole copy: {}.", listing(writers))
        }
        Note::ClearsFinalizers(holders) => {
            format!("it is held by {}, which is waited for, and then cleared.", holders.join(", "))
        }
        Note::CarriesMetadata { is_retained } => {
            let policy = if *is_retained { ", and the reclaim policy Retain" } else { "" };
            format!("The new claim and volume get the old ones' labels and annotations{policy}.")
        }
        Note::ClaimAwaitsHooks => {
            "Helm creates the new claim, so the downtime lasts through the hooks that it runs first.".to_owned()
        }
        Note::OldData(data) => old_data(data),

        Note::NeverDeleted => "It was never deleted.".to_owned(),
        Note::AlreadyBack => "It is already back.".to_owned(),
        Note::StillGoing => "It is being deleted, and is created again once it has gone.".to_owned(),
        Note::Missing => "It is missing, and is created again.".to_owned(),
        Note::DisplacesReplacement => "Its replacement is saved to the backup, and deleted:".to_owned(),
        Note::ChangedSinceBackup(fields) => {
            format!("It has changed since the backup: {}.", first_few(fields.iter().map(FieldPath::to_string)))
        }
        Note::GoesBack(fields) => {
            let each = fields.iter().map(|(path, values)| match values {
                Some((from, to)) => format!("{path} from {from} to {to}"),
                None => path.to_string(),
            });
            format!("These go back: {}.", first_few(each))
        }
        Note::BindsSavedVolume { volume, reclaim_policy } => {
            format!("The restored claim binds volume {volume}, with the reclaim policy {reclaim_policy}.")
        }
        Note::RestoresContents(count) => format!("The {count} saved custom resource(s) are created again."),
        Note::ComesBackSuspended => {
            "The saved Job had ended, so it comes back suspended and does not run again.".to_owned()
        }
        Note::StaysGrown => "Claims that have grown stay at their new size.".to_owned(),
        Note::PausesToGoBack { volume } => format!("what uses it is paused, and then goes on with volume {volume}."),
        Note::CopyIsUnused { volume } => {
            format!("Its writers go on with volume {volume}. What was copied is not used.")
        }

        Note::NoLease { namespace } => format!(
            "Nothing keeps a second run out, and only this machine can finish or undo this one: that takes get, create, \
             patch and delete on leases in namespace {namespace}."
        ),
        Note::BackupIsPrivate => "Only this machine can finish or undo the run: the backup holds objects that are not \
                                  for the readers of one namespace."
            .to_owned(),
        Note::NoCopyInCluster { namespace } => format!(
            "Only this machine can finish or undo the run: a copy in the cluster takes get, list, create, patch and \
             delete on secrets in namespace {namespace}."
        ),
    }
}

fn old_data(OldData { claim, volume, fate, removal }: &OldData) -> String {
    let fate = match fate {
        OldVolume::Keep if removal.erases_storage => format!("kept. To erase it:  {}", removal.command),
        OldVolume::Keep => format!("kept. To remove it, but not its storage:  {}", removal.command),
        OldVolume::Release => "released to any claim once all has succeeded.".to_owned(),
        OldVolume::Delete => "DELETED once all has succeeded.".to_owned(),
    };
    format!("The old data of {claim} is on volume {volume}, which is {fate}")
}

fn handover_obstacle(obstacle: &HandoverObstacle) -> String {
    match obstacle {
        HandoverObstacle::Unread { why } => why.clone(),
        HandoverObstacle::NoClaimTemplate { volume } => {
            format!("they mount {volume}, for which its successor has no claim template")
        }
        HandoverObstacle::MayNotDelete(id) => format!("this user may not delete {id}"),
        HandoverObstacle::CannotCreate { id, why } => format!("{id} could not be created to adopt them: {why}"),
        HandoverObstacle::CannotPatch { id, why } => format!("{id} cannot be patched: {why}"),
        HandoverObstacle::Rival(id) => format!("{} selects them too, and would take them", short(id)),
    }
}

pub(super) fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Hazard(hazard) => hazard.text.clone(),
        Obstacle::NeedsConsent(risks, id) => {
            format!("{} To go ahead: {}", Vec::from_iter(risks.iter().map(note)).join(" "), consent_flag(id))
        }
        Obstacle::MayNot { verb, id } => format!("This user may not {verb} {id}."),
        Obstacle::CannotCreate { why } => format!("Its successor cannot be created: {why}."),
        Obstacle::CannotApply { why } => format!("Its successor cannot be applied: {why}."),
        Obstacle::CannotGrow { claim, why } => format!("Claim {claim} cannot grow: {why}."),
        Obstacle::SameConflict(field) => format!(
            "The server would give its successor the same {field} again, so the conflict would stay. Put the live value \
             in the manifest."
        ),
        Obstacle::ReadByLookup { is_certain } => {
            let reads = if *is_certain {
                "The chart reads it with `lookup`"
            } else {
                "Helm's log does not tell whether the chart reads it with `lookup`"
            };
            format!(
                "{reads}, and it would be missing when Helm renders again, so what the chart keeps from it would be lost."
            )
        }
        Obstacle::ContentReadByLookup(id) => {
            format!("The chart may read {id} with `lookup`, which would be deleted with it.")
        }
        Obstacle::MayNotRestart(pod) => {
            format!("This user may not patch {pod}, which has to restart under the new serviceName.")
        }
        Obstacle::ForgetsRevision { partition } => format!(
            "Its successor would not know the revision at which partition {partition} holds pods back, and would \
             restart them in the new one. Replace it while all its pods are of one revision, with no new image."
        ),
        Obstacle::EarlierVolumeUnread { revision, why } => {
            format!("Its volume of revision {revision} cannot be looked for: {why}.")
        }

        Obstacle::UnclearSuccessor { claim } => format!(
            "It is not clear which claim takes its place. Name that with --renamed {claim}=NEW, or leave out \
             --move-data to have it deleted."
        ),
        Obstacle::SharedSuccessor { claim } => format!("Another claim's data would move to {claim} too."),
        Obstacle::StopsWriters(id) => format!("Its writers are stopped for that. To go ahead: {}", consent_flag(id)),
        Obstacle::LostItsVolume => "Its volume is not its own any more.".to_owned(),
        Obstacle::NoSecondVolume { why } => {
            format!("Two claims are needed for it, and the second is refused: {why}.")
        }
        Obstacle::HeldByFinalizers(holders) => format!(
            "It is held by {}, and its writers would be down until that lets go. Run this again once it has, or with \
             --clear-finalizers.",
            holders.join(", ")
        ),
        Obstacle::NamedVolumeIsTaken(volume) => {
            format!("Its successor names volume {volume}, which must exist, and have no claimRef.")
        }
        Obstacle::NoClass => {
            "Its successor has no storage class, and there is no default class, nor a free volume without one."
                .to_owned()
        }
        Obstacle::MayNotCopy { verb, id } => format!("This user may not {verb} {id}, which copies it."),
        Obstacle::CopyPodRefused { why, lacks_user } => {
            let hint =
                if *lacks_user { " Give the workload a runAsUser, so that the copy can run as that user." } else { "" };
            format!("The pod that copies it would be refused: {why}.{hint}")
        }
        Obstacle::MayNotOnKind { verb, kind } => format!("This user may not {verb} {kind}, which this move takes."),
        Obstacle::BudgetForbids(budget) => format!(
            "{} lets no replica be evicted. Give it room for one, or stop all replicas together with --all-at-once.",
            short(budget)
        ),
        Obstacle::CannotEvict { pod, why } => format!("{} could not be evicted: {why}.", short(pod)),
        Obstacle::MayNotPatchNewVolume => "This user may not get or patch the new PersistentVolume.".to_owned(),
        Obstacle::MayNotWatchPods => {
            "This user may not watch pods, which shows that none writes during the last copy.".to_owned()
        }
        Obstacle::SharedVolume { workload, beside, stop } => {
            let clash = match beside {
                Some(successor) => format!("the new volume beside {successor}"),
                None => "the old volume beside an earlier workload".to_owned(),
            };
            let way_on = match stop {
                Some(command) => format!("Stop it first, and it stays stopped:  {command}"),
                None => {
                    "First set its persistentVolumeClaimRetentionPolicy to Retain, and then scale it to 0.".to_owned()
                }
            };
            format!("{workload} would run on {clash}. {way_on}")
        }

        Obstacle::CreatedByOther => "Something else has created it again.".to_owned(),
        Obstacle::StillBeingDeleted => "It is still being deleted, which cannot be undone.".to_owned(),
        Obstacle::GoesBackWith(id) => format!("Its pods go back together with those of {id}."),
        Obstacle::HasThirdVolume => "It has another volume by now than the one that its data moved to. Stop what uses that claim, and delete it first.".to_owned(),
        Obstacle::WouldRunAgain => "It had ended, and would run again.".to_owned(),
        Obstacle::VolumeIsGone(volume) | Obstacle::OldVolumeIsGone(volume) => {
            format!("Its volume {volume} is deleted, or belongs to another claim.")
        }
    }
}

fn short(id: &ObjectId) -> String {
    format!("{} {}", id.kind, id.name)
}

fn listing(ids: &[ObjectId]) -> String {
    first_few(ids.iter().map(short))
}
