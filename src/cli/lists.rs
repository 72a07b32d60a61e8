//! `holdfast pins` and `holdfast status`, which print what stands in a cluster.

use std::path::Path;

use anyhow::Result;

use super::flags::{ListFlags, ListFormat};
use crate::model::status::{FAILED, PASSED, REFUSED};
use crate::report::{json, pins, status};
use crate::run::GivenFlags;
use crate::session::{self, Session};
use crate::{console, recreation};

/// With `fails`, a pin gives status 1, and else a kind that could not be read gives 2.
pub(super) fn pins(given: &GivenFlags, flags: &ListFlags, fails: bool) -> Result<u8> {
    let session = Session::open(session::read_request(given)?)?;
    let namespace = flags.namespace_of(&session);
    let found = session.pins(namespace)?;
    if !found.unreadable.is_empty() {
        console::warn(&format!("pins on these kinds could not be read: {}", found.unreadable.join(", ")));
    }
    console::print(&match flags.output {
        ListFormat::Text => pins::text(&found, namespace),
        ListFormat::Json => json::text(&pins::json(&found)),
    })?;
    if fails && !found.objects.is_empty() {
        return Ok(REFUSED);
    }
    Ok(if fails && !found.unreadable.is_empty() { FAILED } else { PASSED })
}

pub(super) fn status(given: &GivenFlags, flags: &ListFlags, backup_dir: Option<&Path>) -> Result<u8> {
    let session = Session::open(session::read_request(given)?)?;
    let namespace = flags.namespace_of(&session);
    let (standing, exit_status) = recreation::status::survey(&session, namespace, backup_dir)?;
    for unread in &standing.unreadable {
        console::warn(&format!("could not read {unread}"));
    }
    let context = session.required_cluster()?.context();
    let place = match namespace {
        Some(namespace) => format!("context {context}, namespace {namespace}"),
        None => format!("context {context}, all namespaces"),
    };
    console::print(&match flags.output {
        ListFormat::Text => status::text(&standing, &place),
        ListFormat::Json => json::text(&status::json(&standing)),
    })?;
    Ok(exit_status)
}

impl ListFlags {
    fn namespace_of<'a>(&self, session: &'a Session) -> Option<&'a str> {
        if self.all_namespaces { None } else { session.request().target.namespace.as_deref() }
    }
}
