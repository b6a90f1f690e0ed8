//! NVIDIA's Python wheel puts NVRTC where the dynamic loader does not look.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders of Python's packages. They are searched for NVRTC when a CUDA device is opened.
pub fn find_nvrtc_among(folders: Vec<PathBuf>) {
    _ = FOLDERS.set(folders);
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Loads it from there, if it is installed, so that it is found by its name afterwards.
pub fn preload() {
    let wheels = FOLDERS.get().into_iter().flatten().flat_map(|folder| entries(&folder.join("nvidia")));
    for file in wheels.flat_map(|wheel| entries(&wheel.join("lib"))) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("libnvrtc.so.") || name.starts_with("libnvrtc-builtins.so.") {
            // SAFETY: NVRTC's initialisers are sound to run.
            std::mem::forget(unsafe { libloading::Library::new(&file) });
        }
    }
}
