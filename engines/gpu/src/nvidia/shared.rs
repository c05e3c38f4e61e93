//! Loads NVIDIA's libraries at run time.

use std::error::Error as _;

use crate::Error;

const OLDEST_CUDA: i32 = 12;

/// One of NVIDIA's libraries. It is never unloaded, since they leave threads and exit handlers behind.
#[derive(Clone, Copy)]
pub struct Shared(&'static libloading::Library);

impl Shared {
    pub fn open(name: &str) -> Result<Self, Error> {
        // SAFETY: NVIDIA's libraries ask nothing of the process that loads them.
        Ok(Self(Box::leak(Box::new(unsafe { libloading::Library::new(name) }.map_err(reason)?))))
    }

    /// The newest of a CUDA library, such as `nvrtc`, that a driver for this major version of CUDA can serve.
    pub fn of_cuda(name: &str, cuda_major: i32) -> Result<Self, Error> {
        let open = |major| Self::open(&format!("lib{name}.so.{major}"));
        open(cuda_major).or_else(|error| (OLDEST_CUDA..cuda_major).rev().flat_map(open).next().ok_or(error))
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, Error> {
        // SAFETY: the caller gives the type, and the library stays loaded.
        Ok(*unsafe { self.0.get::<F>(name) }.map_err(reason)?)
    }
}

/// The loader's own words.
fn reason(error: libloading::Error) -> Error {
    error.source().map_or_else(|| Error::new(&error), Error::new)
}
