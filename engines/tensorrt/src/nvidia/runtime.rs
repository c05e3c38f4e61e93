//! Loaded engines and their execution contexts.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::ffi;
use super::library::{Ports, TensorRt, outcome};
use crate::Error;
use crate::device::{Address, Call};

/// One engine's weights on the GPU.
pub struct Network(NonNull<c_void>);

// SAFETY: TensorRT's objects belong to no thread, and making contexts from one engine is thread-safe.
unsafe impl Send for Network {}
// SAFETY: as above.
unsafe impl Sync for Network {}

impl Network {
    /// `engine` matches the hash that it was built with, and a CUDA context is current.
    pub fn load(library: &TensorRt, engine: &[u8]) -> Result<Arc<Self>, Error> {
        // SAFETY: TensorRT copies what it needs of the bytes before it returns.
        let loaded = unsafe { ffi::physwam_trt_load(library.create_runtime, engine.as_ptr(), engine.len()) };
        let network = NonNull::new(loaded).map(Self);
        outcome(network.is_some())?;
        Ok(Arc::new(network.expect("just checked")))
    }

    pub fn scratch_bytes(&self) -> usize {
        // SAFETY: the engine is live.
        unsafe { ffi::physwam_trt_scratch_bytes(self.0.as_ptr()) }.max(0) as usize
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // SAFETY: each context holds an `Arc` of its network, so none is left.
        unsafe { ffi::physwam_trt_unload(self.0.as_ptr()) }
    }
}

/// A network with fixed shapes and addresses.
pub struct Context {
    raw: NonNull<c_void>,
    _network: Arc<Network>,
}

// SAFETY: a context may be used from any thread, one at a time.
unsafe impl Send for Context {}

impl Context {
    /// `scratch` is where the network will work, and its size.
    pub fn new(
        network: &Arc<Network>,
        call: &Call,
        scratch: (Address, usize),
        stream: &CudaStream,
    ) -> Result<Self, Error> {
        let (ports, profile, stream) = (Ports::new([call; 3]), call.profile as i32, stream.cu_stream());
        // SAFETY: the engine, the ports and the stream are live. The addresses are only noted.
        let raw = unsafe {
            ffi::physwam_trt_bind(network.0.as_ptr(), profile, ports.raw(), scratch.0.0, scratch.1 as i64, stream)
        };
        let context = NonNull::new(raw).map(|raw| Self { raw, _network: network.clone() });
        outcome(context.is_some())?;
        Ok(context.expect("just checked"))
    }

    /// # Safety
    /// The ports and the scratch memory are live until the stream is idle, and no other stream uses them.
    pub unsafe fn enqueue(&mut self, stream: &CudaStream) -> Result<(), Error> {
        // SAFETY: as above.
        outcome(unsafe { ffi::physwam_trt_enqueue(self.raw.as_ptr(), stream.cu_stream()) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this is its last use, and its network is still loaded.
        unsafe { ffi::physwam_trt_unbind(self.raw.as_ptr()) }
    }
}
