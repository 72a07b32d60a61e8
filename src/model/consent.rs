//! Consent that stands on a live object, where the gate reads it.
//!
//! It names the object's uid, so no chart can give it beforehand, and it holds for no later object of that name.

use jiff::Timestamp;
use serde_json::Value;

use super::command::ShellCommand;
use super::object::{ObjectId, annotation, uid};

/// Its value is `UID`, or `UID@TIME` for consent that ends.
pub(crate) const ANNOTATION: &str = "holdfast/consent";

pub(crate) fn until(object: &Value, end: Timestamp) -> String {
    format!("{}@{end:.0}", uid(object))
}

pub(crate) fn is_given(object: &Value, now: Timestamp) -> bool {
    let Some(value) = annotation(object, ANNOTATION) else { return false };
    match value.split_once('@') {
        Some((named, end)) => named == uid(object) && end.parse::<Timestamp>().is_ok_and(|end| now < end),
        None => value == uid(object) && !value.is_empty(),
    }
}

/// The command that gives it.
pub(crate) fn command(object: &Value) -> ShellCommand {
    let change = format!("{ANNOTATION}={}", uid(object));
    ShellCommand::new(&["kubectl", "annotate", "--overwrite"]).with_object(&ObjectId::of(object)).with([change])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_holds_for_one_object_until_its_end() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let object = |value: &str| json!({"metadata": {"uid": "one", "annotations": {ANNOTATION: value}}});
        let timed = until(&object(""), at(60));
        assert!(is_given(&object("one"), at(0)) && is_given(&object(&timed), at(59)));
        for value in ["", "true", "two", "one@never", &timed, &timed.replace("one", "two")] {
            assert!(!is_given(&object(value), at(60)), "{value}");
        }
    }
}
