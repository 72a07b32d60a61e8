//! Named formats of strings, for the `format` library and for a schema's `format`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{CallResult, Url, time};
use crate::cel::Budget;
use crate::cel::value::Val;

type Test = fn(&str) -> bool;

const NAMED: [(&str, Test); 13] = [
    ("dns1123Label", is_label),
    ("dns1123Subdomain", is_subdomain),
    ("dns1035Label", is_1035_label),
    ("dns1123LabelPrefix", |text| is_label(&completed(text))),
    ("dns1123SubdomainPrefix", |text| is_subdomain(&completed(text))),
    ("dns1035LabelPrefix", |text| is_1035_label(&completed(text))),
    ("qualifiedName", is_qualified_name),
    ("labelValue", |text| text.is_empty() || is_name(text)),
    ("uri", |text| Url::parse(text).is_some()),
    ("uuid", is_uuid),
    ("byte", is_base64),
    ("date", |text| time::date(text).is_some()),
    ("datetime", |text| time::rfc3339(&text.to_ascii_uppercase()).is_some()),
];

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], _: &Budget) -> CallResult<'a> {
    let format = |name: &str| named(name).map(|(name, _)| Val::Format(name));
    Ok(match (name, args) {
        ("format.named", [Val::Str(name)]) => Some(Val::optional(format(name))),
        ("validate", [Val::Format(name), Val::Str(text)]) => named(name).map(|(name, fits)| {
            Val::optional((!fits(text)).then(|| Val::list(vec![Val::text(&format!("must be a valid {name}"))])))
        }),
        (_, []) => name.strip_prefix("format.").and_then(format),
        _ => None,
    })
}

/// Whether `text` has a schema's `format`. One that is not known here passes, as an unknown one does on the server.
pub(crate) fn fits_format(format: &str, text: &str) -> bool {
    match format.replace('-', "").as_str() {
        "duration" => time::schema_duration(text).is_some(),
        "ipv4" => text.contains('.') && (is_loose_ipv4(text) || text.parse::<Ipv6Addr>().is_ok()),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(ip, bits)| {
            bits.parse().is_ok_and(|bits: u8| bits <= 32 && is_loose_ipv4(ip) || bits <= 128 && fits_format("ipv6", ip))
        }),
        "hostname" => text.len() <= 255 && text.split('.').all(is_host_label),
        "email" => text.rsplit_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty()),
        "mac" => is_mac(text),
        name @ ("uuid3" | "uuid4" | "uuid5") => is_uuid(text) && text.replace('-', "").get(12..13) == name.get(4..),
        name @ ("uri" | "uuid" | "byte" | "date" | "datetime") => named(name).is_none_or(|(_, fits)| fits(text)),
        _ => true,
    }
}

fn named(name: &str) -> Option<(&'static str, Test)> {
    NAMED.into_iter().find(|(known, _)| *known == name)
}

fn is_base64(text: &str) -> bool {
    let digits = text.strip_suffix("==").or_else(|| text.strip_suffix('=')).unwrap_or(text);
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && digits.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/".contains(&b))
}

/// The server also takes the letters and symbols of Unicode.
fn is_host_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && label.chars().all(|c| c.is_ascii_alphanumeric() || !c.is_ascii() || "-$+<=>^`|~".contains(c))
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(mark, width)| {
        text.split(mark).all(|group| group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit()))
            && matches!(text.split(mark).count() * width, 12 | 16 | 40)
    })
}

/// Schemas allow leading zeros.
fn is_loose_ipv4(text: &str) -> bool {
    text.parse::<Ipv4Addr>().is_ok()
        || text.split('.').count() == 4
            && text.split('.').all(|part| !part.starts_with('+') && part.parse::<u8>().is_ok())
}

/// Letters and digits at both ends, with `marks` allowed between them.
fn is_word(text: &str, marks: &[char]) -> bool {
    !text.is_empty()
        && text.trim_matches(marks) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(&c))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && !text.contains(char::is_uppercase) && text.split('.').all(|part| is_word(part, &['-']))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

fn is_1035_label(text: &str) -> bool {
    is_label(text) && text.starts_with(char::is_alphabetic)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, &['-', '_', '.'])
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/').map_or_else(|| is_name(text), |(prefix, name)| is_subdomain(prefix) && is_name(name))
}

/// A prefix may end in a dash, since a suffix will follow.
fn completed(prefix: &str) -> String {
    prefix.strip_suffix('-').filter(|stem| !stem.is_empty()).map_or_else(|| prefix.into(), |stem| format!("{stem}a"))
}

/// Each dash is optional.
fn is_uuid(text: &str) -> bool {
    let after = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, digits| {
        let rest = if digits == 8 { rest } else { rest.strip_prefix('-').unwrap_or(rest) };
        let (group, after) = rest.split_at_checked(digits)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(after)
    });
    after == Some("")
}
