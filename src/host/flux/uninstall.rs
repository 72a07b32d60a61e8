//! What goes when helm-controller uninstalls a release: to install it anew, or to remedy a failure.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::request;
use crate::host::flux::installed::{ChartName, Installed, Prior};
use crate::host::flux::release::{HelmAction, HelmRelease};
use crate::host::flux::template;
use crate::host::gitops::find_live;
use crate::host::gitops::report::entry_of;
use crate::live::{Origin, Release};
use crate::manifest::Manifest;
use crate::model::gitops::HELM_GROUP;
use crate::model::helm;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, items, remove_annotation, text};
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::session::Session;

/// The release that the live state has for a HelmRelease.
pub(super) fn find_prior(release: &HelmRelease, session: &Session) -> Prior {
    // The cluster at hand has the objects of a remote release, and not its HelmRelease.
    if release.is_remote() && !session.is_offline() {
        return Prior::Absent;
    }
    let object = match find_live(&format!("{HELM_GROUP}/v2"), &release.object_id(), session) {
        Lookup::Present(object) => object,
        Lookup::Absent | Lookup::Unknown(_) if session.is_offline() => return from_objects(release, session),
        Lookup::Absent => return Prior::Absent,
        Lookup::Unknown(why) => return Prior::Unknown(why),
    };
    let mut installed = match installed_for(&release.object_id(), &object) {
        Ok(installed) => installed,
        Err(why) => return Prior::Unknown(why),
    };
    let is_recorded = matches!(session.live.releases.get(&installed.id), Some(Release::Recorded { .. }));
    if matches!(installed.chart, ChartName::Behind(_))
        && is_recorded
        && let Some(name) = template::installed_chart(&installed.id, session)
    {
        installed.chart = ChartName::Known(name);
    }
    Prior::Present(installed)
}

/// The release that a HelmRelease stood for before the change.
pub(super) fn installed_for(id: &ObjectId, object: &Value) -> Result<Installed, String> {
    if let Some(installed) = Installed::from_status(object) {
        return Ok(installed);
    }
    let release = HelmRelease::new(object, id.namespace.as_deref()).map_err(|error| error.to_string())?;
    Ok(Installed::from_spec(&release))
}

fn from_objects(release: &HelmRelease, session: &Session) -> Prior {
    let all = Vec::from_iter(session.live.everything().filter_map(|object| Installed::from_object(&object, release)));
    // An earlier release may have left an object behind.
    let wanted = Installed::from_spec(release);
    let is_wanted = |found: &&Installed| found.id == wanted.id && found.target_namespace == wanted.target_namespace;
    all.iter().find(is_wanted).or(all.first()).cloned().map_or(Prior::Absent, Prior::Present)
}

/// A plain export has no record of the release, so the live objects that `manifests` drop stand in for it.
pub(super) fn recall_from_export(installed: &Installed, manifests: &[Manifest], session: &mut Session) {
    if session.live.origin != Origin::List || session.request().policy.previous.is_some() {
        return;
    }
    let namespace = &installed.target_namespace;
    let locate = |object: &Value| session.live.locate(ObjectId::of(object), namespace);
    let rendered = BTreeSet::from_iter(manifests.iter().map(|manifest| locate(&manifest.value)));
    let is_dropped = |object: &Value| installed.has(object) && !rendered.contains(&locate(object));
    for mut object in Vec::from_iter(session.live.everything().filter(is_dropped)) {
        if !has_released_policy(&object) {
            remove_annotation(&mut object, helm::RESOURCE_POLICY);
        }
        session.live.add_previous(&object, namespace);
    }
}

/// Whether it was Helm that gave a live object its resource policy, so that the record has it too.
fn has_released_policy(object: &Value) -> bool {
    items(object, "/metadata/managedFields").iter().any(|entry| {
        let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
        ["helm", request::MANAGER].contains(&text(entry, "/manager"))
            && annotations.get(format!("f:{}", helm::RESOURCE_POLICY)).is_some()
    })
}

/// Judges an uninstall as an upgrade to no manifests. Where two renders are compared, the session has the earlier one.
pub(super) fn assess(installed: &Installed, blank: Session) -> Result<(Outcome, Session)> {
    let request = request::of_uninstall(blank.request(), installed);
    let mut session = blank.serving(request);
    recall_from_export(installed, &[], &mut session);
    let outcome = session.check(&[]).context("the rendered manifests")?;
    match session.live.releases.get(&installed.id) {
        _ if session.request().policy.previous.is_some() => {}
        Some(Release::Unknown(why)) => bail!("{why}"),
        None if session.live.origin == Origin::Snapshot => bail!("the snapshot has no record of its release"),
        Some(Release::Recorded { .. } | Release::Absent) | None => {}
    }
    Ok((outcome, session))
}

/// The entry that stops the run if helm-controller would answer a failure by uninstalling what holds data.
///
/// It uninstalls the revision that failed, so `next` decides what goes and what is kept. `existed` tells whether an
/// object is there before the install. `blank` is a session that is aimed at nothing yet.
pub(super) fn of_remediation(
    release: &HelmRelease,
    action: HelmAction,
    next: &[Value],
    existed: impl Fn(&ObjectId) -> bool,
    blank: &Session,
) -> Result<Option<Judged>> {
    if !release.uninstalls_after_failed(action) {
        return Ok(None);
    }
    let installed = Installed::from_spec(release);
    let namespace = &installed.target_namespace;
    let mut request = request::of_uninstall(blank.request(), &installed);
    request.policy.move_data = false;
    let mut session = blank.fork().serving(request);
    session.live.releases.insert(installed.id.clone(), Release::Recorded { server_side: true, from_server_side: true });
    let mut at_stake = BTreeSet::new();
    for manifest in next.iter().filter(|manifest| !helm::is_hook(manifest)) {
        let id = session.live.locate(ObjectId::of(manifest), namespace);
        if action == HelmAction::Upgrade || existed(&id) {
            session.live.add_previous(manifest, namespace);
            at_stake.insert(id);
        }
    }
    if at_stake.is_empty() {
        return Ok(None);
    }
    let mut lost = session.check(&[])?.removed;
    lost.retain(|removed| removed.action == Action::Abort && at_stake.contains(&removed.id));
    Ok(loss_on_failure(release, action, lost.into_iter().map(|removed| removed.id).collect()))
}

/// The entry that stops the run because these would go with the release if the action fails.
pub(super) fn loss_on_failure(release: &HelmRelease, action: HelmAction, lost: Vec<ObjectId>) -> Option<Judged> {
    if lost.is_empty() {
        return None;
    }
    let names = Vec::from_iter(lost.iter().map(ObjectId::to_string)).join(", ");
    let consents = Means::Consent(lost);
    let (reason, safer) = match action {
        HelmAction::Install => (
            format!("If the install fails, helm-controller uninstalls the release with what it has adopted: {names}."),
            Remedy::new(Goal::RetryInstead, Means::RetryOnFailure),
        ),
        HelmAction::Upgrade => (
            format!("If an upgrade fails, helm-controller uninstalls the release with the data of {names}."),
            Remedy::new(Goal::RollBackInstead, Means::RemediateByRollback),
        ),
    };
    let mut entry = entry_of(&release.object_id(), release.object, "uninstall-on-failure", reason);
    entry.verdict = Verdict::Blocked;
    entry.action = Action::Abort;
    entry.remedies =
        vec![safer, Remedy::new(Goal::KeepData, Means::AnnotateEachKeep), Remedy::new(Goal::Allow, consents)];
    Some(entry)
}
