//! Compiles CUDA C++ with NVRTC, which is loaded at run time.

use super::cache;
use crate::launcher::device_error;
use cudarc::nvrtc::{result, sys};
use std::ffi::{CStr, CString};
use undula_format::Result;

pub fn require() -> Result<()> {
    // SAFETY: this loads NVRTC's library, whose initialisers are sound to run.
    unsafe { sys::is_culib_present() }.then_some(()).ok_or_else(|| {
        device_error(
            "CUDA needs NVRTC 12 or 13 (libnvrtc; on Windows, 13) on the library path: install the CUDA toolkit or \
             the Python package nvidia-cuda-nvrtc, or use the device wgpu",
        )
    })
}

/// The cubin of `source`. [`require`] must have succeeded.
pub fn compile(source: &str, architecture: i32) -> Result<Vec<u8>> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: it writes two integers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
    cache::get(cache::folder().as_deref(), (source, architecture, major, minor), || {
        run_nvrtc(source, architecture).map_err(|log| {
            let log = log.lines().next().unwrap_or_default();
            device_error(format_args!("NVRTC {major}.{minor} cannot compile for this GPU (sm_{architecture}): {log}"))
        })
    })
}

fn run_nvrtc(source: &str, architecture: i32) -> Result<Vec<u8>, String> {
    let source = CString::new(source).expect("a source has no zero byte");
    let options = [format!("--gpu-architecture=sm_{architecture}"), "--std=c++17".into()];
    let program = result::create_program(&source, None).map_err(|error| error.to_string())?;
    // SAFETY: the program lives until it is destroyed here, and the code gets the size that NVRTC asks for.
    unsafe {
        let code = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut code = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result().map(|()| code)
        });
        let code = code.map_err(|error| match result::get_program_log(program) {
            Ok(log) if log.len() > 1 => CStr::from_ptr(log.as_ptr()).to_string_lossy().into_owned(),
            _ => error.to_string(),
        });
        _ = result::destroy_program(program);
        code
    }
}
