//! The break-even between the CPU and a GPU, which `auto` goes by. All results go to host memory.

use crate::workload::{Folder, Workload};
use crate::{Settings, median};
use anyhow::{Result, ensure};
use std::process::Command;
use std::time::Instant;
use undula::Device;

pub fn run(folder: &Folder, settings: &Settings) -> Result<()> {
    let mut workload = Workload::read(folder)?;
    let most = workload.files.len();
    let counts: Vec<usize> =
        (0..).map(|power| 1 << (2 * power)).take_while(|&count| count < most).chain([most]).collect();
    let devices = [Device::Cpu, settings.device, Device::Auto];
    let (name, bytes_a_sample) = (workload.name.clone(), workload.bytes(most) / workload.samples(most));
    println!("{name}: {} coder, {bytes_a_sample:.3} bytes a sample; times in ms", workload.info.coder);
    let heading = format!("{:>10}{:>10}{:>10}  auto/best", devices[0], devices[1], devices[2]);
    println!("batch   warm{heading}   cold{heading}");
    let mut rows = Vec::new();
    for &count in &counts {
        let mut warm = [0.0; 3];
        for (warm, &device) in warm.iter_mut().zip(&devices) {
            let decoder = settings.decoder(device)?;
            *warm = settings.time(|| workload.decode_to_host(decoder, count))?;
        }
        let cold = cold_medians(folder, count, devices, settings)?;
        let cells = |[cpu, gpu, auto]: [f64; 3]| {
            format!("{:>17.2}{:>10.2}{:>10.2}{:>11.2}", cpu * 1e3, gpu * 1e3, auto * 1e3, auto / cpu.min(gpu))
        };
        println!("{count:>5}{}{}", cells(warm), cells(cold));
        rows.push((workload.samples(count), warm, cold));
    }
    if let [(few, first, cold), .., (many, last, _)] = rows[..] {
        for index in 0..2 {
            let each = (last[index] - first[index]) / (many - few);
            let (start, call) = ((cold[index] - first[index]) * 1e3, (first[index] - each * few) * 1e3);
            println!("{}: start {start:.1} ms, call {call:.3} ms, {:.4} ns a sample", devices[index], each * 1e9);
        }
    }
    Ok(())
}

/// New processes vary much, so the devices take turns, and a quick one gets more of them.
fn cold_medians(folder: &Folder, count: usize, devices: [Device; 3], settings: &Settings) -> Result<[f64; 3]> {
    let (mut runs, mut spent) = ([const { Vec::new() }; 3], [0.0; 3]);
    loop {
        let unfinished: Vec<_> =
            (0..3).filter(|&index| runs[index].len() < 3 || spent[index] < settings.seconds).collect();
        if unfinished.is_empty() {
            return Ok(runs.map(median));
        }
        for index in unfinished {
            let start = Instant::now();
            runs[index].push(in_new_process(folder, count, devices[index], settings)?);
            spent[index] += start.elapsed().as_secs_f64();
        }
    }
}

fn in_new_process(folder: &Folder, count: usize, device: Device, settings: &Settings) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["cold", &format!("{}={count}", folder.path.display()), "--device", &device.to_string()]);
    let output =
        command.args(["--threads", &settings.threads.to_string(), "--simd", settings.level().name()]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

pub fn cold(folder: &Folder, settings: &Settings) -> Result<()> {
    let mut workload = Workload::read(folder)?;
    let (count, start) = (workload.files.len(), Instant::now());
    workload.decode_to_host(settings.decoder(settings.device)?, count)?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
