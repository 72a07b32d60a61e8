//! The function's metadata, held against the code that reads a Policy.

use holdfast::path::FieldPath;
use holdfast::policy::Policy;
use serde_json::{Value, json};

use crate::support::krm::only;
use crate::support::root;

fn version() -> Value {
    only(&std::fs::read_to_string(root().join("krm/function.yaml")).unwrap())["spec"]["versions"][0].clone()
}

/// A value that fits the schema, with every key that it declares.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str().unwrap() {
        "object" => {
            let keys = schema["properties"].as_object().into_iter().flatten();
            Value::Object(keys.map(|(key, schema)| (key.clone(), sample(schema))).collect())
        }
        "array" => json!([sample(&schema["items"])]),
        "boolean" => schema.get("example").cloned().unwrap_or(json!(true)),
        _ => schema["enum"].get(0).or(schema.get("example")).cloned().unwrap_or(json!("text")),
    }
}

/// Asserts that the keys and choices at and under `path` are those that the reader lists when it meets a stray one.
fn compare(schema: &Value, path: &FieldPath, policy: &Value) {
    let read_with = |path: &FieldPath, value: Option<Value>| {
        let mut policy = policy.clone();
        path.put(&mut policy, value);
        Policy::read(&policy.to_string()).map_err(|error| error.to_string())
    };
    let known = |path: &FieldPath| {
        let message = read_with(path, Some(json!("0"))).unwrap_err();
        json!(
            message.split_once("use one of ").unwrap_or_else(|| panic!("{message}")).1.split(", ").collect::<Vec<_>>()
        )
    };
    if let Some(properties) = schema["properties"].as_object() {
        assert_eq!(json!(properties.keys().collect::<Vec<_>>()), known(&path.key("0")), "the keys of {path}");
        for (key, inner) in properties {
            // Of the alternatives, the sample takes the first.
            let lists = [&schema["required"], &schema["anyOf"][0]["required"]];
            let required = lists.iter().any(|keys| keys.as_array().is_some_and(|keys| keys.contains(&json!(key))));
            assert_eq!(read_with(&path.key(key), None).is_err(), required, "whether {path}.{key} is required");
            compare(inner, &path.key(key), policy);
        }
    } else if schema["type"] == "array" {
        compare(&schema["items"], &path.index(0), policy);
    } else if schema["enum"].is_array() {
        assert_eq!(schema["enum"], known(path), "the choices of {path}");
    } else if schema["type"] == "string" && schema.get("example").is_none() {
        assert!(read_with(path, Some(json!("other"))).is_ok(), "{path} takes only some strings");
    }
}

#[test]
fn the_schema_has_exactly_the_keys_and_choices_that_the_code_reads() {
    let schema = &version()["schema"]["openAPIV3Schema"];
    let policy = sample(schema);
    Policy::read(&policy.to_string()).unwrap();
    compare(schema, &FieldPath::default(), &policy);
}

#[test]
fn the_files_that_the_metadata_names_exist() {
    let version = version();
    for path in version["examples"].as_array().unwrap().iter().chain([&version["usage"]]) {
        assert!(root().join("krm").join(path.as_str().unwrap()).exists(), "{path}");
    }
}
