//! What follows a pin, and the refusal of pins that would break a release.

use serde_json::{Value, json};

use crate::support::verdicts::{checked, deployment, gist, job, service, with_live};
use crate::support::{Output, Sandbox};

/// The output of a pin, where `before` is all that is known of the cluster.
fn pinned(before: &str, after: &str) -> Vec<Value> {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    let output = sandbox.holdfast().words("--previous before.yaml --on-change pin").stdin(after).ok();
    holdfast::manifest::parse(&output.stdout).unwrap()
}

fn refusal(before: &str, after: &str) -> String {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words("--previous before.yaml --on-change pin").stdin(after).exits(1).no_stdout().stderr.clone()
}

/// A run in a namespace that holds `before` and `others`, and nothing else.
fn beside(before: &str, others: &str, after: &str, words: &str) -> Output {
    let sandbox = with_live(&format!("{before}{others}"));
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words(&format!("--live live.yaml --previous before.yaml {words}")).stdin(after).output()
}

fn pinned_beside(before: &str, others: &str, after: &str) -> Vec<Value> {
    let output = beside(before, others, after, "--on-change pin");
    assert_eq!(output.code, 0, "{output}");
    holdfast::manifest::parse(&output.stdout).unwrap()
}

fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\n{rest}\n")
}

fn app(name: &str, labels: &str) -> String {
    deployment(name, labels, labels)
}

fn policy(name: &str, spec: &str) -> String {
    object("networking.k8s.io/v1", "NetworkPolicy", name, &format!("spec: {{{spec}}}"))
}

fn rbac(kind: &str, name: &str, rest: &str) -> String {
    object("rbac.authorization.k8s.io/v1", kind, name, rest)
}

#[test]
fn a_new_service_follows_a_pin_and_keeps_its_run_time_labels() {
    let before = deployment("shop", "app: shop, version: v1", "app: shop, version: v1");
    let after = before.replace("v1}", "v2}") + &service("leader", "app: shop, version: v2, role: leader");
    let output = pinned_beside(&before, "", &after);
    assert_eq!(output[1]["spec"]["selector"], json!({"app": "shop", "version": "v1", "role": "leader"}));
    assert!(output[1]["metadata"]["annotations"]["holdfast/pinned"].as_str().unwrap().contains("v2"));
}

#[test]
fn a_selector_that_already_fits_is_left_alone() {
    let before = deployment("shop", "app: shop", "app: shop") + &service("shop", "app: shop");
    let after = deployment("shop", "app: shop, tier: web", "app: shop, tier: web") + &service("shop", "app: shop");
    let output = pinned(&before, &after);
    assert_eq!(output[0]["spec"]["template"]["metadata"]["labels"], json!({"app": "shop", "tier": "web"}));
    assert_eq!(output[1], holdfast::manifest::parse(&service("shop", "app: shop")).unwrap()[0]);
}

#[test]
fn a_pin_that_would_send_traffic_to_other_pods_is_refused() {
    let before = deployment("shop", "app: shop", "app: shop") + &service("shop", "app: shop");
    let after = deployment("shop", "app: shop, part: web", "app: shop, part: web")
        + &deployment("worker", "app: shop, part: worker", "app: shop, part: worker")
        + &service("shop", "app: shop, part: web");
    assert!(refusal(&before, &after).contains("no spec.selector of Service default/shop selects just the pods"));
}

#[test]
fn a_binding_is_not_pinned_to_a_role_that_the_upgrade_removes() {
    let role =
        |name: &str| format!("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: {name}}}\n");
    let binding = |role: &str| {
        format!(
            "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {{name: shop}}\nroleRef: {{kind: Role, name: {role}}}\n"
        )
    };
    let (before, after) = (binding("clerk") + &role("clerk"), binding("boss") + &role("boss"));
    assert!(refusal(&before, &after).contains("it would stay bound to Role default/clerk, which this upgrade removes"));
    assert_eq!(pinned(&before, &(after + &role("clerk")))[0]["roleRef"]["name"], "clerk");
}

