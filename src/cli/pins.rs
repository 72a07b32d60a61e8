//! `holdfast pins`: the pins that live objects record.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::args::Shared;
use super::session::Session;
use super::{FAILED, REFUSED, console};
use crate::live::Origin;
use crate::live::server::Server;
use crate::model::lookup::Query;
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, items, text};
use crate::model::path::FieldPath;
use crate::model::redact::{HIDDEN, Redactor, printable};
use crate::resolve::record;

/// The version of the JSON list's format.
const VERSION: u32 = 1;

#[derive(Debug, Args)]
#[group(skip)]
pub(super) struct Flags {
    /// Look in every namespace, and at cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The form of the list
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Exit 1 if a pin stands, and 2 if none was found but a kind could not be read
    #[arg(long)]
    fail: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

struct Pinned {
    id: ObjectId,
    api_version: String,
    /// Each pinned field, with the value that the manifest wanted.
    fields: Vec<(FieldPath, Value)>,
}

pub(super) fn run(shared: &Shared, flags: &Flags) -> Result<u8> {
    let mut session = Session::new(shared)?;
    ensure!(session.live.origin != Origin::Render, "pins are read from a cluster or from --live, not from --previous");
    session.connect()?;
    let namespace = session.settings.namespace.as_deref().filter(|_| !flags.all_namespaces);
    let (objects, unreadable) = match &session.cluster {
        Some(cluster) => cluster.metadata_of_everything(namespace)?,
        None => (session.live.everything().collect(), Vec::new()),
    };
    let mut pinned: Vec<_> = objects.iter().filter(|object| !is_derived(object)).filter_map(pins_of).collect();
    pinned.retain(|object| namespace.is_none() || object.id.namespace.as_deref() == namespace);
    pinned.sort_by(|a, b| (&a.id.namespace, &a.id.kind, &a.id.name).cmp(&(&b.id.namespace, &b.id.kind, &b.id.name)));
    let scope = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
    redact(&mut pinned, &mut session);
    if !unreadable.is_empty() {
        let warning = format!("pins on these kinds could not be read: {}", unreadable.join(", "));
        console::tell(&console::warning_line(&warning, session.style.colour));
    }
    let listing = match flags.output {
        Format::Text => as_text(&pinned, &scope),
        Format::Json => as_json(&pinned, &unreadable),
    };
    console::print(&listing.iter().map(|line| printable(line) + "\n").collect::<String>())?;
    Ok(match (flags.fail, pinned.is_empty(), unreadable.is_empty()) {
        (true, false, _) => REFUSED,
        (true, true, false) => FAILED,
        (true, true, true) | (false, _, _) => 0,
    })
}

/// A record that an earlier release wrote can hold free text, and copies of Secrets in it.
fn redact(pinned: &mut [Pinned], session: &mut Session) {
    let Session { cluster, live, settings, .. } = session;
    let mut queries = BTreeSet::new();
    for Pinned { id, api_version, .. } in pinned.iter() {
        if (settings.show_values || settings.show_env) && id.namespace.is_some() {
            queries.insert(Query::all("v1", "Secret", id.namespace.as_deref()));
        }
        // Its CRD comes with it.
        if crate::schema::resource(&id.group, &id.kind).is_none() {
            queries.insert(Query::Object { api_version: api_version.clone(), id: id.clone() });
        }
    }
    if let Some(cluster) = cluster.as_ref().filter(|_| !queries.is_empty()) {
        // Listing pins takes no right to read more than metadata. With no CRD, more is hidden.
        let answered = cluster.look_up(&Vec::from_iter(queries), live).is_ok();
        settings.show_values &= answered;
        settings.show_env &= answered;
    }
    let redactor = Redactor::new(settings.show_env, || live.known("", "Secret", None).collect())
        .showing_values(settings.show_values)
        .with_definitions(|| live.known(DEFINITION_GROUP, DEFINITION_KIND, None).collect());
    for Pinned { id, fields, .. } in pinned {
        fields.iter_mut().for_each(|(path, wanted)| *wanted = redactor.show(id, path, Some(wanted)).value().clone());
    }
}

/// Controllers copy a workload's annotations to its ReplicaSets and revisions, which outlive the pin.
fn is_derived(object: &Value) -> bool {
    items(object, "/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true)
        && ["ReplicaSet", "ControllerRevision"].contains(&text(object, "/kind"))
}

fn pins_of(object: &Value) -> Option<Pinned> {
    let fields = record::read(object);
    (!fields.is_empty()).then(|| Pinned {
        id: ObjectId::of(object),
        api_version: text(object, "/apiVersion").into(),
        fields,
    })
}

fn as_text(pinned: &[Pinned], scope: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for object in pinned {
        lines.push(object.id.to_string());
        lines.extend(object.fields.iter().map(|(path, wanted)| match wanted {
            Value::Null if *path == FieldPath::of(&["metadata", "name"]) => {
                "  the manifests drop it, and it stays in the release".to_owned()
            }
            Value::Null => format!("  {path}: the manifest wants it unset"),
            wanted if wanted == HIDDEN => format!("  {path}: the manifest wants another value"),
            wanted => format!("  {path}: the manifest wants {wanted}"),
        }));
    }
    lines.push(match pinned.len() {
        0 => format!("No pin was found{scope}."),
        1 => format!("1 object is pinned{scope}."),
        count => format!("{count} objects are pinned{scope}."),
    });
    lines
}

fn as_json(pinned: &[Pinned], unreadable: &[String]) -> Vec<String> {
    let object = |object: &Pinned| {
        let fields: Value =
            object.fields.iter().map(|(path, wanted)| json!({"path": path, "wanted": wanted})).collect();
        let ObjectId { kind, namespace, name, .. } = &object.id;
        json!({"apiVersion": object.api_version, "kind": kind, "namespace": namespace, "name": name, "fields": fields})
    };
    let objects: Value = pinned.iter().map(object).collect();
    let list = json!({"version": VERSION, "objects": objects, "unreadable": unreadable});
    format!("{list:#}").lines().map(str::to_owned).collect()
}
