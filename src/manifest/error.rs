//! Why text could not be read, said without quoting it: any part of it may be a Secret's value.

use super::limits::{
    BYTES_PER_JUDGED_NODE, MAX_ALIAS_BYTES, MAX_ALIAS_NODES, MAX_DEPTH, MAX_INPUT_BYTES, MAX_JUDGED_NODES,
    MAX_JUDGED_OBJECTS, MAX_NODES, MAX_OBJECT_NODES,
};

/// Text that is not a stream of manifests. The message never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {kind}")]
pub struct ReadError {
    /// The line of the fault, counted from 1.
    pub line: usize,
    pub(super) kind: ErrorKind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ErrorKind {
    #[error("invalid YAML: {0}")]
    Yaml(&'static str),
    #[error("invalid YAML: {problem} {context} that starts on line {line}")]
    YamlWithin { problem: &'static str, context: &'static str, line: usize },
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("expected a Kubernetes object, found {0}")]
    NotAnObject(&'static str),
    #[error("the input is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20)]
    TooLarge,
    #[error("values are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the input holds more than the limit of {MAX_NODES} keys and values")]
    TooManyNodes,
    #[error(
        "the manifests hold more than the limit of {MAX_JUDGED_NODES} keys and values, less one for every \
         {BYTES_PER_JUDGED_NODE} bytes; check them in parts"
    )]
    TooManyJudgedNodes,
    #[error("there are more than the limit of {MAX_JUDGED_OBJECTS} objects; check them in parts")]
    TooManyJudgedObjects,
    #[error("one object holds more than the limit of {MAX_OBJECT_NODES} keys and values")]
    TooManyObjectNodes,
    #[error("anchors and aliases copy more than the limit of {MAX_ALIAS_NODES} keys and values in one document")]
    TooManyAliasNodes,
    #[error("anchors and aliases copy more than the limit of {} MiB of text", MAX_ALIAS_BYTES >> 20)]
    TooManyAliasBytes,
}

impl ErrorKind {
    pub(super) fn at(self, line: usize) -> ReadError {
        ReadError { line, kind: self }
    }
}
