//! `cargo test --release --features tensorrt`. These fail where there is no GPU with TensorRT.

use std::sync::{Mutex, MutexGuard, PoisonError};

use physwam_engine::Precision;

use super::{check_conformance, export};
use crate::Gpu;

/// A build times kernels, so it needs the GPU to itself.
fn gpu() -> (MutexGuard<'static, ()>, Gpu) {
    static TURN: Mutex<()> = Mutex::new(());
    (TURN.lock().unwrap_or_else(PoisonError::into_inner), Gpu::find().unwrap_or_else(|error| panic!("{error}")))
}

fn both_architectures_conform(precision: Precision) {
    let (_turn, gpu) = gpu();
    for case in ["nano", "edge"] {
        let (_folder, bundle) = export(case, precision);
        check_conformance(&gpu, &bundle);
    }
}

#[test]
fn f32_passes_the_conformance_suite() {
    both_architectures_conform(Precision::F32);
}

#[test]
fn f16_passes_the_conformance_suite() {
    both_architectures_conform(Precision::F16);
}

#[test]
fn bf16_passes_the_conformance_suite() {
    both_architectures_conform(Precision::Bf16);
}

#[test]
fn int8_passes_the_conformance_suite() {
    both_architectures_conform(Precision::Int8);
}
