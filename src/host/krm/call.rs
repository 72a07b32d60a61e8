//! One call of the function: what its ResourceList holds, who sent it, and the ResourceList that answers it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{KrmError, results};
use crate::judge::CheckError;
use crate::live::Live;
use crate::live::file::is_snapshot;
use crate::live::withheld::SnapshotKey;
use crate::manifest::{ItemChange, Manifest, Stream, append, take_items, to_yaml_by_item};
use crate::model::object::{annotation, items, set_annotation, text};
use crate::model::outcome::{Outcome, Verdict};
use crate::model::path::FieldPath;
use crate::model::words::first_few;
use crate::policy::{Policy, REPEATED};
use crate::report::{Rerun, Setting};
use crate::run::{InputTraits, OutputTraits, Request};

/// What reports call the live state that an item gave.
pub(crate) const SNAPSHOT: &str = "the snapshot";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// kustomize sets this on every item that it hands to a transformer.
const KUSTOMIZE_ID: &str = "kustomize.config.k8s.io/id";
/// kpt sets this on every item that it reads from a file.
const KPT_INDENT: &str = "internal.config.kubernetes.io/seqindent";

/// What has sent the items.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    /// kustomize, which may rename them afterwards.
    Transformer,
    /// kustomize, which takes the final objects that holdfast has built.
    Generator,
    /// kpt or anything else, which may write the reply over files that users commit.
    Package,
}

pub(crate) struct Call<'a> {
    stream: &'a Stream<'a>,
    /// The ResourceList, with null where each item was.
    list: Value,
    is_json: bool,
    caller: Caller,
    items: Vec<Manifest>,
    /// Where each item is in the ResourceList.
    places: Vec<FieldPath>,
}

impl<'a> Call<'a> {
    /// The call that `stream`, read from `input`, makes; none if it holds plain manifests.
    pub(crate) fn of(input: &str, stream: &'a mut Stream<'_>) -> Result<Option<Self>, KrmError> {
        let is_list = |manifest: &Manifest| {
            manifest.value["kind"] == "ResourceList"
                && text(&manifest.value, "/apiVersion").starts_with("config.kubernetes.io/")
        };
        let mut list = match stream.manifests() {
            [only] if is_list(only) => stream.take_list(),
            several if several.iter().any(is_list) => return Err(KrmError::NotAlone),
            _ => return Ok(None),
        };
        for key in ["results", "items"] {
            if !list[key].is_null() && !list[key].is_array() {
                return Err(wrong(FieldPath::of(&[key]), "this is not a list"));
            }
        }
        // Anything but kustomize may write the reply over files, so it gets kpt's caution.
        let from_kustomize = items(&list, "/items")
            .iter()
            .all(|item| annotation(item, KUSTOMIZE_ID).is_some() && annotation(item, KPT_INDENT).is_none());
        let found = take_items(&mut list);
        if let Some((place, _)) = found.iter().find(|(_, item)| !item.is_object()) {
            return Err(wrong(place.clone(), "this is not a Kubernetes object"));
        }
        let manifest = |value: Value| Manifest {
            source: if from_kustomize { None } else { results::file_annotation(&value, "path").map(str::to_owned) },
            value,
            line: 1,
        };
        let (places, items) = found.into_iter().map(|(place, item)| (place, manifest(item))).unzip();
        Ok(Some(Self {
            stream,
            list,
            is_json: input.trim_start_matches('\u{feff}').trim_start().starts_with('{'),
            caller: if from_kustomize { Caller::Transformer } else { Caller::Package },
            items,
            places,
        }))
    }

    pub(crate) fn items(&self) -> &[Manifest] {
        &self.items
    }

    /// The request, with what the caller does to the items.
    pub(crate) fn request(&self, operators: Request) -> Request {
        let local = self.items.iter().map(|item| &item.value).filter(|item| annotation(item, LOCAL_CONFIG).is_some());
        let input = InputTraits {
            may_be_renamed: self.caller == Caller::Transformer,
            unapplied: local.map(|item| json!({"kind": item["kind"], "metadata": item["metadata"]})).collect(),
            ..InputTraits::default()
        };
        let output = OutputTraits {
            is_committed: self.caller == Caller::Package,
            has_fixed_names: self.caller != Caller::Generator,
            is_patches: false,
        };
        Request { input, output, ..operators }.advising()
    }

    /// The policy that `functionConfig` gives; none if there is no config, or it sets nothing.
    pub(crate) fn policy(&self) -> Result<Option<Policy>, KrmError> {
        let config = &self.list["functionConfig"];
        let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(|keys| keys.is_empty());
        if is_empty(config) {
            return Ok(None);
        }
        if let Some((path, _)) = self.stream.repeated_key(0, &FieldPath::of(&["functionConfig"])) {
            return Err(wrong(path, REPEATED));
        }
        let policy = Policy::from_object(config).map_err(KrmError::Config)?;
        Ok((!is_empty(&config["spec"]) || !is_empty(&config["data"])).then_some(policy))
    }

    /// The live state that the Snapshot items give, if there are any.
    pub(crate) fn snapshot(&self, run: &Request, key: Option<SnapshotKey>) -> Result<Option<Live>, KrmError> {
        let snapshots: Vec<_> = self.items.iter().map(|item| &item.value).filter(|v| is_snapshot(v)).collect();
        if snapshots.is_empty() {
            return Ok(None);
        }
        let mut live = Live::from_objects_with(snapshots, key).map_err(KrmError::Snapshot)?;
        live.version = run.policy.kube_version.or(live.version);
        Ok(Some(live))
    }

