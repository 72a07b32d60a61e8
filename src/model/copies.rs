//! Finds known values in other text, in a time that does not grow with their number.

use std::collections::BTreeSet;
use std::ops::Bound;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::free_text::{scalars, spelling};
use super::path::FieldPath;

/// A shorter value counts only as a whole, since any text may happen to hold it.
pub(crate) const MIN_SUBSTRING: usize = 6;

/// Values to look for.
#[derive(Default)]
pub(super) struct Copies(BTreeSet<String>);

impl Copies {
    /// The values of these Secrets.
    pub(super) fn of_secrets<'a>(secrets: impl Iterator<Item = &'a Value>) -> Self {
        let mut copies = Self::default();
        let maps = secrets.flat_map(|secret| [&secret["data"], &secret["stringData"]]);
        for value in maps.filter_map(Value::as_object).flat_map(|map| map.values()).filter(|value| !value.is_null()) {
            let value = spelling(value);
            for text in decoded(&value).into_iter().chain([value]) {
                copies.add(&text);
                copies.0.extend(Some(skeleton(&text)).filter(|skeleton| skeleton.len() >= MIN_SUBSTRING));
                // A registry's credentials are JSON.
                scalars(&FieldPath::default(), &serde_json::from_str(&text).unwrap_or_default(), &mut |path, inner| {
                    if matches!(path.last_key(), Some("password" | "auth" | "identitytoken")) {
                        copies.add(&spelling(inner));
                    }
                });
            }
        }
        copies
    }

    /// Adds a value as it is, trimmed, as JSON quotes it, and in base64.
    pub(super) fn add(&mut self, value: &str) {
        let json = Value::from(value).to_string();
        let encoded = BASE64_STANDARD.encode(value);
        let spellings = [value, value.trim(), &json[1..json.len() - 1], &encoded];
        self.0.extend(spellings.into_iter().filter(|text| !text.trim().is_empty()).map(str::to_owned));
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    /// Whether the text holds one of the values, as it is, escaped, indented or in base64.
    pub(super) fn are_in(&self, text: &str) -> bool {
        let holds = |text: &str| text.char_indices().any(|(at, _)| self.longest_at(&text[at..]) >= MIN_SUBSTRING);
        let holds = |text: &str| holds(text) || holds(&skeleton(text));
        !self.is_empty() && (holds(text) || decoded(text).is_some_and(|text| holds(&text)))
    }

    /// The text with `mask` for each of the values. A short one is masked only as a whole word.
    pub(super) fn scrub(&self, text: &str, mask: &str) -> String {
        let (mut scrubbed, mut masked_until) = (String::new(), 0);
        for (at, c) in text.char_indices() {
            let end = at + self.longest_at(&text[at..]);
            let in_word = text[..at].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
            if end - at >= MIN_SUBSTRING || (end > at && !in_word) {
                scrubbed.push_str(if at >= masked_until { mask } else { "" });
                masked_until = masked_until.max(end);
            } else if at >= masked_until {
                scrubbed.push(c);
            }
        }
        scrubbed
    }

    /// The length of the longest value that the text starts with. That is a prefix of the value sorted before it too.
    fn longest_at(&self, mut text: &str) -> usize {
        while let Some(before) = self.0.range::<str, _>((Bound::Unbounded, Bound::Included(text))).next_back() {
            let shared = text.chars().zip(before.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
            if shared == before.len() {
                return shared;
            }
            text = &text[..shared];
        }
        0
    }
}

fn decoded(text: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The ASCII letters and digits outside escapes, which quoting, indenting and percent-encoding all leave alone.
fn skeleton(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text.as_bytes());
    loop {
        rest = match rest {
            [] => return kept,
            [b'\\', b'u', _, _, _, _, rest @ ..] | [b'\\', b'n' | b'r' | b't' | b'\\', rest @ ..] => rest,
            [b'%', a, b, rest @ ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => rest,
            [byte, rest @ ..] => {
                kept.extend(byte.is_ascii_alphanumeric().then_some(char::from(*byte)));
                rest
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_share_a_start_or_overlap_are_masked_whole() {
        let mut copies = Copies::default();
        ["winter", "winter-sun", "winterä", "sun-and-moon", "42"].into_iter().for_each(|value| copies.add(value));
        let scrubbed = copies.scrub("winter-sun-and-moon, winter-sky, winterö, wintry, 42 of 420", "*");
        assert_eq!(scrubbed, "*, *-sky, *ö, wintry, * of 420");
    }
}
