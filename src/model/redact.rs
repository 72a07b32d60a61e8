//! Keeps Secret values, free text and control characters out of everything that is shown.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::OnceLock;

use serde_json::{Map, Value};

use super::copies::{Copies, MIN_SUBSTRING};
pub(crate) use super::free_text::is_secret_value;
use super::free_text::{Class, classify, is_env_value, is_name, scalars, spelling};
use super::object::{ObjectId, text};
use super::path::FieldPath;

/// Stands in for a value that is not shown.
pub(crate) const HIDDEN: &str = "(hidden)";
/// What text for people has in its place, where the live value reads the same and is another.
pub(crate) const HIDDEN_CHANGE: &str = "(hidden, changed)";
/// Stands in for a part of a change that is not shown, and is the same on both sides.
pub(crate) const UNCHANGED: &str = "(unchanged)";
/// Stands in, in the record of pins, for a value that would not fit.
pub(crate) const TOO_LONG: &str = "(too long to record)";
/// Stands for a live value of which nothing is known, such as one that a snapshot withholds. Digests start with it.
pub(crate) const WITHHELD: &str = "holdfast-withheld";
/// A value or a server's message is cut after this many characters.
const MAX_SHOWN: usize = 400;

/// A value that is safe to show. Only a [`Redactor`] makes one that holds anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    value: Value,
    masked: bool,
    on_request: bool,
}

impl Shown {
    /// The value with its hidden parts replaced; null if the field is not set.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether the field is not set.
    pub(crate) fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    /// Whether any part of the value was hidden.
    pub(crate) fn is_masked(&self) -> bool {
        self.masked
    }

    /// Whether `--show-values` would show more of it.
    pub(crate) fn has_more_on_request(&self) -> bool {
        self.on_request
    }

    /// Hides all of a value that is set.
    pub(crate) fn hide(&mut self) {
        if !self.is_absent() {
            *self = Self { value: HIDDEN.into(), masked: true, on_request: false };
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Null => f.write_str("(not set)"),
            hidden if self.masked && hidden == HIDDEN => f.write_str(HIDDEN),
            value => f.write_str(&printable(&shorten(&value.to_string()))),
        }
    }
}

/// Which free text the operator has asked to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Requested {
    env: bool,
    values: bool,
}

/// Objects that are found only when they are first needed.
type Find<'a> = Box<dyn Fn() -> Vec<Value> + Sync + 'a>;

/// Knows what may be shown in one run.
pub(crate) struct Redactor<'a> {
    requested: Requested,
    find_secrets: Find<'a>,
    find_definitions: Find<'a>,
    secrets: OnceLock<Copies>,
    definitions: OnceLock<Vec<Value>>,
}

impl<'a> Redactor<'a> {
    /// `find_secrets` gives the run's Secret objects, rendered and live. Most runs never call it.
    pub(crate) fn new(show_env: bool, find_secrets: impl Fn() -> Vec<Value> + Sync + 'a) -> Self {
        Self {
            requested: Requested { env: show_env, values: false },
            find_secrets: Box::new(find_secrets),
            find_definitions: Box::new(Vec::new),
            secrets: OnceLock::new(),
            definitions: OnceLock::new(),
        }
    }

    /// Shows all free text, if that was asked for.
    pub(crate) fn showing_values(self, values: bool) -> Self {
        Self { requested: Requested { values, ..self.requested }, ..self }
    }

    /// Shows the strings of custom resources that these CRDs confine.
    pub(crate) fn with_definitions(self, find: impl Fn() -> Vec<Value> + Sync + 'a) -> Self {
        Self { find_definitions: Box::new(find), ..self }
    }

    /// The value at `path` of an object, as it may be shown.
    pub(crate) fn show(&self, id: &ObjectId, path: &FieldPath, value: Option<&Value>) -> Shown {
        self.shown(id, path, value, None, self.requested)
    }

    /// The live and the desired value, in which the hidden keys and items that stay the same say so.
    pub(crate) fn show_change(
        &self,
        id: &ObjectId,
        path: &FieldPath,
        live: Option<&Value>,
        desired: Option<&Value>,
    ) -> (Shown, Shown) {
        let show = |value, other: Option<&Value>| {
            self.shown(id, path, value, other.filter(|_| live != desired), self.requested)
        };
        (show(live, desired), show(desired, live))
    }

    /// The value as it may be stored in an annotation or a committed file, which no request extends to.
    pub(crate) fn keep(&self, id: &ObjectId, path: &FieldPath, value: Option<&Value>) -> Shown {
        self.shown(id, path, value, None, Requested::default())
    }

    fn shown(
        &self,
        id: &ObjectId,
        path: &FieldPath,
        value: Option<&Value>,
        other: Option<&Value>,
        requested: Requested,
    ) -> Shown {
        let whole = value.unwrap_or(&Value::Null);
        let with = |requested| mask(path, whole, other, &|path, scalar| self.shows(id, path, scalar, requested));
        let value = with(requested);
        let masked = value != *whole;
        Shown { on_request: masked && value != with(Requested { values: true, ..requested }), masked, value }
    }

    fn shows(&self, id: &ObjectId, path: &FieldPath, scalar: &Value, requested: Requested) -> bool {
        match self.class(id, path, scalar) {
            _ if scalar.as_str().is_some_and(is_withheld) => false,
            _ if scalar == TOO_LONG => true,
            Class::Name | Class::Plain => true,
            Class::Env => requested.env || requested.values,
            Class::FreeText => requested.values,
            Class::Secret => false,
        }
    }

