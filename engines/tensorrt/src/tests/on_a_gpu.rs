//! `cargo test --release --features tensorrt`. These fail where there is no GPU with TensorRT.

use std::sync::{Mutex, MutexGuard, PoisonError};

use physwam_engine::Precision;

use super::{build, check_conformance, export, fresh_bundle, kernels};
use crate::nvidia::Nvidia;
use crate::queue::Queue;
use crate::{Gpu, store};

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

#[test]
fn the_kernels_agree_with_the_cpu() {
    let ((_turn, gpu), (_folder, bundle)) = (gpu(), fresh_bundle());
    build(&gpu, &bundle);
    let engines = gpu.record(&bundle).unwrap().engines(&store::folder(&bundle)).unwrap();
    let mut queue = Queue::new(Nvidia::find().unwrap().device(&engines).unwrap());
    kernels::check_conversion(&mut queue);
    kernels::check_sampler(&mut queue);
}
