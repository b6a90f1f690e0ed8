//! The buffers that each thread keeps between calls, and the entry points into the vector code.

use crate::classic;
use crate::coded::CodedBlock;
use crate::ht::WholeDecoder;
use crate::piece::{Piece, Runner};
use crate::pillar::{Pillar, PillarDecoder, Planes};
use std::cell::Cell;
use undula_format::plan::Coder;
use undula_format::{Result, stop};
use undula_simd::{SimdLevel, with_token};

#[derive(Default)]
struct Workspace {
    classic: classic::Decoder,
    ht: WholeDecoder,
    pillars: PillarDecoder,
    runner: Runner,
}

/// A panic drops the workspace, with whatever state it left.
fn with_workspace(work: impl FnOnce(&mut Workspace)) {
    thread_local!(static IDLE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });
    let mut workspace = IDLE.take().unwrap_or_default();
    work(&mut workspace);
    IDLE.set(Some(workspace));
}

/// The blocks have one coder.
pub fn decode_blocks(level: SimdLevel, blocks: &mut [CodedBlock]) {
    match blocks.first().map(|coded| coded.block.coder) {
        Some(Coder::Classic) => with_workspace(|workspace| workspace.classic.decode(level, blocks)),
        Some(Coder::Ht) => with_workspace(|workspace| {
            for blocks in blocks.chunks_mut(4096).take_while(|_| stop::check().is_ok()) {
                with_token!(level, s => workspace.ht.decode(s, blocks));
            }
        }),
        None => {}
    }
    if let Err(error) = stop::check() {
        blocks.iter_mut().for_each(|coded| coded.result = Err(error.clone()));
    }
}

pub fn run_pieces(level: SimdLevel, pieces: &mut [Piece]) {
    with_workspace(|workspace| with_token!(level, s => workspace.runner.run(s, pieces)));
}

pub fn decode_pillars(level: SimdLevel, planes: &Planes, pillars: &mut [Pillar]) -> Result<()> {
    let (pillars, mut result) = (pillars.iter_mut().collect(), Ok(()));
    with_workspace(|workspace| result = with_token!(level, s => workspace.pillars.decode(s, planes, pillars)));
    result
}
