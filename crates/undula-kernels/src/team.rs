//! Exchanges among the [`TEAM`] threads of a CUDA warp.
//!
//! WGSL's subgroups are optional, of any size, and have no portable barrier. There a team is a whole workgroup,
//! and exchanges go through shared memory. All threads of a team must make the same calls.

use crate::TEAM;
use crate::prelude::*;

#[derive(CubeType)]
pub struct Team {
    /// A word for each thread, the number of the last vote that any thread joined, and the winner of the last race.
    board: Shared<[Atomic<u32>]>,
    votes: Array<u32>,
}

#[cube]
impl Team {
    pub fn new() -> Team {
        let board = Shared::<[Atomic<u32>]>::new_slice(comptime![TEAM as usize + 2]);
        if comptime![!is_cuda()] {
            board[TEAM as usize].store(0u32);
            board[TEAM as usize + 1].store(0u32);
            sync_cube();
        }
        Team { board, votes: Array::new(1usize) }
    }

    /// The `value` of thread `from % TEAM`.
    pub fn shuffle(&self, value: u32, from: u32) -> u32 {
        if comptime![is_cuda()] {
            plane_shuffle(value, from)
        } else {
            self.board[UNIT_POS_X as usize].store(value);
            sync_cube();
            let other = self.board[(from % TEAM) as usize].load();
            sync_cube();
            other
        }
    }

    /// The `value` of the thread `distance` before; anything for the first threads.
    pub fn shuffle_up(&self, value: u32, distance: u32) -> u32 {
        if comptime![is_cuda()] {
            plane_shuffle_up(value, distance)
        } else {
            self.shuffle(value, UNIT_POS_X - distance)
        }
    }

    /// The sum of `value` over this thread and those before it in its run of `lanes`, and over the whole run.
    pub fn running_sum(&self, value: u32, #[comptime] lanes: u32) -> (u32, u32) {
        let mut sum = value;
        #[unroll]
        for step in 0..comptime![lanes.ilog2()] {
            let distance = comptime![1u32 << step];
            sum += select(UNIT_POS_X % lanes >= distance, self.shuffle_up(sum, distance), 0u32);
        }
        (sum, self.shuffle(sum, UNIT_POS_X | comptime![lanes - 1]))
    }

    /// The first thread that is `ready`, as one must be, and its `value`, which has up to 11 bits. A kernel may make
    /// 65,535 votes and races.
    pub fn race(&mut self, ready: bool, value: u32) -> (u32, u32) {
        if comptime![is_cuda()] {
            let winner = plane_ballot(ready).extract(0usize).trailing_zeros();
            (winner, plane_shuffle(value, winner))
        } else {
            self.votes[0] += 1;
            if ready {
                self.board[TEAM as usize + 1].fetch_max(self.votes[0] << 16 | (TEAM - 1 - UNIT_POS_X) << 11 | value);
            }
            sync_cube();
            let entry = self.board[TEAM as usize + 1].load();
            sync_cube();
            (!entry >> 11 & (TEAM - 1), entry & 0x7FF)
        }
    }

    pub fn any(&mut self, vote: bool) -> bool {
        if comptime![is_cuda()] {
            plane_any(vote)
        } else {
            self.votes[0] += 1;
            if vote {
                self.board[TEAM as usize].store(self.votes[0]);
            }
            sync_cube();
            let any = self.board[TEAM as usize].load() == self.votes[0];
            sync_cube();
            any
        }
    }
}

/// A thread's place in the whole launch, whose workgroups may come in several rows.
#[cube]
pub fn thread_index() -> u32 {
    (CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X) * CUBE_DIM_X + UNIT_POS_X
}
