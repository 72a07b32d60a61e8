//! Walks a parsed expression.

use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, SelectExpr, operators as op};

use super::value::{Evaluated, Val};
use super::{Budget, Fault, library, macros, operators};
use crate::model::redact::{WITHHELD, is_withheld};

/// The functions that do not look into their arguments.
const PASS_ON: [&str; 5] = ["dyn", "type", "of", "or", "orValue"];

const TYPES: [&str; 13] = [
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "null_type",
    "optional_type",
    "google.protobuf.Timestamp",
    "google.protobuf.Duration",
];

/// The variables in reach, innermost last. One may hold a fault, which counts only if it is read.
pub(super) struct Bindings<'a> {
    variables: Vec<(&'a str, Evaluated<'a>)>,
    pub(super) budget: &'a Budget,
}

impl<'a> Bindings<'a> {
    pub(super) fn new(budget: &'a Budget) -> Self {
        Self { variables: Vec::new(), budget }
    }

    pub(super) fn bind(&mut self, name: &'a str, value: Evaluated<'a>) {
        self.variables.push((name, value));
    }

    /// Runs `body` with one more variable.
    pub(super) fn with<T>(&mut self, name: &'a str, value: Evaluated<'a>, body: impl FnOnce(&mut Self) -> T) -> T {
        self.bind(name, value);
        let result = body(self);
        self.variables.pop();
        result
    }

    pub(super) fn test(&mut self, expr: &'a IdedExpr) -> Result<bool, Fault> {
        self.eval(expr)?.truth()
    }

    pub(super) fn eval(&mut self, expr: &'a IdedExpr) -> Evaluated<'a> {
        let _level = self.budget.descend()?;
        match &expr.expr {
            Expr::Literal(value) => literal(value, self.budget),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Comprehension(fold) => macros::fold(self, fold),
            Expr::Struct(_) | Expr::Unspecified => Err(Fault::unevaluated("holdfast lacks message literals")),
        }
    }

    fn slot(&mut self, name: &str) -> Option<&mut Evaluated<'a>> {
        self.variables.iter_mut().rev().find(|(variable, _)| *variable == name).map(|(_, value)| value)
    }

