//! Every plan ends serving, from anywhere: whole commands against a cluster in memory.

mod controllers;
mod fixtures;
mod memory;
mod moves;
mod scenarios;
mod stops;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::runs::{Ending, Runs};
use crate::backup::{Backup, Homes, OpenRun, Store};
use crate::cluster::api::Api;
use crate::execute::Executor;
use crate::kinds::workload::wanted_pods;
use crate::kinds::{claim, placeholder};
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, controller_of, name};
use crate::plan::recreate::PlanInput;
use crate::plan::undo::Extent;
use crate::plan::{self, Plan};
use crate::policy::{OnChange, Policy};
use crate::run::{GivenFlags, Request};
use crate::{check, report};
use memory::Memory;

const CONSENTS: &str = "pvc/data pvc/files pvc/data-db-0 pvc/data-db-1 sts/db sts/store sts/web-set";

/// An application in a cluster, the manifests of its next version, and an operator's machine.
struct Shop {
    cluster: Memory,
    before: Vec<Value>,
    after: Vec<Value>,
    request: Request,
    backups: TempDir,
}

impl Shop {
    fn new(seed: u64, namespace: &str, before: Vec<Value>, after: Vec<Value>) -> Self {
        let keys = Policy {
            on_change: Some(OnChange::Recreate),
            move_data: true,
            consent: CONSENTS.split(' ').map(|object| object.parse().expect("it names an object")).collect(),
            namespace: Some(namespace.to_owned()),
            ..Policy::default()
        };
        let request = Request::new(GivenFlags { keys, ..GivenFlags::default() }, Policy::default()).planning();
        let backups = tempfile::tempdir().expect("there is room for a folder");
        Self { cluster: Memory::new(seed), before, after, request, backups }
    }

    /// With the first version running, and no harm counted yet.
    fn running(seed: u64, (before, after): (Vec<Value>, Vec<Value>)) -> Self {
        let site = Self::new(seed, scenarios::NAMESPACE, before, after);
        site.apply(&site.before);
        site.cluster.world().dark_turns = 0;
        site.cluster.world().fewest_serving = usize::MAX;
        site
    }

    fn apply(&self, manifests: &[Value]) {
        let mut world = self.cluster.world();
        for manifest in manifests {
            let mut manifest = manifest.clone();
            // An autoscaler's count stays.
            if let Some(live) = world.named(manifest["kind"].as_str().unwrap_or_default(), name(&manifest))
                && !live["spec"]["replicas"].is_null()
            {
                manifest["spec"]["replicas"] = live["spec"]["replicas"].clone();
            }
            world.apply(&manifest).unwrap_or_else(|status| panic!("{} is refused: {status:?}", name(&manifest)));
        }
        // It prunes as Helm does.
        for known in self.before.iter().chain(&self.after).map(ObjectId::of) {
            let is_kept = world.objects.get(&known).is_some_and(placeholder::is);
            if !is_kept && manifests.iter().all(|manifest| ObjectId::of(manifest) != known) {
                world.delete(&known);
            }
        }
        world.settle();
    }

