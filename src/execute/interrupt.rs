//! The ways to cancel or lose a run, which one that has begun to write only takes note of.

use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Once, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CAUGHT: Once = Once::new();
/// The process whose end counts as a signal.
static PARENT: Mutex<Option<u32>> = Mutex::new(None);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// From now on, these signals no longer end the process. A second one does not either: CI systems send both in turn.
pub(crate) fn catch() {
    CAUGHT.call_once(|| {
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
            signal_hook::flag::register(signal, RAISED.clone()).expect("these signals can be caught");
        }
    });
}

/// SIGHUP, unless it is ignored, as under `nohup`. Only Linux tells that.
#[cfg(unix)]
fn hangup() -> Option<i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    let is_ignored = u64::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 == 1);
    (!is_ignored).then_some(signal_hook::consts::SIGHUP)
}

#[cfg(not(unix))]
fn hangup() -> Option<i32> {
    None
}

/// Takes the end of the parent process for a signal. A signal ends the Helm that runs a plugin, and is not passed on.
pub(crate) fn follow_parent() {
    *PARENT.lock().unwrap_or_else(PoisonError::into_inner) = parent_id();
}

#[cfg(unix)]
fn parent_id() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

#[cfg(not(unix))]
fn parent_id() -> Option<u32> {
    None
}

pub(crate) fn is_caught() -> bool {
    CAUGHT.is_completed()
}

pub(super) fn raise() {
    RAISED.store(true, Ordering::SeqCst);
}

/// For the rollback that a signal has called for.
pub(crate) fn clear() {
    RAISED.store(false, Ordering::SeqCst);
}

pub(crate) fn is_raised() -> bool {
    let mut parent = PARENT.lock().unwrap_or_else(PoisonError::into_inner);
    if parent.take_if(|followed| parent_id() != Some(*followed)).is_some() {
        raise();
    }
    RAISED.load(Ordering::SeqCst)
}

pub(crate) fn check() -> Result<()> {
    ensure!(!is_raised(), "the run was interrupted");
    Ok(())
}

/// Waits for a child, and passes on a signal that only this process got.
pub(crate) fn wait_for(mut child: Child) -> std::io::Result<ExitStatus> {
    while child.try_wait()?.is_none() {
        if is_raised() {
            #[cfg(unix)]
            rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM)?;
            break;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    child.wait()
}
