//! Asks the server, by dry runs, and lets its answer stand over the rules'.
//!
//! A refusal is told apart without its wording: the update is `immutable` if a dry-run create of the same manifest
//! gets as far as "already exists", and `invalid` if it does not.

use serde_json::Value;

use super::refusal::{self, RefusalMeaning};
use super::{ApplyRequest, Basis, Category, Judgement, Problem, Rendered, Upgrade, leftover, predecessor, unresolved};
use crate::applier::{Strategy, merge_patch};
use crate::kinds::service::without_ports_of;
use crate::live::server::{Server, Verb, Write};
use crate::live::status::{Refusal, Status};
use crate::model::lookup::{Lookup, ServerError};
use crate::model::object::LAST_APPLIED;
use crate::model::parallel;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::policy::{self, Applier};
use crate::schema::diff::differences;

/// How many objects are held, parsed, while their dry runs are under way. The server idles between two batches.
const BATCH: usize = 512;
/// Where the server names no field, this many changes are each tried alone.
const MAX_TRIED_ALONE: usize = 24;

pub(crate) struct DryRunner<'a> {
    upgrade: &'a Upgrade<'a>,
    server: Option<&'a dyn Server>,
    without_rights: usize,
}

struct PendingProbe<'a> {
    request: ApplyRequest<'a>,
    found: &'a mut Judgement,
}

impl<'a> DryRunner<'a> {
    pub(crate) fn new(upgrade: &'a Upgrade<'a>, server: Option<&'a dyn Server>) -> Self {
        Self { upgrade, server, without_rights: 0 }
    }

    pub(crate) fn note(&self) -> Option<String> {
        (self.without_rights > 0).then(|| {
            "This user's rights allow no dry run of some objects, so holdfast judged them by its rules alone. \
             Webhooks and admission policies were not asked."
                .to_owned()
        })
    }

    /// Dry-runs the objects that `--probe` chooses. The default is all that change under Helm, whose user has the
    /// rights, and on a server that is newer than the rules.
    pub(crate) fn probe_chosen(&mut self, judgements: &mut [Judgement]) -> Result<(), ServerError> {
        let upgrade = self.upgrade;
        let is_newer = upgrade.version > KubeVersion::NEWEST;
        let differs = |request: ApplyRequest| request.prediction.is_none_or(|update| update.old != update.new);
        let is_chosen = |rendered: &Rendered, found: &Judgement| match upgrade.run.policy.probe {
            _ if found.is_suspect() => true,
            None if upgrade.run.purpose.probes_changes || is_newer => {
                upgrade.request(rendered, rendered.manifest).is_ok_and(differs)
            }
            probe => probe == Some(policy::Probe::All),
        };
        let chosen = upgrade.objects.iter().zip(judgements).filter(|(rendered, found)| is_chosen(rendered, found));
        self.probe(chosen.map(|(rendered, found)| ((rendered, rendered.manifest), found)))
    }

    /// Corrects each judgement of a manifest by the server's answer.
    pub(crate) fn probe<'b>(
        &mut self,
        judged: impl Iterator<Item = ((&'b Rendered<'b>, &'b Value), &'b mut Judgement)>,
    ) -> Result<(), ServerError>
    where
        'a: 'b,
    {
        let Some(server) = self.server else { return Ok(()) };
        let upgrade = self.upgrade;
        let mut judged = judged.filter(|(_, found)| !found.dry_run_misleads).peekable();
        while judged.peek().is_some() {
            let (manifests, found): (Vec<_>, Vec<_>) = judged.by_ref().take(BATCH).unzip();
            let requests = parallel::map(&manifests, |(rendered, manifest)| upgrade.request(rendered, manifest).ok());
            let probes = requests
                .into_iter()
                .zip(found)
                .filter_map(|(request, found)| Some(PendingProbe { request: request?, found }));
            self.batch(server, probes.collect())?;
        }
        Ok(())
    }

