//! The objects that the Flux Operator makes from a ResourceSet's templates and inputs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use super::build::{Object, Place};
use super::walk::{Built, Node, RepoWalk};
use crate::host::flux::carrier::Holder;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::plan::PatchPlan;
use crate::host::flux::variables::Variables;
use crate::host::gitops::pins::{PinState, refuse_pin};
use crate::host::gitops::tree::Tree;
use crate::manifest::{self, Manifest, to_yaml};
use crate::model::gitops::{self, OPERATOR_GROUP};
use crate::model::labels;
use crate::model::object::{ObjectId, at, items, text, uid};
use crate::model::outcome::Outcome;
use crate::render::templates::{self, Dialect};

const PROVIDER: &str = "ResourceSetInputProvider";
/// The operator's own limit.
const MAX_PERMUTATIONS: usize = 10_000;

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<<(.*?)>>|\{\{").expect("the pattern is a valid one"));

pub(super) fn is_provider(id: &ObjectId) -> bool {
    id.is(OPERATOR_GROUP, PROVIDER)
}

/// Mirrors `BuildResourceSetFromSpec` of the operator.
pub(super) fn build(node: &Node, walk: &RepoWalk) -> Result<Built> {
    let set = &node.kustomization.object;
    let mut all_inputs = inputs(&node.kustomization, walk)?;
    if all_inputs.is_empty() && items(set, "/spec/inputsFrom").is_empty() {
        all_inputs.push(json!({}));
    }
    let mut texts = Vec::new();
    for step in items(set, "/spec/steps").iter().chain([&set["spec"]]) {
        texts.extend(items(step, "/resources").iter().map(|resource| in_braces(&to_yaml(resource))));
        texts.extend(step["resourcesTemplate"].as_str().map(in_braces));
    }
    let jobs =
        Vec::from_iter(texts.iter().flat_map(|text| all_inputs.iter().map(move |inputs| (text.as_str(), inputs))));
    let own = walk.object(node.address.context("a ResourceSet is an object of a Kustomization")?);
    let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
    for text in templates::evaluate(&jobs, Dialect::ResourceSet)? {
        // The parser's message could quote a Secret's value.
        for value in manifest::parse(&text).ok().context("one of its templates gives no YAML")? {
            let stated = ObjectId::of(&value);
            if gitops::tells_operator(&value, "reconcile", "disabled") || !seen.insert(stated.clone()) {
                continue;
            }
            let bare = if Holder::of(&stated).is_some() { value.clone() } else { Value::Null };
            let manifest = Manifest { value, ..own.manifest.clone() };
            objects.push(Object { manifest, stated, file: None, bare, secrets: own.secrets.clone() });
        }
    }
    let place = Place { tree: Tree::empty()?.into(), folder: Default::default(), ignore: None };
    Ok(Built::new(place, Variables::default(), objects))
}

/// The template with Go's own delimiters.
fn in_braces(template: &str) -> String {
    let convert = |found: &Captures| match found.get(1) {
        Some(action) => format!("{{{{{}}}}}", action.as_str()),
        None => r#"{{"{{"}}"#.to_owned(),
    };
    ACTION.replace_all(template, convert).into_owned()
}

fn inputs(set: &Kustomization, walk: &RepoWalk) -> Result<Vec<Value>> {
    let mut lists = vec![(set.id.clone(), items(&set.object, "/spec/inputs").to_vec())];
    for id in providers(set, walk) {
        let exported = exported(&id, walk)?;
        lists.push((id, exported));
    }
    for (id, list) in &mut lists {
        let api_version = format!("{OPERATOR_GROUP}/v1");
        let provider = json!({"apiVersion": api_version, "kind": id.kind, "name": id.name, "namespace": id.namespace});
        for inputs in list.iter_mut().filter_map(Value::as_object_mut) {
            inputs.insert("provider".to_owned(), provider.clone());
        }
    }
    match text(&set.object, "/spec/inputStrategy/name") {
        "" | "Flatten" => Ok(lists.into_iter().flat_map(|(_, list)| list).collect()),
        "Permute" => permutations(lists, at(&set.object, "/spec/inputStrategy/includeEmptyProviders") == true),
        other => bail!("its input strategy {other} is not known"),
    }
}

fn providers(set: &Kustomization, walk: &RepoWalk) -> BTreeSet<ObjectId> {
    let mut all = BTreeSet::new();
    for reference in items(&set.object, "/spec/inputsFrom") {
        if let Some(name) = reference["name"].as_str() {
            all.insert(ObjectId::new(OPERATOR_GROUP, PROVIDER, set.id.namespace.as_deref(), name));
            continue;
        }
        for (id, address) in walk.objects().filter(|(id, _)| is_provider(id) && id.namespace == set.id.namespace) {
            if labels::selects(&reference["selector"], &labels::labels(&walk.object(address).manifest.value)) {
                all.insert(id.clone());
            }
        }
    }
    all
}

/// The inputs of a static provider as the repository has them, and those of any other as it has last found them.
fn exported(id: &ObjectId, walk: &RepoWalk) -> Result<Vec<Value>> {
    let wanted = walk.get(id).map(|provider| &provider.manifest.value);
    let live = walk.builder.live(&format!("{OPERATOR_GROUP}/v1"), id).present();
    if let Some(provider) = wanted.filter(|provider| text(provider, "/spec/type") == "Static") {
        let mut inputs = at(provider, "/spec/defaultValues").as_object().cloned().unwrap_or_default();
        // The operator makes it from the provider's uid.
        let id = live.as_ref().map_or("${id}".to_owned(), |live| checksum(uid(live)));
        inputs.insert("id".to_owned(), id.into());
        return Ok(vec![inputs.into()]);
    }
    let exported = live.as_ref().and_then(|live| at(live, "/status/exportedInputs").as_array());
    exported.cloned().with_context(|| format!("the inputs of {id} are not static, and no cluster tells them"))
}

fn permutations(lists: Vec<(ObjectId, Vec<Value>)>, includes_empty: bool) -> Result<Vec<Value>> {
    let lists = Vec::from_iter(lists.into_iter().filter(|(_, list)| includes_empty || !list.is_empty()));
    let mut all = if lists.is_empty() { Vec::new() } else { vec![(json!({}), Vec::new())] };
    for (id, list) in &lists {
        ensure!(
            all.len() * list.len() <= MAX_PERMUTATIONS,
            "it has more permutations than the limit of {MAX_PERMUTATIONS}"
        );
        let key = id.name.replace(['-', '.'], "_");
        let mut longer = Vec::new();
        for (so_far, places) in &all {
            for (place, inputs) in list.iter().enumerate() {
                let mut more = so_far.clone();
                more[&key] = inputs.clone();
                longer.push((more, [places.as_slice(), &[format!("{key}={place}")]].concat()));
            }
        }
        all = longer;
    }
    for (inputs, places) in &mut all {
        inputs["id"] = checksum(&places.join("/")).into();
    }
    Ok(all.into_iter().map(|(inputs, _)| inputs).collect())
}

fn checksum(text: &str) -> String {
    adler2::adler32_slice(text.as_bytes()).to_string()
}

/// Takes back each pin that would have to be written into the template of `parent`, if that is a ResourceSet.
pub(super) fn refuse_new_pins(parent: &Kustomization, outcome: &mut Outcome, plan: &mut PatchPlan) {
    if !parent.is_resource_set() {
        return;
    }
    for object in &mut outcome.objects {
        let Some((place, _)) = plan.pin_of(&object.id) else { continue };
        if plan.states[place].1 != PinState::Current {
            let why = format!("no pin can be written into the template of {}; keep the value in its inputs", parent.id);
            refuse_pin(object, why);
            plan.drop_pin(place);
        }
    }
}
