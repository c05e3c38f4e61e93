//! Runs the programs and finds the reference cases.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn passed(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    /// Asserts exit status 2 and a message that holds `cause`.
    #[track_caller]
    pub fn refused(self, cause: &str) {
        assert_eq!(self.status, 2, "{}", self.stderr);
        assert!(self.stderr.contains(cause), "`{cause}` is not in: {}", self.stderr);
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn physwam(args: &[&dyn AsRef<OsStr>]) -> Run {
    let output = Command::new(env!("CARGO_BIN_EXE_physwam")).args(args).output().unwrap();
    Run {
        status: output.status.code().expect("physwam was killed by a signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The folder of the reference case `nano` or `edge`.
pub fn reference(case: &str) -> PathBuf {
    repository().join("tests/reference").join(case)
}

/// The recordings that are not part of the project. Tests that use them are `#[ignore]`d.
pub fn data() -> PathBuf {
    let folder = PathBuf::from(std::env::var_os("PHYSWAM_DATA").expect("set PHYSWAM_DATA to the data folder"));
    assert!(folder.is_dir(), "{} is not a folder", folder.display());
    folder
}

/// Exports `checkpoint` to `folder/bundle`.
pub fn export(checkpoint: &Path, folder: &Path) -> PathBuf {
    let bundle = folder.join("bundle");
    physwam(&[&"export", &checkpoint, &"-o", &bundle]).passed();
    bundle
}

/// A copy of a folder, to be spoiled.
pub fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            std::fs::write(target, std::fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

pub fn edit_json(path: &Path, edit: impl FnOnce(&mut serde_json::Value)) {
    let mut value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    edit(&mut value);
    std::fs::write(path, value.to_string()).unwrap();
}
