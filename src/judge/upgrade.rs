//! What the stages of one run share: the stream, the live state and the CRDs.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::Rendered;
use super::unresolved::Placeholders;
use crate::applier::Decoder;
use crate::kinds::definition;
use crate::live::Live;
use crate::model::lookup::Lookup;
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, group_and_version};
use crate::model::redact::Redactor;
use crate::model::version::KubeVersion;
use crate::policy::Settings;
use crate::policy::options::Applier;
use crate::schema::crd::Schema;
use crate::schema::{self, Shape};

pub(crate) struct Upgrade<'a> {
    pub(crate) objects: &'a [Rendered<'a>],
    pub(crate) live: &'a Live,
    pub(crate) settings: &'a Settings,
    pub(crate) version: KubeVersion,
    pub(crate) redactor: Redactor<'a>,
    pub(super) placeholders: Placeholders,
    /// The live namespaces of the stream's objects, where they are known.
    pub(super) namespaces: HashMap<&'a str, Lookup>,
    first: HashMap<&'a ObjectId, &'a Rendered<'a>>,
    definitions: BTreeMap<(&'a str, &'a str), Definitions<'a>>,
}

/// A custom kind's CRD as it is live, and as the stream has it.
pub(super) struct Definitions<'a> {
    pub(super) live: Option<Value>,
    pub(super) rendered: Option<&'a Rendered<'a>>,
}

impl<'a> Upgrade<'a> {
    pub(crate) fn new(objects: &'a [Rendered<'a>], live: &'a Live, settings: &'a Settings) -> Self {
        let mut definitions: BTreeMap<(&str, &str), Definitions> = BTreeMap::new();
        let mut namespaces: HashMap<&str, Lookup> = HashMap::new();
        for Rendered { id, .. } in objects {
            if let Some(name) = &id.namespace {
                namespaces.entry(name).or_insert_with(|| live.get(&ObjectId::new("", "Namespace", None, name)));
            }
            if schema::resource(&id.group, &id.kind).is_none() {
                let defines = |other: &&Rendered| other.id.is_definition() && definition::defines(other.manifest, id);
                definitions.entry((&id.group, &id.kind)).or_insert_with(|| Definitions {
                    live: live.definition(&id.group, &id.kind),
                    rendered: objects.iter().find(defines),
                });
            }
        }
        let find_secrets = move || {
            let secrets = objects.iter().filter(|rendered| rendered.id.is_secret());
            let earlier = secrets.clone().filter_map(|secret| live.previous(&secret.id));
            secrets.map(|secret| secret.manifest.clone()).chain(earlier).chain(live.known("", "Secret", None)).collect()
        };
        Self {
            objects,
            live,
            settings,
            version: live.version.unwrap_or(KubeVersion::NEWEST),
            redactor: Redactor::new(settings.show_env, find_secrets)
                .showing_values(settings.show_values)
                .with_definitions(move || {
                    let rendered = objects.iter().filter(|own| own.id.is_definition()).map(|own| own.manifest.clone());
                    live.known(DEFINITION_GROUP, DEFINITION_KIND, None).chain(rendered).collect()
                }),
            placeholders: Placeholders::new(objects, settings),
            namespaces,
            first: objects.iter().rev().map(|rendered| (&rendered.id, rendered)).collect(),
            definitions,
        }
    }

    /// The first object of the stream with this id.
    pub(crate) fn rendered(&self, id: &ObjectId) -> Option<&'a Rendered<'a>> {
        self.first.get(id).copied()
    }

    /// Whether a CRD or StorageClass of the stream is in place by the time `rendered` is applied.
    /// Helm sorts them first; other appliers go by the stream's order.
    pub(super) fn comes_first(&self, other: &Rendered, rendered: &Rendered) -> bool {
        other.index < rendered.index || self.settings.applier.is_some_and(Applier::is_helm)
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
        Decoder { shape, schema, version: self.version }
    }
}
