//! Random releases with random changes of labels and roles. Whatever holdfast pins is held to the invariants by a
//! matcher of this file's own.

use std::collections::{BTreeMap, BTreeSet};

use holdfast::manifest::Manifest;
use holdfast::policy::OnChange;
use holdfast::{Applier, Live, Options, Outcome};
use serde_json::{Value, json};

const SEEDS: u64 = 200;
const KEYS: [&str; 4] = ["app", "name", "part", "tier"];
const VALUES: [&str; 3] = ["a", "b", "c"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

type Labels = BTreeMap<&'static str, &'static str>;

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn labels(&mut self) -> Labels {
        (0..2 + self.below(2)).map(|_| (self.pick(&KEYS), self.pick(&VALUES))).collect()
    }

    /// One or more of the items.
    fn some<T>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> impl Iterator<Item = T> {
        let items = items.into_iter();
        let sure = self.below(items.len());
        items.enumerate().filter(move |(at, _)| *at == sure || self.below(2) == 0).map(|(_, item)| item)
    }

    fn changed(&mut self, labels: &Labels) -> Labels {
        let mut labels = labels.clone();
        if self.below(2) == 0 {
            labels.remove(self.pick(&KEYS));
        }
        labels.insert(self.pick(&KEYS), self.pick(&VALUES));
        labels
    }

    /// A selector that is about pods with these labels, for them or against them.
    fn selector(&mut self, labels: &Labels) -> Value {
        let (key, value) = self.pick(&Vec::from_iter(labels));
        let expression = match self.below(8) {
            0 => json!({"key": key, "operator": "NotIn", "values": [value]}),
            1 => json!({"key": key, "operator": "In", "values": [value, self.pick(&VALUES)]}),
            2 => json!({"key": key, "operator": self.pick(&["Exists", "DoesNotExist"])}),
            _ => return json!({"matchLabels": Labels::from_iter(self.some(labels.clone()))}),
        };
        json!({"matchExpressions": [expression]})
    }
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    rest["metadata"]["namespace"] = "shop".into();
    rest
}

/// An object of the nth sort that selects pods with these labels.
fn selecting(dice: &mut Dice, sort: usize, name: &str, labels: &Labels) -> Value {
    let selector = dice.selector(labels);
    let (api_version, kind, spec) = match sort {
        0 => {
            let selector = Labels::from_iter(dice.some(labels.clone()));
            ("v1", "Service", json!({"selector": selector, "ports": [{"port": 80}]}))
        }
        1 => ("policy/v1", "PodDisruptionBudget", json!({"selector": selector, "maxUnavailable": 1})),
        2 => {
            let ingress = json!([{"from": [{"podSelector": dice.selector(labels)}]}]);
            ("networking.k8s.io/v1", "NetworkPolicy", json!({"podSelector": selector, "ingress": ingress}))
        }
        _ => {
            let terms = json!([{"labelSelector": selector, "topologyKey": "zone"}]);
            let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
            let pod = json!({"restartPolicy": "Never", "containers": containers(), "affinity": affinity});
            let job = json!({"spec": {"template": {"spec": pod}}});
            ("batch/v1", "CronJob", json!({"schedule": "0 0 * * *", "jobTemplate": job}))
        }
    };
    object(api_version, kind, name, json!({"spec": spec}))
}

fn containers() -> Value {
    json!([{"name": "main", "image": "shop"}])
}

