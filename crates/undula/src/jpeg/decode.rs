//! From JPEGs to pixels.

use crate::{Decoder, Region, SampleType, Samples};
use undula_format::{Error, Rect, Result, Span, stop};
use undula_jpeg::{Colours, Jpeg, Rows};

fn area(jpeg: &Jpeg, Region { x, y, width, height }: Region) -> Result<Rect> {
    let span = |start: u32, length: u32, all: u32| {
        Some(Span::new(start, start.checked_add(length).filter(|&end| length > 0 && end <= all)?))
    };
    let both = span(x, width, jpeg.frame.width).zip(span(y, height, jpeg.frame.height));
    both.map(|(x, y)| Rect { x, y }).ok_or_else(|| Error::refused("the region is empty or not inside the JPEG"))
}

fn blank(jpeg: &Jpeg, area: Rect) -> Result<Samples> {
    let sample = if jpeg.frame.precision > 8 { SampleType::U16 } else { SampleType::U8 };
    Samples::zeroed(sample, area.area() as usize * jpeg.frame.components.len())
}

impl Decoder {
    /// Decodes a region of each JPEG to libjpeg-turbo's interleaved pixels. Each has its own result, and fails alone.
    /// [`Device::Auto`](crate::Device::Auto) takes the CPU, which may not notice damage below the region.
    pub fn decode_jpegs(&self, jpegs: &[(&Jpeg, Region)]) -> Vec<Result<Samples>> {
        #[cfg(feature = "gpu")]
        if self.device.is_gpu() {
            return self.download_jpegs(jpegs);
        }
        let _span = tracing::info_span!("JPEG, on the CPU").entered();
        self.map(jpegs, |&(jpeg, region)| self.jpeg_on_cpu(jpeg, area(jpeg, region)?))
    }

    fn jpeg_on_cpu(&self, jpeg: &Jpeg, area: Rect) -> Result<Samples> {
        let (level, width, channels) = (self.level(), area.width() as usize, jpeg.frame.components.len());
        let mut rows = Rows::new(level, &jpeg.frame, jpeg.blocks(level, 1)?, Colours::Converted, 0..channels, area.x);
        let (pitch, shift) = (width.next_multiple_of(16), 1 << (jpeg.frame.precision - 1));
        let (mut samples, mut buffer) = (blank(jpeg, area)?, vec![0i16; pitch * channels]);
        let mut lines: Vec<_> = buffer.chunks_mut(pitch).collect();
        for (row, y) in area.y.range().enumerate() {
            stop::check()?;
            rows.read(y, &mut lines)?;
            let place = row * width * channels..(row + 1) * width * channels;
            match &mut samples {
                Samples::U8(all) => interleave(&lines, &mut all[place], |sample| (sample + shift) as u8),
                Samples::U16(all) => interleave(&lines, &mut all[place], |sample| (sample + shift) as u16),
                _ => unreachable!("it is one of those"),
            }
        }
        Ok(samples)
    }
}

#[cfg(feature = "gpu")]
impl Decoder {
    /// [`Self::decode_jpegs`] into the memory of the GPU, where the results share an allocation.
    pub fn decode_jpegs_on_gpu(&self, jpegs: &[(&Jpeg, Region)]) -> Vec<Result<crate::GpuBuffer>> {
        crate::and_then_batch(jpegs.iter().map(|&(jpeg, region)| Ok((jpeg, area(jpeg, region)?))), |jpegs| {
            match self.gpu().inspect(crate::gpu::announce) {
                Ok(gpu) => crate::Threads::run(self.threads, |threads| gpu.decode_jpegs(&jpegs, threads.0)),
                Err(error) => vec![Err(error); jpegs.len()],
            }
        })
    }

    fn download_jpegs(&self, jpegs: &[(&Jpeg, Region)]) -> Vec<Result<Samples>> {
        let decoded = self.decode_jpegs_on_gpu(jpegs).into_iter().zip(jpegs);
        let pairs = decoded.map(|(buffer, &(jpeg, region))| Ok((buffer?, blank(jpeg, area(jpeg, region)?)?)));
        crate::and_then_batch(pairs, |mut pairs| {
            let mut all: Vec<_> = pairs.iter_mut().map(|(buffer, samples)| (&*buffer, samples.bytes_mut())).collect();
            let copied = self
                .gpu()
                .and_then(|gpu| crate::Threads::run(self.threads, |threads| gpu.download_all(&mut all, threads.0)));
            pairs.into_iter().map(|(_, samples)| copied.clone().map(|()| samples)).collect()
        })
    }
}

#[inline(always)]
fn interleave<T>(lines: &[&mut [i16]], out: &mut [T], convert: impl Fn(i16) -> T) {
    if let [red, green, blue] = lines {
        for (pixel, ((&red, &green), &blue)) in
            out.as_chunks_mut().0.iter_mut().zip(red.iter().zip(&**green).zip(&**blue))
        {
            *pixel = [convert(red), convert(green), convert(blue)];
        }
        return;
    }
    for (channel, line) in lines.iter().enumerate() {
        out[channel..].iter_mut().step_by(lines.len()).zip(&**line).for_each(|(out, &sample)| *out = convert(sample));
    }
}
