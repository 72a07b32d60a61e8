//! Why an object would be refused, and the verdict that follows.

use std::fmt;

use super::Directed;
use crate::model::object::ObjectId;
use crate::model::outcome::{Finding, Verdict};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means, Remedy};

/// What sort of obstacle a problem is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Category {
    /// A field that may not change so.
    Immutable,
    /// Metadata that the manifest should not carry. It can be pinned, but is no reason to recreate.
    StaleMetadata,
    /// Something that the merge keeps and the manifest contradicts. Clearing it is enough.
    Leftover,
    Invalid,
    /// The cluster's state or the user's rights.
    Blocked,
    /// A field that another manager owns.
    FieldConflict,
    /// Something that the server accepts, and then does not store or keep.
    Dropped,
    /// Something that holdfast could not tell.
    Unchecked,
}

/// What found a problem, where that decides how it is weighed against a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    Rule,
    /// A value of the wrong type.
    Type,
    /// A field that the kind does not have.
    UnknownField,
    /// Something that only server-side apply refuses, so that a dry-run create does not show it.
    Apply,
    /// A value that is not final.
    Placeholder,
    /// An address or a node port, which no dry run allocates.
    Allocation,
    /// A look that failed.
    Failure,
    Server,
}

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) category: Category,
    pub(crate) basis: Basis,
    pub(crate) finding: Finding,
    /// The place in the merged object, then ever wider ones for a pin to fall back on.
    pub(crate) paths: Vec<FieldPath>,
    /// What a pin keeps along with it.
    pub(crate) also: Vec<FieldPath>,
    /// Whether it is a selector, which the pod template must go on matching.
    pub(crate) selects_template: bool,
    /// What a pin gives up.
    pub(crate) cost: Option<String>,
    pub(crate) remedy: Option<Remedy>,
    /// Whether it stands whatever a dry run says, since a dry run cannot see it.
    pub(crate) outlasts_dry_run: bool,
}

impl Problem {
    pub(super) fn new(category: Category, finding: Finding, path: FieldPath) -> Self {
        Self {
            category,
            basis: Basis::Rule,
            finding,
            paths: vec![path],
            also: Vec::new(),
            selects_template: false,
            cost: None,
            remedy: None,
            outlasts_dry_run: false,
        }
    }

    pub(super) fn by(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    /// A problem of the whole object.
    pub(crate) fn of_object(category: Category, rule: &str, reason: String) -> Self {
        let (live, desired) = Default::default();
        let finding = Finding { rule: rule.to_owned(), path: FieldPath::default(), live, desired, reason };
        Self::new(category, finding, FieldPath::default())
    }

    /// Leaves the whole object unchecked.
    pub(crate) fn unchecked(rule: &str, reason: String) -> Self {
        Self::of_object(Category::Unchecked, rule, reason)
    }

    /// The same problem, of an update that passes. No dry run shows that.
    pub(super) fn silent(self) -> Self {
        Self { category: Category::Dropped, outlasts_dry_run: true, ..self }
    }

    /// Whether the live object is at fault, and the manifest alone would do.
    pub(crate) fn is_conflict(&self) -> bool {
        self.can_be_pinned() || self.category == Category::Leftover
    }

    pub(crate) fn with_remedy(self, goal: Goal, means: Means) -> Self {
        Self { remedy: Some(Remedy::new(goal, means)), ..self }
    }

    pub(super) fn outlasts_dry_run(self) -> Self {
        Self { outlasts_dry_run: true, ..self }
    }

    pub(crate) fn path(&self) -> &FieldPath {
        &self.paths[0]
    }

    pub(crate) fn can_be_pinned(&self) -> bool {
        matches!(self.category, Category::Immutable | Category::StaleMetadata)
    }
}

/// What is known of one manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    pub(crate) exists: bool,
    pub(crate) problems: Vec<Problem>,
    pub(crate) warnings: Vec<String>,
    /// Whether a dry run could find what the rules did not.
    pub(crate) suspect: bool,
    /// Whether a dry run would mislead: the stream first changes what it depends on, or a value is not final.
    pub(crate) dry_run_misleads: bool,
    /// Whether a dry run gave the verdict.
    pub(crate) probed: bool,
    /// Why the server could not validate a replacement, if it was asked to.
    pub(crate) replacement_unvalidated: Option<String>,
    /// Whether a field dropped from the manifest would go unseen.
    pub(crate) last_applied_unknown: bool,
    /// What the applier is told to do in place of an update.
    pub(crate) directed: Option<Directed>,
    /// The dropped object that must go before this new one can be created.
    pub(crate) predecessor: Option<ObjectId>,
    /// Whether the applier will replace the object, so that no conflict counts.
    pub(crate) is_replaced: bool,
}

impl Judgement {
    pub(crate) fn has(&self, category: Category) -> bool {
        self.problems.iter().any(|problem| problem.category == category)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.suspect || !self.problems.is_empty()
    }

    /// Whether the object must not be applied as it is.
    pub(crate) fn stops(&self) -> bool {
        self.verdict().is_refused() || self.has(Category::Dropped)
    }

    /// What the server would say. It says nothing of what it drops.
    pub(crate) fn verdict(&self) -> Verdict {
        let clear = if self.exists { Verdict::Accepted } else { Verdict::New };
        let by_weight = [
            (Category::Invalid, Verdict::Invalid),
            (Category::Blocked, Verdict::Blocked),
            (Category::Immutable, Verdict::Immutable),
            (Category::StaleMetadata, Verdict::Immutable),
            (Category::Leftover, Verdict::Immutable),
            (Category::FieldConflict, Verdict::Blocked),
            (Category::Dropped, clear),
            (Category::Unchecked, Verdict::Unchecked),
        ];
        by_weight.into_iter().find(|(category, _)| self.has(*category)).map_or(clear, |(_, verdict)| verdict)
    }
}

impl fmt::Display for Judgement {
    /// The verdict with its rules and fields, and no value.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.verdict())?;
        self.problems
            .iter()
            .try_for_each(|Problem { finding, .. }| write!(f, ", {} at `{}`", finding.rule, finding.path))
    }
}
