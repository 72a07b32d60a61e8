//! Functions on strings. Positions count code points.

use super::{CallResult, standard};
use crate::cel::value::{Evaluated, Val};
use crate::cel::{Budget, Fault, Pattern};

const OUT_OF_RANGE: Fault = Fault::Runtime("index out of range");

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], budget: &Budget) -> CallResult<'a> {
    let [Val::Str(text), rest @ ..] = args else { return Ok(None) };
    Ok(Some(match (name, rest) {
        ("contains", [Val::Str(part)]) => Val::Bool(text.contains(&**part)),
        ("startsWith", [Val::Str(part)]) => Val::Bool(text.starts_with(&**part)),
        ("endsWith", [Val::Str(part)]) => Val::Bool(text.ends_with(&**part)),
        ("lowerAscii", []) => Val::text(&text.to_ascii_lowercase()),
        ("upperAscii", []) => Val::text(&text.to_ascii_uppercase()),
        ("trim", []) => Val::text(text.trim()),
        ("reverse", []) => Val::text(&text.chars().rev().collect::<String>()),
        ("strings.quote", []) => Val::text(&quote(text)),
        ("charAt", [Val::Int(at)]) => Val::text(&text[offset(text, *at)?..].chars().take(1).collect::<String>()),
        ("substring", [Val::Int(from)]) => Val::text(&text[offset(text, *from)?..]),
        ("substring", [Val::Int(from), Val::Int(to)]) => {
            Val::text(text.get(offset(text, *from)?..offset(text, *to)?).ok_or(OUT_OF_RANGE)?)
        }
        ("indexOf", [Val::Str(part)]) => place(text, text.find(&**part)),
        ("lastIndexOf", [Val::Str(part)]) => place(text, text.rfind(&**part)),
        ("indexOf" | "lastIndexOf", [Val::Str(part), Val::Int(from @ 0..)])
            if from.unsigned_abs() >= text.chars().count() as u64 =>
        {
            Val::Int(if part.is_empty() { *from } else { -1 })
        }
        ("indexOf", [Val::Str(part), Val::Int(from)]) => {
            let from = offset(text, *from)?;
            place(text, text[from..].find(&**part).map(|found| from + found))
        }
        ("lastIndexOf", [Val::Str(part), Val::Int(from)]) => {
            let end = text.floor_char_boundary(offset(text, *from)? + part.len());
            place(text, text[..end].rfind(&**part))
        }
        ("replace", [Val::Str(old), Val::Str(new), most @ ..]) => {
            let count = text.matches(&**old).take(limit(most)?).count();
            budget.spend(count)?;
            budget.spend_bytes(count.saturating_mul(new.len()))?;
            Val::text(&text.replacen(&**old, new, count))
        }
        ("split", [Val::Str(separator), most @ ..]) => split(text, separator, limit(most)?, budget)?,
        ("matches", [Val::Str(pattern)]) => Val::Bool(Pattern::of(pattern, budget)?.is_match(text, budget)?),
        ("find", [Val::Str(pattern)]) => Val::text(&Pattern::of(pattern, budget)?.find(text, 1, budget)?.concat()),
        ("findAll", [Val::Str(pattern), most @ ..]) => {
            texts(Pattern::of(pattern, budget)?.find(text, limit(most)?, budget)?.into_iter(), budget)?
        }
        ("format", [values]) => return format(text, &values.items(budget)?, budget),
        _ => return Ok(None),
    }))
}

/// The byte at which code point `index` starts. The end of the text counts as one.
fn offset(text: &str, index: i64) -> Result<usize, Fault> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    usize::try_from(index).ok().and_then(|index| starts.nth(index)).ok_or(OUT_OF_RANGE)
}

fn place<'a>(text: &str, offset: Option<usize>) -> Val<'a> {
    offset.map_or(Val::Int(-1), |offset| Val::count(text[..offset].chars().count()))
}

/// An optional last argument, where a negative number means no limit.
fn limit(most: &[Val]) -> Result<usize, Fault> {
    match most {
        [] => Ok(usize::MAX),
        [Val::Int(most)] => Ok(usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => Err(Fault::NO_OVERLOAD),
    }
}

fn texts<'a, 't>(parts: impl Iterator<Item = &'t str>, budget: &Budget) -> Evaluated<'a> {
    parts.map(|part| budget.spend_items(2).map(|()| Val::text(part))).collect::<Result<_, _>>().map(Val::list)
}

fn split<'a>(text: &str, separator: &str, most: usize, budget: &Budget) -> Evaluated<'a> {
    if !separator.is_empty() {
        return texts(text.splitn(most, separator), budget);
    }
    // Go yields the letters alone, where Rust adds an empty part at each end.
    texts(text.splitn(most.saturating_add(1), "").filter(|part| !part.is_empty()).take(most), budget)
}

fn quote(text: &str) -> String {
    const ESCAPED: &str = "\x07\x08\x0c\n\r\t\x0b\\\"";
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match ESCAPED.chars().zip("abfnrtv\\\"".chars()).find(|(special, _)| *special == letter) {
            Some((_, code)) => quoted.extend(['\\', code]),
            None => quoted.push(letter),
        }
    }
    quoted + "\""
}

/// Only `%s` and `%d` of plain values: the other clauses differ between versions of the server.
fn format<'a>(template: &str, values: &[Val], budget: &Budget) -> CallResult<'a> {
    let mut result = String::new();
    let (mut letters, mut values) = (template.chars(), values.iter());
    while let Some(letter) = letters.next() {
        match (letter == '%').then(|| letters.next()) {
            None | Some(Some('%')) => result.push(letter),
            Some(Some('s' | 'd')) => {
                let plain = values.next().filter(|value| !matches!(value, Val::Double(_)));
                let Some(spelt) = plain.and_then(standard::spell) else { return Ok(None) };
                budget.spend_bytes(spelt.len())?;
                result.push_str(&spelt);
            }
            Some(_) => return Ok(None),
        }
    }
    Ok(Some(Val::text(&result)))
}
