//! The server's limit on annotations, which client-side kubectl passes by copying the whole manifest into one.

use serde_json::Value;

use super::{ApplyRequest, Category, Judgement, Problem};
use crate::model::command::ShellCommand;
use crate::model::object::LAST_APPLIED;
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::policy::Applier;

/// `TotalAnnotationSizeLimitB`, for all keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn check(request: &ApplyRequest, found: &mut Judgement) {
    let annotations = request.merged()["metadata"]["annotations"].as_object().into_iter().flatten();
    let size = |(key, value): (&String, &Value)| key.len() + value.as_str().map_or(0, str::len);
    let own: usize = annotations.filter(|(key, _)| *key != LAST_APPLIED).map(size).sum();
    let problem = |reason: String| {
        let path = FieldPath::of(&["metadata", "annotations"]);
        let mut problem = request.problem(Category::Invalid, "annotations-size", &FieldPath::default(), reason);
        (problem.finding.path, problem.paths) = (path.clone(), vec![path]);
        problem.outlasts_dry_run()
    };
    if own > MAX_ANNOTATION_BYTES {
        let reason = format!("The annotations take {own} bytes, and the server allows {MAX_ANNOTATION_BYTES}.");
        return found.problems.push(problem(reason));
    } else if request.method.applier != Applier::Client {
        return;
    }
    // kubectl leaves an earlier copy out of the new one, and ends it with a line break.
    let earlier = request.sent["metadata"]["annotations"].get(LAST_APPLIED);
    let earlier = earlier.map_or(0, |copy| text_size(LAST_APPLIED) + 1 + json_size(copy));
    let total = own + LAST_APPLIED.len() + json_size(&request.sent) - earlier + 1;
    if total <= MAX_ANNOTATION_BYTES {
        return;
    }
    let reason = format!(
        "Client-side kubectl apply copies the manifest into an annotation. The annotations would take {total} bytes, \
         and the server allows {MAX_ANNOTATION_BYTES}."
    );
    if request.is_surely_kubectl() {
        let apply = ShellCommand::new(&["kubectl", "apply", "--server-side"]);
        found.problems.push(problem(reason).with_remedy(Goal::ApplyServerSide, Means::Run(apply)));
    } else {
        let reason = format!("It is too large unless it is applied with --server-side. {reason}");
        found.problems.push(Problem { category: Category::Unchecked, ..problem(reason) });
    }
}

/// The length of a value as Go writes it in JSON.
fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text_size(text),
        Value::Array(list) => 1 + list.len().max(1) + list.iter().map(json_size).sum::<usize>(),
        Value::Object(map) => {
            1 + map.len().max(1) + map.iter().map(|(key, item)| text_size(key) + 1 + json_size(item)).sum::<usize>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string().len(),
    }
}

fn text_size(text: &str) -> usize {
    let size = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
        _ => c.len_utf8(),
    };
    2 + text.chars().map(size).sum::<usize>()
}
