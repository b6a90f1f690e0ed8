//! Collects the faults that decoding goes past.

use crate::{Error, Result, Warning};

#[derive(Default)]
pub struct Faults {
    pub warnings: Vec<Warning>,
    /// Whether the caller wants what there is of an incomplete file.
    partial: bool,
    incomplete: bool,
}

impl Faults {
    pub fn new(partial: bool) -> Self {
        Self { partial, ..Self::default() }
    }

    /// Only the first of each kind is kept, since a fault tends to recur in every tile.
    #[cold]
    pub fn warn(&mut self, offset: u64, message: &str) {
        if self.warnings.iter().all(|warning| warning.message != message) {
            self.warnings.push(Warning::new(offset, message));
        }
    }

    /// Data is missing: an error, unless the caller asked for a partial picture.
    #[cold]
    pub fn missing(&mut self, error: Error) -> Result<()> {
        if !self.partial {
            return Err(error);
        }
        if !std::mem::replace(&mut self.incomplete, true) {
            let message = format_args!("{}; the picture is incomplete", error.cause());
            self.warnings.push(Warning::new(error.offset().unwrap_or(0), message));
        }
        Ok(())
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete
    }
}
