//! Namespaces.

use serde_json::Value;

use super::deletion::{Assessor, Propagation, Severity};
use super::{Family, Kind, Read};
use crate::model::lookup::{List, Reader};
use crate::model::object::{listing, name, text};

/// What Kubernetes puts into every namespace.
const DEFAULT_OBJECTS: [(&str, &str); 2] = [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];

pub(super) const KINDS: &[Kind] = &[Kind {
    name: "Namespace",
    family: Family::Namespace,
    data: Some(|_, _| Ok("everything in it would be deleted".to_owned())),
    // The server holds it by a finalizer of its own until it is empty.
    propagation: |_| Propagation::Background,
    hazards,
    ..Kind::PLAIN
}];

/// The Pod Security level that a namespace enforces: 0 for privileged, 1 for baseline and 2 for restricted.
pub(crate) fn pod_security_level(namespace: &Value) -> u8 {
    match namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].as_str() {
        None | Some("privileged") => 0,
        Some("baseline") => 1,
        Some(_) => 2,
    }
}

/// What users have put into a namespace.
pub(super) fn contents(namespace: &str, reader: &dyn Reader) -> Read<List> {
    Ok(match reader.contents(namespace)? {
        List::Known(all) => {
            let own = all.iter().filter(|object| !DEFAULT_OBJECTS.contains(&(text(object, "/kind"), name(object))));
            List::Known(own.cloned().collect())
        }
        unknown @ List::Unknown(_) => unknown,
    })
}

fn hazards(deletion: &mut Assessor) -> Read {
    match deletion.known(contents(name(deletion.object), deletion.reader())?).as_deref() {
        None => {}
        Some([]) => deletion.note("It is empty."),
        Some(objects) if !deletion.is_replaced() => {
            deletion.add(Severity::Loss, format!("It holds {}.", listing(objects)))
        }
        Some(objects) => deletion.add(
            Severity::Loss,
            format!("No backup could bring back all that is in it. Move or delete these first: {}.", listing(objects)),
        ),
    }
    Ok(())
}
