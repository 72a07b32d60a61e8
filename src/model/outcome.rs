//! What a run found and did, as data. `report` renders it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::model::helm::ReleaseId;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::redact::Shown;
use crate::model::remedy::{Remedy, Way};
use crate::model::status::Concern;

/// What the server would say to a manifest as it came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There is no live object.
    New,
    /// Nothing was found that the server would refuse.
    Accepted,
    /// The update is refused, but the object could be created anew.
    Immutable,
    /// The object is refused anew too.
    Invalid,
    /// The update is refused for the cluster's state or the user's rights.
    Blocked,
    /// holdfast could not tell.
    Unchecked,
}

impl Verdict {
    /// Whether applying the manifest as it is would fail.
    pub(crate) fn is_refused(self) -> bool {
        match self {
            Self::Immutable | Self::Invalid | Self::Blocked => true,
            Self::New | Self::Accepted | Self::Unchecked => false,
        }
    }
}

/// What holdfast did about an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Nothing needed doing.
    None,
    /// Live values were kept.
    Pin,
    /// It is marked for recreation.
    Recreate,
    /// It stops the run.
    Abort,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One cause of a verdict, or one field that a pin changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The stable name of the rule or check.
    pub rule: String,
    /// The manifest's own path to what differs; empty if the cause is the whole object's.
    pub path: FieldPath,
    /// The live value.
    pub live: Shown,
    /// The value that the manifest leads to.
    pub desired: Shown,
    /// Why it matters.
    pub reason: String,
}

/// What resolves all that stops a run.
#[derive(Clone, Debug)]
pub(crate) enum Advice {
    /// `--on-change` with this value.
    Flag(Way),
    /// A rule for each of these objects, ahead of the policy's own.
    Rules(Vec<(ObjectId, Way)>),
    /// Nothing does, because of these objects. If there are none, their ways out do not work together.
    Stuck(Vec<ObjectId>),
}

/// What makes an object's verdict `Immutable`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ConflictKind {
    /// The server refuses its update.
    #[default]
    Update,
    /// The server refuses its creation while its predecessor stands.
    Predecessor,
    /// The server accepts it, and a workload's data does not survive that.
    Reach,
}

/// The result for one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Judged {
    /// Its position among the manifests.
    pub index: usize,
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its id, with the namespace that it will have.
    pub id: ObjectId,
    /// The template or file that it came from.
    pub source: Option<String>,
    /// The file to point a reader at, where that is another than its source.
    pub(crate) file: Option<String>,
    /// What the server would say to it as it came in.
    pub verdict: Verdict,
    /// What holdfast did about it.
    pub action: Action,
    /// The causes of the verdict. An accepted object whose selector follows another's pin has that field here.
    pub findings: Vec<Finding>,
    /// The ways out.
    pub(crate) remedies: Vec<Remedy>,
    /// Costs, and reasons to doubt a success.
    pub warnings: Vec<String>,
    /// Whether a dry run confirmed the verdict.
    pub probed: bool,
    /// Whether the operator let it through unjudged. Its verdict is then `Unchecked`.
    pub skipped: bool,
    /// What makes it a conflict, if it is one.
    pub(crate) conflict: ConflictKind,
    /// Whether it is unchecked because a look at it failed, and not for a blind spot of the run's mode.
    pub(crate) is_unread: bool,
    /// The manifest to apply, if it differs from the input. It can hold Secret values.
    pub edited: Option<Value>,
}

impl Judged {
    /// Whether holdfast could not check it, and was meant to.
    pub(crate) fn is_unchecked(&self) -> bool {
        self.verdict == Verdict::Unchecked && !self.skipped
    }
}