    fn api(&self) -> Api<'_> {
        Api::new(&self.cluster, Duration::from_secs(5), Vec::new(), |_| {})
    }

    fn store(&self) -> Store {
        Store::new(Some(self.backups.path())).expect("the folder is given")
    }

    fn unfinished(&self) -> Result<Runs> {
        let found = self.store().unfinished(&self.api(), Homes::All)?;
        ensure!(found.damaged.is_empty(), "{:?}", found.damaged);
        let open = found.runs.into_iter().map(OpenRun::take_over).collect::<Result<_>>()?;
        Ok(Runs { open, ..Runs::new(self.store()) })
    }

    /// The rules stand in for the server's dry runs.
    fn plan(&self, runs: &Runs) -> Result<Plan> {
        let manifests =
            Vec::from_iter(self.after.iter().map(|value| Manifest { value: value.clone(), source: None, line: 1 }));
        let mut live = Live::from_objects(self.cluster.world().objects.values())?;
        for manifest in &self.before {
            live.add_previous(manifest, scenarios::NAMESPACE);
        }
        let mut outcome = check::check_with(&manifests, &mut live, &self.request, None)?;
        ensure!(outcome.exit_code() == 0, "{}", report::text::render(&outcome, &Default::default()));
        for judged in &mut outcome.objects {
            judged.probed = true;
        }
        let input = PlanInput {
            manifests: &manifests,
            outcome: &outcome,
            live: &live,
            run: &self.request,
            unstable: &BTreeSet::new(),
            lookups: &Default::default(),
            back_to: None,
            revisions: None,
        };
        accepted(plan::recreate::plan(&self.api(), &input, &runs.earlier())?)
    }

    /// What `holdfast recreate --yes` does.
    fn recreate(&self) -> Result<()> {
        let (api, mut runs) = (self.api(), self.unfinished()?);
        for at in 0..runs.open.len() {
            if let Some(plan) = runs.recovery(&api, &self.request, at)? {
                runs.recover(&api, &self.request, at, &plan)?;
            }
        }
        runs.forget_ended();
        let plan = self.plan(&runs)?;
        ensure!(runs.carry_out(&api, &self.request, &plan, None)? == Ending::Done, "it was undone");
        Ok(())
    }

    /// The plan of `holdfast restore` for the last run, which is unfinished or has its file here. None without a run.
    fn restoration(&self) -> Result<Option<(Runs, Plan)>> {
        let mut runs = self.unfinished()?;
        if runs.open.is_empty() {
            let Some(path) = self.store().paths()?.pop() else { return Ok(None) };
            // Its copy has gone, so it had ended.
            let mut run = OpenRun::take_over(Backup::read(&path)?)?;
            run.journal.progress.stage = plan::journal::Stage::Ended;
            runs.open.push(run);
        }
        let plan = plan::undo::plan(&self.api(), &self.request, &runs.open[0].journal, Extent::Backup)?;
        Ok(Some((runs, accepted(plan)?)))
    }

    fn restore(&self) -> Result<()> {
        self.restoration()?.map_or(Ok(()), |(mut runs, plan)| runs.execute(&self.api(), 0, &plan))
    }

    /// Carries a plan out as far as it gets, with nothing done about a failure, and tells whether it reached its end.
    fn die(&self, mut runs: Runs, plan: &Plan, death: Death) -> bool {
        let mut steps = &plan.steps[..];
        match death {
            Death::AfterStep(count) => steps = &steps[..count.min(steps.len())],
            Death::AfterWrite(count) => self.cluster.writes_left.set(Some(count)),
        }
        let result = Executor::new(&self.api(), &runs.store, &mut runs.open, 0).carry_out(steps);
        let is_dead = self.cluster.writes_left.take() == Some(0);
        if let Err(stopped) = &result {
            assert!(is_dead, "a step has failed by itself: {:#}", stopped.error);
        }
        !is_dead && steps.len() == plan.steps.len()
    }

    /// Each Service has all the pods of its workload, and nothing of a run is left.
    fn assert_serves(&self) {
        assert!(self.unfinished().expect("the backups open").open.is_empty(), "a run has not ended");
        let world = self.cluster.world();
        for workload in ["Deployment", "StatefulSet"].map(|kind| world.all(kind)).concat() {
            let service = world.named("Service", name(&workload)).expect("each workload has its Service");
            assert!(wanted_pods(&workload) > 0 && workload["spec"]["paused"] != true, "{workload}");
            assert_eq!(world.endpoints(&service).len() as u64, wanted_pods(&workload), "{service}");
        }
        assert!(world.all("Pod").iter().all(|pod| controller_of(pod).is_some()), "a pod has no owner");
        for object in world.objects.values().filter(|object| object["kind"] != "Event") {
            let text = object.to_string();
            let marks = [
                "holdfast/bridge-",
                "holdfast/copy",
                "holdfast/stopped",
                "holdfast/standing",
                "holdfast/moving",
                "holdfast/held",
            ];
            assert!(!marks.iter().any(|mark| text.contains(mark)), "{text}");
        }
    }

    /// Each of the first `rows` is where its application finds it, and each later one is at least on a volume.
    fn assert_has_rows(&self, rows: usize) {
        let world = self.cluster.world();
        for (row, claim_name) in world.rows.iter().enumerate() {
            let mut claim = world.named(claim::KIND, claim_name).unwrap_or_default();
            if let Some(new) = placeholder::renamed_to(&claim) {
                claim = world.objects[&new].clone();
            }
            let is_in_reach = world.disks.get(claim::volume_name(&claim)).is_some_and(|disk| disk.contains(&row));
            let is_kept = row >= rows && world.disks.values().any(|disk| disk.contains(&row));
            assert!(is_in_reach || is_kept, "row {row} of claim {claim_name} is lost");
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Death {
    AfterStep(usize),
    AfterWrite(usize),
}

fn accepted(plan: Plan) -> Result<Plan> {
    ensure!(plan.is_complete(), "{}", report::plan::text(&plan, "memory"));
    Ok(plan)
}
