//! Places at which threads can start in a scan without restarts.
//!
//! A decoder that starts at a wrong bit soon falls into step with the true one. So each thread decodes a share of the
//! bytes from a guess, and notes where its MCUs start. Once the true decoder, coming from the share before, starts an
//! MCU at one of those places, the later ones are true as well, but for a constant in their numbers and DC values.

use super::stream::{Cursor, SPACING, Stream};
use rayon::prelude::*;

const LEAST_SHARE_BYTES: usize = 16 << 10;

impl Stream<'_> {
    /// They end where the data is damaged, which the decoder then finds itself.
    pub(super) fn find_marks(&self, threads: usize) -> Vec<Cursor> {
        let bytes = self.data.bytes.len();
        let shares = threads.min(bytes / LEAST_SHARE_BYTES);
        if shares < 2 || self.data.intervals.len() > 1 {
            return Vec::new();
        }
        let edge = |share: usize| 8 * (bytes / shares * share);
        let guesses: Vec<_> =
            (0..shares).into_par_iter().map(|share| self.guess(edge(share), edge(share + 1))).collect();

        let (mut marks, mut cursor) = (Vec::new(), Cursor::default());
        'shares: for guesses in guesses {
            for (index, guess) in guesses.iter().enumerate() {
                while cursor.at < guess.at {
                    if self.run(&mut cursor, 1, 8 * bytes, &mut [], 0).is_err() {
                        break 'shares;
                    }
                }
                if cursor.at == guess.at {
                    marks.extend(guesses[index..].iter().map(|later| Cursor {
                        mcu: cursor.mcu + (later.mcu - guess.mcu),
                        at: later.at,
                        dc: [0, 1, 2, 3].map(|at| cursor.dc[at].wrapping_add(later.dc[at].wrapping_sub(guess.dc[at]))),
                    }));
                    cursor = marks[marks.len() - 1];
                    break;
                }
                marks.push(cursor);
            }
        }
        marks
    }

    /// The places since the last fault, for a decoder that starts an MCU at bit `start`.
    fn guess(&self, start: usize, end: usize) -> Vec<Cursor> {
        let (mut places, mut cursor) = (Vec::new(), Cursor { at: start, ..Cursor::default() });
        while cursor.at < end && cursor.mcu < self.scan.mcu_count() && undula_format::stop::check().is_ok() {
            places.push(cursor);
            if self.run(&mut cursor, SPACING, usize::MAX, &mut [], 0).is_err() {
                places.clear();
                cursor.at += 1;
            }
        }
        places
    }
}
