//! One HelmRelease's next upgrade: rendered, judged and pinned as helm-controller would apply it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::request;
use crate::host::flux::entry::Renderers;
use crate::host::flux::installed::Prior;
use crate::host::flux::patch::Patch;
use crate::host::flux::plan::{FreeText, PatchPlan, PatchPlanner};
use crate::host::flux::release::{Crds, HelmAction, HelmRelease};
use crate::host::flux::secrecy::Secrecy;
use crate::host::flux::stamps::Stamps;
use crate::host::flux::template::{self, ChartRender, Template};
use crate::host::flux::unread::UnreadValues;
use crate::host::flux::values::{self, Source};
use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::{concern_of_unread, find_live, judging, pins};
use crate::kinds::references;
use crate::live::{Origin, Release, withheld};
use crate::manifest::Manifest;
use crate::model::gitops::{self};
use crate::model::helm;
use crate::model::lookup::{List, Lookup, Query, Reader};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, text};
use crate::model::outcome::{Action, Judged, Outcome};
use crate::model::redact::Redactor;
use crate::model::status::Concern;
use crate::render::chart::LocalChart;
use crate::render::revision;
use crate::run::{Renderer, Request};
use crate::session::Session;

/// What a HelmRelease or a Kustomization applies, before holdfast's patches.
#[derive(Default)]
pub(super) struct FluxUpgrade {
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
    pub(super) doubts: Vec<(Concern, String)>,
    pub(super) notes: Vec<String>,
    pub(super) unread: Option<UnreadValues>,
    /// Whether a source of variables cannot be read, so that placeholders stand for its values.
    pub(super) lacks_variables: bool,
    /// The name of the chart, if one was rendered.
    pub(super) chart_name: Option<String>,
    pub(super) chart_version: Option<String>,
    /// Whether that chart called `lookup`, and there was no cluster to answer.
    pub(super) misses_lookup: bool,
    pub(super) renderer: Option<Renderer>,
    /// For a HelmRelease, the release that it has so far.
    pub(super) prior: Prior,
    pub(super) patching: Patching,
}

/// What becomes of pins.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Patching {
    /// They stay in the manifests.
    #[default]
    Off,
    WithoutFreeText,
    WithFreeText,
}

/// What became of a HelmRelease or a Kustomization.
pub(super) type Verdicts = judging::Verdicts<PatchPlan>;

/// What Helm does next with a release whose record has been read.
pub(super) fn next_action(release: &HelmRelease, session: &Session) -> HelmAction {
    match session.live.releases.get(&release.id()) {
        Some(Release::Absent) => HelmAction::Install,
        Some(Release::Recorded { .. } | Release::Unknown(_)) | None => HelmAction::Upgrade,
    }
}

/// Reads the release's record ahead of the check. A failure comes again there, where `--on-error` decides on it.
pub(super) fn read_record(release: &HelmRelease, session: &mut Session) {
    session.look_up(&[Query::Release(release.id())]).ok();
}

/// The request for a release whose record has been read. That tells which action comes next, and whether
/// `upgrade.force` sends whole objects.
pub(super) fn request_after_record(release: &HelmRelease, session: &Session) -> Request {
    let record = session.live.releases.get(&release.id());
    let was_client_side = matches!(record, Some(Release::Recorded { server_side: false, .. }));
    let is_client_side = release.server_side().map_or(was_client_side, |is_on| !is_on);
    let mut request = session.request().clone();
    request.applier.sends_whole_objects = release.replaces() && is_client_side;
    request.applier.adopts = release.takes_ownership(next_action(release, session));
    request
}

/// An object of `valuesFrom`. One among the manifests wins, since it is applied together with the HelmRelease.
pub(super) fn find_values(given: Option<&Value>, live: impl FnOnce() -> Lookup) -> Lookup {
    match given {
        Some(object) if !gitops::is_encrypted(object) => Lookup::Present(object.clone()),
        Some(_) => live().present().map_or_else(|| Lookup::Unknown("it is encrypted".to_owned()), Lookup::Present),
        None => live(),
    }
}

/// What a HelmRelease's chart is rendered from.
#[derive(Clone, Copy)]
pub(super) struct ChartInputs<'a> {
    pub(super) chart: &'a LocalChart,
    pub(super) sources: &'a [Source],
    /// Without a cluster, what stands in for the values of the last revision.
    pub(super) earlier: Option<&'a Value>,
    /// Whether it is compared with the render before the change, which stands for revision 1.
    pub(super) follows_render: bool,
    pub(super) capabilities: &'a Capabilities,
    /// Whether there is a cluster, and it is worth asking.
    pub(super) asks_cluster: bool,
}

impl FluxUpgrade {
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

