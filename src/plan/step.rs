//! The steps of a plan. `execute/` carries each out, and `report/` puts each into words.

use std::time::Duration;

use serde_json::Value;

use super::journal::{Journal, Progress, Readiness, Replacements};
use super::moving::job::CopyTask;
use super::moving::{ClaimMove, SetShape};
use super::review::Assessed;
use crate::model::helm::Revision;
use crate::model::object::{ObjectId, uid};
use crate::policy::OldVolume;

pub(crate) struct Step {
    pub(crate) act: Act,
    /// What it acts on; None for the run as a whole.
    pub(crate) object: Option<ObjectId>,
    /// The uid that the object had when the plan was made.
    pub(crate) uid: String,
    /// The place of its journal among those that the planner was given. A new run comes after them.
    pub(crate) run: usize,
    pub(crate) phase: Phase,
    pub(crate) scope: FailureScope,
}

/// What a step does. A number is a place in a list of the journal: its entries, its hand-over's workloads or bridges,
/// or the claims of its move.
pub(crate) enum Act {
    // The journal.
    /// Saves the backup. Nothing is deleted before that.
    Begin(Box<Journal>),
    /// Adds the replacements that follow a move, with each workload as the move has left it.
    FollowMove(Box<Replacements>),
    /// Notes what an undo is about to remove, and how it takes the pods back.
    PrepareUndo(Box<Replacements>),
    /// The plan stops if this cannot be saved.
    Save(Progress),
    /// The same, where a later run can read the progress from the cluster. The way back must not need room to write.
    Record(Progress),
    /// Ends the run. It fails if other commands would still take the run for unfinished.
    Close(Progress),

    // One object's replacement.
    DryRunDelete(Assessed),
    /// Notes on a claim's volume which run keeps it, and for which revision.
    MarkKept(Value),
    /// Deletes an entry's old object.
    Delete(usize, Assessed),
    /// Deletes what has taken an old object's name.
    Displace(Assessed),
    AwaitGone {
        object: Value,
        clears_finalizers: bool,
    },
    AwaitUnused(usize),
    /// Stops the orphans of a StatefulSet that `next` cannot adopt, or all of them.
    StopOrphans {
        next: Value,
        all: bool,
    },
    /// Stops the orphans that a restored StatefulSet would scale away, with their claims.
    StopSurplusPods(usize),
    ReserveVolume {
        volume: Value,
        claim: Value,
    },
    /// `is_fresh` says that no earlier run can have created it.
    Create {
        entry: usize,
        is_fresh: bool,
    },
    /// Makes sure that the applier can create it.
    LeaveToApplier {
        entry: usize,
        is_fresh: bool,
    },
    /// Creates an entry's old object again.
    Restore(usize),
    /// Undoes the precautions around an old object that stands, or completes a restored one.
    CompleteRestore(usize),

    // A hand-over.
    LabelPods(usize),
    OpenBridge(usize),
    /// Gives controllers and network plugins time to see the last change.
    AwaitWatchers,
    /// Stops a workload's rollout.
    Freeze(usize),
    Orphan(usize),
    Relabel(usize),
    Adopt(usize),
    KeepRevisions(usize),
    CloseBridge(usize),
    UnlabelPods(usize),
    Release(usize),

    // A move of data.
    /// Removes the staging claim of an earlier attempt.
    DiscardCopy(Box<ClaimMove>),
    /// Leaves a staging claim to the next try.
    KeepCopy(Box<ClaimMove>),
    StartCopy(usize, CopyTask),
    /// It fails if the downtime would be longer than this.
    AwaitFirstCopies(Duration),
    PauseWriters,
    /// From here until the writers go on, a step fails once this time has passed.
    LimitDowntime(Duration),
    BeginStandstill,
    AwaitLastCopies,
    StopCopy(usize),
    /// The same, without waiting for the kubelet, since the copy is verified.
    RemoveCopyJob(usize),
    MarkVolumes(usize),
    ReserveNewVolume(usize),
    /// Undoes that.
    ReturnToStaging(usize),
    ReserveOldVolume(usize),
    ConfirmStandstill,
    DeleteClaims(usize),
    EndStandstill,
    /// Creates the claim on its new volume, or reserves that volume for a claim that the applier creates.
    BindNewVolume {
        claim: usize,
        clears_finalizers: bool,
    },
    /// Creates a claim that was left to the applier, if that has not.
    EnsureClaim(usize),
    LeavePlaceholder(usize),
    BindOldVolume {
        claim: usize,
        clears_finalizers: bool,
    },
    /// With `is_switched`, they get the names that the claims now have.
    ResumeWriters {
        is_switched: bool,
    },
    ForgetMove,

