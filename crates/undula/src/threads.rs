//! Which threads work. Pools are kept between calls.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::num::NonZeroUsize;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use undula_format::stop;

/// How often a caller that waits for a pool looks for a reason to stop it.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// How many threads the current work has. One is the caller's own; more are those of the current rayon pool.
#[derive(Clone, Copy)]
pub struct Threads(pub usize);

impl Threads {
    pub fn cores() -> usize {
        static CORES: OnceLock<usize> = OnceLock::new();
        *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }

    /// Runs `work` with `count` threads, or with those of the current rayon pool. They stop when the caller does.
    pub fn run<R: Send>(count: Option<usize>, work: impl FnOnce(Self) -> R + Send) -> R {
        Self::start(count, stop::flag().is_none(), work)
    }

    /// [`Self::run`] for a GPU's work, whose rounds end when the caller stops. So that can keep to its own thread, and
    /// save the time that another takes to wake.
    pub fn drive<R: Send>(count: Option<usize>, work: impl FnOnce(Self) -> R + Send) -> R {
        Self::start(count, true, work)
    }

    fn start<R: Send>(count: Option<usize>, global_serves: bool, work: impl FnOnce(Self) -> R + Send) -> R {
        // A forked child has none of its parent's threads, so a pool serves only the process that started it.
        static GLOBAL_POOL_OWNER: OnceLock<u32> = OnceLock::new();
        if count == Some(1) {
            return work(Self(1));
        }
        let (process, is_in_pool) = (std::process::id(), rayon::current_thread_index().is_some());
        if count.is_none() && (is_in_pool || global_serves && *GLOBAL_POOL_OWNER.get_or_init(|| process) == process) {
            return work(Self(rayon::current_num_threads()));
        }
        let Some(pool) = pool(process, count.unwrap_or(0)) else { return work(Self(1)) };
        let (mut work, mut result) = (Some(work), None);
        let mut job = || result = work.take().map(|work| work(Self(pool.current_num_threads())));
        run_in(pool, !is_in_pool && stop::flag().is_some(), &mut job);
        result.expect("the job has run")
    }

    pub fn map<'a, T: Sync, R: Send>(self, items: &'a [T], each: impl Fn(&'a T) -> R + Sync + Send) -> Vec<R> {
        if self.0 == 1 { items.iter().map(each).collect() } else { items.par_iter().map(each).collect() }
    }

    pub fn map_owned<T: Send, R: Send>(self, items: Vec<T>, each: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
        if self.0 == 1 { items.into_iter().map(each).collect() } else { items.into_par_iter().map(each).collect() }
    }
}

fn run_in(pool: &ThreadPool, watches: bool, job: &mut (dyn FnMut() + Send)) {
    if !watches {
        return pool.install(job);
    }
    let (running, ended) = mpsc::sync_channel::<()>(0);
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            let _until_it_returns_or_panics = running;
            job();
        });
        while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            _ = stop::check();
        }
    });
}

/// Its threads obey the caller's flag. A `count` of zero is rayon's default. None where the system refuses the threads.
fn pool(process: u32, count: usize) -> Option<&'static ThreadPool> {
    type Key = (u32, usize, Option<usize>);
    static POOLS: Mutex<Vec<(Key, &'static ThreadPool)>> = Mutex::new(Vec::new());
    // A child that was forked while the lock was held must not wait for it.
    let pools = || (0..10_000).find_map(|_| POOLS.try_lock().inspect_err(|_| std::thread::yield_now()).ok());
    let flag = stop::flag();
    let key = (process, count, flag.map(|flag| std::ptr::from_ref(flag).addr()));
    if let Some(&(_, pool)) = pools()?.iter().find(|entry| entry.0 == key) {
        return Some(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(count).start_handler(move |_| stop::obey(flag));
    let pool = Box::leak(Box::new(builder.build().ok()?));
    pools()?.push((key, pool));
    Some(pool)
}
