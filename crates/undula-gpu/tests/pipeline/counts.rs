//! Sums the fields of the pipeline's events, for each thread.

use crate::support::{Case, GPU, check_batch};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Once;
use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

thread_local! {
    static TOTALS: RefCell<HashMap<&'static str, u64>> = RefCell::default();
}

struct Counter;

impl Visit for Counter {
    fn record_u64(&mut self, field: &Field, value: u64) {
        TOTALS.with_borrow_mut(|totals| *totals.entry(field.name()).or_default() += value);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl<S: tracing::Subscriber> Layer<S> for Counter {
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        event.record(&mut Counter);
    }
}

/// It comes before any decoding, because an event that once finds no subscriber stays off.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Counter)).unwrap());
}

/// The sum of one field while a batch is decoded.
pub fn count(field: &str, cases: &[Case]) -> u64 {
    count_in(field, || check_batch(&GPU, cases, 1))
}

/// The same while `run` runs, on this thread.
pub fn count_in(field: &str, run: impl FnOnce()) -> u64 {
    TOTALS.take();
    run();
    TOTALS.take()[field]
}
