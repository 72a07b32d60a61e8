//! Edits a manifest so that the applier leaves a live value alone.
//!
//! A pin first restores what the applier last sent, which drops a field that it never sent: writing a defaulted value
//! would make the applier own it, and a rollback would then try to remove it. Where that is not enough it writes the
//! live value, and then does the same for the wider path of the rule.

use serde_json::Value;

use super::record;
use crate::judge::{ApplyRequest, Category, Problem};
use crate::kinds::workload;
use crate::live::withheld;
use crate::model::path::FieldPath;
use crate::model::redact::is_secret_value;
use crate::schema::diff::translate;

/// The conflicts of one object, each with how far its pin has had to go.
pub(crate) struct Pin {
    fields: Vec<PinnedField>,
}

struct PinnedField {
    problem: Problem,
    /// Even steps restore what was sent, odd ones the live value; each pair is for one of the problem's paths.
    step: usize,
}

impl PinnedField {
    fn advance(&mut self) -> bool {
        let more = self.step + 1 < 2 * self.problem.paths.len();
        self.step += usize::from(more);
        more
    }
}

impl Pin {
    pub(crate) fn new(conflicts: &[Problem]) -> Self {
        Self { fields: conflicts.iter().map(|problem| PinnedField { problem: problem.clone(), step: 0 }).collect() }
    }

    /// The manifest with the least that has to be pinned for the rules to accept it, or why there is none.
    pub(crate) fn solve(&mut self, request: &ApplyRequest) -> Result<Value, String> {
        loop {
            let edited = self.edit(request)?;
            let mut again = request.upgrade.judge(request.rendered, &edited);
            again.problems.retain(|problem| problem.category != Category::Unchecked);
            if again.problems.is_empty() {
                // Dropping a required field is accepted, but the live value also serves a later first install.
                let dropping = self
                    .fields
                    .iter_mut()
                    .filter(|field| field.step % 2 == 0 && field.problem.finding.path.get(&edited).is_none());
                if !request.can_be_created(&edited)
                    && dropping.map(|field| usize::from(field.advance())).sum::<usize>() > 0
                {
                    continue;
                }
                return Ok(edited);
            }
            if !self.widen(&again.problems) {
                return Err(obstacle(&again.problems));
            }
        }
    }

    /// Takes the next step for what is still refused. Returns false if there is none.
    pub(crate) fn widen(&mut self, problems: &[Problem]) -> bool {
        let mut fresh = Vec::new();
        let is_about = |field: &PinnedField, problem: &Problem| match problem.category {
            Category::Immutable | Category::StaleMetadata => field.problem.path().overlaps(problem.path()),
            Category::Invalid | Category::Leftover => true,
            Category::Blocked | Category::FieldConflict | Category::Dropped | Category::Unchecked => false,
        };
        for problem in problems
            .iter()
            .filter(|problem| problem.can_be_pinned() && !self.fields.iter().any(|field| is_about(field, problem)))
        {
            fresh.push(PinnedField { problem: problem.clone(), step: 0 });
        }
        let failing = self.fields.iter_mut().filter(|field| problems.iter().any(|problem| is_about(field, problem)));
        let advanced: usize = failing.map(|field| usize::from(field.advance())).sum();
        let progressed = advanced > 0 || !fresh.is_empty();
        self.fields.append(&mut fresh);
        progressed
    }

    fn edit(&self, request: &ApplyRequest) -> Result<Value, String> {
        let mut edited = request.rendered.manifest.clone();
        let last_sent = request.method.last_sent(&request.live, request.decoder.shape);
        for PinnedField { problem, step } in &self.fields {
            let place = &problem.paths[step / 2];
            let sent = if step % 2 == 0 { last_sent.as_ref() } else { None };
            // Server-side apply records a Secret's stringData, which the live object does not have.
            let sent =
                sent.filter(|sent| !place.passes("data") || sent.get("data").or(sent.get("stringData")).is_some());
            let source = sent.unwrap_or(&request.live);
            let also = problem.also.iter().flat_map(|pattern| pattern.expand(&[request.merged()]));
            for path in
                also.chain([place.clone()]).chain(request.as_string_data(place)).filter(|path| !path.steps().is_empty())
            {
                copy(request, &path, source, &mut edited)?;
            }
        }
        if self.fields.iter().any(|field| field.problem.selects_template) {
            workload::fit_template(&mut edited, &request.live);
        }
        let recorded = record::read(&request.live);
        self.fields.iter().for_each(|field| note(request, &recorded, &field.problem, &mut edited));
        Ok(edited)
    }

    /// What the pin gives up.
    pub(crate) fn costs(&self) -> Vec<String> {
        let mut costs = Vec::new();
        for cost in self.fields.iter().filter_map(|field| field.problem.cost.as_ref()) {
            if !costs.contains(cost) {
                costs.push(cost.clone());
            }
        }
        costs
    }

    /// Whether it keeps the live value at the place of this problem.
    pub(crate) fn covers(&self, problem: &Problem) -> bool {
        self.fields.iter().any(|field| field.problem.finding.path == problem.finding.path)
    }
}

/// The manifest of a replacement that keeps the live values at these conflicts.
pub(crate) fn carry_over(request: &ApplyRequest, conflicts: &[&Problem]) -> Result<Value, String> {
    Pin { fields: conflicts.iter().map(|problem| PinnedField { problem: (*problem).clone(), step: 1 }).collect() }
        .edit(request)
}

/// Why an object is refused even with its pins.
pub(crate) fn obstacle(problems: &[Problem]) -> String {
    let problem = problems.iter().find(|problem| problem.category != Category::Unchecked);
    problem.map_or_else(String::new, |Problem { finding, .. }| match finding.path.steps() {
        [] => format!("even with the live values it is refused. {}", finding.reason),
        _ => format!("even with the live values {} is refused. {}", finding.path, finding.reason),
    })
}

/// Makes the manifest say at `path`, a place in the merged object, what `source` says there.
fn copy(request: &ApplyRequest, path: &FieldPath, source: &Value, edited: &mut Value) -> Result<(), String> {
    let find = |object: &Value| translate(path, request.merged(), object, request.decoder.shape);
    let value = find(source).and_then(|path| path.get(source)).filter(|value| !value.is_null());
    let Some(target) = find(edited).filter(|target| target.get(edited) != value) else { return Ok(()) };
    if let Some(value) = value {
        if withheld::is_in(value) {
            return Err(format!(
                "the live value of {target} is withheld from the snapshot; pin against the cluster, or a snapshot taken with --include-secrets"
            ));
        }
        let secret = is_secret_value(&request.rendered.id, path) || request.upgrade.redactor.leaks(path, value);
        if secret && request.upgrade.run.output.is_committed {
            return Err(format!("it would write a Secret's value ({target}) into a file that is committed"));
        }
    }
    target.put(edited, value.cloned());
    Ok(())
}

/// A selector that came to follow a pin is recorded as a whole, and stays so.
fn note(request: &ApplyRequest, recorded: &[(FieldPath, Value)], problem: &Problem, edited: &mut Value) {
    let own = &problem.finding.path;
    let mut wider = recorded.iter().map(|(path, _)| path).filter(|path| path.last_key() == Some("labelSelector"));
    let path = wider.find(|path| own.is_within(path)).unwrap_or(own);
    record::add(edited, &request.upgrade.redactor, &request.rendered.id, path, path.get(request.rendered.manifest));
}
