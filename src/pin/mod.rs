//! Edits a manifest so that the applier leaves a live value alone.
//!
//! A pin first restores what the applier last sent, which drops a field that it never sent: writing a defaulted value
//! would make the applier own it, and a rollback would then try to remove it. Where that is not enough it writes the
//! live value, and then does the same for the wider path of the rule.

mod labels;
pub(crate) mod record;
pub(crate) mod selectors;
mod soundness;

use serde_json::Value;

use crate::check::{Case, Cause, Class};
use crate::live::withheld;
use crate::path::FieldPath;
use crate::report::redact::is_secret_value;
use crate::rules::diff::translate;

pub(crate) use soundness::{RBAC_GROUP, role_of};

/// The conflicts of one object, each with how far its pin has had to go.
pub(crate) struct Pin {
    held: Vec<Held>,
}

struct Held {
    cause: Cause,
    /// Even steps restore what was sent, odd ones the live value; each pair is for one of the cause's places.
    step: usize,
}

impl Held {
    fn advance(&mut self) -> bool {
        let more = self.step + 1 < 2 * self.cause.places.len();
        self.step += usize::from(more);
        more
    }
}

impl Pin {
    pub(crate) fn new(conflicts: &[Cause]) -> Self {
        Self { held: conflicts.iter().map(|cause| Held { cause: cause.clone(), step: 0 }).collect() }
    }

    /// The manifest with the least that has to be pinned for the rules to accept it, or why there is none.
    pub(crate) fn solve(&mut self, case: &Case) -> Result<Value, String> {
        loop {
            let edited = self.edit(case)?;
            let mut again = case.run.judge(case.subject, &edited);
            again.causes.retain(|cause| cause.class != Class::Doubt);
            if again.causes.is_empty() {
                // Dropping a required field is accepted, but the live value also serves a later first install.
                let dropping = self
                    .held
                    .iter_mut()
                    .filter(|held| held.step % 2 == 0 && held.cause.finding.path.get(&edited).is_none());
                if !case.stands_alone(&edited) && dropping.map(|held| usize::from(held.advance())).sum::<usize>() > 0 {
                    continue;
                }
                soundness::check(case, &edited)?;
                return Ok(edited);
            }
            if !self.widen(&again.causes) {
                return Err(obstacle(&again.causes));
            }
        }
    }

    /// Takes the next step for what is still refused. Returns false if there is none.
    pub(crate) fn widen(&mut self, causes: &[Cause]) -> bool {
        let mut fresh = Vec::new();
        let is_about = |held: &Held, cause: &Cause| match cause.class {
            Class::Frozen | Class::Stale => held.cause.place().overlaps(cause.place()),
            Class::Invalid | Class::Leftover => true,
            Class::Blocked | Class::Owned | Class::Doubt => false,
        };
        for cause in
            causes.iter().filter(|cause| cause.can_be_pinned() && !self.held.iter().any(|held| is_about(held, cause)))
        {
            fresh.push(Held { cause: cause.clone(), step: 0 });
        }
        let failing = self.held.iter_mut().filter(|held| causes.iter().any(|cause| is_about(held, cause)));
        let advanced: usize = failing.map(|held| usize::from(held.advance())).sum();
        let progressed = advanced > 0 || !fresh.is_empty();
        self.held.append(&mut fresh);
        progressed
    }

    fn edit(&self, case: &Case) -> Result<Value, String> {
        let mut edited = case.subject.manifest.clone();
        let last_sent = case.method.last_sent(&case.live, case.model.shape);
        for Held { cause, step } in &self.held {
            let place = &cause.places[step / 2];
            let sent = last_sent.as_ref().filter(|_| step % 2 == 0);
            // Server-side apply records a Secret's stringData, which the live object does not have.
            let sent =
                sent.filter(|sent| !place.passes("data") || sent.get("data").or(sent.get("stringData")).is_some());
            let source = sent.unwrap_or(&case.live);
            let also = cause.also.iter().flat_map(|pattern| pattern.expand(&[case.merged()]));
            for path in
                also.chain([place.clone()]).chain(case.as_string_data(place)).filter(|path| !path.steps().is_empty())
            {
                copy(case, &path, source, &mut edited)?;
            }
        }
        if self.held.iter().any(|held| held.cause.finding.rule == "workload-selector") {
            labels::fit_template(&mut edited, &case.live);
        }
        self.held.iter().for_each(|held| note(case, &held.cause, &mut edited));
        Ok(edited)
    }

    /// What the pin gives up.
    pub(crate) fn costs(&self, case: &Case) -> Vec<String> {
        let mut costs = Vec::new();
        for cost in self
            .held
            .iter()
            .flat_map(|held| held.cause.cost.clone().into_iter().chain(soundness::cost(case, &held.cause)))
        {
            if !costs.contains(&cost) {
                costs.push(cost);
            }
        }
        costs
    }
}

/// The manifest of a replacement that keeps the live values at these conflicts.
pub(crate) fn carry_over(case: &Case, conflicts: &[&Cause]) -> Result<Value, String> {
    Pin { held: conflicts.iter().map(|cause| Held { cause: (*cause).clone(), step: 1 }).collect() }.edit(case)
}

/// Why an object is refused even with its pins.
pub(crate) fn obstacle(causes: &[Cause]) -> String {
    let cause = causes.iter().find(|cause| cause.class != Class::Doubt);
    cause.map_or_else(String::new, |Cause { finding, .. }| match finding.path.steps() {
        [] => format!("even with the live values it is refused. {}", finding.reason),
        _ => format!("even with the live values {} is refused. {}", finding.path, finding.reason),
    })
}

/// Makes the manifest say at `path`, a place in the merged object, what `source` says there.
fn copy(case: &Case, path: &FieldPath, source: &Value, edited: &mut Value) -> Result<(), String> {
    let find = |object: &Value| translate(path, case.merged(), object, case.model.shape);
    let value = find(source).and_then(|path| path.get(source)).filter(|value| !value.is_null());
    let Some(target) = find(edited).filter(|target| target.get(edited) != value) else { return Ok(()) };
    if let Some(value) = value {
        if withheld::is_in(value) {
            return Err(format!("the live value of {target} is withheld from the snapshot; pin against the cluster"));
        }
        let secret = is_secret_value(&case.subject.id, path) || case.run.redactor.leaks(path, value);
        if secret && case.run.options.host.commits_output() {
            return Err(format!("it would write a Secret's value ({target}) into a file that is committed"));
        }
    }
    target.put(edited, value.cloned());
    Ok(())
}

fn note(case: &Case, cause: &Cause, edited: &mut Value) {
    let path = &cause.finding.path;
    record::add(edited, &case.run.redactor, &case.subject.id, path, path.get(case.subject.manifest));
}
