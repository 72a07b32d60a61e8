//! Why an object would be refused, and the verdict that follows.

use crate::outcome::{Finding, Remedy, Verdict};
use crate::path::FieldPath;

/// What sort of obstacle a cause is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A field that may not change so.
    Frozen,
    /// Metadata that the manifest should not carry. It can be pinned, but is no reason to recreate.
    Stale,
    /// Something that the merge keeps and the manifest contradicts. Clearing it is enough.
    Leftover,
    Invalid,
    /// The cluster's state or the user's rights.
    Blocked,
    /// A field that another manager owns.
    Owned,
    /// Something that holdfast could not tell.
    Doubt,
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) class: Class,
    pub(crate) finding: Finding,
    /// The place in the merged object, then ever wider ones for a pin to fall back on.
    pub(crate) places: Vec<FieldPath>,
    /// What a pin keeps along with it.
    pub(crate) also: Vec<FieldPath>,
    /// What a pin gives up.
    pub(crate) cost: Option<String>,
    pub(crate) remedy: Option<Remedy>,
    /// Whether it stands whatever a dry run says, since a dry run cannot see it.
    pub(crate) beyond_probes: bool,
}

impl Cause {
    pub(super) fn new(class: Class, finding: Finding, place: FieldPath) -> Self {
        Self { class, finding, places: vec![place], also: Vec::new(), cost: None, remedy: None, beyond_probes: false }
    }

    /// A doubt about the whole object.
    pub(super) fn doubt(rule: &str, reason: String) -> Self {
        let (live, desired) = Default::default();
        let finding = Finding { rule: rule.to_owned(), path: FieldPath::default(), live, desired, reason };
        Self::new(Class::Doubt, finding, FieldPath::default())
    }

    pub(super) fn with_remedy(self, goal: &str, means: impl Into<String>) -> Self {
        Self { remedy: Some(Remedy::new(goal, means)), ..self }
    }

    pub(super) fn beyond_probes(self) -> Self {
        Self { beyond_probes: true, ..self }
    }

    pub(crate) fn place(&self) -> &FieldPath {
        &self.places[0]
    }

    pub(crate) fn can_be_pinned(&self) -> bool {
        matches!(self.class, Class::Frozen | Class::Stale)
    }
}

/// What is known of one manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    pub(crate) exists: bool,
    pub(crate) causes: Vec<Cause>,
    pub(crate) warnings: Vec<String>,
    /// Whether a dry run could find what the rules did not.
    pub(crate) suspect: bool,
    /// Whether a dry run would mislead: the stream first changes what it depends on, or a value is not final.
    pub(crate) premature: bool,
    /// Whether a dry run gave the verdict.
    pub(crate) probed: bool,
    /// Why the server could not validate a replacement, if it was asked to.
    pub(crate) unvetted: Option<String>,
    /// Whether a field dropped from the manifest would go unseen.
    pub(crate) blind: bool,
}

impl Judgement {
    pub(crate) fn has(&self, class: Class) -> bool {
        self.causes.iter().any(|cause| cause.class == class)
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.suspect || !self.causes.is_empty()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let by_weight = [
            (Class::Invalid, Verdict::Invalid),
            (Class::Blocked, Verdict::Blocked),
            (Class::Frozen, Verdict::Immutable),
            (Class::Stale, Verdict::Immutable),
            (Class::Leftover, Verdict::Immutable),
            (Class::Owned, Verdict::Blocked),
            (Class::Doubt, Verdict::Unchecked),
        ];
        let clear = if self.exists { Verdict::Accepted } else { Verdict::New };
        by_weight.into_iter().find(|(class, _)| self.has(*class)).map_or(clear, |(_, verdict)| verdict)
    }
}
