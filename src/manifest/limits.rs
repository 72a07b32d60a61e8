//! The bounds on what reading may cost, and the count of what it has cost so far.

use super::error::ErrorKind;

/// The longest input.
pub(crate) const MAX_INPUT_BYTES: usize = 128 << 20;
/// The most mappings and lists inside one another, aliases expanded.
pub const MAX_DEPTH: usize = 120;
/// The most keys and values in one input, aliases expanded.
pub(crate) const MAX_NODES: usize = 8_000_000;
/// The most keys and values in the manifests of one input, which take far more memory to judge than live state does.
pub(super) const MAX_JUDGED_NODES: usize = 2_000_000;
/// So many bytes of those manifests count as one more node, so that no input reaches both limits.
pub(super) const BYTES_PER_JUDGED_NODE: usize = 128;
/// The most objects among them.
pub(super) const MAX_JUDGED_OBJECTS: usize = 50_000;
/// The most keys and values in one document, or in one of a list's `items`. The server stores no object near this.
pub const MAX_OBJECT_NODES: usize = 1_000_000;
/// The most keys and values that anchors and aliases may copy in one document.
pub(crate) const MAX_ALIAS_NODES: usize = 500_000;
/// The most text that anchors and aliases may copy in one input.
pub(crate) const MAX_ALIAS_BYTES: usize = 64 << 20;

/// What one input has used of its limits.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadBudget {
    pub(super) nodes: usize,
    object_nodes: usize,
    alias_nodes: usize,
    alias_bytes: usize,
}

impl ReadBudget {
    /// Has just enough left for an ordinary document, so that many can be read at once before any is counted.
    pub(super) const ADVANCE: Self =
        Self { nodes: MAX_NODES - 10_000, object_nodes: 0, alias_nodes: 0, alias_bytes: MAX_ALIAS_BYTES - (64 << 10) };

    /// Has only the keys and values left that manifests of this length may hold.
    pub(super) fn to_judge(bytes: usize) -> Self {
        Self { nodes: MAX_NODES - MAX_JUDGED_NODES + bytes / BYTES_PER_JUDGED_NODE, ..Self::default() }
    }

    /// Counts what a document has used of an [`ADVANCE`](Self::ADVANCE), if that is within the limits.
    pub(super) fn covers(&mut self, advance: Self) -> bool {
        let nodes = self.nodes + (advance.nodes - Self::ADVANCE.nodes);
        let alias_bytes = self.alias_bytes + (advance.alias_bytes - Self::ADVANCE.alias_bytes);
        let fits = nodes <= MAX_NODES && alias_bytes <= MAX_ALIAS_BYTES;
        if fits {
            (self.nodes, self.alias_bytes) = (nodes, alias_bytes);
        }
        fits
    }

    pub(super) fn start_document(&mut self) {
        self.alias_nodes = 0;
        self.start_object();
    }

    pub(super) fn start_object(&mut self) {
        self.object_nodes = 0;
    }

    pub(super) fn add_nodes(&mut self, nodes: usize) -> Result<(), ErrorKind> {
        self.nodes += nodes;
        self.object_nodes += nodes;
        if self.nodes > MAX_NODES {
            return Err(ErrorKind::TooManyNodes);
        }
        if self.object_nodes > MAX_OBJECT_NODES { Err(ErrorKind::TooManyObjectNodes) } else { Ok(()) }
    }

    /// Call this before making the copy, so that a refused one is never allocated.
    pub(super) fn add_copy(&mut self, nodes: usize, bytes: usize) -> Result<(), ErrorKind> {
        self.alias_nodes += nodes;
        self.alias_bytes += bytes;
        if self.alias_nodes > MAX_ALIAS_NODES {
            return Err(ErrorKind::TooManyAliasNodes);
        }
        if self.alias_bytes > MAX_ALIAS_BYTES { Err(ErrorKind::TooManyAliasBytes) } else { Ok(()) }
    }
}

pub(super) fn check_depth(depth: usize) -> Result<(), ErrorKind> {
    if depth > MAX_DEPTH { Err(ErrorKind::TooDeep) } else { Ok(()) }
}
