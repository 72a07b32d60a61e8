//! The reader against kubectl's: a stream is called unreadable just if kubectl refuses it or reads other objects.
//!
//! `HOLDFAST_FUZZ_ROUNDS` makes the run longer, and `HOLDFAST_FUZZ_SEED` varies it.

use std::collections::HashMap;

use holdfast::manifest::{Stream, parse};

use crate::support::Sandbox;

const FIELDS: &str = "v: [a, b c, 'd', \"e\"]¦v: {a: b, c: [d]}¦v: a b¦v: \"a b\"¦v: |\n  a\n  b¦v: >-\n  a\n\n  b¦\
    v:\n- a\n- b: c¦a: &a {p: 1}\nl: &l [*a]\nv:\n  <<: *a\n  q: *l¦v: [a,\n  b\n  c]¦? a\n: b¦v: 1\n1: a¦v: [!!str a, ? b]¦\
    v: 'a\n  b'¦l: &l [{p: 1}]\n<<: *l¦18446744073709551615: a¦v: !!timestamp 2001-01-01¦v: 2001-01-01";
const JSON_FIELDS: &str = r#""v": "a b"¦"v": [1, {"a": "b"}]¦"v": "a\/b"¦"v": "\ud83d\ude00"¦"v": 1.5e3"#;
const PIECES: &str = "\n¦\r\n¦ ¦  ¦\t¦: ¦:¦- ¦-¦?¦?¦? ¦,¦[¦]¦{¦}¦#¦ #¦&a ¦*a¦!¦!x¦!x ¦!!¦|¦>¦'¦\"¦\\¦\\/¦\\'¦/¦%¦---¦\n---¦\n...¦\
    <<¦~¦on¦0¦1¦_¦.¦e¦0x¦+¦=¦@¦`¦é¦😀¦\u{feff}¦\u{85}¦\u{a0}¦\u{2028}¦\\x41¦\\_¦\\ ";
const OPENINGS: &str =
    "¦¦¦¦¦¦---\n¦---\n¦# c\n¦\n¦\u{feff}¦\u{feff}---\n¦---\n\u{feff}¦%YAML 1.1\n---\n¦--- ¦---#c\n¦...\n¦# é\n";
const SEPARATORS: &str = "---\n¦---\n¦---\n¦---\n¦---\n¦--- # c\n¦---#c\n¦---\t\n¦---\n---\n¦---\n---#c\n¦...\n---\n¦...\n¦--- ¦\
    --- !!map\n¦\u{feff}---\n¦---\n\u{feff}¦---\n# c\n\u{feff}¦...\n%YAML 1.1\n---\n¦%YAML 1.1\n---\n¦¦# c\n¦---\n\t\n¦\
    ---\nnull\n---\n¦---\n...\n¦\u{feff}# c\n---\n";
const ENDINGS: &str = "¦¦¦¦¦¦---\n¦---¦...\n¦# c\n¦\u{feff}¦\n\n¦---\n# c\n¦null\n";

/// A linear congruential generator, of which only the high bits are used.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        let choices = Vec::from_iter(choices.split('¦'));
        choices[self.below(choices.len())]
    }

    fn document(&mut self, name: &str, most_changes: usize) -> String {
        let is_json = self.below(4) == 0;
        let mut fields = self.pick(if is_json { JSON_FIELDS } else { FIELDS }).to_owned();
        for _ in 0..self.below(most_changes + 1) {
            let at = fields.floor_char_boundary(self.below(fields.len() + 1));
            fields.insert_str(at, self.pick(PIECES));
        }
        if is_json {
            return format!(r#"{{"apiVersion": "t/v1", "kind": "K", "metadata": {{"name": "{name}"}}, {fields}}}"#)
                + "\n";
        }
        yaml(name, &fields)
    }

    /// Either one odd document, or ordinary ones that are oddly joined.
    fn stream(&mut self, name: &str) -> String {
        if self.below(2) == 0 {
            return self.pick("¦---\n").to_owned() + &self.document(name, 3);
        }
        let mut text = self.pick(OPENINGS).to_owned() + &self.document(name, 0);
        for _ in 0..self.below(3) {
            text += self.pick(SEPARATORS);
            text += &self.document(name, 0);
        }
        text + self.pick(ENDINGS)
    }
}

fn yaml(name: &str, fields: &str) -> String {
    format!("apiVersion: t/v1\nkind: K\nmetadata: {{name: {name}}}\n{fields}\n")
}

/// The streams on which the reader and kubectl disagree, and how many are unreadable. Each is named by its index.
fn disagreements(streams: &[String]) -> (Vec<String>, usize) {
    let sandbox = Sandbox::offline();
    for (index, text) in streams.iter().enumerate() {
        sandbox.write(format!("cases/c{index}.yaml"), text);
    }
    let output = sandbox.kubectl().words("label --local -f cases -o json a-").output();
    let mut printed = HashMap::<_, Vec<_>>::new();
    for mut object in parse(&output.stdout).unwrap() {
        object["metadata"].as_object_mut().unwrap().remove("labels");
        printed.entry(object["metadata"]["name"].as_str().unwrap_or_default().to_owned()).or_default().push(object);
    }
    let (mut wrong, mut unreadable) = (Vec::new(), 0);
    for (index, text) in streams.iter().enumerate() {
        let Ok(stream) = Stream::read(text) else { continue };
        let name = format!("c{index}");
        let ours = Vec::from_iter(stream.manifests().iter().map(|manifest| &manifest.value));
        if ours.iter().any(|object| object["metadata"]["name"] != name || object["apiVersion"] != "t/v1") {
            continue;
        }
        let theirs = Vec::from_iter(printed.get(&name).into_iter().flatten());
        let file = format!("{name}.yaml");
        let error = output.stderr.lines().find(|line| line.contains(&file));
        let found = stream.unreadable();
        unreadable += usize::from(!found.is_empty());
        if found.is_empty() != (error.is_none() && ours == theirs) {
            let read = serde_json::json!(theirs);
            wrong.push(format!("{text:?}\n  holdfast: {found:?}\n  kubectl: {error:?} {read}"));
        }
    }
    (wrong, unreadable)
}

#[test]
fn a_random_stream_is_unreadable_just_if_kubectl_does_not_read_it_so() {
    let setting = |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut random = Random(setting("HOLDFAST_FUZZ_SEED", 1));
    let rounds = setting("HOLDFAST_FUZZ_ROUNDS", 1500);
    let streams = Vec::from_iter((0..rounds).map(|index| random.stream(&format!("c{index}"))));
    let (wrong, unreadable) = disagreements(&streams);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(unreadable > streams.len() / 20, "{unreadable}");
}

#[test]
fn aliases_are_too_many_just_where_kubectl_says_so() {
    let nested = |(index, copies): (usize, usize)| {
        let list = |item: &str, count: usize| vec![item; count].join(", ");
        let fields = format!("a: &a [{}]\nb: &b [{}]\nc: [{}]", list("x", 20), list("*a", 20), list("*b", copies));
        yaml(&format!("c{index}"), &fields)
    };
    let (wrong, unreadable) = disagreements(&Vec::from_iter((12..20).enumerate().map(nested)));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!((1..8).contains(&unreadable), "{unreadable}");
}
