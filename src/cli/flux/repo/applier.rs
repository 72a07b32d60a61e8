//! Each HelmRelease and Kustomization of a walk, and the manifests that it would apply.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::charts::{self, Charts};
use super::walk::{Address, Built, Walk};
use crate::cli::flux::render::Capabilities;
use crate::cli::flux::upgrade::{self, Upgrade, find_live, find_values};
use crate::cli::session::Session;
use crate::host::flux::chart::{self, Chart, Location};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::release::HelmRelease;
use crate::host::flux::secrecy::Secrecy;
use crate::host::flux::values::{self, Source};
use crate::model::gitops::{self, Controller};
use crate::model::object::ObjectId;
use crate::policy::OnChange;
use crate::policy::options::{self, Host};

/// What applies manifests.
#[derive(Clone, Copy)]
pub(super) struct Applier<'a> {
    pub(super) id: &'a ObjectId,
    pub(super) walk: &'a Walk<'a>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// With its place among the nodes.
    Kustomization(usize),
    HelmRelease(Address),
}

/// What rendering takes.
pub(super) struct Renderer {
    pub(super) charts: Charts,
    pub(super) capabilities: Capabilities,
}

/// The Kustomizations in the order that they were found, then the HelmReleases by name.
pub(super) fn all<'a>(walk: &'a Walk<'a>) -> Vec<Applier<'a>> {
    let nodes = walk.nodes.iter().enumerate().map(|(at, node)| (&node.kustomization.id, Kind::Kustomization(at)));
    let releases =
        walk.objects().filter(|(id, _)| gitops::is_helm_release(id)).map(|(id, at)| (id, Kind::HelmRelease(at)));
    nodes.chain(releases).map(|(id, kind)| Applier { id, walk, kind }).collect()
}

/// Sets the session up to judge as kustomize-controller applies.
pub(super) fn follow(kustomization: &Kustomization, session: &mut Session) {
    let settings = &mut session.settings;
    (settings.host, settings.applier) = (Host::Flux, Some(options::Applier::Server));
    settings.field_manager.get_or_insert(Controller::Kustomize.manager().to_owned());
    (settings.applied_by, settings.force) = (Some(kustomization.id.clone()), kustomization.forces());
    settings.partial = !kustomization.prunes();
    settings.on_change.get_or_insert(OnChange::Pin);
}

