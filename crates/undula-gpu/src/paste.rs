//! Puts pictures together from rectangles of others.

use crate::launcher::{ALIGNMENT, Binding, Launch};
use crate::metrics::{binding, bindings};
use crate::{Buffer, Gpu};
use undula_format::{Error, Result};
use undula_kernels::records::Paste;
use undula_kernels::{Dialect, Kernel};

/// About what one workgroup moves.
const RECORD_BYTES: usize = 16 << 10;
/// The pieces of one launch start within so many bytes, and are no longer, so that a word can give any place.
const MOST_SPAN: usize = 1 << 31;

/// Rows of bytes. Each buffer runs from the first byte of the first row to the last byte of the last.
#[derive(Clone, Debug)]
pub struct Piece {
    pub source: PieceSource,
    pub target: Buffer,
    pub target_pitch: usize,
    /// In bytes.
    pub width: usize,
    pub rows: usize,
}

#[derive(Clone, Debug)]
pub enum PieceSource {
    /// With their pitch. They are in another allocation than the target.
    Rows(Buffer, usize),
    Fill(u8),
}

impl Piece {
    fn buffers(&self) -> [Option<(&Buffer, usize)>; 2] {
        let source = if let PieceSource::Rows(buffer, pitch) = &self.source { Some((buffer, *pitch)) } else { None };
        [source, Some((&self.target, self.target_pitch))]
    }

    fn goes_with(&self, other: &Self) -> bool {
        let span = |buffer: &Buffer| buffer.range.start / MOST_SPAN;
        self.buffers().into_iter().zip(other.buffers()).all(|pair| match pair {
            (Some((a, _)), Some((b, _))) => a.shares_memory_with(b) && span(a) == span(b),
            (a, b) => a.is_none() && b.is_none(),
        })
    }
}

impl Gpu {
    /// The targets must not overlap. Neighbours whose sources and whose targets share allocations take one launch.
    pub fn paste(&self, pieces: &[Piece]) -> Result<()> {
        let _span = tracing::info_span!("paste").entered();
        for piece in pieces {
            for (buffer, pitch) in piece.buffers().into_iter().flatten() {
                self.check_buffer(buffer, 1)?;
                let length =
                    piece.rows.checked_sub(1).and_then(|rows| rows.checked_mul(pitch)?.checked_add(piece.width));
                let fits =
                    length == Some(buffer.len()) && buffer.len() <= MOST_SPAN && (1..=pitch).contains(&piece.width);
                if !fits || !std::ptr::eq(buffer, &piece.target) && buffer.shares_memory_with(&piece.target) {
                    return Err(Error::refused("a rectangle does not suit its buffers"));
                }
            }
        }
        if pieces.iter().any(|piece| piece.target.is_shown()) {
            self.0.launcher.wait_for_others()?;
        }
        pieces.chunk_by(Piece::goes_with).try_for_each(|pieces| self.paste_together(pieces))
    }

    fn paste_together(&self, pieces: &[Piece]) -> Result<()> {
        let [source, target] = [0, 1].map(|side| {
            let buffers = || pieces.iter().filter_map(|piece| Some(piece.buffers()[side]?.0));
            let start = buffers().map(|buffer| buffer.range.start).min()? / ALIGNMENT * ALIGNMENT;
            let end = buffers().map(|buffer| buffer.range.end).max()?.next_multiple_of(4);
            Some(Binding { memory: buffers().next()?.memory(), range: start..end })
        });
        let mut records = Vec::new();
        for piece in pieces {
            let step = RECORD_BYTES.div_ceil(piece.width);
            records.extend((0..piece.rows).step_by(step).map(|row| {
                let place = |side: usize, bound: &Option<Binding>| match (piece.buffers()[side], bound) {
                    (Some((buffer, pitch)), Some(bound)) => {
                        [buffer.range.start - bound.range.start + row * pitch, pitch]
                    }
                    _ => [0; 2],
                };
                let [source, source_pitch] = place(0, &source).map(|number| number as u32);
                let [target, target_pitch] = place(1, &target).map(|number| number as u32);
                let fill = if let PieceSource::Fill(byte) = piece.source { u32::from_ne_bytes([byte; 4]) } else { 0 };
                let (width, rows) = (piece.width as u32, step.min(piece.rows - row) as u32);
                Paste { source, source_pitch, fill, target, target_pitch, width, rows }
            }));
        }
        let (count, target) = (records.len() as u32, target.expect("each piece has one"));
        let launch = Launch::new(Kernel::Paste, count * Kernel::Paste.threads(Dialect::Wgsl), &[count]);
        tracing::info!(launches = 1);
        // SAFETY: each piece was checked against its buffers, which live until the stream has finished.
        self.with_records(bytemuck::cast_slice(&records), 0, |slot, records| unsafe {
            let source = source.unwrap_or_else(|| binding(records));
            slot.stream.launch(&bindings([binding(records), target, source, binding(records)]), &[launch])
        })
    }
}
