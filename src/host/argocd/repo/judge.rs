//! Renders and judges the Applications of a repository.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::job::{self, JobOfApplication};
use super::pinning::{IgnorePlan, Pinning};
use super::walk::{AppWalk, ArgoApplier, Content};
use crate::host::argocd::application::{Application, IN_CLUSTER, cluster_name};
use crate::host::argocd::inventory::{self, Earlier};
use crate::host::argocd::source::Renderers;
use crate::host::argocd::{ArgocdFlags, request, sets};
use crate::host::gitops::job::add_policy;
use crate::host::gitops::judging::{ApplierJudge, RepoApplier, Verdicts};
use crate::host::gitops::removals;
use crate::kinds::{self, stateful_set};
use crate::manifest::Manifest;
use crate::model::gitops::{self, Controller};
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, set_namespace};
use crate::model::outcome::Outcome;
use crate::model::status::Concern;
use crate::policy::skip_flag;
use crate::session::Session;

pub(super) struct Judge<'a> {
    /// It is aimed at no Application.
    pub(super) session: &'a Session,
    pub(super) walk: &'a AppWalk<'a>,
    pub(super) base: Option<&'a AppWalk<'a>>,
    pub(super) renderers: &'a Arc<Renderers>,
    pub(super) flags: &'a ArgocdFlags,
}

impl<'a> ApplierJudge for Judge<'a> {
    type Applier = ArgoApplier<'a>;
    type Rendered = Vec<Manifest>;
    type Plan = IgnorePlan;

    fn render(&self, applier: &ArgoApplier<'a>) -> Result<(Vec<Manifest>, Session)> {
        let application = &applier.node().application;
        if gitops::is_application_set(&application.id) {
            return Ok((applier.manifests()?, self.session.fork()));
        }
        if let Some(why) = self.obstacle(application) {
            bail!(why);
        }
        let mut manifests = applier.manifests()?;
        manifests.retain(|manifest| request::is_synced(&manifest.value));
        let mut request = request::of_sync(self.session.request(), application);
        request.input.renderer = applier.recipe().and_then(|recipe| recipe.renderer(self.renderers));
        if application.has_option("CreateNamespace=true") {
            let metadata = json!({"name": application.namespace()});
            request = request.after([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})]);
        }
        Ok((manifests, self.session.fork().serving(request)))
    }

    fn manifests(rendered: &Vec<Manifest>) -> impl Iterator<Item = &Manifest> {
        rendered.iter()
    }

    fn judge(
        &self,
        applier: &ArgoApplier<'a>,
        manifests: &Vec<Manifest>,
        session: &mut Session,
    ) -> Result<Verdicts<IgnorePlan>> {
        if gitops::is_application_set(applier.id()) {
            return self.judge_set(applier, manifests);
        }
        let application = &applier.node().application;
        // With `--destination`, the cluster at hand need not hold the Applications.
        let found = if self.is_hub() { inventory::find(&application.id, session) } else { Lookup::Absent };
        let live = found.clone().present().map(|object| Application { id: application.id.clone(), object });
        let before = self.base.and_then(|base| base.get(&application.id)).map(|base| &base.node().application);
        let earlier = if live.is_some() { Vec::new() } else { self.earlier(application, manifests)? };
        let mut request = inventory::recall(live.as_ref(), &earlier, manifests, session);
        let base = self.base.and_then(|base| base.get(&application.id));
        let committed = job::committed(manifests, base.as_ref())?;
        if let Some(pending) = committed.as_ref().and_then(|job| job.pending(session)) {
            add_policy(pending, &mut request)?;
        }
        let released = live.as_ref().or(before);
        let is_changed_by_files = match (base, applier.recipe()) {
            (Some(base), Some(recipe)) => base.recipe().is_none_or(|earlier| earlier.files_differ(recipe)),
            (None, Some(_)) => true,
            (_, None) => false,
        };
        let pinning = Pinning { applier, released, is_changed_by_files, flags: &self.flags.shared };
        let mut verdicts = pinning.judge(manifests, &request, session)?;
        if verdicts.outcome.has_failed_open {
            return Ok(verdicts);
        }
        let outcome = &mut verdicts.outcome;
        inventory::follow(outcome, session, self.session, self)?;
        let has_children =
            manifests.iter().any(|manifest| Controller::Argocd.applies_for(&ObjectId::of(&manifest.value)));
        if let Lookup::Unknown(why) = found
            && has_children
            && self.base.is_none()
            && !session.is_offline()
        {
            removals::add_unknown(
                outcome,
                &application.id,
                &application.object,
                "may prune Applications",
                &why,
                session,
            );
        }
        let is_its_cluster = |earlier: &Application| {
            self.walk.names_of_cluster(application.destination()).iter().any(|name| name == earlier.destination())
        };
        if let Some(released) = released.filter(|released| !is_its_cluster(released)) {
            refuse_other_cluster(released, application, manifests, outcome, session);
        }
        if !self.flags.shared.manifests && (committed.is_some() || verdicts.needs_job()) {
            let (base, committed) = (base.as_ref(), committed.as_ref());
            let session = &session.fork().serving(request);
            JobOfApplication { applier, base, released, committed, flags: self.flags, session }
                .settle(&mut verdicts)?;
        }
        Ok(verdicts)
    }
}

