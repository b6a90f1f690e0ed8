//! Adds up the `tracing` spans and events of undula's crates.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::SetGlobalDefaultError;
use tracing::{Event, Metadata, Subscriber};

/// Collects a [`Report`] of all the work in this process.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<Report>>);

/// Each list is in the order of first appearance.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The time in each stage, summed over the threads, without that of the stages inside it.
    pub stages: Vec<(&'static str, Duration)>,
    /// Sums, such as `ht_blocks`, `classic_blocks`, `uploaded_bytes` and `launches`.
    pub counts: Vec<(&'static str, u64)>,
    /// Each value that was named, such as that of `device`.
    pub facts: Vec<(&'static str, String)>,
}

thread_local! {
    /// For each stage that this thread is in: when it began, and the time of the stages inside it.
    static ENTERED: RefCell<Vec<(Instant, Duration)>> = const { RefCell::new(Vec::new()) };
}

impl Profile {
    /// Becomes the process's `tracing` subscriber, which fails if it has one already.
    pub fn start() -> Result<Self, SetGlobalDefaultError> {
        let profile = Self::default();
        tracing::subscriber::set_global_default(profile.clone()).map(|()| profile)
    }

    /// What has been collected since the start or the last report.
    pub fn report(&self) -> Report {
        let mut report = self.lock();
        // A span's id is the index of its stage, so the names must stay.
        let stages = report.stages.iter_mut().map(|(name, time)| (*name, std::mem::take(time)));
        let stages = stages.filter(|stage| !stage.1.is_zero()).collect();
        Report { stages, counts: std::mem::take(&mut report.counts), facts: std::mem::take(&mut report.facts) }
    }

    fn lock(&self) -> MutexGuard<'_, Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn slot<T: Default>(list: &mut Vec<(&'static str, T)>, name: &'static str) -> usize {
    list.iter().position(|entry| entry.0 == name).unwrap_or_else(|| {
        list.push((name, T::default()));
        list.len() - 1
    })
}

impl Subscriber for Profile {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("undula")
    }

    fn new_span(&self, span: &Attributes) -> Id {
        Id::from_u64(slot(&mut self.lock().stages, span.metadata().name()) as u64 + 1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event) {
        event.record(&mut *self.lock());
    }

    fn enter(&self, _: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push((Instant::now(), Duration::ZERO)));
    }

    fn exit(&self, span: &Id) {
        ENTERED.with_borrow_mut(|entered| {
            let Some((start, inner)) = entered.pop() else { return };
            let time = start.elapsed();
            if let Some(outer) = entered.last_mut() {
                outer.1 += time;
            }
            self.lock().stages[span.into_u64() as usize - 1].1 += time.saturating_sub(inner);
        });
    }
}

impl Visit for Report {
    fn record_u64(&mut self, field: &Field, value: u64) {
        let index = slot(&mut self.counts, field.name());
        self.counts[index].1 += value;
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value.max(0) as u64);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let fact = (field.name(), format!("{value:?}"));
        if !self.facts.contains(&fact) {
            self.facts.push(fact);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = self.facts.iter().cloned();
        let counts = self.counts.iter().map(|(name, count)| (*name, count.to_string()));
        let stages = self.stages.iter().map(|(name, time)| (*name, format!("{:.3} ms", time.as_secs_f64() * 1e3)));
        let lines: Vec<_> = facts.chain(counts).chain(stages).collect();
        let width = lines.iter().map(|line| line.0.len()).max().unwrap_or(0);
        lines.iter().try_for_each(|(name, value)| writeln!(f, "{:<width$}  {value}", name.replace('_', " ")))
    }
}
