//! A plan for people and for programs.

mod notes;
mod steps;

use std::path::Path;

use serde_json::{Value, json};

use super::RunReport;
use super::markdown::{self, MAX_BYTES, code, prose};
use crate::model::object::ObjectId;
use crate::model::redact::printable;
use crate::model::status::REFUSED;
use crate::plan::journal::{Heading, Progress, Stage};
use crate::plan::{Intent, Plan, Section};

pub(crate) use notes::note;
pub(super) use steps::stage;

pub(crate) struct PlanReport<'a> {
    pub(crate) plan: &'a Plan,
    /// None for a plan that is refused, or whose digest nobody will read.
    pub(crate) digest: Option<&'a str>,
    /// The judgement that it follows from. A restore's has no objects.
    pub(crate) run: &'a RunReport<'a>,
}

/// What a Job in the repository will do.
pub(crate) struct JobReport {
    pub(crate) name: String,
    pub(crate) applier: ObjectId,
    /// Its intent, a line for each object.
    pub(crate) changes: Vec<String>,
    /// None without a cluster, or without the rights to try its steps.
    pub(crate) plan: Option<Plan>,
}

impl JobReport {
    fn heading(&self) -> String {
        format!("The Job {} holds {} back", self.name, self.applier)
    }

    pub(super) fn text(&self, place: &str) -> String {
        let changes = String::from_iter(self.changes.iter().map(|change| format!("  {}\n", printable(change))));
        let plan = self.plan.as_ref().map(|plan| text(plan, place)).unwrap_or_default();
        format!("{}, to:\n{changes}{plan}", printable(&self.heading()))
    }

    pub(super) fn markdown(&self) -> Vec<String> {
        let mut lines = vec![format!("\n#### {}\n\nIt will:\n", prose(&self.heading()))];
        lines.extend(self.changes.iter().map(|change| format!("- {}", prose(change))));
        lines.push(String::new());
        lines.extend(self.plan.iter().flat_map(markdown_lines));
        lines
    }

    pub(crate) fn json(&self) -> Value {
        let plan = self.plan.as_ref().map(|plan| json_of(plan, None));
        json!({"name": self.name, "applier": object(Some(&self.applier)), "changes": self.changes, "plan": plan})
    }
}

/// What a plan cannot do and why, for the first thing that it cannot.
pub(crate) fn first_obstacle(plan: &Plan) -> Option<String> {
    let section = plan.sections.iter().find(|section| !section.obstacles.is_empty())?;
    Some(format!("{}: {}", heading(section), sentences(section).join(" ")))
}

/// What the plan means for each object. `place` names the cluster.
pub(crate) fn text(plan: &Plan, place: &str) -> String {
    let mut lines = vec![format!("The plan for {place}:")];
    for section in &plan.sections {
        lines.push(format!("  {}", heading(section)));
        lines.extend(sentences(section).iter().map(|sentence| format!("    {sentence}")));
    }
    lines.extend(plan.remarks.iter().map(|remark| format!("  note: {}", notes::note(remark))));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// The same, with every step and the digest.
pub(super) fn with_steps(PlanReport { plan, digest, run }: &PlanReport) -> String {
    let numbered = plan.steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}", steps::words(step)));
    let lines = ["Its steps:".to_owned()].into_iter().chain(numbered).chain(digest.map(approval));
    text(plan, &run.setting.place) + &String::from_iter(lines.map(|line| printable(&line) + "\n"))
}

/// What is said of a killed run before the plan that makes it serve again.
pub(crate) fn interruption(progress: Progress, backup: &Path) -> String {
    let path = backup.display();
    match (progress.heading, progress.stage) {
        (Heading::Forward, Stage::HandingOver) => {
            format!("The hand-over of pods in {path} was interrupted, and comes first.")
        }
        (Heading::Forward, _) => {
            format!("The move of data in {path} was interrupted. First its writers are put back to work.")
        }
        (Heading::ObjectsBack | Heading::AllBack, _) => {
            format!("The restore of {path} was interrupted, and comes first.")
        }
    }
}

/// The line that tells how to approve a plan.
pub(crate) fn approval(digest: &str) -> String {
    format!("To carry out this plan and no other:  --approve {digest}")
}

fn verb(intent: &Intent) -> (&'static str, &'static str) {
    match intent {
        Intent::Replace(_) => ("replace", "replace"),
        Intent::MoveData(_) => ("move-data", "move the data of"),
        Intent::Restore(_) => ("restore", "restore"),
        Intent::Leave(_) | Intent::LeaveAsItWas(_) => ("leave", "leave"),
        Intent::Continue(_) => ("continue", "continue"),
        Intent::Finish(_) => ("finish", "finish"),
        Intent::EndHandover(_) => ("end-handover", "end the hand-over of pods in"),
        Intent::ResumeWriters(_) => ("resume-writers", "put the writers back to work in"),
        Intent::RemovePendingRecord(..) => ("remove-pending-record", "remove"),
    }
}

