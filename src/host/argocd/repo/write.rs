//! `--in-place`: puts an Application's pins where no other Application gets them, and checks the result.
//!
//! That is its own file; else, if others share that file, a patch in the `kustomization.yaml` that builds it. The pins
//! of a generated Application go into its set's template in the same way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::pinning::{IgnorePlan, obeyed_pins};
use super::walk::{AppWalk, ArgoApplier};
use crate::host::argocd::pin::{self, IgnorePin, NO_OBJECT};
use crate::host::argocd::sets;
use crate::host::gitops::blocks;
use crate::host::gitops::inputs::KustomizeInputs;
use crate::host::gitops::judging::{JudgedApplier, RepoApplier};
use crate::host::gitops::operations::{self, PatchOperation};
use crate::host::gitops::pins;
use crate::input;
use crate::manifest::Stream;
use crate::model::gitops;
use crate::model::object::{ObjectId, items, name};
use crate::render::kustomize::pattern;

const HEADER: &str = "# Written by `holdfast argocd`, which replaces this patch on each run.\n";

/// The text before an action of a template, and the action's pipeline.
static PIECE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{-?(.*?)-?\}\}|([^{]+)").expect("the pattern is a valid one"));

pub(super) type JudgedApplication<'a> = JudgedApplier<ArgoApplier<'a>, IgnorePlan>;

/// Where the pins of an Application or a set go. Paths are from the top.
pub(super) enum PinPlace {
    /// With the object's place in the file.
    OwnFile(PathBuf, usize),
    Overlay(PathBuf),
}

/// Why new pins of an Application cannot be written, if they cannot.
pub(super) fn obstacle(application: &ArgoApplier, pins: &[&IgnorePin]) -> Option<String> {
    let unplaced = place_of(&application.set().unwrap_or(*application)).err();
    unplaced.or_else(|| pins.iter().find_map(|pin| entry_for(application, pin).err()))
}

pub(super) fn place_of(holder: &ArgoApplier) -> Result<PinPlace, String> {
    let tree = &holder.walk.files.tree;
    let unwritable = || format!("no file of this repository has {} as it is applied", holder.id());
    let recipe = holder.parent().and_then(|parent| parent.recipe()).ok_or_else(unwritable)?;
    let file = holder.node().source.as_deref().map(Path::new);
    let file = file.filter(|file| !recipe.renders_chart() && recipe.files_in(tree).any(|read| read == *file));
    let own = file.and_then(|file| Some((file, place_in(&tree.locate(file), holder)?)));
    let overlay = Vec::from_iter(recipe.overlays(tree)).pop();
    match (own, overlay) {
        (Some((file, index)), _) if overlay.is_none_or(|overlay| !is_shared(file, overlay, holder.walk)) => {
            Ok(PinPlace::OwnFile(file.to_owned(), index))
        }
        (_, Some(overlay)) => {
            let file = tree.overlay_path(overlay).filter(|file| !is_shared(file, overlay, holder.walk));
            file.map(PinPlace::Overlay).ok_or_else(|| format!("other overlays build on {}", overlay.display()))
        }
        (_, None) => Err(unwritable()),
    }
}

/// The object's place in a file, if nothing changes its rules on the way from there.
fn place_in(file: &Path, holder: &ArgoApplier) -> Option<usize> {
    let text = input::file(file).ok()?;
    let stream = Stream::read(&text).ok()?;
    let rules = |object: &Value| {
        let spec = &template_of(object)["spec"];
        [spec["ignoreDifferences"].clone(), spec["syncPolicy"]["syncOptions"].clone()]
    };
    let is_it = |object: &Value| {
        let id = ObjectId::of(object);
        id.is(&holder.id().group, &holder.id().kind)
            && id.name == holder.id().name
            && (id.namespace.is_none() || id.namespace == holder.id().namespace || stream.manifests().len() == 1)
            && rules(object) == rules(holder.object())
            && !gitops::is_encrypted(object)
    };
    stream.manifests().iter().position(|manifest| is_it(&manifest.value))
}

/// Whether some `kustomization.yaml` that is no part of this overlay reads the file.
pub(super) fn is_shared(file: &Path, overlay: &Path, walk: &AppWalk) -> bool {
    let tree = &walk.files.tree;
    let own = KustomizeInputs::of(tree, [overlay.to_owned()]).paths;
    let others =
        tree.entries(Path::new("")).filter(|folder| !own.contains(folder) && tree.overlay_path(folder).is_some());
    !file.starts_with(overlay) || KustomizeInputs::of(tree, others).paths.contains(file)
}

/// What holds an Application's spec: itself, or a set's template.
pub(super) fn template_of(object: &Value) -> &Value {
    if gitops::is_application_set(&ObjectId::of(object)) { &object["spec"]["template"] } else { object }
}

/// A pin as an entry for the Application's holder. In a template, it must not match another Application's object.
fn entry_for(application: &ArgoApplier, pin: &IgnorePin) -> Result<Value, String> {
    let mut entry = pin.entry();
    let Some(set) = application.set() else { return Ok(entry) };
    let mut is_unique = true;
    for other in set.walk.appliers().filter(|other| other.node().parent == Some(set.at) && other.at != application.at) {
        let is_same = |id: ObjectId| id.stands_for(&pin.id, other.node().application.namespace());
        is_unique &= other.manifests().is_ok_and(|all| !all.iter().any(|own| is_same(ObjectId::of(&own.value))));
    }
    if is_unique {
        return Ok(entry);
    }
    let Some(own_name) = sets::is_go(set.object()).then(|| name_as_pipeline(name(template_of(set.object())))).flatten()
    else {
        return Err(format!(
            "another Application of {} has {} too, and only a Go template tells them apart",
            set.id(),
            pin.id
        ));
    };
    let (wanted, object) = (json!(application.id().name), &pin.id.name);
    entry["name"] =
        format!("{{{{ if eq ({own_name}) {wanted} }}}}{object}{{{{ else }}}}{NO_OBJECT}{{{{ end }}}}").into();
    Ok(entry)
}

/// A template of text and plain actions, as one pipeline with the same result.
fn name_as_pipeline(template: &str) -> Option<String> {
    let mut pipeline = r#"printf "FORMAT""#.to_owned();
    let mut format = String::new();
    for piece in PIECE.captures_iter(template) {
        match piece.get(1).map(|action| action.as_str().trim()) {
            Some(action) if action == "end" || action.contains(":=") => return None,
            Some(action) => {
                format += "%v";
                pipeline += &format!(" ({action})");
            }
            None => format += piece[2].trim(),
        }
    }
    Some(pipeline.replacen("FORMAT", &format, 1))
}

/// Edits the private copy of the repository, and gives each changed file with its new text.
pub(super) fn place(walk: &AppWalk, judged: &[JudgedApplication]) -> Result<BTreeMap<PathBuf, String>> {
    let mut by_holder = BTreeMap::<_, Vec<_>>::new();
    for JudgedApplier { applier, result } in judged {
        if let Some(plan) =
            result.as_ref().ok().map(|verdicts| &verdicts.plan).filter(|plan| pins::are_outdated(&plan.states))
        {
            by_holder.entry(applier.set().unwrap_or(*applier).at).or_default().push((applier, plan));
        }
    }
    let mut changed = BTreeMap::new();
    for (at, plans) in by_holder {
        let holder = ArgoApplier { walk, at };
        let entries = entries_of(&holder, &plans)?;
        let renames_source = plans.iter().any(|(_, plan)| plan.renames_source);
        let (file, index) = match place_of(&holder).map_err(|why| anyhow!(why))? {
            PinPlace::OwnFile(file, index) => (file, Some(index)),
            PinPlace::Overlay(file) => (file, None),
        };
        let path = walk.files.tree.locate(&file);
        let text = input::file(&path)?;
        let stream = Stream::read(&text).with_context(|| file.display().to_string())?;
        let text = match index {
            Some(index) => {
                let pinned = with_entries(&stream.manifests()[index].value, entries, renames_source);
                stream.splice(&BTreeMap::from([(index, pinned)]))
            }
            None => patched(&stream, holder.object(), entries, renames_source)?,
        };
        std::fs::write(path, &text)?;
        changed.insert(file, text);
    }
    Ok(changed)
}

/// holdfast's entries for a holder: those that no plan decides on, and the plans' own.
fn entries_of(holder: &ArgoApplier, plans: &[(&ArgoApplier, &IgnorePlan)]) -> Result<Vec<Value>> {
    let mut entries = Vec::new();
    for (at, entry) in items(template_of(holder.object()), "/spec/ignoreDifferences").iter().enumerate() {
        // A generated Application has the template's entries in the same order.
        let is_replaced = |(application, plan): &(&ArgoApplier, &IgnorePlan)| {
            let own = IgnorePin::recognise(&application.object()["spec"]["ignoreDifferences"][at]);
            own.is_some_and(|own| plan.replaced.contains(&own.id))
        };
        if IgnorePin::recognise(entry).is_some() && !plans.iter().any(is_replaced) {
            entries.push(entry.clone());
        }
    }
    for (application, plan) in plans {
        for pin in &plan.pins {
            entries.push(entry_for(application, pin).map_err(|why| anyhow!(why))?);
        }
    }
    Ok(entries)
}

fn with_entries(object: &Value, entries: Vec<Value>, renames_source: bool) -> Value {
    with_template(object, pin::with_entries(template_of(object), entries, renames_source))
}

pub(super) fn with_template(object: &Value, template: Value) -> Value {
    if !gitops::is_application_set(&ObjectId::of(object)) {
        return template;
    }
    let mut set = object.clone();
    set["spec"]["template"] = template;
    set
}

/// A `kustomization.yaml` whose patch gives a built object these entries.
fn patched(overlay: &Stream, built: &Value, entries: Vec<Value>, renames_source: bool) -> Result<String> {
    let bare = with_entries(built, Vec::new(), false);
    let pinned = with_entries(&bare, entries, renames_source);
    blocks::set_patch(overlay, &patch_target(built), HEADER, &patch_between(bare, &pinned))
}

pub(super) fn patch_target(built: &Value) -> Value {
    let id = ObjectId::of(built);
    json!({"group": pattern(&id.group), "kind": id.kind, "name": pattern(&id.name)})
}

/// The operations of an overlay's patch that turn an object of its base into `pinned`.
pub(super) fn patch_between(mut bare: Value, pinned: &Value) -> Vec<PatchOperation> {
    // kustomize has annotations of its own on an object by the time it patches it.
    if bare["metadata"]["annotations"].is_null() && pinned["metadata"]["annotations"].is_object() {
        bare["metadata"]["annotations"] = json!({});
    }
    let mut edits = Vec::new();
    for edit in operations::between(&bare, pinned) {
        match edit {
            // A list of the base keeps what it gains later.
            PatchOperation::Add { path, value: Value::Array(all), rendered: Some(Value::Array(own)) }
                if all.starts_with(&own) =>
            {
                let more = all[own.len()..].iter().cloned();
                edits.extend(more.map(|value| PatchOperation::Add { path: path.key("-"), value, rendered: None }));
            }
            other => edits.push(other),
        }
    }
    edits
}

/// Compares the Applications that the edited files give with what was judged.
pub(super) fn verify(before: &AppWalk, after: &AppWalk, judged: &[JudgedApplication]) -> Result<()> {
    ensure!(after.nodes.len() == before.nodes.len(), "other Applications would be made");
    for node in before.nodes.iter().filter(|node| node.parent.is_some()) {
        let id = &node.application.id;
        let now = after.get(id).with_context(|| format!("{id} would be gone"))?;
        let [old, new] = [&node.application.object, now.object()].map(|object| with_entries(object, Vec::new(), false));
        ensure!(old["spec"] == new["spec"], "more than the pins of {id} would change");
        let plan = judged
            .iter()
            .find(|own| own.applier.id() == id)
            .and_then(|own| own.result.as_ref().ok())
            .map(|own| &own.plan);
        let Some(plan) = plan.filter(|_| gitops::is_application(id)) else { continue };
        let mut written = obeyed_pins(&now.node().application);
        written.retain(|pin| plan.replaced.contains(&pin.id));
        let is_as_planned = written.len() == plan.pins.len() && plan.pins.iter().all(|pin| written.contains(pin));
        ensure!(is_as_planned, "{id} would not get the pins that were judged");
    }
    Ok(())
}
