//! What an undisturbed move does to pods and volumes.

use serde_json::{Value, json};

use super::{Death, Shop, scenarios};
use crate::kinds::writers::is_part_of_copy;
use crate::kinds::{claim, placeholder};
use crate::model::object::{ObjectId, name, text};

/// Moves the data and applies the manifests. It gives the application's pods that were created for that.
fn upgrade(site: &Shop) -> Vec<Value> {
    let earlier = site.cluster.world().created_pods.len();
    site.recreate().expect("an undisturbed run succeeds");
    site.apply(&site.after);
    site.assert_serves();
    site.assert_has_rows(usize::MAX);
    let world = site.cluster.world();
    assert!(!world.has_misplaced_pod);
    world.created_pods[earlier..].iter().map(|(_, pod)| pod.clone()).filter(|pod| !is_part_of_copy(pod)).collect()
}

fn image(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0], "/image")
}

#[test]
fn a_move_with_a_new_image_starts_each_pod_once() {
    for versions in [scenarios::new_class_and_image(), scenarios::new_class_and_image_of_a_set()] {
        let started = upgrade(&Shop::running(1, versions));
        assert_eq!(started.len(), 2);
        assert!(started.iter().all(|pod| image(pod).ends_with(":2")));
    }
}

#[test]
fn a_new_image_waits_for_the_configuration_that_it_names() {
    let (before, mut after) = scenarios::new_class_and_image();
    after[1]["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "new"}}]);
    let metadata = json!({"name": "new", "namespace": scenarios::NAMESPACE});
    after.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let site = Shop::running(1, (before, after));
    site.recreate().expect("an undisturbed run succeeds");
    assert!(site.cluster.world().all("Pod").iter().all(|pod| image(pod) == "web:1"));
}

#[test]
fn replicas_move_from_the_last_down_and_all_others_serve() {
    let (mut before, mut after) = scenarios::new_class_of_a_set();
    for set in [&mut before[1], &mut after[1]] {
        set["spec"]["replicas"] = 3.into();
    }
    let site = Shop::running(1, (before, after));
    assert_eq!(Vec::from_iter(upgrade(&site).iter().map(name)), ["db-2", "db-1", "db-0"]);
    let world = site.cluster.world();
    assert_eq!(world.fewest_serving, 2);
    assert!(world.all(claim::KIND).iter().all(|claim| claim::storage_class(claim) == "fast"));
}

/// A set with db-1 in a new image and db-0 held back in the old, whose class is to change.
fn held_back(strategy: &Value) -> Shop {
    let (mut before, mut after) = scenarios::new_class_and_image_of_a_set();
    for set in [&mut before[1], &mut after[1]] {
        set["spec"]["updateStrategy"] = strategy.clone();
    }
    let site = Shop::running(1, (before.clone(), after));
    before[1]["spec"]["template"]["spec"]["containers"][0]["image"] = "db:2".into();
    site.apply(&before);
    let canary = site.cluster.world().named("Pod", "db-1").expect("it runs");
    site.cluster.world().delete(&ObjectId::of(&canary));
    site.cluster.world().settle();
    site
}

#[test]
fn a_partition_and_on_delete_keep_each_replica_at_its_revision() {
    for strategy in [json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}), json!({"type": "OnDelete"})] {
        let site = held_back(&strategy);
        let set = || site.cluster.world().all("StatefulSet").remove(0);
        let revision = set()["status"]["currentRevision"].take();
        assert_eq!(Vec::from_iter(upgrade(&site).iter().map(image)), ["db:2", "db:1"]);
        assert_eq!([&set()["spec"]["updateStrategy"], &set()["status"]["currentRevision"]], [&strategy, &revision]);
    }
}

#[test]
fn a_partition_holds_when_all_replicas_stop_together() {
    for all_at_once in [false, true] {
        let mut site = held_back(&json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}));
        site.request.policy.all_at_once = all_at_once;
        let assert_held_back =
            || assert_eq!(Vec::from_iter(site.cluster.world().all("Pod").iter().map(image)), ["db:1", "db:2"]);
        upgrade(&site);
        assert_held_back();
        site.restore().expect("it can be undone");
        site.assert_serves();
        assert_held_back();
    }
}

#[test]
fn a_rename_copies_nothing_and_leaves_the_old_name_without_a_volume() {
    for versions in
        [scenarios::new_name_of_a_set("slow"), scenarios::new_name_of_a_claim(), scenarios::deployment_to_set()]
    {
        let site = Shop::running(1, versions);
        let old_claims = site.cluster.world().all(claim::KIND);
        upgrade(&site);
        assert!(!site.cluster.world().created_pods.iter().any(|(_, pod)| is_part_of_copy(pod)));

        site.apply(&site.before);
        let world = site.cluster.world();
        assert!(old_claims.iter().all(|old| placeholder::is(&world.objects[&ObjectId::of(old)])));
        assert!(!world.has_misplaced_pod);
    }
}

#[test]
fn a_set_that_is_started_while_its_claims_are_gone_finds_its_data() {
    let mut site = Shop::running(1, scenarios::new_class_of_a_set());
    site.request.policy.all_at_once = true;
    let runs = site.unfinished().expect("there is no run yet");
    let plan = site.plan(&runs).expect("it can be planned");
    let deleted = plan.steps.iter().rposition(|step| step.act.name() == "stop-copy").expect("a move has that");
    site.die(runs, &plan, Death::AfterStep(deleted + 1));
    let mut world = site.cluster.world();
    let set = world.all("StatefulSet").remove(0);
    world.patch(&set, json!({"spec": {"replicas": 2}}));
    world.settle();
    drop(world);
    upgrade(&site);
}
