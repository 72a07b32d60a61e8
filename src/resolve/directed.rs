//! What the applier replaces of its own accord is no conflict, and is never pinned, unless data would go with it.

use serde_json::Value;

use super::recreation;
use super::removal::stake;
use crate::judge::{Category, Directed, Judgement, Problem, Rendered, Upgrade};
use crate::kinds;
use crate::kinds::deletion::{Deleter, Severity};
use crate::live::Origin;
use crate::model::gitops::Directive;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::Verdict;
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::policy::{OnChange, consent_flag};

/// Gives the objects that the applier replaces.
pub(super) fn honour(
    upgrade: &Upgrade,
    judgements: &mut [Judgement],
    reader: &dyn Reader,
) -> Result<Vec<ObjectId>, ServerError> {
    let run = upgrade.run;
    let mut replaced = Vec::new();
    for (rendered, found) in upgrade.objects.iter().zip(judgements) {
        let Some(directed) = found.directed else { continue };
        if !found.exists {
            continue;
        }
        let live = upgrade.live_object(&rendered.id).unwrap_or_default();
        if is_replaced(upgrade, rendered, found, directed, &live) {
            replaced.push((rendered, found, directed, live));
        } else if directed.directive == Directive::Force
            && kinds::holds_data(&rendered.id)
            && !run.applier.recreates_refused
        {
            let name = directed.by.name();
            found.warnings.push(format!("{name} is told to replace it, with its data, once an update is refused"));
        }
    }
    let ids = replaced.iter().map(|(rendered, ..)| rendered.id.clone()).collect();
    let pairs = Vec::from_iter(replaced.iter().map(|(rendered, .., live)| (live.clone(), rendered.manifest)));
    let assessed = recreation::assess_for(Deleter::Applier, upgrade, &pairs, reader)?;
    for ((rendered, found, directed, live), assessment) in replaced.into_iter().zip(assessed) {
        let (id, name) = (&rendered.id, directed.by.name());
        let stake = stake::of(upgrade, id, &live, &assessment.hazards, reader)?;
        if let Some(stake) = stake
            && !run.consents_to_loss(id)
        {
            refuse(rendered, found, directed, &stake);
            continue;
        }
        if found.verdict() != Verdict::Immutable {
            continue;
        }
        found.is_replaced = true;
        found.problems.retain(|problem| !problem.is_conflict());
        found.problems.extend(directed.doubt());
        if directed.directive != Directive::Hook {
            found.warnings.push(format!("{name} will delete it and create it anew"));
        }
        for hazard in assessment.hazards {
            let is_gap_of_mode = hazard.severity == Severity::Unknown && upgrade.live.origin != Origin::Cluster;
            if hazard.severity > Severity::Downtime && !is_gap_of_mode {
                found.warnings.push(hazard.text);
            }
        }
    }
    Ok(ids)
}

/// Whether the applier would delete the live object, and holdfast would not have replaced it first.
fn is_replaced(upgrade: &Upgrade, rendered: &Rendered, found: &Judgement, directed: Directed, live: &Value) -> bool {
    let run = upgrade.run;
    if found.verdict() != Verdict::Immutable {
        return matches!(directed.directive, Directive::Replace | Directive::Hook);
    }
    // Whoever asks holdfast to recreate gets its precautions. They are lost on an object that each sync replaces.
    let policy = run.on_change_for(&rendered.id, rendered.manifest, live, &FieldPath::default());
    match directed.directive {
        Directive::Force => policy != OnChange::Recreate,
        Directive::Replace | Directive::Hook => !(policy == OnChange::Recreate && run.purpose.plans),
        Directive::Skip => false,
    }
}

/// A forced object goes only if its update is refused, so its conflict stands, and a pin resolves that.
fn refuse(rendered: &Rendered, found: &mut Judgement, directed: Directed, stake: &str) {
    let (name, consent) = (directed.by.name(), consent_flag(&rendered.id));
    if directed.directive == Directive::Force {
        found.warnings.push(format!(
            "{name} is told to replace it, and will delete it with its data unless this change is pinned or undone. \
             {consent} allows that. {stake}"
        ));
        return;
    }
    let reason = format!("{name} is told to delete it and create it anew on each sync. {stake}");
    let problem = Problem::of_object(Category::Blocked, "replaced-by-applier", reason);
    found.problems.push(problem.with_remedy(Goal::KeepData, Means::DropDirectiveOrConsent(rendered.id.clone())));
}
