//! The TensorRT back end. No part of it has run on a GPU yet: `docs/tensorrt.md` says what has been checked instead.
//!
//! Only the `nvidia` module needs the `tensorrt` feature. Without it, [`Gpu::find`] refuses.
#![allow(unsafe_code)]
#![cfg_attr(not(feature = "tensorrt"), allow(dead_code))]

mod build;
mod device;
mod engine;
mod gpu;
mod kernels;
#[cfg(feature = "tensorrt")]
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
pub use gpu::{Gpu, Memory, needed_bytes};
#[cfg(feature = "tensorrt")]
pub use nvidia::{compile_kernels, compile_without_gpu};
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
