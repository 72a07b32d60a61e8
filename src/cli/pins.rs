//! `holdfast pins`: the pins that live objects record.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::console;
use crate::live::Origin;
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;
use crate::model::redact::{HIDDEN, Redactor, printable};
use crate::model::status::{FAILED, REFUSED};
use crate::resolve::record;
use crate::run::GivenFlags;
use crate::session::{self, Session};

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

pub(super) fn run(given: &GivenFlags, flags: &Flags) -> Result<u8> {
    let session = Session::open(session::read_request(given)?)?;
    ensure!(session.live.origin != Origin::Render, "pins are read from a cluster or from --live, not from --previous");
    let namespace = if flags.all_namespaces { None } else { session.request().target.namespace.as_deref() };
    let (objects, unreadable) = match session.usable_cluster()? {
        Some(cluster) => cluster.metadata_of_everything(namespace)?,
        None => (session.live.everything().collect(), Vec::new()),
    };
    let mut pinned: Vec<_> = objects.iter().filter(|object| !is_derived(object)).filter_map(pins_of).collect();
    pinned.retain(|object| namespace.is_none() || object.id.namespace.as_deref() == namespace);
    pinned.sort_by(|a, b| (&a.id.namespace, &a.id.kind, &a.id.name).cmp(&(&b.id.namespace, &b.id.kind, &b.id.name)));
    let scope = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
    redact(&mut pinned, &session);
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

/// Anyone who may edit an object can write its record, so a value in it is hidden like any other free text.
fn redact(pinned: &mut [Pinned], session: &Session) {
    let redactor = Redactor::new(false, || session.live.known("", "Secret", None).collect());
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
