//! Seeded property tests. `HOLDFAST_FUZZ_ROUNDS` makes them longer, and `HOLDFAST_FUZZ_SEED` varies them.

use serde_json::json;

use super::*;

const SAMPLES: [&str; 10] = [
    "# Source: a.yaml\nkind: A # kept\nmetadata:\n  name: 'é'\n  labels: &l\n    app: x\n    on: \"1\\'\"\nspec:\n  \
     selector: *l\n  more:\n    <<: *l\n    b: 0644\n  empty:\n",
    "kind: B # kept\nl:\n- name: a # c\n  v: [1, {b: c}, 'd']\n-   - x\n    - y\n-\n  # c\n  k: v\n- &s z\n- *s\n",
    "kind: C # kept\ndata:\n    a: |\n      x\n\n      y\n\n    b: >-\n      x\n    c: |+\n      x\n\n    d: two\n      lines\n",
    "kind: D # kept\nf: {\n  a: 1, # c\n  b: [ ], c: ,\n  d: [p: q, !!str 1,],\n}\nm:\n  ? k\n  : v\ne: {}\nd: 1\nd: 2\n",
    "{\n\t\"kind\": \"E\",\n\t\"a\": [1, {\"b\": null}],\n\t\"c\": \"\\ud83d\\ude00\"\n}\n{\"d\":{\"e\":1,\"f\":[]}}\n",
    "kind: PodList # kept\napiVersion: v1\nitems:\n  - a: &a {p: 1, q: [2]}\n  - b: {p: 0, <<: [*a], r: 1}\n  - c: *a\n",
    "  kind: G # kept\n  a: !!map\n    b: &n\n    - 1\n    - !!str 2\n  c: [*n]\n",
    BLOCK_LIST,
    "kind: List # kept\nitems:\n  - a: \"x\n  - y\"\n  - kind: PodList\n    items:\n    - b: &b 1\n      c: *b\n  - d: 'x\ne: y'\n",
    "{\"kind\": \"List\", \"items\": [\n  {\n    \"a\": [1]\n  }, {\"b\": 2}, null,\n  {\"c\": {\"d\": 3}}\n]}\n",
];
const BLOCK_LIST: &str = "kind: List # kept\nitems: # c\n# c\n- a: |+\n    x\n\n# c\n-\n  b: [1]\n# c\n  c: 2\n\n- {d: 1}\n\
    - e: |\n    # x\nresults:\n- m: 1\nz: 1\n";
const SEPARATORS: [&str; 4] = ["---\n", "--- # c\n", "...\n---\n\u{feff}", "---\n# empty\n---\n"];
const PIECES: &str = "\n¦\r\n¦\r¦ ¦  ¦\t¦: ¦:¦- ¦-¦? ¦,¦[¦]¦{¦}¦#¦ #¦&a ¦*a¦*l¦!¦!x¦!!¦!<¦>¦|¦|+¦'¦\"¦\\¦\\'¦%¦---¦...¦<<¦~¦on¦null¦0¦1¦\
    _¦.¦e¦0x¦0b¦+¦=¦@¦a¦é¦😀¦\u{feff}¦\u{85}¦\u{a0}¦\u{2028}¦\u{7f}¦\u{fffe}¦\0¦%YAML 1.1";

/// A linear congruential generator, of which only the high bits are used.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    fn piece(&mut self) -> &'static str {
        PIECES.split('¦').nth(self.below(PIECES.split('¦').count())).unwrap()
    }

    fn string(&mut self) -> String {
        let text: String = (0..self.below(4)).map(|_| self.piece()).collect();
        // The parser counts the 1,024 characters that a key may have in bytes, so only ASCII is made long.
        if text.is_ascii() && self.below(60) == 0 { text.repeat(400) } else { text }
    }

    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 4 } else { 6 }) {
            0 => json!([null, true, -7, 0.25, 1e21, 1.5e-7, u64::MAX, "word"])[self.below(8)].clone(),
            1..4 => self.string().into(),
            4 => (0..self.below(3)).map(|_| self.value(depth - 1)).collect(),
            _ => (0..self.below(3)).map(|_| (self.string(), self.value(depth - 1))).collect(),
        }
    }

    fn documents(&mut self) -> Vec<String> {
        let ending = ["\n", "\r\n"][self.below(2)];
        let count = 1 + self.below(3);
        let document =
            |_| format!("{}{}", SEPARATORS[self.below(4)], SAMPLES[self.below(SAMPLES.len())]).replace('\n', ending);
        (0..count).map(document).collect()
    }

    fn mutate(&mut self, text: &mut String) {
        let start = text.floor_char_boundary(self.below(text.len() + 1));
        let end = text.floor_char_boundary(start + [0, 0, 1, 4, 999][self.below(5)]);
        text.replace_range(start..end, if self.below(4) == 0 { "" } else { self.piece() });
    }

    /// Replaces, adds or removes one node. The keys that decide what is a List stay.
    fn edit(&mut self, value: &mut Value) {
        let action = self.below(6);
        match value {
            Value::Object(map) => {
                let keys: Vec<_> = map
                    .keys()
                    .filter(|key| !["kind", "apiVersion", "items"].contains(&key.as_str()))
                    .cloned()
                    .collect();
                match (keys.get(self.below(keys.len().max(1))), action) {
                    (None, _) | (_, 0) => _ = map.insert(self.string(), self.value(2)),
                    (Some(key), 1) => _ = map.shift_remove(key),
                    (Some(key), 2) => map[key] = self.value(2),
                    (Some(key), _) => self.edit(&mut map[key]),
                }
            }
            Value::Array(items) if items.is_empty() || action == 0 => {
                items.insert(self.below(items.len() + 1), self.value(2));
            }
            Value::Array(items) => match (self.below(items.len()), action) {
                (index, 1) => _ = items.remove(index),
                (index, _) => self.edit(&mut items[index]),
            },
            _ => *value = self.value(2),
        }
    }
}

