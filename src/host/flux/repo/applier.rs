//! Each HelmRelease and Kustomization of a walk, and the manifests that it would apply.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::charts;
use super::walk::{Address, Built, Node, RepoWalk};
use crate::host::flux::chart::{self, Chart, Location};
use crate::host::flux::installed::{ChartName, Installed, Prior};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::release::{HelmAction, HelmRelease};
use crate::host::flux::secrecy::Secrecy;
use crate::host::flux::upgrade::{self, ChartInputs, FluxUpgrade, find_values};
use crate::host::flux::values::{self, Source};
use crate::host::flux::{request, uninstall};
use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::charts::Charts;
use crate::host::gitops::find_live;
use crate::host::gitops::judging::RepoApplier;
use crate::model::gitops;
use crate::model::object::ObjectId;
use crate::model::status::Concern;
use crate::session::Session;

/// Why a remote HelmRelease is not followed.
pub(super) const REMOTE: &str = "it installs into another cluster (spec.kubeConfig); judge it with --release";

/// What applies manifests.
#[derive(Clone, Copy)]
pub(super) struct FluxApplier<'a> {
    pub(super) id: &'a ObjectId,
    pub(super) walk: &'a RepoWalk<'a>,
    pub(super) kind: ApplierKind,
}

#[derive(Clone, Copy)]
pub(super) enum ApplierKind {
    /// With its place among the nodes.
    Kustomization(usize),
    HelmRelease(Address),
}

/// What rendering takes.
pub(super) struct ApplierRenderer {
    pub(super) charts: Charts,
    pub(super) capabilities: Capabilities,
}

/// The Kustomizations in the order that they were found, then the HelmReleases by name.
pub(super) fn all<'a>(walk: &'a RepoWalk<'a>) -> Vec<FluxApplier<'a>> {
    let nodes =
        walk.nodes.iter().enumerate().map(|(at, node)| (&node.kustomization.id, ApplierKind::Kustomization(at)));
    let releases =
        walk.objects().filter(|(id, _)| gitops::is_helm_release(id)).map(|(id, at)| (id, ApplierKind::HelmRelease(at)));
    nodes.chain(releases).map(|(id, kind)| FluxApplier { id, walk, kind }).collect()
}

impl RepoApplier for FluxApplier<'_> {
    fn id(&self) -> &ObjectId {
        self.id
    }

    fn object(&self) -> &Value {
        FluxApplier::object(self)
    }

    fn file(&self) -> Option<String> {
        self.walk.object(self.address()?).manifest.source.clone()
    }

    fn renders_chart(&self) -> bool {
        matches!(self.kind, ApplierKind::HelmRelease(_))
    }

    fn shown(&self, message: &str) -> String {
        self.walk.tree.shown(message)
    }
}

