//! The parser's events for one document, with guards around the inputs that make libyaml-safer 0.3 panic.

use std::io::{BufReader, Chain, Read};
use std::panic::{self, AssertUnwindSafe};

use libyaml_safer::{Encoding, Event, EventData, MappingStyle, Mark, Parser, ScalarStyle, SequenceStyle};

use super::error::{ErrorKind, ReadError};
use super::kubectl::{Defect, Unreadable};
use super::limits::check_depth;
use super::scalar::is_timestamp;
use super::split::{BOM, OTHER_BREAKS, count_lines};

/// The parser widens all that it is handed to four bytes a character, so it is handed a little at a time.
pub(super) const CHUNK_BYTES: usize = 4096;

pub(super) struct Events<'a> {
    parser: Parser<BufReader<Chain<&'a [u8], &'static [u8]>>>,
    text: &'a str,
    first_line: usize,
    depth: usize,
    /// How many of the open mappings and lists are in flow style.
    flow_depth: usize,
    /// Where the last event ended, if the text has a byte order mark to look out for.
    read_to: Option<usize>,
    /// The first place so far that go-yaml, which descends from an older libyaml, does not read so.
    pub(super) unreadable: Option<Unreadable>,
}

impl<'a> Events<'a> {
    /// Returns the events of the document's root node, or refuses a tag that the parser would panic on.
    pub(super) fn of(text: &'a str, first_line: usize) -> Result<Self, ReadError> {
        let mut events = Self::whole(text, first_line)?;
        // The starts of the stream and of the document.
        events.next()?;
        events.next()?;
        Ok(events)
    }

    /// [`Events::of`], from the start of the stream.
    pub(super) fn whole(text: &'a str, first_line: usize) -> Result<Self, ReadError> {
        if let Some(masked) = mask_tags_before_commas(text) {
            let mut trial = Events::unguarded(&masked, first_line);
            while trial.next_or(|at| text.as_bytes().get(at) == Some(&b'!'))?.data != EventData::StreamEnd {}
        }
        Ok(Self::unguarded(text, first_line))
    }

