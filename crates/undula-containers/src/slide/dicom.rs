//! Slides in DICOM (PS3.3 A.32.8): each level is an instance, or a concatenation of several, whose frames are tiles.

use super::tile::{Coding, Tile, codec_name};
use super::{Associated, Format, Level, SlideInfo, damaged, not_a_slide, unsupported};
use crate::dicom::{Codec, DataSet, DicomFile, Photometric, Tag, decode_frames, is_dicom, tags};
use crate::errors::within;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use undula::format::stop;
use undula::jpeg::{Colour, Context};
use undula::{Decoder, Error, Limit, Result, Source, Warning};

pub struct DicomSlide<'a> {
    files: Vec<DicomFile<'a>>,
    levels: Vec<Tiles>,
}

/// For each tile of a level that is not missing: its file and its frame.
type Tiles = BTreeMap<u64, (usize, u32)>;

/// Those that lie in the folder itself, by name.
fn files_in(folder: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.file_name().is_some_and(|name| name != "DICOMDIR") && is_dicom(path)))
}

fn matrix(file: &DicomFile) -> Option<[u32; 2]> {
    let side = |tag| file.data.integer(tag)?.try_into().ok();
    Some([side(tags::TOTAL_PIXEL_MATRIX_COLUMNS)?, side(tags::TOTAL_PIXEL_MATRIX_ROWS)?])
}

pub fn is_slide(source: Source) -> bool {
    let is_one = |source: Source| is_dicom(source) && DicomFile::open(source).is_ok_and(|file| matrix(&file).is_some());
    match source {
        Source::Path(folder) if folder.is_dir() => {
            files_in(folder).is_ok_and(|mut files| files.next().is_some_and(|first| is_one(Source::Path(&first))))
        }
        _ => is_one(source),
    }
}

/// The first item of a sequence in the first item of a sequence, and so on.
fn nested<'d>(data: &'d DataSet, path: &[Tag]) -> Option<&'d DataSet> {
    path.iter().try_fold(data, |data, &tag| data.items(tag).first())
}

/// `None` for a level.
fn name(file: &DicomFile) -> Option<&'static str> {
    match file.data.texts(tags::IMAGE_TYPE).get(2).map(String::as_str) {
        Some("LABEL") => Some("label"),
        Some("OVERVIEW") => Some("macro"),
        Some("THUMBNAIL") => Some("thumbnail"),
        Some("LOCALIZER") => Some("other"),
        _ => None,
    }
}

