//! Gives a scalar its type as kubectl does: `resolve` in go-yaml v2, then sigs.k8s.io/yaml's conversion to JSON.
//!
//! `serde_yaml` would not do: it reads `0644` as a string, and writes the string `on` bare, for Kubernetes to read as true.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use libyaml_safer::ScalarStyle;
use regex_lite::Regex;
use serde_json::Value;

use super::error::ErrorKind;

const STANDARD_TAG: &str = "tag:yaml.org,2002:";

/// A scalar with its type, which means different things as a key and as a value.
#[derive(Clone)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    /// A bare `<<`.
    Merge,
}

impl Scalar {
    pub(super) fn resolve(text: String, tag: Option<&str>, style: ScalarStyle) -> Result<Self, ErrorKind> {
        let name = match tag {
            None if style == ScalarStyle::Plain => return Ok(plain(&text).unwrap_or(Self::Text(text))),
            _ => tag.and_then(|tag| tag.strip_prefix(STANDARD_TAG)).unwrap_or("str"),
        };
        match name {
            "binary" => {
                let bytes = STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| ErrorKind::Yaml("a !!binary value is not base64"))?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            "merge" if text == "<<" => Ok(Self::Merge),
            "null" | "bool" | "int" | "float" => match (name, plain(&text)) {
                ("null", Some(scalar @ Self::Null))
                | ("bool", Some(scalar @ Self::Bool(_)))
                | ("int" | "float", Some(scalar @ (Self::Int(_) | Self::Unsigned(_))))
                | ("float", Some(scalar @ Self::Float(_))) => Ok(scalar),
                _ => Err(ErrorKind::Yaml("a value is not of the type that its tag names")),
            },
            _ => Ok(Self::Text(text)),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, ErrorKind> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Float(value) if value.is_finite() => number(value),
            Self::Float(_) => return Err(ErrorKind::Yaml("JSON has no infinity or NaN; quote the value")),
            // The parser's buffer is up to twice the size, and the allocator would not shrink it in place.
            Self::Text(text) if text.capacity() > 32 => text.as_str().into(),
            Self::Text(text) => text.into(),
            Self::Merge => "<<".into(),
        })
    }

    pub(super) fn into_key(self) -> Result<String, ErrorKind> {
        Ok(match self {
            Self::Null => return Err(ErrorKind::Yaml("a key is null; quote it")),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Unsigned(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => text,
            Self::Merge => "<<".to_owned(),
        })
    }
}

/// A finite float as JSON. Go prints a whole one without a fraction, so the server sees an integer.
pub(super) fn number(value: f64) -> Value {
    // Printing gives the shortest digits, as in Go, where a cast would give the exact binary value.
    let digits = value.to_string();
    digits.parse::<i64>().map(Value::from).or_else(|_| digits.parse::<u64>().map(Value::from)).unwrap_or(value.into())
}

/// What an unquoted scalar is, unless it is a string.
fn plain(text: &str) -> Option<Scalar> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Scalar::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Scalar::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        "<<" => Scalar::Merge,
        _ if text.starts_with('.') => {
            // Here Go's ParseFloat sees the underscores, and allows them only between digits.
            let is_digit = |c: char| c.is_ascii_digit();
            let parts_digits = |at: usize| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
            return float(&text.replace('_', "")).filter(|_| text.match_indices('_').all(|(at, _)| parts_digits(at)));
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            return integer(&digits).or_else(|| float(&digits));
        }
        _ => return None,
    })
}

/// Whether text would be read as something other than itself if it were not quoted.
pub(super) fn needs_quotes(text: &str) -> bool {
    plain(text).is_some()
}

/// Whether go-yaml's `parseTimestamp` takes the text.
pub(super) fn is_timestamp(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d([.,]\d+)?";
        let form = format!(r"^(\d{{4}})-(\d\d?)-(\d\d?)([Tt]{time}(Z|[+-]\d\d:\d\d)| +{time})?$");
        Regex::new(&form).expect("this is a regular expression")
    });
    let Some(parts) = FORM.captures(text) else { return false };
    let (Ok(year), Ok(month), Ok(day)) = (parts[1].parse(), parts[2].parse(), parts[3].parse()) else { return false };
    jiff::civil::Date::new(year, month, day).is_ok()
}

fn integer(text: &str) -> Option<Scalar> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // go-yaml tries binary a second time without the prefix, which lets a sign follow it.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    let large = if !text.starts_with('+') { u64::try_from(value).ok() } else { None };
    i64::try_from(value).ok().map(Scalar::Int).or(large.map(Scalar::Unsigned))
}

fn float(text: &str) -> Option<Scalar> {
    text.parse::<f64>().ok().filter(|value| value.is_finite()).map(Scalar::Float)
}

/// Go's `strconv.FormatFloat(value, 'g', -1, 32)`.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
