//! Things that are slow to make, kept for every later lab of this user.

use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

/// The cache's folder called `name`. If it is missing, one caller fills it through `make` while the
/// others wait.
pub(crate) fn cached(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let root = root();
    let folder = root.join(name);
    fs::create_dir_all(&root)
        .unwrap_or_else(|error| panic!("cannot create {}: {error}", root.display()));
    let lock = File::create(root.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    if !folder.exists() {
        let partial = root.join(format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial).unwrap();
        }
        fs::create_dir(&partial).unwrap();
        make(&partial);
        fs::rename(&partial, &folder).unwrap();
    }
    folder
}

/// A short name for `inputs`, so that a folder is made again when they change.
pub(crate) fn fingerprint(inputs: impl Hash) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(inputs))
}

fn root() -> PathBuf {
    let user_cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    user_cache
        .unwrap_or_else(|| env::home_dir().expect("a home directory").join(".cache"))
        .join("flyball-lab")
}
