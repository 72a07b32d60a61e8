//! Asks the server, by dry runs, and lets its answer stand over the rules'.
//!
//! A refusal is told apart without its wording: the update is `immutable` if a dry-run create of the same manifest
//! gets as far as "already exists", and `invalid` if it does not.

use serde_json::Value;

use super::refusal::{self, Answer};
use super::{Case, Cause, Class, Judgement, Run, Subject, leftover, unresolved};
use crate::options::Applier;
use crate::path::FieldPath;
use crate::predict::{Style, merge_patch};
use crate::report::redact::LAST_APPLIED;
use crate::rules::diff::differences;
use crate::server::{Reply, Server, ServerError, Verb, Write};
use crate::service::without_ports_of;

/// How many objects are held, parsed, while their dry runs are under way.
const BATCH: usize = 128;
/// Where the server names no field, this many changes are each tried alone.
const MAX_TRIED_ALONE: usize = 24;

pub(super) struct Prober<'a> {
    run: &'a Run<'a>,
    server: Option<&'a dyn Server>,
    without_rights: usize,
}

struct Probe<'a> {
    case: Case<'a>,
    found: &'a mut Judgement,
}

impl<'a> Prober<'a> {
    pub(super) fn new(run: &'a Run<'a>, server: Option<&'a dyn Server>) -> Self {
        Self { run, server, without_rights: 0 }
    }

    pub(super) fn note(&self) -> Option<String> {
        (self.without_rights > 0).then(|| {
            "This user's rights allow no dry run of some objects, so holdfast judged them by its rules alone. \
             Webhooks and admission policies were not asked."
                .to_owned()
        })
    }

    /// Corrects each judgement of a manifest by the server's answer.
    pub(super) fn probe<'b>(
        &mut self,
        judged: impl Iterator<Item = ((&'b Subject<'b>, &'b Value), &'b mut Judgement)>,
    ) -> Result<(), ServerError>
    where
        'a: 'b,
    {
        let Some(server) = self.server else { return Ok(()) };
        let run = self.run;
        let mut probes = judged
            .filter(|(_, found)| !found.premature)
            .filter_map(|((subject, manifest), found)| {
                Some(Probe { case: Case::new(run, subject, manifest).ok()?, found })
            })
            .peekable();
        while probes.peek().is_some() {
            self.batch(server, probes.by_ref().take(BATCH).collect())?;
        }
        Ok(())
    }

    fn batch(&mut self, server: &dyn Server, probes: Vec<Probe>) -> Result<(), ServerError> {
        let mut contested = Vec::new();
        let mut refused = Vec::new();
        let writes: Vec<_> = probes.iter().map(|probe| as_applier(&probe.case, false)).collect();
        for (probe, reply) in probes.into_iter().zip(server.dry_run(&writes)?) {
            match refusal::read(&probe.case, &reply) {
                Answer::Contested(causes) => contested.push((probe, causes)),
                // A client sends nothing for an object that does not change, so it cannot be refused.
                answer if is_idle(&probe.case) && !matches!(answer, Answer::Passed | Answer::NoRights) => {}
                answer => refused.extend(self.settle(probe, answer).map(|probe| (probe, reply))),
            }
        }

        // A conflict between managers hides validation, so those go again with force.
        let writes: Vec<_> = contested.iter().map(|(probe, _)| as_applier(&probe.case, true)).collect();
        for ((probe, causes), reply) in contested.into_iter().zip(server.dry_run(&writes)?) {
            if !probe.found.has(Class::Owned) {
                probe.found.causes.extend(causes);
            }
            probe
                .found
                .causes
                .iter_mut()
                .filter(|cause| cause.class == Class::Owned)
                .for_each(|cause| cause.beyond_probes = true);
            let answer = refusal::read(&probe.case, &reply);
            refused.extend(self.settle(probe, answer).map(|probe| (probe, reply)));
        }

        let writes: Vec<_> = refused.iter().map(|(probe, _)| as_replacement(&probe.case)).collect();
        for ((mut probe, update), create) in refused.into_iter().zip(server.dry_run(&writes)?) {
            match refusal::read(&probe.case, &create) {
                // A create drops the nulls that server-side apply refuses.
                Answer::Exists if probe.found.causes.iter().any(|cause| cause.finding.rule == "null-field") => {
                    probe.invalid(&update)
                }
                // The old object still counts against a quota, so that refusal is false.
                Answer::Passed | Answer::Exists | Answer::OverQuota(_) => probe.immutable(server, &update)?,
                Answer::NoRights => probe.unvetted(server, &update, "this user may not create it".to_owned())?,
                Answer::Waits(why) | Answer::Unsure(why) => probe.unvetted(server, &update, why)?,
                Answer::Blocked(cause) => probe.blocked(*cause),
                Answer::Contested(_) | Answer::Refused => probe.invalid(&create),
            }
        }
        Ok(())
    }

