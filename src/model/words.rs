//! Pieces of messages and names: likely spellings, short lists, digests and shell words.

use sha2::{Digest, Sha256};

/// A list names this many, and counts the rest.
const MAX_NAMED: usize = 5;

/// The known word that `word` is probably a misspelling of.
pub(crate) fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &str| strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    known.filter(|other| likeness(other) > 0.8).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The first few names, and the number of the rest.
pub(crate) fn first_few(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > MAX_NAMED {
        let rest = format!("and {} more", names.len() - MAX_NAMED);
        names.splice(MAX_NAMED.., [rest]);
    }
    names.join(", ")
}

/// One word of a command that users may paste into a POSIX shell.
pub(crate) fn shell_word(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).map_or_else(|_| String::new(), Into::into)
}

/// Twelve characters that stand for a text in an object's name.
pub(crate) fn short_digest(text: &str) -> String {
    format!("{:.12x}", Sha256::digest(text))
}

/// Whether the text holds the value, other than as a part of a longer word.
pub(crate) fn has_word(text: &str, value: &str) -> bool {
    let is_letter = |character: Option<char>| character.is_some_and(char::is_alphanumeric);
    text.match_indices(value).any(|(start, _)| {
        !is_letter(text[..start].chars().next_back()) && !is_letter(text[start + value.len()..].chars().next())
    })
}

/// Whether the text holds an object's name, other than as a part of a longer name.
pub(crate) fn has_name(text: &str, name: &str) -> bool {
    let words = text.split(|character: char| !character.is_alphanumeric() && !"-.".contains(character));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == name)
}