impl Judge<'_> {
    /// Whether the cluster at hand is the one that Argo CD runs in.
    fn is_hub(&self) -> bool {
        self.flags.destination.as_deref().is_none_or(|cluster| cluster_name(cluster) == IN_CLUSTER)
    }

    fn is_for_this_cluster(&self, application: &Application) -> bool {
        let wanted = cluster_name(self.flags.destination.as_deref().unwrap_or(IN_CLUSTER));
        let url = self.session.cluster().map(|cluster| cluster_name(cluster.url()));
        let names = self.walk.names_of_cluster(application.destination());
        names.iter().any(|name| name == wanted || Some(name.as_str()) == url)
    }

    /// Whether `--destination` names another cluster than its own.
    pub(super) fn leaves_out(&self, application: &Application) -> bool {
        let has_destination = gitops::is_application(&application.id);
        self.flags.destination.is_some() && has_destination && !self.is_for_this_cluster(application)
    }

    /// What the Application applied before the change. For a new one, that is what it takes over from those that go.
    fn earlier(&self, application: &Application, manifests: &[Manifest]) -> Result<Vec<Manifest>> {
        if let Some(own) = Earlier::manifests(self, &application.id)? {
            return Ok(own);
        }
        let locate =
            |manifest: &Manifest| self.session.live.locate(ObjectId::of(&manifest.value), application.namespace());
        let wanted = BTreeSet::from_iter(manifests.iter().map(locate));
        let mut adopted = Vec::new();
        for node in self.base.iter().flat_map(|base| &base.nodes) {
            let gone = &node.application;
            if gitops::is_application(&gone.id)
                && self.walk.get(&gone.id).is_none()
                && gone.destination() == application.destination()
            {
                // What cannot be rendered is told where its Application is removed.
                let last = Earlier::manifests(self, &gone.id).ok().flatten().unwrap_or_default();
                adopted.extend(last.into_iter().filter(|manifest| wanted.contains(&locate(manifest))));
            }
        }
        Ok(adopted)
    }

    fn judge_set(&self, set: &ArgoApplier, applications: &[Manifest]) -> Result<Verdicts<IgnorePlan>> {
        let mut outcome = Outcome { strict: self.session.request().policy.strict, ..Outcome::default() };
        if sets::deletes_applications(set.object()) {
            let (gone, session) = inventory::drop_generated(set.id(), applications, self.session, self)?;
            outcome.removed = gone.removed;
            inventory::follow(&mut outcome, &session, self.session, self)?;
        }
        if matches!(set.node().content, Ok(Content::Generated { lacks_clusters: true, .. })) {
            let note =
                format!("{} is judged for the cluster that Argo CD runs in; no Secret tells of others.", set.id());
            outcome.raise(Concern::BlindSpot, note);
        }
        Ok(Verdicts::new(outcome, IgnorePlan::default(), applications.to_vec()))
    }
}

impl Earlier for Judge<'_> {
    fn manifests(&self, id: &ObjectId) -> Result<Option<Vec<Manifest>>> {
        let Some(before) = self.base.and_then(|base| base.get(id)) else { return Ok(None) };
        let mut all = before.manifests().context("before the change")?;
        all.retain(|manifest| request::is_synced(&manifest.value));
        // Its destination may have another namespace now.
        for manifest in &mut all {
            let id = self.session.live.locate(ObjectId::of(&manifest.value), before.node().application.namespace());
            set_namespace(&mut manifest.value, id.namespace.as_deref());
        }
        Ok(Some(all))
    }

    fn obstacle(&self, application: &Application) -> Option<String> {
        let cluster = application.destination();
        (!self.session.compares_renders() && !self.is_for_this_cluster(application)).then(|| {
            format!("it applies to the cluster {cluster}; judge that one with its context and --destination {cluster}")
        })
    }

    fn is_left_out(&self, application: &Application) -> bool {
        self.leaves_out(application)
    }
}

/// No data follows an Application to another cluster.
fn refuse_other_cluster(
    released: &Application,
    next: &Application,
    manifests: &[Manifest],
    outcome: &mut Outcome,
    session: &Session,
) {
    let has_data = |manifest: &Manifest| {
        let id = ObjectId::of(&manifest.value);
        id.kind == kinds::claim::KIND
            || (id.kind == stateful_set::KIND && manifest.value["spec"]["volumeClaimTemplates"][0].is_object())
    };
    if manifests.iter().any(has_data) && !session.request().policy.skips(&next.id, &next.object) {
        outcome.refuse(format!(
            "{} moves from the cluster {} to {}, where it starts without its data. {} lets it through.",
            next.id,
            released.destination(),
            next.destination(),
            skip_flag(&next.id)
        ));
    }
}
