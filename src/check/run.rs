//! What the stages of one run share: the stream, the live state and the CRDs.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::Subject;
use super::unresolved::Placeholders;
use crate::live::Live;
use crate::object::{ObjectId, group_and_version, text};
use crate::options::{Applier, Options};
use crate::predict::Model;
use crate::report::redact::Redactor;
use crate::rules::crd::Schema;
use crate::schema::{self, Shape};
use crate::version::KubeVersion;

pub(crate) struct Run<'a> {
    pub(crate) subjects: &'a [Subject<'a>],
    pub(crate) live: &'a Live,
    pub(crate) options: &'a Options,
    pub(crate) version: KubeVersion,
    pub(crate) redactor: Redactor<'a>,
    pub(super) placeholders: Placeholders,
    /// The live namespaces of the stream's objects, where they are known.
    pub(super) namespaces: HashMap<&'a str, crate::live::Lookup>,
    first: HashMap<&'a ObjectId, &'a Subject<'a>>,
    definitions: BTreeMap<(&'a str, &'a str), Definitions<'a>>,
}

/// A custom kind's CRD as it stands, and as the stream has it.
pub(super) struct Definitions<'a> {
    pub(super) live: Option<Value>,
    pub(super) rendered: Option<&'a Subject<'a>>,
}

impl<'a> Run<'a> {
    pub(super) fn new(subjects: &'a [Subject<'a>], live: &'a Live, options: &'a Options) -> Self {
        let mut definitions: BTreeMap<(&str, &str), Definitions> = BTreeMap::new();
        let mut namespaces: HashMap<&str, crate::live::Lookup> = HashMap::new();
        for Subject { id, .. } in subjects {
            if let Some(name) = &id.namespace {
                namespaces.entry(name).or_insert_with(|| live.get(&ObjectId::new("", "Namespace", None, name)));
            }
            if schema::resource(&id.group, &id.kind).is_none() {
                let defines = |other: &&Subject| {
                    other.id.is_definition()
                        && id.is(text(other.manifest, "/spec/group"), text(other.manifest, "/spec/names/kind"))
                };
                definitions.entry((&id.group, &id.kind)).or_insert_with(|| Definitions {
                    live: live.definition(&id.group, &id.kind),
                    rendered: subjects.iter().find(defines),
                });
            }
        }
        let find_secrets = move || {
            let secrets = subjects.iter().filter(|subject| subject.id.is_secret());
            let earlier = secrets.clone().filter_map(|secret| live.previous(&secret.id));
            secrets.map(|secret| secret.manifest.clone()).chain(earlier).chain(live.all("", "Secret", None)).collect()
        };
        Self {
            subjects,
            live,
            options,
            version: live.version.unwrap_or(KubeVersion::NEWEST),
            redactor: Redactor::new(options.show_env, find_secrets),
            placeholders: Placeholders::new(subjects, options),
            namespaces,
            first: subjects.iter().rev().map(|subject| (&subject.id, subject)).collect(),
            definitions,
        }
    }

    /// The first object of the stream with this id.
    pub(crate) fn rendered(&self, id: &ObjectId) -> Option<&'a Subject<'a>> {
        self.first.get(id).copied()
    }

    /// Whether a CRD or StorageClass of the stream is in place by the time `subject` is applied.
    /// Helm sorts them first; other appliers go by the stream's order.
    pub(super) fn comes_first(&self, other: &Subject, subject: &Subject) -> bool {
        other.index < subject.index || self.options.applier.is_some_and(Applier::is_helm)
    }

    pub(super) fn definitions(&self, subject: &Subject) -> Option<&Definitions<'a>> {
        self.definitions.iter().find(|((group, kind), _)| subject.id.is(group, kind)).map(|(_, found)| found)
    }

    /// The CRD that will be in force for this object, and whether it is another than the server has now.
    pub(super) fn definition(&self, subject: &Subject) -> Option<(&Value, bool)> {
        let Definitions { live, rendered } = self.definitions(subject)?;
        let version = group_and_version(subject.api_version).1;
        let root = |definition| Schema::of(definition, version).map(|schema| schema.root());
        match (live, rendered) {
            (Some(live), Some(rendered))
                if self.comes_first(rendered, subject) && root(live) != root(rendered.manifest) =>
            {
                Some((rendered.manifest, true))
            }
            (Some(live), _) => Some((live, false)),
            (None, Some(rendered)) => Some((rendered.manifest, true)),
            (None, None) => None,
        }
    }

    /// How the server reads this object.
    pub(crate) fn model(&self, subject: &Subject) -> Model<'_> {
        let version = group_and_version(subject.api_version).1;
        let schema = self.definition(subject).and_then(|(definition, _)| Schema::of(definition, version));
        let custom = schema.map(|schema| Shape::Custom(schema.root()));
        let shape = custom.or_else(|| Shape::of(subject.api_version, &subject.id.kind)).unwrap_or(Shape::Unknown);
        Model { shape, schema, version: self.version }
    }
}
