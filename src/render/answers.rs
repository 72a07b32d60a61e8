//! Has a chart's `lookup` find the objects of an earlier render, as it would in the cluster that has them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use super::chart::ChartFile;
use super::templates::ACTION;
use crate::kinds::secret;
use crate::manifest::Manifest;
use crate::model::helm::{self, ReleaseId};
use crate::model::object::{ObjectId, set_namespace};
use crate::model::path::FieldPath;
use crate::schema;

const NAME: &str = "holdfast.lookup";

/// A comment, a string, a word with what makes it a field or a variable, or one of the marks that end a call.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)/\*.*?\*/|"(?:[^"\\]|\\.)*"|`[^`]*`|[.$]?\w+|[()|]|\s*-?\}\}$"#)
        .expect("the pattern is a valid one")
});

/// Has each call ask the file of [`template`] instead, and tells whether there is one.
pub(super) fn redirect_lookups(files: &mut [ChartFile]) -> bool {
    let mut has_call = false;
    for file in files.iter_mut().filter(|file| file.path.iter().any(|part| part == "templates")) {
        let Some(text) = file.text().filter(|text| text.contains("lookup")) else { continue };
        let redirected = ACTION.replace_all(text, |action: &Captures| redirected(&action[0])).into_owned();
        has_call |= redirected != text;
        file.content = redirected.into();
    }
    has_call
}

/// `lookup A B` becomes `list A B | include NAME | fromJson`.
fn redirected(action: &str) -> String {
    // For each open parenthesis, and for the action itself, whether a call has begun in it.
    let mut calls = vec![false];
    let redirect = |token: &Captures| {
        let token = &token[0];
        let is_in_call = match token {
            "(" => {
                calls.push(false);
                false
            }
            "lookup" => {
                calls.pop();
                calls.push(true);
                return "list".to_owned();
            }
            ")" => calls.pop() == Some(true),
            _ if token == "|" || (token.ends_with("}}") && !token.starts_with(['"', '`'])) => {
                calls.last_mut().is_some_and(std::mem::take)
            }
            _ => false,
        };
        if is_in_call { format!(" | include `{NAME}` | fromJson {token}") } else { token.to_owned() }
    };
    TOKEN.replace_all(action, redirect).into_owned()
}

/// The template that answers. A call with no name gets a list, and one with no namespace a list of them all.
pub(super) fn template(release: &ReleaseId, installed: &[Manifest]) -> ChartFile {
    let mut answers = BTreeMap::new();
    for object in installed.iter().map(|manifest| as_stored(&manifest.value, release)) {
        let ObjectId { kind, namespace, name, .. } = ObjectId::of(&object);
        // The server ignores a namespace that is given for a kind which has none.
        let homes = namespace.map_or(vec!["".to_owned(), release.namespace.clone()], |own| vec![own, String::new()]);
        for home in homes {
            let list = answers.entry(format!("{kind}/{home}/")).or_insert_with(|| json!({"items": []}));
            list["items"].as_array_mut().into_iter().for_each(|items| items.push(object.clone()));
            answers.insert(format!("{kind}/{home}/{name}"), object.clone());
        }
    }
    let pairs = answers
        .iter()
        .map(|(key, answer)| format!(" {} \"{}\"", json!(key), BASE64_STANDARD.encode(answer.to_string())));
    let key = r#"(printf "%v/%v/%v" (index . 1) (index . 2) (index . 3))"#;
    let body = format!(r#"get (dict{}) {key} | b64dec | default "{{}}""#, String::from_iter(pairs));
    let text = format!(r#"{{{{ define "{NAME}" }}}}{{{{ {body} }}}}{{{{ end }}}}"#);
    ChartFile { path: "templates/_holdfast.tpl".into(), content: text.into() }
}

fn as_stored(manifest: &Value, release: &ReleaseId) -> Value {
    let (id, mut object) = (ObjectId::of(manifest), manifest.clone());
    let has_namespace = schema::resource(&id.group, &id.kind).is_none_or(|resource| resource.namespaced);
    set_namespace(&mut object, has_namespace.then(|| id.namespace.as_deref().unwrap_or(&release.namespace)));
    if !helm::is_hook(manifest) {
        helm::stamp(&mut object, &Value::Null, Some(release));
    }
    if id.is_secret() {
        let data = secret::values(manifest).into_iter().map(|(key, bytes)| (key, secret::encode(&bytes)));
        object["data"] = Value::Object(data.collect());
        FieldPath::of(&["stringData"]).remove(&mut object);
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_ends_at_its_parenthesis_its_pipe_or_its_action() {
        let cases = [
            (r#"{{- $a := lookup "v1" (f "|)") x -}}"#, r#"{{- $a := list "v1" (f "|)") x@ -}}"#),
            ("{{ (lookup a (b | c)).data | d }}", "{{ (list a (b | c)@).data | d }}"),
            ("{{ if lookup a b| empty }}", "{{ if list a b@| empty }}"),
            (r#"{{ fail "no lookup" .lookup $lookup }}"#, r#"{{ fail "no lookup" .lookup $lookup }}"#),
            ("{{/* lookup it */}}", "{{/* lookup it */}}"),
        ];
        for (action, expected) in cases {
            assert_eq!(redirected(action).replace(" | include `holdfast.lookup` | fromJson ", "@"), expected);
        }
    }
}
