//! The ASCII part of the Unicode classes of a regular expression, such as `\p{L}`. Whole, their tables are too large.

/// The general categories that have ASCII characters, each with its ranges.
const CATEGORIES: [(&str, &[&str]); 13] = [
    ("Cc", &["\0\x1f", "\x7f\x7f"]),
    ("Ll", &["az"]),
    ("Lu", &["AZ"]),
    ("Nd", &["09"]),
    ("Pc", &["__"]),
    ("Pd", &["--"]),
    ("Pe", &["))", "]]", "}}"]),
    ("Po", &["!#", "%'", "**", ",,", "./", ":;", "?@", "\\\\"]),
    ("Ps", &["((", "[[", "{{"]),
    ("Sc", &["$$"]),
    ("Sk", &["^^", "``"]),
    ("Sm", &["++", "<>", "||", "~~"]),
    ("Zs", &["  "]),
];

/// The other categories, and the usual scripts.
const WITHOUT_ASCII: &str = "Cf Cn Co Cs Lm Lo Lt M Mc Me Mn Nl No Pf Pi So Zl Zp Arabic Armenian Bengali Cyrillic \
                             Devanagari Georgian Greek Han Hangul Hebrew Hiragana Inherited Katakana Tamil Thai";

/// The pattern with each class spelt out for ASCII text. None if it has no such class, or an unknown one.
pub(super) fn in_ascii(pattern: &str) -> Option<String> {
    let (mut rest, mut spelt) = (pattern, String::new());
    let (mut in_brackets, mut has_class) = (false, false);
    while let Some(next) = rest.chars().next() {
        let length = match next {
            '\\' if rest[1..].starts_with(['p', 'P']) => {
                let (name, after) = match rest[2..].strip_prefix('{') {
                    Some(braced) => braced.split_once('}')?,
                    None => rest[2..].split_at_checked(1)?,
                };
                let negated = rest[1..].starts_with('P') != name.starts_with('^');
                // Go folds case before it negates, which a list of characters cannot express.
                if negated && (name.ends_with("Lu") || name.ends_with("Ll")) && pattern.contains("(?") {
                    return None;
                }
                let ranges = ranges(name.strip_prefix('^').unwrap_or(name), negated)?;
                spelt += &if in_brackets { ranges } else { format!("[{ranges}]") };
                (rest, has_class) = (after, true);
                continue;
            }
            '\\' => 1 + rest[1..].chars().next()?.len_utf8(),
            '[' if in_brackets && rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            '[' if !in_brackets => {
                in_brackets = true;
                // A bracket that comes first is a character of the class.
                ["[^]", "[]"].iter().find(|open| rest.starts_with(**open)).map_or(1, |open| open.len())
            }
            _ => {
                in_brackets &= next != ']';
                next.len_utf8()
            }
        };
        spelt += &rest[..length];
        rest = &rest[length..];
    }
    has_class.then_some(spelt)
}

/// The ranges of a class, as they are written between brackets.
fn ranges(name: &str, negated: bool) -> Option<String> {
    let named = Vec::from_iter(CATEGORIES.iter().filter(|(category, _)| match name {
        "Any" => true,
        "Latin" => category.starts_with('L'),
        "Common" => !category.starts_with('L'),
        _ => !name.is_empty() && category.starts_with(name),
    }));
    if named.is_empty() && !WITHOUT_ASCII.split(' ').any(|known| known == name) {
        return None;
    }
    let all = || named.iter().flat_map(|(_, ranges)| *ranges).map(|range| range.as_bytes());
    let codes =
        Vec::from_iter((0..0x80).filter(|code| all().any(|ends| (ends[0]..=ends[1]).contains(code)) != negated));
    let runs = codes.chunk_by(|a, b| a + 1 == *b).map(|run| format!(r"\x{:02x}-\x{:02x}", run[0], run[run.len() - 1]));
    // No ASCII text has the last range, which keeps the class from being empty.
    Some(runs.chain([r"\x80-\x80".to_owned()]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        regex_lite::Regex::new(&in_ascii(pattern).unwrap()).unwrap().is_match(text)
    }

    #[test]
    fn every_ascii_character_is_in_one_category() {
        for text in (0..0x80u8).map(|code| char::from(code).to_string()) {
            let has = |(name, _): &&(&str, _)| matches(&format!(r"\p{{{name}}}"), &text);
            assert_eq!(CATEGORIES.iter().filter(has).count(), 1, "{text:?}");
        }
    }

    #[test]
    fn a_class_works_in_each_spelling_and_place() {
        for (pattern, good, bad) in [
            (r"^[\p{L}.]+$", "a.Example", "a1"),
            (r"^([\p{L}\p{Z}\p{N}_.:/=+\-@]*)$", "team = a/1", "a,b"),
            (r"^\pL\PL$", "a1", "ab"),
            (r"^[^\p{Lu}]\p{^N}$", "aa", "a1"),
            (r"^[]\pN[:upper:]]\pS$", "]$", "a$"),
            (r"^[\p{Han}a]\P{Greek}\\p$", r"a!\p", r"b!\p"),
            (r"^[\p{N}-]+$", "1-2", "1.2"),
        ] {
            assert!(matches(pattern, good) && !matches(pattern, bad), "{pattern}");
        }
        for other in [r"\\p{L}", r"\p{Ogham}", r"\p{", r"(?i)\P{Lu}"] {
            assert_eq!(in_ascii(other), None, "{other}");
        }
    }
}
