//! Quantities and semantic versions, which share their comparing functions.

use std::cmp::Ordering;
use std::rc::Rc;

use semver::Version;

use super::Answer;
use crate::quantity::Quantity;
use crate::rules::cel::compare::order;
use crate::rules::cel::value::Val;
use crate::rules::cel::{Budget, Fault};

const NANOS_PER_UNIT: i128 = 1_000_000_000;

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], _: &Budget) -> Answer<'a> {
    Ok(Some(match (name, args) {
        ("isQuantity", [Val::Str(text)]) => Val::Bool(Quantity::parse(text).is_some()),
        ("quantity", [Val::Str(text)]) => quantity(Quantity::parse(text).ok_or(Fault::Runtime("not a quantity"))?.0)?,
        ("sign", [Val::Quantity(amount)]) => Val::Int(amount.0.signum() as i64),
        ("isInteger", [Val::Quantity(amount)]) => Val::Bool(integer(amount).is_some()),
        ("asInteger", [Val::Quantity(amount)]) => Val::Int(integer(amount).ok_or(Fault::Runtime("not an integer"))?),
        ("asApproximateFloat", [Val::Quantity(amount)]) => Val::Double(amount.0 as f64 / 1e9),
        ("add" | "sub", [Val::Quantity(amount), other]) => {
            let nanos: i128 = match other {
                Val::Quantity(other) => other.0,
                Val::Int(units) => i128::from(*units) * NANOS_PER_UNIT,
                _ => return Ok(None),
            };
            quantity(if name == "add" { amount.0.saturating_add(nanos) } else { amount.0.saturating_sub(nanos) })?
        }
        ("isSemver", [Val::Str(text), lenient @ ..]) => Val::Bool(version(text, lenient).is_some()),
        ("semver", [Val::Str(text), lenient @ ..]) => {
            Val::Semver(Rc::new(version(text, lenient).ok_or(Fault::Runtime("not a semantic version"))?))
        }
        ("major", [Val::Semver(version)]) => Val::Int(version.major.cast_signed()),
        ("minor", [Val::Semver(version)]) => Val::Int(version.minor.cast_signed()),
        ("patch", [Val::Semver(version)]) => Val::Int(version.patch.cast_signed()),
        ("isLessThan" | "isGreaterThan" | "compareTo", [a @ (Val::Quantity(_) | Val::Semver(_)), b]) => {
            let found: Ordering = order(a, b).ok_or(Fault::NO_OVERLOAD)?;
            match name {
                "isLessThan" => Val::Bool(found.is_lt()),
                "isGreaterThan" => Val::Bool(found.is_gt()),
                _ => Val::Int(found as i64),
            }
        }
        _ => return Ok(None),
    }))
}

/// The server's arithmetic has no bound, so an amount that saturated ours must not be compared.
fn quantity<'a>(nanos: i128) -> Result<Val<'a>, Fault> {
    if nanos.unsigned_abs() >= i128::MAX.unsigned_abs() {
        return Err(Fault::unevaluated("a quantity is larger than 1e29"));
    }
    Ok(Val::Quantity(Rc::new(Quantity(nanos))))
}

fn integer(amount: &Quantity) -> Option<i64> {
    i64::try_from(amount.0 / NANOS_PER_UNIT).ok().filter(|_| amount.0 % NANOS_PER_UNIT == 0)
}

/// The lenient form drops a `v` and leading zeros, and fills in a missing minor or patch number.
fn version(text: &str, lenient: &[Val]) -> Option<Version> {
    if !matches!(lenient, [Val::Bool(true)]) {
        return Version::parse(text).ok();
    }
    let text: &str = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = core.splitn(3, '.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [major] if suffix.is_empty() => Some(Version::new(major, 0, 0)),
        [major, minor] if suffix.is_empty() => Some(Version::new(major, minor, 0)),
        [major, minor, patch] => Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok(),
        _ => None,
    }
}
