//! Keeps compiled kernels on disk. Whatever is wrong with the folder or its files only costs another compilation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use undula_format::Result;

/// No kernel comes near it.
const MOST_BYTES: u64 = 64 << 20;

pub fn folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("UNDULA_CACHE").filter(|name| !name.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("undula"))).map(|folder| folder.join("cuda"))
}

/// The code that `compile` gives, which depends on `key` alone.
pub fn get(folder: Option<&Path>, key: impl Hash, compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let (Some(folder), key) = (folder, hash(key)) else { return compile() };
    let path = folder.join(format!("{key:016x}"));
    if let Some(code) = read(&path, key) {
        return Ok(code);
    }
    let code = compile()?;
    if let Err(error) = write(folder, &path, &[&code[..], &seal(key, &code)].concat()) {
        tracing::debug!("a compiled kernel was not cached: {error}");
    }
    Ok(code)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// It ends each file, because the driver would run damaged code, or that of another kernel.
fn seal(key: u64, code: &[u8]) -> [u8; 8] {
    hash((key, code)).to_le_bytes()
}

fn read(path: &Path, key: u64) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() <= MOST_BYTES)?;
    let file = std::fs::read(path).ok()?;
    let (code, found) = file.split_last_chunk()?;
    (*found == seal(key, code)).then(|| code.to_vec())
}

/// Other processes see the whole file or none.
fn write(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::process::{Command, Stdio};

    /// Checks the code, and tells whether it had to be compiled.
    fn compiles(folder: &Path, key: u8) -> bool {
        let (code, mut compiled) = (Vec::from_iter((0..40).map(|at| at ^ key)), false);
        let compile = || {
            compiled = true;
            Ok(code.clone())
        };
        assert_eq!(get(Some(folder), key, compile).unwrap(), code);
        compiled
    }

    fn path_of(folder: &Path, key: u8) -> PathBuf {
        folder.join(format!("{:016x}", hash(key)))
    }

    #[test]
    fn a_damaged_file_is_replaced() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = &temporary.path().join("cuda");
        assert!(compiles(folder, 1) && compiles(folder, 2) && !compiles(folder, 1));
        let [whole, other] = [1, 2].map(|key| fs::read(path_of(folder, key)).unwrap());
        let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
        let flipped = (0..8 * whole.len()).map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        for damaged in cut.chain(flipped).chain([other, vec![0; 48], vec![0xA5; 5000], whole.repeat(2)]) {
            fs::write(path_of(folder, 1), &damaged).unwrap();
            assert!(compiles(folder, 1) && !compiles(folder, 1), "{damaged:?}");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_only_costs_time() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        // These two stop a superuser too: a folder in place of a file, and the reverse.
        fs::create_dir(path_of(folder, 1)).unwrap();
        assert!(compiles(folder, 2));
        (0..2).for_each(|_| assert!(compiles(folder, 1) && compiles(&path_of(folder, 2), 3)));
        assert_eq!(folder.read_dir().unwrap().count(), 2, "a temporary file was left");

        let usual = folder.metadata().unwrap().permissions();
        let mut read_only = usual.clone();
        read_only.set_readonly(true);
        fs::set_permissions(folder, read_only).unwrap();
        assert!(!compiles(folder, 2) && compiles(folder, 4));
        fs::set_permissions(folder, usual).unwrap();
    }

    #[test]
    fn processes_share_a_folder() {
        const SHARED: &str = "UNDULA_TEST_SHARED_CACHE";
        if let Some(folder) = std::env::var_os(SHARED).map(PathBuf::from) {
            for key in (0..4).cycle().take(400) {
                if !compiles(&folder, key) {
                    _ = fs::remove_file(path_of(&folder, key));
                }
            }
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        this_test.arg("processes_share_a_folder").env(SHARED, folder.path()).stdout(Stdio::piped());
        for child in [(); 4].map(|()| this_test.spawn().unwrap()) {
            let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
            assert!(said.contains("ok. 1 passed"), "{said}");
        }
        (0..4).for_each(|key| _ = compiles(folder.path(), key));
        assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    }
}
