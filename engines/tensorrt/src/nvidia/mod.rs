//! NVIDIA's driver, NVRTC and TensorRT, all loaded at run time.

mod builder;
mod cuda;
mod ffi;
mod library;
mod nvrtc;
mod runtime;

use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute};
use physwam_engine::Bundle;
use physwam_engine::bundle::Part;

use self::cuda::Cuda;
use self::library::{Shared, TensorRt};
use self::nvrtc::Nvrtc;
use crate::build::{self, Job};
use crate::engine::GpuEngine;
use crate::gpu::{Loaded, Memory, Platform};
use crate::store::{Engines, Target};
use crate::{Error, Progress};

pub struct Nvidia {
    context: Arc<CudaContext>,
    library: &'static TensorRt,
    nvrtc: Nvrtc,
    capability: i32,
    target: Target,
}

impl Nvidia {
    pub fn find() -> Result<Self, Error> {
        let (context, library) = match (first_gpu(), TensorRt::get()) {
            (Err(driver), Err(tensorrt)) => return Err(Error(format!("{driver}\n{tensorrt}"))),
            (context, library) => (context?, library?),
        };
        let mut cuda_version = 0;
        // SAFETY: the driver is loaded, and writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut cuda_version) }.result()?;
        let (major, minor) = context.compute_capability()?;
        let capability = 10 * major + minor;
        // Every Orin has the same name. Their modules, and some power modes, differ in this count.
        let processors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let gpu = format!("{} (sm_{capability}, {processors} SMs)", context.name()?);
        let target = Target { tensorrt: library.name.clone(), gpu };
        Ok(Self { nvrtc: Nvrtc::find(cuda_version / 1000)?, context, library, capability, target })
    }

    pub fn device(&self, engines: &Engines) -> Result<Cuda, Error> {
        Cuda::new(&self.context, self.library, self.nvrtc.compile(self.capability)?, engines)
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

impl Platform for Nvidia {
    fn target(&self) -> &Target {
        &self.target
    }

    fn memory(&self) -> Result<Memory, Error> {
        let (free, total) = self.context.mem_get_info()?;
        let shared = self.context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        Ok(Memory { total_bytes: total as u64, free_bytes: free as u64, shared })
    }

    fn compile(&self, job: Job<'_>) -> Result<(), Error> {
        self.context.bind_to_thread()?;
        builder::compile(self.library, job, true)
    }

    fn load(&self, bundle: &Bundle, engines: &Engines, identity: String) -> Result<Loaded, Error> {
        let device = self.device(engines)?;
        let scratch_bytes = device.scratch_bytes() as u64;
        let engine = GpuEngine::new(bundle, device, identity, self.target.to_string())?;
        Ok(Loaded { engine: Box::new(engine), scratch_bytes })
    }
}

/// The kernels' machine code for a compute capability such as 87, from the NVRTC of CUDA `cuda_major`. It needs no GPU.
pub fn compile_kernels(cuda_major: i32, capability: i32) -> Result<Vec<u8>, Error> {
    Nvrtc::find(cuda_major)?.compile(capability)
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
