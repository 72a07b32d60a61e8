//! Explains what a merge keeps although the manifest contradicts it, with the command that clears it.

use serde_json::{Value, json};

use super::{Case, Cause, Class};
use crate::object::shell_word;
use crate::path::FieldPath;
use crate::rules::diff::translate;

/// A longer patch is no help in a diagnostic.
const MAX_PATCH_BYTES: usize = 600;

/// The cause for a struct whose `keys` do not go together after the merge.
pub(super) fn cause(case: &Case, rule: &str, node: &FieldPath, keys: &[&str], why: &str) -> Cause {
    let own = case.own_path(node);
    let in_live = translate(node, case.merged(), &case.live, case.model.shape).unwrap_or_else(|| node.clone());
    let mut kept: Vec<&str> = Vec::new();
    let mut operations = Vec::new();
    // What the manifest sets goes in the same patch, or the server would put a removed default straight back.
    for key in keys {
        let pointer = in_live.key(key).pointer();
        let wanted = own.key(key).get(&case.sent).filter(|value| !value.is_null());
        let may_show = !case.run.redactor.show(&case.subject.id, &own.key(key), wanted).is_masked();
        match (in_live.key(key).get(&case.live), wanted) {
            (Some(_), None) => {
                kept.push(key);
                operations.push(json!({"op": "remove", "path": pointer}));
            }
            (live, Some(wanted)) if live != Some(wanted) && may_show => {
                operations.push(json!({"op": "add", "path": pointer, "value": wanted}));
            }
            (None | Some(_), _) => {}
        }
    }
    let place = kept.first().or(keys.first()).map_or_else(|| node.clone(), |key| node.key(key));
    let reason = format!("{why} The manifest is valid, but the merge keeps a leftover of the live object.");
    let mut cause = case.cause(Class::Leftover, rule, &place, reason);
    cause.finding.desired = case.run.redactor.show(&case.subject.id, &place, case.own_path(&place).get(&case.sent));
    let (object, patch) = (case.subject.id.kubectl_arguments(), Value::from(operations).to_string());
    let command = if patch.len() <= MAX_PATCH_BYTES && patch != "[]" {
        format!("kubectl patch {object} --type json -p {}", shell_word(&patch))
    } else {
        format!("kubectl edit {object}")
    };
    cause.with_remedy("clear the leftover", command)
}
