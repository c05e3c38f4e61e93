//! Builds a bundle's engines, and stores them only if they reproduce its probe vectors.

use std::path::{Path, PathBuf};

use physwam_engine::Bundle;
use physwam_engine::bundle::Part;

use crate::device::{ALIGNMENT, Address, Call};
use crate::gpu::{Gpu, Loaded, weight_bytes};
use crate::store::{self, Draft, Record};
use crate::workspace::Workspace;
use crate::{Error, profile};

/// Told the name of a stage and how much of it is done, from 0 to 1. It may be called from any thread.
pub type Progress<'a> = &'a (dyn Fn(&str, f64) + Sync);

/// How to build.
#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    /// Builds even if the bundle has sound engines, and without its timing cache.
    pub force: bool,
    /// The kernel timings to start from, in place of the bundle's own.
    pub timing_cache: Option<PathBuf>,
}

/// How a build ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Built {
    /// The bundle's engines suit this device and pass. They are kept, and so is what was validated with them.
    UpToDate,
    /// New engines are in the bundle.
    #[allow(missing_docs)]
    Stored { engine_bytes: u64, weight_bytes: u64 },
    /// The new engines failed the probes, for this reason. The bundle is as it was.
    Rejected(String),
}

/// One ONNX file to compile.
pub struct Job<'a> {
    pub onnx: PathBuf,
    /// For each profile, the call at its least, usual and greatest sizes.
    pub profiles: Vec<[Call; 3]>,
    /// The timing cache, which is updated.
    pub timings: &'a mut Vec<u8>,
    pub progress: &'a (dyn Fn(f64) + Sync),
    /// Given the engine, which is too large to copy.
    pub keep: &'a mut (dyn FnMut(&[u8]) + Send),
}

/// Compiles one of a bundle's networks with `compiler`, and returns what `keep` makes of the engine.
pub fn compile<T: Send>(
    bundle: &Bundle,
    part: Part,
    timings: &mut Vec<u8>,
    progress: Progress<'_>,
    compiler: impl FnOnce(Job<'_>) -> Result<(), Error>,
    keep: impl Fn(&[u8]) -> Result<T, Error> + Sync,
) -> Result<T, Error> {
    let (spec, stage) = (bundle.spec(), format!("building the {}", part.name()));
    let space = Workspace::new(spec, Address(0), ALIGNMENT);
    let profiles = match part {
        Part::Encoder => vec![std::array::from_fn(|_| space.encoder(spec))],
        Part::Denoiser => (profile::profiles(spec).into_iter().enumerate())
            .map(|(index, range)| range.map(|sizes| space.denoiser(spec, index, sizes)))
            .collect(),
    };
    let mut kept = Err(Error::new("TensorRT gave no engine"));
    progress(&stage, 0.0);
    let job = Job {
        onnx: bundle.path().join(part.onnx_file()),
        profiles,
        timings,
        progress: &|done| progress(&stage, done),
        keep: &mut |engine| kept = keep(engine),
    };
    compiler(job).map_err(|cause| Error(format!("{stage}: {cause}")))?;
    kept
}

impl Gpu {
    /// Gives a bundle engines for this device, unless it has them.
    pub fn build(&self, bundle: &Bundle, options: &BuildOptions, progress: Progress<'_>) -> Result<Built, Error> {
        let given = options.timing_cache.as_ref().map(|path| std::fs::read(path).map_err(|e| Error::at(path, e)));
        let mut timings = given.transpose()?;
        let draft = Draft::new(bundle)?;
        if !options.force
            && let Ok(record) = self.record(bundle)
        {
            progress("checking the engines", 0.0);
            match self.load(bundle, &record, &store::folder(bundle)).map(|loaded| loaded.verify(bundle)) {
                Ok(Ok(_)) => return Ok(Built::UpToDate),
                // Their timings would pick the same kernels again.
                Ok(Err(missed)) => tracing::warn!("{missed}"),
                Err(cause) => {
                    tracing::warn!("{cause}");
                    timings = timings.or_else(|| std::fs::read(store::timings_path(bundle)).ok());
                }
            }
        }

        let mut timings = timings.unwrap_or_default();
        let mut build = |part| {
            let keep = |engine: &[u8]| draft.write_engine(part, engine);
            compile(bundle, part, &mut timings, progress, |job| self.0.compile(job), keep)
        };
        let mut record = Record::new(bundle, self.0.target(), [build(Part::Encoder)?, build(Part::Denoiser)?]);

        progress("running the probes", 0.0);
        let loaded = self.load(bundle, &record, &draft.folder)?;
        record.scratch_bytes = loaded.scratch_bytes;
        if let Err(missed) = loaded.verify(bundle) {
            return Ok(Built::Rejected(missed.to_string()));
        }
        draft.commit(&record, &timings)?;
        Ok(Built::Stored { engine_bytes: record.engine_bytes(), weight_bytes: weight_bytes(bundle) })
    }

    fn load(&self, bundle: &Bundle, record: &Record, folder: &Path) -> Result<Loaded, Error> {
        self.0.load(bundle, &record.engines(folder)?, record.identity(bundle))
    }
}
