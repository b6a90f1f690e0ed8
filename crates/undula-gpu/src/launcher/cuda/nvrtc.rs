//! Compiles CUDA C++ with NVRTC, which is loaded at run time, and keeps the results on disk.

use crate::launcher::device_error;
use cudarc::nvrtc::{result, sys};
use std::ffi::{CStr, CString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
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
    let path = cache_folder().map(|folder| folder.join(format!("{:016x}", hash((source, architecture, major, minor)))));
    if let Some(code) = path.as_deref().and_then(read_cached) {
        return Ok(code);
    }
    let code = run_nvrtc(source, architecture).map_err(|log| {
        let log = log.lines().next().unwrap_or_default();
        device_error(format_args!("NVRTC {major}.{minor} cannot compile for this GPU (sm_{architecture}): {log}"))
    })?;
    if let Some(Err(error)) = path.map(|path| write_cached(&path, &code)) {
        tracing::debug!("a compiled kernel was not cached: {error}");
    }
    Ok(code)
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

fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("UNDULA_CACHE").map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("undula"))).map(|folder| folder.join("cuda"))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A file ends with the hash of its code, because the driver would trust a damaged one.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let file = std::fs::read(path).ok()?;
    let (code, check) = file.split_last_chunk()?;
    (hash(code) == u64::from_le_bytes(*check)).then(|| code.to_vec())
}

fn write_cached(path: &Path, code: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("it was joined to one");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[code, &hash(code).to_le_bytes()].concat())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_cache_file_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cuda/kernel");
        write_cached(&path, b"some machine code").unwrap();
        assert_eq!(read_cached(&path).unwrap(), b"some machine code");
        let whole = std::fs::read(&path).unwrap();
        for length in 0..whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            assert_eq!(read_cached(&path), None);
        }
    }
}
