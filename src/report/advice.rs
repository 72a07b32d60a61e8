//! The last lines of a run that stops: what resolves all of it, in the form that its host takes.

use super::Setting;
use crate::model::object::ObjectId;
use crate::model::outcome::{Advice, Outcome, Way};
use crate::model::words::{first_few, shell_word, short_digest};
use crate::policy::Rule;

/// How a user gives a run another flag.
#[derive(Clone, Debug, Default)]
pub(crate) enum Rerun {
    /// By adding it to a command that is not repeated, since Helm's words can hold passwords.
    #[default]
    Flags,
    /// In holdfast's own command line, which has these arguments.
    Command(Vec<String>),
    /// Through Helm's `--post-renderer-args`.
    PostRenderer,
    /// In a KRM function's config.
    Config,
}

/// A sentence, and the lines to paste.
pub(super) fn of(outcome: &Outcome, setting: &Setting) -> Option<(String, Vec<String>)> {
    let (ways, rules) = match outcome.advice.as_ref()? {
        Advice::Stuck(ids) => return Some((stuck(ids), Vec::new())),
        Advice::Flag(way) => (vec![*way], Vec::new()),
        Advice::Rules(rules) => rules.iter().map(|(id, way)| (*way, Rule::text(id, *way))).unzip(),
    };
    let goals = [(Way::Pin, "keeping live values"), (Way::Recreate, "replacing objects"), (Way::Move, "moving data")];
    let goals = Vec::from_iter(goals.iter().filter(|(way, _)| ways.contains(way)).map(|(_, goal)| *goal));
    let replaces = ways.iter().any(|way| *way != Way::Pin);

    let mut lines = Vec::new();
    let (flag, value) = if rules.is_empty() {
        ("--on-change", ways.first()?.on_change().to_owned())
    } else {
        // A name of its own, so that pasting overwrites no other policy.
        let file = format!("holdfast-{:.6}.yaml", short_digest(&rules.concat()));
        lines.push(format!("cat > {file} <<'EOF'"));
        lines.extend(["apiVersion: holdfast/v1", "kind: Policy", "spec:", "  rules:"].map(str::to_owned));
        lines.extend(rules.iter().map(|rule| format!("    - {rule}")).chain(["EOF".to_owned()]));
        ("--policy", file)
    };
    let (how, last) = match &setting.rerun {
        Rerun::Command(arguments) if replaces && setting.filtering && !has(arguments, "--mark-for") => {
            let filter = with_flag(arguments, flag, &value, rules.is_empty());
            // A recreation asks the cluster itself.
            let recreate = without(&without(&filter, "--live"), "--previous");
            lines.push(command("holdfast recreate", &recreate));
            if ways.contains(&Way::Pin) {
                ("give the manifests to `holdfast recreate`, and then to the filter", command("holdfast", &filter))
            } else {
                ("first give the same manifests to", String::new())
            }
        }
        Rerun::Config if rules.is_empty() => ("set in the function's config", format!("onChange: {value}")),
        Rerun::Config => {
            lines = rules.iter().map(|rule| format!("  - {rule}")).collect();
            lines.insert(0, "rules:".to_owned());
            ("put these rules first in the function's Policy", String::new())
        }
        Rerun::Command(arguments) => {
            let how = if setting.filtering { "filter with" } else { "run" };
            (how, command("holdfast", &with_flag(arguments, flag, &value, rules.is_empty())))
        }
        Rerun::PostRenderer if replaces => ("run `helm holdfast upgrade` with", format!("{flag} {value}")),
        Rerun::PostRenderer => ("give Helm", format!("--post-renderer-args={flag}={value}")),
        Rerun::Flags => ("run the same command with", format!("{flag} {value}")),
    };
    let how = match (&setting.rerun, rules.is_empty()) {
        (Rerun::Flags | Rerun::PostRenderer, false) => format!("save this policy, and {how} the last line's flag"),
        (Rerun::Config, _) if replaces => format!("{how} as below, and {}", setting.recreate_command),
        _ => how.to_owned(),
    };
    lines.extend((!last.is_empty()).then_some(last));
    Some((format!("To resolve the whole run by {}, {how}:", goals.join(" and ")), lines))
}

/// The arguments with one more flag, which goes before any `--`.
fn with_flag(arguments: &[String], flag: &str, value: &str, replaces_earlier: bool) -> Vec<String> {
    let mut arguments = if replaces_earlier { without(arguments, flag) } else { arguments.to_vec() };
    let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, [flag.to_owned(), value.to_owned()]);
    arguments
}

fn has(arguments: &[String], flag: &str) -> bool {
    without(arguments, flag).len() < arguments.len()
}

fn command(program: &str, arguments: &[String]) -> String {
    arguments.iter().fold(program.to_owned(), |line, word| format!("{line} {}", shell_word(word)))
}

fn stuck(ids: &[ObjectId]) -> String {
    match ids {
        [] => "No one command resolves the whole run: the ways out above do not work together.".to_owned(),
        _ => format!(
            "No one command resolves the whole run. First see to {}.",
            first_few(ids.iter().map(ObjectId::to_string))
        ),
    }
}

/// The arguments, less each use of a flag that takes a value.
pub(crate) fn without(arguments: &[String], flag: &str) -> Vec<String> {
    let is_it = |at: usize| {
        arguments[at].split('=').next() == Some(flag) || at.checked_sub(1).is_some_and(|at| arguments[at] == flag)
    };
    (0..arguments.len()).filter(|at| !is_it(*at)).map(|at| arguments[at].clone()).collect()
}
