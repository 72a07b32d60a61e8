//! Quantities and semantic versions, which share their comparing functions.

use std::rc::Rc;

use semver::Version;

use super::CallResult;
use crate::cel::compare::order;
use crate::cel::value::Val;
use crate::cel::{Budget, Fault};
use crate::model::quantity::Quantity;

const NANOS_PER_UNIT: i128 = 1_000_000_000;

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], _: &Budget) -> CallResult<'a> {
    Ok(Some(match (name, args) {
        ("isQuantity", [Val::Str(text)]) => Val::Bool(Quantity::parse(text).is_some()),
        ("quantity", [Val::Str(text)]) => {
            quantity(Quantity::parse(text).ok_or(Fault::Runtime("not a quantity"))?.0, is_spelt_whole(text))?
        }
        ("sign", [Val::Quantity(amount, _)]) => Val::Int(amount.0.signum() as i64),
        ("isInteger", [Val::Quantity(amount, whole)]) => Val::Bool(integer(amount, *whole).is_some()),
        ("asInteger", [Val::Quantity(amount, whole)]) => {
            Val::Int(integer(amount, *whole).ok_or(Fault::Runtime("not an integer"))?)
        }
        ("asApproximateFloat", [Val::Quantity(amount, _)]) => Val::Double(amount.0 as f64 / 1e9),
        ("add" | "sub", [Val::Quantity(amount, whole), other]) => {
            let (nanos, whole) = match other {
                Val::Quantity(other, also) => (other.0, *whole && *also),
                Val::Int(units) => (i128::from(*units) * NANOS_PER_UNIT, *whole),
                _ => return Ok(None),
            };
            quantity(amount.0.saturating_add(if name == "add" { nanos } else { -nanos }), whole)?
        }
        ("isSemver", [Val::Str(text), lenient @ ..]) => Val::Bool(version(text, lenient).is_some()),
        ("semver", [Val::Str(text), lenient @ ..]) => {
            Val::Semver(Rc::new(version(text, lenient).ok_or(Fault::Runtime("not a semantic version"))?))
        }
        ("major", [Val::Semver(version)]) => Val::Int(version.major.cast_signed()),
        ("minor", [Val::Semver(version)]) => Val::Int(version.minor.cast_signed()),
        ("patch", [Val::Semver(version)]) => Val::Int(version.patch.cast_signed()),
        ("isLessThan" | "isGreaterThan" | "compareTo", [a @ (Val::Quantity(..) | Val::Semver(_)), b]) => {
            let found = order(a, b).ok_or(Fault::NO_OVERLOAD)?;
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
fn quantity<'a>(nanos: i128, whole: bool) -> Result<Val<'a>, Fault> {
    if nanos.unsigned_abs() >= i128::MAX.unsigned_abs() {
        return Err(Fault::unevaluated("a quantity is larger than 1e29"));
    }
    Ok(Val::Quantity(Rc::new(Quantity(nanos)), whole))
}

fn integer(amount: &Quantity, whole: bool) -> Option<i64> {
    i64::try_from(amount.0 / NANOS_PER_UNIT).ok().filter(|_| whole)
}

/// Whether `ParseQuantity` keeps the amount as a count of units, without which `AsInt64` gives up: `1.5k` and `50Ti`
/// are integers, but `1.0`, `1000m`, `1.5Gi` and `100Ti` are not.
fn is_spelt_whole(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-', '0']);
    let (number, suffix) = unsigned.split_at(unsigned.find(char::is_alphabetic).unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.len().max(1) + fraction.len();
    let nanos_per_step = Quantity::parse(&format!("1{suffix}")).map_or(0, |step| step.0);
    let Some(tens) = (nanos_per_step / NANOS_PER_UNIT).checked_ilog10().map(|tens| tens as usize) else { return false };
    if suffix.ends_with('i') {
        fraction.is_empty() && digits + tens <= 14
    } else {
        fraction.len() <= tens && digits <= 18
    }
}

/// The lenient form drops a `v` and leading zeros, and fills in a missing minor or patch number.
fn version(text: &str, lenient: &[Val]) -> Option<Version> {
    if !matches!(lenient, [Val::Bool(true)]) {
        return Version::parse(text).ok();
    }
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<_> = core.splitn(3, '.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [major] if suffix.is_empty() => Some(Version::new(major, 0, 0)),
        [major, minor] if suffix.is_empty() => Some(Version::new(major, minor, 0)),
        [major, minor, patch] => Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok(),
        _ => None,
    }
}
