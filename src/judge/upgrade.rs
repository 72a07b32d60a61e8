//! What the stages of one run share: the stream, the live state and the CRDs.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use serde_json::Value;

use super::unresolved::Placeholders;
use super::{ApplyRequest, Contents, Judgement, Problem, Rendered};
use crate::applier::Decoder;
use crate::kinds::definition;
use crate::live::{Live, Origin};
use crate::model::lookup::Lookup;
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, group_and_version};
use crate::model::redact::Redactor;
use crate::model::version::KubeVersion;
use crate::run::Request;
use crate::schema::crd::Schema;
use crate::schema::{self, Shape};

pub(crate) struct Upgrade<'a> {
    pub(crate) objects: &'a [Rendered<'a>],
    /// The hooks that Helm will run. They are never edited.
    pub(crate) hooks: &'a [Rendered<'a>],
    pub(crate) live: &'a Live,
    pub(crate) run: &'a Request,
    pub(crate) version: KubeVersion,
    pub(crate) redactor: Redactor<'a>,
    pub(super) placeholders: Placeholders,
    /// The live namespaces of the stream's objects, where they are known.
    pub(super) namespaces: HashMap<&'a str, Lookup>,
    /// Each node port that a Service of the stream gives up, with that Service's place in `objects`.
    pub(super) freed_ports: OnceLock<HashMap<u64, usize>>,
    /// Whether client-side kubectl has applied any object of the stream.
    pub(super) has_kubectls_objects: OnceLock<bool>,
    /// The objects of the last release that the manifests no longer have, each with its last manifest.
    pub(super) dropped: &'a [(ObjectId, Value)],
    earlier: &'a [Rendered<'a>],
    first: HashMap<&'a ObjectId, &'a Rendered<'a>>,
    definitions: BTreeMap<(&'a str, &'a str), Definitions<'a>>,
}

/// A custom kind's CRD as it is live, and as the stream has it.
pub(super) struct Definitions<'a> {
    pub(super) live: Option<Value>,
    pub(super) rendered: Option<&'a Rendered<'a>>,
}

impl<'a> Upgrade<'a> {
    pub(crate) fn new(
        Contents { objects, hooks, earlier, dropped, .. }: &'a Contents<'a>,
        live: &'a Live,
        run: &'a Request,
    ) -> Self {
        let mut definitions: BTreeMap<(&str, &str), Definitions> = BTreeMap::new();
        let mut namespaces: HashMap<&str, Lookup> = HashMap::new();
        for Rendered { id, .. } in objects.iter().chain(hooks) {
            if let Some(name) = &id.namespace {
                namespaces.entry(name).or_insert_with(|| live.get(&ObjectId::new("", "Namespace", None, name)));
            }
            if schema::resource(&id.group, &id.kind).is_none() {
                let defines = |other: &&Rendered| other.id.is_definition() && definition::defines(other.manifest, id);
                definitions.entry((&id.group, &id.kind)).or_insert_with(|| Definitions {
                    live: live.definition(&id.group, &id.kind),
                    rendered: objects.iter().chain(earlier).chain(hooks).find(defines),
                });
            }
        }
        let find_secrets = move || {
            let secrets = objects.iter().chain(hooks).filter(|rendered| rendered.id.is_secret());
            let earlier = secrets.clone().filter_map(|secret| live.previous(&secret.id));
            secrets.map(|secret| secret.manifest.clone()).chain(earlier).chain(live.known("", "Secret", None)).collect()
        };
        Self {
            objects,
            hooks,
            earlier,
            dropped,
            freed_ports: OnceLock::new(),
            has_kubectls_objects: OnceLock::new(),
            live,
            run,
            version: live.version.unwrap_or(KubeVersion::NEWEST),
            redactor: Redactor::new(run.policy.show_env, find_secrets)
                .showing_values(run.policy.show_values)
                .with_definitions(move || {
                    let rendered =
                        objects.iter().filter(|object| object.id.is_definition()).map(|object| object.manifest.clone());
                    live.known(DEFINITION_GROUP, DEFINITION_KIND, None).chain(rendered).collect()
                }),
            placeholders: Placeholders::new(objects, run),
            namespaces,
            first: objects.iter().rev().map(|rendered| (&rendered.id, rendered)).collect(),
            definitions,
        }
    }