    pub(super) fn render(
        &mut self,
        release: &HelmRelease,
        inputs: ChartInputs,
        action: HelmAction,
        session: &Session,
    ) -> Result<()> {
        let ChartInputs { chart, sources, earlier, follows_render, capabilities, asks_cluster } = inputs;
        let preserved = match (session.cluster(), earlier) {
            _ if !release.preserves_values() || action == HelmAction::Install => Ok(Vec::new()),
            (Some(cluster), _) => cluster.release_values(&release.id()).unwrap_or_else(|error| Err(error.to_string())),
            (None, earlier) => {
                earlier.map(|values| vec![values.clone()]).ok_or("there is no cluster to ask".to_owned())
            }
        };
        if let Err(why) = &preserved {
            let note =
                format!("{} preserves the last revision's values, which are not known: {why}.", release.object_id());
            self.doubts.push((concern_of_unread(session), note));
        }
        let values = values::compose(release, sources, &preserved.unwrap_or_default()).map_err(|why| anyhow!(why))?;
        self.unread = UnreadValues::of(release, sources);
        let cluster = if asks_cluster { Some(session.access()) } else { None };
        // Helm's error can quote what `lookup` has found.
        let known = Vec::from_iter(session.live.known("", "Secret", None));
        let find_secrets = move || match list_secrets(release.target_namespace(), session) {
            Some(listed) => [known.clone(), listed].concat(),
            None => known.clone(),
        };
        let redactor = &Redactor::new(false, find_secrets);
        let next_revision = || match (action, session.cluster()) {
            (HelmAction::Install, _) => 1,
            (HelmAction::Upgrade, Some(cluster)) if asks_cluster => cluster.next_revision(&release.id()).unwrap_or(1),
            (HelmAction::Upgrade, _) => 1 + u32::from(follows_render),
        };
        let files = chart.files().with_context(|| format!("the chart {}", chart.name))?;
        let numbered = revision::numbered(chart, &files, &values.file, next_revision)?;
        let chart = numbered.as_ref().unwrap_or(chart);
        let render = ChartRender { chart, release, action, values: &values, capabilities, cluster, redactor };
        let Template { definitions, manifests, misses_lookup, missed_api } = match &numbered {
            Some(_) => render.template()?,
            None => render.template_of(&files)?,
        };
        // What a `lookup` would have kept looks generated without it.
        if !misses_lookup {
            self.renderer = Some(render.renderer());
        }
        self.chart_name = chart.metadata["name"].as_str().map(str::to_owned);
        self.chart_version = Some(chart.version().to_owned());
        self.misses_lookup = misses_lookup;
        if let Some(api) = missed_api {
            let note = format!(
                "The chart of {} calls `lookup`, so it may not have seen {api}, which the cluster does not serve yet.",
                release.object_id()
            );
            self.doubts.push((Concern::BlindSpot, note));
        }
        let is_applied = |definition: &Manifest| match release.crds() {
            Crds::Skip => false,
            Crds::Create => session.cluster().is_some() && !capabilities.serves(&definition.value),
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
        let known = redactor(&rendered, Vec::new(), session);
        let is_apart = |manifest: &mut Manifest| !release.post_renders_hooks() && helm::is_hook(&manifest.value);
        // Helm deletes a hook before it creates it, whether or not a post-renderer sees it.
        let hooks = Vec::from_iter(rendered.extract_if(.., is_apart));
        self.manifests = template::post_render(rendered, &Renderers::of(release.object), &known)?;
        self.manifests.extend(hooks);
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
        if !self.committed.is_empty() {
            for (manifest, stated) in self.manifests.iter().zip(&self.stated) {
                let last = session.live.previous(&session.live.locate(ObjectId::of(&manifest.value), &namespace));
                if let Some(mut last) = last.filter(|last| takes(last, &self.stamps.on(manifest).value)) {
                    self.committed.iter().for_each(|patch| patch.apply(stated, &mut last));
                    session.live.add_previous(&last, &namespace);
                }
            }
        }
    }

    /// Judges the manifests, and gives them as they were judged.
    pub(super) fn judge(&self, request: &Request, session: &mut Session) -> Result<(Outcome, Vec<Manifest>)> {
        let stamped = Vec::from_iter(self.manifests.iter().map(|manifest| self.stamps.on(manifest)));
        let mut request = request.after(self.definitions.iter().map(|manifest| manifest.value.clone()));
        request.input.renderer.clone_from(&self.renderer);
        let mut outcome = self.check(&request, &stamped, session).context("the rendered manifests")?;
        outcome.objects.iter_mut().for_each(|object| self.secrecy.mask(object, &stamped[object.index].value));
        if let Some(unread) = &self.unread {
            unread.discount(&mut outcome, &stamped, session);
        }
        if self.lacks_variables && !session.is_offline() {
            for object in &mut outcome.objects {
                object.is_unread |= object.is_unchecked() && stamped[object.index].value.to_string().contains("${");
            }
        }
        for (concern, note) in &self.doubts {
            outcome.raise(*concern, note);
        }
        outcome.notes.extend_from_slice(&self.notes);
        Ok((outcome, stamped))
    }

    /// Judges the manifests, for a run that writes no patch.
    pub(super) fn judge_only(&self, request: &Request, session: &mut Session) -> Result<Verdicts> {
        let (outcome, manifests) = self.judge(request, session)?;
        Ok(Verdicts::new(outcome, PatchPlan::default(), manifests))
    }

    fn check(&self, request: &Request, stamped: &[Manifest], session: &mut Session) -> Result<Outcome> {
        if self.committed.is_empty() {
            return session.check_for(request, stamped);
        }
        let committed = Vec::from_iter(self.as_committed());
        let has_pin = |object: &Judged| self.committed.iter().any(|patch| patch.is_for(&self.stated[object.index]));
        let is_same_pin = |object: &Judged| object.edited.as_ref() == Some(&committed[object.index]);
        pins::check(request, stamped, session, has_pin, is_same_pin)
    }

    /// Turns the outcome's pins into patches, and adds each of the chart's CRDs that would be refused.
    pub(super) fn plan(&self, outcome: &mut Outcome, session: &Session) -> Result<PatchPlan> {
        let Self { manifests, stated, stamps, committed, secrecy, .. } = self;
        let (free_text, nearby) = match self.patching {
            Patching::Off => return Ok(PatchPlan::default()),
            Patching::WithoutFreeText => (FreeText::Refused, Vec::new()),
            Patching::WithFreeText => self.secrets_near_pins(outcome, session),
        };
        let redactor = redactor(manifests, nearby, session);
        let (are_last, free_text) = (self.are_in_place, &free_text);
        let plan =
            PatchPlanner { stamps, committed, are_last, manifests, stated, secrecy, redactor, free_text }.plan(outcome);
        if !self.definitions.is_empty() && matches!(session.live.origin, Origin::Cluster | Origin::List) {
            let request = request::of_definitions(session.request());
            let checked = session.fork().check_for(&request, &self.definitions);
            let mut refused = checked.context("the chart's crds/")?.objects;
            refused.retain(|object| object.action == Action::Abort);
            // No post-renderer reaches them.
            refused.iter_mut().for_each(|object| object.remedies.retain(|remedy| remedy.action.is_none()));
            outcome.objects.extend(refused);
        }
        Ok(plan)
    }

    /// The Secrets that free text in a pin is compared with: those of its namespace, and those that its object reads.
    fn secrets_near_pins(&self, outcome: &Outcome, session: &Session) -> (FreeText, Vec<Value>) {
        let pinned = Vec::from_iter(outcome.with_action(Action::Pin));
        let namespaces = BTreeSet::from_iter(pinned.iter().filter_map(|object| object.id.namespace.as_deref()));
        let mut secrets = Vec::from_iter(namespaces.iter().filter_map(|name| list_secrets(name, session)).flatten());
        let locate = |manifest: &Manifest| session.live.locate(ObjectId::of(&manifest.value), &session.namespace());
        let mut unread = Vec::new();
        for object in pinned {
            let versions = [Some(&self.manifests[object.index].value), object.edited.as_ref()];
            let named = versions.into_iter().flatten().flat_map(|version| references::of(&object.id, version));
            for id in named.map(|reference| reference.id).filter(ObjectId::is_secret) {
                let is_rendered =
                    |manifest: &Manifest| locate(manifest) == id && !gitops::is_encrypted(&manifest.value);
                let why = match find_live("v1", &id, session) {
                    Lookup::Present(secret) if !withheld::is_in(&secret) => {
                        secrets.push(secret);
                        continue;
                    }
                    _ if self.manifests.iter().any(is_rendered) => continue,
                    Lookup::Present(_) => "its values are withheld from the snapshot".to_owned(),
                    Lookup::Absent => "it does not exist yet".to_owned(),
                    Lookup::Unknown(why) => why,
                };
                unread.push((object.id.clone(), format!("{id}, which cannot be read: {why}")));
            }
        }
        (FreeText::Allowed { unread }, secrets)
    }
}

/// The Secrets of a namespace without Helm's records, if there is a cluster and the user may list them.
fn list_secrets(namespace: &str, session: &Session) -> Option<Vec<Value>> {
    match session.cluster()?.list("v1", "Secret", Some(namespace)).ok()? {
        List::Known(all) => Some(all.iter().filter(|secret| secret["type"] != "helm.sh/release.v1").cloned().collect()),
        List::Unknown(_) => None,
    }
}

/// Knows these `secrets`, those among the manifests, the live ones and those of `valuesFrom`.
fn redactor(manifests: &[Manifest], mut secrets: Vec<Value>, session: &Session) -> Redactor<'static> {
    let rendered = manifests.iter().map(|manifest| &manifest.value).filter(|value| text(value, "/kind") == "Secret");
    secrets.extend(rendered.cloned().chain(session.live.known("", "Secret", None)));
    let definitions: Vec<_> = session.live.known(DEFINITION_GROUP, DEFINITION_KIND, None).collect();
    Redactor::new(false, move || secrets.clone()).with_definitions(move || definitions.clone())
}
