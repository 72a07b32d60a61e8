//! What makes a status 0, 1 or 2 beside the verdicts, and which pins are advised.

use crate::support::verdicts::{NO_OBJECTS, config_map, definition, job, store};
use crate::support::{Run, Sandbox};

fn between(before: &str, after: &str, words: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words(words).words("--previous before.yaml").stdin(after)
}

#[test]
fn an_empty_file_is_a_failed_render_and_an_empty_list_is_none() {
    let some = config_map("settings", "", "a");
    for blank in ["", "\n", "---\n# nothing\n---\n", "\u{feff}\r\n", "null\n"] {
        let sandbox = Sandbox::offline();
        sandbox.write("blank/all.yaml", blank);
        sandbox.write("some.yaml", &some);
        for words in [
            "check --previous blank/all.yaml some.yaml",
            "check --live blank/all.yaml some.yaml",
            "check --previous some.yaml blank/all.yaml",
            "check --previous some.yaml blank",
            "check --previous some.yaml",
            "--previous blank/all.yaml",
        ] {
            sandbox.holdfast().words(words).stdin(blank).exits(2).no_stdout().stderr_has("is empty");
        }
        sandbox.write("blank/other.yaml", &some);
        sandbox.holdfast().words("check --previous some.yaml blank").ok();
    }
    between(NO_OBJECTS, &some, "check --strict").ok();
    between(&some, NO_OBJECTS, "check --strict").ok();
}

#[test]
fn a_blind_spot_passes_and_is_counted_in_the_last_line_and_the_heading() {
    let release = |version: &str| {
        format!(
            "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: a}}, spec: {{v: {version}}}}}"
        )
    };
    for (before, after, count) in
        [(store("shop.test", "", "size: 1"), store("shop.test", "", "size: 2"), 1), (release("1"), release("2"), 2)]
    {
        let text = between(&before, &after, "check").ok().never_shows("No conflict").stdout.clone();
        assert!(text.ends_with(&format!(": {count} unchecked.\n")), "{text}");
        between(&before, &after, "check -o markdown")
            .ok()
            .stdout_has(&format!("holdfast: passed, {count} unchecked\n"));
        between(&before, &after, "check --strict").exits(2);
    }
}

#[test]
fn yaml_that_kubectl_cannot_read_stops_the_run_unless_holdfast_rewrites_it() {
    let with_query = |image: &str| job(&format!("image: {image}, args: [http://web/health?full=1]"));
    let before = job("image: one, args: ['http://web/health?full=1']");
    between(&before, &with_query("one"), "").exits(1).no_stdout().stderr_has("stdin: line 9: kubectl and Helm cannot");
    between(&before, &with_query("one"), "check -o json").exits(1).stdout_has("line 9");
    between(&before, &with_query("two"), "--on-change pin").ok().stdout_has("image: one");
}

#[test]
fn a_new_object_that_the_server_cannot_decode_or_would_cut_stops_the_run() {
    let mistyped = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}";
    between(NO_OBJECTS, mistyped, "check").exits(1).stdout_has("data.port");
    let crd = definition("shop.test", "size: {type: integer}");
    let with = |spec: &str| crd.clone() + &store("shop.test", "", spec);
    for applier in ["client", "helm3"] {
        let words = format!("check --applier {applier}");
        between(&crd, &with("size: 1"), &words).ok();
        between(&crd, &with("team: sales"), &words).exits(1).stdout_has("upgrade the CRD first");
        between(&with("size: 1"), &with("size: 1, team: sales"), &words).exits(1).stdout_has("upgrade the CRD first");
    }
}

#[test]
fn a_mark_counts_only_if_the_operator_asked_for_it() {
    for annotation in ["holdfast/on-change: recreate", "holdfast/recreate: 'true'"] {
        let annotated =
            |image: &str| job(image).replace("name: migrate", &format!("name: migrate, annotations: {{{annotation}}}"));
        let run = |words: &str| between(&annotated("image: one"), &annotated("image: two"), words);
        run("").exits(1).no_stdout().stderr_has("holdfast recreate");
        run("check").exits(1);
        run("--on-change recreate").ok().stdout_has("holdfast/recreate");
    }
}

fn binding(role: &str) -> String {
    let role_of = |name: &str, verbs: &str| {
        format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {name}}}, \
             rules: [{{apiGroups: [''], resources: [pods], verbs: [{verbs}]}}]}}\n"
        )
    };
    role_of("reader", "get")
        + &role_of("writer", "get, delete")
        + &format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: staff}}, \
             subjects: [{{kind: Group, name: staff}}], roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {role}}}}}\n"
        )
}

fn frozen(host: &str, url_host: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: server}}, immutable: true, data: {{host: {host}}}}}\n\
         ---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: client}}, data: {{url: 'https://{url_host}/api'}}}}\n"
    )
}

#[test]
fn the_closing_advice_is_a_pin_only_where_that_is_wise() {
    for (before, after, objection) in [
        (binding("writer"), binding("reader"), Some("that the change takes away")),
        (binding("reader"), binding("writer"), None),
        (job("image: one"), job("image: two"), Some("would never run")),
        (frozen("east", "east"), frozen("west", "west"), Some("changes in ConfigMap default/client")),
        (frozen("east", "north"), frozen("west", "south"), None),
    ] {
        let output = between(&before, &after, "").exits(1);
        let last = output.stderr.lines().last().unwrap();
        match objection {
            Some(objection) => {
                output.stderr_has(objection);
                assert_eq!(last, "holdfast recreate --on-change recreate", "{output}");
            }
            None => assert_eq!(last, "holdfast --previous before.yaml --on-change pin", "{output}"),
        }
        between(&before, &after, "--on-change pin").ok();
    }
}
