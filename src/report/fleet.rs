//! One report of the same manifests in several clusters.

use serde_json::{Value, json};

use super::{Setting, headline, json, markdown, text};
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;
use crate::model::version::KubeVersion;

const COLUMNS: [&str; 5] = ["CONTEXT", "VERSION", "OBJECT", "VERDICT", "ACTION"];

/// What became of the check in one context.
pub(crate) struct FleetMember {
    pub(crate) context: String,
    pub(crate) version: Option<KubeVersion>,
    pub(crate) setting: Setting,
    /// The error tells why the cluster could not be asked.
    pub(crate) result: Result<Outcome, String>,
}

impl FleetMember {
    pub(crate) fn status(&self) -> u8 {
        self.result.as_ref().map_or(2, Outcome::exit_code)
    }

    /// A row for each object that does not simply pass, and one for those that do.
    fn rows(&self) -> Vec<[String; 5]> {
        let version = self.version.map_or_else(|| "-".to_owned(), |version| version.to_string());
        let row = |object: String, verdict: String, action: Action| {
            let action = if action == Action::None { "-".to_owned() } else { action.to_string() };
            [self.context.clone(), version.clone(), object, verdict, action]
        };
        let Ok(outcome) = &self.result else {
            return vec![row("-".to_owned(), "unreachable".to_owned(), Action::None)];
        };
        let (told, passed): (Vec<_>, Vec<_>) = outcome.objects.iter().partition(|judged| headline(judged).is_some());
        let mut rows = Vec::from_iter(
            told.iter().map(|judged| row(judged.id.to_string(), judged.verdict.to_string(), judged.action)),
        );
        let removed =
            outcome.removed.iter().filter(|removed| removed.action != Action::None || removed.holds.is_some());
        rows.extend(removed.map(|removed| row(removed.id.to_string(), "removed".to_owned(), removed.action)));
        if !passed.is_empty() || rows.is_empty() {
            let count = super::objects(passed.len());
            let objects = if told.is_empty() { count } else { count.replace(' ', " other ") };
            rows.push(row(objects, "accepted".to_owned(), Action::None));
        }
        rows
    }
}

/// What each cluster has to tell, and then the table.
pub(crate) fn text(members: &[FleetMember], colour: bool) -> String {
    let told = members.iter().filter_map(|member| {
        let told = match &member.result {
            Ok(outcome) => text::is_eventful(outcome)
                .then(|| text::render(outcome, &Setting { colour, ..member.setting.clone() }))?,
            Err(why) => text::error(why, colour),
        };
        Some(format!("== {} ==\n{told}\n", printable(&member.context)))
    });
    let rows = [COLUMNS.map(str::to_owned)].into_iter().chain(members.iter().flat_map(FleetMember::rows));
    let rows = Vec::from_iter(rows.map(|row| row.map(|cell| printable(&cell))));
    let widths = [0, 1, 2, 3, 4].map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 5]| {
        let cells = String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")));
        format!("{}\n", cells.trim_end())
    };
    told.chain(rows.iter().map(line)).collect()
}

/// The table, and then each cluster's page in its share of the room.
pub(crate) fn markdown(members: &[FleetMember]) -> String {
    let state = if members.iter().all(|member| member.status() == 0) { "passed" } else { "failed" };
    let line = |cells: [String; 5]| format!("| {} |\n", cells.join(" | "));
    let mut page = format!("## holdfast: {state}\n\n");
    page.extend([COLUMNS, ["---"; 5]].map(|cells| line(cells.map(str::to_owned))));
    let room = markdown::MAX_BYTES / 2 / members.len().max(1);
    for member in members {
        let (all, mut size) = (member.rows(), 0);
        let rows = all.iter().map(|row| line(row.clone().map(|cell| markdown::prose(&cell))));
        let rows = Vec::from_iter(rows.take_while(|row| {
            size += row.len();
            size <= room
        }));
        let rest = (rows.len() < all.len()).then(|| format!("| | | and {} more rows | | |\n", all.len() - rows.len()));
        page.extend(rows.into_iter().chain(rest));
    }
    page.extend(members.iter().filter_map(|member| match &member.result {
        Ok(outcome) => {
            text::is_eventful(outcome).then(|| {
                format!("\n{}", markdown::page(&member.context, member.status(), outcome, &member.setting, room))
            })
        }
        Err(why) => {
            Some(format!("\n### {}: unreachable\n\n{}\n", markdown::prose(&member.context), markdown::prose(why)))
        }
    }));
    page
}

/// Each context's own JSON report, with its name and status.
pub(crate) fn json(members: &[FleetMember]) -> Value {
    let context = |member: &FleetMember| {
        json!({
            "context": member.context,
            "kubeVersion": member.version.map(|version| version.to_string()),
            "status": member.status(),
            "error": member.result.as_ref().err(),
            "report": member.result.as_ref().ok().map(json::value),
        })
    };
    json!({"version": json::VERSION, "contexts": members.iter().map(context).collect::<Value>()})
}
