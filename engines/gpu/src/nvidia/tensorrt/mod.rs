//! TensorRT, through the shim.

mod builder;
mod ffi;
mod library;
mod runtime;

use physwam_engine::Bundle;
use physwam_engine::bundle::Part;

use self::library::TensorRt;
use self::runtime::Contexts;
use super::card::Card;
use super::cuda::Cuda;
use crate::build::{self, Job};
use crate::engine::GpuEngine;
use crate::gpu::{Loaded, Platform};
use crate::store::{Engines, Target};
use crate::{Error, Memory, Progress};

pub struct Nvidia {
    card: Card,
    library: &'static TensorRt,
    target: Target,
}

impl Nvidia {
    pub fn find() -> Result<Self, Error> {
        let (card, library) = match (Card::find(), TensorRt::get()) {
            (Err(driver), Err(tensorrt)) => return Err(Error(format!("{driver}\n{tensorrt}"))),
            (card, library) => (card?, library?),
        };
        let target = Target { tensorrt: library.name.clone(), gpu: card.name.clone() };
        Ok(Self { card, library, target })
    }
}

impl Platform for Nvidia {
    fn target(&self) -> &Target {
        &self.target
    }

    fn memory(&self) -> Result<Memory, Error> {
        self.card.memory()
    }

    fn compile(&self, job: Job<'_>) -> Result<(), Error> {
        self.card.context.bind_to_thread()?;
        builder::compile(self.library, job, true)
    }

    fn load(&self, bundle: &Bundle, engines: &Engines, identity: String) -> Result<Loaded, Error> {
        let contexts = Contexts::new(&self.card, self.library, engines)?;
        let scratch_bytes = contexts.scratch.bytes as u64;
        let engine = GpuEngine::new(bundle, Cuda::new(&self.card, contexts)?, identity, self.target.to_string())?;
        Ok(Loaded { engine: Box::new(engine), scratch_bytes })
    }
}

/// Builds an engine just as [`crate::Gpu::build`] does, but for a GPU that is absent, and returns only its size.
///
/// Only TensorRT-RTX can do that. It shows that NVIDIA's parser and builder accept a graph.
pub fn compile_without_gpu(bundle: &Bundle, part: Part, progress: Progress<'_>) -> Result<usize, Error> {
    let library = TensorRt::get()?;
    if !library.is_rtx {
        return Err(Error(format!("{} builds only on a GPU", library.name)));
    }
    let compiler = |job: Job<'_>| builder::compile(library, job, false);
    build::compile(bundle, part, &mut Vec::new(), progress, compiler, |engine| Ok(engine.len()))
}
