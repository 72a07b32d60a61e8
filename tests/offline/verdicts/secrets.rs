//! Free text, Secret values, control characters and markup stay out of what is shown.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::verdicts::{checked, claim, definition, gist, job, store, with_live};

fn frozen(field: &str, key: &str, value: &str) -> String {
    let metadata = json!({"name": "settings"});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, field: {key: value}})
    )
}

fn secret(key: &str, value: &str) -> String {
    let data = json!({key: value});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data})
    )
}

/// Everything that the commands show or record of the upgrade from `live.yaml` to `rendered`.
fn everything_shown(sandbox: &Sandbox, rendered: &str, flag: &str) -> (String, String) {
    let run = |words: &str| sandbox.holdfast().words(&format!("{words} --live live.yaml {flag}")).stdin(rendered);
    let pinned = run("--verbose --on-change pin --report report.json").ok();
    let records = holdfast::manifest::parse(&pinned.stdout)
        .unwrap()
        .into_iter()
        .map(|own| own["metadata"]["annotations"]["holdfast/pinned"].to_string());
    let shown = pinned.stderr.clone() + &sandbox.read("report.json") + &run("check -o markdown").exits(1).stdout;
    (shown, records.collect())
}

#[test]
fn free_text_is_shown_only_on_request_and_never_recorded() {
    let fixed = "note: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}";
    let upgrades: [&dyn Fn(&str) -> String; 8] = [
        &|text| job(&format!("image: shop, args: [{text}]")),
        &|text| job(&format!("image: shop, lifecycle: {{preStop: {{exec: {{command: [{text}]}}}}}}")),
        &|text| job(&format!("image: shop, env: [{{name: A, value: {text}}}]")),
        &|text| job(&format!("image: shop, livenessProbe: {{httpGet: {{port: 80, path: '/?key={text}'}}}}")),
        &|text| frozen("data", "dataSourceName", text),
        &|text| frozen("data", "labels", text),
        &|text| {
            format!(
                "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: a}}, provisioner: p, parameters: {{secretName: {text}}}}}"
            )
        },
        &|text| definition("shop.test", fixed) + &store("shop.test", "", &format!("note: {text}")),
    ];
    for upgrade in upgrades {
        let (sandbox, rendered) = (with_live(&upgrade("hush-old")), upgrade("hush-new"));
        let (shown, record) = everything_shown(&sandbox, &rendered, "");
        assert!(!shown.contains("hush") && record.contains("(hidden)"), "{shown}{record}");
        assert_eq!(shown.matches("--show-values shows it").count(), 2, "{shown}");
        let (shown, record) = everything_shown(&sandbox, &rendered, "--show-values");
        assert!(
            shown.contains("hush-old") && shown.contains("hush-new") && !record.contains("hush"),
            "{shown}{record}"
        );
    }
}