/// Two versions of a release, and what else is in its namespace.
fn world(dice: &mut Dice) -> ([Vec<Value>; 2], Vec<Value>) {
    let (mut versions, mut pods) = ([Vec::new(), Vec::new()], Vec::new());
    for nth in 0..1 + dice.below(3) {
        let (kind, old) = (dice.pick(&["Deployment", "StatefulSet", "DaemonSet"]), dice.labels());
        let new = if nth == 0 || dice.below(2) == 0 { dice.changed(&old) } else { old.clone() };
        let mut own = Labels::new();
        for (version, labels) in [&old, &new].into_iter().enumerate().skip(usize::from(nth > 0 && dice.below(5) == 0)) {
            if own.is_empty() || old != new {
                own = dice.some(labels.clone()).collect();
            }
            let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers()}});
            let spec = json!({"selector": {"matchLabels": own}, "template": template});
            versions[version].push(object("apps/v1", kind, &format!("work-{nth}"), json!({"spec": spec})));
        }
        pods.push([old, new]);
    }
    for name in (0..1 + dice.below(3)).map(|nth| format!("picks-{nth}")) {
        let (sort, [old, new]) = (dice.below(4), &pods[dice.below(pods.len())]);
        let before = selecting(dice, sort, &name, old);
        versions[1].push(if dice.below(5) == 0 { before.clone() } else { selecting(dice, sort, &name, new) });
        versions[0].extend((dice.below(6) > 0).then_some(before));
    }
    let mut rights = Vec::new();
    for version in &mut versions {
        let subjects = Vec::from_iter(dice.some(["ann", "bob"]).map(|name| json!({"kind": "User", "name": name})));
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": dice.pick(&["x", "y"])});
        if rights.is_empty() || dice.below(3) == 0 {
            rights = vec![object(RBAC, "RoleBinding", "staff", json!({"subjects": subjects, "roleRef": role}))];
            for name in ["x", "y"] {
                let verbs = Vec::from_iter(dice.some(["get", "list", "delete"]));
                let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": verbs}]);
                rights.push(object(RBAC, "Role", name, json!({"rules": rules})));
            }
        }
        version.extend(rights.clone());
    }
    let mut others = Vec::new();
    for name in (0..dice.below(3)).map(|nth| format!("other-{nth}")) {
        let like = dice.pick(&Vec::from_iter(pods.iter().flatten()));
        others.push(object("v1", "Pod", &name, json!({"metadata": {"labels": dice.changed(like)}})));
    }
    let [old, new] = pods.swap_remove(0);
    let (sort, mixed) = (dice.below(3), new.into_iter().chain(old).collect());
    others.extend((dice.below(3) == 0).then(|| selecting(dice, sort, "others", &mixed)));
    (versions, others)
}

fn selectors(object: &Value) -> Vec<Value> {
    let spec = &object["spec"];
    match object["kind"].as_str().unwrap_or_default() {
        "Service" => vec![json!({"matchLabels": spec["selector"]})],
        "PodDisruptionBudget" => vec![spec["selector"].clone()],
        "NetworkPolicy" => vec![spec["podSelector"].clone(), spec["ingress"][0]["from"][0]["podSelector"].clone()],
        "CronJob" => {
            let affinity = &spec["jobTemplate"]["spec"]["template"]["spec"]["affinity"]["podAffinity"];
            vec![affinity["requiredDuringSchedulingIgnoredDuringExecution"][0]["labelSelector"].clone()]
        }
        _ => Vec::new(),
    }
}

