//! The `holdfast` program: runs the command line, and turns a panic into exit status 2.

use std::io::Write;
use std::panic::PanicHookInfo;
use std::process::ExitCode;

/// Documents are walked recursively, and the main thread has only 1 MiB on Windows.
const STACK_BYTES: usize = 8 << 20;

/// Most of a run's work is building and dropping small JSON values, which this does much faster. It is built
/// without huge pages, which would nearly double the peak memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(tell_of_panic));
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(holdfast::cli::run);
    ExitCode::from(worker.expect("a thread can be started").join().unwrap_or(2))
}

/// A panic's own message can quote a Secret's value, so only its place is told.
fn tell_of_panic(panic: &PanicHookInfo) {
    let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let _ = writeln!(std::io::stderr(), "error: holdfast failed{place}. This is a bug; please report it.");
}
