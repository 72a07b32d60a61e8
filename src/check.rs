//! One run: look up, judge, resolve and verify.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::judge::{
    CheckError, Contents, DryRunner, Judgement, Phase, Rendered, Upgrade, hooks, lookup, newline, together,
};
use crate::kinds::Family;
use crate::live::reader::Cached;
use crate::live::server::Server;
use crate::live::{Live, Origin, Release};
use crate::manifest::Manifest;
use crate::model::gitops;
use crate::model::lookup::{Query, Reader};
use crate::model::outcome::{Action, DeleteCause, Outcome, Verdict};
use crate::model::status::Concern;
use crate::model::version::KubeVersion;
use crate::model::words::first_few;
use crate::policy::Settings;
use crate::policy::options::{Options, Probe};
use crate::policy::spelling::{self, Seen};
use crate::resolve::removal::Removal;
use crate::resolve::{self, Resolved, removal, whole};
use crate::schema::Shape;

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
    let home = settings.home.clone().unwrap_or_else(|| lookup::namespace(settings, live));
    let settings = &Settings { home: Some(home), ..settings.clone() };
    // A trial must not take the releases that this run looks up for given.
    let before = (settings.advises && server.is_some()).then(|| live.clone());
    let mut outcome = run(manifests, live, settings, server)?;
    if settings.advises && outcome.exit_code() == 1 {
        let passes = |settings: &Settings| {
            let trial = run(manifests, before.clone().as_mut().unwrap_or(live), settings, server);
            trial.map(|trial| trial.exit_code() != 1)
        };
        // The findings stand if the cluster fails during a trial.
        outcome.advice = whole::advise(&outcome, settings, passes).ok();
    }
    Ok(outcome)
}