fn pod_labels(object: &Value) -> Option<&Value> {
    match object["kind"].as_str()? {
        "Pod" => Some(&object["metadata"]["labels"]),
        "CronJob" => Some(&Value::Null),
        _ => object.pointer("/spec/template/metadata/labels"),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether there is such a selector, and it picks the pods of this object.
fn picks(selector: Option<&Value>, object: &Value) -> bool {
    let (Some(selector), Some(labels)) = (selector, pod_labels(object)) else { return false };
    let meets = |term: &Value| {
        let value = &labels[term["key"].as_str().unwrap()];
        match term["operator"].as_str().unwrap() {
            "In" => list(&term["values"]).contains(value),
            "NotIn" => !list(&term["values"]).contains(value),
            "Exists" => !value.is_null(),
            _ => value.is_null(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && list(&selector["matchExpressions"]).iter().all(meets)
}

fn find<'a>(objects: &'a [Value], name: &Value) -> &'a Value {
    objects.iter().find(|object| object["metadata"]["name"] == *name).unwrap_or(&Value::Null)
}

/// Each user with each verb that they have.
fn rights(release: &[Value]) -> BTreeSet<String> {
    let binding = find(release, &json!("staff"));
    let verbs = list(&find(release, &binding["roleRef"]["name"])["rules"][0]["verbs"]);
    let held = |subject: &Value| Vec::from_iter(verbs.iter().map(|verb| format!("{} {verb}", subject["name"])));
    list(&binding["subjects"]).iter().flat_map(held).collect()
}

/// The first invariant that `result` breaks. `others` were not all known unless they are `listed`.
fn breach([live, chart]: &[Vec<Value>; 2], others: &[Value], listed: bool, result: &[Value]) -> Option<String> {
    let name = |object: &Value| object["metadata"]["name"].clone();
    for (rendered, applied) in chart.iter().zip(result) {
        let before = selectors(find(live, &name(rendered)));
        for (nth, (meant, now)) in selectors(rendered).iter().zip(selectors(applied)).enumerate() {
            let (was, meant, now) = (before.get(nth), Some(meant), Some(&now));
            let wrong = |what: &str, whom: &Value| Some(format!("{} {what} {}", name(rendered), name(whom)));
            for (wanted, next) in chart.iter().zip(result) {
                let running = find(live, &name(wanted));
                let is_pinned = wanted["spec"]["selector"] != next["spec"]["selector"];
                let serves = is_pinned && rendered["kind"] != "CronJob" && picks(was, running) && picks(meant, wanted);
                if picks(now, next) != picks(meant, wanted) {
                    return wrong("does not do as the chart meant with", wanted);
                } else if serves && !picks(now, running) {
                    return wrong("drops the running pods of", wanted);
                }
            }
            for other in others {
                if picks(now, other) && !picks(was, other) && !picks(meant, other) {
                    return wrong("takes in", other);
                } else if !picks(now, other) && picks(meant, other) && (listed || picks(was, other)) {
                    return wrong("locks out", other);
                }
            }
        }
        let own = applied["spec"].get("selector").filter(|_| pod_labels(applied).is_some());
        if own.is_some() && !picks(own, applied) {
            return Some(format!("{} does not select its own pods", name(applied)));
        }
        for selector in others.iter().filter(|_| listed).flat_map(selectors) {
            let [was, meant, now] =
                [find(live, &name(rendered)), rendered, applied].map(|own| picks(Some(&selector), own));
            if now != was && now != meant {
                return Some(format!("{selector} treats {} as it treats neither version", name(applied)));
            }
        }
    }
    let given = &rights(live) | &rights(chart);
    rights(result).difference(&given).next().map(|right| format!("neither version gives {right}"))
}

fn run(live: &[Value], others: Option<&[Value]>, chart: &[Value], on_change: OnChange) -> (Outcome, Vec<Value>) {
    let known = others.map(|others| Live::from_objects(live.iter().chain(others)).unwrap());
    let mut state = known.unwrap_or_else(Live::from_previous_only);
    live.iter().for_each(|manifest| state.add_previous(manifest, "shop"));
    let mut options = Options::default();
    (options.applier, options.on_change) = (Some(Applier::Helm3), Some(on_change));
    let manifests = Vec::from_iter(chart.iter().map(|value| Manifest { value: value.clone(), source: None, line: 1 }));
    let outcome = holdfast::check(&manifests, &mut state, &options).unwrap();
    let mut edits = outcome.edits();
    (outcome, chart.iter().enumerate().map(|(at, own)| edits.remove(&at).unwrap_or_else(|| own.clone())).collect())
}

fn holds(listed: bool) {
    let (mut followed, mut refused) = (0, 0);
    for seed in 0..SEEDS {
        let (versions, others) = world(&mut Dice(seed));
        let ([live, chart], known) = (&versions, listed.then_some(others.as_slice()));
        let (outcome, result) = run(live, known, chart, OnChange::Pin);
        let told = || {
            format!(
                "seed {seed}\nlive {}\nchart {}\nothers {}\nresult {}",
                json!(live),
                json!(chart),
                json!(others),
                json!(result)
            )
        };

        let (aborted, _) = run(live, known, chart, OnChange::Abort);
        let is_suggested = means_of_aborted(&aborted).concat().contains(&"--on-change pin".to_owned());
        assert_eq!(is_suggested, aborted.exit_code() == 1 && outcome.exit_code() == 0, "{}", told());
        if outcome.exit_code() != 0 {
            let recreates = |means: &str| means == "--on-change recreate" || means.ends_with("onChange: recreate}");
            assert!(
                means_of_aborted(&outcome).iter().all(|ways| ways.iter().any(|means| recreates(means))),
                "{}\n{}",
                told(),
                holdfast::report::json::render(&outcome)
            );
            refused += 1;
            continue;
        }
        assert_eq!(breach(&versions, &others, listed, &result), None, "{}", told());
        let (again, second) = run(&result, known, chart, OnChange::Pin);
        assert!(again.exit_code() == 0 && second == result, "{}\nand then {}", told(), json!(second));
        followed += u64::from(chart.iter().zip(&result).any(|(rendered, own)| selectors(rendered) != selectors(own)));
    }
    assert!(
        followed > SEEDS / 10 && (SEEDS / 20..SEEDS / 2).contains(&refused),
        "{followed} followed, {refused} refused"
    );
}

#[test]
fn a_pin_changes_neither_who_is_selected_nor_who_has_a_right() {
    holds(true);
}

#[test]
fn that_holds_for_pods_that_could_not_be_listed() {
    holds(false);
}

/// A release whose pods' label changes from `db` to `database`, and one object of it that selects pods.
struct Peer {
    /// Gives the selecting object for a selector of pods.
    with: fn(Value) -> Value,
    /// Where that selector is.
    pointer: &'static str,
}

fn database(label: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": label}}, "spec": {"containers": containers()}});
    let spec = json!({"selector": {"matchLabels": {"app": label}}, "template": template});
    object("apps/v1", "Deployment", "db", json!({"spec": spec}))
}

fn policy(peer: Value) -> Value {
    let spec = json!({"podSelector": {}, "ingress": [{"from": [peer]}]});
    object("networking.k8s.io/v1", "NetworkPolicy", "peer", json!({"spec": spec}))
}

fn cilium(mut selector: Value, key: &str, value: &str) -> Value {
    selector["matchLabels"][key] = value.into();
    let spec = json!({"endpointSelector": {}, "ingress": [{"fromEndpoints": [selector]}]});
    object("cilium.io/v2", "CiliumNetworkPolicy", "peer", json!({"spec": spec}))
}

fn near(term: Value) -> Value {
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let mut client = database("client");
    client["metadata"]["name"] = "peer".into();
    client["spec"]["template"]["spec"]["affinity"] = affinity;
    client
}

fn team(name: &str) -> Value {
    json!({"matchLabels": {"team": name}})
}

fn namespace(name: &str, team: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": team}}})
}

const POLICY_PEER: &str = "/spec/ingress/0/from/0/podSelector";
const CILIUM_PEER: &str = "/spec/ingress/0/fromEndpoints/0";
const AFFINITY: &str =
    "/spec/template/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/0/labelSelector";

/// Those that are about the namespaces of the team `sales`.
const BY_TEAM: [Peer; 4] = [
    Peer {
        with: |pods| policy(json!({"podSelector": pods, "namespaceSelector": team("sales")})),
        pointer: POLICY_PEER,
    },
    Peer {
        with: |pods| {
            let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop", "team": "sales"}});
            policy(json!({"podSelector": pods, "namespaceSelector": namespaces}))
        },
        pointer: POLICY_PEER,
    },
    Peer { with: |pods| cilium(pods, "k8s:io.cilium.k8s.namespace.labels.team", "sales"), pointer: CILIUM_PEER },
    Peer {
        with: |pods| {
            near(
                json!({"labelSelector": pods, "namespaces": ["till"], "namespaceSelector": team("sales"), "topologyKey": "zone"}),
            )
        },
        pointer: AFFINITY,
    },
];

impl Peer {
    /// The `app` that the peer asks for after the pin, or the refusal. `added` is rendered too.
    fn after_pin(&self, was: &str, others: Option<&[Value]>, added: &[Value]) -> Result<Value, String> {
        let selecting = |label: &str| (self.with)(json!({"matchLabels": {"app": label}}));
        let live = [selecting(was), database("db")];
        let chart = [&[selecting("database"), database("database")], added].concat();
        let (outcome, result) = run(&live, others, &chart, OnChange::Pin);
        if outcome.exit_code() != 0 {
            return Err(holdfast::report::json::render(&outcome));
        }
        let selector = result[0].pointer(self.pointer).unwrap();
        Ok(selector["matchLabels"].get("app").unwrap_or(&selector["matchExpressions"][0]["values"]).clone())
    }
}

#[test]
fn a_peer_follows_a_pin_only_if_the_labels_of_the_namespace_put_the_pods_in_its_reach() {
    for peer in BY_TEAM {
        let (ours, theirs) = ([namespace("shop", "sales")], [namespace("shop", "stores")]);
        assert_eq!(peer.after_pin("db", Some(&ours), &[]), Ok(json!("db")));
        assert_eq!(peer.after_pin("database", Some(&theirs), &[]), Ok(json!("database")));
        assert_eq!(peer.after_pin("db", Some(&theirs), &[]), Ok(json!("database")));
        // The labels count that the upgrade leaves, with or without a cluster.
        assert_eq!(peer.after_pin("db", Some(&ours), &theirs), Ok(json!("database")));
        assert_eq!(peer.after_pin("db", None, &theirs), Ok(json!("database")));
    }
}

#[test]
fn a_pin_is_refused_if_a_peer_may_or_may_not_reach_its_namespace() {
    for peer in BY_TEAM {
        for others in [None, Some([].as_slice())] {
            let refusal = peer.after_pin("db", others, &[]).unwrap_err();
            assert!(refusal.contains("is about this namespace"), "{refusal}");
        }
    }
    let mesh = Peer { with: |pods| cilium(pods, "io.cilium.k8s.policy.cluster", "east"), pointer: CILIUM_PEER };
    assert!(mesh.after_pin("db", Some(&[namespace("shop", "sales")]), &[]).unwrap_err().contains("names a cluster"));
}

#[test]
fn a_peer_that_names_other_namespaces_is_left_alone_with_nothing_to_read() {
    let peers = [
        Peer { with: |pods| cilium(pods, "k8s:io.kubernetes.pod.namespace", "till"), pointer: CILIUM_PEER },
        Peer {
            with: |pods| near(json!({"labelSelector": pods, "namespaces": ["till"], "topologyKey": "zone"})),
            pointer: AFFINITY,
        },
        Peer {
            with: |pods| {
                let not_here = json!([{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["shop"]}]);
                policy(json!({"podSelector": pods, "namespaceSelector": {"matchExpressions": not_here}}))
            },
            pointer: POLICY_PEER,
        },
        Peer {
            with: |pods| {
                let spec = json!({"selector": pods, "namespaceSelector": {"matchNames": ["till"]}});
                object("monitoring.coreos.com/v1", "PodMonitor", "peer", json!({"spec": spec}))
            },
            pointer: "/spec/selector",
        },
    ];
    for peer in peers {
        assert_eq!(peer.after_pin("db", None, &[]), Ok(json!("database")));
    }
}

#[test]
fn a_peer_that_reaches_further_keeps_what_it_selected_there_and_minds_only_the_pods_in_its_reach() {
    let [peer, ..] = BY_TEAM;
    let world = |team: &str| {
        let metadata = json!({"name": "db", "namespace": "till", "labels": {"app": "db"}});
        [
            namespace("shop", "sales"),
            namespace("till", team),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
        ]
    };
    assert_eq!(peer.after_pin("database", Some(&world("stores")), &[]), Ok(json!(["database", "db"])));
    assert!(peer.after_pin("database", Some(&world("sales")), &[]).unwrap_err().contains("take in Pod till/db"));
}

/// The means of the remedies of each object that stops the run, as the JSON report words them.
fn means_of_aborted(outcome: &Outcome) -> Vec<Vec<String>> {
    let report: Value = serde_json::from_str(&holdfast::report::json::render(outcome)).unwrap();
    let aborted = report["objects"].as_array().unwrap().iter().filter(|object| object["action"] == "abort");
    let means = |remedy: &Value| remedy["means"].as_str().unwrap().to_owned();
    aborted.map(|object| object["remedies"].as_array().unwrap().iter().map(means).collect()).collect()
}
