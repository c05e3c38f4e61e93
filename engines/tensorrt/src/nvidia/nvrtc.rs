//! Compiles the kernels for the GPU at hand.
//!
//! cudarc looks only for the NVRTC of the CUDA version that it was built for, so this loads it by itself.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use super::library::Shared;
use crate::Error;

type Program = *mut c_void;
type Text = *const c_char;
type Create = unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;

const SOURCE: &str = include_str!("../../kernels/kernels.cu");
const OLDEST_CUDA: i32 = 12;

pub struct Nvrtc(Shared);

impl Nvrtc {
    /// The newest one whose code a driver for this major version of CUDA can load.
    pub fn find(cuda_major: i32) -> Result<Self, Error> {
        let open = |major| Shared::open(&format!("libnvrtc.so.{major}"));
        let found =
            open(cuda_major).or_else(|error| (OLDEST_CUDA..cuda_major).rev().flat_map(open).next().ok_or(error));
        found.map(Self).map_err(|cause| Error(format!("NVRTC is missing ({cause}); install CUDA's cuda-nvrtc package")))
    }

    /// Machine code for a compute capability, such as 87. Unlike PTX, it loads on a driver older than NVRTC.
    pub fn compile(&self, capability: i32) -> Result<Vec<u8>, Error> {
        let source = CString::new(SOURCE).map_err(Error::new)?;
        let architecture = CString::new(format!("--gpu-architecture=sm_{capability}")).map_err(Error::new)?;
        // Without fused multiply-adds the sampler rounds as the CPU's does.
        let options = [architecture.as_ptr(), c"--fmad=false".as_ptr()];
        // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and the program is destroyed last.
        unsafe {
            let create: Create = self.0.function("nvrtcCreateProgram")?;
            let compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int =
                self.0.function("nvrtcCompileProgram")?;
            let destroy: unsafe extern "C" fn(*mut Program) -> c_int = self.0.function("nvrtcDestroyProgram")?;

            let mut program = null_mut();
            succeeded(create(&mut program, source.as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null()))?;
            let code = match succeeded(compile(program, options.len() as c_int, options.as_ptr())) {
                Ok(()) => self.fetch(program, "nvrtcGetCUBIN"),
                Err(status) => {
                    let log = self.fetch(program, "nvrtcGetProgramLog").unwrap_or_default();
                    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                    Err(Error(format!("cannot compile the kernels for sm_{capability}: {status}: {}", log.trim())))
                }
            };
            destroy(&mut program);
            code
        }
    }

    /// # Safety
    /// `program` is live, and `getter` has a sibling that ends in `Size`.
    unsafe fn fetch(&self, program: Program, getter: &str) -> Result<Vec<u8>, Error> {
        // SAFETY: all such pairs have these types, and the buffer is as long as the first says.
        unsafe {
            let size: unsafe extern "C" fn(Program, *mut usize) -> c_int = self.0.function(&format!("{getter}Size"))?;
            let get: unsafe extern "C" fn(Program, *mut u8) -> c_int = self.0.function(getter)?;
            let mut length = 0;
            succeeded(size(program, &mut length))?;
            let mut bytes = vec![0; length];
            succeeded(get(program, bytes.as_mut_ptr())).map(|()| bytes)
        }
    }
}

fn succeeded(status: c_int) -> Result<(), Error> {
    if status == 0 { Ok(()) } else { Err(Error(format!("NVRTC error {status}"))) }
}