fn run(
    manifests: &[Manifest],
    live: &mut Live,
    settings: &Settings,
    server: Option<&dyn Server>,
) -> Result<Outcome, CheckError> {
    let (mut restored, removals);
    let mut contents = lookup::contents(manifests, live, settings, server)?;
    let cluster = server.map(|server| server as &dyn Reader);
    removals = removal::assess(&Upgrade::new(&contents, live, settings), &contents, &Cached::new(live, cluster))?;
    let rendered = contents.objects.len();
    for (index, (id, manifest)) in (manifests.len()..).zip(removals.iter().filter_map(Removal::manifest)) {
        contents.objects.push(Rendered { id: id.clone(), ..Rendered::new(index, manifest, None) });
    }
    let upgrade = Upgrade::new(&contents, live, settings);
    let doubted = check_spelling(&upgrade, &contents)?;
    let mut judgements = upgrade.judge_all();

    // What only bears on a problem is looked up once there is one, and only what it bears on is judged again.
    let quotas = together::queries(&upgrade, &judgements);
    let (mut queries, mut outdated) = (quotas.clone(), Vec::new());
    restored = BTreeMap::new();
    for (at, (object, found)) in upgrade.objects.iter().zip(&judgements).enumerate() {
        if !found.problems.is_empty() && !object.skipped {
            let related = if server.is_some() { lookup::related(&upgrade, object) } else { Vec::new() };
            restored.extend(newline::restore(&upgrade, object, found).map(|restored| (at, restored)));
            outdated.extend((!related.is_empty() || restored.contains_key(&at)).then_some(at));
            queries.extend(related);
        }
    }
    drop(upgrade);
    restored.iter().for_each(|(at, restored)| contents.objects[*at].manifest = &restored.manifest);
    if let Some(server) = server {
        server.look_up(&Vec::from_iter(queries), live)?;
    }
    let (upgrade, reader) = (Upgrade::new(&contents, live, settings), Cached::new(live, cluster));
    outdated.into_iter().for_each(|at| judgements[at] = upgrade.judge_object(&upgrade.objects[at]));

    let mut dry_runner = DryRunner::new(&upgrade, server.filter(|_| settings.probe != Some(Probe::None)));
    dry_runner.probe_chosen(&mut judgements)?;
    let hooks = hooks::judge(&upgrade, &mut dry_runner)?;
    let unknown = together::judge(&upgrade, &mut judgements, &quotas, &reader)?;
    let mut notes = notes(&upgrade, &judgements, server.is_some() && settings.probe != Some(Probe::None));
    let Resolved { mut objects, doubted: in_doubt } = resolve::resolve(&upgrade, judgements, &mut dry_runner, &reader)?;
    for (at, newline::Restored { manifest, warning }) in &restored {
        objects[*at].edited.get_or_insert_with(|| manifest.clone());
        objects[*at].warnings.push(warning.clone());
    }
    let mut removed = removal::conclude(settings, &removals, objects.split_off(rendered));
    // A replacement keeps the live count where the manifest has none, and has its own assessment.
    removed.retain(|removed| match &removed.cause {
        DeleteCause::ScaledDown(set) => {
            !objects.iter().any(|object| object.id == *set && object.action == Action::Recreate)
        }
        _ => true,
    });
    objects.extend(hooks.into_iter().map(|(hook, found)| resolve::hook(&upgrade, hook, found)));
    objects.sort_by_key(|object| object.index);
    notes.extend(unknown.into_iter().chain(dry_runner.note()));
    if !doubted.is_empty() && objects.iter().any(|own| own.verdict == Verdict::Immutable) {
        notes.push(format!("Nothing here has {}, which the policy or a flag names.", first_few(doubted)));
    }
    let mut outcome =
        Outcome { objects, removed, notes, strict: settings.strict, manifests: manifests.len(), ..Outcome::default() };
    if let Some(note) = unknown_release(&upgrade) {
        outcome.raise(Concern::Failure, note);
    }
    if let Some(note) = unrendered(&upgrade) {
        outcome.raise(Concern::BlindSpot, note);
    }
    if let Some(why) = &contents.inventory.unknown {
        let note = format!("What the applier may prune is not known: {why}. --previous or --no-prune can tell.");
        outcome.raise(Concern::BlindSpot, note);
    }
    for id in in_doubt {
        outcome.raise(Concern::BlindSpot, format!("What holdfast made of {id} could not be checked in full."));
    }
    if removals.iter().any(|removal| removal.unchecked) {
        outcome.raise(Concern::BlindSpot, "Not all that the upgrade removes could be checked.");
    }
    Ok(outcome)
}

/// Fails on a misspelt kind or field, and gives those that may be.
fn check_spelling(upgrade: &Upgrade, contents: &Contents) -> Result<Vec<String>, CheckError> {
    if upgrade.settings.is_vetted || !upgrade.settings.names_any() {
        return Ok(Vec::new());
    }
    let rendered = upgrade.objects.iter().chain(upgrade.hooks);
    let rendered = rendered.map(|own| Seen { id: &own.id, manifest: own.manifest, shape: upgrade.decoder(own).shape });
    let dropped = contents.dropped.iter().map(|(id, manifest)| Seen { id, manifest, shape: Shape::Unknown });
    spelling::check(upgrade.settings, &Vec::from_iter(rendered.chain(dropped))).map_err(CheckError::Policy)
}

/// Looks up the live state that these manifests need, as a `Snapshot` object.
pub(crate) fn snapshot(
    manifests: &[Manifest],
    settings: &Settings,
    server: &dyn Server,
    include_secrets: bool,
) -> Result<Value, CheckError> {
    let mut live = Live::default();
    let contents = lookup::contents(manifests, &mut live, settings, Some(server))?;
    let upgrade = Upgrade::new(&contents, &live, settings);
    let mut queries =
        BTreeSet::from_iter(upgrade.objects.iter().flat_map(|rendered| lookup::related(&upgrade, rendered)));
    drop(upgrade);
    // A list across namespaces would put strangers' objects in the file.
    queries.retain(|query| !matches!(query, Query::All { namespace: None, .. }));
    server.look_up(&Vec::from_iter(queries), &mut live)?;
    record_deletions(&contents, &mut live, settings, server)?;
    live.namespace.clone_from(&settings.namespace);
    let upgrade = Upgrade::new(&contents, &live, settings);
    Ok(live.to_snapshot((!include_secrets).then_some(&upgrade.redactor)))
}

