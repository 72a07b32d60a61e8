//! Writes values as text that kubectl, Helm and kustomize all read back unchanged.

use serde_json::{Map, Value};

use super::scalar;

/// YAML needs `? ` before a longer key.
const MAX_IMPLICIT_KEY_BYTES: usize = 1024;

/// One YAML document, with no leading `---` and a final newline.
pub fn to_yaml(value: &Value) -> String {
    // kustomize loses a block scalar that starts with a tab, so multi-line strings are quoted.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let text = serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| json(value, true) + "\n");
    text.lines().map(|line| if line.starts_with("---") { quote_start(line) } else { line.to_owned() } + "\n").collect()
}

/// [`to_yaml`] of a mapping in pieces, one for each of its `items`, so that the whole text is never held.
pub(crate) fn to_yaml_by_item(list: Value) -> impl Iterator<Item = String> {
    let entry = |key: &str, value: Value| to_yaml(&Value::from_iter([(key, value)]));
    let entries = if let Value::Object(entries) = list { entries } else { Map::new() };
    entries.into_iter().flat_map(move |(key, mut value)| {
        let items = value.as_array_mut().filter(|items| key == "items" && !items.is_empty());
        let later = items.map(|items| items.split_off(1)).unwrap_or_default();
        let item = move |item: Value| entry("items", vec![item].into()).split_off("items:\n".len());
        std::iter::once(entry(&key, value)).chain(later.into_iter().map(item))
    })
}

/// Quotes the bare string that starts a line. kubectl and Helm cut a stream at any line that starts with `---`.
fn quote_start(line: &str) -> String {
    let (bare, rest) = line.split_at(line.find(": ").unwrap_or(line.strip_suffix(':').unwrap_or(line).len()));
    json(&bare.into(), false) + rest
}

/// JSON that means the same to a YAML parser, which refuses or folds some characters that JSON leaves bare.
pub(super) fn json(value: &Value, pretty: bool) -> String {
    let bare = if pretty { format!("{value:#}") } else { value.to_string() };
    let mut text = String::with_capacity(bare.len());
    for c in bare.chars() {
        if c >= '\u{7f}' && needs_escape(c) {
            text.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            text.push(c);
        }
    }
    text
}

pub(super) fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A value on one line, safe inside flow style as well as outside it.
pub(crate) fn flow(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<String>>().join(", ")),
        Value::Object(map) => {
            let entry = |(key, value): (&String, &Value)| {
                let key = flow(&key.as_str().into());
                format!("{}{key}: {}", if key.len() > MAX_IMPLICIT_KEY_BYTES { "? " } else { "" }, flow(value))
            };
            format!("{{{}}}", map.iter().map(entry).collect::<Vec<String>>().join(", "))
        }
        Value::String(text) if is_word(text) && to_yaml(value).trim_end() == text => text.clone(),
        _ => json(value, false),
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) && !scalar::needs_quotes(text)
}

/// A literal block scalar whose lines start with `indent`, as its header and its lines, if that style holds `text`.
pub(super) fn literal(text: &str, indent: &str) -> Option<(&'static str, String)> {
    let (header, lines) = text.strip_suffix('\n').map_or(("|-", text), |lines| ("|", lines));
    let fits = lines.starts_with(|c: char| !c.is_whitespace())
        && lines.ends_with(|c: char| !c.is_whitespace())
        && !lines.contains(|c: char| needs_escape(c) && c != '\n' && c != '\t');
    let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{indent}{line}") };
    fits.then(|| (header, lines.split('\n').map(indented).collect()))
}
