//! [`Device`] on CUDA: one stream, whose order is all the synchronisation there is.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUgraphInstantiate_flags_enum, CUresult, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaFunction, CudaGraph, CudaStream, DriverError, PinnedHostSlice, result};
use cudarc::nvrtc::Ptx;
use physwam_engine::bundle::Part;

use super::library::TensorRt;
use super::runtime::{Context, Network};
use crate::Error;
use crate::device::{Address, Call, Device, Work};
use crate::kernels::{Kernel, Launch};
use crate::store::Engines;

const BLOCK_THREADS: u32 = 256;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let meaning = error.error_string().unwrap_or_default().to_string_lossy();
        Self(format!("CUDA failed: {meaning} ({:?})", error.0))
    }
}

/// Dropped in this order.
pub struct Cuda {
    contexts: Vec<Context>,
    encoder: Arc<Network>,
    denoiser: Arc<Network>,
    /// All contexts work in it, one at a time.
    scratch: Allocation,
    /// By [`Kernel`].
    kernels: Vec<CudaFunction>,
    stream: Arc<CudaStream>,
}

/// From `cuMemAlloc`, which aligns to 256 bytes or more.
pub struct Allocation {
    address: Address,
    bytes: usize,
    context: Arc<CudaContext>,
}

impl Allocation {
    fn new(context: &Arc<CudaContext>, bytes: usize) -> Result<Self, Error> {
        context.bind_to_thread()?;
        // SAFETY: the host never reads it. CUDA refuses a size of zero.
        let address = unsafe { result::malloc_sync(bytes.max(1)) }.map_err(|error| {
            Error(format!("cannot allocate {} MB on the GPU: {}", bytes / 1_000_000, Error::from(error)))
        })?;
        Ok(Self { address: Address(address), bytes, context: context.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it is freed once, and by the contract of `Device` no queued work uses it.
        self.context
            .record_err(self.context.bind_to_thread().and_then(|()| unsafe { result::free_sync(self.address.0) }));
    }
}

pub struct Pinned {
    start: NonNull<u8>,
    owner: PinnedHostSlice<u8>,
}

// SAFETY: `start` points into `owner`, which is `Send`.
unsafe impl Send for Pinned {}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes were zeroed, and last as long as `owner`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.owner.len()) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.owner.len()) }
    }
}

pub struct Graph(CudaGraph);

// SAFETY: CUDA lets any thread use a graph, one at a time, and this is not `Sync`.
unsafe impl Send for Graph {}

impl Cuda {
    /// `code` is the compiled kernels.
    pub fn new(
        context: &Arc<CudaContext>,
        library: &TensorRt,
        code: Vec<u8>,
        engines: &Engines,
    ) -> Result<Self, Error> {
        let module = context.load_module(Ptx::from_binary(code))?;
        let kernels = Kernel::NAMES.iter().map(|name| module.load_function(name)).collect::<Result<_, _>>()?;
        let (encoder, denoiser) =
            (Network::load(library, &engines.encoder)?, Network::load(library, &engines.denoiser)?);
        let scratch = Allocation::new(context, encoder.scratch_bytes().max(denoiser.scratch_bytes()))?;
        Ok(Self { contexts: Vec::new(), encoder, denoiser, scratch, kernels, stream: context.new_stream()? })
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch.bytes
    }

    /// The stream, with its context made current. An engine may move between threads.
    fn stream(&self) -> Result<sys::CUstream, Error> {
        self.stream.context().bind_to_thread()?;
        Ok(self.stream.cu_stream())
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // TensorRT frees its memory in the current context.
        self.stream.context().record_err(self.stream.context().bind_to_thread());
    }
}

impl Device for Cuda {
    type Memory = Allocation;
    type Pinned = Pinned;
    type Graph = Graph;

    fn allocate(&mut self, bytes: usize) -> Result<(Allocation, Address), Error> {
        let memory = Allocation::new(self.stream.context(), bytes)?;
        let address = memory.address;
        Ok((memory, address))
    }

    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error> {
        // SAFETY: it is zeroed before it is read. With no flags it is not write-combined, so reading it is fast.
        unsafe {
            let mut owner = self.stream.context().alloc_pinned_with_flags::<u8>(bytes, 0)?;
            let start = NonNull::new(owner.as_mut_ptr()?).expect("cudarc checks it");
            start.write_bytes(0, bytes);
            Ok(Pinned { start, owner })
        }
    }

    fn bind(&mut self, call: &Call) -> Result<(), Error> {
        self.stream()?;
        let network = if call.part == Part::Encoder { &self.encoder } else { &self.denoiser };
        self.contexts.push(Context::new(network, call, (self.scratch.address, self.scratch.bytes), &self.stream)?);
        Ok(())
    }

    unsafe fn clear(&mut self, start: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: by the trait's contract.
        Ok(unsafe { result::memset_d8_async(start.0, 0, bytes, self.stream()?) }?)
    }

    unsafe fn upload(&mut self, from: &[u8], to: Address) -> Result<(), Error> {
        // SAFETY: by the trait's contract.
        Ok(unsafe { result::memcpy_htod_async(to.0, from, self.stream()?) }?)
    }

    unsafe fn download(&mut self, from: Address, to: &mut [u8]) -> Result<(), Error> {
        // SAFETY: by the trait's contract.
        Ok(unsafe { result::memcpy_dtoh_async(to, from.0, self.stream()?) }?)
    }

    unsafe fn enqueue(&mut self, work: &Work) -> Result<(), Error> {
        let stream = self.stream()?;
        match work {
            // SAFETY: by the trait's contract, and only this stream uses the scratch memory.
            Work::Network(index) => unsafe { self.contexts[*index].enqueue(&self.stream) },
            Work::Kernel(Launch { threads: 0, .. }) => Ok(()),
            Work::Kernel(Launch { kernel, threads, arguments }) => {
                let function = self.kernels[*kernel as usize].cu_function();
                let (grid, block) = ((threads.div_ceil(BLOCK_THREADS), 1, 1), (BLOCK_THREADS, 1, 1));
                let mut parameters = [(&raw const *threads).cast_mut().cast(), arguments.as_ptr().cast_mut().cast()];
                // SAFETY: every kernel takes a count and its struct, which CUDA copies before it returns.
                Ok(unsafe { result::launch_kernel(function, grid, block, 0, stream, &mut parameters) }?)
            }
        }
    }

    unsafe fn capture(&mut self, work: Vec<Work>) -> Result<Graph, Error> {
        self.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        // SAFETY: by the trait's contract.
        let recorded = work.iter().try_for_each(|work| unsafe { self.enqueue(work) });
        // The stream must leave capture even after an error.
        let graph = self.stream.end_capture(CUgraphInstantiate_flags_enum(0));
        recorded?;
        let graph = graph?.ok_or_else(|| Error::new("CUDA captured no graph"))?;
        graph.upload()?;
        Ok(Graph(graph))
    }

    unsafe fn launch(&mut self, graph: &Graph) -> Result<(), Error> {
        Ok(graph.0.launch()?)
    }

    fn is_idle(&mut self) -> Result<bool, Error> {
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.stream()?) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => Ok(status.result().map(|()| true)?),
        }
    }
}