impl<'a> FluxApplier<'a> {
    pub(super) fn object(&self) -> &'a Value {
        match self.kind {
            ApplierKind::Kustomization(at) => &self.walk.nodes[at].kustomization.object,
            ApplierKind::HelmRelease(address) => &self.walk.object(address).manifest.value,
        }
    }

    pub(super) fn address(&self) -> Option<Address> {
        match self.kind {
            ApplierKind::Kustomization(at) => self.walk.nodes[at].address,
            ApplierKind::HelmRelease(address) => Some(address),
        }
    }

    pub(super) fn release(&self) -> Result<HelmRelease<'a>> {
        Ok(HelmRelease::new(self.object(), self.id.namespace.as_deref())?)
    }

    /// The release that a HelmRelease asks for.
    pub(super) fn installed(&self, renderer: &ApplierRenderer, session: &Session) -> Result<Installed> {
        let release = self.release()?;
        let mut installed = Installed::from_spec(&release);
        let chart =
            self.chart(&release).and_then(|wanted| charts::get(&renderer.charts, &wanted, self.walk, &session.live));
        if let Some(name) = chart.ok().as_ref().and_then(|chart| chart.metadata["name"].as_str()) {
            installed.chart = ChartName::Known(name.to_owned());
        }
        Ok(installed)
    }

    /// What it would apply, and a session that is aimed at it. `base` is the same applier before the change; where two
    /// renders are compared, a HelmRelease with none is installed.
    pub(super) fn render(
        &self,
        renderer: &ApplierRenderer,
        base: Option<&Self>,
        blank: &Session,
    ) -> Result<(FluxUpgrade, Session)> {
        match self.kind {
            ApplierKind::Kustomization(at) => {
                let Node { kustomization, built, .. } = &self.walk.nodes[at];
                let request = request::of_kustomization(blank.request(), kustomization, kustomization.prunes());
                let mut session = blank.fork().serving(request);
                let built = built.as_ref().map_err(|why| anyhow!("{why}"))?;
                Ok((of_kustomization(kustomization, built, &mut session), session))
            }
            ApplierKind::HelmRelease(address) => self.render_release(address, renderer, base, blank),
        }
    }

    fn render_release(
        &self,
        address: Address,
        renderer: &ApplierRenderer,
        base: Option<&Self>,
        blank: &Session,
    ) -> Result<(FluxUpgrade, Session)> {
        let release = self.release()?;
        ensure!(!release.is_remote(), REMOTE);
        let session = &mut blank.fork().serving(request::of_upgrade(blank.request(), &release));
        let sources = self.sources(&release, session)?;
        let substituted =
            sources.iter().filter_map(|source| self.walk.get(&source.id)).chain([self.walk.object(address)]);
        let secrets = Vec::from_iter(substituted.flat_map(|object| &object.secrets).chain(&sources));
        let mut upgrade = FluxUpgrade::of(&release, secrets.iter().copied(), session);
        let wanted = self.chart(&release)?;
        let chart = charts::get(&renderer.charts, &wanted, self.walk, &session.live)?;
        let mut earlier = None;
        if release.preserves_values() && session.compares_renders() {
            earlier = base.unwrap_or(self).values(session);
        }
        let inputs = ChartInputs {
            chart: &chart,
            sources: &sources,
            earlier: earlier.as_ref(),
            follows_render: session.compares_renders() && base.is_some_and(|base| !std::ptr::eq(base.walk, self.walk)),
            capabilities: &renderer.capabilities,
            asks_cluster: session.cluster().is_some(),
        };
        // Most releases exist, so the render does not wait for the record that tells.
        let is_new = session.compares_renders() && base.is_none();
        let assumed = if is_new { HelmAction::Install } else { upgrade::next_action(&release, session) };
        let mut with_record = session.fork();
        let mut prior = Prior::Absent;
        let mut rendered = std::thread::scope(|scope| {
            scope.spawn(|| {
                upgrade::read_record(&release, &mut with_record);
                prior = uninstall::find_prior(&release, &with_record);
            });
            upgrade.render(&release, inputs, assumed, session)
        });
        let session = &mut with_record;
        if assumed == HelmAction::Upgrade && upgrade::next_action(&release, session) == HelmAction::Install {
            upgrade = FluxUpgrade::of(&release, secrets, session);
            rendered = upgrade.render(&release, inputs, HelmAction::Install, session);
        }
        rendered?;
        upgrade.prior = prior;
        upgrade.lacks_variables = self.walk.nodes[address.0].built.iter().any(|own| !own.variables.unread.is_empty());
        if let Some(base) = base.filter(|_| session.compares_renders()) {
            upgrade.doubts.extend(self.hidden_changes(base, &release, &sources, session));
        }
        if matches!(&wanted.location, Location::Remote(remote) if !remote.is_exact()) {
            upgrade.notes.push(chart::floating(self.id, chart.version()));
        }
        Ok((upgrade, with_record))
    }

    pub(super) fn sources(&self, release: &HelmRelease, session: &Session) -> Result<Vec<Source>> {
        let find = |id: &ObjectId| {
            find_values(self.walk.get(id).map(|object| &object.manifest.value), || find_live("v1", id, session))
        };
        values::sources(release, find).map_err(|why| anyhow!(why))
    }

    /// Two renders that lack a Secret show nothing of a change to it.
    fn hidden_changes(
        &self,
        base: &Self,
        release: &HelmRelease,
        sources: &[Source],
        session: &Session,
    ) -> Vec<(Concern, String)> {
        let earlier = base.release().and_then(|release| base.sources(&release, session)).unwrap_or_default();
        let mut doubts = Vec::new();
        for source in sources.iter().chain(&earlier).filter(|source| source.is_hidden && source.is_whole_file()) {
            let [before, after] = [base, self].map(|own| own.walk.get(&source.id).map(|found| &found.manifest.value));
            if before != after || !earlier.contains(source) || !sources.contains(source) {
                let (id, secret) = (release.object_id(), &source.id);
                doubts.push((Concern::Failure, format!("What {id} takes from {secret} changes, and cannot be read.")));
            }
        }
        doubts
    }

    fn values(&self, session: &Session) -> Option<Value> {
        let release = self.release().ok()?;
        Some(values::compose(&release, &self.sources(&release, session).ok()?, &[]).ok()?.file)
    }

    pub(super) fn chart(&self, release: &HelmRelease) -> Result<Chart> {
        let mut chart = Chart::of(release, |id| self.walk.source(id)).map_err(|why| anyhow!(why))?;
        let (source, path) = chart::stated_place(release);
        if matches!(chart.location, Location::Remote(_))
            && self.walk.source(&source).is_ok_and(|object| self.walk.given(&object).is_some())
        {
            chart.location = Location::Git { source, path };
        }
        Ok(chart)
    }
}

fn of_kustomization(kustomization: &Kustomization, built: &Built, session: &mut Session) -> FluxUpgrade {
    let mut secrets = Vec::from_iter(built.objects.iter().flat_map(|object| &object.secrets));
    secrets.sort_by_key(|source| &source.id);
    secrets.dedup_by_key(|source| &source.id);
    let secrecy = Secrecy::new(secrets);
    session.live.add(&secrecy.as_secret());
    // The controller applies CRDs and namespaces first.
    let mut objects = Vec::from_iter(&built.objects);
    objects.sort_by_key(|object| !object.stated.is_definition() && !object.stated.is("", "Namespace"));
    FluxUpgrade {
        manifests: objects.iter().map(|object| object.manifest.clone()).collect(),
        stated: objects.iter().map(|object| object.stated.clone()).collect(),
        stamps: kustomization.stamps(),
        committed: built.pins.clone(),
        are_in_place: true,
        secrecy,
        doubts: built.doubts.clone(),
        lacks_variables: !built.variables.unread.is_empty(),
        ..FluxUpgrade::default()
    }
}