fn heading(section: &Section) -> String {
    let subject = match &section.intent {
        Intent::Replace(id) | Intent::MoveData(id) | Intent::Restore(id) | Intent::Leave(id) => id.to_string(),
        Intent::LeaveAsItWas(id) => format!("{id} as it was"),
        Intent::RemovePendingRecord(id, revision) => format!("{id}, the pending record of revision {revision}"),
        Intent::Continue(place) | Intent::Finish(place) | Intent::EndHandover(place) | Intent::ResumeWriters(place) => {
            place.clone()
        }
    };
    let cannot = if section.obstacles.is_empty() { "" } else { "cannot " };
    format!("{cannot}{} {subject}", verb(&section.intent).1)
}

/// Its obstacles if it has any, else its notes.
fn sentences(section: &Section) -> Vec<String> {
    if section.obstacles.is_empty() {
        return section.notes.iter().map(notes::note).collect();
    }
    section.obstacles.iter().map(notes::obstacle).collect()
}

/// The value of the JSON report's key `plan`.
pub(crate) fn json(PlanReport { plan, digest, .. }: &PlanReport) -> Value {
    json_of(plan, *digest)
}

fn json_of(plan: &Plan, digest: Option<&str>) -> Value {
    let mut changes = Vec::new();
    for section in &plan.sections {
        changes.push(json!({
            "action": verb(&section.intent).0,
            "object": object(section.object()),
            "description": heading(section),
            "notes": section.notes.iter().map(notes::note).collect::<Value>(),
            "obstacles": section.obstacles.iter().map(notes::obstacle).collect::<Value>(),
        }));
    }
    let mut all_steps = Vec::new();
    for step in &plan.steps {
        let description = steps::words(step);
        all_steps.push(
            json!({"action": step.act.name(), "object": object(step.object.as_ref()), "description": description}),
        );
    }
    let mut downtime = Vec::new();
    for (section, note) in plan.downtime() {
        downtime.push(json!({"object": object(section.object()), "description": notes::without_label(note)}));
    }
    json!({
        "digest": digest,
        "refused": plan.is_refused(),
        "downtime": downtime,
        "changes": changes,
        "steps": all_steps,
        "notes": plan.remarks.iter().map(notes::note).collect::<Value>(),
    })
}

fn object(id: Option<&ObjectId>) -> Value {
    id.map_or(Value::Null, |id| json!({"kind": id.kind, "namespace": id.namespace, "name": id.name}))
}

/// The judgement, and then the plan. What does not fit in a pull request's comment is counted.
pub(super) fn markdown(PlanReport { plan, digest, run }: &PlanReport) -> String {
    let status = if plan.is_refused() { REFUSED } else { run.outcome.exit_code() };
    let mut page = if run.outcome.objects.is_empty() {
        format!("### {}\n", prose(run.command))
    } else {
        markdown::page(run.command, status, run.outcome, run.setting, MAX_BYTES / 3)
    };
    page += &format!("\n#### The plan for {}\n\n", prose(&run.setting.place));
    if let Some(digest) = digest {
        page += &format!("To carry out this plan and no other: {}\n\n", code(&format!("--approve {digest}")));
    }
    if plan.is_empty() {
        return page + "There is nothing to replace.\n";
    }
    markdown::with_lines(page, &markdown_lines(plan))
}

fn markdown_lines(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    let downtime = plan.downtime();
    if !plan.is_refused() {
        lines.push(if downtime.is_empty() { "**Downtime:** none." } else { "**Downtime:**\n" }.to_owned());
        for (section, note) in downtime {
            let object = section.object().map(ObjectId::to_string).unwrap_or_default();
            lines.push(format!("- {}: {}", code(&object), prose(&notes::without_label(note))));
        }
        lines.push("\n**Changes:**\n".to_owned());
    }
    for section in &plan.sections {
        lines.push(format!("- {}", prose(&heading(section))));
        lines.extend(sentences(section).iter().map(|sentence| format!("  - {}", prose(sentence))));
    }
    lines.extend(plan.remarks.iter().map(|remark| format!("\n> {}", prose(&notes::note(remark)))));
    if !plan.steps.is_empty() {
        lines.push("\n**Steps:**\n".to_owned());
        lines.extend(
            plan.steps.iter().zip(1..).map(|(step, number)| format!("{number}. {}", prose(&steps::words(step)))),
        );
    }
    lines
}
