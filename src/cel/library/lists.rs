//! Functions on lists, and on lists as sets.

use std::cmp::Ordering;

use cel::common::ast::operators as op;

use super::CallResult;
use crate::cel::compare::{order, position};
use crate::cel::operators::arithmetic;
use crate::cel::value::{Evaluated, Val};
use crate::cel::{Budget, Fault};

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], budget: &Budget) -> CallResult<'a> {
    let (items, rest) = match (name, args) {
        ("lists.range", [Val::Int(end)]) => {
            budget.spend_items(usize::try_from(*end.max(&0)).unwrap_or(usize::MAX))?;
            return Ok(Some(Val::list((0..*end).map(Val::Int).collect())));
        }
        (_, [list, rest @ ..]) if list.is_list() => (list.items(budget)?, rest),
        ("includes", [one, _]) => (std::rc::Rc::new(vec![one.clone()]), &args[1..]),
        _ => return Ok(None),
    };
    let built = |items: Vec<Val<'a>>| budget.spend_items(items.len()).map(|()| Val::list(items));
    Ok(Some(match (name, rest) {
        ("first", []) => Val::optional(items.first().cloned()),
        ("last", []) => Val::optional(items.last().cloned()),
        ("indexOf", [wanted]) => position(&items, wanted, budget)?.map_or(Val::Int(-1), Val::count),
        ("includes", [wanted]) => Val::Bool(position(&items, wanted, budget)?.is_some()),
        ("lastIndexOf", [wanted]) => {
            let reversed: Vec<_> = items.iter().rev().cloned().collect();
            position(&reversed, wanted, budget)?.map_or(Val::Int(-1), |back| Val::count(items.len() - 1 - back))
        }
        ("isSorted", []) => {
            let mut pairs = items.iter().zip(items.iter().skip(1));
            Val::Bool(pairs.try_fold(true, |so_far, (a, b)| compare(a, b, budget).map(|by| so_far && by.is_le()))?)
        }
        ("min", []) => extreme(&items, Ordering::Less, budget)?,
        ("max", []) => extreme(&items, Ordering::Greater, budget)?,
        ("sum", []) => match items.split_first() {
            Some((first, rest)) => {
                rest.iter().try_fold(first.clone(), |sum, x| arithmetic(op::ADD, &sum, x, budget))?
            }
            None => Val::Int(0),
        },
        ("sort", []) => sorted(&items, &items, budget)?,
        ("reverse", []) => built(items.iter().rev().cloned().collect())?,
        ("distinct", []) => built(distinct(&items, budget)?)?,
        ("slice", [Val::Int(from), Val::Int(to)]) => {
            let range = usize::try_from(*from).ok().zip(usize::try_from(*to).ok());
            built(range.and_then(|(from, to)| items.get(from..to)).ok_or(Fault::Runtime("slice out of range"))?.into())?
        }
        ("flatten", []) => Val::list(flatten(&items, 1, budget)?),
        ("flatten", [Val::Int(..0)]) => return Err(Fault::Runtime("level must be non-negative")),
        ("flatten", [Val::Int(levels)]) => Val::list(flatten(&items, *levels, budget)?),
        ("join", []) => join(&items, "", budget)?,
        ("join", [Val::Str(separator)]) => join(&items, separator, budget)?,
        ("sets.contains", [other]) => Val::Bool(!any_has(&other.items(budget)?, &items, false, budget)?),
        ("sets.intersects", [other]) => Val::Bool(any_has(&other.items(budget)?, &items, true, budget)?),
        ("sets.equivalent", [other]) => {
            let other = other.items(budget)?;
            Val::Bool(!any_has(&other, &items, false, budget)? && !any_has(&items, &other, false, budget)?)
        }
        _ => return Ok(None),
    }))
}

fn compare(a: &Val, b: &Val, budget: &Budget) -> Result<Ordering, Fault> {
    budget.spend_bytes(a.bytes())?;
    order(a, b).ok_or(Fault::NO_OVERLOAD)
}

fn extreme<'a>(items: &[Val<'a>], wanted: Ordering, budget: &Budget) -> Evaluated<'a> {
    let first = items.first().ok_or(Fault::Runtime("an empty list has no least or greatest item"))?;
    items.iter().try_fold(first, |best, x| Ok(if compare(x, best, budget)? == wanted { x } else { best })).cloned()
}

/// `items` in the order of their `keys`.
pub(in crate::cel) fn sorted<'a>(items: &[Val<'a>], keys: &[Val], budget: &Budget) -> Evaluated<'a> {
    let rounds = keys.len().max(1).ilog2() as usize + 1;
    for key in keys {
        // Sorting may panic unless the order is total, which mixed types and NaN would break.
        if key.type_name() != keys[0].type_name() || order(key, key).is_none() {
            return Err(Fault::NO_OVERLOAD);
        }
        budget.spend_items(1)?;
        budget.spend(rounds)?;
        budget.spend_bytes(key.bytes().saturating_mul(rounds))?;
    }
    let mut pairs: Vec<_> = keys.iter().zip(items).collect();
    pairs.sort_by(|(a, _), (b, _)| order(a, b).unwrap_or(Ordering::Equal));
    Ok(Val::list(pairs.into_iter().map(|(_, item)| item.clone()).collect()))
}

fn distinct<'a>(items: &[Val<'a>], budget: &Budget) -> Result<Vec<Val<'a>>, Fault> {
    let mut kept = Vec::new();
    for item in items {
        if position(&kept, item, budget)?.is_none() {
            kept.push(item.clone());
        }
    }
    Ok(kept)
}

fn flatten<'a>(items: &[Val<'a>], levels: i64, budget: &Budget) -> Result<Vec<Val<'a>>, Fault> {
    let _level = budget.descend()?;
    budget.spend_items(items.len())?;
    let mut flat = Vec::new();
    for item in items {
        if levels > 0 && item.is_list() {
            flat.extend(flatten(&item.items(budget)?, levels - 1, budget)?);
        } else {
            flat.push(item.clone());
        }
    }
    Ok(flat)
}

fn join<'a>(items: &[Val], separator: &str, budget: &Budget) -> Evaluated<'a> {
    let mut parts: Vec<&str> = Vec::new();
    for item in items {
        let Val::Str(part) = item else { return Err(Fault::NO_OVERLOAD) };
        budget.spend_bytes(part.len() + separator.len())?;
        parts.push(part);
    }
    Ok(Val::text(&parts.join(separator)))
}

/// Whether any of `items` has this `membership` of `set`.
fn any_has(items: &[Val], set: &[Val], membership: bool, budget: &Budget) -> Result<bool, Fault> {
    for item in items {
        if position(set, item, budget)?.is_some() == membership {
            return Ok(true);
        }
    }
    Ok(false)
}