impl<'a> Applier<'a> {
    pub(super) fn object(&self) -> &'a Value {
        match self.kind {
            Kind::Kustomization(at) => &self.walk.nodes[at].kustomization.object,
            Kind::HelmRelease(address) => &self.walk.object(address).manifest.value,
        }
    }

    pub(super) fn address(&self) -> Option<Address> {
        match self.kind {
            Kind::Kustomization(at) => self.walk.nodes[at].address,
            Kind::HelmRelease(address) => Some(address),
        }
    }

    pub(super) fn release(&self) -> Result<HelmRelease<'a>> {
        Ok(HelmRelease::new(self.object(), self.id.namespace.as_deref())?)
    }

    /// Aims the session at it, and gives what it would apply. `base` is the same applier before the change.
    pub(super) fn render(&self, renderer: &Renderer, base: Option<&Self>, session: &mut Session) -> Result<Upgrade> {
        match self.kind {
            Kind::Kustomization(at) => {
                let node = &self.walk.nodes[at];
                follow(&node.kustomization, session);
                Ok(of_kustomization(&node.kustomization, node.built.as_ref().map_err(|why| anyhow!("{why}"))?, session))
            }
            Kind::HelmRelease(address) => self.render_release(address, renderer, base, session),
        }
    }

    fn render_release(
        &self,
        address: Address,
        renderer: &Renderer,
        base: Option<&Self>,
        session: &mut Session,
    ) -> Result<Upgrade> {
        let release = self.release()?;
        ensure!(!release.is_remote(), "it installs into another cluster (spec.kubeConfig); judge it with --release");
        upgrade::follow(&release, session);
        let sources = self.sources(&release, session)?;
        let substituted =
            sources.iter().filter_map(|source| self.walk.get(&source.id)).chain([self.walk.object(address)]);
        let mut upgrade = Upgrade::of(&release, substituted.flat_map(|own| &own.secrets).chain(&sources), session);
        let wanted = self.chart(&release)?;
        let chart = renderer.charts.get(&wanted, self.walk, &session.live)?;
        if matches!(&wanted.location, Location::Remote(remote) if !remote.is_exact()) {
            upgrade.notes.push(chart::floating(self.id, chart.version()));
        }
        let earlier = release.preserves_values().then(|| base.unwrap_or(self).values(session)).flatten();
        let earlier = earlier.as_ref().filter(|_| session.compares_renders());
        let mut with_record = session.fork();
        std::thread::scope(|scope| {
            scope.spawn(|| upgrade::read_record(&release, &mut with_record));
            upgrade.render(&release, &chart, &sources, earlier, &renderer.capabilities, session)
        })?;
        *session = with_record;
        Ok(upgrade)
    }

    fn sources(&self, release: &HelmRelease, session: &Session) -> Result<Vec<Source>> {
        let find = |id: &ObjectId| {
            find_values(self.walk.get(id).map(|own| &own.manifest.value), || find_live("v1", id, session))
        };
        values::sources(release, find).map_err(|why| anyhow!(why))
    }

    fn values(&self, session: &Session) -> Option<Value> {
        let release = self.release().ok()?;
        Some(values::compose(&release, &self.sources(&release, session).ok()?, &[]).ok()?.file)
    }

    fn chart(&self, release: &HelmRelease) -> Result<Chart> {
        Chart::of(release, |id| self.walk.source(id)).map_err(|why| anyhow!(why))
    }

    /// Whether it applies what `base` does, as far as their repositories tell.
    pub(super) fn is_like(&self, base: &Self, session: &Session) -> bool {
        let objects = |own: &Self, at: usize| {
            let built = own.walk.nodes[at].built.as_ref().ok();
            built.map(|built| {
                (
                    Vec::from_iter(built.objects.iter().map(|own| own.manifest.value.clone())),
                    Vec::from_iter(built.pins.iter().map(|pin| pin.item())),
                )
            })
        };
        let inputs = |own: &Self| {
            let release = own.release().ok()?;
            let (chart, sources) = (own.chart(&release).ok(), own.sources(&release, session).ok()?);
            let given = Vec::from_iter(
                sources.iter().map(|source| own.walk.get(&source.id).map(|own| own.manifest.value.clone())),
            );
            Some((chart.as_ref().map(|chart| charts::fingerprint(chart, own.walk)), chart, given))
        };
        self.object()["spec"] == base.object()["spec"]
            && match (self.kind, base.kind) {
                (Kind::Kustomization(own), Kind::Kustomization(other)) => objects(self, own) == objects(base, other),
                _ => inputs(self) == inputs(base),
            }
    }
}

fn of_kustomization(kustomization: &Kustomization, built: &Built, session: &mut Session) -> Upgrade {
    let mut secrets = Vec::from_iter(built.objects.iter().flat_map(|object| &object.secrets));
    secrets.sort_by_key(|source| &source.id);
    secrets.dedup_by_key(|source| &source.id);
    let secrecy = Secrecy::new(secrets);
    session.live.add(&secrecy.as_secret());
    // The controller applies CRDs and namespaces first.
    let mut objects = Vec::from_iter(&built.objects);
    objects.sort_by_key(|own| !own.stated.is_definition() && !own.stated.is("", "Namespace"));
    Upgrade {
        manifests: objects.iter().map(|object| object.manifest.clone()).collect(),
        stated: objects.iter().map(|object| object.stated.clone()).collect(),
        stamps: kustomization.stamps(),
        committed: built.pins.clone(),
        are_in_place: true,
        secrecy,
        doubts: built.doubts.clone(),
        ..Upgrade::default()
    }
}
