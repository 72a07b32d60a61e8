//! A command for people to paste into a POSIX shell.

use std::fmt;

use super::object::ObjectId;
use super::words::shell_word;

/// A program and its arguments. They are quoted only when the command is shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShellCommand(Vec<String>);

impl ShellCommand {
    pub(crate) fn new(words: &[&str]) -> Self {
        Self(words.iter().map(|word| (*word).to_owned()).collect())
    }

    pub(crate) fn program(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub(crate) fn arguments(&self) -> &[String] {
        self.0.get(1..).unwrap_or_default()
    }

    /// Adds words before any `--`, after which they would not be flags.
    pub(crate) fn with(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let end = self.0.iter().position(|word| word == "--").unwrap_or(self.0.len());
        self.0.splice(end..end, words.into_iter().map(Into::into));
        self
    }

    /// Adds a flag once for each value.
    pub(crate) fn with_flag(mut self, flag: &str, values: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        for value in values {
            self = self.with([flag.to_owned(), value.to_string()]);
        }
        self
    }

    pub(crate) fn with_switch(self, flag: &str, is_on: bool) -> Self {
        if is_on { self.with([flag]) } else { self }
    }

    /// Adds an object as kubectl names it.
    pub(crate) fn with_object(self, id: &ObjectId) -> Self {
        self.with([kubectl_name(id)]).with_flag("-n", &id.namespace)
    }

    /// Whether it names this object as kubectl does.
    pub(crate) fn is_about(&self, id: &ObjectId) -> bool {
        self.0.contains(&kubectl_name(id))
    }

    /// The same arguments, for a command of the same program.
    pub(crate) fn with_subcommand(mut self, name: &str) -> Self {
        self.0.insert(1, name.to_owned());
        self
    }

    /// Leaves out each use of a flag that takes a value.
    pub(crate) fn without(self, flag: &str) -> Self {
        let is_short = !flag.starts_with("--");
        let mut kept = Vec::new();
        let mut words = self.0.into_iter();
        while let Some(word) = words.next() {
            match word.strip_prefix(flag) {
                Some("") => drop(words.next()),
                Some(value) if is_short || value.starts_with('=') => {}
                Some(_) | None => kept.push(word),
            }
        }
        Self(kept)
    }

    pub(crate) fn without_switch(mut self, flag: &str) -> Self {
        self.0.retain(|word| word != flag);
        self
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word.split('=').next() == Some(flag))
    }
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = Vec::from_iter(self.0.iter().map(|word| quoted(word)));
        f.write_str(&words.join(" "))
    }
}

fn kubectl_name(id: &ObjectId) -> String {
    let resource = format!("{}.{}", id.kind.to_lowercase(), id.group);
    format!("{}/{}", resource.trim_end_matches('.'), id.name)
}

fn quoted(word: &str) -> String {
    // After the first word, a shell gives `=` no meaning.
    if word.contains('=') && word.split('=').all(|part| shell_word(part) == part) {
        return word.to_owned();
    }
    // JSON reads best in single quotes, where no backslash is doubled.
    if word.contains('"') && !word.contains('\'') {
        return format!("'{word}'");
    }
    shell_word(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_the_words_that_were_given() {
        let words = ["kubectl", "a=b", "=", "a b=c", r#"{"k:{\"a\"}":1}"#, "it's \"$HOME\"", "", "~=~", "`id`"];
        let line = ShellCommand::new(&words).to_string();
        assert_eq!(shlex::split(&line).unwrap_or_default(), words);
    }

    #[test]
    fn a_flag_goes_in_any_spelling_and_a_longer_one_stays() {
        let given = ["holdfast", "--context", "a", "--context=b", "--contexts", "c", "-ojson", "--", "file"];
        let command = ShellCommand::new(&given).without("--context").without("-o").with_flag("-n", ["shop"]);
        assert_eq!(command.to_string(), "holdfast --contexts c -n shop -- file");
    }
}
