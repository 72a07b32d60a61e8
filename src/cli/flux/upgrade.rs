//! One HelmRelease's next upgrade: rendered, judged and pinned as helm-controller would apply it.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::render::{self, Capabilities, LocalChart, Template};
use crate::cli::session::Session;
use crate::host::flux::entry::Renderers;
use crate::host::flux::patch::Patch;
use crate::host::flux::plan::{Plan, Planner};
use crate::host::flux::release::{Crds, HelmRelease};
use crate::host::flux::secrecy::Secrecy;
use crate::host::flux::stamps::Stamps;
use crate::host::flux::values::{self, Source};
use crate::live::server::Server;
use crate::live::{Origin, Release};
use crate::manifest::Manifest;
use crate::model::lookup::{Lookup, Query, Reader};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, text};
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::Redactor;
use crate::model::status::Concern;
use crate::model::{gitops, helm};
use crate::policy::OnChange;
use crate::policy::options::{Applier, Host};

/// The field manager of Flux's Helm releases.
pub(super) const MANAGER: &str = "helm-controller";

/// What a HelmRelease or a Kustomization applies, before holdfast's patches.
#[derive(Default)]
pub(super) struct Upgrade {
    pub(super) manifests: Vec<Manifest>,
    /// The id that each has when it is patched.
    pub(super) stated: Vec<ObjectId>,
    /// The CRDs of a chart's `crds/` that are applied first.
    pub(super) definitions: Vec<Manifest>,
    pub(super) stamps: Stamps,
    pub(super) committed: Vec<Patch>,
    /// Whether those are where they belong.
    pub(super) are_in_place: bool,
    pub(super) secrecy: Secrecy,
    /// Why the render may not be Flux's.
    pub(super) doubts: Vec<String>,
    pub(super) notes: Vec<String>,
}

/// Sets the session up to judge as helm-controller applies, and connects.
pub(super) fn follow(release: &HelmRelease, session: &mut Session) {
    session.release = None;
    session.style.recreate_command = String::new();
    let settings = &mut session.settings;
    settings.host = Host::Flux;
    settings.applier = settings.applier.or(Some(Applier::Helm4));
    settings.force_conflicts = true;
    settings.server_side = release.server_side();
    settings.release = Some(release.id());
    settings.namespace = Some(release.target_namespace().to_owned());
    settings.on_change.get_or_insert(OnChange::Pin);
    // A failure, here or in reading the record, comes again in the check, where `--on-error` decides what it means.
    session.connect().ok();
}

/// Reads the release's record ahead of the check. It tells whether `upgrade.force` replaces objects.
pub(super) fn read_record(release: &HelmRelease, session: &mut Session) {
    if let Some(cluster) = &session.cluster {
        cluster.look_up(&[Query::Release(release.id())], &mut session.live).ok();
    }
    let was_client_side =
        matches!(session.live.releases.get(&release.id()), Some(Release::Recorded { server_side: false, .. }));
    session.settings.replace = release.replaces() && release.server_side().map_or(was_client_side, |on| !on);
}

/// An object that Flux reads, as it is in the cluster or in the file of live state.
pub(super) fn find_live(api_version: &str, id: &ObjectId, session: &Session) -> Lookup {
    match &session.cluster {
        Some(cluster) => cluster.get(api_version, id).unwrap_or_else(|error| Lookup::Unknown(error.to_string())),
        None if session.live.origin == Origin::List => session.live.get(id),
        None => session.live.get(id).present().map_or_else(
            || Lookup::Unknown("it is not among the manifests, and there is no cluster to ask".to_owned()),
            Lookup::Present,
        ),
    }
}

/// An object of `valuesFrom`. One among the manifests wins, since it is applied together with the HelmRelease.
pub(super) fn find_values(given: Option<&Value>, live: impl FnOnce() -> Lookup) -> Lookup {
    match given {
        Some(object) if !gitops::is_encrypted(object) => Lookup::Present(object.clone()),
        Some(_) => live().present().map_or_else(|| Lookup::Unknown("it is encrypted".to_owned()), Lookup::Present),
        None => live(),
    }
}