/// Why an applier deletes an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DeleteCause {
    /// The manifests no longer have it.
    Dropped,
    /// The release lets go of it, but this other release has taken it over.
    OtherRelease(ReleaseId),
    Uninstall,
    /// It has the name of a hook, which Helm deletes by its delete policy.
    Hook,
    /// It is a claim of a replica that this StatefulSet loses.
    ScaledDown(ObjectId),
    /// Its `apiVersion` changes, under a Helm that takes that for a removal.
    NewVersion,
    /// The release adopts it, and Helm undoes a failure.
    Adopted,
}

impl DeleteCause {
    /// Its stable name in the JSON report.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Dropped => "dropped",
            Self::OtherRelease(_) => "other-release",
            Self::Uninstall => "uninstall",
            Self::Hook => "hook",
            Self::ScaledDown(_) => "scaled-down",
            Self::NewVersion => "new-version",
            Self::Adopted => "adopted",
        }
    }
}

/// An object that the applier would delete, mostly because the manifests no longer have it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Removed {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its id.
    pub id: ObjectId,
    pub(crate) cause: DeleteCause,
    /// The data that would go with it, if any would.
    pub holds: Option<String>,
    /// `Abort` if it stops the run, `Pin` if it stays in the release, else `None`.
    pub action: Action,
    /// The ways out.
    pub(crate) remedies: Vec<Remedy>,
    /// Costs, and what could not be checked.
    pub warnings: Vec<String>,
    /// For a pin, the manifest that keeps it in the release. It can hold Secret values.
    pub kept: Option<Value>,
    /// Whether it is a claim whose data is to move to a new one first.
    pub(crate) moves: bool,
}

/// The result of a run, in input order. Local configuration is not in it, nor is a hook with nothing to tell.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// Each object's result.
    pub objects: Vec<Judged>,
    /// What the upgrade removes.
    pub removed: Vec<Removed>,
    /// What limits the whole run, such as missing rights for dry runs.
    pub notes: Vec<String>,
    pub(crate) strict: bool,
    /// What bears on the status beside the objects, each with its note.
    pub(crate) concerns: Vec<(Concern, String)>,
    /// The objects that can take consent, beside those in conflict and those that are removed with data.
    pub(crate) consented: Vec<ObjectId>,
    /// For each marked object that is new, the object of another name that it replaces.
    pub(crate) predecessors: BTreeMap<ObjectId, ObjectId>,
    /// The claims whose data is to follow a workload to other claims.
    pub(crate) successions: Vec<ClaimSuccession>,
    /// How many manifests came in.
    pub(crate) manifests: usize,
    /// Whether nothing was checked, and `--on-error pass` has let the run through. The first note says why.
    pub(crate) has_failed_open: bool,
    /// For a run that stops, if that was worked out.
    pub(crate) advice: Option<Advice>,
}

/// A claim, and the one that the manifests mount in its place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClaimSuccession {
    pub(crate) from: ObjectId,
    pub(crate) to: ObjectId,
    /// The workload that has the claim, if one of another name or kind takes its place.
    pub(crate) predecessor: Option<ObjectId>,
}

impl Removed {
    /// An object that is no longer wanted, and holds no data itself.
    pub(crate) fn dropped(api_version: &str, id: ObjectId) -> Self {
        Self {
            api_version: api_version.to_owned(),
            id,
            cause: DeleteCause::Dropped,
            holds: None,
            action: Action::None,
            remedies: Vec::new(),
            warnings: Vec::new(),
            kept: None,
            moves: false,
        }
    }
}

impl Outcome {
    /// The objects that got this action.
    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &Judged> {
        self.objects.iter().filter(move |object| object.action == action)
    }

    /// The edited manifests by position, for [`Stream::write`](crate::manifest::Stream::write). Those that keep a
    /// removed object in the release come after the last position.
    pub fn edits(&self) -> BTreeMap<usize, Value> {
        let edited = self.objects.iter().filter_map(|object| Some((object.index, object.edited.clone()?)));
        edited.chain((self.manifests..).zip(self.removed.iter().filter_map(|object| object.kept.clone()))).collect()
    }
}
