//! Stops a plan at every point, lets someone else act, and then goes on or undoes it.
//!
//! `HOLDFAST_SEED` picks who acts at which point, and when the controllers get their turns.

use serde_json::{Value, json};

use super::scenarios::{self, Versions};
use super::{Death, Shop};
use crate::kinds::workload::wanted_pods;
use crate::model::object::{ObjectId, name, text};
use crate::plan::trace::STOPPED;

#[derive(Clone, Copy, Debug)]
enum Meddling {
    Nothing,
    /// Only the controllers go on, for a long time.
    Waiting,
    /// An autoscaler adds a replica.
    Scaling,
    /// A person starts what is stopped, and creates the workloads that are missing.
    Repairing,
    DeletingPod,
}

const MEDDLINGS: [Meddling; 5] =
    [Meddling::Nothing, Meddling::Waiting, Meddling::Scaling, Meddling::Repairing, Meddling::DeletingPod];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resolution {
    On,
    Back,
}

/// When a Service may have no pod.
#[derive(Clone, Copy)]
enum Outage {
    Never,
    OnlyInRestore,
    Brief,
}

fn seed() -> u64 {
    std::env::var("HOLDFAST_SEED").map_or(1, |seed| seed.parse().expect("HOLDFAST_SEED is a number"))
}

fn meddle(site: &Shop, meddling: Meddling) {
    let mut world = site.cluster.world();
    let workloads = ["Deployment", "StatefulSet"].map(|kind| world.all(kind)).concat();
    match meddling {
        Meddling::Nothing => return,
        Meddling::Waiting => {}
        Meddling::Scaling => {
            for workload in workloads.iter().filter(|workload| wanted_pods(workload) > 0) {
                world.patch(workload, json!({"spec": {"replicas": wanted_pods(workload) + 1}}));
            }
        }
        Meddling::Repairing => {
            let is_old = |manifest: &&Value| site.before.iter().any(|old| ObjectId::of(old) == ObjectId::of(manifest));
            for manifest in site.after.iter().filter(|manifest| manifest["spec"]["replicas"].is_u64()).filter(is_old) {
                match world.named(text(manifest, "/kind"), name(manifest)) {
                    Some(live) => world.patch(&live, json!({"spec": {"replicas": 2}})),
                    // A person who is in a hurry would take a StatefulSet's pods down with a new version.
                    None if manifest["kind"] == "Deployment" => drop(world.create(manifest.clone())),
                    None => {}
                }
            }
        }
        Meddling::DeletingPod => {
            let service = &world.all("Service")[0];
            if let [pod, _, ..] = &world.endpoints(service)[..] {
                world.delete(&ObjectId::of(pod));
            }
        }
    }
    world.settle();
}

/// A restore asks the operator to stop the workloads that have come by a rename.
fn scale_successors(site: &Shop, replicas: u64) {
    let mut world = site.cluster.world();
    let is_new = |manifest: &&Value| site.before.iter().all(|old| ObjectId::of(old) != ObjectId::of(manifest));
    for successor in site.after.iter().filter(is_new).filter(|manifest| manifest["spec"]["replicas"].is_u64()) {
        if let Some(live) = world.objects.get(&ObjectId::of(successor)).cloned() {
            world.patch(&live, json!({"spec": {"replicas": replicas}}));
        }
    }
    world.settle();
}

/// One round: `death` stops the recreation, or with `in_restore` the restore that follows it. It tells whether the
/// plan was shorter than that.
fn round(
    (versions, outage): (&Versions, Outage),
    seed: u64,
    in_restore: bool,
    death: Death,
    meddling: Meddling,
    way: Resolution,
) -> bool {
    let site = Shop::running(seed, versions.clone());
    let first_rows = site.cluster.world().rows.len();
    let has_ended = if in_restore {
        site.recreate().expect("an undisturbed run succeeds");
        site.apply(&site.after);
        scale_successors(&site, 0);
        let (runs, plan) = site.restoration().expect("it can be undone").expect("there is a backup");
        site.die(runs, &plan, death)
    } else {
        let runs = site.unfinished().expect("there is no run yet");
        let plan = site.plan(&runs).expect("it can be planned");
        site.die(runs, &plan, death)
    };
    meddle(&site, meddling);
    let command = || if way == Resolution::On { site.recreate() } else { site.restore() };
    // A run that finds something changed leaves the application serving, and says to run it again.
    command()
        .inspect_err(|error| eprintln!("at first: {error:#}"))
        .or_else(|_| command())
        .unwrap_or_else(|error| panic!("{error:#}"));
    site.apply(if way == Resolution::On { &site.after } else { &site.before });
    scale_successors(&site, 2);
    site.assert_serves();
    site.assert_has_rows(if way == Resolution::On && !in_restore { usize::MAX } else { first_rows });
    let world = site.cluster.world();
    assert!(!world.has_misplaced_pod, "a pod has run on an empty volume, or beside its predecessor");
    let is_undisturbed = way == Resolution::On && !in_restore && !matches!(meddling, Meddling::DeletingPod);
    let may_be_dark = match outage {
        Outage::Never => false,
        Outage::OnlyInRestore => !is_undisturbed,
        Outage::Brief => true,
    };
    assert!(may_be_dark || world.dark_turns == 0, "a Service has lost its pods");
    has_ended
}

