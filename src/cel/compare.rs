//! Equality and order of values.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::value::Val;
use super::{Budget, Fault, Typed};

/// Whether `self == oldSelf` holds of two nodes. It does not if that cannot be told.
pub(crate) fn same(new: Typed, old: Typed, budget: &Budget) -> bool {
    new.json == old.json || equal_nodes(new, old, budget).unwrap_or(false)
}

pub(super) fn equal(a: &Val, b: &Val, budget: &Budget) -> Result<bool, Fault> {
    let _level = budget.descend()?;
    budget.spend_bytes(a.bytes().min(b.bytes()))?;
    match (a, b) {
        (Val::Object(a), Val::Object(b)) => equal_objects(*a, *b, budget),
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => equal(a, b, budget),
        (Val::Url(a), Val::Url(b)) => Ok(a == b),
        _ if a.is_list() && b.is_list() => Ok(a.size() == b.size() && equal_lists(a, b, budget)?),
        _ if a.is_map() && b.is_map() => Ok(a.size() == b.size() && equal_maps(a, b, budget)?),
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => Ok(true),
        (Val::Type(a), Val::Type(b)) | (Val::Format(a), Val::Format(b)) => Ok(a == b),
        (Val::Ip(a), Val::Ip(b)) => Ok(a == b),
        (Val::Cidr(a, a_bits), Val::Cidr(b, b_bits)) => Ok(a == b && a_bits == b_bits),
        _ => Ok(order(a, b) == Some(Ordering::Equal)),
    }
}

pub(super) fn equal_nodes(a: Typed, b: Typed, budget: &Budget) -> Result<bool, Fault> {
    match (a.plain_text(), b.plain_text()) {
        (Some(a), Some(b)) => budget.spend(1).and(budget.spend_bytes(a.len())).map(|()| a == b),
        _ => equal(&a.read(budget)?, &b.read(budget)?, budget),
    }
}

/// Mirrors `unstructuredMap.Equal`. A field that rules cannot see counts towards the size, but is compared only if
/// both sides have it, so renaming a preserved field goes unnoticed.
fn equal_objects(a: Typed, b: Typed, budget: &Budget) -> Result<bool, Fault> {
    if Val::Object(a).size() != Val::Object(b).size() {
        return Ok(false);
    }
    let has_fixed_fields = a.schema["type"] == "object" && !a.schema["additionalProperties"].is_object();
    for (key, field) in a.fields() {
        budget.spend_bytes(key.len())?;
        let alike = match b.field(key) {
            Some(other) => equal_nodes(field, other, budget)?,
            None => has_fixed_fields && (field.json.is_null() || field.declared_type().is_none()),
        };
        if !alike {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_maps(a: &Val, b: &Val, budget: &Budget) -> Result<bool, Fault> {
    for key in a.keys(budget)? {
        match (a.find(&key, budget)?, b.find(&key, budget)?) {
            (Some(a), Some(b)) if equal(&a, &b, budget)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// As on the server, the left operand alone decides whether order counts.
fn equal_lists(a: &Val, b: &Val, budget: &Budget) -> Result<bool, Fault> {
    if let (Val::Array(a), Val::Array(b)) = (a, b)
        && a.is_unordered()
    {
        return paired(*a, *b, budget);
    }
    let (left, right) = (a.items(budget)?, b.items(budget)?);
    for (own, other) in left.iter().zip(right.iter()) {
        if !(equal(own, other, budget)? || a.unordered().is_some() && position(&left, other, budget)?.is_some()) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Pairs items by their keys, or in a set by their spelling: there `1h` is not `60m`.
fn paired(a: Typed, b: Typed, budget: &Budget) -> Result<bool, Fault> {
    let identity = |item: Typed| {
        let identity = a.identity(item.json);
        budget.spend_items(1).and(budget.spend_bytes(identity.len())).map(|()| identity)
    };
    let own: HashMap<String, Typed> =
        a.items().map(|item| Ok((identity(item)?, item))).collect::<Result<_, Fault>>()?;
    for item in b.items() {
        match own.get(&identity(item)?) {
            Some(own) if equal_nodes(*own, item, budget)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Where `wanted` first is among `items`.
pub(super) fn position(items: &[Val], wanted: &Val, budget: &Budget) -> Result<Option<usize>, Fault> {
    for (index, item) in items.iter().enumerate() {
        if equal(item, wanted, budget)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Numbers compare across their types; other values only within theirs.
pub(super) fn order(a: &Val, b: &Val) -> Option<Ordering> {
    let whole = |value: &Val| match value {
        Val::Int(int) => Some(i128::from(*int)),
        Val::Uint(uint) => Some(i128::from(*uint)),
        _ => None,
    };
    match (a, b) {
        (Val::Bool(a), Val::Bool(b)) => Some(a.cmp(b)),
        (Val::Str(a), Val::Str(b)) => Some(a.cmp(b)),
        (Val::Bytes(a), Val::Bytes(b)) => Some(a.cmp(b)),
        (Val::Timestamp(a), Val::Timestamp(b)) => Some(a.cmp(b)),
        (Val::Duration(a), Val::Duration(b)) => Some(a.cmp(b)),
        (Val::Quantity(a, _), Val::Quantity(b, _)) => Some(a.cmp(b)),
        (Val::Semver(a), Val::Semver(b)) => Some(a.cmp_precedence(b)),
        (Val::Double(a), Val::Double(b)) => a.partial_cmp(b),
        (Val::Double(a), _) => a.partial_cmp(&(whole(b)? as f64)),
        (_, Val::Double(b)) => (whole(a)? as f64).partial_cmp(b),
        _ => Some(whole(a)?.cmp(&whole(b)?)),
    }
}
