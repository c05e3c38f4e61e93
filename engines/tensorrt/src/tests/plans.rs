//! The engine's buffers, work and waits.

use std::time::{Duration, Instant};

use physwam_cpu::CpuEngine;
use physwam_engine::probe::{Scene, distance};
use physwam_engine::{Attention, Crop, EngineError, Frame, Mode, PlanRequest, Precision, Setting};

use super::stand_in::Controls;
use super::{build_and_open, check_conformance, export, fresh_bundle};
use crate::device::Address;
use crate::profile;
use crate::queue::Queue;
use crate::workspace::Workspace;

fn direct() -> Setting {
    Setting::new(Mode::Direct, 2, 2)
}

#[test]
fn the_engine_passes_the_conformance_suite() {
    let (_folder, bundle) = fresh_bundle();
    assert!(Workspace::new(bundle.spec(), Address(0), 256).spare.is_none());
    check_conformance(&Controls::default().orin(), &bundle);
}

#[test]
fn keys_whose_rows_are_not_aligned_still_reproduce_the_probes() {
    let (_folder, bundle) = export("nano", Precision::F32);
    assert!(Workspace::new(bundle.spec(), Address(0), 1024).spare.is_some());
    build_and_open(&Controls::default().gpu::<1024>("TensorRT", "a stricter GPU"), &bundle);
}

#[test]
fn the_most_candidates_fit_the_workspace_and_the_profiles() {
    let (_folder, bundle) = fresh_bundle();
    let (mut engine, scene) = (build_and_open(&Controls::default().orin(), &bundle), Scene::new(bundle.spec()));
    let mut cpu = CpuEngine::open(&bundle, None).unwrap();
    let focused = Setting { joint_steps: 2, ..Setting::new(Mode::Focused, 3, Setting::MAX_SAMPLES) };
    for setting in [focused, Setting::new(Mode::Direct, 2, Setting::MAX_SAMPLES)] {
        let [ours, theirs] = [engine.as_mut(), &mut cpu].map(|engine| scene.plan(engine, setting).unwrap());
        assert!(distance(&ours, &theirs) < 1e-4, "{setting}");
    }
}

#[test]
fn a_model_trained_for_direct_sets_no_memory_aside_for_video() {
    let joint = fresh_bundle().1.spec().clone();
    let direct = physwam_engine::ModelSpec { attention: Attention::Direct, ..joint.clone() };
    let most_tokens = |spec| profile::profiles(spec).iter().map(|range| range[2].tokens).collect::<Vec<_>>();
    assert_eq!(most_tokens(&direct), most_tokens(&joint)[..2]);
    let bytes = |spec| Workspace::new(spec, Address(0), 256).bytes;
    assert!(bytes(&direct) < bytes(&joint));
}

#[test]
fn a_plan_is_one_launch_between_its_copies_and_allocates_only_for_a_larger_frame() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    let (mut engine, scene) = (build_and_open(&controls.orin(), &bundle), Scene::new(bundle.spec()));
    engine.prepare(direct()).unwrap();
    let (small, noise, data) = (scene.frames(), scene.noise(direct()), vec![9; 3 * 300 * 200]);
    let mut large = small.clone();
    large[1] = Frame { data: &data, width: 300, height: 200, stride: 900, crop: Crop::whole(300, 200), ..small[1] };
    let mut calls = |frames| {
        controls.panel().log.clear();
        engine.plan(&scene.request(frames, &noise, direct())).unwrap();
        controls.panel().log.clone()
    };
    let steady = ["upload", "upload", "upload", "upload", "launch", "download"];
    assert_eq!(calls(&small), steady);
    assert_eq!(calls(&large), ["upload", "allocate", "allocate", "upload", "upload", "upload", "launch", "download"]);
    assert_eq!((calls(&large), calls(&small)), (steady.to_vec(), steady.to_vec()));
}

#[test]
fn a_stalled_gpu_gives_late_plans_and_is_sent_no_more_until_it_is_done() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    let (mut engine, scene) = (build_and_open(&controls.orin(), &bundle), Scene::new(bundle.spec()));
    let expected = scene.plan(engine.as_mut(), direct()).unwrap();
    let (frames, noise) = (scene.frames(), scene.noise(direct()));
    controls.panel().log.clear();
    controls.panel().hangs = true;
    let launches = || controls.panel().log.iter().filter(|&&call| call == "launch").count();
    let stalled =
        PlanRequest { is_late: &|| launches() > 0, history: [0.0; 9], ..scene.request(&frames, &noise, direct()) };
    assert_eq!(engine.plan(&stalled), Err(EngineError::Late));
    let sent = controls.panel().log.clone();
    assert!(engine.plan(&stalled).is_err());
    assert_eq!(controls.panel().log, sent);

    controls.panel().hangs = false;
    assert_eq!(scene.plan(engine.as_mut(), direct()).unwrap(), expected);
}

#[test]
fn a_hung_gpu_is_named_with_no_deadline_and_its_engine_can_be_dropped() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    let (mut engine, scene) = (build_and_open(&controls.orin(), &bundle), Scene::new(bundle.spec()));
    scene.plan(engine.as_mut(), direct()).unwrap();
    controls.panel().hangs = true;
    for _ in 0..2 {
        let error = scene.plan(engine.as_mut(), direct()).unwrap_err();
        assert!(matches!(&error, EngineError::Backend(cause) if cause.starts_with("the GPU hung")), "{error}");
    }
}

#[test]
fn work_that_ends_while_no_one_waits_is_not_hung() {
    let mut queue = Queue::new(Controls::default().device::<256>());
    let started = Instant::now();
    queue.start(Duration::ZERO);
    assert!(queue.wait(&|| true).unwrap() <= started.elapsed());
}

#[test]
fn a_failed_launch_gives_its_cause_and_never_the_last_plan() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    let (mut engine, scene) = (build_and_open(&controls.orin(), &bundle), Scene::new(bundle.spec()));
    scene.plan(engine.as_mut(), direct()).unwrap();
    controls.panel().faults = true;
    for _ in 0..2 {
        let error = scene.plan(engine.as_mut(), direct()).unwrap_err();
        assert_eq!(error, EngineError::Backend("CUDA failed: an illegal memory access was encountered".into()));
    }
}