    fn batch(&mut self, server: &dyn Server, probes: Vec<PendingProbe>) -> Result<(), ServerError> {
        let mut conflicts = Vec::new();
        let mut refused = Vec::new();
        let writes = parallel::map(&probes, |probe| first_write(&probe.request, false));
        for (probe, reply) in probes.into_iter().zip(server.dry_run(&writes)?) {
            match refusal::read(&probe.request, &reply) {
                RefusalMeaning::FieldConflicts(problems) => conflicts.push((probe, problems)),
                // A client sends nothing for an object that does not change, so it cannot be refused.
                answer
                    if is_idle(&probe.request)
                        && !matches!(answer, RefusalMeaning::Passed | RefusalMeaning::NoRights) => {}
                answer => refused.extend(self.accept(probe, answer).zip(reply.err())),
            }
        }

        // A conflict between managers hides validation, so those go again with force.
        let writes: Vec<_> = conflicts.iter().map(|(probe, _)| first_write(&probe.request, true)).collect();
        for ((probe, problems), reply) in conflicts.into_iter().zip(server.dry_run(&writes)?) {
            if !probe.found.has(Category::FieldConflict) {
                probe.found.problems.extend(problems);
            }
            probe
                .found
                .problems
                .iter_mut()
                .filter(|problem| problem.category == Category::FieldConflict)
                .for_each(|problem| problem.outlasts_dry_run = true);
            let answer = refusal::read(&probe.request, &reply);
            refused.extend(self.accept(probe, answer).zip(reply.err()));
        }

        let writes: Vec<_> = refused.iter().map(|(probe, _)| as_replacement(&probe.request)).collect();
        for ((mut probe, update), create) in refused.into_iter().zip(server.dry_run(&writes)?) {
            match refusal::read(&probe.request, &create) {
                RefusalMeaning::Exists if probe.found.problems.iter().any(|problem| problem.basis == Basis::Apply) => {
                    probe.invalid(&update)
                }
                // The old object still counts against a quota, so that refusal is false.
                RefusalMeaning::Passed | RefusalMeaning::Exists | RefusalMeaning::OverQuota(_) => {
                    probe.immutable(server, &update)?
                }
                RefusalMeaning::NoRights => {
                    probe.replacement_unvalidated(server, &update, "this user may not create it".to_owned())?
                }
                RefusalMeaning::Waits => {
                    probe.replacement_unvalidated(server, &update, "it needs another object first".into())?
                }
                RefusalMeaning::Unsure(why) | RefusalMeaning::Failed(why) => {
                    probe.replacement_unvalidated(server, &update, why)?
                }
                RefusalMeaning::Blocked(problem) => probe.blocked(*problem),
                RefusalMeaning::FieldConflicts(_) | RefusalMeaning::Refused => {
                    probe.invalid(&create.err().unwrap_or(update))
                }
            }
        }
        Ok(())
    }

    /// Takes the answer to the applier's own write. Gives the probe back if an update was refused.
    fn accept<'b>(&mut self, mut probe: PendingProbe<'b>, answer: RefusalMeaning) -> Option<PendingProbe<'b>> {
        match answer {
            RefusalMeaning::Passed => probe.conclude(Vec::new()),
            RefusalMeaning::NoRights => self.without_rights += 1,
            // The hook that is deleted first still has its name, and its share of a quota.
            RefusalMeaning::Exists | RefusalMeaning::OverQuota(_)
                if probe.request.rendered.is_replaced_hook() && probe.replaces() =>
            {
                probe.conclude(Vec::new());
            }
            RefusalMeaning::Exists | RefusalMeaning::Waits if probe.found.exists => {}
            RefusalMeaning::Exists => probe.found.problems.push(
                Problem::unchecked("created-meanwhile", "It was created after it was looked up.".into())
                    .by(Basis::Failure),
            ),
            RefusalMeaning::Waits => {}
            RefusalMeaning::Failed(why) => {
                probe.found.problems.push(Problem::unchecked("dry-run-failed", why).by(Basis::Failure))
            }
            RefusalMeaning::Unsure(why) => probe.found.problems.push(Problem::unchecked("dry-run-failed", why)),
            RefusalMeaning::Blocked(problem) | RefusalMeaning::OverQuota(problem) => probe.blocked(*problem),
            RefusalMeaning::FieldConflicts(_) | RefusalMeaning::Refused => return Some(probe),
        }
        None
    }
}

