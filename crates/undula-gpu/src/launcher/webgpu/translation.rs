//! wgpu has naga translate a kernel for Metal or DX12 when it is first launched. This test does that on any machine.

use super::SOURCES;
use naga::back::{hlsl, msl};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ResourceBinding};
use rayon::prelude::*;
use undula_kernels::Kernel;

/// What Apple's GPUs and DX12 give a workgroup.
const MOST_SHARED_BYTES: u32 = 32 << 10;

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

/// With the bindings and the checks that `Wgpu::compile` asks for.
fn to_metal(module: &Module, info: &ModuleInfo, writable: &[bool]) -> Result {
    let resources = writable.iter().chain([&false]).zip(0u8..).map(|(&mutable, slot)| {
        let target = msl::BindTarget { buffer: Some(slot), mutable, ..Default::default() };
        (ResourceBinding { group: 0, binding: slot.into() }, target)
    });
    let sizes_buffer = Some(writable.len() as u8 + 1);
    let resources = msl::EntryPointResources { resources: resources.collect(), sizes_buffer, immediates_buffer: None };
    let restrict = BoundsCheckPolicy::Restrict;
    let options = msl::Options {
        // That of macOS 11, the first on Apple's processors.
        lang_version: (2, 3),
        per_entry_point_map: [(module.entry_points[0].name.clone(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: BoundsCheckPolicies { index: restrict, buffer: restrict, ..Default::default() },
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let (_, mut written) = msl::write_string(module, info, &options, &Default::default())?;
    Ok(written.entry_point_names.remove(0).map(drop)?)
}

/// For shader model 5.1, the oldest that wgpu uses.
fn to_hlsl(module: &Module, info: &ModuleInfo) -> Result {
    let options =
        hlsl::Options { zero_initialize_workgroup_memory: false, force_loop_bounding: false, ..Default::default() };
    let mut written = hlsl::Writer::new(String::new(), &options, &Default::default()).write(module, info, None)?;
    Ok(written.entry_point_names.remove(0).map(drop)?)
}

fn translate(source: &super::Source) -> Result {
    let module = naga::front::wgsl::parse_str(source.text)?;
    // The device is opened with no optional feature.
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module)?;
    let shared = module.global_variables.iter().filter(|(_, variable)| variable.space == AddressSpace::WorkGroup);
    let size = |ty| module.types[ty].inner.size(module.to_ctx()).next_multiple_of(16);
    let bytes: u32 = shared.map(|(_, variable)| size(variable.ty)).sum();
    if bytes > MOST_SHARED_BYTES {
        return Err(format!("a workgroup shares {bytes} bytes").into());
    }
    to_metal(&module, &info, source.writable)?;
    to_hlsl(&module, &info)
}

#[test]
fn every_kernel_translates_to_metal_and_hlsl() {
    let kernels = Kernel::all();
    assert_eq!(kernels.len(), SOURCES.len());
    let failure = |(kernel, source): (Kernel, _)| Some(format!("{}: {:?}", kernel.name(), translate(source).err()?));
    let failures: Vec<_> = kernels.into_par_iter().zip(SOURCES).filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
