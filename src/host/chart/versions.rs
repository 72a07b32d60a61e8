//! The version that a chart may have next, and the one that a break needs.

use semver::Version;
use serde_json::Value;

use crate::model::object::text;

/// A `Chart.yaml` as the next release that claims to break nothing might have it.
pub(super) fn next(metadata: &Value) -> Value {
    let mut next = metadata.clone();
    for key in ["version", "appVersion"] {
        match &metadata[key] {
            Value::Null => {}
            Value::String(version) => next[key] = following(version).into(),
            number => next[key] = following(&number.to_string()).into(),
        }
    }
    next
}

/// Raises the last number of `1.2.3`. It leaves the first alone, which can tell a database's format, and any suffix.
fn following(version: &str) -> String {
    let Some(start) = version.find(|first: char| first.is_ascii_digit()) else { return version.to_owned() };
    let is_suffix = |next: char| !next.is_ascii_digit() && next != '.';
    let (numbers, suffix) = version.split_at(version[start..].find(is_suffix).map_or(version.len(), |end| start + end));
    match numbers.rsplit_once('.').and_then(|(stem, last)| Some((stem, last.parse::<u64>().ok()?.checked_add(1)?))) {
        Some((stem, last)) => format!("{stem}.{last}{suffix}"),
        None => format!("{numbers}.1{suffix}"),
    }
}

/// The version that a break after `last` needs, unless `chart` has one that is at least that.
pub(super) fn lacking_for_break(last: &Value, chart: &Value) -> Option<String> {
    let Some(last) = parse(last) else { return Some("a major version".to_owned()) };
    let needed = if last.major == 0 { Version::new(0, last.minor + 1, 0) } else { Version::new(last.major + 1, 0, 0) };
    // A prerelease promises nothing, so what follows it may break it.
    let is_declared = parse(chart).is_some_and(|own| {
        Version::new(own.major, own.minor, own.patch) >= needed || (!last.pre.is_empty() && own > last)
    });
    (!is_declared).then(|| needed.to_string())
}

/// Helm takes `v1.2` for 1.2.0.
fn parse(metadata: &Value) -> Option<Version> {
    let number = metadata["version"].as_number().map(ToString::to_string);
    let stated = number.as_deref().unwrap_or(text(metadata, "/version")).trim_start_matches('v');
    ["", ".0", ".0.0"].iter().find_map(|rest| format!("{stated}{rest}").parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_next_version_keeps_its_major_and_its_suffix() {
        let cases = [("1.2.9", "1.2.10"), ("v16.4-alpine3.1", "v16.5-alpine3.1"), ("16", "16.1"), ("latest", "latest")];
        for (version, expected) in cases {
            assert_eq!(following(version), expected);
        }
    }

    #[test]
    fn a_break_needs_a_major_version_or_below_one_a_minor() {
        let cases = [
            ("1.4.2", "1.5.0", Some("2.0.0")),
            ("1.4.2", "2.0.0-rc.1", None),
            ("0.4.2", "0.4.3", Some("0.5.0")),
            ("v0.4", "0.5.0", None),
            ("2.0.0-rc.1", "2.0.0-rc.2", None),
        ];
        for (last, own, expected) in cases {
            assert_eq!(lacking_for_break(&json!({"version": last}), &json!({"version": own})).as_deref(), expected);
        }
    }
}
