//! All that goes to the terminal. No file name and no text from a file can control it.

use crate::inputs::Input;
use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The steps of the progress bar that one file takes.
const STEPS: f64 = 1e6;
/// Shorter work shows no progress bar.
const LONG_WORK: Duration = Duration::from_millis(300);

pub struct Console {
    quiet: bool,
    failed: AtomicBool,
    bar: ProgressBar,
    shown: AtomicBool,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left").expect("a valid template");
        Self { quiet, failed: false.into(), bar: ProgressBar::hidden().with_style(style), shown: false.into() }
    }

    /// One line of standard output.
    pub fn print(&self, line: impl Display) -> Result<()> {
        Ok(self.bar.suspend(|| writeln!(stdout(), "{}", printable(line)))?)
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub fn note(&self, message: impl Display) {
        if !self.quiet {
            self.tell(message);
        }
    }

    pub fn warn(&self, input: &Input, message: impl Display) {
        self.note(format_args!("{input}: warning: {message}"));
    }

    /// The item counts as done.
    pub fn fail(&self, input: &Input, error: &anyhow::Error) {
        self.error(format_args!("{input}: {error:#}"));
        self.advance(1.0);
    }

    pub fn error(&self, message: impl Display) {
        self.failed.store(true, Ordering::Relaxed);
        self.tell(message);
    }

    fn tell(&self, message: impl Display) {
        let line = format!("undula: {}\n", printable(message));
        _ = self.bar.suspend(|| stderr().write_all(line.as_bytes()));
    }

    pub fn has_failures(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub fn start(&self, files: usize) {
        self.bar.set_length((files as f64 * STEPS) as u64);
    }

    /// By a file, or a part of one.
    pub fn advance(&self, files: f64) {
        if !self.quiet && self.bar.elapsed() > LONG_WORK && !self.shown.swap(true, Ordering::Relaxed) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc((files * STEPS) as u64);
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

/// Moves the bar through one input, and back at its end, when the input is counted as a whole.
pub struct Progress<'a> {
    console: &'a Console,
    done: f64,
}

impl<'a> Progress<'a> {
    pub fn new(console: &'a Console) -> Self {
        Self { console, done: 0.0 }
    }

    pub fn advance(&mut self, share: f64) {
        self.done += share;
        self.console.advance(share);
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        let bar = &self.console.bar;
        bar.set_position(bar.position().saturating_sub((self.done * STEPS) as u64));
    }
}

pub fn size_change(before: u64, after: u64) -> String {
    format!("{before} bytes became {after} ({:.1}%)", 100.0 * after as f64 / before as f64)
}

/// Escapes control characters and those that reorder text, in a way that also keeps JSON valid.
pub fn printable(text: impl Display) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{206F}')
    };
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    text.to_string().chars().map(escape).collect()
}
