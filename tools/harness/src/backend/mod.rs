//! Opens a bundle on a back end.

mod report;

use std::fmt;
use std::num::NonZeroUsize;

use physwam_cpu::CpuEngine;
use physwam_engine::{Bundle, Engine};
use physwam_tensorrt::Gpu;
pub use report::{DeviceReport, check_cpu_memory, report};
pub(crate) use report::{Size, kernel_bytes};
use serde::{Deserialize, Serialize};

/// Where the model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Backend {
    /// The processor's cores.
    #[default]
    Cpu,
    /// The first GPU, with the engines from `physwam build`.
    TensorRt,
}

impl Backend {
    /// Every back end.
    pub const ALL: [Self; 2] = [Self::Cpu, Self::TensorRt];
}

impl From<Backend> for &str {
    fn from(backend: Backend) -> Self {
        match backend {
            Backend::Cpu => "cpu",
            Backend::TensorRt => "tensorrt",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad((*self).into())
    }
}

impl std::str::FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|&backend| text.eq_ignore_ascii_case(backend.into()));
        known.ok_or_else(|| format!("`{text}` is not a back end; use cpu or tensorrt"))
    }
}

impl TryFrom<String> for Backend {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// An engine that has reproduced the bundle's probe vectors, on that back end and no other.
///
/// With no thread count the CPU uses every core.
pub fn open(bundle: &Bundle, backend: Backend, threads: Option<NonZeroUsize>) -> anyhow::Result<Box<dyn Engine>> {
    match backend {
        Backend::Cpu => Ok(Box::new(CpuEngine::open(bundle, threads)?)),
        Backend::TensorRt => Ok(Gpu::find()?.open(bundle)?),
    }
}