impl PendingProbe<'_> {
    fn replaces(&self) -> bool {
        self.request.upgrade.live.get(&self.request.rendered.id) != Lookup::Absent
    }

    /// Replaces the rules' problems with the server's.
    fn conclude(&mut self, problems: Vec<Problem>) {
        let mut kept = std::mem::replace(&mut self.found.problems, problems);
        kept.retain(|problem| {
            problem.outlasts_dry_run && self.found.problems.iter().all(|new| new.finding != problem.finding)
        });
        self.found.problems.append(&mut kept);
        self.found.probed = true;
        log::debug!("{}: the dry run gives {}", self.request.rendered.id, self.found);
    }

    fn of_categories(&self, categories: &[Category]) -> Vec<Problem> {
        self.found.problems.iter().filter(|problem| categories.contains(&problem.category)).cloned().collect()
    }

    fn blocked(&mut self, problem: Problem) {
        let mut problems = vec![problem];
        problems.extend(self.of_categories(&[Category::Immutable]));
        self.conclude(problems);
    }

    fn invalid(&mut self, reply: &Status) {
        let mut problems = self.of_categories(&[Category::Invalid]);
        if let Some(old) = predecessor::find(&self.request, reply)
            && problems.is_empty()
        {
            let problem = predecessor::problem(&old, &self.request.upgrade.run.target);
            self.found.predecessor = Some(old);
            return self.conclude(vec![problem]);
        }
        let undecodable =
            problems.iter().any(|problem| matches!(problem.basis, Basis::Type | Basis::UnknownField | Basis::Apply));
        if !undecodable {
            for (path, reason) in refusal::reasons(&self.request, reply).into_iter() {
                let unchecked =
                    if path.steps().is_empty() { None } else { unresolved::unchecked_within(&self.request, &path) };
                if !problems.iter().any(|known| known.basis != Basis::Server && known.path().overlaps(&path)) {
                    problems.push(unchecked.unwrap_or_else(|| {
                        self.request.problem(Category::Invalid, "server", &path, reason).by(Basis::Server)
                    }));
                }
            }
        }
        if problems.iter().all(|problem| problem.category == Category::Unchecked) {
            problems.extend(self.of_categories(&[Category::Immutable]));
        }
        self.conclude(problems);
    }

    fn replacement_unvalidated(
        &mut self,
        server: &dyn Server,
        update: &Status,
        why: String,
    ) -> Result<(), ServerError> {
        self.found.replacement_unvalidated = Some(why);
        if self.found.has(Category::Invalid) || !self.found.exists {
            self.invalid(update);
            return Ok(());
        }
        self.immutable(server, update)
    }

    fn immutable(&mut self, server: &dyn Server, reply: &Status) -> Result<(), ServerError> {
        let request = &self.request;
        // A create shows nothing of what only the applier's own kind of write is refused for.
        let is_invalid = reply.refusal() == Refusal::Undecodable
            || self
                .found
                .problems
                .iter()
                .any(|problem| problem.category == Category::Invalid && problem.outlasts_dry_run);
        let Some(prediction) = request.prediction.as_ref().filter(|_| !is_invalid) else {
            self.invalid(reply);
            return Ok(());
        };
        let mut problems = self.of_categories(&[Category::Immutable, Category::StaleMetadata, Category::Leftover]);
        let by_rules = !problems.is_empty();
        for (field, reason) in refusal::reasons(request, reply) {
            if problems.iter().any(|known| known.path().overlaps(&field) || known.category == Category::Leftover) {
                continue;
            }
            let changed =
                |path: &FieldPath| differences(&prediction.old, &prediction.new, request.decoder.shape, path, &[]);
            let unsent = request.own_path(&field).get(&request.sent).is_none() && field.get(&request.live).is_some();
            let mut suspects = changed(&field);
            if suspects.is_empty() && by_rules {
                continue;
            } else if let Some(node) = field.parent()
                && suspects.is_empty()
                && unsent
                && reply.code == 422
            {
                let siblings = changed(&node);
                let keys = field.last_key().into_iter().chain(
                    siblings
                        .iter()
                        .filter(|path| path.parent().as_ref() == Some(&node))
                        .filter_map(FieldPath::last_key),
                );
                let is_broken = |object: &Value| field.get(object).is_some();
                problems.push(leftover::problem(request, "server", &node, &Vec::from_iter(keys), &reason, is_broken));
                leftover::advise(request, &mut problems);
                continue;
            } else if suspects.is_empty() {
                suspects = changed(&FieldPath::default());
            }
            let culprits = culprits(server, request, suspects)?;
            for path in if culprits.is_empty() { vec![field.clone()] } else { culprits } {
                let mut problem = request.problem(Category::Immutable, "server", &path, &reason);
                problem.paths.extend(
                    (path.is_within(&field) && path != field && !field.steps().is_empty()).then(|| field.clone()),
                );
                problems.push(unresolved::unchecked(request, "server", &path).unwrap_or(problem));
            }
        }
        self.conclude(problems);
        Ok(())
    }
}

