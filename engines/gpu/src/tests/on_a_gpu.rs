//! The CUDA back end: `cargo test --release -- --ignored on_a_gpu`. These fail where there is no GPU.

use std::sync::{Mutex, MutexGuard, PoisonError};

use physwam_cpu::CpuEngine;
use physwam_engine::probe::{Scene, distance};
use physwam_engine::{Attention, Bundle, EngineError, Mode, Precision, Setting, conformance};
use physwam_export::{Backbone, RandomModel, RandomShape};

use super::{export, fresh_bundle, kernels};
use crate::CudaGpu;
use crate::queue::Queue;

/// Freeing memory waits for the whole GPU, which would end another test's capture.
fn gpu() -> (MutexGuard<'static, ()>, CudaGpu) {
    static TURN: Mutex<()> = Mutex::new(());
    (TURN.lock().unwrap_or_else(PoisonError::into_inner), CudaGpu::find().unwrap_or_else(|error| panic!("{error}")))
}

/// The reference cases pass the conformance suite. Two layers at each real width, behind the real VAE, agree with the
/// CPU to `tolerance`: cuBLASLt takes other kernels there, and a norm takes a whole block of threads.
fn check(precision: Precision, tolerance: f32) {
    let (_turn, gpu) = gpu();
    for case in ["nano", "edge"] {
        let (_folder, bundle) = export(case, precision);
        conformance::check(&bundle, gpu.open(&bundle).unwrap().as_mut(), &mut CpuEngine::open(&bundle, None).unwrap());
    }
    for backbone in Backbone::ALL {
        let shape = RandomShape { backbone, layers: Some(2), front: (416, 234), attention: Attention::Direct };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bundle");
        RandomModel::new(&shape, precision, 4).unwrap().write(&path, &|_, _, _| ()).unwrap();
        let bundle = Bundle::open(&path).unwrap();
        let (scene, setting) = (Scene::new(bundle.spec()), Setting::new(Mode::Direct, 4, 8));
        let expected = scene.plan(&mut CpuEngine::open(&bundle, None).unwrap(), setting).unwrap();
        let missed = distance(&scene.plan(gpu.open(&bundle).unwrap().as_mut(), setting).unwrap(), &expected);
        println!("{backbone:?} in {precision:?} is off by {missed}");
        assert!(missed < tolerance);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn f32_agrees_with_the_cpu() {
    check(Precision::F32, 1e-4);
}

#[test]
#[ignore = "needs a GPU"]
fn f16_agrees_with_the_cpu() {
    check(Precision::F16, 2e-3);
}

#[test]
#[ignore = "needs a GPU"]
fn bf16_agrees_with_the_cpu() {
    check(Precision::Bf16, 1e-2);
}

#[test]
#[ignore = "needs a GPU"]
fn int8_agrees_with_the_cpu() {
    check(Precision::Int8, 3e-2);
}

#[test]
#[ignore = "needs a GPU"]
fn values_that_are_not_finite_give_no_plan_and_leave_no_trace() {
    let (_turn, gpu) = gpu();
    for (precision, expected) in [(Precision::Bf16, EngineError::NotFinite), (Precision::Int8, EngineError::Overflow)] {
        let (_folder, bundle) = export("nano", precision);
        let (mut engine, sound) = (gpu.open(&bundle).unwrap(), Scene::new(bundle.spec()));
        let (mut wild, setting) = (sound.clone(), Setting::new(Mode::Direct, 2, 2));
        wild.rays.fill([f32::MAX; 6]);
        let before = sound.plan(engine.as_mut(), setting).unwrap();
        assert_eq!(wild.plan(engine.as_mut(), setting), Err(expected));
        assert_eq!(sound.plan(engine.as_mut(), setting).unwrap(), before);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_engine_moves_between_threads_and_a_second_gives_the_same_bits() {
    let ((_turn, gpu), (_folder, bundle)) = (gpu(), fresh_bundle());
    let (mut first, mut second) = (gpu.open(&bundle).unwrap(), gpu.open(&bundle).unwrap());
    assert_eq!((first.identity(), first.arithmetic()), (second.identity(), second.arithmetic()));
    let (scene, setting) = (Scene::new(bundle.spec()), Setting::new(Mode::Focused, 3, Setting::MAX_SAMPLES));
    let expected = scene.plan(first.as_mut(), setting).unwrap();
    assert_eq!(std::thread::spawn(move || scene.plan(second.as_mut(), setting)).join().unwrap(), Ok(expected));
}

#[test]
#[ignore = "needs a GPU"]
fn the_kernels_agree_with_the_cpu() {
    let ((_turn, gpu), (_folder, bundle)) = (gpu(), fresh_bundle());
    let mut queue = Queue::new(gpu.device(&bundle).unwrap());
    kernels::check_conversion(&mut queue);
    kernels::check_sampler(&mut queue);
}
