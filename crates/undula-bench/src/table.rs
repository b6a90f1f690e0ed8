//! Times the rows of a table, and prints them.

use crate::Settings;
use anyhow::Result;
use undula::Profile;

pub struct Table<'a> {
    settings: &'a Settings,
    profile: Option<Profile>,
}

impl<'a> Table<'a> {
    /// `way` says where the pixels come from or go to.
    pub fn start(settings: &'a Settings, way: &str, profile: bool) -> Result<Self> {
        let threads = if settings.threads > 0 { settings.threads } else { std::thread::available_parallelism()?.get() };
        println!("{}, {threads} threads, {}; warm medians, {way}", settings.device, settings.level().name());
        #[cfg(feature = "gpu")]
        // wgpu may write straight to the device's memory, so it has no upload to time.
        if matches!(settings.device, undula::Device::Cuda(_)) {
            const BYTES: usize = 128 << 20;
            let gpu = settings.decoder(settings.device)?.gpu()?;
            let upload = gpu.bare_upload(BYTES)?;
            let rate = BYTES as f64 / settings.time(|| Ok(upload.run()?))? / 1e9;
            println!("{}; a bare pinned upload runs at {rate:.1} GB/s", gpu.adapter().name);
        }
        println!("{:<28}{:<22}batch  bits/sample   batch ms  Gsamples/s  one image ms", "folder", "coder");
        Ok(Self { settings, profile: profile.then(Profile::start).transpose()? })
    }

    /// `work` takes the first so many items of a batch of `count`, whose seconds are returned.
    pub fn row<T>(
        &self,
        [name, coder]: [&str; 2],
        count: usize,
        samples: f64,
        bytes: f64,
        mut work: impl FnMut(usize) -> Result<T>,
    ) -> Result<f64> {
        let (batch, one) = (self.settings.time(|| work(count))?, self.settings.time(|| work(1))?);
        let (bits, rate) = (8.0 * bytes / samples, samples / batch / 1e9);
        println!("{name:<28}{coder:<22}{count:>5}{bits:>13.2}{:>11.3}{rate:>12.3}{:>14.3}", batch * 1e3, one * 1e3);
        if let Some(profile) = &self.profile {
            profile.report();
            println!("{}", work(count).map(|_| profile.report())?);
        }
        Ok(batch)
    }
}
