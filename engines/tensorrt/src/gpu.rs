//! A GPU with TensorRT, and opening a bundle on it.

use std::fmt;

use physwam_engine::bundle::Part;
use physwam_engine::{Bundle, Engine, probe};

use crate::Error;
use crate::build::Job;
use crate::device::{ALIGNMENT, Address};
use crate::store::{self, Engines, Record, Target};
use crate::workspace::Workspace;

/// An estimate of what CUDA, TensorRT's own code, the frames and each setting's inputs take.
const OVERHEAD_BYTES: u64 = 1 << 30;

/// The memory of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// All of it.
    pub total_bytes: u64,
    /// What nothing uses. Where the memory is shared, this leaves out the file cache, which would give way.
    pub free_bytes: u64,
    /// Whether it is the system's own, as on a Jetson.
    pub shared: bool,
}

/// An engine that has not met the probes yet.
pub struct Loaded {
    pub engine: Box<dyn Engine>,
    pub scratch_bytes: u64,
}

impl Loaded {
    pub fn verify(mut self, bundle: &Bundle) -> Result<Box<dyn Engine>, Error> {
        probe::verify(self.engine.as_mut(), bundle.probes())?;
        Ok(self.engine)
    }
}

/// What differs between NVIDIA's libraries and the tests' stand-in.
pub trait Platform {
    fn target(&self) -> &Target;

    fn memory(&self) -> Result<Memory, Error>;

    fn compile(&self, job: Job<'_>) -> Result<(), Error>;

    fn load(&self, bundle: &Bundle, engines: &Engines, identity: String) -> Result<Loaded, Error>;
}

/// The first GPU, with a TensorRT that suits this program.
pub struct Gpu(pub(crate) Box<dyn Platform>);

impl Gpu {
    /// Loads the driver and TensorRT, or names all that is missing.
    pub fn find() -> Result<Self, Error> {
        #[cfg(feature = "tensorrt")]
        return Ok(Self(Box::new(crate::nvidia::Nvidia::find()?)));
        #[cfg(not(feature = "tensorrt"))]
        Err(Error::new(
            "TensorRT is missing from this build of physwam; install the Jetson package, \
             or build with `--features tensorrt`",
        ))
    }

    /// Its memory now.
    pub fn memory(&self) -> Result<Memory, Error> {
        self.0.memory()
    }

    /// Refuses a bundle whose engines are absent or were built for something else. It does not read the engines.
    pub fn check(&self, bundle: &Bundle) -> Result<(), Error> {
        self.record(bundle).map(drop)
    }

    /// Loads the bundle's engines, and checks them against its probe vectors.
    pub fn open(&self, bundle: &Bundle) -> Result<Box<dyn Engine>, Error> {
        let record = self.record(bundle)?;
        let engines = record.engines(&store::folder(bundle)).map_err(|cause| rebuild(bundle, cause))?;
        let loaded = self.0.load(bundle, &engines, record.identity(bundle)).map_err(|cause| {
            let command = build_command(bundle);
            Error(format!("cannot load the engines: {cause}; free some memory, or run `{command}`"))
        })?;
        drop(engines);
        loaded.verify(bundle).map_err(|cause| rebuild(bundle, cause))
    }

    pub(crate) fn record(&self, bundle: &Bundle) -> Result<Record, Error> {
        Record::read(bundle, self.0.target()).map_err(|cause| rebuild(bundle, cause))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.target().fmt(f)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.tensorrt, self.gpu)
    }
}

fn rebuild(bundle: &Bundle, cause: Error) -> Error {
    Error(format!("{cause}; run `{}`", build_command(bundle)))
}

fn build_command(bundle: &Bundle) -> String {
    let path = bundle.path().to_string_lossy();
    let plain = path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    let word = if plain { path.into_owned() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!("physwam build {word}")
}

/// An estimate of the GPU memory that a bundle runs in. It lacks TensorRT's scratch memory until `gpu` has engines.
pub fn needed_bytes(bundle: &Bundle, gpu: Option<&Gpu>) -> u64 {
    let engines = match gpu.and_then(|gpu| gpu.record(bundle).ok()) {
        Some(record) => record.engine_bytes().saturating_add(record.scratch_bytes),
        None => weight_bytes(bundle),
    };
    engines.saturating_add(Workspace::new(bundle.spec(), Address(0), ALIGNMENT).bytes as u64 + OVERHEAD_BYTES)
}

pub fn weight_bytes(bundle: &Bundle) -> u64 {
    let files = Part::ALL.into_iter().filter_map(|part| bundle.path().join(part.weights_file()).metadata().ok());
    files.map(|file| file.len()).sum()
}