fn stop_everywhere(versions: &Versions, outage: Outage) {
    let mut random = fastrand::Rng::with_seed(seed());
    for (in_restore, counts_writes) in [(false, false), (false, true), (true, false)] {
        let death = if counts_writes { Death::AfterWrite } else { Death::AfterStep };
        let mut count = 0;
        loop {
            count += 1;
            let mut has_ended = false;
            let mut ways = vec![Resolution::On, Resolution::Back];
            // After each step of a recreation both are tried, and elsewhere the seed picks one.
            if in_restore || counts_writes {
                ways.remove(random.usize(..2));
            }
            for way in ways {
                let meddling = MEDDLINGS[random.usize(..MEDDLINGS.len())];
                // The harness shows this only for a test that fails.
                eprintln!("in a restore: {in_restore}, {:?}, {meddling:?}, {way:?}", death(count));
                has_ended = round((versions, outage), random.u64(..), in_restore, death(count), meddling, way);
            }
            if has_ended {
                break;
            }
        }
        assert!(count > 8, "the plan has only {count} points to stop at");
    }
}

#[test]
fn a_hand_over_of_deployments_serves_throughout_wherever_it_stops() {
    stop_everywhere(&scenarios::new_selectors(2), Outage::Never);
}

#[test]
fn a_hand_over_of_a_stateful_set_serves_throughout_wherever_it_stops() {
    stop_everywhere(&scenarios::new_selector_of_a_set(), Outage::Never);
}

#[test]
fn a_move_loses_no_row_wherever_it_stops() {
    stop_everywhere(&scenarios::new_class_and_image(), Outage::Brief);
}

#[test]
fn a_move_and_a_hand_over_lose_no_row_wherever_they_stop() {
    stop_everywhere(&scenarios::new_class_and_selector(), Outage::Brief);
}

#[test]
fn a_rolling_move_serves_and_loses_no_row_wherever_it_stops() {
    stop_everywhere(&scenarios::new_class_and_image_of_a_set(), Outage::OnlyInRestore);
}

#[test]
fn a_renamed_set_loses_no_row_wherever_it_stops() {
    stop_everywhere(&scenarios::new_name_of_a_set("slow"), Outage::Brief);
}

#[test]
fn a_renamed_claim_loses_no_row_wherever_it_stops() {
    stop_everywhere(&scenarios::new_name_of_a_claim(), Outage::Brief);
}

/// All of these together would take too long for every run.
#[test]
fn one_further_move_by_the_seed_loses_no_row_wherever_it_stops() {
    let further = [
        (scenarios::deployment_to_set(), Outage::Brief),
        (scenarios::new_name_of_a_set("fast"), Outage::Brief),
        (scenarios::new_class_and_selector_of_a_set(), Outage::OnlyInRestore),
        (scenarios::new_class_of_a_set(), Outage::OnlyInRestore),
    ];
    let (versions, outage) = &further[seed() as usize % further.len()];
    stop_everywhere(versions, *outage);
}

#[test]
fn workloads_pass_one_by_one_and_three_times_as_many_cost_three_times_as_much() {
    let cost = |count| {
        let site = Shop::running(1, scenarios::new_selectors(count));
        site.recreate().expect("an undisturbed run succeeds");
        let world = site.cluster.world();
        assert_eq!((world.most_orphaned, world.dark_turns), (1, 0));
        [site.cluster.requests.get(), site.cluster.objects_sent.get()]
    };
    for (few, many) in cost(4).into_iter().zip(cost(12)) {
        assert!(many as f64 <= few as f64 * 3.3, "{few} for 4, and {many} for 12");
    }
}

#[test]
fn a_stopped_workload_says_why() {
    let site = Shop::running(1, scenarios::new_class());
    let runs = site.unfinished().expect("there is no run yet");
    let plan = site.plan(&runs).expect("it can be planned");
    let paused = plan.steps.iter().position(|step| step.act.name() == "pause-writers").expect("a move pauses");
    site.die(runs, &plan, Death::AfterStep(paused + 1));
    let run = site.unfinished().expect("the backup opens").open[0].name();
    let world = site.cluster.world();
    let reason = &world.all("Deployment")[0]["metadata"]["annotations"][STOPPED];
    assert!(reason.as_str().is_some_and(|reason| reason.contains(&run)), "{reason}");
    assert_eq!(world.all("Event")[0]["message"], *reason);
}

#[test]
fn a_partition_keeps_its_pods_at_the_current_revision() {
    for after_app in ["a", "b"] {
        let (mut before, mut after) = scenarios::new_selector_of_a_set();
        after[1]["spec"]["serviceName"] = "other".into();
        after[0]["spec"]["selector"]["app"] = after_app.into();
        after[1]["spec"]["selector"]["matchLabels"]["app"] = after_app.into();
        after[1]["spec"]["template"]["metadata"]["labels"]["app"] = after_app.into();
        for set in [&mut before[1], &mut after[1]] {
            set["spec"]["updateStrategy"] = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}});
        }
        let site = Shop::running(1, (before, after));
        site.recreate().expect("an undisturbed run succeeds");
        site.apply(&site.after);
        let mut world = site.cluster.world();
        let held_back = world.named("Pod", "db-0").expect("it runs");
        world.delete(&ObjectId::of(&held_back));
        world.settle();
        let images = Vec::from_iter(world.all("Pod").iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()));
        assert_eq!(images, ["db:1", "db:2"]);
    }
}
