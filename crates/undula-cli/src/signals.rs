//! Ends the process at once when it is told to, and leaves no unfinished output.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{PoisonError, RwLock};
use undula_containers::unfinished;

static ENDING: RwLock<()> = RwLock::new(());

pub fn handle() {
    // It declines all signals where one is ignored, as under nohup or in a script's background. `kill` ends those.
    if ctrlc::try_set_handler(|| end()).is_err() {
        #[cfg(unix)]
        if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]) {
            _ = std::thread::Builder::new().spawn(move || signals.forever().next().inspect(|_| end()));
        }
    }
}

/// For a short step that must not be left half done.
pub fn uninterrupted<R>(step: impl FnOnce() -> R) -> R {
    let _held = ENDING.read().unwrap_or_else(PoisonError::into_inner);
    step()
}

fn end() -> ! {
    let _held = (ENDING.write(), unfinished::remove_all());
    // A full pipe would make it wait.
    if stderr().is_terminal() {
        _ = stderr().write_all(b"\nundula: interrupted; unfinished outputs are removed\n");
    }
    // At once: the exit handlers of a GPU driver would crash the threads that still use it.
    signal_hook::low_level::exit(130)
}