fn open_files(source: Source<'_>) -> Result<Vec<DicomFile<'_>>> {
    let files = match source {
        Source::Path(folder) if folder.is_dir() => {
            let open = |path: PathBuf| {
                stop::check().and_then(|()| DicomFile::open_path(&path).map_err(|error| within(path.display(), error)))
            };
            files_in(folder)?.map(open).collect::<Result<_>>()?
        }
        _ => vec![DicomFile::open(source)?],
    };
    let files: Vec<_> = files.into_iter().filter(|file| matrix(file).is_some()).collect();
    let series: BTreeSet<_> = files.iter().filter_map(|file| file.data.text(tags::SERIES_INSTANCE_UID)).collect();
    if series.len() > 1 {
        let names = Vec::from_iter(series).join(", ").escape_debug().to_string();
        return Err(Error::refused(format_args!("the folder holds several slides, of the series {names}")));
    }
    Ok(files)
}

pub fn open(source: Source<'_>) -> Result<(SlideInfo, DicomSlide<'_>)> {
    let mut files = open_files(source)?;
    let file_size = files.iter().map(|file| file.size).sum();
    // A label alone is read as a slide of one level.
    let has_levels = files.iter().any(|file| name(file).is_none());
    let others = files.extract_if(.., |file| has_levels && name(file).is_some());
    let associated = others.filter_map(|file| Some((name(&file)?, matrix(&file)?)));
    let associated = associated.map(|(name, [width, height])| Associated { name, width, height }).collect();
    files.sort_by_key(|file| std::cmp::Reverse(matrix(file)));
    let first = files.first().ok_or_else(|| not_a_slide("no DICOM file has a total pixel matrix"))?;
    let (attributes, [width, height]) = (first.image()?, matrix(first).unwrap_or_default());
    let measures = nested(&first.data, &[tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, tags::PIXEL_MEASURES_SEQUENCE]);
    let spacing = measures.and_then(|measures| <[f64; 2]>::try_from(measures.numbers(tags::PIXEL_SPACING)).ok());
    let optics = nested(&first.data, &[tags::OPTICAL_PATH_SEQUENCE]);
    let mut info = SlideInfo {
        format: Format::Dicom,
        file_size,
        width,
        height,
        channels: attributes.samples,
        bits: attributes.bits_allocated,
        premultiplied: false,
        levels: Vec::new(),
        associated,
        microns_per_pixel: spacing.filter(|both| both.iter().all(|&mm| mm > 0.0)).map(|[y, x]| [x * 1e3, y * 1e3]),
        magnification: optics.and_then(|optics| optics.number(tags::OBJECTIVE_LENS_POWER)),
        description: first.data.text(tags::SERIES_DESCRIPTION),
        icc_profile: optics.and_then(|optics| optics.bytes(tags::ICC_PROFILE)).map(Into::into),
    };
    let (mut levels, numbers) = (Vec::new(), Vec::from_iter(0..files.len()));
    for parts in numbers.chunk_by(|&a, &b| matrix(&files[a]) == matrix(&files[b])) {
        Limit::Nesting.check(levels.len() as u64 + 1)?;
        let (level, tiles) = index_level(&info, &files, parts)?;
        info.levels.push(level);
        levels.push(tiles);
    }
    let slide = DicomSlide { files, levels };
    for (level, tiles) in info.levels.iter_mut().zip(&slide.levels) {
        let Some(&(file, frame)) = tiles.values().next() else { continue };
        level.codec = slide.files[file].frame(frame).map_or("unknown", |frame| match frame.codec {
            Codec::Native => "uncompressed",
            Codec::Rle => "RLE",
            Codec::Jpeg => "JPEG",
            Codec::LosslessJpeg => "lossless JPEG",
            Codec::JpegLs => "JPEG-LS",
            Codec::Jpeg2000 => codec_name(Ok(Tile::new(frame.bytes, Coding::Jpeg2000 { is_ycc: false }))),
        });
    }
    Ok((info, slide))
}

/// `parts` are the files of one size.
fn index_level(info: &SlideInfo, files: &[DicomFile], parts: &[usize]) -> Result<(Level, Tiles)> {
    let (first, several) =
        (files[parts[0]].image()?, || unsupported("a slide with several focal planes or optical paths"));
    let size = matrix(&files[parts[0]]).unwrap_or_default();
    let mut level = Level::new(size, [first.columns, first.rows], [info.width, info.height])?;
    let (mut tiles, mut is_full) = (Tiles::new(), false);
    check_concatenation(parts.iter().map(|&part| &files[part]))?;
    for &part in parts {
        stop::check()?;
        let (data, own) = (&files[part].data, files[part].image()?);
        if ([own.columns, own.rows], own.samples, own.bits_allocated) != (level.tile_size, info.channels, info.bits) {
            return Err(unsupported(
                "a slide whose files differ in their channels, their depth or the tiles of a level",
            ));
        }
        if own.depth.signed
            || own.bits_allocated < 8
            || matches!(own.photometric, Photometric::Palette | Photometric::Monochrome1)
        {
            return Err(unsupported("a slide of signed, binary, inverted or indexed samples"));
        }
        let groups = data.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE);
        let before = data.integer(tags::CONCATENATION_FRAME_OFFSET_NUMBER).unwrap_or(0).unsigned_abs();
        is_full = data.text(tags::DIMENSION_ORGANIZATION_TYPE).is_some_and(|kind| kind == "TILED_FULL")
            || level.tile_count() == 1;
        for frame in 0..own.frames {
            let index = if is_full { before + u64::from(frame) } else { position(&level, groups.get(frame as usize))? };
            if index >= level.tile_count() || tiles.insert(index, (part, frame)).is_some() {
                return Err(several());
            }
        }
    }
    level.missing_tiles -= tiles.len() as u64;
    if is_full && level.missing_tiles > 0 {
        let ([width, height], lacking) = (size, level.missing_tiles);
        return Err(damaged(format_args!(
            "the level of {width} × {height} is fully tiled, but lacks {lacking} frames"
        )));
    }
    Ok((level, tiles))
}

