//! Makes undula panic deep inside, through the spans of its stages.

use std::sync::atomic::{AtomicUsize, Ordering};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// Panics the first so many times that the stage of this name starts.
pub struct PanicsAt(pub String, pub AtomicUsize);

impl Subscriber for PanicsAt {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.name() == self.0
    }

    fn new_span(&self, _: &Attributes) -> Id {
        let counted = self.1.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        assert!(counted.is_err(), "on purpose\x1b[2J");
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
