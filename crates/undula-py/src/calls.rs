//! Work without the GIL, which a signal can end, a panic cannot escape, and a fork does not catch half done.
//!
//! Only the main thread can run Python's signal handlers. It does so itself, wherever the work asks whether to stop.

use crate::errors;
use pyo3::prelude::*;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use undula::format::stop;

/// Each look takes the GIL, for which a busy thread may keep this one waiting for 5 ms.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_WAIT_TO_FORK: Duration = Duration::from_millis(100);

/// The main thread obeys it during a call, and so do the threads that work for that one.
static STOPPED: AtomicBool = AtomicBool::new(false);
/// The calls of all threads.
static RUNNING: AtomicIsize = AtomicIsize::new(0);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
    static NEXT_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
    /// Why the call was stopped.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Takes the place of `py.detach`. It fails with what a signal handler raised meanwhile, or for a panic.
pub fn run<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    // A signal handler or a file object may make a call within a call.
    let is_outermost = stop::flag().is_none() && is_main(py)?;
    if is_outermost {
        stop::obey(Some(&STOPPED));
        stop::watch(Some(poll));
    }
    RUNNING.fetch_add(1, SeqCst);
    let result = py.detach(|| (caught(work), RUNNING.fetch_sub(1, SeqCst)).0);
    let raised = if is_outermost {
        stop::obey(None);
        STOPPED.store(false, SeqCst);
        RAISED.take()
    } else {
        RAISED.with_borrow(|raised| raised.as_ref().map(|error| error.clone_ref(py)))
    };
    raised.map_or_else(|| result.map_err(|error| errors::unnamed(py, &error)), Err)
}

pub fn caught<R>(work: impl FnOnce() -> R) -> undula::Result<R> {
    undula::alone(|| Ok(work()))
}

/// Runs `work` on all the items of a batch. After a panic it runs on each alone, so that only the guilty one fails.
pub fn apart<R>(count: usize, mut work: impl FnMut(Range<usize>) -> Vec<undula::Result<R>>) -> Vec<undula::Result<R>> {
    undula::each_alone(0..count, |own| work(own.first().map_or(0..0, |&first| first..first + own.len())))
}

/// [`run`] for a batch, whose items are kept [`apart`].
pub fn batch<R: Send>(
    py: Python<'_>,
    count: usize,
    work: impl FnMut(Range<usize>) -> Vec<undula::Result<R>> + Send,
) -> PyResult<Vec<undula::Result<R>>> {
    run(py, || apart(count, work))
}

/// Ends the main thread's call with this exception. On any other thread it does nothing.
pub fn interrupt(error: PyErr) {
    if IS_MAIN.get() == Some(true) && stop::flag().is_some() {
        RAISED.set(Some(error));
        STOPPED.store(true, SeqCst);
    }
}

fn poll() {
    let now = Instant::now();
    if NEXT_POLL.get().is_none_or(|next| now >= next) && !STOPPED.load(SeqCst) {
        NEXT_POLL.set(Some(now + POLL_INTERVAL));
        _ = Python::attach(|py| py.check_signals()).map_err(interrupt);
    }
}

fn is_main(py: Python<'_>) -> PyResult<bool> {
    if IS_MAIN.get().is_none() {
        let threading = py.import("threading")?;
        let main = threading.call_method0("main_thread")?.getattr("ident")?;
        IS_MAIN.set(Some(main.eq(threading.call_method0("get_ident")?)?));
    }
    Ok(IS_MAIN.get() == Some(true))
}

pub fn is_forked() -> bool {
    IS_FORKED.load(SeqCst)
}

/// A lock that another thread holds at a fork stays locked in the child. Those that a child would wait for guard
/// tables that are made at their first use, so it is enough to let young calls go on. The GIL keeps new ones out.
#[pyfunction]
pub fn before_fork() {
    let start = Instant::now();
    while RUNNING.load(SeqCst) > 0 && start.elapsed() < LONGEST_WAIT_TO_FORK {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// The thread that forked is now the only one.
#[pyfunction]
pub fn after_fork_in_child() {
    IS_FORKED.store(true, SeqCst);
    IS_MAIN.set(Some(true));
    STOPPED.store(false, SeqCst);
    RUNNING.store(0, SeqCst);
    crate::arrays::forget_claims();
}
