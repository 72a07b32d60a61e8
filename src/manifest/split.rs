//! Cuts a stream at its `---` and `...` lines before any parsing, as kubectl does.

pub(super) const BOM: char = '\u{feff}';
/// What ends a line for YAML, besides a line feed.
pub(super) const OTHER_BREAKS: [char; 4] = ['\r', '\u{85}', '\u{2028}', '\u{2029}'];
const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];

/// A document from its first line of content up to the next marker.
pub(super) struct Body<'a> {
    pub(super) text: &'a str,
    pub(super) start: usize,
    pub(super) line: usize,
    /// The path in a leading `# Source:` comment.
    pub(super) source: Option<&'a str>,
}

/// The bodies that hold more than comments, in order.
pub(super) struct Bodies<'a> {
    text: &'a str,
    at: usize,
    line: usize,
}

impl<'a> Bodies<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self { text, at: 0, line: 1 }
    }

    fn current_line(&self) -> Option<&'a str> {
        self.text[self.at..].split_inclusive('\n').next()
    }

    fn pass(&mut self, line: &str) {
        self.at += line.len();
        self.line += 1;
    }

    /// Passes the rest of a body and returns where it ends.
    fn pass_body(&mut self) -> usize {
        // In concatenated files, the next file's BOM and directives come before its marker.
        let mut next_file = None;
        while let Some(line) = self.current_line() {
            let bare = line.trim_start_matches(BOM);
            if after_marker(bare).is_some() {
                break;
            }
            if is_directive(bare) || (bare.len() < line.len() && is_comment_or_blank(bare)) {
                next_file.get_or_insert(self.at);
            } else if next_file.is_some() && !is_comment_or_blank(bare) {
                next_file = None;
            }
            self.pass(line);
        }
        next_file.unwrap_or(self.at)
    }
}

impl<'a> Iterator for Bodies<'a> {
    type Item = Body<'a>;

    fn next(&mut self) -> Option<Body<'a>> {
        let mut source = None;
        loop {
            let (line, number) = (self.current_line()?, self.line);
            self.pass(line);
            let mut content = line.trim_start_matches(BOM);
            if let Some(rest) = after_marker(content) {
                source = None;
                content = rest.trim_start_matches([' ', '\t']);
            }
            if is_comment_or_blank(content) || is_directive(content) {
                source = source.or(content.strip_prefix("# Source: ").map(str::trim).filter(|path| !path.is_empty()));
                continue;
            }
            let start = self.at - content.len();
            let end = self.pass_body();
            return Some(Body { text: &self.text[start..end], start, line: number, source });
        }
    }
}

/// What follows the marker that starts this line. kubectl also takes `---#` for one.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---").or_else(|| line.strip_prefix("..."))?;
    (rest.is_empty() || rest.starts_with(BLANKS) || line.starts_with("---#")).then_some(rest)
}

fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML ") || line.starts_with("%TAG ")
}

fn is_comment_or_blank(line: &str) -> bool {
    let content = line.trim_start_matches(BLANKS);
    // A lone carriage return ends a comment too, and what follows it must reach the parser.
    content.is_empty() || (content.starts_with('#') && skip_comments(content).is_empty())
}

/// The text from its first character that is neither white space nor part of a comment.
pub(super) fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(BLANKS);
        if !text.starts_with('#') {
            return text;
        }
        text = text.trim_start_matches(|c: char| c != '\n' && !OTHER_BREAKS.contains(&c));
    }
}

pub(super) fn count_lines(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// The spaces that start a text.
pub(super) fn indent(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(' ').len()]
}