#[test]
fn claim_templates_are_not_pinned_away_from_under_a_mount() {
    let set = |claim: &str| {
        deployment("shop", "app: shop", "app: shop")
            .replace("Deployment", "StatefulSet")
            .replace("image: shop", &format!("image: shop, volumeMounts: [{{name: {claim}, mountPath: /data}}]"))
            + &format!(
                "  volumeClaimTemplates: [{{metadata: {{name: {claim}}}, spec: {{accessModes: [ReadWriteOnce]}}}}]\n"
            )
    };
    assert!(refusal(&set("orders"), &set("books")).contains("the new pods mount \"books\""));
}

#[test]
fn a_pinned_job_is_said_not_to_run_again() {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", job("image: 'shop:1'"));
    let object = checked(&sandbox, "--previous before.yaml --on-change pin", &job("image: 'shop:2'"), 0).remove(0);
    assert_eq!(gist(&object), "immutable spec.template.spec.containers[0].image");
    assert!(object["warnings"][0].as_str().unwrap().contains("will not run again"));
}

#[test]
fn a_deny_policy_goes_on_exempting_a_pinned_workload() {
    let release = |name: &str| {
        let others = format!("podSelector: {{matchExpressions: [{{key: app, operator: NotIn, values: [{name}]}}]}}");
        app("db", &format!("app: {name}")) + &policy("deny", &others)
    };
    let output = pinned(&release("db"), &release("database"));
    assert_eq!(output[1]["spec"]["podSelector"]["matchExpressions"][0]["values"], json!(["db"]));
}