    /// A manifest beside the object that it will meet. The error tells why that is unknown.
    pub(super) fn request(&'a self, rendered: &'a Rendered, manifest: &Value) -> Result<ApplyRequest<'a>, String> {
        if rendered.is_replaced_hook() {
            return Ok(ApplyRequest::against(self, rendered, manifest, None));
        }
        ApplyRequest::new(self, rendered, manifest)
    }

    /// The live object or, where only renders are compared, its last manifest; null if there is none.
    pub(crate) fn live_object(&self, id: &ObjectId) -> Result<Value, String> {
        match self.live.get(id) {
            Lookup::Present(object) => Ok(object),
            Lookup::Absent => {
                Ok(self.live.previous(id).filter(|_| self.live.origin == Origin::Render).unwrap_or_default())
            }
            Lookup::Unknown(why) => Err(why),
        }
    }

    /// Judges an object as it came in, unless the operator has it skipped.
    pub(crate) fn judge_object(&self, rendered: &Rendered) -> Judgement {
        if !rendered.skipped {
            return self.judge(rendered, rendered.manifest);
        }
        let problem = Problem::unchecked("skipped", "It passes unjudged and untouched, as the operator asked.".into());
        Judgement { problems: vec![problem], dry_run_misleads: true, ..Judgement::default() }
    }

    /// Whether the object is new, or gets another spec.
    pub(crate) fn changes_spec(&self, rendered: &Rendered) -> bool {
        let differs = |request: ApplyRequest| {
            request.prediction.is_none_or(|predicted| predicted.old["spec"] != predicted.new["spec"])
        };
        ApplyRequest::new(self, rendered, rendered.manifest).map_or(true, differs)
    }

    /// Whether something else applies this CRD or namespace before the manifests.
    pub(super) fn is_made_earlier(&self, id: &ObjectId) -> bool {
        self.earlier.iter().any(|other| other.id == *id)
    }

    /// The first object of the stream with this id.
    pub(crate) fn rendered(&self, id: &ObjectId) -> Option<&'a Rendered<'a>> {
        self.first.get(id).copied()
    }

    pub(super) fn definitions(&self, rendered: &Rendered) -> Option<&Definitions<'a>> {
        self.definitions.iter().find(|((group, kind), _)| rendered.id.is(group, kind)).map(|(_, found)| found)
    }

    /// The CRD that will be in force for this object, and whether it is another than the server has now.
    pub(super) fn definition(&self, rendered: &Rendered) -> Option<(&Value, bool)> {
        let Definitions { live, rendered: in_stream } = self.definitions(rendered)?;
        let version = group_and_version(rendered.api_version).1;
        let root = |definition| Schema::of(definition, version).map(|schema| schema.root());
        match (live, in_stream) {
            (Some(live), Some(next)) if self.comes_first(next, rendered) && root(live) != root(next.manifest) => {
                Some((next.manifest, true))
            }
            (Some(live), _) => Some((live, false)),
            (None, Some(next)) => Some((next.manifest, true)),
            (None, None) => None,
        }
    }

    /// How the server reads this object.
    pub(crate) fn decoder(&self, rendered: &Rendered) -> Decoder<'_> {
        let version = group_and_version(rendered.api_version).1;
        let schema = self.definition(rendered).and_then(|(definition, _)| Schema::of(definition, version));
        let custom = schema.map(|schema| Shape::Custom(schema.root()));
        let shape = custom.or_else(|| Shape::of(rendered.api_version, &rendered.id.kind)).unwrap_or(Shape::Unknown);
        let knows_fields = self.live.version.is_some_and(|version| version <= KubeVersion::NEWEST);
        Decoder { shape, schema, version: self.version, knows_fields }
    }
}
