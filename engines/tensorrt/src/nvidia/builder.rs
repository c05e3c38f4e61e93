//! Compiles an ONNX file to an engine.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ffi;
use super::library::{Ports, TensorRt, outcome};
use crate::Error;
use crate::build::Job;

/// One of the builder's nested phases.
struct Phase {
    name: CString,
    steps: f64,
    done: f64,
}

/// What the builder's threads report to.
struct Listener<'a> {
    job: Job<'a>,
    phases: Vec<Phase>,
}

pub fn compile(library: &TensorRt, job: Job<'_>, has_gpu: bool) -> Result<(), Error> {
    let onnx_path = CString::new(job.onnx.as_os_str().as_bytes()).map_err(Error::new)?;
    let ports: Vec<_> = job.profiles.iter().map(|calls| Ports::new(calls.each_ref())).collect();
    let profiles: Vec<_> = ports.iter().map(Ports::raw).collect();
    let timings = job.timings.clone();
    let listener = Mutex::new(Listener { job, phases: Vec::new() });
    let raw = ffi::Job {
        create_builder: library.create_builder,
        create_parser: library.create_parser()?,
        onnx_path: onnx_path.as_ptr(),
        profiles: profiles.as_ptr(),
        profile_count: profiles.len(),
        timings: timings.as_ptr(),
        timings_bytes: timings.len(),
        has_gpu,
        user: (&raw const listener).cast(),
        phase_started,
        step_done,
        phase_ended,
        keep,
    };
    // SAFETY: all that `raw` points to outlives the call, and the shim keeps none of it.
    let built = unsafe { ffi::physwam_trt_compile(&raw) };
    match outcome(built) {
        // The builder also logs an error for each kernel that it tries and gives up.
        Err(skipped) if built => tracing::warn!("the build went on after this: {skipped}"),
        other => other?,
    }
    Ok(())
}

/// # Safety
/// `user` is the listener of a [`compile`] that has not returned.
unsafe fn listener<'a>(user: *const c_void) -> MutexGuard<'a, Listener<'a>> {
    // SAFETY: as above.
    unsafe { &*user.cast::<Mutex<Listener<'a>>>() }.lock().unwrap_or_else(PoisonError::into_inner)
}

unsafe extern "C" fn phase_started(user: *const c_void, name: *const c_char, steps: i32) {
    // SAFETY: the shim passes the job's `user`, and a terminated string.
    let (mut listener, name) = unsafe { (listener(user), CStr::from_ptr(name)) };
    listener.phases.push(Phase { name: name.into(), steps: steps.max(1).into(), done: 0.0 });
}

unsafe extern "C" fn step_done(user: *const c_void, name: *const c_char, step: i32) {
    // SAFETY: as in `phase_started`.
    let (mut listener, name) = unsafe { (listener(user), CStr::from_ptr(name)) };
    if let Some(phase) = listener.phases.iter_mut().rfind(|phase| *phase.name == *name) {
        phase.done = f64::from(step) + 1.0;
    }
    let done = listener.phases.iter().rfold(0.0, |inner, phase| ((phase.done + inner) / phase.steps).min(1.0));
    (listener.job.progress)(done);
}

unsafe extern "C" fn phase_ended(user: *const c_void, name: *const c_char) {
    // SAFETY: as in `phase_started`.
    let (mut listener, name) = unsafe { (listener(user), CStr::from_ptr(name)) };
    listener.phases.retain(|phase| *phase.name != *name);
}

unsafe extern "C" fn keep(user: *const c_void, engine: *const u8, bytes: usize, timings: *const u8, count: usize) {
    // SAFETY: the shim passes the job's `user`, and two buffers that are not null and last for the call.
    let (mut listener, engine, timings) =
        unsafe { (listener(user), slice::from_raw_parts(engine, bytes), slice::from_raw_parts(timings, count)) };
    (listener.job.keep)(engine);
    *listener.job.timings = timings.to_vec();
}
