//! CEL's operators on values that are already evaluated.

use std::cmp::Ordering;
use std::rc::Rc;

use cel::common::ast::operators as op;
use jiff::SignedDuration;
use serde_json::Value;

use super::compare::{equal, order, position};
use super::value::{Evaluated, Val};
use super::{Budget, Fault, Typed};

/// `||` if `decisive` is true, else `&&`. A decisive operand absorbs the other's fault. Failing that, an operand
/// that could not be evaluated might have been decisive, so it outranks a runtime error.
pub(super) fn combine(decisive: bool, a: Result<bool, Fault>, b: Result<bool, Fault>) -> Result<bool, Fault> {
    match (a, b) {
        (Ok(truth), _) | (_, Ok(truth)) if truth == decisive => Ok(decisive),
        (Err(fault @ Fault::Unevaluated(_)), _) | (_, Err(fault @ Fault::Unevaluated(_))) => Err(fault),
        (Err(fault), _) | (_, Err(fault)) => Err(fault),
        (Ok(_), Ok(_)) => Ok(!decisive),
    }
}

/// `operand.field`, or `has(operand.field)` if `test`.
pub(super) fn select<'a>(operand: &Val<'a>, field: &str, test: bool, budget: &Budget) -> Evaluated<'a> {
    budget.spend_bytes(field.len())?;
    match operand {
        Val::Object(object) if test => Ok(Val::Bool(object.find(field).is_some())),
        Val::Object(object) => object.find(field).ok_or(Fault::Runtime("no such key"))?.read(budget),
        _ if test => Ok(Val::Bool(look_up(operand, &Val::text(field), budget)?.is_some())),
        _ => index(operand, &Val::text(field), budget),
    }
}

fn index<'a>(operand: &Val<'a>, key: &Val, budget: &Budget) -> Evaluated<'a> {
    let found = look_up(operand, key, budget)?;
    match operand {
        Val::Optional(_) => Ok(Val::optional(found)),
        _ => found.ok_or(Fault::Runtime(if operand.is_list() { "index out of bounds" } else { "no such key" })),
    }
}

fn look_up<'a>(operand: &Val<'a>, key: &Val, budget: &Budget) -> Result<Option<Val<'a>>, Fault> {
    let _level = budget.descend()?;
    let at = |index: Option<usize>| index.map_or(Ok(None), |index| operand.item(index, budget));
    match (operand, key) {
        (Val::Optional(Some(inner)), _) => look_up(inner, key, budget),
        _ if operand.is_map() => operand.find(key, budget),
        (Val::List(..) | Val::Array(_), Val::Int(index)) => at(usize::try_from(*index).ok()),
        (Val::List(..) | Val::Array(_), Val::Uint(index)) => at(usize::try_from(*index).ok()),
        _ if operand.is_list() => Err(Fault::NO_OVERLOAD),
        _ => Ok(None),
    }
}

pub(super) fn binary<'a>(name: &str, a: Val<'a>, b: &Val<'a>, budget: &Budget) -> Evaluated<'a> {
    let ordered = |wanted: fn(Ordering) -> bool| {
        budget.spend_bytes(a.bytes().min(b.bytes()))?;
        order(&a, b).map(|found| Val::Bool(wanted(found))).ok_or(Fault::NO_OVERLOAD)
    };
    match name {
        op::EQUALS => equal(&a, b, budget).map(Val::Bool),
        op::NOT_EQUALS => equal(&a, b, budget).map(|same| Val::Bool(!same)),
        op::LESS => ordered(Ordering::is_lt),
        op::LESS_EQUALS => ordered(Ordering::is_le),
        op::GREATER => ordered(Ordering::is_gt),
        op::GREATER_EQUALS => ordered(Ordering::is_ge),
        op::IN if b.is_map() => b.find(&a, budget).map(|found| Val::Bool(found.is_some())),
        op::IN => position(&b.items(budget)?, &a, budget).map(|found| Val::Bool(found.is_some())),
        op::INDEX => index(&a, b, budget),
        op::OPT_INDEX | op::OPT_SELECT => look_up(&a, b, budget).map(Val::optional),
        op::ADD if a.is_list() => concatenate(a, b, budget),
        _ => arithmetic(name, &a, b, budget),
    }
}

