//! Which namespaces a selector over their labels takes in, by the labels that they have after the upgrade.

use std::collections::BTreeMap;

use crate::judge::{ApplyRequest, Upgrade};
use crate::kinds::selectors::{CLUSTER_NAME, NAMESPACE_NAME, Scope};
use crate::live::Origin;
use crate::model::labels::{Labels, Selector, labels};
use crate::model::lookup::{Lookup, Reader, ServerError};
use crate::model::object::ObjectId;

/// Whether a scope takes in a namespace.
enum Membership {
    Inside,
    Outside,
    Unknown(String),
}

/// The namespaces, of some that were asked about, that are not known to be in a scope.
#[derive(Default)]
pub(super) struct NamespaceReach(BTreeMap<String, Membership>);

impl NamespaceReach {
    /// Asks about the namespaces of these objects.
    pub(super) fn of<'a>(
        upgrade: &Upgrade,
        reader: &dyn Reader,
        scope: &Scope,
        objects: impl IntoIterator<Item = &'a ObjectId>,
    ) -> Result<Self, ServerError> {
        let mut reach = Self::default();
        let Scope::Labelled { selector, names } = scope else { return Ok(reach) };
        for name in objects.into_iter().filter_map(|id| id.namespace.as_ref()) {
            if !names.contains(name) && !reach.0.contains_key(name) {
                reach.0.insert(name.clone(), ask(upgrade, reader, selector, name)?);
            }
        }
        Ok(reach)
    }

    /// Whether the object is known to be out of the scope.
    pub(super) fn excludes(&self, id: &ObjectId) -> bool {
        match self.answer(id) {
            Membership::Outside => true,
            Membership::Inside | Membership::Unknown(_) => false,
        }
    }

    /// Why it is not known whether the object is in the scope.
    pub(super) fn doubt(&self, id: &ObjectId) -> Option<&str> {
        match self.answer(id) {
            Membership::Unknown(why) => Some(why),
            Membership::Inside | Membership::Outside => None,
        }
    }

    fn answer(&self, id: &ObjectId) -> &Membership {
        id.namespace.as_ref().and_then(|name| self.0.get(name)).unwrap_or(&Membership::Inside)
    }
}

fn ask(upgrade: &Upgrade, reader: &dyn Reader, selector: &Selector, name: &str) -> Result<Membership, ServerError> {
    // The name alone often decides, and needs no right to read namespaces.
    let named = Labels::from_iter([(NAMESPACE_NAME.to_owned(), name.into())]);
    if let known @ (Membership::Inside | Membership::Outside) = decide(selector, &named, Some("")) {
        return Ok(known);
    }
    let (mut known, why) = read_labels(upgrade, reader, name)?;
    known.extend(named);
    Ok(decide(selector, &known, why.as_deref()))
}

/// `incomplete` tells why there may be more labels than these.
fn decide(selector: &Selector, labels: &Labels, incomplete: Option<&str>) -> Membership {
    let mut answer = Membership::Inside;
    for requirement in &selector.0 {
        if requirement.label() == CLUSTER_NAME {
            answer = Membership::Unknown("it names a cluster, which may be another".to_owned());
        } else if let Some(why) = incomplete
            && !labels.contains_key(requirement.label())
        {
            answer = Membership::Unknown(why.to_owned());
        } else if !requirement.is_met(labels) {
            return Membership::Outside;
        }
    }
    answer
}

/// The labels that a namespace will have, and why there may be more.
fn read_labels(upgrade: &Upgrade, reader: &dyn Reader, name: &str) -> Result<(Labels, Option<String>), ServerError> {
    let id = ObjectId::new("", "Namespace", None, name);
    let rendered = upgrade.rendered(&id);
    let stated = rendered.map(|namespace| labels(namespace.manifest)).unwrap_or_default();
    let live = match reader.get("v1", &id)? {
        Lookup::Present(live) => live,
        Lookup::Absent if upgrade.live.origin == Origin::List => {
            return Ok((stated, Some(format!("the live objects do not include {id}"))));
        }
        Lookup::Absent => return Ok((stated, None)),
        Lookup::Unknown(why) => return Ok((stated, Some(why))),
    };
    let Some(rendered) = rendered else { return Ok((labels(&live), None)) };
    Ok(match ApplyRequest::new(upgrade, rendered, rendered.manifest) {
        Ok(request) => (labels(request.merged()), None),
        Err(why) => (stated, Some(why)),
    })
}