#[test]
fn the_affinity_of_every_kind_that_runs_pods_follows() {
    let pod = "spec: {restartPolicy: Never, containers: [{name: main, image: shop}], affinity: {podAffinity: \
               {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: database}}, \
               topologyKey: zone}]}}}";
    let job = format!("spec: {{template: {{{pod}}}}}");
    let after = app("db", "app: database")
        + &object("v1", "Pod", "probe", pod)
        + &object("batch/v1", "Job", "migrate", &job)
        + &object("batch/v1", "CronJob", "backup", &format!("spec: {{schedule: '@daily', jobTemplate: {{{job}}}}}"));
    let output = pinned_beside(&app("db", "app: db"), "", &after);
    for follower in &output[1..] {
        assert!(follower["spec"].to_string().contains(r#""labelSelector":{"matchLabels":{"app":"db"}}"#), "{follower}");
    }
    // The Job and the Pod now differ from their manifests where they cannot change.
    let applied = String::from_iter(output.iter().map(|own| format!("---\n{own}\n")));
    assert_eq!(pinned_beside(&applied, "", &after), output);
}

#[test]
fn a_peer_that_others_share_is_left_alone() {
    let guard = policy("db", "podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {client: db}}}]}]");
    let after = deployment("api", "app: api2", "app: api2, client: db") + &guard;
    let output = pinned_beside(&(app("api", "app: api") + &guard), &app("reports", "client: db"), &after);
    assert_eq!(output[1], holdfast::manifest::parse(&guard).unwrap()[0]);
}

#[test]
fn a_service_widens_only_where_it_is_known_to_take_in_nobody() {
    let before = deployment("web", "app: shop", "app: shop, role: web") + &service("web", "app: shop, role: web");
    let after = app("web", "app: shop, part: web") + &service("web", "app: shop, part: web");
    assert_eq!(pinned_beside(&before, "", &after)[1]["spec"]["selector"], json!({"app": "shop"}));
    for output in [pinned_beside(&before, &app("worker", "app: shop, role: worker"), &after), pinned(&before, &after)] {
        assert_eq!(output[1]["spec"]["selector"], json!({"app": "shop", "role": "web"}));
        assert_eq!(output[0]["spec"]["template"]["metadata"]["labels"]["role"], "web");
    }
}

#[test]
fn a_new_selector_does_not_follow_onto_strangers() {
    let (before, after) = (app("web", "app: shop"), app("web", "app: web") + &service("web", "app: web"));
    let output = beside(&before, &app("worker", "app: shop"), &after, "--on-change pin");
    assert_eq!(output.stderr_has("it would take in Deployment default/worker").code, 1);
    assert!(refusal(&before, &after).contains("which other pods it then selects is not known"));
}

#[test]
fn a_mix_of_labels_does_not_fall_under_a_strangers_policy() {
    let theirs = policy("quarantine", "podSelector: {matchLabels: {app: shop, name: web}}");
    let output = beside(&app("web", "app: shop"), &theirs, &app("web", "name: web"), "--on-change pin");
    assert_eq!(output.stderr_has("fall under spec.podSelector of NetworkPolicy default/quarantine").code, 1);
}

#[test]
fn a_service_monitor_follows_the_pinned_labels_of_a_service() {
    let release = |team: &str| {
        let selector = format!("spec: {{selector: {{matchLabels: {{team: {team}}}}}}}");
        service("web", "app: shop").replace("name: web", &format!("name: web, labels: {{team: {team}}}"))
            + &object("monitoring.coreos.com/v1", "ServiceMonitor", "web", &selector)
    };
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", release("sales"));
    let spec = "spec: {onChange: pin, immutable: [{kind: Service, fields: [metadata.labels.team]}]}";
    sandbox.write("policy.yaml", object("holdfast/v1", "Policy", "shop", spec));
    let output = sandbox.holdfast().words("--previous before.yaml --policy policy.yaml").stdin(release("web")).ok();
    let output = holdfast::manifest::parse(&output.stdout).unwrap();
    assert_eq!(output[1]["spec"]["selector"], json!({"matchLabels": {"team": "sales"}}));
}

#[test]
fn a_skipped_object_is_not_made_to_follow() {
    let release = |labels: &str| app("web", labels) + &service("web", labels);
    let output = beside(&release("app: a"), "", &release("app: b"), "--on-change pin --skip service/web");
    assert_eq!(output.stderr_has("would have to follow the pin, but it is skipped").code, 1);
}

#[test]
fn a_pinned_binding_gives_nobody_a_new_right() {
    let binding = |role: &str, users: &[&str]| {
        let subjects = json!(Vec::from_iter(users.iter().map(|name| json!({"kind": "User", "name": name}))));
        rbac("RoleBinding", "staff", &format!("roleRef: {{kind: Role, name: {role}}}\nsubjects: {subjects}"))
    };
    let role =
        |name, verbs| rbac("Role", name, &format!("rules: [{{apiGroups: [''], resources: [pods], verbs: [{verbs}]}}]"));
    let before = binding("admin", &["ann"]);
    assert!(refusal(&before, &binding("view", &["ann", "bob"])).contains("User bob would get the rights of Role"));
    let (before, view) = (before + &role("admin", "get"), role("view", "get, list"));
    let grown = binding("view", &["ann"]) + &role("admin", "delete") + &view;
    assert!(refusal(&before, &grown).contains("the rights that this upgrade adds to Role default/admin"));
    let lesser = binding("view", &["ann", "bob"]) + &role("admin", "get") + &view;
    assert_eq!(pinned(&before, &lesser)[0]["roleRef"]["name"], "admin");
}

#[test]
fn a_stateful_set_is_not_pinned_to_a_service_that_the_upgrade_removes() {
    let set = |name| app("db", "app: db").replace("Deployment", "StatefulSet") + &format!("  serviceName: {name}\n");
    let (before, after) = (set("old") + &service("old", "app: db"), set("new") + &service("new", "app: db"));
    let told = refusal(&before, &after);
    assert!(told.contains("go on naming Service default/old, which this upgrade removes"), "{told}");
    assert!(told.contains("--on-change recreate"), "{told}");
    assert_eq!(pinned(&before, &(after + &service("old", "app: db")))[0]["spec"]["serviceName"], "old");
}

#[test]
fn a_job_that_has_yet_to_run_keeps_what_it_names() {
    let release = |name: &str, key: &str| {
        let env =
            format!("image: shop, env: [{{name: A, valueFrom: {{configMapKeyRef: {{name: {name}, key: {key}}}}}}}]");
        job(&env) + &object("v1", "ConfigMap", name, &format!("data: {{{key}: a}}"))
    };
    let before = release("old", "mode");
    assert!(refusal(&before, &release("new", "mode")).contains("go on naming ConfigMap default/old"));
    assert!(refusal(&before, &release("old", "style")).contains("the key \"mode\" of ConfigMap default/old"));
    let ended = before.replacen("spec:\n", "status: {conditions: [{type: Complete, status: 'True'}]}\nspec:\n", 1);
    assert_eq!(pinned_beside(&ended, "", &release("new", "mode")).len(), 2);
}

#[test]
fn a_config_map_is_not_pinned_without_a_key_that_new_pods_need() {
    let map = |data: &str| object("v1", "ConfigMap", "env", &format!("immutable: true\ndata: {{{data}}}"));
    let user = job("image: shop, env: [{name: B, valueFrom: {configMapKeyRef: {name: env, key: b}}}]");
    assert!(refusal(&map("a: x"), &(user + &map("a: x, b: z"))).contains("Job default/migrate needs the key \"b\""));
}

fn with_volume(kind: &str, mount: &str, rest: &str) -> String {
    let mounts = format!("image: shop, volumeMounts: [{{name: {mount}, mountPath: /data}}]}}]{rest}");
    app("db", "app: db").replace("Deployment", kind).replace("image: shop}]", &mounts)
}

#[test]
fn pinned_claim_templates_do_not_stand_beside_or_over_the_volume_that_replaces_them() {
    let before = with_volume("StatefulSet", "data", "")
        + "  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}]\n";
    let after = with_volume("StatefulSet", "scratch", ", volumes: [{name: scratch, emptyDir: {}}]");
    assert!(refusal(&before, &after).contains("leave the data in the claims of \"data\" behind"));
    let after =
        with_volume("StatefulSet", "data", ", volumes: [{name: data, persistentVolumeClaim: {claimName: big}}]");
    assert!(refusal(&before, &after).contains("would take the place of the claim big"));
}

#[test]
fn pods_stay_on_a_renamed_claim_that_a_pin_keeps() {
    let release = |claim: &str| {
        let volumes = format!(", volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]");
        let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        with_volume("Deployment", "data", &volumes) + &object("v1", "PersistentVolumeClaim", claim, spec)
    };
    let sandbox = Sandbox::offline();
    let upgrade = |words: &str| {
        let run = sandbox.holdfast().words(&format!("--previous before.yaml --applier helm3 --on-change pin {words}"));
        let output = run.stdin(release("books")).ok();
        sandbox.write("before.yaml", &output.stdout);
        let pod = &holdfast::manifest::parse(&output.stdout).unwrap()[0]["spec"]["template"]["spec"];
        pod["volumes"][0]["persistentVolumeClaim"]["claimName"].clone()
    };
    sandbox.write("before.yaml", release("orders"));
    assert_eq!([upgrade(""), upgrade(""), upgrade("--consent pvc/orders")], ["orders", "orders", "books"]);
}

#[test]
fn a_flag_is_suggested_only_where_it_would_work() {
    let ways = |before: &str, after: &str| beside(before, "", after, "").stderr.clone();
    let (before, after) = (app("web", "app: shop") + &service("web", "app: shop"), app("web", "app: shop, part: web"));
    let split = after.clone() + &app("console", "app: shop, part: console") + &service("web", "app: shop, part: web");
    let told = ways(&before, &split);
    assert!(!told.contains("--on-change pin") && told.contains("--on-change recreate"), "{told}");

    let told = ways(&(before.clone() + &app("db", "app: db")), &(split + &app("db", "app: database")));
    let rule = r#"{match: {kind: Deployment, namespace: "default", name: "db"}, onChange: pin}"#;
    assert!(!told.contains("--on-change pin") && told.contains(rule), "{told}");

    let told = ways(&before, &after.replace("name: web}", "name: web, annotations: {holdfast/on-change: abort}}"));
    assert!(!told.contains("--on-change") && told.contains("an annotation beats the flag"), "{told}");
}
