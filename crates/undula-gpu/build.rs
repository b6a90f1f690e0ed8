//! Lowers every kernel to CUDA C++ and WGSL, and lists the sources in the order of `Kernel::all`.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, thread};
use undula_kernels::{Dialect, Kernel, Lowered, lower};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    thread::scope(|scope| {
        for (dialect, extension) in [(Dialect::Cuda, "cu"), (Dialect::Wgsl, "wgsl")] {
            let out = &out;
            let lower_all = move || {
                let mut list = String::new();
                // Clippy runs no kernel, and lowering them takes minutes.
                for kernel in if cfg!(clippy) { Vec::new() } else { Kernel::all() } {
                    let name = kernel.name();
                    let Lowered { source, shared_bytes, writable } =
                        lower(kernel, dialect).unwrap_or_else(|error| panic!("{name} as {dialect:?}: {error}"));
                    let path = out.join(name).with_extension(extension);
                    fs::write(&path, source).expect("OUT_DIR is writable");
                    let fields = format!("text: include_str!({path:?}), shared_bytes: {shared_bytes}");
                    writeln!(list, "Source {{ {fields}, writable: &{writable:?} }},").expect("it is a String");
                }
                fs::write(out.join(format!("{extension}.rs")), format!("&[\n{list}]")).expect("OUT_DIR is writable");
            };
            // The compiler recurses along chains of values.
            thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, lower_all).expect("a thread starts");
        }
    });
}
