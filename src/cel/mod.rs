//! Evaluates CEL as the API server does, within a budget.

mod budget;
mod cache;
mod classes;
mod compare;
mod eval;
mod library;
mod macros;
mod operators;
mod parse;
mod pattern;
mod reads;
#[cfg(test)]
mod tests;
mod typed;
mod value;

use std::sync::Arc;

use cel::IdedExpr;
use serde_json::Value;

pub(crate) use budget::Budget;
pub(crate) use compare::same;
pub(crate) use library::fits_format;
pub(crate) use pattern::Pattern;
pub(crate) use typed::Typed;

use cache::Cache;
use eval::Bindings;
use value::Val;

const MAX_CACHED_RULES: usize = 2048;

/// Why a rule has no verdict: a function that holdfast lacks, a limit, a syntax error. Never holds an object's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unevaluated(pub(crate) String);

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The server would hit this error too, and refuse the object.
    Runtime(&'static str),
    /// The server may well have an answer.
    Unevaluated(Unevaluated),
}

impl Fault {
    const NO_OVERLOAD: Self = Self::Runtime("no such overload");
    const OVERFLOW: Self = Self::Runtime("overflow");

    fn unevaluated(why: impl Into<String>) -> Self {
        Self::Unevaluated(Unevaluated(why.into()))
    }
}

impl From<Fault> for Unevaluated {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Runtime(why) => Self(why.to_owned()),
            Fault::Unevaluated(why) => why,
        }
    }
}

/// Whether `source` is true of JSON values that have no schema. A runtime error is an `Err`.
pub(crate) fn holds(source: &str, bindings: &[(&str, &Value)]) -> Result<bool, Unevaluated> {
    let rule = CelRule::parse(source)?;
    let budget = Budget::new();
    let mut scope = Bindings::new(&budget);
    for (name, json) in bindings {
        scope.bind(name, Typed::bare(json).read(&budget));
    }
    Ok(scope.test(&rule.expr)?)
}

/// A parsed rule.
pub(crate) struct CelRule {
    expr: IdedExpr,
    /// The chains of field names that the rule selects from `self`. An empty chain is `self` as a whole.
    pub(crate) reads_new: Vec<Vec<String>>,
    /// The same for `oldSelf`.
    pub(crate) reads_old: Vec<Vec<String>>,
    /// Whether the rule is `self == oldSelf`, which is common enough to skip the evaluator.
    is_freeze: bool,
}

impl CelRule {
    pub(crate) fn parse(source: &str) -> Result<Arc<Self>, Unevaluated> {
        static RULES: Cache<CelRule> = Cache::new(MAX_CACHED_RULES);
        parse::check_length(source)?;
        RULES.get_or_make(source, || {
            let expr = parse::parse(source)?;
            let is_freeze = source.replace(' ', "") == "self==oldSelf";
            let (reads_new, reads_old) = (reads::of(&expr, "self"), reads::of(&expr, "oldSelf"));
            Ok(Self { expr, reads_new, reads_old, is_freeze })
        })
    }

    pub(crate) fn is_transition(&self) -> bool {
        !self.reads_old.is_empty()
    }

    /// Runs the rule on one node. `optional` is the rule's `optionalOldSelf`.
    pub(crate) fn check(&self, new: Typed, old: Option<Typed>, optional: bool, budget: &Budget) -> Result<bool, Fault> {
        budget.start_rule();
        if let Some(old) = old
            && self.is_freeze
            && !optional
        {
            return compare::equal_nodes(new, old, budget);
        }
        let mut scope = Bindings::new(budget);
        scope.bind("self", new.read(budget));
        let old = old.map(|old| old.read(budget)).transpose();
        scope.bind("oldSelf", old.map(|old| if optional { Val::optional(old) } else { old.unwrap_or(Val::Null) }));
        scope.test(&self.expr)
    }
}
