//! Conversions, unary operators, `size` and optionals.

use cel::common::ast::operators as op;

use super::CallResult;
use crate::cel::value::Val;
use crate::cel::{Budget, Fault};

const UNCONVERTIBLE: Fault = Fault::Runtime("type conversion error");

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], budget: &Budget) -> CallResult<'a> {
    Ok(Some(match (name, args) {
        (op::LOGICAL_NOT, [value]) => Val::Bool(!value.truth()?),
        (op::NEGATE, [Val::Int(int)]) => Val::Int(int.checked_neg().ok_or(Fault::OVERFLOW)?),
        (op::NEGATE, [Val::Double(double)]) => Val::Double(-double),
        ("size", [value]) => return Ok(value.size().map(Val::count)),
        ("type", [value]) => Val::Type(value.type_name()),
        ("dyn", [value]) => value.clone(),
        ("bool" | "int" | "uint" | "double" | "string" | "bytes", [value]) => return convert(name, value),
        ("optional.none", []) => Val::Optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Val::optional((!is_zero(value)).then(|| value.clone())),
        ("hasValue", [Val::Optional(content)]) => Val::Bool(content.is_some()),
        ("value", [optional]) => optional.content()?.ok_or(Fault::Runtime("optional.none() dereference"))?,
        ("optional.unwrap" | "unwrapOpt", [list]) => {
            budget.spend_items(list.size().unwrap_or(0))?;
            Val::list(
                list.items(budget)?.iter().filter_map(|item| item.content().transpose()).collect::<Result<_, _>>()?,
            )
        }
        _ => return Ok(None),
    }))
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(double) => *double == 0.0,
        // The server's views of an object's own lists and maps have no notion of zero.
        Val::Array(_) | Val::Object(_) => false,
        _ => value.size() == Some(0),
    }
}

fn convert<'a>(to: &str, value: &Val<'a>) -> CallResult<'a> {
    let converted: Option<Val> = match (to, value) {
        _ if to == value.type_name() => Some(value.clone()),
        ("int", Val::Uint(uint)) => i64::try_from(*uint).ok().map(Val::Int),
        ("int", Val::Double(double)) => (double.abs() < i64::MAX as f64).then_some(Val::Int(*double as i64)),
        ("int", Val::Str(text)) => text.parse().ok().map(Val::Int),
        ("int", Val::Timestamp(time)) => time.as_nanosecond().div_euclid(1_000_000_000).try_into().ok().map(Val::Int),
        ("int", Val::Duration(nanos)) => Some(Val::Int(*nanos)),
        ("uint", Val::Int(int)) => u64::try_from(*int).ok().map(Val::Uint),
        ("uint", Val::Double(double)) => (0.0..u64::MAX as f64).contains(double).then_some(Val::Uint(*double as u64)),
        ("uint", Val::Str(text)) => text.parse().ok().map(Val::Uint),
        ("double", Val::Int(int)) => Some(Val::Double(*int as f64)),
        ("double", Val::Uint(uint)) => Some(Val::Double(*uint as f64)),
        ("double", Val::Str(text)) => text.parse().ok().map(Val::Double),
        ("bytes", Val::Str(text)) => Some(Val::Bytes(text.as_bytes().into())),
        ("bool", Val::Str(text)) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(Val::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(Val::Bool(false)),
            _ => None,
        },
        ("string", Val::Bytes(bytes)) => str::from_utf8(bytes).ok().map(Val::text),
        ("string", _) => return Ok(spell(value).as_deref().map(Val::text)),
        _ => return Ok(None),
    };
    converted.map(Some).ok_or(UNCONVERTIBLE)
}

/// What `string(value)` gives. A timestamp would need the offset that it was written with, which is not kept.
pub(super) fn spell(value: &Val) -> Option<String> {
    Some(match value {
        Val::Str(text) => text.to_string(),
        Val::Bool(truth) => truth.to_string(),
        Val::Int(int) => int.to_string(),
        Val::Uint(uint) => uint.to_string(),
        Val::Double(double) if double.is_finite() => spell_double(*double),

        Val::Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        Val::Ip(address) => address.to_string(),
        Val::Cidr(address, bits) => format!("{address}/{bits}"),
        _ => return None,
    })
}

/// Go's `%g`.
fn spell_double(double: f64) -> String {
    let scientific = format!("{double:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => double.to_string(),
    }
}
