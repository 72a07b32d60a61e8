//! What a plan tells of an object, and what stands in its way. `report/` has the words.
//!
//! A `why` is the server's own answer or a right that is missing, already safe to show.

use std::time::Duration;

use serde_json::Value;

use crate::kinds::deletion::{Hazard, Severity};
use crate::model::command::ShellCommand;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::policy::OldVolume;

#[derive(Clone)]
pub(crate) enum Note {
    /// From the assessment of its deletion.
    Hazard(Hazard),
    RefusedPods {
        why: String,
    },
    UncheckedPods(Unchecked),
    NotRestorable {
        why: String,
    },
    Grows {
        claim: String,
        from: String,
        to: String,
    },
    StaysSmall {
        claim: String,
        size: String,
        is_bound: bool,
    },
    GrowthIsLeft {
        claim: String,
    },
    MakesWayFor(ObjectId),
    /// It is only deleted, and the applier creates it again.
    WaitsForApplier,
    /// The applier creates its successor, after these hooks.
    CreatedByApplier {
        hooks: Vec<ObjectId>,
    },
    /// Its successor needs what has yet to be applied.
    WaitsForApply(Vec<ObjectId>),
    StartsBeforeApply(Vec<ObjectId>),
    DeletedByEarlierRun,
    ReplacedByEarlierRun,

    ReusesVolume(String),
    LeavesVolume(String, OldVolume),
    BindsEarlierVolume {
        volume: String,
        revision: u32,
    },
    NoEarlierVolume {
        revision: u32,
    },

    NotHandedOver(HandoverObstacle),
    Bridged(Vec<ObjectId>),
    LosesPods {
        selecting: ObjectId,
        is_service: bool,
    },
    SelectorsUnread {
        why: String,
    },
    KeepsRevision,

    Copies {
        volume: Value,
        claim: Value,
    },
    CopyJob {
        image: String,
        user: Option<u64>,
    },
    GoesOnFromCopy {
        staging: String,
    },
    PassesVolume {
        volume: String,
        claim: String,
    },
    NoWriters,
    EvictsReplica {
        pod: ObjectId,
        for_whole_copy: bool,
    },
    PausesForSwitch(Vec<ObjectId>),
    StopsAllReplicas {
        set: ObjectId,
        replicas: u64,
    },
    /// `hooks` are those that Helm runs before it creates the successors. None if the plan runs no applier.
    StaysStopped {
        predecessors: Vec<ObjectId>,
        successors: Vec<ObjectId>,
        hooks: Option<Vec<ObjectId>>,
    },
    LimitsDowntime(Duration),
    StartsWithNewTemplate(ObjectId),
    RestartsAgain(ObjectId, SecondRestart),
    LeavesPlaceholder {
        claim: String,
        removal: ShellCommand,
    },
    PausesAfterFirstCopy(Vec<ObjectId>),
    PausesForWholeCopy(Vec<ObjectId>),
    ClearsFinalizers(Vec<String>),
    CarriesMetadata {
        is_retained: bool,
    },
    ClaimAwaitsHooks,
    OldData(OldData),

    NeverDeleted,
    AlreadyBack,
    StillGoing,
    Missing,
    DisplacesReplacement,
    ChangedSinceBackup(Vec<FieldPath>),
    /// Only an image or a count of replicas has its values: the present one, and the one that it goes back to.
    GoesBack(Vec<(FieldPath, Option<(Value, Value)>)>),
    BindsSavedVolume {
        volume: String,
        reclaim_policy: String,
    },
    RestoresContents(usize),
    ComesBackSuspended,
    StaysGrown,
    PausesToGoBack {
        volume: String,
    },
    CopyIsUnused {
        volume: String,
    },

    NoLease {
        namespace: String,
    },
    BackupIsPrivate,
    NoCopyInCluster {
        namespace: String,
    },
}

#[derive(Clone)]
pub(crate) enum Unchecked {
    LiftedByManifests,
    MayNotCreatePods,
    Refused { why: String },
}

/// Why a workload gets its new pod template only after its move.
#[derive(Clone)]
pub(crate) enum SecondRestart {
    Hooks(Vec<ObjectId>),
    /// Its new pods may need these, which have yet to be applied.
    Needs(Vec<ObjectId>),
    OtherChanges,
}