    /// Takes the answer to the applier's own write. Gives the probe back if an update was refused.
    fn settle<'b>(&mut self, mut probe: Probe<'b>, answer: Answer) -> Option<Probe<'b>> {
        match answer {
            Answer::Passed => probe.conclude(Vec::new()),
            Answer::NoRights => self.without_rights += 1,
            Answer::Exists | Answer::Waits(_) if probe.found.exists => {}
            Answer::Exists => probe
                .found
                .causes
                .push(Cause::doubt("created-meanwhile", "It was created after it was looked up.".into())),
            Answer::Waits(why) if why.is_empty() => {}
            Answer::Waits(why) => probe.found.warnings.push(why),
            Answer::Unsure(why) => probe.found.causes.push(Cause::doubt("dry-run-failed", why)),
            Answer::Blocked(cause) | Answer::OverQuota(cause) => probe.blocked(*cause),
            Answer::Contested(_) | Answer::Refused => return Some(probe),
        }
        None
    }
}

impl Probe<'_> {
    /// Replaces the rules' causes with the server's.
    fn conclude(&mut self, causes: Vec<Cause>) {
        let mut standing = std::mem::replace(&mut self.found.causes, causes);
        standing
            .retain(|cause| cause.beyond_probes && self.found.causes.iter().all(|new| new.finding != cause.finding));
        self.found.causes.append(&mut standing);
        self.found.probed = true;
    }

    fn of_classes(&self, classes: &[Class]) -> Vec<Cause> {
        self.found.causes.iter().filter(|cause| classes.contains(&cause.class)).cloned().collect()
    }

    fn blocked(&mut self, cause: Cause) {
        let mut causes = vec![cause];
        causes.extend(self.of_classes(&[Class::Frozen]));
        self.conclude(causes);
    }

    fn invalid(&mut self, reply: &Reply) {
        let mut causes = self.of_classes(&[Class::Invalid]);
        let undecodable =
            causes.iter().any(|cause| ["wrong-type", "unknown-field"].contains(&cause.finding.rule.as_str()));
        for (path, reason) in refusal::reasons(&self.case, reply).into_iter().filter(|_| !undecodable) {
            let doubt = if path.steps().is_empty() { None } else { unresolved::doubt_within(&self.case, &path) };
            if !causes.iter().any(|known| known.finding.rule != "server" && known.place().overlaps(&path)) {
                causes.push(doubt.unwrap_or_else(|| self.case.cause(Class::Invalid, "server", &path, reason)));
            }
        }
        if causes.iter().all(|cause| cause.class == Class::Doubt) {
            causes.extend(self.of_classes(&[Class::Frozen]));
        }
        self.conclude(causes);
    }

    fn unvetted(&mut self, server: &dyn Server, update: &Reply, why: String) -> Result<(), ServerError> {
        self.found.unvetted = Some(why);
        if self.found.has(Class::Invalid) || !self.found.exists {
            self.invalid(update);
            return Ok(());
        }
        self.immutable(server, update)
    }

    fn immutable(&mut self, server: &dyn Server, reply: &Reply) -> Result<(), ServerError> {
        let case = &self.case;
        let Some(prediction) = &case.prediction else {
            self.invalid(reply);
            return Ok(());
        };
        let mut causes = self.of_classes(&[Class::Frozen, Class::Stale, Class::Leftover]);
        let by_rules = !causes.is_empty();
        for (field, reason) in refusal::reasons(case, reply) {
            if causes.iter().any(|known| known.place().overlaps(&field) || known.class == Class::Leftover) {
                continue;
            }
            let changed = |path: &FieldPath| differences(&prediction.old, &prediction.new, case.model.shape, path, &[]);
            let unsent = case.own_path(&field).get(&case.sent).is_none() && field.get(&case.live).is_some();
            let mut suspects = changed(&field);
            if suspects.is_empty() && by_rules {
                continue;
            } else if let Some(node) = field.parent().filter(|_| suspects.is_empty() && unsent && reply.code == 422) {
                let siblings = changed(&node);
                let keys = field.last_key().into_iter().chain(
                    siblings
                        .iter()
                        .filter(|path| path.parent().as_ref() == Some(&node))
                        .filter_map(FieldPath::last_key),
                );
                causes.push(leftover::cause(case, "server", &node, &Vec::from_iter(keys), &reason));
                continue;
            } else if suspects.is_empty() {
                suspects = changed(&FieldPath::default());
            }
            let culprits = culprits(server, case, suspects)?;
            for path in if culprits.is_empty() { vec![field.clone()] } else { culprits } {
                let mut cause = case.cause(Class::Frozen, "server", &path, &reason);
                cause.places.extend(
                    (path.is_within(&field) && path != field && !field.steps().is_empty()).then(|| field.clone()),
                );
                causes.push(unresolved::doubt(case, "server", &path).unwrap_or(cause));
            }
        }
        self.conclude(causes);
        Ok(())
    }
}

