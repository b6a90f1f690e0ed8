//! Turns a kernel into source text, with CubeCL as a compiler only: no device takes part.

use crate::encode::{self, Source, Step};
use crate::metrics::{self, Stage};
use crate::prelude::*;
use crate::{Dialect, Kernel, Target, blocks, classic, ht, jpeg, memory, pixels, probe, wavelet};
use cubecl::ir::{DeviceIdentity, HardwareProperties, MemoryDeviceProperties, features::Features};
use cubecl::{CompilationError, Compiler, WgpuCompilationOptions, profile::TimingMethod};
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};
use cubecl_cpp::target::Cuda;
use cubecl_wgpu::WgslCompiler;
use std::cell::Cell;
use std::sync::Arc;

pub struct Lowered {
    pub source: String,
    /// The dynamic shared memory that a CUDA launch must ask for.
    pub shared_bytes: usize,
    /// For each buffer.
    pub writable: Vec<bool>,
}

thread_local! {
    static DIALECT: Cell<Dialect> = const { Cell::new(Dialect::Wgsl) };
}

/// For the few primitives that CUDA has an instruction for. It is known while the kernel is lowered.
pub(crate) fn is_cuda() -> bool {
    DIALECT.get() == Dialect::Cuda
}

/// All threads of a team reach its shuffles, so they need not ask which of them are there.
const CUDA_PRELUDE: &str = "#define __activemask() 0xffffffffu\n";

pub fn lower(kernel: Kernel, dialect: Dialect) -> Result<Lowered, CompilationError> {
    DIALECT.set(dialect);
    let definition = define(kernel, kernel.threads(dialect));
    // CubeCL names the entry point after the function, with a hash of its variant.
    let entry = definition.settings.kernel_name.clone();
    let rename = |source: &str| source.replace(&entry, &kernel.name());
    let writable = |buffers: &[Visibility]| buffers.iter().map(|buffer| *buffer == Visibility::ReadWrite).collect();
    Ok(match dialect {
        Dialect::Cuda => {
            let mut options = CompilationOptions::default();
            options.supports_features.grid_constants = true;
            let code = CppCompiler::<Cuda>::default().compile(definition, &options)?;
            let source = format!("{CUDA_PRELUDE}{}", rename(&code.source));
            Lowered { source, shared_bytes: code.shared_memory_size, writable: writable(&code.buffers) }
        }
        Dialect::Wgsl => {
            let code = WgslCompiler.compile(definition, &WgpuCompilationOptions::default())?;
            Lowered { source: rename(&code.to_string()), shared_bytes: 0, writable: writable(&code.buffers) }
        }
    })
}

