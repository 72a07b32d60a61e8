//! Helm's hooks. One that is refused fails the upgrade halfway, and no pin or mark can reach it.

use super::dry_run::DryRunner;
use super::{ApplyPhase, Category, Judgement, Problem, Rendered, Upgrade, unresolved, verdict};
use crate::applier::Strategy;
use crate::live::{Live, Origin, Release};
use crate::model::helm;
use crate::model::lookup::ServerError;
use crate::model::object::is_terminating;
use crate::model::remedy::{Goal, Means};
use crate::policy::Probe;
use crate::run::{Operation, Request};

const INSTALL: [&str; 2] = ["pre-install", "post-install"];
const UPGRADE: [&str; 2] = ["pre-upgrade", "post-upgrade"];
const ROLLBACK: [&str; 2] = ["pre-rollback", "post-rollback"];
const UNINSTALL: [&str; 2] = ["pre-delete", "post-delete"];

/// The events before and after the objects are applied.
fn events(run: &Request, is_new: bool) -> [&'static str; 2] {
    if run.applier.operation == Operation::Uninstall {
        UNINSTALL
    } else if run.applier.operation == Operation::Rollback {
        ROLLBACK
    } else if run.applier.operation == Operation::Install || is_new {
        INSTALL
    } else {
        UPGRADE
    }
}

/// Whether Helm may run the hook. Only the release's record tells an install from an upgrade.
pub(super) fn may_run(hook: &serde_json::Value, run: &Request) -> bool {
    let events = [events(run, true), events(run, false)];
    !run.applier.skips_hooks && events.iter().flatten().any(|event| helm::runs_on(hook, event))
}

/// Flux's manifests may come from a plain `helm template`, whose revision is 1, and so may hook names made from it.
/// Two renders do not tell which hooks are still there.
pub(super) fn can_be_judged(live: &Live, run: &Request) -> bool {
    !run.input.lacks_revision && live.origin != Origin::Render && run.applier.operation != Operation::Uninstall
}

/// Each run of a hook. One that runs both before and after is there twice.
pub(super) fn that_run<'a>(hooks: Vec<Rendered<'a>>, live: &Live, run: &Request) -> Vec<Rendered<'a>> {
    let is_new = run.target.release.as_ref().and_then(|id| live.releases.get(id)) == Some(&Release::Absent);
    let events = events(run, is_new);
    let mut runs = Vec::new();
    for hook in hooks {
        let weight = helm::hook_weight(hook.manifest);
        for (event, phase) in events.iter().zip([ApplyPhase::PreHook(weight), ApplyPhase::PostHook(weight)]) {
            runs.extend(helm::runs_on(hook.manifest, event).then(|| Rendered { phase, ..hook.clone() }));
        }
    }
    runs
}

impl Rendered<'_> {
    /// Whether Helm deletes what has its name before it creates it.
    pub(super) fn is_replaced_hook(&self) -> bool {
        self.phase != ApplyPhase::Main && helm::deletes_hook(self.manifest, helm::BEFORE_CREATION)
    }
}

/// The judgement of each hook that has something to tell. All get a dry run, since Helm creates them each time.
pub(crate) fn judge<'a>(
    upgrade: &'a Upgrade<'a>,
    dry_runner: &mut DryRunner<'a>,
) -> Result<Vec<(&'a Rendered<'a>, Judgement)>, ServerError> {
    let mut judgements = Vec::from_iter(upgrade.hooks.iter().map(|hook| by_rules(upgrade, hook)));
    let asks = upgrade.run.policy.probe != Some(Probe::Suspects);
    let judged = upgrade.hooks.iter().map(|hook| (hook, hook.manifest)).zip(&mut judgements);
    dry_runner.probe(judged.filter(|(_, found)| asks || found.is_suspect()))?;
    let mut judged = Vec::from_iter(upgrade.hooks.iter().zip(judgements));
    for (hook, found) in &mut judged {
        // What could be pinned in another object is here the fault of the hook that is still there.
        for problem in found.problems.iter_mut().filter(|problem| problem.is_conflict()) {
            *problem = still_there(upgrade, hook, Problem { category: Category::Blocked, ..problem.clone() });
        }
    }
    judged.retain(|(hook, found)| hook.skipped || !found.problems.is_empty());
    judged.dedup_by_key(|(hook, _)| hook.index);
    Ok(judged)
}

fn by_rules(upgrade: &Upgrade, hook: &Rendered) -> Judgement {
    let request = match upgrade.request(hook, hook.manifest) {
        Ok(request) if !hook.skipped => request,
        _ => return upgrade.judge_object(hook),
    };
    let mut found = verdict::by_rules(&request);
    unresolved::allow_for_placeholders(&request, &mut found);
    // Server-side apply updates a hook that exists. Any other way, Helm creates it or fails.
    let updates = matches!(request.method.strategy, Strategy::Apply { .. });
    let ran = |other: &Rendered| other.index == hook.index && other.phase < hook.phase;
    let stays = upgrade.hooks.iter().any(ran) && !helm::deletes_hook(hook.manifest, "hook-succeeded");
    let exists = found.exists && !is_terminating(&request.live);
    if !updates && !hook.is_replaced_hook() && (exists || stays) {
        let when =
            if exists { "is still there from an earlier run" } else { "stays after its first run in this upgrade" };
        let reason =
            format!("This hook {when}, and its delete policy does not remove it before Helm creates it again.");
        let problem = Problem::of_object(Category::Blocked, "hook-exists", reason);
        found.problems = vec![if stays { change_policy(problem) } else { still_there(upgrade, hook, problem) }];
        found.dry_run_misleads = true;
    }
    found
}

fn change_policy(problem: Problem) -> Problem {
    problem.with_remedy(Goal::ReplaceHook, Means::AddHookPolicy { or_delete: None })
}

/// A command that deletes data is no remedy.
fn still_there(upgrade: &Upgrade, hook: &Rendered, problem: Problem) -> Problem {
    if crate::kinds::holds_data(&hook.id) {
        return problem.with_remedy(Goal::KeepData, Means::RunHookOnInstallOnly);
    }
    let delete = upgrade.run.target.kubectl(&["delete"], &hook.id, &[]);
    problem.with_remedy(Goal::ClearHook, Means::AddHookPolicy { or_delete: Some(delete) })
}