    /// The class of a scalar. One that holds a copy of a Secret's value is that Secret's.
    pub(crate) fn class(&self, id: &ObjectId, path: &FieldPath, scalar: &Value) -> Class {
        let defines =
            |definition: &&Value| id.is(text(definition, "/spec/group"), text(definition, "/spec/names/kind"));
        let definitions = id.group.contains('.').then(|| self.definitions.get_or_init(&self.find_definitions));
        let definition = definitions.into_iter().flatten().find(defines).unwrap_or(&Value::Null);
        match classify(id, definition, path, scalar) {
            Class::Plain if !scalar.is_string() => Class::Plain,
            Class::Plain | Class::Env | Class::FreeText if self.is_copy(path, scalar) => Class::Secret,
            class => class,
        }
    }

    fn is_copy(&self, path: &FieldPath, scalar: &Value) -> bool {
        let text = spelling(scalar);
        self.secrets().are_in(&text) || (is_env_value(path) && self.secrets().contains(&text))
    }

    /// Text that the server or a webhook wrote about `objects`, without the words that only their hidden values have.
    /// Nothing that it says of a Secret is shown, since a webhook can print a value in any encoding.
    pub(crate) fn server_text(&self, id: &ObjectId, message: &str, objects: &[&Value]) -> String {
        if id.is_secret() {
            return "its message is not shown, since it can hold the Secret's values".to_owned();
        }
        let (mut open, mut hidden) = (HashSet::new(), Vec::new());
        for object in objects {
            scalars(&FieldPath::default(), object, &mut |path, scalar| {
                let text = spelling(scalar);
                open.extend(words(&path.to_string()).map(str::to_owned));
                if self.shows(id, path, scalar, self.requested) {
                    open.extend(words(&text).chain([text.as_str()]).map(str::to_owned));
                } else {
                    hidden.push(text);
                }
            });
        }
        let mut echoes = Copies::default();
        let parts = hidden.iter().flat_map(|text| words(text).chain([text.as_str()]));
        parts.filter(|part| !open.contains(*part)).for_each(|part| echoes.add(part));
        // A mask that is no word, so that the second pass leaves it alone.
        let scrubbed = echoes.scrub(&self.secrets().scrub(message, "\0"), "\0");
        let line = scrubbed.lines().next().unwrap_or_default();
        if self.secrets().are_in(line) {
            return "its message is not shown, since it holds a Secret's value".to_owned();
        }
        shorten_message(&line.replace('\0', HIDDEN))
    }

    /// Whether a Secret's value is in a part of this value that is not a name or a label.
    pub(crate) fn leaks(&self, path: &FieldPath, value: &Value) -> bool {
        let mut found = false;
        scalars(path, value, &mut |path, scalar| {
            found |= scalar.is_string() && !is_name(path) && self.is_copy(path, scalar);
        });
        found
    }

    pub(crate) fn shows_env(&self) -> bool {
        self.requested.env
    }

    fn secrets(&self) -> &Copies {
        self.secrets.get_or_init(|| Copies::of_secrets((self.find_secrets)().iter()))
    }
}

/// The value with each scalar hidden that `shows` does not pass. `other` is its counterpart in a change.
fn mask(path: &FieldPath, value: &Value, other: Option<&Value>, shows: &dyn Fn(&FieldPath, &Value) -> bool) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Object(map) => {
            let inner =
                |key: &String, item| mask(&path.key(key), item, other.and_then(|fields| fields.get(key)), shows);
            map.iter().map(|(key, item)| (key.clone(), inner(key, item))).collect::<Map<_, _>>().into()
        }
        Value::Array(list) => {
            let others = other.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let identity = |item: &Value| item.get("name").unwrap_or(item).to_string();
            let twins: HashMap<_, _> = others.iter().map(|item| (identity(item), item)).collect();
            // An item that comes or goes shifts the rest.
            let twin = |at: usize, item: &Value| {
                let moved = (others.len() != list.len() || item.is_object()).then(|| twins.get(&identity(item)));
                moved.flatten().copied().or_else(|| others.get(at).filter(|_| item.get("name").is_none()))
            };
            list.iter().enumerate().map(|(at, item)| mask(&path.index(at), item, twin(at, item), shows)).collect()
        }
        _ if shows(path, value) => value.clone(),
        _ if other == Some(value) => UNCHANGED.into(),
        _ => HIDDEN.into(),
    }
}

/// The runs of letters and digits that are long enough to be told from chance.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= MIN_SUBSTRING)
}

/// Whether this text stands for a value that was withheld.
pub(crate) fn is_withheld(text: &str) -> bool {
    text.starts_with(WITHHELD)
}

/// The text, cut where it is too long to show.
pub(crate) fn shorten(text: &str) -> String {
    text.char_indices().nth(MAX_SHOWN).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The message without its middle, where it is too long to show. A chain of errors names its cause last.
fn shorten_message(message: &str) -> String {
    let characters: Vec<char> = message.chars().collect();
    if characters.len() <= MAX_SHOWN {
        return message.to_owned();
    }
    let (start, end) = (&characters[..MAX_SHOWN / 2], &characters[characters.len() - MAX_SHOWN / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// One line of text with every character that a terminal acts on, or that reorders text, written as a JSON escape.
pub(crate) fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if acts(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