/// The frames of a part that is lost would pass for the missing tiles of a sparse level (PS3.3 C.7.6.16.2.2.4).
fn check_concatenation<'f>(files: impl Iterator<Item = &'f DicomFile<'f>>) -> Result<()> {
    let mut concatenations = BTreeMap::<_, Vec<_>>::new();
    for DicomFile { data, .. } in files {
        let Some(uid) = data.text(tags::CONCATENATION_UID) else { continue };
        let [number, total] =
            [tags::IN_CONCATENATION_NUMBER, tags::IN_CONCATENATION_TOTAL_NUMBER].map(|tag| data.integer(tag));
        concatenations.entry(uid).or_default().push(number.max(total).unwrap_or(0));
    }
    // The total need not be stated, but is never 1.
    match concatenations.values().find(|parts| (parts.len() as i64) < parts.iter().copied().fold(2, i64::max)) {
        Some(parts) => Err(damaged(format_args!(
            "a level is a concatenation, of whose files only {} are here: name the folder that has them all",
            parts.len()
        ))),
        None => Ok(()),
    }
}

/// The tile of a frame, by its functional groups.
fn position(level: &Level, groups: Option<&DataSet>) -> Result<u64> {
    let place = groups.and_then(|groups| nested(groups, &[tags::PLANE_POSITION_SLIDE_SEQUENCE]));
    let along = |axis: usize, tag| {
        let at = place
            .and_then(|place| place.integer(tag))
            .ok_or_else(|| damaged("a frame has no position"))?
            .saturating_sub(1);
        let (side, all) = (i64::from(level.tile_size[axis]), i64::from(level.size()[axis]));
        match (0..all).contains(&at) && at % side == 0 {
            true => Ok((at / side) as u64),
            false => Err(unsupported("a slide whose frames do not lie on one grid")),
        }
    };
    let column = along(0, tags::COLUMN_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX)?;
    Ok(along(1, tags::ROW_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX)? * u64::from(level.tiles()[0]) + column)
}

impl DicomSlide<'_> {
    pub fn stored_tiles(&self, level: usize) -> Vec<u64> {
        self.levels[level].keys().copied().collect()
    }

    pub fn has_tile(&self, level: usize, index: u64) -> bool {
        self.levels[level].contains_key(&index)
    }

    pub fn tile(&self, level: usize, index: u64, is_for_gpu: bool) -> Result<Tile<'_>> {
        let (file, number) = self.levels[level][&index];
        let frame = self.files[file].frame(number)?;
        let (is_ycc, as_warning) = (frame.colour == Photometric::YbrFull, |text| Warning::new(0, text));
        let warnings = frame.warnings.iter().map(as_warning).collect();
        // The codestream governs. Where its samples are not the slide's, they are widened or lose their sign on the host.
        let is_plain = !frame.depth.signed && frame.depth.bits.next_multiple_of(8) == frame.attributes.bits_allocated;
        let (coding, bytes) = match frame.codec {
            Codec::Jpeg2000 if is_plain => (Coding::Jpeg2000 { is_ycc }, frame.bytes),
            Codec::Jpeg if is_plain => {
                let unconverted = if frame.attributes.samples == 3 { Colour::Rgb } else { Colour::Grey };
                let colour = Some(if is_ycc { Colour::YCbCr } else { unconverted });
                (Coding::Jpeg(Context { tables: None, colour }), frame.bytes)
            }
            Codec::Rle | Codec::LosslessJpeg | Codec::JpegLs if is_for_gpu => {
                return Err(unsupported(
                    "RLE, JPEG-LS and lossless JPEG on a GPU: use the CPU, or transcode the slide",
                ));
            }
            Codec::Jpeg2000 | Codec::Jpeg if is_for_gpu => {
                return Err(unsupported("frames of another sign or depth than their file's on a GPU: use the CPU"));
            }
            _ => {
                let cells =
                    decode_frames(&Decoder::default().threads(1), &[&frame], false).remove(0)?.into_picture()?;
                (Coding::Samples, cells.samples.bytes().to_vec().into())
            }
        };
        Ok(Tile { bytes, coding, warnings })
    }
}