/// Adding to a set unites, and adding to a map list replaces the items whose keys match.
fn concatenate<'a>(a: Val<'a>, b: &Val<'a>, budget: &Budget) -> Evaluated<'a> {
    let unordered = a.unordered();
    let mut shared = if let Val::List(items, _) = a { items } else { a.items(budget)? };
    let copied = if Rc::strong_count(&shared) > 1 { shared.len() } else { 0 };
    budget.spend_items(copied + b.size().unwrap_or(0))?;
    let items = Rc::make_mut(&mut shared);
    for item in b.items(budget)?.iter() {
        let twin = match (unordered, item) {
            (None, _) => None,
            (Some(schema), Val::Object(object)) => {
                let list = Typed { json: &Value::Null, schema };
                let identity = list.identity(object.json);
                budget.spend_items(items.len().saturating_mul(1 + identity.len() / 32))?;
                items.iter().position(|item| matches!(item, Val::Object(item) if list.identity(item.json) == identity))
            }
            (Some(_), _) => position(items, item, budget)?,
        };
        match twin {
            Some(index) => items[index] = item.clone(),
            None => items.push(item.clone()),
        }
    }
    Ok(Val::List(shared, unordered))
}

pub(super) fn arithmetic<'a>(name: &str, a: &Val, b: &Val, budget: &Budget) -> Evaluated<'a> {
    budget.spend_bytes(a.bytes() + b.bytes())?;
    let shift = |time: &jiff::Timestamp, by: SignedDuration| time.checked_add(by).ok().map(Val::Timestamp);
    let result = match (a, name, b) {
        (Val::Int(a), _, Val::Int(b)) => whole(name, (*a).into(), (*b).into())?.try_into().ok().map(Val::Int),
        (Val::Uint(a), _, Val::Uint(b)) => whole(name, (*a).into(), (*b).into())?.try_into().ok().map(Val::Uint),
        (Val::Double(a), op::ADD, Val::Double(b)) => Some(Val::Double(a + b)),
        (Val::Double(a), op::SUBSTRACT, Val::Double(b)) => Some(Val::Double(a - b)),
        (Val::Double(a), op::MULTIPLY, Val::Double(b)) => Some(Val::Double(a * b)),
        (Val::Double(a), op::DIVIDE, Val::Double(b)) => Some(Val::Double(a / b)),
        (Val::Str(a), op::ADD, Val::Str(b)) => Some(Val::text(&[&**a, b].concat())),
        (Val::Bytes(a), op::ADD, Val::Bytes(b)) => Some(Val::Bytes([&**a, b].concat().into())),
        (Val::Duration(a), op::ADD, Val::Duration(b)) => a.checked_add(*b).map(Val::Duration),
        (Val::Duration(a), op::SUBSTRACT, Val::Duration(b)) => a.checked_sub(*b).map(Val::Duration),
        (Val::Timestamp(time), op::ADD, Val::Duration(by)) | (Val::Duration(by), op::ADD, Val::Timestamp(time)) => {
            shift(time, SignedDuration::from_nanos(*by))
        }
        (Val::Timestamp(time), op::SUBSTRACT, Val::Duration(by)) => shift(time, -SignedDuration::from_nanos(*by)),
        (Val::Timestamp(a), op::SUBSTRACT, Val::Timestamp(b)) => {
            (a.as_nanosecond() - b.as_nanosecond()).try_into().ok().map(Val::Duration)
        }
        _ => return Err(Fault::NO_OVERLOAD),
    };
    result.ok_or(Fault::OVERFLOW)
}

fn whole(name: &str, a: i128, b: i128) -> Result<i128, Fault> {
    match name {
        op::ADD => Ok(a + b),
        op::SUBSTRACT => Ok(a - b),
        op::MULTIPLY => a.checked_mul(b).ok_or(Fault::OVERFLOW),
        op::DIVIDE => a.checked_div(b).ok_or(Fault::Runtime("division by zero")),
        op::MODULO => a.checked_rem(b).ok_or(Fault::Runtime("modulus by zero")),
        _ => Err(Fault::NO_OVERLOAD),
    }
}
