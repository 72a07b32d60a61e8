//! Seeded changes to a manifest, guided by the server's own OpenAPI schema.

use holdfast::path::FieldPath;
use serde_json::{Value, json};

const WORDS: [&str; 9] = ["shop", "main", "web", "ssd", "fixed", "shop:latest", "/data", "shop.test/other", "None"];
const QUANTITIES: [&str; 8] = ["4Gi", "4096Mi", "4294967296", "5Gi", "3Gi", "0.5", "500m", "256Mi"];

/// SplitMix64.
pub(crate) struct Dice(pub u64);

impl Dice {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }
}

pub(crate) struct Mutator<'a> {
    /// The `components.schemas` of the kind's group.
    pub(crate) schemas: &'a Value,
    pub(crate) dice: &'a mut Dice,
}

impl<'a> Mutator<'a> {
    /// Changes one field and says which. `live` offers the values that the server filled in.
    pub(crate) fn mutate(&mut self, manifest: &mut Value, live: &Value) -> String {
        let is_root = |schema: &&Value| {
            let kinds = schema["x-kubernetes-group-version-kind"].as_array();
            kinds.is_some_and(|kinds| kinds[0]["kind"] == manifest["kind"])
        };
        let root = self.schemas.as_object().unwrap().values().find(is_root).unwrap();
        let (path, schema) = self.walk(FieldPath::default(), root, manifest, live);
        let current = path.get(manifest).cloned().unwrap_or_default();
        let value = match (self.dice.below(10), current) {
            (0 | 1, current) if !current.is_null() => None,
            (2, _) if path.last_key().is_some() => Some(Value::Null),
            (3, _) => Some(self.zero(schema)),
            (4 | 5, current)
                if path.last_key() != Some("metadata") && path.get(live).is_some_and(|live| *live != current) =>
            {
                path.get(live).cloned()
            }
            (6 | 7, Value::Array(mut list)) => {
                list.insert(self.dice.below(list.len() + 1), self.generate(&schema["items"], 0));
                Some(list.into())
            }
            (8, Value::Array(list)) => Some(list.into_iter().rev().collect()),
            _ => Some(self.generate(schema, 0)),
        };
        let said = format!("{path} = {}", value.as_ref().map_or("(removed)".to_owned(), Value::to_string));
        path.put(manifest, value);
        said
    }

    fn resolve(&self, schema: &'a Value) -> (&'a str, &'a Value) {
        match schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()).and_then(|name| name.rsplit('/').next()) {
            Some(name) => (name, &self.schemas[name]),
            None => ("", schema),
        }
    }

    /// Goes down to some field, preferring those that the manifest or the live object has.
    fn walk(&mut self, path: FieldPath, schema: &'a Value, manifest: &Value, live: &Value) -> (FieldPath, &'a Value) {
        let node = self.resolve(schema).1;
        let here = path.get(manifest).unwrap_or(&Value::Null);
        if !path.steps().is_empty() && self.dice.below(if here.is_null() { 2 } else { 7 }) == 0 {
            return (path, schema);
        }
        if let Some(list) = here.as_array().filter(|list| !list.is_empty()) {
            let index = self.dice.below(list.len());
            return self.walk(path.index(index), &node["items"], manifest, live);
        }
        if node["additionalProperties"].is_object() {
            let mut keys: Vec<&str> =
                here.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str)).collect();
            keys.push("extra");
            return (path.key(keys[self.dice.below(keys.len())]), &node["additionalProperties"]);
        }
        let open = |key: &&String| match path.last_key() {
            None if path.steps().is_empty() => !["apiVersion", "kind", "status"].contains(&key.as_str()),
            Some("metadata") => ["labels", "annotations"].contains(&key.as_str()),
            _ => true,
        };
        let all: Vec<&String> =
            node["properties"].as_object().into_iter().flat_map(|map| map.keys()).filter(open).collect();
        let mut keys = all.clone();
        if self.dice.below(4) > 0 {
            let source = if self.dice.below(3) == 0 { live } else { manifest };
            keys.retain(|key| path.key(key).get(source).is_some() && (*key != "metadata" || self.dice.below(3) == 0));
        }
        if all.is_empty() {
            return (path, schema);
        }
        let key = *self.dice.pick(if keys.is_empty() { &all } else { &keys });
        self.walk(path.key(key), &node["properties"][key], manifest, live)
    }

    fn zero(&self, schema: &'a Value) -> Value {
        match self.resolve(schema).1["type"].as_str() {
            Some("object") => json!({}),
            Some("array") => json!([]),
            Some("boolean") => json!(false),
            Some("string") => json!(""),
            _ => json!(0),
        }
    }

    fn generate(&mut self, schema: &'a Value, depth: usize) -> Value {
        let (name, node) = self.resolve(schema);
        match node["type"].as_str() {
            _ if name.ends_with(".Quantity") => json!(self.dice.pick(&QUANTITIES)),
            _ if name.ends_with("Time") => json!("2025-03-02T10:00:00.000000Z"),
            _ if node["enum"].is_array() => self.dice.pick(node["enum"].as_array().unwrap()).clone(),
            Some("string") if node["format"] == "byte" => json!("c2hvcA=="),
            Some("string") => json!(self.dice.pick(&WORDS)),
            Some("boolean") => json!(self.dice.below(2) == 0),
            Some("array") => json!([self.generate(&node["items"], depth)]),
            Some("object") if node["additionalProperties"].is_object() => {
                json!({*self.dice.pick(&["app", "cpu", "storage"]): self.generate(&node["additionalProperties"], depth)})
            }
            Some("object") => {
                let properties: Vec<(&String, &Value)> = node["properties"].as_object().into_iter().flatten().collect();
                let extra = (depth < 3 && !properties.is_empty() && !name.ends_with("ObjectMeta"))
                    .then(|| self.dice.pick(&properties).0);
                let required =
                    |key: &String| node["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
                let chosen = properties.iter().filter(|(key, _)| required(key) || Some(*key) == extra);
                chosen.map(|(key, schema)| ((*key).clone(), self.generate(schema, depth + 1))).collect()
            }
            _ => json!(self.dice.pick(&[1, 2, 3, 10, 30, 420])),
        }
    }
}
