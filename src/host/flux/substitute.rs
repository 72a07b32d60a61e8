//! Flux's post-build substitution: the forms of `${VAR}` that its envsubst knows.

use wildmatch::WildMatch;

/// Defaults can hold variables.
const MAX_DEPTH: usize = 16;
/// Longest first, since each is tried as a prefix.
const OPERATORS: [&str; 19] =
    [":=", ":-", ":?", ":+", "^^", ",,", "##", "%%", "//", "/#", "/%", "=", "-", "^", ",", "#", "%", "/", ":"];

/// What a name stands for.
pub(crate) enum Variable {
    Set(String),
    Unset,
    /// It is encrypted, or may be in something that cannot be read.
    Unknown,
}

/// The text with its variables replaced. One whose value is unknown stays as it is written. The error quotes nothing.
pub(super) fn substitute(text: &str, find: &mut dyn FnMut(&str, bool) -> Variable) -> Result<String, &'static str> {
    let (mut output, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        output += before;
        rest = match after.strip_prefix('{') {
            Some(inner) => {
                let (value, rest) = expression(inner, find, 0)?;
                output += value.as_deref().unwrap_or(&format!("${{{}", &inner[..inner.len() - rest.len()]));
                rest
            }
            None => {
                output.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    Ok(output + rest)
}

type ParsedVariable<'a> = Result<(Option<String>, &'a str), &'static str>;

/// The value of what follows a `${`, and the text after its `}`.
fn expression<'a>(text: &'a str, find: &mut dyn FnMut(&str, bool) -> Variable, depth: usize) -> ParsedVariable<'a> {
    const MALFORMED: &str = "a `${` opens no variable; write `$${` to keep it";
    let (is_length, text) = text.strip_prefix('#').map_or((false, text), |rest| (true, rest));
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').ok_or(MALFORMED)?);
    let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator)).unwrap_or_default();
    if name.is_empty() || depth > MAX_DEPTH || (operator.is_empty() && !rest.starts_with('}')) {
        return Err(MALFORMED);
    }
    let separator = if operator.starts_with('/') { Some('/') } else { (operator == ":").then_some(':') };
    let (mut arguments, mut is_known, mut rest) = (vec![String::new()], true, &rest[operator.len()..]);
    loop {
        let mut chars = rest.chars();
        let (next, after) = (chars.next().ok_or(MALFORMED)?, chars.as_str());
        let piece;
        (piece, rest) = match next {
            '}' => break rest = after,
            '$' if after.starts_with('{') => expression(&after[1..], find, depth + 1)?,
            '\\' if separator == Some('/') && after.starts_with(['/', '\\']) => {
                (Some(after[..1].to_owned()), &after[1..])
            }
            _ if Some(next) == separator && arguments.len() == 1 => {
                arguments.push(String::new());
                (Some(String::new()), after)
            }
            _ => (Some(next.to_string()), after),
        };
        is_known &= piece.is_some();
        arguments.last_mut().expect("there is always one").extend(piece);
    }
    let has_default = matches!(operator, ":=" | ":-" | ":?" | ":+" | "=" | "-");
    let value = match find(name, has_default) {
        Variable::Unknown => return Ok((None, rest)),
        Variable::Set(value) => value,
        Variable::Unset => String::new(),
    };
    let result = match value {
        _ if is_length => Some(value.len().to_string()),
        _ if has_default && !value.is_empty() => Some(value),
        _ if has_default => is_known.then(|| arguments.concat()),
        _ => is_known.then(|| transform(&value, operator, &arguments)),
    };
    Ok((result, rest))
}

fn transform(value: &str, operator: &str, arguments: &[String]) -> String {
    let (first, second) = (arguments[0].as_str(), arguments.get(1).map_or("", String::as_str));
    let (head, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let cuts = (0..=value.len()).filter(|at| value.is_char_boundary(*at));
    let pattern = WildMatch::new(first);
    let mut prefixes = cuts.clone().filter(|at| pattern.matches(&value[..*at]));
    let mut suffixes = cuts.filter(|at| pattern.matches(&value[*at..]));
    match operator {
        "^^" => value.to_uppercase(),
        ",," => value.to_lowercase(),
        "^" => head.to_uppercase() + tail,
        "," => head.to_lowercase() + tail,
        "#" => value[prefixes.next().unwrap_or(0)..].to_owned(),
        "##" => value[prefixes.next_back().unwrap_or(0)..].to_owned(),
        "%" => value[..suffixes.next_back().unwrap_or(value.len())].to_owned(),
        "%%" => value[..suffixes.next().unwrap_or(value.len())].to_owned(),
        "/" => value.replacen(first, second, 1),
        "//" => value.replace(first, second),
        "/#" => value.strip_prefix(first).map_or(value.to_owned(), |rest| format!("{second}{rest}")),
        "/%" => value.strip_suffix(first).map_or(value.to_owned(), |rest| format!("{rest}{second}")),
        ":" => {
            let offset = first.parse::<isize>().unwrap_or(0);
            let start = usize::try_from(offset).unwrap_or(value.len().saturating_add_signed(offset));
            value.chars().skip(start).take(second.parse().unwrap_or(usize::MAX)).collect()
        }
        _ => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(text: &str) -> Result<String, &'static str> {
        substitute(text, &mut |name, _| match name {
            "a" => Variable::Set("one.two.three".into()),
            "secret" => Variable::Unknown,
            _ => Variable::Unset,
        })
    }

    #[test]
    fn each_form_gives_what_flux_gives() {
        for (text, expected) in [
            ("x${a}y $a $${a} $$ $", "xone.two.threey $a ${a} $ $"),
            ("${none}|${none:=d}|${none:-${a}}|${a:=d}|${none=}", "|d|one.two.three|one.two.three|"),
            ("${#a} ${a^} ${a^^}", "13 One.two.three ONE.TWO.THREE"),
            ("${a:4} ${a:4:3} ${a: -5}", "two.three two one.two.three"),
            ("${a#*.} ${a##*.} ${a%.*} ${a%%.*}", "two.three three one.two one"),
            ("${a/./-} ${a//./-} ${a/#one/1} ${a/%three/3}", "one-two.three one-two-three 1.two.three one.two.3"),
        ] {
            assert_eq!(run(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_depends_on_an_unknown_value_stays() {
        let text = "${secret} ${secret:=d} ${none:=${secret}}";
        assert_eq!(run(text).as_deref(), Ok(text));
        assert_eq!(run("${a:=${secret}}").as_deref(), Ok("one.two.three"));
    }

    #[test]
    fn a_malformed_variable_is_an_error() {
        for text in ["${", "${a", "${}", "${a b}", "${a:=x", &"${a:=".repeat(100)] {
            assert!(run(text).is_err(), "{text}");
        }
    }
}