    // A move in turns. A number is a place among its StatefulSets.
    /// Waits until all replicas are ready, and the budget lets this one go.
    AwaitEvictable,
    /// Creates the set again with its new claim templates, and leaves it its pods.
    ChangeClaimTemplates(usize),
    RestoreClaimTemplates(usize),
    /// Goes on with either after a kill.
    CompleteSet(usize),
    /// Evicts the replica's pod, and holds its successor with a scheduling gate.
    HoldReplica,
    ReleaseReplica {
        has_moved: bool,
    },
    AwaitReplicas(usize),
    BeginNextTurn,
    /// `has_moved` is about the present turn.
    ReleaseSet {
        set: usize,
        shape: SetShape,
        has_moved: bool,
    },
    EndRoll {
        keeps_turn: bool,
        next: Progress,
    },

    // Around the applier.
    /// Notes the revision that Helm is about to make, and lets Helm inherit the backup's lock.
    HandToApplier(Revision),
    Apply,
    /// Notes which successors a failed applier has created.
    NoteSuccessors(Vec<(usize, String)>),
    RemovePendingRecord(ObjectId),
    /// Scales down a workload that uses a claim which an undo removes.
    StopUser(Value),
    /// With `scales`, it gets its count of replicas back.
    StartUser {
        workload: Value,
        scales: bool,
    },

    // Once the replacements stand.
    Grow {
        claim: ObjectId,
        size: Value,
    },
    /// Restarts the pods that lack a volume of the StatefulSet which has the entry's name now.
    RestartForVolumes(usize),
    RestartForService {
        entry: usize,
        earlier_service: String,
    },
    CarryReplicas(usize),
    AwaitEarlierVolume(usize),
    /// Tells of a successor that the next apply has yet to create.
    ConfirmSuccessor(usize),
    /// Waits until the workload has as many ready pods as it had, or as it now wants.
    AwaitReady(Readiness),
    DisposeOfVolume {
        entry: usize,
        fate: OldVolume,
    },
    DisposeOfMovedVolume {
        claim: usize,
        fate: OldVolume,
    },
}

/// The part of a plan that a step is in. It decides what a signal does, and what follows a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nothing of the application has been touched.
    Preparing,
    /// The application runs while its data is copied.
    Copying,
    /// Its writers are stopped for the last copy.
    Pausing,
    /// The claims get their other volumes, and the writers go on.
    Switching,
    /// The data has moved, and nothing else has been touched.
    FollowingMove,
    Replacing,
    HandingOver,
    Applying,
    Finishing,
    AwaitingPods,
    Undoing,
}

impl Phase {
    /// Whether a signal stops it. Any other phase would do more harm if it stopped halfway.
    pub(crate) fn heeds_signals(self) -> bool {
        match self {
            Self::Preparing
            | Self::Copying
            | Self::Pausing
            | Self::FollowingMove
            | Self::Replacing
            | Self::Applying
            | Self::AwaitingPods => true,
            Self::Switching | Self::HandingOver | Self::Finishing | Self::Undoing => false,
        }
    }

    /// Whether pods are stopped or have no owner during its waits.
    pub(crate) fn is_urgent(self) -> bool {
        matches!(self, Self::Pausing | Self::Switching | Self::HandingOver)
    }
}

/// What a step's failure stops. One object that cannot come back is no reason to leave the others missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FailureScope {
    /// All later steps. It runs only if every step before it has succeeded.
    Plan,
    /// The later steps of this entry, or of this workload.
    Object(usize),
    Handover,
    Copies,
    Writers,
}

/// A list of steps as a planner writes it. Each new step gets the current run, phase and scope.
pub(crate) struct Steps {
    list: Vec<Step>,
    pub(super) run: usize,
    pub(super) phase: Phase,
    pub(super) scope: FailureScope,
}

impl Steps {
    pub(super) fn new(phase: Phase) -> Self {
        Self { list: Vec::new(), run: 0, phase, scope: FailureScope::Plan }
    }

    /// Adds a step of the run as a whole.
    pub(super) fn add(&mut self, act: Act) {
        self.push(act, None, String::new());
    }

    pub(super) fn add_for(&mut self, object: &Value, act: Act) {
        self.push(act, Some(ObjectId::of(object)), uid(object).to_owned());
    }

    /// The same, for whichever object has this name by then.
    pub(super) fn add_for_name(&mut self, id: ObjectId, act: Act) {
        self.push(act, Some(id), String::new());
    }

