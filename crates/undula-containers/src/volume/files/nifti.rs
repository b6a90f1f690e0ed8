//! NIfTI-1 in one file. Its axes are RAS, so two of each vector's signs change; no voxel moves.

use super::plain::{Element, Plain};
use super::{damaged, not_integers, unsupported};
use crate::bounded::{self, STEP};
use crate::content::Content;
use crate::volume::{Geometry, Rescale, Shape, Stack, Vector, Volume, VolumeHeader};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use nifti::{Endianness, NiftiHeader, NiftiType, Unit};
use std::io::{self, Read, Write};
use undula::format::stop;
use undula::{Error, Limit, Result, SampleType, Samples};

const GZIP: &[u8] = &[0x1F, 0x8B];
const MAGIC: &[u8; 4] = b"n+1\0";
const MAGIC_AT: usize = 344;
/// With the four bytes that say that no extension follows.
const HEADER_BYTES: usize = 352;
/// How far a slice may lie from its place on a regular grid, as a share of the step between slices.
const TOLERANCE: f64 = 0.05;

/// The types that are integers: the sample, and how many a voxel has.
const TYPES: [(NiftiType, SampleType, u32); 8] = [
    (NiftiType::Uint8, SampleType::U8, 1),
    (NiftiType::Int8, SampleType::I8, 1),
    (NiftiType::Uint16, SampleType::U16, 1),
    (NiftiType::Int16, SampleType::I16, 1),
    (NiftiType::Uint32, SampleType::U32, 1),
    (NiftiType::Int32, SampleType::I32, 1),
    (NiftiType::Rgb24, SampleType::U8, 3),
    (NiftiType::Rgba32, SampleType::U8, 4),
];

pub fn has_signature(content: &Content) -> bool {
    let (mut start, mut reader) = ([0; MAGIC_AT + 4], content.reader());
    let read = match content.first(2).as_deref() {
        Ok(GZIP) => MultiGzDecoder::new(reader).read_exact(&mut start),
        Ok([0x5C, 1] | [0, 0]) => reader.read_exact(&mut start),
        _ => return false,
    };
    read.is_ok() && start.ends_with(MAGIC)
}

fn other_axes([x, y, z]: Vector) -> Vector {
    // Subtracting makes no negative zero.
    [0.0 - x, 0.0 - y, z]
}

fn length(vector: Vector) -> f64 {
    vector.iter().map(|part| part * part).sum::<f64>().sqrt()
}

pub fn open(mut content: Content) -> Result<Stack> {
    let mut stream = (*content.first(2)? == *GZIP).then(|| MultiGzDecoder::new(content.reader()));
    let header = match &mut stream {
        Some(stream) => NiftiHeader::from_reader(&bounded::inflate(stream, HEADER_BYTES as u64, content.size())?[..]),
        None => NiftiHeader::from_reader(content.reader()),
    };
    let header = header.map_err(damaged)?;
    let axes = header.dim().map_err(damaged)?;
    if axes.iter().skip(3).any(|&axis| axis > 1) {
        return Err(unsupported(format_args!("a series of volumes, of the shape {axes:?}: split it first")));
    }
    let kind = header.data_type().map_err(damaged)?;
    let (bytes, signed, channels) = match TYPES.into_iter().find(|entry| entry.0 == kind) {
        Some((_, sample, channels)) => (sample.size(), sample.is_signed(), channels),
        None if matches!(kind, NiftiType::Int64 | NiftiType::Uint64) => (8, kind == NiftiType::Int64, 1),
        None => return Err(not_integers(format!("{kind:?}").to_lowercase())),
    };
    let [width, height, slices] = [0, 1, 2].map(|axis| axes.get(axis).map_or(1, |&length| length.into()));
    let element = Element { bytes, signed, big_endian: header.endianness == Endianness::Big };
    let (mut start, shape) =
        ((header.vox_offset as u64).max(HEADER_BYTES as u64), Shape { width, height, slices, channels });
    if let Some(mut stream) = stream {
        let (_span, stated) = (tracing::info_span!("inflate").entered(), VolumeHeader::new(shape, SampleType::U8));
        stated.check_limits(content.size())?;
        let length = stated.samples() * bytes as u64;
        Limit::Memory.check(length)?;
        skip(&mut stream, start - HEADER_BYTES as u64)?;
        let voxels = bounded::inflate(&mut stream, length, content.size())?;
        // The checksum is at the end.
        skip(&mut stream, u64::MAX)?;
        (content, start) = (voxels.into(), 0);
    }
    let mut stack = Plain { content, start, element, shape, is_transposed: false }.stack()?;
    let rescale = Rescale { slope: header.scl_slope.into(), intercept: header.scl_inter.into() };
    if rescale.slope.is_normal() && rescale != Rescale::IDENTITY && channels == 1 {
        stack.header.rescale = vec![rescale; slices as usize];
    }
    stack.header.geometry = geometry(&header, slices);
    stack.header.check().map_err(damaged)?;
    Ok(stack)
}

