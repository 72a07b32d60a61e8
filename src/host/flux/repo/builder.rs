//! The work that the walks of one run share, so that what a change leaves alone is read and built once.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::build::{Output, Patches, Place};
use super::dormant::{Outline, Survey};
use super::sharing;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::variables::Variables;
use crate::host::gitops::checkout::Checkout;
use crate::host::gitops::find_live;
use crate::host::gitops::inputs::Fingerprint;
use crate::host::gitops::repositories::{Once, SharedResult};
use crate::model::lookup::Lookup;
use crate::model::object::ObjectId;

pub(super) struct Builder<'a> {
    pub(super) checkout: &'a Checkout,
    /// By the places of the folders that are built, and the source's `spec.ignore`.
    surveys: Once<(Vec<PathBuf>, Option<String>), Arc<Survey>>,
    /// By the files, and the text that they have after substitution.
    outlines: Once<(Fingerprint, String), Arc<Outline>>,
    /// By the files, and what the Kustomization adds to them.
    builds: Once<(Fingerprint, String), SharedResult<Arc<Output>>>,
    live: Once<ObjectId, Lookup>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(checkout: &'a Checkout) -> Self {
        let (surveys, outlines, builds, live) = Default::default();
        Self { checkout, surveys, outlines, builds, live }
    }

    pub(super) fn build(&self, place: &Place, kustomization: &Kustomization, patches: Patches) -> Result<Arc<Output>> {
        let build = || place.build(kustomization, patches).map(Arc::new);
        if self.checkout.base.is_none() || !matches!(patches, Patches::Only([])) {
            return build();
        }
        let added = json!([place.folder, place.ignore, kustomization.generate(json!({}), |_| true)]);
        let files = self.survey(place, kustomization).fingerprint.clone();
        self.builds.try_get((files, added.to_string()), build)
    }

    pub(super) fn survey(&self, place: &Place, kustomization: &Kustomization) -> Arc<Survey> {
        let folders = sharing::folders(kustomization, &place.folder);
        let key = (folders.iter().map(|folder| place.tree.locate(folder)).collect(), place.ignore.clone());
        self.surveys.get(key, || Survey::of(place, &folders, &self.checkout.repositories).into())
    }

    pub(super) fn outline(
        &self,
        survey: &Survey,
        kustomization: &Kustomization,
        variables: &Variables,
    ) -> Arc<Outline> {
        let texts = survey.substituted(kustomization, variables);
        let key = (survey.fingerprint.clone(), texts.concat());
        self.outlines.get(key, || Outline::of(survey, &texts).into())
    }

    /// An object that Flux reads, as it is in the cluster or in the file of live state.
    pub(super) fn live(&self, api_version: &str, id: &ObjectId) -> Lookup {
        self.live.get(id.clone(), || find_live(api_version, id, &self.checkout.session.fork()))
    }
}
