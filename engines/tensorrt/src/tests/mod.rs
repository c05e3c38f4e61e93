//! All but `on_a_gpu` run on a stand-in for the device, so they say nothing about CUDA or TensorRT.

mod builds;
mod kernels;
#[cfg(feature = "tensorrt")]
mod on_a_gpu;
mod plans;
mod stand_in;

use std::path::Path;
use std::sync::OnceLock;

use physwam_cpu::CpuEngine;
use physwam_engine::probe::Scene;
use physwam_engine::{Bundle, Engine, Mode, Precision, Setting, conformance};
use tempfile::TempDir;

use crate::{BuildOptions, Built, Gpu};

/// Exports the reference case `nano` or `edge` to a folder whose name needs quoting in a shell.
fn export(case: &str, precision: Precision) -> (TempDir, Bundle) {
    let checkpoint = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference").join(case).join("checkpoint");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my bundle");
    let calibrate = |mut engine: Box<dyn Engine>| {
        Scene::new(engine.spec()).plan(engine.as_mut(), Setting::new(Mode::Joint, 8, 2))?;
        Ok(())
    };
    let options = physwam_export::Options {
        steps: 2,
        precision,
        calibration: (precision == Precision::Int8).then_some(&calibrate),
        decoder: false,
        progress: &|_, _, _| (),
    };
    physwam_export::export(&checkpoint, &path, &options).unwrap();
    (folder, Bundle::open(&path).unwrap())
}

/// A test's own copy of `edge` in f32, which is exported once.
fn fresh_bundle() -> (TempDir, Bundle) {
    static FILES: OnceLock<Vec<(std::ffi::OsString, Vec<u8>)>> = OnceLock::new();
    let files = FILES.get_or_init(|| {
        let (_folder, bundle) = export("edge", Precision::F32);
        let entries = std::fs::read_dir(bundle.path()).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), std::fs::read(entry.path()).unwrap())).collect()
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my bundle");
    std::fs::create_dir(&path).unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(path.join(name), bytes).unwrap());
    (folder, Bundle::open(&path).unwrap())
}

fn build(gpu: &Gpu, bundle: &Bundle) -> Built {
    gpu.build(bundle, &BuildOptions::default(), &|_, _| ()).unwrap()
}

fn build_and_open(gpu: &Gpu, bundle: &Bundle) -> Box<dyn Engine> {
    let built = build(gpu, bundle);
    assert!(matches!(built, Built::Stored { .. }), "{built:?}");
    gpu.open(bundle).unwrap()
}

fn check_conformance(gpu: &Gpu, bundle: &Bundle) {
    conformance::check(bundle, build_and_open(gpu, bundle).as_mut(), &mut CpuEngine::open(bundle, None).unwrap());
}
