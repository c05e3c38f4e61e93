//! The device of a back end, and whether a bundle fits in it.

use std::fmt;
use std::path::Path;

use physwam_engine::bundle::Part;
use physwam_engine::graph::Graph;
use physwam_engine::script::Script;
use physwam_engine::{Bundle, ModelSpec, Setting};
use physwam_tensorrt::Gpu;
use serde::Serialize;

use super::Backend;

/// What is known of a back end's device without loading a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeviceReport {
    /// The back end that was asked about.
    pub backend: Backend,
    /// None if it has no usable device.
    pub device: Option<String>,
    /// The device's memory.
    pub total_bytes: Option<u64>,
    /// How much of it a new process can have.
    pub available_bytes: Option<u64>,
    /// An estimate of what the bundle runs in.
    pub needed_bytes: Option<u64>,
    /// Whether that much is available.
    pub fits: Option<bool>,
    /// What would stop a run, and its fix.
    pub problem: Option<String>,
}

/// Looks at the device of `backend`, and at what `bundle` needs of it.
pub fn report(backend: Backend, bundle: Option<&Bundle>) -> DeviceReport {
    let mut report = DeviceReport { backend, ..DeviceReport::default() };
    let problem = match backend {
        Backend::Cpu => report.look_at_cpu(bundle),
        Backend::TensorRt => report.look_at_gpu(bundle),
    };
    report.problem = problem.err().map(|error| format!("{error:#}"));
    report.judged()
}

/// Refuses a model that the CPU back end would run out of memory for. It need not be in a bundle yet.
pub fn check_cpu_memory(spec: &ModelSpec, graphs: [&Graph; 2]) -> anyhow::Result<()> {
    let needed = cpu_bytes(spec, graphs)?;
    let Some(available) = system_bytes("MemAvailable").filter(|&available| available < needed) else { return Ok(()) };
    let (needed, available) = (Size(needed), Size(available));
    anyhow::bail!("the model needs about {needed} of memory, and {available} is available; use fewer layers, or int8")
}

impl DeviceReport {
    fn look_at_cpu(&mut self, bundle: Option<&Bundle>) -> anyhow::Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.device = Some(format!("{} CPU, {cores} cores", std::env::consts::ARCH));
        (self.total_bytes, self.available_bytes) = (system_bytes("MemTotal"), system_bytes("MemAvailable"));
        if let Some(bundle) = bundle {
            let [encoder, denoiser] = Part::ALL.map(|part| bundle.network(part));
            self.needed_bytes = Some(cpu_bytes(bundle.spec(), [&encoder?.graph, &denoiser?.graph])?);
        }
        Ok(())
    }

    fn look_at_gpu(&mut self, bundle: Option<&Bundle>) -> anyhow::Result<()> {
        let gpu = Gpu::find();
        self.needed_bytes = bundle.map(|bundle| physwam_tensorrt::needed_bytes(bundle, gpu.as_ref().ok()));
        let gpu = gpu?;
        self.device = Some(gpu.to_string());
        let memory = gpu.memory()?;
        self.total_bytes = Some(memory.total_bytes);
        self.available_bytes = if memory.shared { system_bytes("MemAvailable") } else { Some(memory.free_bytes) };
        Ok(bundle.map_or(Ok(()), |bundle| gpu.check(bundle))?)
    }

    /// Too little memory comes before other problems, since no rebuild mends it.
    fn judged(mut self) -> Self {
        if let (Some(needed), Some(available), Some(total)) =
            (self.needed_bytes, self.available_bytes, self.total_bytes)
        {
            self.fits = Some(needed <= available);
            if needed > available {
                let fix = if needed <= total { "stop other programs" } else { "use a smaller precision or model" };
                self.problem = Some(format!("the bundle does not fit in the memory that is available; {fix}"));
            }
        }
        self
    }
}

/// The weights, the prompt table, and the keys and values of the default setting.
fn cpu_bytes(spec: &ModelSpec, graphs: [&Graph; 2]) -> anyhow::Result<u64> {
    let script = Script::new(spec, Setting::default_for(spec))?;
    let rows = spec.prompts.table_rows() + script.text_rows + script.rows;
    let cache = 2 * spec.layers * rows * spec.key_width * size_of::<f32>();
    Ok(cache as u64 + graphs.into_iter().map(physwam_cpu::loaded_bytes).sum::<u64>())
}

fn system_bytes(field: &str) -> Option<u64> {
    kernel_bytes("/proc/meminfo", field)
}

/// A size from one of the kernel's lists, such as `VmHWM` in `/proc/self/status`.
pub(crate) fn kernel_bytes(path: impl AsRef<Path>, field: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(1024 * value.split_whitespace().next()?.parse::<u64>().ok()?)
}

/// Bytes, for people.
pub(crate) struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1_000_000_000 => write!(f, "{} MB", self.0.div_ceil(1_000_000)),
            bytes => write!(f, "{:.1} GB", bytes as f64 / 1e9),
        }
    }
}

impl fmt::Display for DeviceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.backend, self.device.as_deref().unwrap_or("no device"))?;
        if let (Some(available), Some(total)) = (self.available_bytes, self.total_bytes) {
            write!(f, ", {} of {} available", Size(available), Size(total))?;
        }
        if let Some(needed) = self.needed_bytes {
            let verdict = if self.fits == Some(true) { ", and fits" } else { "" };
            write!(f, "; the bundle needs about {}{verdict}", Size(needed))?;
        }
        self.problem.iter().flat_map(|problem| problem.lines()).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_fits_only_in_the_memory_that_is_available() {
        for (needed, fix) in [(4, None), (5, Some("stop other programs")), (9, Some("a smaller precision"))] {
            let (needed_bytes, available_bytes, total_bytes) = (Some(needed), Some(4), Some(8));
            let report = DeviceReport { needed_bytes, available_bytes, total_bytes, ..Default::default() }.judged();
            assert_eq!(report.fits, Some(fix.is_none()));
            assert_eq!(report.problem.is_some(), fix.is_some());
            assert!(report.to_string().contains(fix.unwrap_or("and fits")), "{report}");
        }
    }

    #[test]
    fn the_cpu_reports_the_memory_of_the_system() {
        let report = report(Backend::Cpu, None);
        assert!((1..=report.total_bytes.unwrap()).contains(&report.available_bytes.unwrap()));
        assert_eq!((report.fits, report.problem), (None, None));
    }
}
