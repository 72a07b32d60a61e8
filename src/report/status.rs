//! What `holdfast status` lists: all that holdfast has left standing, each with its age and the command that ends it.

use std::time::Duration;

use serde_json::{Value, json};

use super::pins::PinnedObject;
use super::plan::stage;
use crate::model::command::ShellCommand;
use crate::model::object::ObjectId;
use crate::model::redact::printable;
use crate::plan::journal::Progress;

/// The version of the JSON form.
const VERSION: u32 = 1;

#[derive(Default)]
pub(crate) struct Standing {
    pub(crate) runs: Vec<Listed<ListedRun>>,
    pub(crate) volumes: Vec<Listed<KeptVolume>>,
    pub(crate) claims: Vec<Listed<LeftClaim>>,
    pub(crate) backups: Vec<Listed<ListedBackup>>,
    pub(crate) pins: Vec<Listed<PinnedObject>>,
    /// Why any of the lists may be incomplete.
    pub(crate) unreadable: Vec<String>,
}

pub(crate) struct Listed<T> {
    pub(crate) item: T,
    pub(crate) age: Option<Duration>,
    /// The command that ends it.
    pub(crate) command: ShellCommand,
}

pub(crate) struct ListedRun {
    pub(crate) name: String,
    pub(crate) topic: String,
    pub(crate) progress: Progress,
    pub(crate) is_helms: bool,
    /// The workloads and autoscalers that it may have paused.
    pub(crate) paused: Vec<ObjectId>,
    /// The volumes that it may still need.
    pub(crate) volumes: Vec<String>,
}

pub(crate) struct KeptVolume {
    pub(crate) name: String,
    /// The claim that had it.
    pub(crate) claim: ObjectId,
    pub(crate) capacity: String,
    pub(crate) run: Option<String>,
    /// Whether its command erases the storage, and not only the PersistentVolume.
    pub(crate) is_erasable: bool,
}

pub(crate) struct LeftClaim {
    pub(crate) id: ObjectId,
    /// For a placeholder, the claim that has its data. None for the staging claim of a move that has failed.
    pub(crate) renamed_to: Option<String>,
}

pub(crate) struct ListedBackup {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) topic: String,
    pub(crate) has_secrets: bool,
}

pub(crate) fn text(standing: &Standing, place: &str) -> String {
    let mut lines = vec![format!("In {place}:")];
    add_list(&mut lines, "Unfinished runs", &standing.runs, |run| {
        let began = if run.is_helms { "helm holdfast" } else { "holdfast recreate" };
        let mut details = vec![format!("Its backup says that {}.", stage(run.progress))];
        details.extend(run.paused.iter().map(|id| format!("It may have paused {id}.")));
        details.push(format!("To finish it, run the `{began}` command that began it again."));
        (format!("{}, of {}", run.name, run.topic), details, "To undo it")
    });
    add_list(&mut lines, "Kept volumes", &standing.volumes, |volume| {
        let purpose = if volume.is_erasable { "To erase it" } else { "To remove it, but not its storage" };
        (format!("{}, {}, with the data of {}", volume.name, volume.capacity, volume.claim), Vec::new(), purpose)
    });
    add_list(&mut lines, "Claims of moves", &standing.claims, |claim| match &claim.renamed_to {
        Some(new) => (format!("{}, a placeholder whose data is in {new}", claim.id), Vec::new(), "To remove it"),
        None => (format!("{}, with a copy that the next try goes on from", claim.id), Vec::new(), "To give it up"),
    });
    add_list(&mut lines, "Backups", &standing.backups, |backup| {
        let details = if backup.has_secrets { vec!["It holds the values of Secrets.".to_owned()] } else { Vec::new() };
        let topic = if backup.topic.is_empty() { String::new() } else { format!(", of {}", backup.topic) };
        (format!("{}{topic}", backup.name), details, "To remove it")
    });
    add_list(&mut lines, "Pins", &standing.pins, |pinned| (pinned.id.to_string(), pinned.lines(), "To end it"));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// `describe` gives an item's heading, its details, and what its command is for.
fn add_list<T>(
    lines: &mut Vec<String>,
    title: &str,
    list: &[Listed<T>],
    describe: impl Fn(&T) -> (String, Vec<String>, &'static str),
) {
    lines.push(String::new());
    lines.push(format!("{title}:{}", if list.is_empty() { " none found" } else { "" }));
    for Listed { item, age, command } in list {
        let (heading, details, purpose) = describe(item);
        lines.push(format!("  {heading} ({})", age.map_or("age unknown".to_owned(), age_in_words)));
        lines.extend(details.iter().map(|detail| format!("    {detail}")));
        lines.push(format!("    {purpose}:  {command}"));
    }
}

fn age_in_words(age: Duration) -> String {
    let seconds = age.as_secs();
    let units = [(24 * 3600, "d"), (3600, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    format!("{}{unit} old", seconds / length)
}

pub(crate) fn json(standing: &Standing) -> Value {
    let runs = list(&standing.runs, |run| {
        let paused = Value::from_iter(run.paused.iter().map(ObjectId::to_string));
        json!({"name": run.name, "of": run.topic, "progress": stage(run.progress), "paused": paused, "volumes": run.volumes})
    });
    let volumes = list(&standing.volumes, |volume| {
        let claim = json!({"namespace": volume.claim.namespace, "name": volume.claim.name});
        json!({"name": volume.name, "claim": claim, "capacity": volume.capacity, "run": volume.run})
    });
    let claims = list(
        &standing.claims,
        |claim| json!({"name": claim.id.name, "namespace": claim.id.namespace, "renamedTo": claim.renamed_to}),
    );
    let backups = list(
        &standing.backups,
        |backup| json!({"name": backup.name, "path": backup.path, "of": backup.topic, "hasSecrets": backup.has_secrets}),
    );
    json!({
        "version": VERSION,
        "runs": runs,
        "volumes": volumes,
        "claims": claims,
        "backups": backups,
        "pins": list(&standing.pins, PinnedObject::json),
        "unreadable": standing.unreadable,
    })
}

fn list<T>(all: &[Listed<T>], keys: impl Fn(&T) -> Value) -> Value {
    let entry = |listed: &Listed<T>| {
        let mut entry = keys(&listed.item);
        entry["ageSeconds"] = json!(listed.age.map(|age| age.as_secs()));
        entry["command"] = listed.command.to_string().into();
        entry
    };
    all.iter().map(entry).collect()
}