    /// Whether the call is a generator's: kustomize sends one nothing but its own config.
    #[cfg(feature = "cli")]
    pub(crate) fn is_to_generator(&self) -> bool {
        let config = &self.list["functionConfig"];
        let is_config =
            |item: &Value| item["kind"] == config["kind"] && item["metadata"]["name"] == config["metadata"]["name"];
        self.items.iter().all(|item| is_config(&item.value))
    }

    /// Answers with these objects, whose names are final, in place of the items that were sent.
    #[cfg(feature = "cli")]
    pub(crate) fn generate(&mut self, manifests: Vec<Manifest>) {
        self.places = (0..manifests.len()).map(|index| FieldPath::of(&["items"]).index(index)).collect();
        self.list["items"] = vec![Value::Null; manifests.len()].into();
        self.items = manifests;
        self.caller = Caller::Generator;
    }

    /// The error of a check, in terms of the ResourceList.
    pub(crate) fn explain(&self, error: CheckError) -> KrmError {
        match error {
            CheckError::Input { index, problem, .. } => match &self.items[index].source {
                Some(file) => wrong(self.places[index].clone(), &format!("{problem} ({file})")),
                None => wrong(self.places[index].clone(), &problem),
            },
            CheckError::Live(_) if self.caller == Caller::Transformer => KrmError::BelowOverlay(error),
            CheckError::Live(_) | CheckError::Policy(_) | CheckError::Server(_) => KrmError::Check(error),
        }
    }

    /// Nothing tells a transformer of the overlays above it, so it cannot be sure that an object is new.
    pub(crate) fn caveat(&self, outcome: &Outcome) -> Option<String> {
        let new: Vec<_> = outcome.objects.iter().filter(|object| object.verdict == Verdict::New).collect();
        if self.caller != Caller::Transformer || new.is_empty() {
            return None;
        }

        Some(format!(
            "Taken for new: {}. If an overlay above this kustomization changes names or namespaces, its objects were \
             not checked: list holdfast in the top overlay, or pipe `kustomize build` to it.",
            first_few(new.iter().map(|object| object.id.to_string()))
        ))
    }

    /// `setting`, with what the host decides.
    pub(crate) fn setting(&self, setting: Setting) -> Setting {
        let command = match self.caller {
            Caller::Package => "run `holdfast recreate` on the package's folder",
            Caller::Transformer | Caller::Generator => "pipe the output of `kustomize build` to `holdfast recreate`",
        };
        Setting { filtering: true, rerun: Rerun::Config, recreate_command: command.to_owned(), ..setting }
    }

    /// The answer, in pieces. A run that fails edits no item, not even those that it could have pinned.
    pub(crate) fn reply(self, outcome: &Outcome) -> Box<dyn Iterator<Item = Cow<'a, str>> + 'a> {
        let edits = if outcome.exit_code() == 0 { self.edits(outcome) } else { BTreeMap::new() };
        let found = results::of(outcome, &self.items);
        let results = (!found.is_empty()).then(|| items(&self.list, "/results").iter().cloned().chain(found).collect());
        // kpt's WASM runtime takes only YAML for success.
        if self.is_json || self.caller == Caller::Generator {
            return Box::new(to_yaml_by_item(self.into_list(edits, results)).map(Cow::Owned));
        }
        let past_the_end = FieldPath::of(&["items"]).index(usize::MAX);
        let edited = edits.iter().map(|(index, new)| ItemChange {
            place: self.places.get(*index).unwrap_or(&past_the_end),
            read: self.items.get(*index).map_or(&Value::Null, |item| &item.value),
            new,
        });
        let (place, read) = (&FieldPath::of(&["results"]), &self.list["results"]);
        let changes = edited.chain(results.iter().map(|new| ItemChange { place, read, new }));
        Box::new(
            self.stream.splice_list(&Vec::from_iter(changes.filter(|change| change.read != change.new))).into_iter(),
        )
    }

    fn into_list(mut self, mut edits: BTreeMap<usize, Value>, results: Option<Value>) -> Value {
        for (index, (place, item)) in self.places.iter().zip(self.items).enumerate() {
            place.put(&mut self.list, Some(edits.remove(&index).unwrap_or(item.value)));
        }
        edits.into_values().for_each(|added| append(&mut self.list, &FieldPath::of(&["items"]), added));
        if let Some(results) = results {
            self.list["results"] = results;
        }
        self.list
    }

    /// The pins and marks, and the annotation that keeps a Snapshot from being applied where it has been lost.
    fn edits(&self, outcome: &Outcome) -> BTreeMap<usize, Value> {
        let mut edits = outcome.edits();
        for (index, Manifest { value, .. }) in self.items.iter().enumerate() {
            if is_snapshot(value) && annotation(value, LOCAL_CONFIG) != Some("true") {
                set_annotation(edits.entry(index).or_insert_with(|| value.clone()), LOCAL_CONFIG, "true");
            }
        }
        edits
    }
}

fn wrong(path: FieldPath, problem: &str) -> KrmError {
    KrmError::Wrong { path, problem: problem.to_owned() }
}
