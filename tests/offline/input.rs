//! Input as people have it, through the binary: manifests, policy files and live state.

use holdfast::manifest::{Stream, parse};
use serde_json::{Value, json};

use crate::support::example::verdicts;
use crate::support::input::{POLICY, frozen, with_policy};
use crate::support::{Run, assert_snapshot};

/// The same object in every form that a file may have.
fn forms(yaml: &str) -> Vec<(&'static str, String)> {
    let object: Value = parse(yaml).unwrap().remove(0);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [object]});
    let (first, rest) = yaml.split_once('\n').unwrap();
    vec![
        ("CRLF", format!("---\n{yaml}").replace('\n', "\r\n")),
        ("BOM", format!("\u{feff}{yaml}")),
        ("comments", format!("# größe 大小 🚀\n{first} # why\n\n{rest}# end")),
        ("empty documents", format!("---\n---\n# nothing\n---\n{yaml}---\n")),
        ("end markers", format!("---\n{yaml}...\n")),
        ("anchors and merge keys", format!("<<: &base {{{first}}}\n{rest}")),
        ("no final newline", yaml.trim_end().to_owned()),
        ("JSON", format!("{object:#}")),
        ("JSON List", list.to_string()),
        ("YAML List", holdfast::manifest::to_yaml(&list)),
    ]
}

fn against(live: &str, manifests: &str) -> Run {
    with_policy(live, "{apiVersion: holdfast/v1, kind: Policy}", manifests)
}

fn mode(stream: &str) -> Value {
    Stream::read(stream).unwrap().manifests()[0].value["data"]["mode"].clone()
}

