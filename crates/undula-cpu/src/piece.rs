//! The work that one thread takes from blocks to pixels: some rows of some components of a tile.

use crate::coefficient::{Kind, Stop, with_kind};
use crate::colour::{self, CHUNK, Colour, SampleRange};
use crate::direct;
use crate::ht::{Groups, Members};
use crate::interleave::interleave;
use crate::pipeline::Pipeline;
use crate::rows::Rows;
use crate::stack::{Slab, Stack, View};
use crate::strip::Sources;
use crate::wavelet::Synthesis;
use undula_format::{Rect, Result, stop};
use undula_simd::{Lanes, vectorized};

pub struct Piece<'a, 'o> {
    /// They have one window.
    pub stacks: Vec<Stack<'a>>,
    pub sink: Sink<'o>,
    pub result: Result<()>,
}

pub enum Sink<'o> {
    Pixels(Pixels<'o>),
    /// One for each component, once the piece has run.
    Slabs(Vec<Slab>),
}

pub struct Pixels<'o> {
    /// Whether the first three components take the colour transform.
    pub colour_transform: bool,
    /// The bytes of a sample.
    pub size: usize,
    /// How many channels a plane interleaves.
    pub per_plane: usize,
    /// For each component, its place among the channels of the planes. Those that no channel stores come after.
    pub channels: Vec<usize>,
    /// The window's rows: of interleaved pixels, or of each channel.
    pub planes: Vec<Vec<&'o mut [u8]>>,
}

/// The buffers of one thread.
#[derive(Default)]
pub struct Runner {
    groups: Groups,
    pipelines: Vec<Pipeline>,
    /// A line for each channel, then for the components that none stores.
    samples: Rows,
}

impl Runner {
    /// The HT blocks of all the pieces share the vector lanes.
    pub fn run<S: Lanes>(&mut self, s: S, pieces: &mut [Piece]) {
        let (mut views, mut members, mut ends, mut time) = (Vec::new(), Members::default(), vec![0], 0);
        for piece in pieces.iter() {
            for stack in &piece.stacks {
                stack.add_views(&mut views, &mut members, time);
                ends.push(views.len());
            }
            time += piece.stacks[0].window.height() as u64 + 1;
        }
        self.groups.start::<S>(&mut members);
        let (mut own_views, mut again) = (ends.windows(2).map(|ends| &views[ends[0]..ends[1]]), Vec::new());
        for (index, piece) in pieces.iter_mut().enumerate() {
            let views: Vec<_> = own_views.by_ref().take(piece.stacks.len()).collect();
            match self.run_piece(s, piece, &views, &members) {
                Ok(()) => {}
                Err(Stop::Range) => again.push(index),
                Err(Stop::Failed(error)) => piece.result = Err(error),
            }
        }
        for index in again {
            let narrow = pieces[index].stacks.iter_mut().filter(|stack| stack.kind == Kind::Narrow);
            narrow.for_each(|stack| stack.kind = Kind::Wide);
            self.run(s, &mut pieces[index..=index]);
        }
    }

    fn run_piece<S: Lanes>(
        &mut self,
        s: S,
        piece: &mut Piece,
        views: &[&[View]],
        members: &Members,
    ) -> Result<(), Stop> {
        let (Self { groups, pipelines, samples }, Piece { stacks, sink, .. }) = (self, piece);
        pipelines.resize_with(pipelines.len().max(stacks.len()), Pipeline::default);
        for (index, stack) in stacks.iter().enumerate() {
            with_kind!(stack.kind, T => pipelines[index].start::<T>(stack, views[index]))?;
        }
        if let ([stack], Sink::Pixels(pixels)) = (&stacks[..], &mut *sink) {
            let sources = &mut Sources { stack, views: views[0], groups, members };
            if let Some(result) = direct::run(s, &mut pipelines[0], sources, pixels) {
                result?;
                return Ok(pipelines[0].finish(sources)?);
            }
        }
        let (window, mut components) = (stacks[0].window, Vec::new());
        for (index, stack) in stacks.iter().enumerate() {
            components.extend(stack.components.clone().enumerate().map(|(within, component)| Component {
                pipeline: index,
                within,
                kind: stack.kind,
                index: component,
                range: stack.plan.tile_components[component].depth.into(),
            }));
        }
        match sink {
            Sink::Slabs(slabs) => {
                *slabs = components.iter().map(|one| Slab::new(one.index, window, one.kind)).collect::<Result<_>>()?
            }
            Sink::Pixels(pixels) => samples
                .reset::<u8>(window.width().next_multiple_of(CHUNK as u32) as usize * pixels.size, components.len())?,
        }
        vectorized!(s, {
            for y in window.y.range() {
                if (y - window.y.start).is_multiple_of(64) {
                    stop::check()?;
                }
                for ((stack, pipeline), views) in stacks.iter().zip(pipelines.iter_mut()).zip(views) {
                    with_kind!(stack.kind, T => pipeline.pull::<S, T>(s, &mut Sources { stack, views, groups, members }, y))?;
                }
                let line = Line { pipelines, components: &components, window, y };
                match sink {
                    Sink::Slabs(slabs) => line.keep(slabs),
                    Sink::Pixels(pixels) => line.store(s, pixels, samples),
                }
            }
            Ok::<_, Stop>(())
        })?;
        for ((stack, pipeline), views) in stacks.iter().zip(pipelines).zip(views) {
            pipeline.finish(&mut Sources { stack, views, groups, members })?;
        }
        Ok(())
    }
}