/// The changes that the server refuses on their own; all of them if it takes several together.
fn culprits(
    server: &dyn Server,
    request: &ApplyRequest,
    suspects: Vec<FieldPath>,
) -> Result<Vec<FieldPath>, ServerError> {
    if !(2..=MAX_TRIED_ALONE).contains(&suspects.len()) {
        return Ok(suspects);
    }
    let alone = |path: &FieldPath| {
        let mut changed = request.live.clone();
        request.as_string_data(path).as_ref().unwrap_or(path).put(&mut changed, request.values(path).1.cloned());
        write(request, Verb::MergePatch, merge_patch(&request.live, &changed))
    };
    let replies = server.dry_run(&suspects.iter().map(alone).collect::<Vec<Write>>())?;
    let refused = suspects.iter().zip(replies).filter(|(_, reply)| reply.is_err()).map(|(path, _)| path.clone());
    Ok(Some(Vec::from_iter(refused)).filter(|refused| !refused.is_empty()).unwrap_or(suspects))
}

fn is_idle(request: &ApplyRequest) -> bool {
    !matches!(request.method.strategy, Strategy::Apply { .. } | Strategy::Replace) && *request.merged() == request.live
}

fn write(request: &ApplyRequest, verb: Verb, body: Value) -> Write {
    Write {
        api_version: request.rendered.api_version.to_owned(),
        id: request.rendered.id.clone(),
        verb,
        manager: request.method.manager.clone(),
        strict: request.method.is_strict(),
        body,
    }
}

fn first_write(request: &ApplyRequest, force: bool) -> Write {
    let ApplyRequest { upgrade, rendered, .. } = request;
    let mut write = if rendered.is_replaced_hook() { as_replacement(request) } else { as_applier(request, force) };
    upgrade.leave_out_freed_ports(rendered, &mut write.body);
    write
}

/// What the applier would send. A client's patch is sent as the merge patch with the same result.
fn as_applier(request: &ApplyRequest, force: bool) -> Write {
    let mut merged = request.merged().clone();
    if request.method.applier == Applier::Client && !request.method.last_applied_unknown {
        FieldPath::of(&["metadata", "annotations", LAST_APPLIED])
            .put(&mut merged, Some(request.sent.to_string().into()));
    }
    match request.method.strategy {
        Strategy::Apply { force: forces } if !request.method.migrates() => {
            write(request, Verb::Apply { force: force || forces }, request.sent.clone())
        }
        _ if request.prediction.is_none() => write(request, Verb::Create, merged),
        Strategy::Replace => write(request, Verb::Replace, merged),
        Strategy::Apply { .. } | Strategy::Strategic | Strategy::ThreeWay | Strategy::TwoWay => {
            write(request, Verb::MergePatch, merge_patch(&request.live, &merged))
        }
    }
}

/// The manifest as a create, without the node ports that the live Service would free first.
fn as_replacement(request: &ApplyRequest) -> Write {
    let ApplyRequest { upgrade, rendered, .. } = request;
    let mut body = without_ports_of(&request.sent, &upgrade.live_object(&rendered.id).unwrap_or_default());
    upgrade.leave_out_freed_ports(rendered, &mut body);
    FieldPath::of(&["metadata", "resourceVersion"]).remove(&mut body);
    write(request, Verb::Create, body)
}