    fn push(&mut self, act: Act, object: Option<ObjectId>, uid: String) {
        self.list.push(Step { act, object, uid, run: self.run, phase: self.phase, scope: self.scope });
    }

    pub(super) fn into_list(self) -> Vec<Step> {
        self.list
    }
}

impl Act {
    /// Its name in the JSON report and in the digest. Programs read it, so it never changes.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Begin(_) => "save-backup",
            Self::FollowMove(_) => "follow-move",
            Self::PrepareUndo(_) => "prepare-undo",
            Self::Save(_) | Self::Record(_) => "record-progress",
            Self::Close(_) => "close-run",
            Self::DryRunDelete(_) => "dry-run-delete",
            Self::MarkKept(_) => "mark-volume-kept",
            Self::Delete(..) | Self::Displace(_) => "delete",
            Self::AwaitGone { .. } => "await-gone",
            Self::AwaitUnused(_) => "await-unused",
            Self::StopOrphans { .. } => "stop-orphans",
            Self::StopSurplusPods(_) => "stop-surplus-pods",
            Self::ReserveVolume { .. } => "reserve-volume",
            Self::Create { .. } => "create",
            Self::LeaveToApplier { .. } => "leave-to-applier",
            Self::Restore(_) => "restore",
            Self::CompleteRestore(_) => "complete-restore",
            Self::LabelPods(_) => "label-pods",
            Self::OpenBridge(_) => "open-bridge",
            Self::AwaitWatchers => "await-watchers",
            Self::Freeze(_) => "freeze",
            Self::Orphan(_) => "orphan-pods",
            Self::Relabel(_) => "relabel-pods",
            Self::Adopt(_) => "adopt-pods",
            Self::KeepRevisions(_) => "keep-revisions",
            Self::CloseBridge(_) => "close-bridge",
            Self::UnlabelPods(_) => "unlabel-pods",
            Self::Release(_) => "release-successor",
            Self::DiscardCopy(_) => "discard-copy",
            Self::StartCopy(..) => "start-copy",
            Self::KeepCopy(_) => "keep-copy",
            Self::AwaitFirstCopies(_) => "await-first-copies",
            Self::PauseWriters => "pause-writers",
            Self::BeginStandstill => "begin-standstill",
            Self::AwaitLastCopies => "await-last-copies",
            Self::StopCopy(_) | Self::RemoveCopyJob(_) => "stop-copy",
            Self::MarkVolumes(_) => "mark-volumes",
            Self::ConfirmStandstill => "confirm-standstill",
            Self::DeleteClaims(_) => "delete-claims",
            Self::EndStandstill => "end-standstill",
            Self::BindNewVolume { .. } => "bind-new-volume",
            Self::EnsureClaim(_) => "ensure-claim",
            Self::BindOldVolume { .. } => "bind-old-volume",
            Self::ResumeWriters { .. } => "resume-writers",
            Self::ForgetMove => "forget-move",
            Self::LimitDowntime(_) => "limit-downtime",
            Self::ReserveNewVolume(_) => "reserve-new-volume",
            Self::ReturnToStaging(_) => "return-to-staging",
            Self::LeavePlaceholder(_) => "leave-placeholder",
            Self::AwaitEvictable => "await-evictable",
            Self::ReserveOldVolume(_) => "reserve-old-volume",
            Self::ChangeClaimTemplates(_) | Self::RestoreClaimTemplates(_) | Self::CompleteSet(_) => {
                "change-claim-templates"
            }
            Self::HoldReplica => "hold-replica",
            Self::ReleaseReplica { .. } => "release-replica",
            Self::AwaitReplicas(_) => "await-replicas",
            Self::BeginNextTurn => "begin-next-turn",
            Self::ReleaseSet { .. } => "release-set",
            Self::EndRoll { .. } => "end-roll",
            Self::HandToApplier(_) => "hand-to-applier",
            Self::Apply => "apply",
            Self::NoteSuccessors(_) => "note-successors",
            Self::RemovePendingRecord(_) => "remove-pending-record",
            Self::StopUser(_) => "stop-workload",
            Self::StartUser { .. } => "start-workload",
            Self::Grow { .. } => "grow-claim",
            Self::RestartForVolumes(_) => "restart-for-volumes",
            Self::RestartForService { .. } => "restart-for-service",
            Self::CarryReplicas(_) => "carry-replicas",
            Self::AwaitEarlierVolume(_) => "await-earlier-volume",
            Self::ConfirmSuccessor(_) => "confirm-successor",
            Self::AwaitReady(_) => "await-ready",
            Self::DisposeOfVolume { .. } | Self::DisposeOfMovedVolume { .. } => "dispose-of-volume",
        }
    }
}
