//! `--verbose`: holdfast's own log records, on stderr. Those of libraries are left out, since they can quote a Secret.

use std::sync::{Mutex, MutexGuard, PoisonError};

use log::{LevelFilter, Log, Metadata, Record};

use crate::model::redact::printable;

/// The lines that are held back, if they are.
struct Logger(Mutex<Option<String>>);

static LOGGER: Logger = Logger(Mutex::new(None));

impl Logger {
    fn held(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(concat!(env!("CARGO_CRATE_NAME"), "::"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let line = format!("verbose: {}\n", printable(&record.args().to_string()));
            self.held().as_mut().map_or_else(|| super::tell(&line), |held| held.push_str(&line));
        }
    }

    fn flush(&self) {}
}

pub(crate) fn enable() {
    if log::set_logger(&LOGGER).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// Runs something whose stderr nobody sees, and gives its lines with its result.
pub(crate) fn capture<T>(run: impl FnOnce() -> T) -> (T, String) {
    *LOGGER.held() = Some(String::new());
    (run(), LOGGER.held().take().unwrap_or_default())
}