fn define(kernel: Kernel, threads: u32) -> KernelDefinition {
    let settings = KernelSettings::new(*CubeDim::new_1d(threads), ExecutionMode::Unchecked, AddressType::U32);
    // A buffer argument and a `u32` argument, as they are known before a launch.
    const B: BufferCompilationArg = BufferCompilationArg { inplace: None };
    const U: () = ();
    macro_rules! define {
        ($kernel:path, $($argument:expr),*) => {
            <$kernel>::new(settings, portable_device(), Arc::default(), $($argument),*).define()
        };
    }
    match kernel {
        Kernel::Probe => define!(probe::long_loop::LongLoop, B, U),
        Kernel::Fetch => define!(memory::fetch::Fetch, B, B, U),
        Kernel::Clear => define!(blocks::clear::Clear, B, B, U, U),
        Kernel::Vlc { broad } => define!(ht::vlc::decode_vlc::DecodeVlc, B, B, B, B, U, U, U, U, broad),
        Kernel::MagSgn { broad, narrow } => {
            define!(ht::magsgn::decode_magsgn::DecodeMagsgn, B, B, B, B, B, U, U, U, U, threads, broad, narrow)
        }
        Kernel::Refine => define!(ht::refine::refine::Refine, B, B, B, B, U, U),
        Kernel::Passes { broad } => define!(classic::passes::decode_passes::DecodePasses, B, B, B, B, U, U, U, broad),
        Kernel::Expand => define!(classic::expand::expand::Expand, B, B, B, B, U, U),
        Kernel::Model => define!(classic::encode::model::model::Model, B, B, B, U, U, U),
        Kernel::Rank => define!(classic::encode::rank::rank::Rank, B, U, U),
        Kernel::Mq => define!(classic::encode::mq::mq::Mq, B, B, U, U, U, U),
        Kernel::Wavelet(variant) if variant.target == Target::Plane => {
            define!(wavelet::to_plane::ToPlane, B, B, U, U, U, variant)
        }
        Kernel::Wavelet(variant) => define!(wavelet::to_pixels::ToPixels, B, B, B, U, U, U, variant),
        Kernel::Store => define!(pixels::store::store::Store, B, B, B, U, U),
        Kernel::Render => define!(pixels::render::render::Render, B, B, B, U, U),
        Kernel::AlongZ(direction) => define!(crate::slab::lifting::along_z::AlongZ, B, B, U, direction),
        Kernel::Paste => define!(pixels::paste::paste::Paste, B, B, B, U),
        Kernel::Metric(stage) => match stage {
            Stage::Errors => define!(metrics::samples::errors::Errors, B, B, B, U),
            Stage::Planes => define!(metrics::samples::planes::Planes, B, B, B, B, U),
            Stage::Colour => define!(metrics::colour::colour::Colour, B, B, B, U),
            Stage::Hvs => define!(metrics::hvs::hvs::Hvs, B, B, B, U),
            Stage::Shrink => define!(metrics::ssim::shrink::Shrink, B, B, B, U),
            Stage::Ssim => define!(metrics::ssim::ssim::Ssim, B, B, B, U),
            Stage::Vif(scale) => define!(metrics::vif::vif::Vif, B, B, B, B, U, scale),
            Stage::Adm { first } => define!(metrics::adm::adm::Adm, B, B, B, B, U, first),
            Stage::Quantise => define!(metrics::quantise::quantise::Quantise, B, B, B, U),
            Stage::Motion => define!(metrics::vif::motion::Motion, B, B, B, U),
        },
        Kernel::Jpeg(step) => match step {
            jpeg::Step::Follow => define!(jpeg::pieces::follow::Follow, B, B, B, U, U, U),
            jpeg::Step::Locate => define!(jpeg::pieces::locate::Locate, B, B, B, B, U, U),
            jpeg::Step::Predict => define!(jpeg::predict::predict::Predict, B, B, U, U),
            jpeg::Step::Pixels { mixed } => define!(jpeg::pixels::to_pixels::ToPixels, B, B, B, B, U, U, mixed),
            jpeg::Step::Level { exact, mixed } => {
                define!(jpeg::level::first_level::FirstLevel, B, B, B, B, U, U, exact, mixed)
            }
        },
        Kernel::Encode(step) => match step {
            Step::Survey => define!(encode::levels::survey::Survey, B, B, B, U, U),
            Step::Convert { reversible } => define!(encode::levels::convert::Convert, B, B, B, B, U, U, U, reversible),
            Step::Level { reversible, source: Source::Plane } => {
                define!(encode::levels::from_plane::FromPlane, B, B, B, U, U, U, reversible)
            }
            Step::Level { reversible, source: Source::Rgb } => {
                define!(encode::levels::from_rgb::FromRgb, B, B, B, B, U, U, U, reversible)
            }
            Step::Level { reversible, source: Source::Samples } => {
                define!(encode::levels::from_samples::FromSamples, B, B, B, B, B, U, U, U, reversible)
            }
            Step::Cleanup { roomy } => define!(encode::ht::cleanup::code_cleanup::CodeCleanup, B, B, B, U, U, U, roomy),
            Step::Suffix => define!(encode::ht::suffix::code_suffix::CodeSuffix, B, B, U, U),
            Step::Refinement => define!(encode::ht::refinement::code_refinement::CodeRefinement, B, B, B, U, U),
            Step::Place => define!(encode::compact::place::Place, B, B, B, U, U),
            Step::Gather => define!(encode::compact::gather::Gather, B, B, B, B, U, U, U, U),
        },
    }
}

/// What every adapter has.
fn portable_device() -> Arc<DeviceProperties> {
    let hardware = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: 4,
        plane_size_max: 128,
        max_bindings: 8,
        max_shared_memory_size: 32 << 10,
        max_cube_count: (65535, 65535, 65535),
        max_units_per_cube: 256,
        max_cube_dim: (256, 256, 64),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
        max_vector_size: 4,
        cube_mma_reserved_shared_memory: 0,
    };
    let memory = MemoryDeviceProperties::new(u64::MAX, 256);
    let identity = DeviceIdentity { name: String::new(), fingerprint: String::new(), physical: None };
    Arc::new(DeviceProperties::new(Features::default(), memory, hardware, TimingMethod::Device, identity))
}
