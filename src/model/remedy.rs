//! A way out of what stops a run, as data. `report::remedy` puts it into words.

use super::command::ShellCommand;
use super::object::ObjectId;
use super::outcome::Action;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Remedy {
    pub(crate) goal: Goal,
    pub(crate) means: Means,
    /// Whether its flags are for `holdfast recreate`, and not for the command that was run.
    pub(crate) is_for_recreate: bool,
    /// The action that it asks for, if that is one of holdfast's own.
    pub(crate) action: Option<Action>,
    /// What it asks for, if holdfast can do that as things stand, and no data is lost by it.
    pub(crate) way: Option<Way>,
    /// Whether `--on-change` is known to do that with no object of the run stopping it.
    pub(crate) resolves_all: bool,
}

/// What a policy can do about a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Pin,
    Recreate,
    /// Recreate, and move the data.
    Move,
}

/// What a remedy achieves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Goal {
    KeepLiveValue,
    Replace,
    /// `to` is the new claim, if it has another name. With `keeps_volume`, that gets the old one's volume.
    MoveData {
        to: Option<String>,
        keeps_volume: bool,
    },
    UndoChange,
    SkipObject,

    KeepInRelease,
    KeepObject,
    KeepData,
    KeepName,
    LeaveBehind,
    Delete,
    DeleteClaims,
    TakeRisk,
    Allow,
    AdmitPartialInput,
    AdmitNoPruning,
    RetryInstead,
    RollBackInstead,

    StartAfresh,
    StayOnData,
    StayOnVersion,
    AcceptVersion,
    TakeNewSecret,
    FixSecret,
    TrustLookup,

    FixChart,
    DeclareBreak,

    FixManifest,
    ClearLeftover,
    SkipAndApplyAgain,
    SkipAndEditList,
    AddNewField,
    CreateFirst,
    CreateNeededFirst,
    InstallDefinitionFirst,
    DeletePredecessorFirst,
    CreateAnew,
    AwaitDeletion,
    AwaitTermination,
    DecideOwner,
    SettleFieldConflict,
    ApplyServerSide,
    GetRights,
    GrantRule,
    MakeRoom,
    ReplaceHook,
    ClearHook,
}

/// How a goal is reached.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Means {
    /// It cannot be, for this reason.
    Impossible(String),
    /// It cannot be until the operator has seen to this.
    Blocked(String),
    /// What stands in for means that would show a Secret's value.
    Masked(String),

    Ask(Asking),
    /// `consent` is the object that holds data, with what is at stake. `first` are the obstacles to see to.
    Recreate {
        asking: Asking,
        consent: Option<(ObjectId, String)>,
        first: Vec<String>,
    },
    /// `renamed` are the old and the new name of the claim, where only they lead to it.
    Move {
        asking: Option<Asking>,
        consent: ObjectId,
        renamed: Option<(String, String)>,
    },
    Consent(Vec<ObjectId>),
    ConsentWithoutMove(ObjectId),
    Skip(ObjectId),
    /// A flag of the command that was run.
    Flag(&'static str),
    DropMoveFlag,
    UseRecreatingCommand,
    WriteJob,
    Run(ShellCommand),

    RevertFields,
    RestoreField,
    KeepOneCopy,
    KeepOneItem,
    GroupItems {
        key: String,
        or_keep_one: bool,
    },
    KeyEachItem(String),
    EditLive(ShellCommand),
    UpgradeDefinition,
    ApplyDefinition,
    ApplyFirst(ObjectId),
    ClearNamespace(ShellCommand),
    ClearFinalizersOfResources,
    RenameOrTakeOwnership,
    ForceOrYieldField,
    HoldRights,
    /// RBAC rules, as YAML.
    Grant(String),
    RaiseQuota,

    AddHookPolicy {
        or_delete: Option<ShellCommand>,
    },
    RunHookOnInstallOnly,
    StopBeingHook,
    DropForce,
    DropDirectiveOrConsent(ObjectId),
    KeepReplicas(ObjectId),
    UseLaterHelm,
    DropAtomicOrKeep,
    ReleaseKeepFirst,
    AnnotateEachKeep,
    RetryOnFailure,
    RemediateByRollback,

    KeepNameByValues(ObjectId),
    KeepMountByValues {
        volume: String,
        path: String,
    },
    KeepOrdinalsByValues,
    KeepImageByValues {
        format: String,
        version: String,
    },
    GiveChartLiveSecret,

    KeepFieldConstant,
    MakeItAHook,
    KeepSecretByLookup,
    RenderInEveryRevision,
    RenderAsBefore,
    SetVersion(String),
}

/// How the operator asks holdfast for a pin or a recreation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Asking {
    Flag(Way),
    /// By a rule for this object alone, and why the flag would not do.
    Rule(ObjectId, Way, Option<FlagFault>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FlagFault {
    /// A rule or an annotation beats it.
    Overruled,
    StopsAt(ObjectId),
}

impl Goal {
    pub(crate) const MOVE_DATA: Self = Self::MoveData { to: None, keeps_volume: false };
}

impl Remedy {
    pub(crate) fn new(goal: Goal, means: Means) -> Self {
        Self { goal, means, is_for_recreate: false, action: None, way: None, resolves_all: false }
    }

    /// How to ask for a pin, or why there can be none.
    pub(crate) fn pin(asking: Result<Asking, String>) -> Self {
        match asking {
            Ok(asking) => Self::new(Goal::KeepLiveValue, Means::Ask(asking)).asking_for(Action::Pin, Way::Pin),
            Err(why) => Self::new(Goal::KeepLiveValue, Means::Impossible(why)),
        }
    }

    /// How to ask for a recreation, or why there can be none.
    pub(crate) fn recreation(means: Result<Means, String>) -> Self {
        match means {
            Ok(means) => Self::new(Goal::Replace, means).asking_for(Action::Recreate, Way::Recreate),
            Err(why) => Self::new(Goal::Replace, Means::Impossible(why)),
        }
    }

    fn asking_for(self, action: Action, way: Way) -> Self {
        Self { action: Some(action), way: Some(way), ..self }
    }

    /// Why it is not possible, if it is not.
    pub(crate) fn refusal(&self) -> Option<&str> {
        match &self.means {
            Means::Impossible(why) | Means::Blocked(why) => Some(why),
            _ => None,
        }
    }
}