    fn unguarded(text: &'a str, first_line: usize) -> Self {
        // A block scalar that ends the input without a line break panics. kubectl adds one too.
        let ending: &[u8] = if text.ends_with('\n') { b"" } else { b"\n" };
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::with_capacity(CHUNK_BYTES, text.as_bytes().chain(ending)));
        let read_to = if !text.is_ascii() && text.contains(BOM) { Some(0) } else { None };
        Self { parser, text, first_line, depth: 0, flow_depth: 0, read_to, unreadable: None }
    }

    pub(super) fn next(&mut self) -> Result<Event, ReadError> {
        self.next_or(|_| false)
    }

    /// Checks that nothing follows the root node.
    pub(super) fn finish(mut self) -> Result<(), ReadError> {
        self.next()?;
        let event = self.next()?;
        if event.data == EventData::StreamEnd {
            return Ok(());
        }
        Err(ErrorKind::Yaml("a document marker in this document does not follow a line feed").at(self.first_line))
    }

    /// How many mappings and lists are open.
    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    pub(super) fn line(&self, mark: Mark) -> usize {
        self.first_line + mark.line as usize
    }

    fn next_or(&mut self, is_masked_tag: impl Fn(usize) -> bool) -> Result<Event, ReadError> {
        let event: Event = match panic::catch_unwind(AssertUnwindSafe(|| self.parser.parse())) {
            Ok(Ok(event)) => event,
            Ok(Err(error)) => return Err(self.explain(&error, is_masked_tag)),
            Err(_) => return Err(ErrorKind::Yaml("the parser failed on this document").at(self.first_line)),
        };
        self.inspect_gap(&event);
        match &event.data {
            EventData::MappingStart { style: MappingStyle::Flow, .. }
            | EventData::SequenceStart { style: SequenceStyle::Flow, .. } => {
                self.depth += 1;
                self.flow_depth += 1;
            }
            EventData::MappingStart { .. } | EventData::SequenceStart { .. } => self.depth += 1,
            EventData::MappingEnd | EventData::SequenceEnd => {
                self.depth -= 1;
                self.flow_depth = self.flow_depth.saturating_sub(1);
            }
            EventData::Scalar { .. } => self.inspect_scalar(&event),
            _ => {}
        }
        check_depth(self.depth).map_err(|kind| kind.at(self.line(event.start_mark)))?;
        Ok(event)
    }

    /// Notes a defect, unless an earlier one is known.
    pub(super) fn note(&mut self, defect: Defect, line: usize) {
        self.unreadable.get_or_insert(defect.at(line));
    }

    /// This parser skips a byte order mark at the start of any line, and go-yaml only at the start of the text.
    fn inspect_gap(&mut self, event: &Event) {
        let Some(from) = self.read_to else { return };
        if self.depth == 0 {
            self.read_to = Some(event.end_mark.index as usize);
            return;
        }
        // One can also stand between a node's tag or anchor and its content.
        let is_text = matches!(&event.data, EventData::Scalar { value, .. } if value.contains(BOM));
        let end = if is_text { event.start_mark } else { event.end_mark };
        let gap = self.text.get(from..end.index as usize).unwrap_or_default();
        for (at, _) in gap.match_indices(BOM) {
            let before = &self.text[..from + at];
            if before.ends_with('\n') || before.ends_with(OTHER_BREAKS) {
                self.note(Defect::ByteOrderMark, self.first_line + count_lines(before));
                self.read_to = None;
                return;
            }
        }
        self.read_to = Some(event.end_mark.index as usize);
    }

    fn inspect_scalar(&mut self, event: &Event) {
        let EventData::Scalar { value, style, tag, .. } = &event.data else { return };
        let line = self.line(event.start_mark);
        if tag.as_deref() == Some("tag:yaml.org,2002:timestamp") && !is_timestamp(value) {
            self.note(Defect::Timestamp, line);
        }
        let span = event.start_mark.index as usize..event.end_mark.index as usize;
        let written = self.text.get(span).unwrap_or_default();
        let (defect, at) = match style {
            ScalarStyle::Plain if self.flow_depth > 0 && value.contains('?') => {
                (Defect::QuestionMark, written.find('?'))
            }
            ScalarStyle::DoubleQuoted if value.contains('/') => (Defect::EscapedSlash, escaped_slash(written)),
            _ => return,
        };
        if let Some(at) = at {
            self.note(defect, line + count_lines(&written[..at]));
        }
    }

    fn explain(&self, error: &libyaml_safer::Error, is_masked_tag: impl Fn(usize) -> bool) -> ReadError {
        let problem = error.problem();
        let Some(mark) = error.problem_mark() else {
            // Only a forbidden character is reported without a mark.
            let at = self.text.find(is_forbidden).unwrap_or(0);
            return ErrorKind::Yaml(problem).at(self.first_line + count_lines(&self.text[..at]));
        };
        // The end of the input is marked on a line that does not exist.
        let line = self.line(mark).min(self.first_line + count_lines(self.text.trim_end()));
        if let Some((line, slip)) = self.slip_before(line) {
            return ErrorKind::Yaml(slip).at(line);
        }
        let kind = match (error.context(), error.context_mark().map(|start| self.line(start))) {
            _ if is_masked_tag(mark.index as usize) => {
                ErrorKind::Yaml("a tag needs a space and a value before a comma")
            }
            (Some(context), Some(start)) if start < line => ErrorKind::YamlWithin { problem, context, line: start },
            _ => ErrorKind::Yaml(problem),
        };
        kind.at(line)
    }

    /// A slip of typing or pasting on this line or the one before, which the parser's own words would not name.
    fn slip_before(&self, line: usize) -> Option<(usize, &'static str)> {
        let mut near = (self.first_line..=line).zip(self.text.lines()).skip_while(|(number, _)| number + 1 < line);
        near.find_map(|(number, text)| match text.trim_start_matches(' ') {
            rest if rest.starts_with('\t') && number == line => Some((number, "a tab indents this line; use spaces")),
            rest if rest.starts_with("```") && number == line => Some((number, "this line is a Markdown code fence")),
            rest if rest.starts_with('\u{a0}') || rest.contains(":\u{a0}") => {
                Some((number, "this line has a no-break space where a space belongs"))
            }
            _ => None,
        })
    }
}

/// Where text in double quotes has the escape `\/`.
fn escaped_slash(written: &str) -> Option<usize> {
    let mut bytes = written.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        if byte == b'\\' && matches!(bytes.next(), Some((_, b'/'))) {
            return Some(at);
        }
    }
    None
}

fn is_forbidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// The text with `@` for each `!` that could start a tag ending at a comma, or `None` if there is none.
///
/// The parser panics on `[!x, y]`, which prints on stderr and, in WASM, cannot be caught. Only the parser knows
/// whether a `!` starts a token; where it does `@` is a plain error, and in scalars and comments it is harmless.
fn mask_tags_before_commas(text: &str) -> Option<String> {
    if !text.contains('!') {
        return None;
    }
    let in_tag = |c: char| c.is_ascii_alphanumeric() || "_-;/?:@&=+$.%!~*'()".contains(c);
    let mut masked = None;
    for (comma, _) in text.match_indices(',') {
        let before = &text[..comma];
        let start = match before.strip_suffix('>') {
            Some(verbatim) => {
                let opening = verbatim.trim_end_matches(|c: char| in_tag(c) || ",[]".contains(c));
                opening.strip_suffix("!<").map_or(comma, str::len)
            }
            None => before.trim_end_matches(in_tag).len(),
        };
        if before[start..].contains('!') {
            let copy = masked.get_or_insert_with(|| text.to_owned());
            copy.replace_range(start..comma, &before[start..].replace('!', "@"));
        }
    }
    masked
}
