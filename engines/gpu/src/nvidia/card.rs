//! The first GPU, and the compiler for it.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute};
use cudarc::driver::{CudaContext, CudaModule};
use cudarc::nvrtc::Ptx;

use super::nvrtc::Nvrtc;
use super::shared::Shared;
use crate::{Error, Memory};

/// Ampere. The kernels round to 16 bits with its instructions.
const OLDEST_CAPABILITY: i32 = 80;

#[derive(Clone)]
pub struct Card {
    pub context: Arc<CudaContext>,
    /// Such as `Orin (sm_87, 16 SMs)`.
    pub name: String,
    /// The newest major version of CUDA that the driver serves.
    pub cuda_major: i32,
    pub capability: i32,
    nvrtc: Nvrtc,
}

impl Card {
    pub fn find() -> Result<Self, Error> {
        let (context, mut cuda_version) = (first_gpu()?, 0);
        // SAFETY: the driver is loaded, and writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut cuda_version) }.result()?;
        let (major, minor) = context.compute_capability()?;
        let (capability, cuda_major) = (10 * major + minor, cuda_version / 1000);
        // Every Orin has the same name. Their modules, and some power modes, differ in this count.
        let processors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let name = format!("{} (sm_{capability}, {processors} SMs)", context.name()?);
        Ok(Self { nvrtc: Nvrtc::find(cuda_major)?, context, name, cuda_major, capability })
    }

    /// Refuses a GPU that the fused kernels do not compile for.
    pub fn check_recent(&self) -> Result<(), Error> {
        let cause = || Error(format!("{} is too old; use a GPU of sm_{OLDEST_CAPABILITY} or later", self.name));
        (self.capability >= OLDEST_CAPABILITY).then_some(()).ok_or_else(cause)
    }

    pub fn memory(&self) -> Result<Memory, Error> {
        let (free, total) = self.context.mem_get_info()?;
        let shared = self.context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        Ok(Memory { total_bytes: total as u64, free_bytes: free as u64, shared })
    }

    pub fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        self.nvrtc.compile(source, self.capability)
    }

    pub fn load(&self, code: Vec<u8>) -> Result<Arc<CudaModule>, Error> {
        Ok(self.context.load_module(Ptx::from_binary(code))?)
    }
}

/// This comes before any use of TensorRT, which can return a broken runtime where there is no driver.
fn first_gpu() -> Result<Arc<CudaContext>, Error> {
    // cudarc panics without the library.
    Shared::open("libcuda.so.1").map_err(|cause| {
        Error(format!("the NVIDIA driver is missing ({cause}); install it, on a Jetson as part of JetPack"))
    })?;
    let context = CudaContext::new(0).map_err(|error| {
        let cause = Error::from(error);
        Error(format!("the NVIDIA driver offers no GPU: {cause}; on a Jetson, join the groups video and render"))
    })?;
    // SAFETY: there is one stream, so cudarc has nothing to order, and its events would break a capture.
    unsafe { context.disable_event_tracking() };
    Ok(context)
}