fn rounds(mut round: impl FnMut(&mut Random)) {
    let setting = |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut random = Random(setting("HOLDFAST_FUZZ_SEED", 1));
    (0..setting("HOLDFAST_FUZZ_ROUNDS", 300)).for_each(|_| round(&mut random));
}

fn values(text: &str) -> Result<Vec<Value>, ReadError> {
    Ok(Stream::read(text)?.into_manifests().into_iter().map(|manifest| manifest.value).collect())
}

/// Edits one manifest, and checks that both outputs read back with that change and no other.
fn edit_and_check(random: &mut Random, text: &str, stream: &Stream, index: usize) -> [String; 2] {
    let mut wanted = values(text).unwrap();
    (0..=random.below(3)).for_each(|_| random.edit(&mut wanted[index]));
    let changed = BTreeMap::from([(index, wanted[index].clone())]);
    let outputs = [stream.write(&changed), stream.splice(&changed)];
    for output in &outputs {
        assert_eq!(values(output).as_ref(), Ok(&wanted), "{text:?} became {output:?}");
    }
    outputs
}

#[test]
fn any_value_reads_back_as_it_was_written() {
    rounds(|random| {
        let value = random.value(3);
        let yaml = to_yaml(&value);
        assert!(yaml.ends_with('\n') && !yaml.starts_with("---"), "{yaml:?}");
        assert!(value.is_null() || one(&yaml) == value, "{value} became {yaml:?}");
    });
}

#[test]
fn a_list_written_by_item_is_the_same_text() {
    rounds(|random| {
        let items: Value = (0..random.below(4)).map(|_| random.value(2)).collect();
        let list = json!({random.string(): random.value(2), "items": items, "results": random.value(2)});
        assert_eq!(String::from_iter(to_yaml_by_item(list.clone())), to_yaml(&list));
    });
}

#[test]
fn a_taken_list_is_spliced_correctly_whatever_its_form() {
    rounds(|random| {
        let mut text = BLOCK_LIST.replace("List", "ResourceList").replace('\n', ["\n", "\r\n"][random.below(2)]);
        (0..random.below(3)).for_each(|_| random.mutate(&mut text));
        let Ok(mut stream) = Stream::read(&text) else { return };
        let [Manifest { value: old, .. }] = &stream.manifests().to_vec()[..] else { return };
        let Some(count) = old["items"].as_array().filter(|_| old["kind"] == "ResourceList").map(Vec::len) else {
            return;
        };
        let (mut wanted, items, index) = (stream.take_list(), FieldPath::of(&["items"]), random.below(count + 1));
        match wanted["items"].get_mut(index) {
            Some(item) => random.edit(item),
            None => append(&mut wanted, &items, json!({"added": 1})),
        }
        let places = [items.index(index), FieldPath::of(&["results"])];
        append(&mut wanted, &places[1], json!({"m": random.string()}));
        let changes = places.each_ref().map(|place| ItemChange {
            place,
            read: place.get(old).unwrap_or(&Value::Null),
            new: place.get(&wanted).unwrap_or(&Value::Null),
        });
        let output = stream.splice_list(&changes).concat();
        assert_eq!(values(&output), Ok(vec![wanted]), "{text:?} became {output:?}");
    });
}

#[test]
fn an_edit_changes_its_own_path_and_no_byte_of_another_document() {
    rounds(|random| {
        let documents = random.documents();
        let (text, target) = (documents.concat(), random.below(documents.len()));
        let (before, after) = (documents[..target].concat(), documents[target + 1..].concat());
        let index = values(&before).unwrap().len() + random.below(values(&documents[target]).unwrap().len());
        let [written, spliced] = edit_and_check(random, &text, &Stream::read(&text).unwrap(), index);
        for output in [&written, &spliced] {
            assert!(output.starts_with(&before) && output.ends_with(&after), "{text:?} became {output:?}");
            assert!(!text.contains('\r') || output.matches('\n').count() == output.matches("\r\n").count());
        }
        // A root mapping that gains a `? key` is not edited in place again, so a second pass rewrites it.
        let keeps_comments = spliced.matches("# kept").count() == text.matches("# kept").count();
        assert!(keeps_comments || spliced.contains("\n? "), "{text:?} became {spliced:?}");
    });
}

#[test]
fn mutated_input_is_refused_without_a_panic_or_else_edited_correctly() {
    rounds(|random| {
        let mut text = random.documents().concat();
        (0..=random.below(4)).for_each(|_| random.mutate(&mut text));
        match Stream::read(&text) {
            Err(error) => assert!(error.line > 0 && !error.to_string().contains("the parser failed"), "{text:?}"),
            Ok(stream) => {
                assert_eq!(stream.write(&BTreeMap::new()), text);
                for index in 0..stream.manifests().len() {
                    assert!(stream.line_of(index, &FieldPath::of(&["spec", "more"])) > 0);
                    edit_and_check(random, &text, &stream, index);
                }
            }
        }
    });
}