/// Adds what it takes to assess what the upgrade removes and, for `--mark-for`, the replacement of any object.
fn record_deletions(
    contents: &Contents,
    live: &mut Live,
    settings: &Settings,
    server: &dyn Server,
) -> Result<(), CheckError> {
    let (upgrade, reader) = (Upgrade::new(contents, live, settings), Cached::new(live, Some(server)));
    removal::assess(&upgrade, contents, &reader)?;
    let marked = contents.objects.iter().filter(|_| !settings.mark_for.is_empty());
    let existing = Vec::from_iter(marked.filter_map(|own| Some((live.get(&own.id).present()?, own.manifest))));
    resolve::recreation::assess(&upgrade, &existing, &reader)?;
    resolve::read_for_pins(&upgrade, &reader)?;
    drop(upgrade);
    reader.into_answers().record(live, |list| list.namespace.is_some() || list.kind == "StorageClass");
    Ok(())
}

/// Why what the upgrade of a named release removes is not known.
fn unknown_release(upgrade: &Upgrade) -> Option<String> {
    match upgrade.live.releases.get(upgrade.settings.release.as_ref()?)? {
        Release::Unknown(why) if upgrade.settings.previous.is_none() => Some(format!(
            "What the upgrade removes is not known without Helm's record ({why}). --previous can stand in."
        )),
        Release::Unknown(_) | Release::Recorded { .. } | Release::Absent => None,
    }
}

/// Names the objects whose change makes Flux apply others, which this run does not see.
fn unrendered(upgrade: &Upgrade) -> Option<String> {
    let changes = |own: &&Rendered| {
        (gitops::is_helm_release(&own.id) || gitops::is_kustomization(&own.id))
            && !own.skipped
            && upgrade.changes_spec(own)
    };
    let changed = upgrade.objects.iter().filter(|_| upgrade.settings.applied_by.is_none()).filter(changes);
    let names = first_few(changed.map(|own| own.id.to_string()));
    (!names.is_empty())
        .then(|| format!("What Flux renders for {names} was not looked at. `holdfast flux` judges that."))
}

/// What limits the whole run.
fn notes(upgrade: &Upgrade, judgements: &[Judgement], dry_runs: bool) -> Vec<String> {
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
    let conflicts = judgements.iter().any(|judgement| judgement.verdict() == Verdict::Immutable);
    if conflicts && upgrade.settings.no_lookup {
        notes.push(
            "Helm's `lookup` finds nothing in this run, so a value that the chart would reuse can look changed. With \
             --dry-run=server, the verdict is the real upgrade's."
                .to_owned(),
        );
    }
    if conflicts && upgrade.hooks.iter().any(|hook| hook.phase < Phase::Main && Family::of(hook.manifest).runs_once()) {
        notes.push(
            "A hook runs before these objects are applied. If it replaces one of them itself, let that one through \
             with --skip KIND/NAME."
                .to_owned(),
        );
    }
    if upgrade.version < KubeVersion::OLDEST {
        notes.push(format!(
            "The rules describe Kubernetes {} and later; this is {}.",
            KubeVersion::OLDEST,
            upgrade.version
        ));
    } else if upgrade.version > KubeVersion::NEWEST {
        notes.push(format!(
            "The rules describe Kubernetes up to {}; this is {}, {}.",
            KubeVersion::NEWEST,
            upgrade.version,
            if dry_runs { "so dry runs decide" } else { "and no dry run confirms them" }
        ));
    }
    notes
}