#[test]
fn a_copy_of_a_secret_is_not_shown_even_on_request() {
    let with_argument = |argument: String| format!("---\n{}", job(&format!("image: shop, args: ['{argument}']")));
    let upgrades: [&dyn Fn(&str) -> String; 7] = [
        &|word| secret("a", &format!("{word}\n")) + &with_argument(format!("--password={word}")),
        &|word| secret("a", &format!("{word}&x")) + &frozen("data", "a", &format!(r#"{{"key":"{word}\u0026x"}}"#)),
        &|word| {
            secret("a", &format!("BEGIN\n{word}\nEND\n"))
                + &frozen("data", "a", &format!("a: |\n  BEGIN\n  {word}\n  END\n"))
        },
        &|word| secret("a", &format!("{word}@/x")) + &with_argument(format!("db://app:{word}%40%2Fx@db")),
        &|word| {
            secret("a", &json!({"auths": {"r": {"password": word}}}).to_string())
                + &with_argument(format!("app:{word}"))
        },
        &|word| secret("a", word) + &frozen("binaryData", "a", &BASE64_STANDARD.encode(format!("password={word}"))),
        &|word| secret("a", word) + &frozen("data", "sourceName", &format!("app:{word}@db")),
    ];
    for upgrade in upgrades {
        let (shown, record) = everything_shown(&with_live(&upgrade("hushOld1")), &upgrade("hushNew2"), "--show-values");
        let all = shown + &record;
        assert!(!all.contains("hush") && !all.contains(&BASE64_STANDARD.encode("password=")), "{all}");
    }
}

#[test]
fn a_custom_resource_shows_what_its_crd_confines() {
    let schema = "fixed: {type: object, x-kubernetes-validations: [{rule: self == oldSelf}], properties: {\
        tier: {type: string, enum: [hot, cold]}, size: {x-kubernetes-int-or-string: true}, copies: {type: integer}, \
        every: {type: string, format: duration}, userName: {type: string}}}";
    let with =
        |fields: &str| definition("shop.test", schema) + &store("shop.test", "", &format!("fixed: {{{fields}}}"));
    let sandbox = with_live(&with("tier: hot, size: 1Gi, copies: 1, every: 1h, userName: ann"));
    let objects =
        checked(&sandbox, "--live live.yaml", &with("tier: cold, size: 2Gi, copies: 2, every: 2h, userName: bo"), 1);
    let expected = json!({"tier": "cold", "size": "2Gi", "copies": 2, "every": "2h", "userName": "(hidden)"});
    assert_eq!(objects[1]["fields"][0]["desired"], expected);
}

#[test]
fn pins_hides_the_free_text_in_a_record_of_an_earlier_release() {
    let record = json!({"spec.template.spec.containers[0].args": ["hush-plain", "hush-secret"], "spec.completions": 2, "metadata.name": null});
    let metadata = format!("{{name: migrate, annotations: {{holdfast/pinned: {}}}}}", Value::from(record.to_string()));
    let sandbox = with_live(&(job("image: shop").replace("{name: migrate}", &metadata) + &secret("a", "hush-secret")));
    let pins = |words: &str| sandbox.holdfast().words(&format!("pins --live live.yaml {words}")).ok();
    pins("").stdout_has("spec.completions: the manifest wants 2").never_shows("hush");
    pins("").stdout_has("the manifests drop it");
    pins("-o json").never_shows("hush");
    pins("--show-values").stdout_has("hush-plain").never_shows("hush-secret");
}

#[test]
fn control_characters_and_markup_from_manifests_stay_text() {
    let sandbox = Sandbox::offline();
    let class = |value: &str| {
        format!(
            "# Source: a`b|\u{202e}<i>.yaml\napiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: \"x\\e[2J<b>\"}}\nprovisioner: p\nparameters: {{\"k\\u009b|\": \"{value}\"}}\n"
        )
    };
    sandbox.write("live.yaml", class("plain"));
    let hostile = class("\\e]0;x\\a\\r\\n# big | ``` <img src=x> [a](https://shop.test) @team");
    for output in ["text", "json", "markdown"] {
        let shown = sandbox
            .holdfast()
            .words("check --live live.yaml --show-values --output")
            .arg(output)
            .stdin(&hostile)
            .exits(1)
            .stdout;
        assert!(!shown.chars().any(|c| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown:?}");
        if output == "markdown" {
            let row = shown.lines().find(|line| line.contains("@team")).unwrap();
            assert_eq!(row.replace("\\|", "").matches('|').count(), 5, "{row}");
            assert!(row.contains("| ```` \"") && !shown.contains('<'), "{shown}");
        }
    }
    assert_eq!(gist(&checked(&sandbox, "--live live.yaml", &claim(""), 0)[0]), "new");
}

#[test]
fn a_hidden_list_shows_which_items_changed() {
    let sandbox = with_live(&job("image: shop, args: [a, b, c]"));
    let desired = |args: &str| {
        let objects = checked(&sandbox, "--live live.yaml", &job(&format!("image: shop, args: [{args}]")), 1);
        objects[0]["fields"][0]["desired"].clone()
    };
    assert_eq!(desired("a, x, c"), json!(["(unchanged)", "(hidden)", "(unchanged)"]));
    assert_eq!(desired("b, a, c"), json!(["(hidden)", "(hidden)", "(unchanged)"]));
    assert_eq!(desired("x, a, b, c"), json!(["(hidden)", "(unchanged)", "(unchanged)", "(unchanged)"]));
}