struct Component {
    pipeline: usize,
    within: usize,
    kind: Kind,
    /// Among the plan's tile-components.
    index: usize,
    range: SampleRange,
}

/// One line of every component of a piece.
struct Line<'l> {
    pipelines: &'l [Pipeline],
    components: &'l [Component],
    window: Rect,
    y: u32,
}

impl Line<'_> {
    #[inline(always)]
    fn of<T: Synthesis>(&self, component: &Component) -> &[T] {
        let pipeline = &self.pipelines[component.pipeline];
        &pipeline.lines()[pipeline.index::<T>(component.within, self.window.x.start, self.y)..]
    }

    fn keep(&self, slabs: &mut [Slab]) {
        let (at, width) = (self.window.index_of(self.window.x.start, self.y), self.window.width() as usize);
        for (component, slab) in self.components.iter().zip(slabs) {
            with_kind!(slab.kind, T => slab.buffer.all_mut()[at..][..width].copy_from_slice(&self.of::<T>(component)[..width]));
        }
    }

    #[inline(always)]
    fn store<S: Lanes>(&self, s: S, pixels: &mut Pixels, samples: &mut Rows) {
        let (row, width, stride) =
            ((self.y - self.window.y.start) as usize, self.window.width() as usize, samples.stride);
        let (size, padded) = (pixels.size, width.next_multiple_of(CHUNK) * pixels.size);

        let lines = samples.all_mut::<u8>();
        let place = |index: usize| stride * pixels.channels[index]..stride * pixels.channels[index] + padded;
        let mut done = 0;
        if let Some(colours) = self.components.first_chunk::<3>().filter(|_| pixels.colour_transform) {
            let out = lines.get_disjoint_mut([place(0), place(1), place(2)]);
            self.finish(s, colours, size, out.expect("no two components share a channel"));
            done = 3;
        }
        for (index, component) in self.components.iter().enumerate().skip(done) {
            self.finish(s, std::array::from_ref(component), size, [&mut lines[place(index)]]);
        }

        for (plane, rows) in pixels.planes.iter_mut().enumerate() {
            interleave(s, &lines[plane * stride..], stride, pixels.per_plane, size, rows[row]);
        }
    }

    #[inline(always)]
    fn finish<S: Lanes, const N: usize>(&self, s: S, components: &[Component; N], size: usize, out: [&mut [u8]; N]) {
        with_kind!(components[0].kind, T => self.finish_as::<S, T, N>(s, components, size, out))
    }

    #[inline(always)]
    fn finish_as<S: Lanes, T: Colour + Synthesis, const N: usize>(
        &self,
        s: S,
        components: &[Component; N],
        size: usize,
        out: [&mut [u8]; N],
    ) {
        let (mut lines, mut ranges) = ([&[][..]; N], [&components[0].range; N]);
        for (index, component) in components.iter().enumerate() {
            (lines[index], ranges[index]) = (self.of::<T>(component), &component.range);
        }
        match size {
            1 => colour::finish::<S, T, N, 1>(s, lines, ranges, out),
            2 => colour::finish::<S, T, N, 2>(s, lines, ranges, out),
            _ => vectorized!(s, colour::finish::<S, T, N, 4>(s, lines, ranges, out)),
        }
    }
}