/// The changes that the server refuses on their own; all of them if it takes several together.
fn culprits(server: &dyn Server, case: &Case, suspects: Vec<FieldPath>) -> Result<Vec<FieldPath>, ServerError> {
    if !(2..=MAX_TRIED_ALONE).contains(&suspects.len()) {
        return Ok(suspects);
    }
    let alone = |path: &FieldPath| {
        let mut changed = case.live.clone();
        case.as_string_data(path).as_ref().unwrap_or(path).put(&mut changed, case.values(path).1.cloned());
        write(case, Verb::MergePatch, merge_patch(&case.live, &changed))
    };
    let replies = server.dry_run(&suspects.iter().map(alone).collect::<Vec<Write>>())?;
    let refused = suspects.iter().zip(replies).filter(|(_, reply)| reply.code >= 300).map(|(path, _)| path.clone());
    Ok(Some(Vec::from_iter(refused)).filter(|refused| !refused.is_empty()).unwrap_or(suspects))
}

fn is_idle(case: &Case) -> bool {
    !matches!(case.method.style, Style::Apply { .. } | Style::Replace) && *case.merged() == case.live
}

fn write(case: &Case, verb: Verb, body: Value) -> Write {
    Write {
        api_version: case.subject.api_version.to_owned(),
        id: case.subject.id.clone(),
        verb,
        manager: case.method.manager.clone(),
        strict: case.method.is_strict(),
        body,
    }
}

/// What the applier would send. A client's patch is sent as the merge patch with the same result.
fn as_applier(case: &Case, force: bool) -> Write {
    let mut merged = case.merged().clone();
    if case.method.applier == Applier::Client && !case.method.blind {
        FieldPath::of(&["metadata", "annotations", LAST_APPLIED]).put(&mut merged, Some(case.sent.to_string().into()));
    }
    match case.method.style {
        Style::Apply { force: forces } if !case.method.migrates() => {
            write(case, Verb::Apply { force: force || forces }, case.sent.clone())
        }
        _ if case.prediction.is_none() => write(case, Verb::Create, merged),
        Style::Replace => write(case, Verb::Replace, merged),
        Style::Apply { .. } | Style::Strategic | Style::ThreeWay | Style::TwoWay => {
            write(case, Verb::MergePatch, merge_patch(&case.live, &merged))
        }
    }
}

/// The manifest as a create, without the node ports that the live Service would free first.
fn as_replacement(case: &Case) -> Write {
    let mut body = without_ports_of(&case.sent, &case.live);
    FieldPath::of(&["metadata", "resourceVersion"]).remove(&mut body);
    write(case, Verb::Create, body)
}
