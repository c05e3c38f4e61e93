//! The functions and types of `shim/shim.cpp`, which documents them.

use std::ffi::{c_char, c_int, c_void};

use cudarc::driver::sys::CUstream;

/// `createInferBuilder_INTERNAL` and `createInferRuntime_INTERNAL`.
pub type Create = unsafe extern "C" fn(logger: *mut c_void, version: i32) -> *mut c_void;
/// `createNvOnnxParser_INTERNAL`.
pub type CreateParser = unsafe extern "C" fn(network: *mut c_void, logger: *mut c_void, version: c_int) -> *mut c_void;

#[repr(C)]
pub struct Headers {
    pub version: i32,
    pub is_rtx: bool,
}

#[repr(C)]
pub struct Port {
    pub name: *const c_char,
    pub address: u64,
    pub rows: [i64; 3],
    pub width: i64,
}

#[repr(C)]
pub struct Ports {
    pub first: *const Port,
    pub count: usize,
}

#[repr(C)]
pub struct Job {
    pub create_builder: Create,
    pub create_parser: CreateParser,
    pub onnx_path: *const c_char,
    pub profiles: *const Ports,
    pub profile_count: usize,
    pub timings: *const u8,
    pub timings_bytes: usize,
    pub has_gpu: bool,
    pub user: *const c_void,
    pub phase_started: unsafe extern "C" fn(*const c_void, *const c_char, i32),
    pub step_done: unsafe extern "C" fn(*const c_void, *const c_char, i32),
    pub phase_ended: unsafe extern "C" fn(*const c_void, *const c_char),
    pub keep: unsafe extern "C" fn(*const c_void, *const u8, usize, *const u8, usize),
}

unsafe extern "C" {
    pub fn physwam_trt_start(sink: unsafe extern "C" fn(i32, *const c_char)) -> Headers;
    pub fn physwam_trt_compile(job: *const Job) -> bool;
    pub fn physwam_trt_load(create_runtime: Create, data: *const u8, bytes: usize) -> *mut c_void;
    pub fn physwam_trt_scratch_bytes(loaded: *const c_void) -> i64;
    pub fn physwam_trt_unload(loaded: *mut c_void);
    pub fn physwam_trt_bind(
        loaded: *mut c_void,
        profile: i32,
        ports: Ports,
        scratch: u64,
        scratch_bytes: i64,
        stream: CUstream,
    ) -> *mut c_void;
    pub fn physwam_trt_enqueue(context: *mut c_void, stream: CUstream) -> bool;
    pub fn physwam_trt_unbind(context: *mut c_void);
}
