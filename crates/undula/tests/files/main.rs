//! Tests on whole files, on every device that this machine has. See docs/testing.md.

mod api;
mod boxes;
mod codestreams;
mod compare;
mod conformance;
mod devices;
mod encoding;
#[cfg(feature = "image")]
mod image_hook;
mod jpeg;
mod mutants;
mod pictures;
mod properties;
mod rates;
mod recoding;
mod support;
mod targets;
mod threads;
mod two_steps;
mod windows;
