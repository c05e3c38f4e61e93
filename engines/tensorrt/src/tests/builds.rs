//! Which engines are stored, kept and refused.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use physwam_engine::bundle::Part;
use physwam_engine::{Bundle, Precision};

use super::stand_in::Controls;
use super::{build, build_and_open, export, fresh_bundle};
use crate::store::{self, Draft};
use crate::{BuildOptions, Built, Gpu, has_engines, needed_bytes};

#[track_caller]
fn assert_refused(gpu: &Gpu, bundle: &Bundle, cause: &str) {
    let error = gpu.open(bundle).err().expect("a refusal").to_string();
    assert!(error.contains(cause), "{error}");
    assert!(error.ends_with(&format!("run `physwam build '{}'`", bundle.path().display())), "{error}");
}

/// The engines' files, after a check that no draft is left.
fn stored(bundle: &Bundle) -> BTreeMap<PathBuf, Vec<u8>> {
    assert!(!bundle.path().join("tensorrt.partial").exists());
    let paths = fs::read_dir(store::folder(bundle)).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn force(gpu: &Gpu, bundle: &Bundle) -> Result<Built, crate::Error> {
    gpu.build(bundle, &BuildOptions { force: true, timing_cache: None }, &|_, _| ())
}

#[test]
fn sound_engines_are_kept_and_new_ones_have_another_identity() {
    let (gpu, (_folder, bundle)) = (Controls::default().orin(), fresh_bundle());
    assert_refused(&gpu, &bundle, "no TensorRT engines");
    assert!(!has_engines(&bundle));
    let identity = build_and_open(&gpu, &bundle).identity().to_owned();
    assert_eq!(build(&gpu, &bundle), Built::UpToDate);
    assert!(has_engines(&bundle));
    assert_eq!(gpu.open(&bundle).unwrap().identity(), identity);
    assert_eq!(Bundle::open(bundle.path()).unwrap().hash(), bundle.hash());

    force(&gpu, &bundle).unwrap();
    assert_ne!(gpu.open(&bundle).unwrap().identity(), identity);
    assert_eq!(stored(&bundle).len(), 4);
}

#[test]
fn engines_for_another_tensorrt_gpu_or_graph_are_refused_with_the_command_that_mends_it() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    build(&controls.orin(), &bundle);
    let (_other_folder, other) = export("edge", Precision::Bf16);
    fs::create_dir(store::folder(&other)).unwrap();
    for (path, bytes) in stored(&bundle) {
        fs::write(store::folder(&other).join(path.file_name().unwrap()), bytes).unwrap();
    }
    assert_refused(&controls.orin(), &other, "another graph");

    let (upgraded, thor) =
        (controls.gpu::<256>("TensorRT 10.7.0.23", "Orin"), controls.gpu::<256>("TensorRT 10.3.0.30", "Thor"));
    assert_refused(&upgraded, &bundle, "built for TensorRT 10.3.0.30, and this is TensorRT 10.7.0.23");
    assert_refused(&thor, &bundle, "built for Orin, and this is Thor");
    assert!(thor.check(&bundle).is_err());
    build_and_open(&thor, &bundle);
    assert_eq!(thor.check(&bundle), Ok(()));
}

#[test]
fn damaged_engines_are_refused_and_built_again() {
    let (gpu, (_folder, bundle)) = (Controls::default().orin(), fresh_bundle());
    build(&gpu, &bundle);
    for (file, contents, cause) in [
        ("denoiser.engine", "", "altered or cut"),
        ("encoder.engine", "{}", "altered or cut"),
        ("engines.json", "{", "engines.json: EOF"),
        ("engines.json", r#"{"format_version": 2}"#, "format 2, not 1"),
    ] {
        fs::write(store::folder(&bundle).join(file), contents).unwrap();
        assert_refused(&gpu, &bundle, cause);
        assert!(matches!(build(&gpu, &bundle), Built::Stored { .. }));
    }
}

#[test]
fn engines_that_miss_the_probes_are_neither_stored_nor_opened() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    let gpu = controls.orin();
    build(&gpu, &bundle);
    let before = stored(&bundle);
    controls.panel().miscompiles = true;
    assert!(matches!(force(&gpu, &bundle), Ok(Built::Rejected(cause)) if cause.contains("misses the bundle's probe")));
    assert_eq!(stored(&bundle), before);

    controls.panel().miscomputes = true;
    assert_refused(&gpu, &bundle, "misses the bundle's probe vectors");
    controls.panel().timings.clear();
    assert!(matches!(build(&gpu, &bundle), Built::Rejected(_)));
    assert!(controls.panel().timings[0].is_empty(), "the timings of a wrong engine are not used again");
}

#[test]
fn a_build_that_fails_half_way_leaves_the_bundle_as_it_was() {
    let (controls, (_folder, bundle)) = (Controls::default(), fresh_bundle());
    build(&controls.orin(), &bundle);
    let before = stored(&bundle);
    controls.panel().cannot_compile = Some(Part::Denoiser);
    assert_eq!(force(&controls.orin(), &bundle).unwrap_err().to_string(), "building the denoiser: out of memory");
    assert_eq!(stored(&bundle), before);
}

#[test]
fn a_running_build_keeps_others_out_and_a_killed_one_does_not() {
    let (gpu, (_folder, bundle)) = (Controls::default().orin(), fresh_bundle());
    let running = Draft::new(&bundle).unwrap();
    assert!(force(&gpu, &bundle).unwrap_err().to_string().contains("another `physwam build`"));
    assert!(running.folder.exists());

    let leftover = running.folder.join("leftover");
    drop(running);
    fs::create_dir_all(leftover).unwrap();
    build(&gpu, &bundle);
    assert_eq!(stored(&bundle).len(), 4);
}

#[test]
fn timings_carry_over_from_the_bundle_or_a_named_file() {
    let (controls, (folder, bundle)) = (Controls::default(), fresh_bundle());
    let gpu = controls.orin();
    build(&gpu, &bundle);
    fs::remove_file(store::folder(&bundle).join("encoder.engine")).unwrap();
    build(&gpu, &bundle);
    force(&gpu, &bundle).unwrap();
    let options = BuildOptions { force: true, timing_cache: Some(folder.path().join("theirs")) };
    assert!(gpu.build(&bundle, &options, &|_, _| ()).unwrap_err().to_string().contains("theirs: No such file"));
    fs::write(folder.path().join("theirs"), [0; 7]).unwrap();
    gpu.build(&bundle, &options, &|_, _| ()).unwrap();
    assert_eq!(controls.panel().timings.iter().map(Vec::len).collect::<Vec<_>>(), [0, 1, 2, 3, 0, 1, 7, 8]);
}

#[test]
fn the_memory_needed_counts_the_engines_and_their_scratch_once_they_are_built() {
    let (gpu, (_folder, bundle)) = (Controls::default().orin(), fresh_bundle());
    let before = needed_bytes(&bundle, Some(&gpu));
    assert_eq!(before, needed_bytes(&bundle, None));
    let Built::Stored { engine_bytes, weight_bytes } = build(&gpu, &bundle) else { panic!("not stored") };
    assert_eq!(needed_bytes(&bundle, Some(&gpu)), before - weight_bytes + engine_bytes + (1 << 20));
}