/// Up to `count` bytes.
fn skip(stream: &mut impl Read, count: u64) -> Result<()> {
    let mut skipped = stream.take(count);
    while io::copy(&mut skipped.by_ref().take(STEP), &mut io::sink()).map_err(damaged)? > 0 {
        stop::check()?;
    }
    Ok(())
}

/// The steps along the three axes, and the origin, in the file's axes and unit.
fn affine(header: &NiftiHeader) -> Option<[Vector; 4]> {
    if header.sform_code > 0 {
        let rows = [header.srow_x, header.srow_y, header.srow_z];
        return Some(std::array::from_fn(|column| rows.map(|row| row[column].into())));
    }
    let [b, c, d] = [header.quatern_b, header.quatern_c, header.quatern_d].map(f64::from);
    let a = (1.0 - b * b - c * c - d * d).max(0.0).sqrt();
    let step = |axis: usize, direction: Vector| direction.map(|part| part * f64::from(header.pixdim[axis].abs()));
    let handedness = if header.pixdim[0] < 0.0 { -1.0 } else { 1.0 };
    (header.qform_code > 0).then_some([
        step(1, [a * a + b * b - c * c - d * d, 2.0 * (b * c + a * d), 2.0 * (b * d - a * c)]),
        step(2, [2.0 * (b * c - a * d), a * a + c * c - b * b - d * d, 2.0 * (c * d + a * b)]),
        step(3, [2.0 * (b * d + a * c), 2.0 * (c * d - a * b), a * a + d * d - b * b - c * c].map(|x| x * handedness)),
        [header.quatern_x, header.quatern_y, header.quatern_z].map(f64::from),
    ])
}

fn geometry(header: &NiftiHeader, slices: u32) -> Geometry {
    let unit = header.xyzt_to_space().unwrap_or(Unit::Unknown);
    let millimetres = match unit {
        Unit::Meter => 1e3,
        Unit::Micron => 1e-3,
        _ => 1.0,
    };
    let affine = affine(header).map(|columns| columns.map(|column| other_axes(column).map(|part| part * millimetres)));
    let Some([across, down, step, origin]) = affine.filter(|all| all[..3].iter().all(|&one| length(one).is_normal()))
    else {
        let spacing = [1, 2, 3].map(|axis| f64::from(header.pixdim[axis].abs()) * millimetres);
        let is_known = spacing.iter().all(|one| one.is_normal()) && (spacing != [1.0; 3] || unit != Unit::Unknown);
        return Geometry { spacing: is_known.then_some(spacing), ..Geometry::default() };
    };
    let position = |slice: u32| std::array::from_fn(|axis| origin[axis] + f64::from(slice) * step[axis]);
    Geometry {
        spacing: Some([across, down, step].map(length)),
        orientation: Some([across, down].map(|axis| axis.map(|part| part / length(axis)))),
        positions: (0..slices).map(position).collect(),
    }
}

/// The steps along the three axes, and the origin. A tilt is a shear; gaps and repeats are refused.
fn grid(geometry: &Geometry) -> Result<Option<[Vector; 4]>> {
    let (spacing, positions) = (geometry.spacing.unwrap_or([1.0; 3]), &geometry.positions[..]);
    let mut step = None;
    if let [first, .., last] = positions {
        let mean: Vector = std::array::from_fn(|axis| (last[axis] - first[axis]) / (positions.len() - 1) as f64);
        let miss = |(slice, at): (usize, &Vector)| {
            length(std::array::from_fn(|axis| first[axis] + slice as f64 * mean[axis] - at[axis]))
        };
        if !positions.iter().enumerate().all(|slice| miss(slice) < TOLERANCE * length(mean)) {
            return Err(Error::refused(
                "NIfTI cannot hold slices with gaps or repeated positions: write .jpvol or .tif, or choose some slices",
            ));
        }
        step = Some(mean);
    }
    Ok(geometry.orientation.map(|[a, b]| {
        let normal = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
        let [across, down, up] = [(a, 0), (b, 1), (normal, 2)].map(|(one, axis)| one.map(|part| part * spacing[axis]));
        [across, down, step.unwrap_or(up), positions.first().copied().unwrap_or_default()]
    }))
}

