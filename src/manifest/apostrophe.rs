//! Gets `"\'"` past the parser. YAML has no such escape, but go-yaml does, so charts that use it work in Helm.

use libyaml_safer::{Event, EventData, ScalarStyle};

use super::events::Events;

/// The text with `_` for the backslash of each `\'`. It has the same nodes at the same offsets, and it parses.
pub(super) fn mask(text: &str) -> String {
    replace_escapes(text, "_'")
}

/// The text with `'` for each `\'` that is inside double quotes. Lines stay where they are, even in invalid text.
pub(super) fn unescape(text: &str) -> String {
    let masked = mask(text);
    let mut events = Events::of(&masked, 0).ok();
    let mut unescaped = String::with_capacity(text.len());
    let mut copied = 0;
    while let Some(Ok(Event { data, start_mark, end_mark, .. })) = events.as_mut().map(Events::next) {
        let (start, end) = (start_mark.index as usize, end_mark.index as usize);
        match data {
            EventData::Scalar { style: ScalarStyle::DoubleQuoted, .. } => {
                unescaped.push_str(&text[copied..start]);
                unescaped.push_str(&replace_escapes(&text[start..end], "'"));
                copied = end;
            }
            EventData::DocumentEnd { .. } | EventData::StreamEnd => return unescaped + &text[copied..],
            _ => {}
        }
    }
    // The text has another fault, which the masked copy lets the caller reach and report.
    masked
}

fn replace_escapes(text: &str, with: &str) -> String {
    text.split(r"\\").map(|part| part.replace(r"\'", with)).collect::<Vec<String>>().join(r"\\")
}