impl Upgrade {
    /// One with no manifests yet. The session learns the Secrets' values, to keep them out of all that it shows.
    pub(super) fn of<'a>(
        release: &HelmRelease,
        secrets: impl IntoIterator<Item = &'a Source>,
        session: &mut Session,
    ) -> Self {
        let (secrecy, renderers) = (Secrecy::new(secrets), Renderers::of(release.object));
        session.live.add(&secrecy.as_secret());
        let (committed, are_in_place) = (renderers.pins, renderers.pins_are_last);
        Self { stamps: release.stamps(), committed, are_in_place, secrecy, ..Self::default() }
    }

    /// Renders a chart. Without a cluster, `earlier` stands in for the values of the last revision.
    pub(super) fn render(
        &mut self,
        release: &HelmRelease,
        chart: &LocalChart,
        sources: &[Source],
        earlier: Option<&Value>,
        capabilities: &Capabilities,
        session: &Session,
    ) -> Result<()> {
        let preserved = match (&session.cluster, earlier) {
            _ if !release.preserves_values() => Ok(Vec::new()),
            (Some(cluster), _) => cluster.release_values(&release.id()).unwrap_or_else(|error| Err(error.to_string())),
            (None, earlier) => {
                earlier.map(|values| vec![values.clone()]).ok_or("there is no cluster to ask".to_owned())
            }
        };
        if let Err(why) = &preserved {
            self.doubts.push(format!(
                "{} preserves the last revision's values, which are not known: {why}.",
                release.object_id()
            ));
        }
        let values = values::compose(release, sources, &preserved.unwrap_or_default()).map_err(|why| anyhow!(why))?;
        let Template { definitions, manifests } =
            render::template(chart, release, &values, capabilities, &redactor(&[], session))?;
        let is_applied = |definition: &Manifest| match release.crds() {
            Crds::Skip => false,
            Crds::Create => session.cluster.is_some() && !capabilities.serves(&definition.value),
            Crds::CreateReplace => true,
        };
        self.definitions = definitions.into_iter().filter(is_applied).collect();
        self.post_render(release, manifests, session)
    }

    /// Takes manifests as Helm renders them, through the user's own post-renderers.
    pub(super) fn post_render(
        &mut self,
        release: &HelmRelease,
        mut rendered: Vec<Manifest>,
        session: &Session,
    ) -> Result<()> {
        rendered.retain(|manifest| release.post_renders_hooks() || !helm::is_hook(&manifest.value));
        let known = redactor(&rendered, session);
        self.manifests = render::post_render(rendered, &Renderers::of(release.object), &known)?;
        self.stated = self.manifests.iter().map(|manifest| ObjectId::of(&manifest.value)).collect();
        Ok(())
    }

    /// The manifests as they are applied with the committed pins.
    pub(super) fn as_committed(&self) -> impl Iterator<Item = Value> {
        self.manifests.iter().zip(&self.stated).map(|(manifest, stated)| {
            let mut pinned = manifest.clone();
            self.committed.iter().for_each(|patch| patch.apply(stated, &mut pinned.value));
            self.stamps.on(&pinned).value
        })
    }

    /// Where two renders are compared, nothing tells what a pin is for. So it is taken to hold a live value, and goes
    /// into the earlier manifest of each object for which `takes` says so.
    pub(super) fn pin_previous(&self, session: &mut Session, takes: impl Fn(&Value, &Value) -> bool) {
        let namespace = session.namespace();
        for (manifest, stated) in self.manifests.iter().zip(&self.stated).filter(|_| !self.committed.is_empty()) {
            let last = session.live.previous(&session.live.locate(ObjectId::of(&manifest.value), &namespace));
            if let Some(mut last) = last.filter(|last| takes(last, &self.stamps.on(manifest).value)) {
                self.committed.iter().for_each(|patch| patch.apply(stated, &mut last));
                session.live.add_previous(&last, &namespace);
            }
        }
    }

    /// Judges the manifests, and gives them as they were judged.
    pub(super) fn judge(&self, session: &mut Session) -> Result<(Outcome, Vec<Manifest>)> {
        let stamped = Vec::from_iter(self.manifests.iter().map(|manifest| self.stamps.on(manifest)));
        let own = self.definitions.iter().map(|manifest| manifest.value.clone());
        session.settings.definitions = own.chain(session.settings.definitions.iter().cloned()).collect();
        let mut outcome = session.check(&stamped).context("the rendered manifests")?;
        outcome.objects.iter_mut().for_each(|object| self.secrecy.mask(object, &stamped[object.index].value));
        for doubt in &self.doubts {
            outcome.raise(Concern::BlindSpot, doubt);
        }
        outcome.notes.extend_from_slice(&self.notes);
        Ok((outcome, stamped))
    }

    /// Turns the outcome's pins into patches, and adds each of the chart's CRDs that would be refused.
    pub(super) fn plan(&self, outcome: &mut Outcome, session: &Session) -> Result<Plan> {
        let Self { manifests, stated, stamps, committed, secrecy, .. } = self;
        let (redactor, are_last) = (redactor(manifests, session), self.are_in_place);
        let plan = Planner { stamps, committed, are_last, manifests, stated, secrecy, redactor }.plan(outcome);
        if !self.definitions.is_empty() && matches!(session.live.origin, Origin::Cluster | Origin::List) {
            let mut first = session.fork();
            first.settings = first.settings.without_remedies();
            let settings = &mut first.settings;
            (settings.applier, settings.field_manager) = (Some(Applier::Server), Some(MANAGER.to_owned()));
            (settings.release, settings.partial) = (None, true);
            let mut refused = first.check(&self.definitions).context("the chart's crds/")?.objects;
            refused.retain(|object| object.action == Action::Abort);
            // No post-renderer reaches them.
            refused.iter_mut().for_each(|object| object.remedies.retain(|remedy| remedy.action.is_none()));
            outcome.objects.extend(refused);
        }
        Ok(plan)
    }
}

/// The manifests with their pins and marks.
pub(super) fn edited(outcome: &Outcome, judged: &[Manifest]) -> String {
    render::stream(outcome.objects.iter().map(|own| own.edited.as_ref().unwrap_or(&judged[own.index].value)))
}

/// Knows the Secrets among these manifests, the live ones and those of `valuesFrom`.
pub(super) fn redactor(manifests: &[Manifest], session: &Session) -> Redactor<'static> {
    let rendered = manifests.iter().map(|manifest| &manifest.value).filter(|value| text(value, "/kind") == "Secret");
    let secrets: Vec<_> = rendered.cloned().chain(session.live.known("", "Secret", None)).collect();
    let definitions: Vec<_> = session.live.known(DEFINITION_GROUP, DEFINITION_KIND, None).collect();
    Redactor::new(false, move || secrets.clone()).with_definitions(move || definitions.clone())
}
