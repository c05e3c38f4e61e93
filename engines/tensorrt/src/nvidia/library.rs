//! Finds TensorRT at run time, checks its version, and turns its log into ours.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::ffi;
use crate::Error;
use crate::device::Call;

/// The errors that TensorRT has logged during the call in progress. Its threads share one logger.
static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_ERRORS: usize = 8;
/// Values of `ILogger::Severity`. Lower ones are errors.
const WARNING: i32 = 2;
const INFO: i32 = 3;

/// One of NVIDIA's libraries. It is never unloaded, since they leave threads and exit handlers behind.
#[derive(Clone, Copy)]
pub struct Shared(&'static libloading::Library);

impl Shared {
    pub fn open(name: &str) -> Result<Self, Error> {
        // SAFETY: NVIDIA's libraries ask nothing of the process that loads them.
        Ok(Self(Box::leak(Box::new(unsafe { libloading::Library::new(name) }.map_err(reason)?))))
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, Error> {
        // SAFETY: the caller gives the type, and the library stays loaded.
        Ok(*unsafe { self.0.get::<F>(name) }.map_err(reason)?)
    }
}

/// The loader's own words.
fn reason(error: libloading::Error) -> Error {
    error.source().map_or_else(|| Error::new(&error), Error::new)
}

/// A TensorRT that suits the headers that the shim was compiled with.
pub struct TensorRt {
    /// With its full version.
    pub name: String,
    pub is_rtx: bool,
    pub create_builder: ffi::Create,
    pub create_runtime: ffi::Create,
    parser_file: String,
}

impl TensorRt {
    pub fn get() -> Result<&'static Self, Error> {
        static FOUND: OnceLock<Result<TensorRt, Error>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref().map_err(Error::clone)
    }

    fn find() -> Result<Self, Error> {
        // SAFETY: it only stores the callback, and runs once.
        let ffi::Headers { version: wanted, is_rtx } = unsafe { ffi::physwam_trt_start(log) };
        let (product, file, parser_file) = match is_rtx {
            true => ("TensorRT-RTX", "libtensorrt_rtx", "libtensorrt_onnxparser_rtx"),
            false => ("TensorRT", "libnvinfer", "libnvonnxparser"),
        };
        let major = wanted / 10_000;
        let library = Shared::open(&format!("{file}.so.{major}")).map_err(|cause| {
            Error(format!(
                "{product} {major} is missing ({cause}); install it, on a Jetson with `apt install tensorrt`"
            ))
        })?;
        // SAFETY: these are the types in TensorRT's headers. Nothing else is called before the version is checked,
        // since a library that does not match the headers ends the process.
        unsafe {
            let number = |name| library.function::<unsafe extern "C" fn() -> i32>(name).map(|function| function());
            let found = number("getInferLibVersion")?;
            if !serves(found, wanted) {
                return Err(Error(format!(
                    "this physwam is built for {product} {} or a later {major}.x, and {} is installed; \
                     install the package for this JetPack, or build physwam here",
                    dotted(wanted),
                    dotted(found),
                )));
            }
            Ok(Self {
                name: format!("{product} {}.{}", dotted(found), number("getInferLibBuildVersion")?),
                is_rtx,
                create_builder: library.function("createInferBuilder_INTERNAL")?,
                create_runtime: library.function("createInferRuntime_INTERNAL")?,
                parser_file: format!("{parser_file}.so.{major}"),
            })
        }
    }

    /// Only a build needs the parser.
    pub fn create_parser(&self) -> Result<ffi::CreateParser, Error> {
        let library = Shared::open(&self.parser_file)
            .map_err(|cause| Error(format!("TensorRT's ONNX parser is missing ({cause}); install it")))?;
        // SAFETY: that is its type in NvOnnxParser.h.
        unsafe { library.function("createNvOnnxParser_INTERNAL") }
    }
}

/// Within a major version, later libraries keep the interfaces of earlier headers.
fn serves(library: i32, headers: i32) -> bool {
    library / 10_000 == headers / 10_000 && library / 100 >= headers / 100
}

fn dotted(version: i32) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

unsafe extern "C" fn log(severity: i32, message: *const c_char) {
    // SAFETY: TensorRT passes a terminated string that lasts for the call.
    let text = || unsafe { CStr::from_ptr(message) }.to_string_lossy().trim().to_owned();
    let mut errors = ERRORS.lock().unwrap_or_else(PoisonError::into_inner);
    match severity {
        ..WARNING if errors.len() < MOST_ERRORS => errors.push(text()),
        ..=WARNING => tracing::warn!("TensorRT: {}", text()),
        INFO => tracing::debug!("TensorRT: {}", text()),
        _ => tracing::trace!("TensorRT: {}", text()),
    }
}

/// Takes the errors that were logged since the last call. Some of TensorRT's functions report in no other way.
pub fn outcome(succeeded: bool) -> Result<(), Error> {
    let errors = std::mem::take(&mut *ERRORS.lock().unwrap_or_else(PoisonError::into_inner));
    if succeeded && errors.is_empty() { Ok(()) } else { Err(Error(format!("TensorRT failed: {}", errors.join("; ")))) }
}

/// A call's ports as the shim takes them.
pub struct Ports {
    ports: Vec<ffi::Port>,
    _names: Vec<CString>,
}

impl Ports {
    /// From the call at its least, usual and greatest sizes.
    pub fn new(calls: [&Call; 3]) -> Self {
        let first = &calls[0].ports;
        let names: Vec<_> = first.iter().map(|port| CString::new(&*port.name).expect("no name holds NUL")).collect();
        let ports = first.iter().zip(&names).enumerate().map(|(index, (port, name))| ffi::Port {
            name: name.as_ptr(),
            address: port.address.0,
            rows: calls.map(|call| call.ports[index].rows as i64),
            width: port.width as i64,
        });
        Self { ports: ports.collect(), _names: names }
    }

    /// Valid as long as `self`.
    pub fn raw(&self) -> ffi::Ports {
        ffi::Ports { first: self.ports.as_ptr(), count: self.ports.len() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_serves_headers_of_its_major_version_that_are_no_newer() {
        for (library, served) in [(100300, true), (101601, true), (100200, false), (110400, false), (8601, false)] {
            assert_eq!(serves(library, 100301), served, "{}", dotted(library));
        }
    }
}
