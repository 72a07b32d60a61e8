//! The whole promise, on random releases: after status 0, Helm has succeeded and every bound volume is still there.
//!
//! `HOLDFAST_PROMISE_SEED` and `HOLDFAST_PROMISE_ROUNDS` give another or a longer run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Release, Way, under_both};
use crate::support::verdicts::config_map;
use crate::support::{ControlPlane, Helm, eventually};

under_both!(status_0_means_that_helm_succeeds_and_no_volume_is_lost);

const STEPS: usize = 6;
/// Enough for every claim that one release can come to have.
const VOLUMES: usize = 24;

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Debug)]
struct Claim {
    name: &'static str,
    is_kept: bool,
    hook: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Set {
    name: &'static str,
    replicas: Option<u32>,
    when_scaled: &'static str,
    when_deleted: &'static str,
}

#[derive(Clone, Debug)]
struct Chart {
    claims: Vec<Claim>,
    set: Option<Set>,
}

impl Chart {
    fn first(dice: &mut Dice) -> Self {
        let claims = ["files", "cache"].map(|name| Claim { name, is_kept: dice.below(3) == 0, hook: None });
        let [when_scaled, when_deleted] = [(); 2].map(|()| dice.pick(&["Delete", "Retain"]));
        Self { claims: claims.into(), set: Some(Set { name: "db", replicas: Some(2), when_scaled, when_deleted }) }
    }

    fn changed(&self, dice: &mut Dice) -> Self {
        let mut next = self.clone();
        let nth = dice.below(2);
        match (dice.below(9), next.claims.get_mut(nth), &mut next.set) {
            (0, Some(_), _) => drop(next.claims.remove(nth)),
            (1, Some(claim), _) => claim.name = if claim.name.starts_with('f') { "folders" } else { "caches" },
            (2, Some(claim), _) => claim.is_kept = !claim.is_kept,
            (3, Some(claim), _) => claim.hook = Some(dice.pick(&["pre-upgrade", "post-upgrade", "pre-install"])),
            (4 | 5, _, Some(set)) => set.replicas = dice.pick(&[None, Some(0), Some(1), Some(3)]),
            (6, _, Some(set)) => set.when_scaled = dice.pick(&["Delete", "Retain"]),
            (7, _, Some(set)) => set.name = "store",
            (8, _, Some(_)) => next.set = None,
            _ => {}
        }
        next
    }

    fn manifests(&self, class: &str, step: usize) -> String {
        let mut manifests = config_map("settings", "", &format!("step-{step}"));
        for Claim { name, is_kept, hook } in &self.claims {
            let mut annotations = json!({});
            if *is_kept {
                annotations["helm.sh/resource-policy"] = "keep".into();
            }
            if let Some(hook) = hook {
                annotations["helm.sh/hook"] = (*hook).into();
            }
            let metadata = json!({"name": name, "annotations": annotations});
            let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim_spec(class)});
            manifests += &format!("---\n{}", holdfast::manifest::to_yaml(&claim));
        }
        if let Some(Set { name, replicas, when_scaled, when_deleted }) = self.set {
            manifests += &set(name, class, replicas, when_scaled, when_deleted);
        }
        manifests
    }
}

fn claim_spec(class: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}})
}

/// A StatefulSet that makes all its pods at once, since none of them can become ready.
pub(super) fn set(name: &str, class: &str, replicas: Option<u32>, when_scaled: &str, when_deleted: &str) -> String {
    let container = json!({"name": "db", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let mut set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": {
        "serviceName": name, "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"set": name}},
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled, "whenDeleted": when_deleted},
        "template": {"metadata": {"labels": {"set": name}}, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(class)}],
    }});
    if let Some(replicas) = replicas {
        set["spec"]["replicas"] = replicas.into();
    }
    format!("---\n{}", holdfast::manifest::to_yaml(&set))
}

fn list(release: &Release, api: &str, plural: &str) -> Vec<Value> {
    let path = format!("/{api}/namespaces/{}/{plural}", release.namespace);
    release.plane.request("GET", &path, "application/json", "").1["items"].as_array().unwrap().clone()
}

/// The uid of each bound claim, once the controllers have done what the last change asks of them.
fn bound_claims(release: &Release) -> BTreeSet<String> {
    let mut claims = Vec::new();
    eventually("the controllers rest", || {
        let (sets, pods) = (list(release, "apis/apps/v1", "statefulsets"), list(release, "api/v1", "pods"));
        let is_seen = |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"];
        let wanted = sets.iter().map(|set| set["spec"]["replicas"].as_u64().unwrap()).sum::<u64>();
        claims = list(release, "api/v1", "persistentvolumeclaims");
        let has_owner = |claim: &Value| {
            let mut owners = claim["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.all(|owner| sets.iter().chain(&pods).any(|other| other["metadata"]["uid"] == owner["uid"]))
        };
        let rests = |claim: &Value| {
            claim["status"]["phase"] == "Bound" && claim["metadata"]["deletionTimestamp"].is_null() && has_owner(claim)
        };
        sets.iter().all(is_seen) && pods.len() as u64 == wanted && claims.iter().all(rests)
    });
    claims.iter().map(|claim| claim["metadata"]["uid"].as_str().unwrap().to_owned()).collect()
}

fn status_0_means_that_helm_succeeds_and_no_volume_is_lost(helm: Helm) {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("HOLDFAST_PROMISE_SEED", if helm == Helm::V3 { 3000 } else { 4000 });
    let (mut passed, mut stopped) = (0, 0);
    for seed in first..first + setting("HOLDFAST_PROMISE_ROUNDS", 4) {
        let (mut dice, release) = (Dice(seed), Release::new(ControlPlane::shared(), helm, "promise"));
        let Release { plane, namespace, sandbox, .. } = &release;
        for nth in 0..VOLUMES {
            plane.add_volume(&format!("{namespace}.{nth}"), namespace);
        }
        let mut chart = Chart::first(&mut dice);
        sandbox.chart("app", &chart.manifests(namespace, 0));
        release.guarded(Way::Wrapper, "install app ./app", &[]).ok();
        for step in 1..=STEPS {
            let (before, history) = (bound_claims(&release), release.history());
            let next = chart.changed(&mut dice);
            sandbox.chart("app", &next.manifests(namespace, step));
            let words = match step {
                STEPS => "uninstall app".to_owned(),
                _ => format!("upgrade app ./app --on-change {}", dice.pick(&["abort", "abort", "pin"])),
            };
            let output = release.guarded(Way::Wrapper, &words, &[]).output();
            let told = format!("seed {seed}, step {step}: from {chart:?} to {next:?}: {output}");
            assert!(bound_claims(&release).is_superset(&before), "a volume is lost at {told}");
            if output.code != 0 {
                assert_eq!((output.code, release.history()), (1, history), "Helm has written at {told}");
                stopped += 1;
                continue;
            }
            if step < STEPS {
                assert_eq!(release.get("cm/settings")["data"]["mode"], format!("step-{step}"), "{told}");
            }
            passed += 1;
            chart = next;
        }
    }
    assert!(passed >= stopped / 2 && stopped >= passed / 8, "{passed} passed, and {stopped} were stopped");
}
