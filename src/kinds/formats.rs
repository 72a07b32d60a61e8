//! The rows of `formats.yaml`: which images keep data in which format, and in which version of it.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserialize;
use wildmatch::WildMatchPattern;

pub(crate) static FORMATS: LazyLock<Vec<DataFormat>> =
    LazyLock::new(|| crate::manifest::embedded(include_str!("formats.yaml")));

/// The head of `formats.yaml` describes the fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DataFormat {
    pub(crate) name: String,
    images: Vec<String>,
    major: MajorPattern,
    #[serde(default)]
    allows: Allowed,
    pub(crate) folder: Option<String>,
    #[serde(default)]
    pub(crate) variables: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Allowed {
    #[default]
    Same,
    Next,
    Newer,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct MajorPattern(Regex);

impl TryFrom<String> for MajorPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let regex = Regex::new(&pattern).map_err(|error| format!("this is no pattern: {error}"))?;
        if regex.captures_len() < 2 {
            return Err(r"the pattern needs a group around the version, as in ^(\d+)".to_owned());
        }
        Ok(Self(regex))
    }
}

impl DataFormat {
    pub(crate) fn is_for(&self, image: &str) -> bool {
        let repository = format!("/{}", repository(image));
        self.images.iter().any(|wanted| WildMatchPattern::<'*', '\0'>::new(&format!("*/{wanted}")).matches(&repository))
    }

    /// The version that an image's tag gives, such as `16` or `9.6`.
    pub(crate) fn major<'a>(&self, image: &'a str) -> Option<&'a str> {
        Some(self.major.0.captures(split(image).1)?.get(1)?.as_str())
    }

    /// Whether the new version opens the files of the old one.
    pub(crate) fn opens(&self, old: &str, new: &str) -> bool {
        let numbers = |version: &str| version.split('.').map(str::parse).collect::<Result<Vec<u64>, _>>();
        let (Ok(from), Ok(to)) = (numbers(old), numbers(new)) else { return old == new };
        match self.allows {
            Allowed::Same => from == to,
            Allowed::Next => from <= to && to[0] - from[0] <= 1,
            Allowed::Newer => from <= to,
        }
    }
}

/// An image's name, with its registry and without its tag or digest.
pub(crate) fn repository(image: &str) -> &str {
    split(image).0
}

/// The repository and the tag. A registry's port has a colon too.
fn split(image: &str) -> (&str, &str) {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    match named.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, tag),
        _ => (named, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_of_images_gives_its_major_version() {
        for (image, major) in [
            ("postgres:16", Some("16")),
            ("docker.io/library/postgres:15.4-alpine@sha256:00", Some("15")),
            ("mirror.test:5000/postgres:9.6.24", Some("9.6")),
            ("postgres:18beta1", Some("18")),
            ("postgis/postgis:16-3.4", Some("16")),
            ("pgvector/pgvector:pg17", Some("17")),
            ("pgvector/pgvector:0.8.0-pg16-trixie", Some("16")),
            ("registry-1.docker.io/bitnamilegacy/postgresql:14.5.0-debian-11-r35", Some("14")),
            ("postgres:latest", None),
            ("mirror.test:5000/postgres", None),
        ] {
            let row = FORMATS.iter().find(|row| row.is_for(image)).expect(image);
            assert_eq!(row.major(image), major, "{image}");
        }
        for other in ["bitnami/postgres-exporter:0.15", "quay.io/not-postgres:1", "postgres/other:1"] {
            assert!(!FORMATS.iter().any(|row| row.is_for(other)), "{other}");
        }
    }
}
