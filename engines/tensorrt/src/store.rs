//! The folder of a bundle that holds its engines, and what they were built for.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use physwam_engine::Bundle;
use physwam_engine::bundle::Part;
use rustix::fs::{CWD, RenameFlags};
use serde::{Deserialize, Serialize};

use crate::Error;

pub const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "tensorrt";
/// Where a build works. What a killed build leaves here, the next one removes.
const DRAFT: &str = "tensorrt.partial";
const RECORD: &str = "engines.json";
const TIMINGS: &str = "timing.cache";

/// What an engine is tied to, besides its graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// Such as `TensorRT 10.3.0.30`.
    pub tensorrt: String,
    /// Such as `Orin (sm_87, 16 SMs)`.
    pub gpu: String,
}

/// The contents of `engines.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    format_version: u32,
    /// [`Bundle::hash_hex`].
    bundle: String,
    #[serde(flatten)]
    pub target: Target,
    encoder: Stored,
    denoiser: Stored,
    /// The memory that the engines work in, which is known once they have been loaded.
    pub scratch_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    bytes: u64,
    blake3: String,
}

/// Both engines, checked against their hashes. They are mapped, so a Jetson does not hold them twice while it loads.
pub struct Engines {
    pub encoder: Mmap,
    pub denoiser: Mmap,
}

fn engine_path(folder: &Path, part: Part) -> PathBuf {
    folder.join(format!("{}.engine", part.name()))
}

pub fn folder(bundle: &Bundle) -> PathBuf {
    bundle.path().join(FOLDER)
}

/// Whether a build has stored engines in the bundle, for any device.
pub fn has_engines(bundle: &Bundle) -> bool {
    folder(bundle).is_dir()
}

pub fn timings_path(bundle: &Bundle) -> PathBuf {
    folder(bundle).join(TIMINGS)
}

impl Record {
    pub fn new(bundle: &Bundle, target: &Target, [encoder, denoiser]: [Stored; 2]) -> Self {
        let (bundle, target) = (bundle.hash_hex(), target.clone());
        Self { format_version: FORMAT_VERSION, bundle, target, encoder, denoiser, scratch_bytes: 0 }
    }

    /// The bundle's record, if its engines are for this bundle and target. An error leaves the fix to the caller.
    pub fn read(bundle: &Bundle, target: &Target) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }

        let path = folder(bundle).join(RECORD);
        let text = fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::new("the bundle has no TensorRT engines"),
            _ => Error::at(&path, error),
        })?;
        let Versioned { format_version } = serde_json::from_slice(&text).map_err(|error| Error::at(&path, error))?;
        if format_version != FORMAT_VERSION {
            return Err(Error(format!("the engines are in format {format_version}, not {FORMAT_VERSION}")));
        }
        let record: Self = serde_json::from_slice(&text).map_err(|error| Error::at(&path, error))?;
        if record.bundle != bundle.hash_hex() {
            return Err(Error::new("the engines were built from another graph"));
        }
        for (built, here) in [(&record.target.tensorrt, &target.tensorrt), (&record.target.gpu, &target.gpu)] {
            if built != here {
                return Err(Error(format!("the engines were built for {built}, and this is {here}")));
            }
        }
        Ok(record)
    }

    pub fn engine_bytes(&self) -> u64 {
        self.encoder.bytes.saturating_add(self.denoiser.bytes)
    }

    /// Two builds of one graph can differ, so the engines' own hashes are part of it.
    pub fn identity(&self, bundle: &Bundle) -> String {
        let Self { target: Target { tensorrt, gpu }, encoder, denoiser, .. } = self;
        bundle.identity(&format!("{tensorrt} {gpu} {} {}", encoder.blake3, denoiser.blake3))
    }

    pub fn engines(&self, folder: &Path) -> Result<Engines, Error> {
        let map = |part, stored: &Stored| {
            let path = engine_path(folder, part);
            // SAFETY: a build writes new files and renames them, so none changes while it is mapped.
            let map = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
            let map = map.map_err(|error| Error::at(&path, error))?;
            if Stored::of(&map) != *stored {
                return Err(Error::at(&path, format!("altered or cut: its hash is not the one in {RECORD}")));
            }
            Ok(map)
        };
        Ok(Engines { encoder: map(Part::Encoder, &self.encoder)?, denoiser: map(Part::Denoiser, &self.denoiser)? })
    }
}

impl Stored {
    fn of(engine: &[u8]) -> Self {
        Self { bytes: engine.len() as u64, blake3: blake3::hash(engine).to_string() }
    }
}

/// Engines that no one else sees yet. They are removed unless they are committed.
pub struct Draft {
    pub folder: PathBuf,
    target: PathBuf,
    /// The bundle's folder, locked against other builds.
    parent: File,
}

impl Draft {
    pub fn new(bundle: &Bundle) -> Result<Self, Error> {
        let draft = bundle.path().join(DRAFT);
        let start = || {
            let parent = File::open(bundle.path())?;
            parent.try_lock().map_err(|error| match error {
                fs::TryLockError::WouldBlock => io::Error::other("another `physwam build` is at work on this bundle"),
                fs::TryLockError::Error(error) => error,
            })?;
            if draft.exists() {
                fs::remove_dir_all(&draft)?;
            }
            fs::create_dir(&draft).map(|()| parent)
        };
        let parent = start().map_err(|error| Error::at(bundle.path(), error))?;
        Ok(Self { folder: draft, target: folder(bundle), parent })
    }

    pub fn write_engine(&self, part: Part, engine: &[u8]) -> Result<Stored, Error> {
        write(&engine_path(&self.folder, part), engine).map(|()| Stored::of(engine))
    }

    /// Takes the place of the bundle's engines in one step.
    pub fn commit(self, record: &Record, timings: &[u8]) -> Result<(), Error> {
        write(&self.folder.join(TIMINGS), timings)?;
        write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(record).map_err(Error::new)?)?;
        let swap = || {
            File::open(&self.folder)?.sync_all()?;
            // Old engines take the draft's name, and are removed with it.
            let flags = if self.target.exists() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
            rustix::fs::renameat_with(CWD, &self.folder, CWD, &self.target, flags)?;
            self.parent.sync_all()
        };
        swap().map_err(|error| Error::at(&self.target, error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // If it stays, the next build removes it.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let written = File::create(path).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    written.map_err(|error| Error::at(path, error))
}
