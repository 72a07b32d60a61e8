//! Writes kustomize patches, and other long texts, into a file as literal blocks, which a reviewer can read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::operations::{self, PatchOperation};
use crate::manifest::{ReadError, Stream};
use crate::model::object::{items, text};
use crate::model::path::FieldPath;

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
    let (start, rest) = line.split_once(&format!(": {SLOT}"))?;
    let key = start.trim_start_matches(' ');
    let indent = &start[..start.len() - key.len()];
    let patch = patches.get(rest.trim_end().parse::<usize>().ok()?)?;
    let ending = if rest.ends_with("\r\n") { "\r\n" } else { "\n" };
    let lines: String = patch.lines().map(|line| format!("{indent}  {line}{ending}")).collect();
    key.chars().all(|c| c.is_ascii_alphabetic() || c == '.').then(|| format!("{start}: |{ending}{lines}"))
}

/// A `kustomization.yaml` with these edits in the place of its patch that has this target and starts with this header.
pub(crate) fn set_patch(overlay: &Stream, target: &Value, header: &str, edits: &[PatchOperation]) -> Result<String> {
    let texts = Vec::from_iter((!edits.is_empty()).then(|| header.to_owned() + &operations::write(edits)));
    let file = &overlay.manifests().first().context("its kustomization.yaml is empty")?.value;
    let with = |texts: Vec<String>| {
        let mut patches = items(file, "/patches").to_vec();
        patches.retain(|patch| !(patch["target"] == *target && text(patch, "/patch").starts_with(header)));
        patches.extend(texts.into_iter().map(|text| json!({"target": target, "patch": text})));
        let mut changed = file.clone();
        FieldPath::of(&["patches"]).put(&mut changed, (!patches.is_empty()).then(|| patches.into()));
        changed
    };
    Ok(rewrite(overlay, 0, &texts, with)?)
}