    fn variable(&mut self, name: &str) -> Evaluated<'a> {
        if let Some(value) = self.slot(name) {
            return value.clone();
        }
        let known = TYPES.into_iter().find(|known| *known == name);
        known.map(Val::Type).ok_or_else(|| Fault::unevaluated(format!("holdfast does not know the name {name}")))
    }

    /// The dotted name that `expr` spells, unless it starts at a variable.
    pub(super) fn namespace(&mut self, expr: &IdedExpr) -> Option<String> {
        match &expr.expr {
            Expr::Ident(name) => self.slot(name).is_none().then(|| name.clone()),
            Expr::Select(select) => Some(format!("{}.{}", self.namespace(&select.operand)?, select.field)),
            _ => None,
        }
    }

    fn select(&mut self, select: &'a SelectExpr) -> Evaluated<'a> {
        if let Some(namespace) = self.namespace(&select.operand) {
            return self.variable(&format!("{namespace}.{}", select.field));
        }
        let operand = self.eval(&select.operand)?;
        operators::select(&operand, &select.field, select.test, self.budget)
    }

    fn list(&mut self, list: &'a ListExpr) -> Evaluated<'a> {
        self.budget.spend_items(list.elements.len())?;
        let mut items = Vec::with_capacity(list.elements.len());
        for (index, element) in list.elements.iter().enumerate() {
            let item = self.eval(element)?;
            items.extend(if list.optional_indices.binary_search(&index).is_ok() {
                item.content()?
            } else {
                Some(item)
            });
        }
        Ok(Val::list(items))
    }

    fn map(&mut self, map: &'a MapExpr) -> Evaluated<'a> {
        self.budget.spend_items(2 * map.entries.len())?;
        let mut entries = Vec::with_capacity(map.entries.len());
        // Backwards, because the last of two equal keys wins and a look-up takes the first.
        for entry in map.entries.iter().rev() {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(Fault::NO_OVERLOAD) };
            let (key, value) = (self.eval(&entry.key)?, self.eval(&entry.value)?);
            entries.extend(if entry.optional { value.content()? } else { Some(value) }.map(|value| (key, value)));
        }
        Ok(Val::Map(Rc::new(entries)))
    }

    fn call(&mut self, call: &'a CallExpr) -> Evaluated<'a> {
        match (call.func_name.as_str(), call.args.as_slice()) {
            (op::LOGICAL_AND, [a, b]) => self.logic(false, a, b),
            (op::LOGICAL_OR, [a, b]) => self.logic(true, a, b),
            (op::CONDITIONAL, [test, then, otherwise]) => {
                let branch = if self.test(test)? { then } else { otherwise };
                self.eval(branch)
            }
            (op::NOT_STRICTLY_FALSE, [a]) => Ok(Val::Bool(self.test(a).unwrap_or(true))),
            (name, [a, b]) if call.target.is_none() && name.starts_with(['_', '@']) => self.binary(name, a, b),
            _ => macros::call(self, call).unwrap_or_else(|| self.function(call)),
        }
    }

    fn logic(&mut self, decisive: bool, a: &'a IdedExpr, b: &'a IdedExpr) -> Evaluated<'a> {
        let first = self.test(a);
        if first == Ok(decisive) {
            return Ok(Val::Bool(decisive));
        }
        operators::combine(decisive, first, self.test(b)).map(Val::Bool)
    }

    fn binary(&mut self, name: &str, a: &'a IdedExpr, b: &'a IdedExpr) -> Evaluated<'a> {
        let left = match &a.expr {
            // A macro's accumulator is read once a turn. Moving it lets `map` and `filter` append in place.
            Expr::Ident(accumulator) if accumulator.starts_with('@') => {
                self.slot(accumulator).map_or(Ok(Val::Null), |slot| std::mem::replace(slot, Ok(Val::Null)))?
            }
            _ => self.eval(a)?,
        };
        let right = self.eval(b)?;
        if ![op::EQUALS, op::NOT_EQUALS, op::IN].contains(&name) {
            [&left, &right].into_iter().try_for_each(|operand| self.readable(operand, false))?;
        }
        // A digest tells whether it equals another text, but the bare marker does not.
        if [&left, &right].into_iter().any(|operand| matches!(operand, Val::Str(text) if &**text == WITHHELD)) {
            return Err(Fault::unevaluated("it reads a value that the snapshot withholds"));
        }
        operators::binary(name, left, &right, self.budget)
    }

    fn function(&mut self, call: &'a CallExpr) -> Evaluated<'a> {
        let target = call.target.as_deref();
        let namespace = target.and_then(|target| self.namespace(target));
        let mut args = Vec::with_capacity(call.args.len() + 1);
        for arg in target.filter(|_| namespace.is_none()).into_iter().chain(&call.args) {
            args.push(self.eval(arg)?);
        }
        if !PASS_ON.contains(&call.func_name.as_str()) {
            args.iter().try_for_each(|arg| self.readable(arg, call.func_name != "size"))?;
        }
        match namespace {
            Some(namespace) => library::call(&format!("{namespace}.{}", call.func_name), &args, self.budget),
            None => library::call(&call.func_name, &args, self.budget),
        }
    }

    /// A snapshot's digest of a string tells only whether it equals another.
    fn readable(&self, value: &Val, with_items: bool) -> Result<(), Fault> {
        let is_digest = |value: &Val| matches!(value, Val::Str(text) if is_withheld(text));
        let withheld = match value {
            Val::List(items, _) if with_items => {
                self.budget.spend(items.len()).map(|()| items.iter().any(is_digest))?
            }
            Val::Array(list) if with_items => {
                let items = list.json.as_array().map_or(&[][..], Vec::as_slice);
                self.budget.spend(items.len())?;
                items.iter().any(|item| item.as_str().is_some_and(is_withheld))
            }
            _ => is_digest(value),
        };
        if withheld { Err(Fault::unevaluated("it reads a value that the snapshot withholds")) } else { Ok(()) }
    }
}

fn literal<'a>(literal: &LiteralValue, budget: &Budget) -> Evaluated<'a> {
    let value = match literal {
        LiteralValue::Null => Val::Null,
        LiteralValue::Boolean(truth) => Val::Bool(*truth.inner()),
        LiteralValue::Int(int) => Val::Int(*int.inner()),
        LiteralValue::UInt(uint) => Val::Uint(*uint.inner()),
        LiteralValue::Double(double) => Val::Double(*double.inner()),
        LiteralValue::String(text) => Val::text(text.inner()),
        LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
    };
    budget.spend_bytes(value.bytes()).map(|()| value)
}
