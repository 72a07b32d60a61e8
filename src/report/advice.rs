//! The last lines of a run that stops: what resolves all of it, in the form that its host takes.

use super::Setting;
use crate::model::command::ShellCommand;
use crate::model::object::ObjectId;
use crate::model::outcome::{Advice, Outcome};
use crate::model::remedy::Way;
use crate::model::words::{first_few, short_digest};
use crate::policy::{OnChange, Rule};

/// How a user gives a run another flag.
#[derive(Clone, Debug, Default)]
pub(crate) enum Rerun {
    /// By adding it to a command that is not repeated, since Helm's words can hold passwords.
    #[default]
    Flags,
    /// In holdfast's own command line, which is this.
    Command(ShellCommand),
    /// Through Helm's `--post-renderer-args`.
    PostRenderer,
    /// In a KRM function's config.
    Config,
    /// In the settings of Argo CD's plugin.
    Plugin,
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
        ("--on-change", OnChange::from(*ways.first()?).to_string())
    } else {
        // A name of its own, so that pasting overwrites no other policy.
        let file = format!("holdfast-{:.6}.yaml", short_digest(&rules.concat()));
        lines.push(format!("cat > {file} <<'EOF'"));
        lines.extend(["apiVersion: holdfast/v1", "kind: Policy", "spec:", "  rules:"].map(str::to_owned));
        lines.extend(rules.iter().map(|rule| format!("    - {rule}")).chain(["EOF".to_owned()]));
        ("--policy", file)
    };
    // A later `--policy` adds to the earlier ones, and a later `--on-change` takes their place.
    let with_advice = |command: &ShellCommand| {
        let command = if rules.is_empty() { command.clone().without(flag) } else { command.clone() };
        command.with_flag(flag, [&value])
    };
    let (how, last) = match &setting.rerun {
        Rerun::Command(command) if replaces && setting.filtering && !command.has("--mark-for") => {
            let filter = with_advice(command);
            // A recreation asks the cluster itself.
            lines.push(filter.clone().without("--live").without("--previous").with_subcommand("recreate").to_string());
            if ways.contains(&Way::Pin) {
                ("give the manifests to `holdfast recreate`, and then to the filter", filter.to_string())
            } else {
                ("first give the same manifests to", String::new())
            }
        }
        Rerun::Plugin if rules.is_empty() => ("set in the plugin's env", format!("{flag} {value}")),
        Rerun::Plugin => {
            lines = lines[1..lines.len() - 1].to_vec();
            ("commit this policy to the source's folder, and name its file in the plugin's POLICY", String::new())
        }
        Rerun::Config if rules.is_empty() => ("set in the function's config", format!("onChange: {value}")),
        Rerun::Config => {
            lines = rules.iter().map(|rule| format!("  - {rule}")).collect();
            lines.insert(0, "rules:".to_owned());
            ("put these rules first in the function's Policy", String::new())
        }
        Rerun::Command(command) => {
            let how = if setting.filtering { "filter with" } else { "run" };
            (how, with_advice(command).to_string())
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

fn stuck(ids: &[ObjectId]) -> String {
    match ids {
        [] => "No one command resolves the whole run: the ways out above do not work together.".to_owned(),
        _ => format!(
            "No one command resolves the whole run. First see to {}.",
            first_few(ids.iter().map(ObjectId::to_string))
        ),
    }
}
