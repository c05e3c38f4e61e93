//! A GPU with cuBLASLt, and opening a bundle on it.

use std::collections::BTreeSet;
use std::fmt;

use physwam_engine::bundle::Part;
use physwam_engine::script::Script;
use physwam_engine::{Bundle, Engine, Setting, probe};

use crate::device::{ALIGNMENT, Address};
use crate::engine::GpuEngine;
use crate::fused::{self, Program};
use crate::memory::{Memory, fixed_bytes, weight_bytes};
use crate::nvidia::card::Card;
use crate::nvidia::cublas::Library;
use crate::nvidia::cuda::Cuda;
use crate::nvidia::executor::Executor;
use crate::nvidia::nvrtc::Nvrtc;
use crate::workspace::Workspace;
use crate::{Error, kernels, profile};

/// The first GPU, with NVRTC and cuBLASLt.
pub struct CudaGpu {
    card: Card,
    library: Library,
}

impl CudaGpu {
    /// Loads the driver and the two libraries, or names what is missing.
    pub fn find() -> Result<Self, Error> {
        let card = Card::find()?;
        card.check_recent()?;
        Ok(Self { library: Library::find(card.cuda_major)?, card })
    }

    /// Its memory now.
    pub fn memory(&self) -> Result<Memory, Error> {
        self.card.memory()
    }

    /// Loads the bundle's networks, and checks them against its probe vectors.
    pub fn open(&self, bundle: &Bundle) -> Result<Box<dyn Engine>, Error> {
        let name = self.to_string();
        let mut engine = GpuEngine::new(bundle, self.device(bundle)?, bundle.identity(&name), name)?;
        engine.arithmetic = probe::verify(&mut engine, bundle.probes())?;
        Ok(Box::new(engine))
    }

    pub(crate) fn device(&self, bundle: &Bundle) -> Result<Cuda<Executor>, Error> {
        Cuda::new(&self.card, Executor::new(&self.card, self.library, bundle)?)
    }

    /// An estimate of the GPU memory that a bundle runs in.
    pub fn needed_bytes(bundle: &Bundle) -> Result<u64, Error> {
        let mut scratch = Vec::new();
        for program in programs(bundle)? {
            if scratch.iter().all(|&bytes| bytes < program.scratch_bytes) {
                scratch.push(program.scratch_bytes);
            }
        }
        Ok(weight_bytes(bundle) + scratch.iter().sum::<usize>() as u64 + fixed_bytes(bundle))
    }
}

impl fmt::Display for CudaGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.library.name(), self.card.name)
    }
}

/// Those that the probes and the default setting run, in that order, with no addresses.
fn programs(bundle: &Bundle) -> Result<Vec<Program>, Error> {
    let (spec, space) = (bundle.spec(), Workspace::new(bundle.spec(), Address(0), ALIGNMENT));
    let mut calls = vec![space.encoder(spec)];
    for setting in probe::settings(spec).into_iter().chain([Setting::default_for(spec)]) {
        let script = Script::new(spec, setting)?;
        calls.extend(profile::passes(&script).map(|pass| space.pass(spec, &script, pass)));
    }
    calls.dedup();
    let [encoder, denoiser] = Part::ALL.map(|part| bundle.network(part).map_err(Error::new));
    let (networks, mut next) = ([encoder?, denoiser?], Address(0).bytes(space.bytes));
    let mut anywhere = |_| {
        next = next.bytes(ALIGNMENT);
        Ok(next)
    };
    calls.iter().map(|call| fused::lower(&networks[call.part as usize].graph, &call.ports, &mut anywhere)).collect()
}

/// Compiles the kernels that a bundle runs, and counts them. It needs no GPU.
///
/// They are for a compute capability such as 87, and from the NVRTC of CUDA `cuda_major`.
pub fn compile_kernels(bundle: &Bundle, cuda_major: i32, capability: i32) -> Result<usize, Error> {
    let (nvrtc, programs) = (Nvrtc::find(cuda_major)?, programs(bundle)?);
    let sources = programs.iter().flat_map(Program::sources).map(|source| [fused::PIECES, source].concat());
    let sources: BTreeSet<String> = sources.chain([kernels::SOURCE.into()]).collect();
    sources.iter().try_for_each(|source| nvrtc.compile(source, capability).map(drop))?;
    Ok(sources.len())
}
