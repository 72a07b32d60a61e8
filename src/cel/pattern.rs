//! Regular expressions, for `matches` and for a schema's `pattern`, priced by their compiled size.

use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};

use super::cache::Cache;
use super::{Budget, Fault, Unevaluated, classes};

const MAX_PATTERN_BYTES: usize = 8192;
const MAX_CACHED_PATTERNS: usize = 128;
/// A search takes time in proportion to the compiled size, which only a failed build reveals.
const COMPILED_SIZES: [usize; 5] = [2 << 10, 8 << 10, 32 << 10, 128 << 10, 512 << 10];
const COMPILED_BYTES_PER_STEP: usize = 512;
/// A search keeps every group's position for every state.
const MAX_SIZE_TIMES_GROUPS: usize = 8 << 20;

pub(crate) struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
    /// Whether it has Unicode classes, of which only the ASCII part is known.
    ascii_only: bool,
}

impl Pattern {
    pub(crate) fn of(source: &str, budget: &Budget) -> Result<Arc<Self>, Fault> {
        static PATTERNS: Cache<Pattern> = Cache::new(MAX_CACHED_PATTERNS);
        if source.len() > MAX_PATTERN_BYTES {
            return Err(Fault::unevaluated(format!("a regular expression is longer than {MAX_PATTERN_BYTES} bytes")));
        }
        let pattern = PATTERNS.get_or_make(source, || Self::compile(source));
        // A failed build is the dearest: it has tried every size.
        budget.spend(pattern.as_ref().map_or(MAX_PATTERN_BYTES, |pattern| pattern.steps_per_byte))?;
        pattern.map_err(Fault::Unevaluated)
    }

    fn compile(source: &str) -> Result<Self, Unevaluated> {
        let narrowed = classes::in_ascii(source);
        let (source, ascii_only) = (narrowed.as_deref().unwrap_or(source), narrowed.is_some());
        let groups = source.matches('(').count();
        let build = |size: usize| {
            let regex = RegexBuilder::new(source).size_limit(size).build().ok()?;
            Some(Self { regex, steps_per_byte: size / COMPILED_BYTES_PER_STEP, ascii_only })
        };
        let mut sizes = COMPILED_SIZES.into_iter().filter(|size| size.saturating_mul(groups) <= MAX_SIZE_TIMES_GROUPS);
        sizes
            .find_map(build)
            .ok_or_else(|| Unevaluated("a regular expression is too large, or uses syntax that holdfast lacks".into()))
    }

    fn covers(&self, text: &str) -> Result<(), Fault> {
        if self.ascii_only && !text.is_ascii() {
            return Err(Fault::unevaluated(r"holdfast matches a class such as \p{L} only against ASCII text"));
        }
        Ok(())
    }

    pub(crate) fn is_match(&self, text: &str, budget: &Budget) -> Result<bool, Fault> {
        self.covers(text)?;
        budget.spend(text.len().saturating_mul(self.steps_per_byte))?;
        Ok(self.regex.is_match(text))
    }

    /// The first `limit` matches.
    pub(super) fn find<'t>(&self, text: &'t str, limit: usize, budget: &Budget) -> Result<Vec<&'t str>, Fault> {
        self.covers(text)?;
        // Each search may scan to the end of the text.
        let pay = |from: usize| budget.spend((text.len() - from + 1).saturating_mul(self.steps_per_byte));
        pay(0)?;
        self.regex.find_iter(text).take(limit).map(|found| pay(found.end()).map(|()| found.as_str())).collect()
    }
}
