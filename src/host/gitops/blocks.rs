//! Writes kustomize patches into a file as literal blocks, which a reviewer can read.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::{ReadError, Stream};

/// Holds a patch's place in the text until it is written as a block.
const SLOT: &str = "holdfast-patch-slot-";

/// The file with another object at `index`. `with` makes that object from the texts of its patches.
pub(crate) fn rewrite(
    file: &Stream,
    index: usize,
    patches: &[String],
    with: impl Fn(Vec<String>) -> Value,
) -> Result<String, ReadError> {
    // The writer quotes a new string of several lines. The second splice fills the slots where no block can stand, as
    // in JSON, and vouches for the rest.
    let slots = (0..patches.len()).map(|index| format!("{SLOT}{index}")).collect();
    let slotted = file.splice(&BTreeMap::from([(index, with(slots))]));
    let blocks: String =
        slotted.split_inclusive('\n').map(|line| block(line, patches).unwrap_or_else(|| line.to_owned())).collect();
    let text = if Stream::read(&blocks).is_ok() { &blocks } else { &slotted };
    Ok(Stream::read(text)?.splice(&BTreeMap::from([(index, with(patches.to_vec()))])))
}

/// The patch whose slot is on this line, as a literal block.
fn block(line: &str, patches: &[String]) -> Option<String> {
    let (indent, rest) = line.split_once(&format!("patch: {SLOT}"))?;
    let patch = patches.get(rest.trim_end().parse::<usize>().ok()?)?;
    let ending = if rest.ends_with("\r\n") { "\r\n" } else { "\n" };
    let lines: String = patch.lines().map(|line| format!("{indent}  {line}{ending}")).collect();
    indent.chars().all(|c| c == ' ').then(|| format!("{indent}patch: |{ending}{lines}"))
}
