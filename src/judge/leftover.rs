//! Explains what a merge keeps although the manifest contradicts it, with the command that clears it.

use serde_json::{Value, json};

use super::{ApplyRequest, Category, Problem};
use crate::model::path::FieldPath;
use crate::model::words::shell_word;
use crate::schema::diff::translate;

/// A longer patch is no help in a diagnostic.
const MAX_PATCH_BYTES: usize = 600;

/// The problem for a struct whose `keys` do not go together after the merge.
pub(super) fn problem(request: &ApplyRequest, rule: &str, node: &FieldPath, keys: &[&str], why: &str) -> Problem {
    let own = request.own_path(node);
    let in_live =
        translate(node, request.merged(), &request.live, request.decoder.shape).unwrap_or_else(|| node.clone());
    let mut kept: Vec<&str> = Vec::new();
    let mut operations = Vec::new();
    // What the manifest sets goes in the same patch, or the server would put a removed default straight back.
    for key in keys {
        let pointer = in_live.key(key).pointer();
        let wanted = own.key(key).get(&request.sent).filter(|value| !value.is_null());
        let may_show = !request.upgrade.redactor.show(&request.rendered.id, &own.key(key), wanted).is_masked();
        match (in_live.key(key).get(&request.live), wanted) {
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
    let mut problem = request.problem(Category::Leftover, rule, &place, reason);
    problem.finding.desired =
        request.upgrade.redactor.show(&request.rendered.id, &place, request.own_path(&place).get(&request.sent));
    let (object, patch) = (request.rendered.id.kubectl_arguments(), Value::from(operations).to_string());
    let command = if patch.len() <= MAX_PATCH_BYTES && patch != "[]" {
        format!("kubectl patch {object} --type json -p {}", shell_word(&patch))
    } else {
        format!("kubectl edit {object}")
    };
    problem.with_remedy("clear the leftover", command)
}