/// Where a moved claim's old data is, and what becomes of it.
#[derive(Clone)]
pub(crate) struct OldData {
    pub(crate) claim: ObjectId,
    pub(crate) volume: String,
    pub(crate) fate: OldVolume,
    pub(crate) removal: VolumeRemoval,
}

/// The way to be rid of a kept volume.
#[derive(Clone)]
pub(crate) struct VolumeRemoval {
    pub(crate) command: ShellCommand,
    /// Only a provisioner erases the storage behind it.
    pub(crate) erases_storage: bool,
}

#[derive(Clone)]
pub(crate) enum HandoverObstacle {
    Unread {
        why: String,
    },
    NoClaimTemplate {
        volume: String,
    },
    MayNotDelete(ObjectId),
    CannotCreate {
        id: ObjectId,
        why: String,
    },
    CannotPatch {
        id: ObjectId,
        why: String,
    },
    /// Another DaemonSet would adopt the pods.
    Rival(ObjectId),
}

#[derive(Clone)]
pub(crate) enum Obstacle {
    Hazard(Hazard),
    /// Risks that the operator can take, by consent for this object.
    NeedsConsent(Vec<Note>, ObjectId),
    MayNot {
        verb: &'static str,
        id: ObjectId,
    },
    CannotCreate {
        why: String,
    },
    CannotApply {
        why: String,
    },
    CannotGrow {
        claim: String,
        why: String,
    },
    /// The server sets this field on every create.
    SameConflict(FieldPath),
    /// It would be missing while Helm renders. Without `is_certain`, Helm's log does not tell what the chart reads.
    ReadByLookup {
        is_certain: bool,
    },
    ContentReadByLookup(ObjectId),
    MayNotRestart(ObjectId),
    ForgetsRevision {
        partition: u64,
    },
    EarlierVolumeUnread {
        revision: u32,
        why: String,
    },

    UnclearSuccessor {
        claim: String,
    },
    SharedSuccessor {
        claim: String,
    },
    StopsWriters(ObjectId),
    LostItsVolume,
    NoSecondVolume {
        why: String,
    },
    HeldByFinalizers(Vec<String>),
    NamedVolumeIsTaken(String),
    NoClass,
    MayNotCopy {
        verb: &'static str,
        id: ObjectId,
    },
    CopyPodRefused {
        why: String,
        lacks_user: bool,
    },
    MayNotOnKind {
        verb: &'static str,
        kind: &'static str,
    },
    /// This budget lets no replica go.
    BudgetForbids(ObjectId),
    CannotEvict {
        pod: ObjectId,
        why: String,
    },
    MayNotPatchNewVolume,
    MayNotWatchPods,
    /// A workload would run beside another on one volume. On the way back, that other is not known by name.
    SharedVolume {
        workload: ObjectId,
        beside: Option<ObjectId>,
        stop: Option<ShellCommand>,
    },

    CreatedByOther,
    StillBeingDeleted,
    GoesBackWith(ObjectId),
    HasThirdVolume,
    OldVolumeIsGone(String),
    /// These two keep an object from ever coming back.
    WouldRunAgain,
    VolumeIsGone(String),
}

impl Note {
    pub(crate) fn is_downtime(&self) -> bool {
        match self {
            Self::Hazard(hazard) => hazard.severity == Severity::Downtime,
            Self::LosesPods { is_service, .. } => *is_service,
            Self::PausesAfterFirstCopy(_)
            | Self::PausesForWholeCopy(_)
            | Self::PausesForSwitch(_)
            | Self::StaysStopped { .. }
            | Self::ClearsFinalizers(_)
            | Self::PausesToGoBack { .. } => true,
            _ => false,
        }
    }
}

impl Obstacle {
    pub(super) fn is_missing_right(&self) -> bool {
        match self {
            Self::Hazard(hazard) => hazard.severity == Severity::Unknown,
            Self::MayNot { .. }
            | Self::MayNotRestart(_)
            | Self::MayNotCopy { .. }
            | Self::MayNotOnKind { .. }
            | Self::MayNotPatchNewVolume
            | Self::MayNotWatchPods => true,
            _ => false,
        }
    }

    /// Whether nothing can clear it, so that it must not hold the other objects up.
    pub(super) fn is_for_good(&self) -> bool {
        matches!(self, Self::WouldRunAgain | Self::VolumeIsGone(_))
    }
}

pub(super) fn ids<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<ObjectId> {
    objects.into_iter().map(ObjectId::of).collect()
}
