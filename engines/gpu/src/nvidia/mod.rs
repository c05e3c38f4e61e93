//! NVIDIA's driver, NVRTC, cuBLASLt and TensorRT, all loaded at run time.

pub mod card;
pub mod cublas;
pub mod cuda;
pub mod executor;
pub mod nvrtc;
mod shared;
#[cfg(feature = "tensorrt")]
pub mod tensorrt;
