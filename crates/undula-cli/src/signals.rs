//! Ends the process at once when it is told to, and leaves no unfinished output.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{PoisonError, RwLock};
use undula_containers::unfinished;

static ENDING: RwLock<()> = RwLock::new(());

#[cfg(unix)]
pub fn handle() {
    // One that is ignored, as under nohup or in a script's background, stays so.
    let heeded = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
    if let Ok(mut signals) = signal_hook::iterator::Signals::new(heeded) {
        _ = std::thread::Builder::new().spawn(move || signals.forever().next().inspect(|_| end()));
    }
}

#[cfg(windows)]
pub fn handle() {
    _ = ctrlc::set_handler(|| end());
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid action, and with no new one the call only writes the current one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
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