/// The library's writer takes only a path, and drops the rescale.
fn header_bytes(volume: &VolumeHeader) -> Result<[u8; HEADER_BYTES]> {
    let (Shape { width, height, slices, channels }, geometry) = (volume.shape, &volume.geometry);
    let kind = TYPES.into_iter().find(|entry| (entry.1, entry.2) == (volume.sample, channels));
    let kind = kind.filter(|_| channels == 1 || volume.shared_rescale() == Some(Rescale::IDENTITY));
    let (Some((kind, ..)), Ok(width), Ok(height), Ok(slices)) =
        (kind, width.try_into(), height.try_into(), slices.try_into())
    else {
        return Err(Error::refused("NIfTI holds grey or 8-bit RGB voxels, up to 32,767 a side: write .tif or .npy"));
    };
    let (kind, rescale) = volume.shared_rescale().map_or((NiftiType::Float32, Rescale::IDENTITY), |one| (kind, one));
    let grid = grid(geometry)?.map(|columns| columns.map(other_axes));
    let spacing = grid.map_or(geometry.spacing.unwrap_or([1.0; 3]), |[x, y, z, _]| [x, y, z].map(length));

    let mut header = [0; HEADER_BYTES];
    let mut put = |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
    let floats = |values: &[f64]| values.iter().flat_map(|&value| (value as f32).to_ne_bytes()).collect::<Vec<_>>();
    put(0, &348i32.to_ne_bytes());
    put(40, bytemuck::cast_slice::<i16, _>(&[3, width, height, slices, 1, 1, 1, 1]));
    put(70, bytemuck::cast_slice(&[kind as i16, 8 * kind.size_of() as i16]));
    put(76, &floats(&[1.0, spacing[0], spacing[1], spacing[2], 1.0, 1.0, 1.0, 1.0]));
    put(108, &floats(&[HEADER_BYTES as f64, rescale.slope, rescale.intercept]));
    put(123, &[if geometry.spacing.is_some() { Unit::Mm } else { Unit::Unknown } as u8]);
    if let Some(columns) = grid {
        // The sform, in the scanner's coordinates.
        put(254, &1i16.to_ne_bytes());
        put(280, &floats([0, 1, 2].map(|axis| columns.map(|column| column[axis])).as_flattened()));
    }
    put(MAGIC_AT, MAGIC);
    Ok(header)
}

impl VolumeHeader {
    /// Refuses what [`Volume::write_nifti`] would.
    pub fn check_nifti(&self) -> Result<()> {
        self.check().and_then(|()| header_bytes(self)).map(drop)
    }
}

impl Volume {
    /// Where the rescale differs from slice to slice, the file gets the rescaled values, as floats.
    pub fn write_nifti(&self, mut out: impl Write, gzip: bool) -> Result<()> {
        let header = self.check().and_then(|()| header_bytes(&self.header))?;
        let write = |out: &mut dyn Write| out.write_all(&header).and_then(|()| self.write_voxels(out));
        if gzip {
            let mut deflated = GzEncoder::new(&mut out, Compression::fast());
            write(&mut deflated)?;
            deflated.finish()?;
        } else {
            write(&mut out)?;
        }
        Ok(out.flush()?)
    }

    fn write_voxels(&self, out: &mut dyn Write) -> io::Result<()> {
        fn rescaled<T: Copy + Into<f64>>(samples: &[T], rescale: &[Rescale], out: &mut dyn Write) -> io::Result<()> {
            samples.chunks(samples.len() / rescale.len()).zip(rescale).try_for_each(
                |(slice, Rescale { slope, intercept })| {
                    let values: Vec<_> =
                        slice.iter().map(|&sample| (sample.into() * slope + intercept) as f32).collect();
                    out.write_all(bytemuck::cast_slice(&values))
                },
            )
        }
        let rescale = &self.header.rescale;
        match &self.samples {
            samples if self.header.shared_rescale().is_some() => out.write_all(samples.bytes()),
            Samples::U8(samples) => rescaled(samples, rescale, out),
            Samples::I8(samples) => rescaled(samples, rescale, out),
            Samples::U16(samples) => rescaled(samples, rescale, out),
            Samples::I16(samples) => rescaled(samples, rescale, out),
            Samples::U32(samples) => rescaled(samples, rescale, out),
            Samples::I32(samples) => rescaled(samples, rescale, out),
        }
    }
}
