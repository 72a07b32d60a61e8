//! SIGINT and SIGTERM, which a run that has begun to write only takes note of.

use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CAUGHT: Once = Once::new();
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// From now on, these signals no longer end the process. A second one does not either: CI systems send both in turn.
pub(crate) fn catch() {
    CAUGHT.call_once(|| {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, RAISED.clone()).expect("these two signals can be caught");
        }
    });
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
    RAISED.load(Ordering::SeqCst)
}

pub(crate) fn check() -> Result<()> {
    ensure!(!is_raised(), "the run was interrupted");
    Ok(())
}

/// Waits for a child, and passes on a signal that only this process got.
pub(crate) fn wait_for(mut child: Child) -> std::io::Result<ExitStatus> {
    while is_caught() && child.try_wait()?.is_none() {
        if is_raised() {
            #[cfg(unix)]
            rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM)?;
            break;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    child.wait()
}
