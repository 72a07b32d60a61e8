//! Creates a saved object again, as near to what it was as the server allows.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{managers, stateful, volume};
use crate::cluster::api::Api;
use crate::kinds::volume::{claim_uid, reclaim_policy};
use crate::kinds::{Family, claim};
use crate::live::status::Refusal;
use crate::model::object::{ObjectId, has_condition};
use crate::plan::journal::{Current, JournalEntry};
use crate::plan::saved;

pub(super) fn put_back(api: &Api, entry: &JournalEntry) -> Result<()> {
    if matches!(entry.current(api)?, Current::Nothing) {
        create(api, &entry.old)?;
    }
    Ok(())
}

/// Creates a saved object, and gives it as the server stored it.
pub(super) fn create(api: &Api, object: &Value) -> Result<Value> {
    let write = saved::owned_creation(api, object)?;
    let created = api.create(&write)?;
    api.say(&format!("restored {}", write.id));
    Ok(created)
}

/// Undoes the precautions around an old object that stands, and completes a restored one.
pub(super) fn complete(api: &Api, entry: &JournalEntry) -> Result<()> {
    let (now, is_copy) = match entry.current(api)? {
        Current::Old(now) => (now, false),
        Current::Copy(now) => (now, true),
        Current::Terminating | Current::Nothing | Current::Other(_) => bail!("{} is not back", entry.id()),
    };
    if is_copy {
        managers::restore(api, &now, &entry.old)?;
    }
    match (Family::of(&now), &entry.volume) {
        (Family::Claim, Some(old_volume)) => {
            if is_copy {
                api.await_state(&now, "bound", claim::is_bound)?;
            }
            volume::restore_reclaim_policy(api, &now, old_volume)
        }
        // A volume's claim, if it has one, does this once it is bound.
        (Family::Volume, _) if claim_uid(&now).is_empty() && reclaim_policy(&now) != reclaim_policy(&entry.old) => {
            volume::set_reclaim_policy(api, &now, reclaim_policy(&entry.old))
        }
        (Family::StatefulSet, _) if !is_copy => stateful::restore_retention(api, &now, &entry.old),
        (Family::Definition, _) if is_copy => restore_contents(api, &now, &entry.contents),
        _ => Ok(()),
    }
}

fn restore_contents(api: &Api, definition: &Value, contents: &[Value]) -> Result<()> {
    api.await_state(definition, "established", |now| has_condition(now, "Established"))?;
    for resource in contents {
        // The replaced CRD can have had another scope, and discovery lags behind.
        api.wait(&format!("the kind of {} to be served", ObjectId::of(resource)), || {
            api.server().forget_discovery();
            Ok(match api.dry_run(&saved::creation(resource))? {
                Err(status) if status.refusal() == Refusal::NotFound => {
                    Some(format!("the server answers {}", status.code))
                }
                Ok(_) | Err(_) => None,
            })
        })?;
        let now = match api.by_name(resource)? {
            Some(now) => now,
            None => create(api, resource)?,
        };
        if saved::is_copy_of(&now, resource) {
            managers::restore(api, &now, resource)?;
        }
    }
    Ok(())
}
