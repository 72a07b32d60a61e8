//! Wraps prose to the width of a terminal. What is to be pasted, or read by its columns, stays whole.

use textwrap::{Options, WordSplitter};

/// A narrower terminal gets lines of this width.
const MIN_WIDTH: usize = 40;
/// Holds the place of a space at which no line may end. No printable text has it.
const GLUE: char = '\u{1}';
/// How a command starts.
const COMMANDS: [&str; 5] = ["holdfast ", "helm ", "kubectl ", "--", "\x1b[1m"];

pub(crate) fn to_width(text: &str, width: usize) -> String {
    let wrap = |line: &str| match line.strip_suffix('\n') {
        Some(line) => wrapped(line, width.max(MIN_WIDTH)) + "\n",
        None => line.to_owned(),
    };
    text.split_inclusive('\n').map(wrap).collect()
}

fn wrapped(line: &str, width: usize) -> String {
    let body = line.trim_start_matches(' ');
    // A way out, or a command, comes after a label and a gap.
    let after_label = body.split_once(":  ").map_or(body, |(_, rest)| rest.trim_start());
    let start = &line[..line.len() - after_label.len()];
    let is_command =
        COMMANDS.iter().any(|word| after_label.starts_with(word)) && !(start.is_empty() && line.ends_with('.'));
    let is_diff = body.trim_start_matches("\x1b[31m").trim_start_matches("\x1b[32m").starts_with(['+', '-', ' ']);
    if is_command || is_diff || after_label.contains("  ") || after_label.contains('{') {
        return line.to_owned();
    }
    let hanging = match line.len() - body.len() {
        _ if after_label != body && start.len() <= width / 3 => start.len(),
        0 if !body.split(' ').next().is_some_and(|label| label.contains(':')) => 0,
        own => own + 2,
    };
    let indent = " ".repeat(hanging);
    let options = Options::new(width).initial_indent(start).subsequent_indent(&indent);
    textwrap::fill(&glued(after_label), options.break_words(false).word_splitter(WordSplitter::NoHyphenation))
        .replace(GLUE, " ")
}

/// Keeps together what is in backticks, and flags with their values.
fn glued(text: &str) -> String {
    let is_flag = |word: &str| word.trim_start_matches('(').starts_with("--");
    let words = Vec::from_iter(text.split(' '));
    let (mut glued, mut is_quoted) = (String::new(), false);
    for (at, word) in words.iter().enumerate() {
        if at > 0 {
            let follows_value = at > 1 && is_flag(words[at - 2]) && is_flag(word);
            glued.push(if is_quoted || is_flag(words[at - 1]) || follows_value { GLUE } else { ' ' });
        }
        is_quoted ^= word.matches('`').count() % 2 == 1;
        glued += word;
    }
    glued
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_wraps_and_a_command_does_not() {
        let whole = "  To undo this:  holdfast restore 20260101T000000Z-abcdef --namespace shop\n\
                     \x20   + image: registry.example.com/a/very/long/name and more of it\n\
                     NAME   VERDICT   ACTION   and many more columns than fit here\n";
        assert_eq!(to_width(whole, 40), whole);
        let prose = "  A selector is fixed, so run `holdfast status -A` once.\n  stay:  set the values so that it stays as it is now\n";
        let expected = "  A selector is fixed, so run\n    `holdfast status -A` once.\n\
                        \x20 stay:  set the values so that it stays\n         as it is now\n";
        assert_eq!(to_width(prose, 40), expected);
    }
}
