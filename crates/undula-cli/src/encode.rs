//! `undula encode`, in bounded memory: small pictures in batches, and large ones in strips.

use crate::args::Common;
use crate::batch::{self, BatchMemory, in_parallel};
use crate::coding::Coding;
use crate::console::Console;
use crate::inputs::{self, Input};
use crate::output::Output;
use crate::places::Places;
use crate::read::{PICTURES, Picture, Reading, pgx};
use anyhow::{Result, anyhow};
use undula::{
    Container, Encoder, ErrorKind, Frame, Loss, Pixels, STRIP_BYTES, Settings, alone, and_then_batch, each_alone,
};

struct Run<'a> {
    encoder: Encoder,
    settings: Settings,
    reading: Reading,
    places: Places<'a>,
    console: &'a Console,
}

pub fn run(coding: &Coding, reading: Reading, common: &Common, console: &Console) -> Result<()> {
    // Several files may be the components of one picture.
    let is_one_set = pgx::is_one_set(&coding.inputs);
    let several = coding.arrangement().0 && !is_one_set;
    let (places, format) = Places::new(&coding.output, several, coding.format, common.force)?;
    anyhow::ensure!(!format.is_svs(), crate::Usage("SVS is made of another slide: use undula transcode".into()));
    if format.holds_volume() {
        return crate::volumes::encode(coding, (places, format), reading, common, console);
    }
    anyhow::ensure!(several || !coding.inputs[0].is_dir(), crate::Usage(crate::volumes::NEEDS_VOLUME.into()));
    let settings = coding.settings(format)?;
    let mut inputs = inputs::list(&coding.inputs, &PICTURES, console)?;
    pgx::join_sets(&mut inputs, console);
    places.check_distinct(&inputs, "encode")?;
    let keeps_palette = settings.container == Container::File && settings.loss == Loss::None;
    let run =
        Run { encoder: common.encoder()?, settings, reading: Reading { keeps_palette, ..reading }, places, console };
    console.start(inputs.len());
    for inputs in batch::by_file_size(&inputs) {
        let opened = in_parallel(inputs, |input| Ok((input, alone(|| run.open(input))?)));
        let size = |(_, picture): &(_, Picture)| picture.bytes();
        for (result, input) in batch::in_batches(opened, size, |batch| run.encode(batch)).zip(inputs) {
            match result {
                Ok(notes) => notes.iter().for_each(|note| console.warn(input, note)),
                Err(error) => console.fail(input, &error),
            }
        }
    }
    Ok(())
}

impl Run<'_> {
    fn open(&self, input: &Input) -> Result<Picture> {
        Output::check(&self.places.path(input), self.places.force)?;
        let (mut picture, container) = (Picture::open(input, self.reading)?, self.settings.container);
        undula::describe::colours(&mut picture.description, self.reading.colour_space, container);
        undula::describe::check_orientation(&picture.description, container)?;
        if container == Container::Codestream && picture.description.has_metadata() {
            picture.notes.push("a bare codestream cannot hold its metadata; JPH and JP2 can".into());
        }
        Ok(picture)
    }

    /// Gives the notes on each picture.
    fn encode(&self, mut batch: Vec<(&Input, Picture)>) -> Vec<Result<Vec<String>>> {
        let results = match &mut batch[..] {
            [(input, picture)] if picture.bytes() > STRIP_BYTES && !picture.is_subsampled() => {
                vec![alone(|| self.encode_strips(input, picture))]
            }
            batch => self.encode_together(batch),
        };
        results.into_iter().zip(batch).map(|(result, (_, picture))| result.map(|()| picture.notes)).collect()
    }

    fn encode_together(&self, batch: &mut [(&Input, Picture)]) -> Vec<Result<()>> {
        let mut memory = match BatchMemory::new(batch.iter().map(|one| one.1.bytes())) {
            Ok(memory) => memory,
            Err(error) => return batch.iter().map(|_| Err(anyhow!("{error}"))).collect(),
        };
        let read: Vec<Result<_>> = in_parallel(batch.iter_mut().zip(memory.parts()), |((input, picture), samples)| {
            let raster = alone(|| picture.read(0..picture.description.height, samples))?;
            Ok((*input, &picture.description, raster, &*samples))
        });
        and_then_batch(read, |read| {
            let frames = read.iter().map(|(_, description, raster, samples)| Frame {
                description,
                raster,
                pixels: Pixels::Host(samples),
            });
            let files = each_alone(frames, |frames| self.encoder.encode_batch(frames, &self.settings));
            let save = |(file, input): (undula::Result<Vec<u8>>, _)| {
                self.places.save(input, &file?).map(|()| self.console.advance(1.0))
            };
            in_parallel(files.into_iter().zip(read.iter().map(|one| one.0)), save)
        })
    }

    fn encode_strips(&self, input: &Input, picture: &mut Picture) -> Result<()> {
        let (description, sample, mut done) = (picture.description.clone(), picture.sample, 0);
        let read = |rows: std::ops::Range<u32>, out: &mut [u8]| {
            // The rows may be read several times, and only the first reading from the top counts.
            if rows.start == done {
                self.console.advance(rows.len() as f64 / f64::from(description.height));
                done = rows.end;
            }
            picture
                .read_pixels(rows, out)
                .map_err(|error| undula::Error::new(ErrorKind::Damaged, format_args!("{error:#}")))
        };
        let is_of_input = |error: &anyhow::Error| {
            error.downcast_ref::<undula::Error>().is_some_and(|error| error.kind() != ErrorKind::Io)
        };
        self.places.write(&[self.places.path(input)], is_of_input, |outputs| {
            let (spool, out) = (outputs[0].spool()?, outputs[0].append()?);
            Ok(self.encoder.encode_strips((&description, sample), &self.settings, read, spool, out).map(drop)?)
        })
    }
}
