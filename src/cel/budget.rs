//! Bounds the time, memory and stack that the rules of one object may take.

use std::cell::Cell;

use super::Fault;

/// Twice the server's own limit of cost for a rule, since our steps are somewhat smaller than its units.
const MAX_RULE_STEPS: usize = 2_000_000;
const MAX_OBJECT_STEPS: usize = 10_000_000;
/// Expressions and values together. It fits a 2 MiB stack without optimisation.
const MAX_DEPTH: usize = 160;
/// These two prices keep what a rule can allocate to about 16 MB.
const BYTES_PER_STEP: usize = 8;
const STEPS_PER_ITEM: usize = 4;

/// What has been spent on one object, and on the rule that is running.
pub(crate) struct Budget {
    rule: Cell<usize>,
    object: Cell<usize>,
    depth: Cell<usize>,
}

/// One level of recursion, given back on drop.
pub(super) struct Level<'b>(&'b Budget);

impl Budget {
    pub(crate) fn new() -> Self {
        Self { rule: Cell::new(0), object: Cell::new(0), depth: Cell::new(0) }
    }

    pub(crate) fn start_rule(&self) {
        self.rule.set(0);
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), Fault> {
        self.rule.set(self.rule.get().saturating_add(steps));
        if self.rule.get() > MAX_RULE_STEPS {
            return Err(Fault::unevaluated(format!("the rule takes more than {MAX_RULE_STEPS} steps")));
        }
        self.object.set(self.object.get().saturating_add(steps));
        if self.object.get() > MAX_OBJECT_STEPS {
            return Err(Fault::unevaluated(format!("the object's rules take more than {MAX_OBJECT_STEPS} steps")));
        }
        Ok(())
    }

    /// Pays for text before it is scanned or built.
    pub(super) fn spend_bytes(&self, bytes: usize) -> Result<(), Fault> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Pays for the items of a list or map before it is built.
    pub(super) fn spend_items(&self, items: usize) -> Result<(), Fault> {
        self.spend(items.saturating_mul(STEPS_PER_ITEM))
    }

    /// Pays one step and goes one level down.
    pub(super) fn descend(&self) -> Result<Level<'_>, Fault> {
        self.spend(1)?;
        if self.depth.get() >= MAX_DEPTH {
            return Err(Fault::unevaluated(format!("the rule and its values nest more than {MAX_DEPTH} deep")));
        }
        self.depth.set(self.depth.get() + 1);
        Ok(Level(self))
    }
}

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.depth.set(self.0.depth.get() - 1);
    }
}
