//! Where the bytes of a part's blocks lie among those of its chunk.

use undula_format::plan::Block;
use undula_format::{Error, ErrorKind, Plan};
use undula_kernels::records::Damage;

#[derive(Clone, Copy)]
pub struct Placement {
    /// Of the whole file, if it is uploaded.
    pub file: Option<usize>,
    /// The blocks that do not lie in it follow one another from here.
    pub packed: usize,
}

/// The blocks that are packed, each with its index.
fn packed<'p>(plan: &'p Plan, file: Option<usize>) -> impl Iterator<Item = (usize, &'p Block)> {
    let candidates = if file.is_some() && plan.gathered.is_empty() { &[] } else { &plan.blocks[..] };
    let is_packed = move |block: &Block| block.passes > 0 && (file.is_none() || block.start >= plan.data.len());
    candidates.iter().enumerate().filter(move |(_, block)| is_packed(block))
}

impl Placement {
    pub fn packed_bytes(plan: &Plan, file: Option<usize>) -> usize {
        packed(plan, file).map(|(_, block)| block.length as usize).sum()
    }

    /// Gives `write` the bytes to pack with their places, in runs that are as long as they can be.
    pub fn pack(self, plan: &Plan, mut write: impl FnMut(usize, &[u8])) {
        let (mut at, mut blocks) = (self.packed, packed(plan, self.file).map(|(_, block)| block).peekable());
        while let Some(first) = blocks.next() {
            let (bytes, mut length) = (plan.bytes_from(first), first.length as usize);
            while let Some(next) = blocks.next_if(|next| next.start == first.start + length && length < bytes.len()) {
                length += next.length as usize;
            }
            write(at, &bytes[..length]);
            at += length;
        }
    }

    /// For [`Self::start`].
    pub(super) fn packed_starts(self, plan: &Plan) -> Vec<u32> {
        let (mut starts, mut at) = (Vec::new(), self.packed as u32);
        for (index, block) in packed(plan, self.file) {
            starts.resize(plan.blocks.len(), 0);
            starts[index] = at;
            at += block.length;
        }
        starts
    }

    /// Of a block that has passes.
    #[inline]
    pub(super) fn start(self, plan: &Plan, packed_starts: &[u32], index: usize) -> u32 {
        let start = plan.blocks[index].start;
        self.file
            .filter(|_| start < plan.data.len() || packed_starts.is_empty())
            .map_or_else(|| packed_starts[index], |file| (file + start) as u32)
    }

    /// The error that a status word stands for.
    pub fn explain(self, plan: &Plan, status: u32) -> Error {
        let ((start, damage), starts) = (Damage::from_status(status), self.packed_starts(plan));
        let is_it = |index: &usize| plan.blocks[*index].passes > 0 && self.start(plan, &starts, *index) == start;
        let Some(block) = (0..plan.blocks.len()).find(is_it).map(|index| &plan.blocks[index]) else {
            return Error::new(ErrorKind::Io, "the file changed while it was decoded");
        };
        explain_damage(plan, block, damage)
    }
}

pub fn explain_damage(plan: &Plan, block: &Block, damage: Damage) -> Error {
    let cause = match damage {
        Damage::SuffixLength => "has an impossible length of its MEL and VLC bytes",
        Damage::VlcOverrun => "runs out of VLC bits",
        Damage::Exponent => "has a coefficient of more bit-planes than its band",
        Damage::MagSgnOverrun => "runs out of magnitude bits",
        Damage::SegmentationSymbol => "has a wrong segmentation symbol",
        Damage::TooDeep => return plan.too_deep_block(block),
    };
    plan.damaged_block(block, cause)
}
