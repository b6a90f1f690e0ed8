//! A panic, in undula or in a library under it, as the error of the item that caused it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use undula_format::{Error, ErrorKind};

fn caught<R>(work: impl FnOnce() -> R) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::new(ErrorKind::Internal, format_args!("a bug in undula: {}", text.unwrap_or("a panic")))
    })
}

/// Runs `work`, and gives an error of the kind [`ErrorKind::Internal`] if it panics.
pub fn alone<R, E: From<Error>>(work: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
    caught(work)?
}

/// Runs `work`, which gives one result for each item, on a batch. If that panics, it runs on each item by itself, so it
/// must be safe to repeat.
pub fn each_alone<T, R, E: From<Error>>(
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(&mut [T]) -> Vec<Result<R, E>>,
) -> Vec<Result<R, E>> {
    let mut items: Vec<T> = items.into_iter().collect();
    match caught(|| work(&mut items)) {
        Ok(results) => results,
        Err(error) if items.len() == 1 => vec![Err(error.into())],
        Err(_) => items.chunks_mut(1).map(|one| alone(|| work(one).remove(0))).collect(),
    }
}
