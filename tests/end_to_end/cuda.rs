//! The CUDA back end, where it cannot run.

use std::ffi::OsStr;
use std::process::Command;

use crate::common::{Run, export, reference};

/// As on a machine with no GPU, whatever this one has.
fn without_a_gpu(args: &[&dyn AsRef<OsStr>]) -> Run {
    Run::of(Command::new(env!("CARGO_BIN_EXE_physwam")).args(args).env("CUDA_VISIBLE_DEVICES", ""))
}

#[test]
fn without_a_gpu_nothing_falls_back_to_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    let (bundle, bag) = (export(&reference("edge").join("checkpoint"), folder.path()), reference("edge").join("bag"));
    without_a_gpu(&[&"replay", &bag, &"--model", &bundle, &"--backend", &"CUDA"]).refused("the NVIDIA driver");
    without_a_gpu(&[&"bench", &"--model", &"random:nano", &"--backend", &"cuda"]).refused("the NVIDIA driver");

    let report = without_a_gpu(&[&"inspect", &bundle, &"--json"]).passed().json();
    let device = &report["devices"][2];
    assert_eq!(device["backend"], "cuda");
    assert!(device["device"].is_null() && device["needed_bytes"].as_u64().unwrap() > 1 << 30, "{device}");
}
