//! Kubernetes quantities, compared by value: `1Gi` equals `1024Mi`.

use std::fmt;

use serde_json::Value;

const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// An amount in billionths of a unit, the finest that the API server keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Quantity(pub(crate) i128);

impl Quantity {
    /// Mirrors `resource.ParseQuantity`: finer amounts round away from zero, and binary ones stop at 2^63 - 1.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.trim_end_matches('0');
        if text.is_empty() {
            return None;
        }
        let digits: i128 = format!("0{whole}{fraction}").parse().ok()?;
        let (twos, tens) = scale(suffix)?;
        let exponent = tens.checked_add(9)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let scaled = digits.saturating_mul(1 << twos);
        let power = 10_i128.saturating_pow(exponent.unsigned_abs());
        let mut nanos =
            if exponent >= 0 { scaled.saturating_mul(power) } else { scaled / power + i128::from(scaled % power != 0) };
        if twos > 0 {
            nanos = nanos.min(i128::from(i64::MAX) * NANOS_PER_UNIT);
        }
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }

    /// The quantity that a JSON string or number stands for.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text.trim()),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub(crate) fn count(count: usize) -> Self {
        Self(count as i128 * NANOS_PER_UNIT)
    }

    /// Rounded towards zero.
    pub(crate) fn whole(self) -> i128 {
        self.0 / NANOS_PER_UNIT
    }

    /// Rounded up to thousandths, as the server does with every list of resources.
    pub(crate) fn in_whole_millis(self) -> Self {
        let rest = self.0 % 1_000_000;
        Self((self.0 - rest).saturating_add(rest.signum() * 1_000_000))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((step, _)) = (1..).zip(BINARY).find(|(_, name)| *name == suffix) {
        return Some((10 * step, 0));
    }
    if let Some((step, _)) = (-3..).zip(DECIMAL).find(|(_, name)| *name == suffix) {
        return Some((0, 3 * step));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl fmt::Display for Quantity {
    /// One spelling for each amount: the shortest.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SUFFIXES: [&str; 16] =
            ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "k", "M", "G", "T", "P", "E", "m", "u", "n"];
        let spell = |suffix: &str| {
            let (twos, tens) = scale(suffix)?;
            let unit = (1 << twos) * 10_i128.pow((tens + 9).unsigned_abs());
            (self.0 % unit == 0).then(|| format!("{}{suffix}", self.0 / unit))
        };
        f.write_str(&SUFFIXES.into_iter().filter_map(spell).min_by_key(String::len).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        let same =
            [("1Gi", "1024Mi"), ("0.5Gi", "512Mi"), ("0.1", "100m"), ("1e3", "1k"), ("1E", "1e18"), ("0.1n", "1n")];
        for (a, b) in same {
            assert_eq!(Quantity::parse(a).unwrap(), Quantity::parse(b).unwrap(), "{a}");
            assert_eq!(Quantity::parse(a).unwrap().to_string(), b.replace("1024Mi", "1Gi").replace("1e18", "1E"));
        }
        assert!(Quantity::parse("1G") < Quantity::parse("1Gi"));
    }

    #[test]
    fn what_the_server_refuses_is_no_quantity() {
        for bad in ["", "1GB", "1 Gi", "1gi", "1.2.3", "${SIZE}", "1e"] {
            assert_eq!(Quantity::parse(bad), None, "{bad}");
        }
    }
}
