//! The two GPU back ends. They share the buffers, the step loop and the CUDA graph, and differ in what runs the networks.
//!
//! [`CudaGpu`] runs the typed graph with cuBLASLt and fused kernels. [`Gpu`] runs TensorRT's engines, which have never
//! been loaded on a GPU. It needs the `tensorrt` feature, and without that [`Gpu::find`] refuses.
#![allow(unsafe_code)]
#![cfg_attr(not(feature = "tensorrt"), allow(dead_code))]

mod build;
mod cuda_gpu;
mod device;
mod engine;
mod fused;
mod gpu;
mod kernels;
mod memory;
mod nvidia;
mod plan;
mod profile;
mod queue;
mod store;
#[cfg(test)]
mod tests;
mod workspace;

use std::fmt::Display;
use std::path::Path;

pub use build::{BuildOptions, Built, Progress};
pub use cuda_gpu::{CudaGpu, compile_kernels};
pub use gpu::{Gpu, needed_bytes};
pub use memory::Memory;
#[cfg(feature = "tensorrt")]
pub use nvidia::tensorrt::compile_without_gpu;
use physwam_engine::EngineError;
pub use store::has_engines;

/// What went wrong, and where there is one, its fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }

    fn at(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

impl From<Error> for EngineError {
    fn from(error: Error) -> Self {
        Self::Backend(error.0)
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        Self::new(error)
    }
}
