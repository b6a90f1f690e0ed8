//! Which threads work. Pools are kept between calls.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock, PoisonError};

/// How many threads the current work has. One is the caller's own; more are those of the current rayon pool.
#[derive(Clone, Copy)]
pub struct Threads(pub usize);

impl Threads {
    pub fn cores() -> usize {
        static CORES: OnceLock<usize> = OnceLock::new();
        *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }

    /// Runs `work` with `count` threads, or with those of the current rayon pool.
    pub fn run<R: Send>(count: Option<usize>, work: impl FnOnce(Self) -> R + Send) -> R {
        // A forked child has none of its parent's threads, so a pool serves only the process that started it.
        static GLOBAL_POOL_OWNER: OnceLock<u32> = OnceLock::new();
        if count == Some(1) {
            return work(Self(1));
        }
        let process = std::process::id();
        if count.is_none() && *GLOBAL_POOL_OWNER.get_or_init(|| process) == process {
            return work(Self(rayon::current_num_threads()));
        }
        match pool(process, count.unwrap_or_else(Self::cores)) {
            Some(pool) => pool.install(|| work(Self(pool.current_num_threads()))),
            None => work(Self(1)),
        }
    }

    pub fn map<'a, T: Sync, R: Send>(self, items: &'a [T], each: impl Fn(&'a T) -> R + Sync + Send) -> Vec<R> {
        if self.0 == 1 { items.iter().map(each).collect() } else { items.par_iter().map(each).collect() }
    }

    pub fn map_owned<T: Send, R: Send>(self, items: Vec<T>, each: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
        if self.0 == 1 { items.into_iter().map(each).collect() } else { items.into_par_iter().map(each).collect() }
    }
}

/// None where the system refuses the threads.
fn pool(process: u32, count: usize) -> Option<&'static ThreadPool> {
    static POOLS: Mutex<Vec<((u32, usize), &'static ThreadPool)>> = Mutex::new(Vec::new());
    let pools = || POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, pool)) = pools().iter().find(|entry| entry.0 == (process, count)) {
        return Some(pool);
    }
    // The threads start outside the lock, so that a fork is unlikely to find it held.
    let pool = Box::leak(Box::new(ThreadPoolBuilder::new().num_threads(count).build().ok()?));
    pools().push(((process, count), pool));
    Some(pool)
}
