//! Timestamps and durations, as CEL and as a schema's formats write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::CallResult;
use crate::cel::value::Val;
use crate::cel::{Budget, Fault};

const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// Go's spellings of each unit, the others of `strfmt.ParseDuration` (the last as a prefix), and its nanoseconds.
const UNITS: [(&[&str], &[&str], i64); 8] = [
    (&["ns"], &["ns", "nano"], 1),
    (&["us", "µs", "μs"], &["us", "µs", "micro"], 1_000),
    (&["ms"], &["ms", "milli"], 1_000_000),
    (&["s"], &["s", "sec"], SECOND),
    (&["m"], &["m", "min"], MINUTE),
    (&["h"], &["h", "hr", "hour"], HOUR),
    (&[], &["d", "day"], 24 * HOUR),
    (&[], &["w", "wk", "week"], 7 * 24 * HOUR),
];

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], _: &Budget) -> CallResult<'a> {
    Ok(Some(match (name, args) {
        ("duration", [same @ Val::Duration(_)]) | ("timestamp", [same @ Val::Timestamp(_)]) => same.clone(),
        ("duration", [Val::Str(text)]) => Val::Duration(duration(text).ok_or(Fault::Runtime("not a duration"))?),
        ("timestamp", [Val::Str(text)]) => Val::Timestamp(rfc3339(text).ok_or(Fault::Runtime("not a timestamp"))?),
        ("timestamp", [Val::Int(unix)]) => Val::Timestamp(Timestamp::from_second(*unix).map_err(|_| Fault::OVERFLOW)?),
        ("getHours", [Val::Duration(nanos)]) => Val::Int(nanos / HOUR),
        ("getMinutes", [Val::Duration(nanos)]) => Val::Int(nanos / MINUTE),
        ("getSeconds", [Val::Duration(nanos)]) => Val::Int(nanos / SECOND),
        ("getMilliseconds", [Val::Duration(nanos)]) => Val::Int(nanos / 1_000_000),
        (_, [Val::Timestamp(time)]) => return Ok(part(name, Offset::UTC.to_datetime(*time))),
        (_, [Val::Timestamp(time), Val::Str(zone)]) => {
            let offset = offset(zone).ok_or_else(|| Fault::unevaluated("holdfast lacks named time zones"))?;
            return Ok(part(name, offset.to_datetime(*time)));
        }
        _ => return Ok(None),
    }))
}

fn part<'a>(name: &str, time: DateTime) -> Option<Val<'a>> {
    let part = match name {
        "getFullYear" => time.year(),
        "getMonth" => i16::from(time.month()) - 1,
        "getDayOfYear" => time.day_of_year() - 1,
        "getDayOfMonth" => i16::from(time.day()) - 1,
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond(),
        _ => return None,
    };
    Some(Val::Int(part.into()))
}

fn offset(zone: &str) -> Option<Offset> {
    if zone == "UTC" {
        return Some(Offset::UTC);
    }
    let (hours, minutes) = zone.split_once(':')?;
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(if zone.starts_with('-') { -60 * minutes } else { 60 * minutes }).ok()
}

/// jiff reads more of ISO 8601 than Go does, so the shape is checked first.
pub(in crate::cel) fn rfc3339(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    let zoned = matches!(bytes, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    (zoned && bytes.get(10) == Some(&b'T') && bytes.get(16) == Some(&b':')).then(|| text.parse().ok())?
}

pub(in crate::cel) fn date(text: &str) -> Option<Timestamp> {
    rfc3339(&format!("{text}T00:00:00Z"))
}

/// Mirrors Go's `time.ParseDuration`.
fn duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: i128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, after) = after.split_at(after.find(numeric).unwrap_or(after.len()));
        let nanos = UNITS.iter().find(|(names, ..)| names.contains(&unit))?.2;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let whole: i64 = format!("0{whole}").parse().ok()?;
        let fraction: f64 = format!("0.{fraction}").parse().ok()?;
        total = total.checked_add(i128::from(whole) * i128::from(nanos) + (fraction * nanos as f64).round() as i128)?;
        if after.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
        rest = after;
    }
}

/// Mirrors `strfmt.ParseDuration`, which also picks `3 days` or `1w` out of any text.
pub(in crate::cel) fn schema_duration(text: &str) -> Option<i64> {
    if let Some(nanos) = duration(text) {
        return Some(nanos);
    }
    let mut total: Option<i64> = None;
    let mut rest = text;
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        rest = &rest[start..];
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        rest = after.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphabetic() && c != 'µ').unwrap_or(rest.len());
        let unit = rest[..end].to_lowercase();
        for (_, names, nanos) in UNITS {
            if names.contains(&unit.as_str()) || names.last().is_some_and(|prefix| unit.starts_with(prefix)) {
                total = Some(total.unwrap_or(0).wrapping_add(number.parse::<i64>().ok()?.wrapping_mul(nanos)));
            }
        }
    }
    total
}
