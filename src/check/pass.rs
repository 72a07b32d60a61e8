//! One pass over the manifests: look up, judge, resolve and verify.

use std::collections::BTreeMap;

use super::notes;
use crate::judge::reach::Reach;
use crate::judge::{self, CheckError, Contents, DryRunner, Rendered, Upgrade, hooks, lookup, newline, together};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::live::server::Server;
use crate::manifest::Manifest;
use crate::model::lookup::Reader;
use crate::model::outcome::{Action, DeleteCause, Outcome, Verdict};
use crate::model::status::Concern;
use crate::model::words::first_few;
use crate::policy::Probe;
use crate::policy::spelling::{self, Seen};
use crate::resolve::reach::{self, Decision};
use crate::resolve::removal::Removal;
use crate::resolve::{self, Resolved, removal};
use crate::run::Request;
use crate::schema::Shape;

/// The outcome without the breaks of reach, and what the policy makes of those.
pub(super) fn run(
    manifests: &[Manifest],
    live: &mut Live,
    run: &Request,
    server: Option<&dyn Server>,
) -> Result<(Outcome, Vec<Decision>), CheckError> {
    let (mut restored, removals);
    let mut contents = lookup::contents(manifests, live, run, server)?;
    let unserved = judge::record::unserved_kinds(&contents, live, run, server)?;
    let cluster = server.map(|server| server as &dyn Reader);
    removals = removal::assess(&Upgrade::new(&contents, live, run), &contents, &Cached::new(live, cluster))?;
    let rendered = contents.objects.len();
    for (index, (id, manifest)) in (manifests.len()..).zip(removals.iter().filter_map(Removal::manifest)) {
        contents.objects.push(Rendered { id: id.clone(), ..Rendered::new(index, manifest, None) });
    }
    let upgrade = Upgrade::new(&contents, live, run);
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
    let (upgrade, reader) = (Upgrade::new(&contents, live, run), Cached::new(live, cluster));
    outdated.into_iter().for_each(|at| judgements[at] = upgrade.judge_object(&upgrade.objects[at]));

    let probed_server = if run.policy.probe == Some(Probe::None) { None } else { server };
    let mut dry_runner = DryRunner::new(&upgrade, probed_server);
    dry_runner.probe_chosen(&mut judgements)?;
    let hooks = hooks::judge(&upgrade, &mut dry_runner)?;
    let unknown = together::judge(&upgrade, &mut judgements, &quotas, &reader)?;
    let mut notes = notes::limits(&upgrade, &judgements, server.is_some() && run.policy.probe != Some(Probe::None));
    let Resolved { mut objects, doubted: in_doubt, mut consented, predecessors } =
        resolve::resolve(&upgrade, judgements, &mut dry_runner, &reader)?;
    for (at, newline::Restored { manifest, warning }) in &restored {
        objects[*at].edited.get_or_insert_with(|| manifest.clone());
        objects[*at].warnings.push(warning.clone());
    }
    let mut removed = removal::conclude(run, &removals, objects.split_off(rendered));
    for removed in &removed {
        if let DeleteCause::ScaledDown(set) = &removed.cause {
            consented.push(set.clone());
        }
    }
    // A replacement keeps the live count where the manifest has none, and has its own assessment.
    removed.retain(|removed| match &removed.cause {
        DeleteCause::ScaledDown(set) => {
            !objects.iter().any(|object| object.id == *set && object.action == Action::Recreate)
        }
        _ => true,
    });
    let Reach { breaks, concerns } = judge::reach::judge(&upgrade, &contents, &objects, &reader)?;
    let decisions = breaks.into_iter().map(|found| reach::decide(&upgrade, found, &removed, &reader));
    let decisions = decisions.collect::<Result<Vec<_>, _>>()?;
    objects.extend(hooks.into_iter().map(|(hook, found)| resolve::hook(&upgrade, hook, found)));
    objects.sort_by_key(|object| object.index);
    notes.extend(unknown.into_iter().chain(dry_runner.note()));
    if !doubted.is_empty() && objects.iter().any(|judged| judged.verdict == Verdict::Immutable) {
        notes.push(format!("Nothing here has {}, which the policy or a flag names.", first_few(doubted)));
    }
    let mut outcome = Outcome {
        objects,
        removed,
        notes,
        strict: run.policy.strict,
        manifests: manifests.len(),
        ..Outcome::default()
    };
    if let Some(note) = notes::unknown_release(&upgrade) {
        outcome.raise(Concern::Failure, note);
    }
    if let Some(note) = notes::unrendered(&upgrade) {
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
    for (concern, note) in concerns {
        outcome.raise(concern, note);
    }
    for note in unserved {
        outcome.raise(Concern::Refusal, note);
    }
    outcome.consented = consented;
    outcome.predecessors = predecessors;
    Ok((outcome, decisions))
}

/// Fails on a misspelt kind or field, and gives those that may be.
fn check_spelling(upgrade: &Upgrade, contents: &Contents) -> Result<Vec<String>, CheckError> {
    if upgrade.run.purpose.is_vetted || !upgrade.run.policy.names_any() {
        return Ok(Vec::new());
    }
    let rendered = upgrade.objects.iter().chain(upgrade.hooks);
    let rendered =
        rendered.map(|object| Seen { id: &object.id, manifest: object.manifest, shape: upgrade.decoder(object).shape });
    let dropped = contents.dropped.iter().map(|(id, manifest)| Seen { id, manifest, shape: Shape::Unknown });
    spelling::check(&upgrade.run.policy, &Vec::from_iter(rendered.chain(dropped))).map_err(CheckError::Policy)
}
