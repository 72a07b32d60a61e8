//! One run: look up, judge, resolve and verify.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::judge::{CheckError, DryRunner, Judgement, Rendered, Upgrade, lookup, newline};
use crate::live::reader::Cached;
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::lookup::{Query, Reader};
use crate::model::outcome::Outcome;
use crate::model::version::KubeVersion;
use crate::policy::Settings;
use crate::policy::options::{Options, Probe};
use crate::resolve;

/// Judges manifests against live state, with no network, and applies the policy.
pub fn check(manifests: &[Manifest], live: &mut Live, options: &Options) -> Result<Outcome, CheckError> {
    check_with(manifests, live, &options.into(), None)
}

/// [`check`], with a server to look live state up on and to dry-run with.
pub(crate) fn check_with(
    manifests: &[Manifest],
    live: &mut Live,
    settings: &Settings,
    server: Option<&dyn Server>,
) -> Result<Outcome, CheckError> {
    let mut restored = BTreeMap::new();
    let mut objects = lookup::objects(manifests, live, settings, server)?;
    let upgrade = Upgrade::new(&objects, live, settings);
    let mut judgements = upgrade.judge_all();

    // What only bears on a problem is looked up once there is one, and only what it bears on is judged again.
    let (mut queries, mut outdated) = (BTreeSet::new(), Vec::new());
    for (at, found) in judgements.iter().enumerate().filter(|(_, found)| !found.problems.is_empty()) {
        let related = if server.is_some() { lookup::related(&upgrade, &objects[at]) } else { Vec::new() };
        restored.extend(newline::restore(&upgrade, &objects[at], found).map(|restored| (at, restored)));
        outdated.extend((!related.is_empty() || restored.contains_key(&at)).then_some(at));
        queries.extend(related);
    }
    drop(upgrade);
    restored.iter().for_each(|(at, restored)| objects[*at].manifest = &restored.manifest);
    if let Some(server) = server {
        server.look_up(&Vec::from_iter(queries), live)?;
    }
    let upgrade = Upgrade::new(&objects, live, settings);
    outdated.into_iter().for_each(|at| judgements[at] = upgrade.judge(&objects[at], objects[at].manifest));

    let probe = settings.probe.unwrap_or_default();
    let mut dry_runner = DryRunner::new(&upgrade, server.filter(|_| probe != Probe::None));
    let judged = objects.iter().map(|rendered| (rendered, rendered.manifest)).zip(&mut judgements);
    dry_runner.probe(judged.filter(|(_, found)| probe == Probe::All || found.is_suspect()))?;
    let mut notes = notes(&upgrade, &judgements);
    let reader = Cached::new(live, server.map(|server| server as &dyn Reader));
    let mut objects = resolve::resolve(&upgrade, judgements, &mut dry_runner, &reader)?;
    for (at, newline::Restored { manifest, warning }) in &restored {
        objects[*at].edited.get_or_insert_with(|| manifest.clone());
        objects[*at].warnings.push(warning.clone());
    }
    notes.extend(dry_runner.note());
    Ok(Outcome { objects, notes, strict: settings.strict })
}

/// Looks up the live state that these manifests need, as a `Snapshot` object.
pub(crate) fn snapshot(
    manifests: &[Manifest],
    settings: &Settings,
    server: &dyn Server,
    include_secrets: bool,
) -> Result<Value, CheckError> {
    let mut live = Live::default();
    let objects = lookup::objects(manifests, &mut live, settings, Some(server))?;
    let upgrade = Upgrade::new(&objects, &live, settings);
    let mut queries = BTreeSet::from_iter(objects.iter().flat_map(|rendered| lookup::related(&upgrade, rendered)));
    drop(upgrade);
    // A list across namespaces would put strangers' objects in the file.
    queries.retain(|query| !matches!(query, Query::All { namespace: None, .. }));
    server.look_up(&Vec::from_iter(queries), &mut live)?;
    if !settings.mark_for.is_empty() {
        record_deletions(&objects, &mut live, settings, server)?;
    }
    let reader = Cached::new(&live, Some(server));
    resolve::read_for_pins(&Upgrade::new(&objects, &live, settings), &reader)?;
    reader.into_answers().record(&mut live, |list| list.namespace.is_some());
    live.namespace.clone_from(&settings.namespace);
    let upgrade = Upgrade::new(&objects, &live, settings);
    Ok(live.to_snapshot((!include_secrets).then_some(&upgrade.redactor)))
}

/// Adds what it takes to assess the deletion of any of the objects.
fn record_deletions(
    objects: &[Rendered],
    live: &mut Live,
    settings: &Settings,
    server: &dyn Server,
) -> Result<(), CheckError> {
    let reader = Cached::new(live, Some(server));
    let existing = Vec::from_iter(objects.iter().filter_map(|own| Some((live.get(&own.id).present()?, own.manifest))));
    resolve::recreation::assess(&Upgrade::new(objects, live, settings), &existing, &reader)?;
    reader.into_answers().record(live, |list| list.namespace.is_some() || list.kind == "StorageClass");
    Ok(())
}

/// What limits the whole run.
fn notes(upgrade: &Upgrade, judgements: &[Judgement]) -> Vec<String> {
    let mut notes = Vec::new();
    let unknown = judgements.iter().filter(|judgement| judgement.last_applied_unknown).count();
    if upgrade.live.origin == Origin::Render {
        notes.push(
            "Only two renders were compared. Blind spots: what the cluster defaulted, allocated or bound (a default \
             storage class, a claim's volume), changes made outside these manifests, CRDs and StorageClasses that are \
             not among them, webhooks, admission policies and rights."
                .to_owned(),
        );
    } else if unknown > 0 {
        notes.push(format!(
            "Nothing tells what was last applied to {unknown} of the objects, so a dropped field goes unseen. \
             Use `holdfast snapshot`, `kubectl get --show-managed-fields` or --previous."
        ));
    }
    if upgrade.live.from_blank_file && !upgrade.objects.is_empty() {
        notes.push("The file of live state is empty, so every object counts as new. Did its export fail?".to_owned());
    }
    if upgrade.version < KubeVersion::OLDEST {
        notes.push(format!(
            "The rules describe Kubernetes {} and later; this is {}.",
            KubeVersion::OLDEST,
            upgrade.version
        ));
    }
    notes
}
