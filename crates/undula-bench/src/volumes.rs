//! Volumes: what `.jpvol` saves, and decoding as one batch beside slice by slice.

use crate::Settings;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use undula::{Decoder, Encoder, Frame, Item, Pixels, Region, Samples};
use undula_containers::volume::{Reader, Selection, Shape, Slice, Slices, Stack, Volume, VolumeHeader};

/// Width, height and slices.
const SIZES: [[u32; 3]; 6] =
    [[128, 128, 16], [256, 256, 16], [320, 240, 24], [256, 256, 32], [512, 512, 32], [512, 512, 64]];

#[derive(clap::Args)]
pub struct Options {
    /// The slices of those that are like the first are cycled, and cut to each size
    #[arg(required = true, value_name = "VOLUME")]
    volumes: Vec<PathBuf>,
    /// Bring a GPU's samples to host memory, instead of leaving them on it
    #[arg(long)]
    to_host: bool,
}

struct Files<'a>(&'a [Vec<u8>]);

impl Slices for Files<'_> {
    fn slice(&self, index: u32) -> undula::Result<Slice<'_>> {
        Ok(Slice::Jpeg2000(self.0[index as usize].as_slice().into()))
    }
}

/// As separate lossless HT codestreams, and as a lossless `.jpvol`.
fn encode(volume: &Volume) -> Result<(Vec<Vec<u8>>, Vec<u8>)> {
    let ((description, raster), settings) = (volume.header.describe(), undula::Settings::default());
    let frame = |index| Frame { description: &description, raster: &raster, pixels: Pixels::Host(volume.slice(index)) };
    let files = undula::encode_batch(&(0..volume.header.shape.slices).map(frame).collect::<Vec<_>>(), &settings);
    Ok((files.into_iter().collect::<Result<_, _>>()?, volume.encode(&Encoder::default(), &settings)?))
}

/// From the centre of the slices.
fn cut(volumes: &[Volume], [width, height, slices]: [u32; 3]) -> Result<Volume> {
    let first = &volumes[0].header;
    let is_like = |one: &&Volume| (one.header.sample, one.header.slice_bytes()) == (first.sample, first.slice_bytes());
    let all = volumes.iter().filter(is_like).flat_map(|one| (0..one.header.shape.slices).map(|index| one.slice(index)));
    let header = VolumeHeader::new(Shape { width, height, slices, ..first.shape }, first.sample);
    let (voxel, source) = (first.shape.channels as usize * first.sample.size(), first.shape);
    let (left, top) = ((source.width - width) as usize / 2 * voxel, (source.height - height) as usize / 2);
    let rows =
        all.cycle().flat_map(|slice| slice.chunks(source.width as usize * voxel).skip(top).take(height as usize));
    let mut samples = Samples::zeroed(first.sample, header.bytes() / first.sample.size())?;
    for (to, row) in samples.bytes_mut().chunks_mut(width as usize * voxel).zip(rows) {
        to.copy_from_slice(&row[left..][..to.len()]);
    }
    Ok(Volume { header, samples, warnings: Vec::new() })
}

pub fn run(options: &Options, settings: &Settings) -> Result<()> {
    let (decoder, on_gpu) = (settings.decoder(settings.device)?, !options.to_host && settings.is_gpu());
    let mut volumes = Vec::new();
    println!("{:<28}{:>12}{:>12}{:>8}", "lossless bytes", "HT slices", ".jpvol", "saved");
    for path in &options.volumes {
        let volume = Reader::open(path)?.decode(&Decoder::default(), &Selection::default())?;
        let (files, jpvol) = encode(&volume)?;
        let (name, apart) = (path.file_name().unwrap_or_default().to_string_lossy(), files.concat().len());
        println!("{name:<28}{apart:>12}{:>12}{:>7.1}%", jpvol.len(), 100.0 - 100.0 * jpvol.len() as f64 / apart as f64);
        volumes.push(volume);
    }
    println!("\n{}, to {} memory; times in ms", settings.device, if on_gpu { "device" } else { "host" });
    println!("{:<14}{:<10}{:>10}{:>16}{:>8}{:>10}", "size", "request", "batched", "slice by slice", "ratio", ".jpvol");
    let source = volumes[0].header.shape;
    for size @ [width, height, slices] in
        SIZES.into_iter().filter(|size| size[0] <= source.width && size[1] <= source.height)
    {
        let volume = cut(&volumes, size)?;
        let (files, jpvol) = encode(&volume)?;
        let region = Some(Region { x: width / 4, y: height / 4, width: width / 2, height: height / 2 });
        let whole = Selection::default();
        let requests = [
            ("whole", whole.clone()),
            ("reduce", Selection { reduce: 1, ..whole.clone() }),
            ("region", Selection { region, ..whole }),
        ];
        for (name, selection) in requests {
            let stack = || {
                let stack =
                    Stack { header: volume.header.clone(), slices: Box::new(Files(&files)), warnings: Vec::new() };
                Reader::of_stack("slices", stack)
            };
            let mut expected = stack().decode(&Decoder::default(), &selection)?.samples;
            for reader in [stack(), Reader::open(&jpvol)?] {
                ensure!(reader.decode(&decoder, &selection)?.samples == expected, "{size:?}, {name}: wrong samples");
            }
            let out = expected.bytes_mut();
            let mut decode = |reader: Reader| {
                #[cfg(feature = "gpu")]
                if on_gpu {
                    return Ok(reader.decode_on_gpu(&decoder, &selection, None).map(drop)?);
                }
                Ok(reader.decode_into(&decoder, &selection, out).map(drop)?)
            };
            let (batched, slabs) =
                (settings.time(|| decode(stack()))?, settings.time(|| decode(Reader::open(&jpvol)?))?);
            let slice_bytes = out.len() / files.len();
            let apart = settings.time(|| {
                files.iter().zip(out.chunks_mut(slice_bytes)).try_for_each(|(file, out)| {
                    #[cfg(feature = "gpu")]
                    if on_gpu {
                        return Ok(decoder.decode_on_gpu(file, &selection.request()).map(drop)?);
                    }
                    Ok(decoder.decode_into(&Item::open(file, selection.request())?, out).map(drop)?)
                })
            })?;
            let (size, ratio) = (format!("{width}x{height}x{slices}"), apart / batched);
            println!(
                "{size:<14}{name:<10}{:>10.3}{:>16.3}{ratio:>8.2}{:>10.3}",
                batched * 1e3,
                apart * 1e3,
                slabs * 1e3
            );
        }
    }
    Ok(())
}
