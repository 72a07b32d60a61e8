//! What the applier replaces of its own accord is no conflict, and is never pinned, unless data would go with it.

use super::recreation;
use crate::judge::{Directed, Judgement, Upgrade};
use crate::kinds::deletion::{Deleter, Hazard, Severity};
use crate::kinds::{self, Kind};
use crate::live::Origin;
use crate::model::gitops::Directive;
use crate::model::lookup::{Reader, ServerError};
use crate::model::outcome::Verdict;
use crate::model::path::FieldPath;
use crate::policy::{OnChange, consent_flag};

pub(super) fn honour(upgrade: &Upgrade, judgements: &mut [Judgement], reader: &dyn Reader) -> Result<(), ServerError> {
    let settings = upgrade.settings;
    let mut replaced = Vec::new();
    for (rendered, found) in upgrade.objects.iter().zip(judgements) {
        let Some(directed @ Directed { directive, by, .. }) = found.directed.filter(|_| found.exists) else { continue };
        let live = upgrade.live_object(&rendered.id).unwrap_or_default();
        if found.verdict() == Verdict::Immutable {
            // Whoever asks holdfast to recreate gets its precautions.
            let policy = settings.on_change_for(&rendered.id, rendered.manifest, &live, &FieldPath::default());
            let is_ours = policy == OnChange::Recreate && (settings.plans || directive != Directive::Hook);
            replaced.extend((!is_ours).then_some((rendered, found, directed, live)));
        } else if kinds::holds_data(&rendered.id) && !(directive == Directive::Force && settings.force) {
            let when = if directive == Directive::Force { "once an update is refused" } else { "on a sync" };
            found
                .warnings
                .push(format!("{} is told to replace it, and will delete it with its data {when}", by.name()));
        }
    }
    let pairs = Vec::from_iter(replaced.iter().map(|(rendered, .., live)| (live.clone(), rendered.manifest)));
    let assessed = recreation::assess_for(Deleter::Applier, upgrade, &pairs, reader)?;
    for ((rendered, found, directed, live), assessment) in replaced.into_iter().zip(assessed) {
        let (id, name) = (&rendered.id, directed.by.name());
        let counts = |hazard: &&Hazard| hazard.severity != Severity::Unknown || upgrade.live.origin == Origin::Cluster;
        let hazards = Vec::from_iter(assessment.hazards.iter().filter(counts));
        let data = Kind::for_id(id).data.map(|describe| describe(&live, reader)).transpose()?;
        let stake = data.or_else(|| Some(hazards.iter().find(|own| own.severity == Severity::Loss)?.text.clone()));
        if let Some(stake) = stake.filter(|_| !settings.consents_to_loss(id)) {
            found.warnings.push(format!(
                "{name} is told to replace it, and will delete it with its data unless this change is pinned or undone. \
                 {} allows that; {stake}",
                consent_flag(id)
            ));
            continue;
        }
        found.is_replaced = true;
        found.problems.retain(|problem| !problem.is_conflict());
        if directed.directive != Directive::Hook || directed.is_assumed {
            found.warnings.push(format!("{name} will delete it and create it anew{}", directed.doubt()));
        }
        found.warnings.extend(hazards.iter().filter(|own| own.severity > Severity::Note).map(|own| own.text.clone()));
    }
    Ok(())
}