#[test]
fn every_form_of_manifest_passes_untouched_or_is_pinned() {
    for (form, text) in forms(&frozen("größe")) {
        assert_eq!(against(&frozen("größe"), &text).ok().stdout, text, "{form}");
        against(&frozen("大小"), &text)
            .arg("--show-values")
            .exits(1)
            .stderr_has(r#"live {"mode":"大小"}, rendered {"mode":"größe"}"#);
        assert_eq!(mode(&with_policy(&frozen("大小"), POLICY, &text).ok().stdout), "大小", "{form}");
    }
}

#[test]
fn every_form_of_policy_and_live_state_is_read() {
    for ((form, live), (_, policy)) in forms(&frozen("old")).into_iter().zip(forms(POLICY)) {
        assert_eq!(mode(&with_policy(&live, &policy, &frozen("new")).ok().stdout), "old", "{form}");
    }
    let flags = "apiVersion: v1\nkind: ConfigMap\ndata:\n  on-change: pin\n  strict: \"true\"\n";
    assert_eq!(mode(&with_policy(&frozen("old"), flags, &frozen("new")).ok().stdout), "old");
}

#[test]
fn scalars_are_read_as_kubernetes_reads_them() {
    let class = |value: &str, default: &str| {
        format!(
            "{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: high}}, value: {value}, globalDefault: {default}}}"
        )
    };
    for (spelt, number) in [("0644", "420"), ("1e3", "1000"), ("0x10", "16")] {
        against(&class(number, "true"), &class(spelt, "yes")).ok();
        against(&class(spelt, "on"), &class(number, "true")).ok();
    }
    against(&class("644", "true"), &class("0644", "true")).exits(1).stderr_has("live 644, rendered 420");
    let sealed = frozen("old").replace("immutable: true", "immutable: yes");
    against(&sealed, &frozen("new")).exits(1);
    with_policy(&sealed, &format!("{POLICY}  strict: yes\n"), &frozen("new")).ok();
}

#[test]
fn an_object_with_only_a_generated_name_is_new() {
    let generated = frozen("new").replace("name: flags", "generateName: flags");
    let stream = format!("{generated}---\n{generated}");
    assert_eq!(against(&frozen("old"), &stream).ok().stdout, stream);
    let report = against(&frozen("old"), &stream).words("check -o json").ok().json();
    assert!(verdicts(&report).iter().all(|line| line.ends_with(" new none")), "{report}");
}

#[test]
fn both_copies_of_an_object_are_judged() {
    for modes in [["old", "new"], ["new", "old"], ["new", "newer"]] {
        let stream = modes.map(frozen).join("---\n");
        against(&frozen("old"), &stream).exits(1).no_stdout();
        let pinned = parse(&with_policy(&frozen("old"), POLICY, &stream).ok().stdout).unwrap();
        assert_eq!([&pinned[0]["data"]["mode"], &pinned[1]["data"]["mode"]], ["old", "old"]);
    }
}

#[test]
fn a_misspelt_policy_gives_its_line_and_a_suggestion() {
    let mut told = String::new();
    for (spec, line, meant) in [
        ("  onChnage: pin\n", 4, "onChange"),
        ("  strict: true\n  onChange: pim\n", 5, "pin"),
        ("  rules:\n    - onChange: pin\n      match:\n        knid: Job\n", 7, "kind"),
        ("  rules:\n    - match: {kind: Job}\n      onChange: recreat\n", 6, "recreate"),
    ] {
        let policy = format!("apiVersion: holdfast/v1\nkind: Policy\nspec:\n{spec}");
        let output = with_policy(&frozen("old"), &policy, &frozen("new")).exits(2);
        output
            .no_stdout()
            .stderr_has(&format!("policy.yaml: line {line}:"))
            .stderr_has(&format!("did you mean {meant:?}"));
        told += &output.stderr;
    }
    assert_snapshot("input_misspelt_policy", &told);
}

#[test]
fn broken_input_gives_its_file_and_line_and_none_of_its_text() {
    let broken = "apiVersion: v1\nkind: Secret\nstringData:\n  password: hunter2: oops\n";
    let good = frozen("old");
    for (run, file) in [
        (against(&good, broken), "stdin"),
        (against(broken, &good), "live"),
        (with_policy(&good, broken, &good), "policy.yaml"),
    ] {
        run.exits(2).no_stdout().stderr_has(&format!("{file}: line 4:")).never_shows("hunter2");
    }
}

#[test]
fn a_slip_of_typing_or_pasting_is_named() {
    for (text, cause) in [
        ("kind: Pod\nmetadata:\n\tname: shop\n", "line 3: invalid YAML: a tab indents this line"),
        ("kind:\u{a0}Pod\nmetadata:\n  name: shop\n", "line 1: invalid YAML: this line has a no-break space"),
        ("```yaml\nkind: Pod\n```\n", "line 1: invalid YAML: this line is a Markdown code fence"),
    ] {
        crate::support::Run::holdfast().stdin(text).exits(2).no_stdout().stderr_has(cause);
    }
}

#[test]
fn utf_16_with_a_byte_order_mark_gives_the_clean_files_result() {
    let sandbox = crate::support::example::shop();
    let files = ["live.yaml", "policy.yaml", "rendered.yaml"].map(|name| (name, sandbox.read(name) + "# née 🛒\n"));
    let run = || {
        let manifests = std::fs::read(sandbox.dir().join("rendered.yaml")).unwrap();
        sandbox.holdfast().words("--live live.yaml --policy policy.yaml").stdin(manifests).ok().stdout
    };
    files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
    let clean = run();
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        for (name, text) in &files {
            sandbox.write(name, Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order)));
        }
        assert_eq!(run(), clean);
    }
}

#[test]
fn helms_pulled_lines_are_named() {
    let stream = format!("Pulled: charts.test/shop:1.0.0\nDigest: sha256:00\n---\n{}", frozen("a"));
    with_policy(&frozen("a"), POLICY, &stream).exits(2).no_stdout().stderr_has("`Pulled:` and `Digest:` lines");
}

#[cfg(unix)]
#[test]
fn a_dangling_link_in_a_folder_matters_only_if_it_is_named_as_a_manifest() {
    let sandbox = crate::support::example::shop();
    sandbox.write("app/flags.yaml", frozen("a"));
    let check = |link: &str| {
        std::os::unix::fs::symlink("gone", sandbox.dir().join(link)).unwrap();
        sandbox.holdfast().words("check --live live.yaml app")
    };
    check("app/notes.txt").ok();
    check("app/claim.yaml").exits(2).stderr_has("cannot read app/claim.yaml");
}
