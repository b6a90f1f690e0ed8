//! Brings together the bytes of blocks that are scattered over layers, or that are still in a file.

use crate::{Input, ReadAt, Result};

/// A gap that costs less to read than a second call.
const BRIDGED_GAP: u64 = 4096;
const LONGEST_READ: u64 = 4 << 20;

#[derive(Default)]
pub struct Gather {
    pieces: Vec<Piece>,
    size: usize,
}

struct Piece {
    from: u64,
    to: usize,
    length: usize,
}

impl Piece {
    fn end(&self) -> u64 {
        self.from + self.length as u64
    }
}

impl Gather {
    /// Where a block starts, from the file offset and the length of each of its pieces. The rest is the plan's.
    #[inline(always)]
    pub fn place(
        &mut self,
        data: &[u8],
        origins: &mut Vec<(usize, u64)>,
        pieces: impl Iterator<Item = (u64, u32)> + Clone,
    ) -> usize {
        let pieces = pieces.filter(|piece| piece.1 > 0);
        let Some((first, _)) = pieces.clone().next() else { return 0 };
        let end = pieces.clone().try_fold(first, |end, (from, length)| (from == end).then_some(end + length as u64));
        if end.is_some() && !data.is_empty() {
            return first as usize;
        }
        let start = data.len() + self.size;
        origins.push((start, first));
        for (from, length) in pieces {
            self.pieces.push(Piece { from, to: self.size, length: length as usize });
            self.size += length as usize;
        }
        start
    }

    pub fn read(mut self, input: Input) -> Result<Vec<u8>> {
        match input {
            Input::Memory(data) => {
                let mut gathered = Vec::with_capacity(self.size);
                for piece in self.pieces {
                    gathered.extend_from_slice(&data[piece.from as usize..][..piece.length]);
                }
                Ok(gathered)
            }
            Input::Seekable(file) => {
                self.pieces.sort_unstable_by_key(|piece| piece.from);
                file.expect(&|| self.pieces.iter().map(|piece| piece.from..piece.end()).collect())?;
                self.read_file(file)
            }
        }
    }

    /// Neighbouring pieces share a read.
    fn read_file(&self, file: &dyn ReadAt) -> Result<Vec<u8>> {
        let (mut gathered, mut buffer, mut pieces) = (vec![0; self.size], Vec::new(), &self.pieces[..]);
        while let Some(first) = pieces.first() {
            crate::stop::check()?;
            let joins = |[a, b]: &&[Piece; 2]| b.from <= a.end() + BRIDGED_GAP && b.end() <= first.from + LONGEST_READ;
            let (near, later) = pieces.split_at(1 + pieces.array_windows().take_while(joins).count());
            let end = near.iter().map(Piece::end).fold(0, u64::max);
            buffer.resize((end - first.from) as usize, 0);
            file.read_at(first.from, &mut buffer)?;
            for piece in near {
                let bytes = &buffer[(piece.from - first.from) as usize..][..piece.length];
                gathered[piece.to..][..piece.length].copy_from_slice(bytes);
            }
            pieces = later;
        }
        Ok(gathered)
    }
}
