//! A Jetson's power mode, temperatures and memory, from files that any user may read. This has never run on a Jetson.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::backend::{Size, kernel_bytes};

const INTERVAL: Duration = Duration::from_secs(1);
/// A zone whose block is powered down reads -256 °C, or cannot be read.
const LOWEST_C: f64 = -100.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
struct PowerMode {
    id: u32,
    name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Temperatures {
    first_c: f64,
    max_c: f64,
    last_c: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Jetson {
    module: String,
    power_mode: Option<PowerMode>,
    /// By thermal zone.
    temperatures: BTreeMap<String, Temperatures>,
    /// The most by which the system's available memory fell. Unlike the resident memory, it counts the GPU's.
    system_memory_bytes: Option<u64>,
}

impl Jetson {
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let mode = match &self.power_mode {
            Some(PowerMode { id, name: Some(name) }) => format!("{id} ({name})"),
            Some(PowerMode { id, name: None }) => id.to_string(),
            None => "unknown".into(),
        };
        let taken = |bytes| ("memory", format!("{} taken from the system, the GPU's included", Size(bytes)));
        let zone = |(zone, Temperatures { first_c, max_c, last_c }): (_, &_)| {
            ("heat", format!("{zone}: {first_c:.1} to {last_c:.1} °C, at most {max_c:.1}"))
        };
        let module = ("jetson", format!("{}; power mode {mode}", self.module));
        self.system_memory_bytes
            .map(taken)
            .into_iter()
            .chain([module])
            .chain(self.temperatures.iter().map(zone))
            .collect()
    }
}

pub(super) struct Reading {
    pub time: Instant,
    /// By thermal zone.
    pub celsius: BTreeMap<String, f64>,
    available_bytes: Option<u64>,
}

impl Reading {
    fn take(root: &Path) -> Self {
        let zone = |folder: PathBuf| {
            let celsius = read(&folder, "temp")?.parse::<i32>().map(f64::from).ok()? / 1e3;
            (celsius > LOWEST_C).then_some((read(&folder, "type")?, celsius))
        };
        let folders = root.join("sys/class/thermal").read_dir().into_iter().flatten().flatten();
        Self {
            time: Instant::now(),
            celsius: folders.filter_map(|entry| zone(entry.path())).collect(),
            available_bytes: kernel_bytes(root.join("proc/meminfo"), "MemAvailable"),
        }
    }
}

/// Reads on a thread of its own, since a sensor on a slow bus would delay a plan.
pub(super) struct Watch {
    module: String,
    power_mode: Option<PowerMode>,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Vec<Reading>>,
}

impl Watch {
    /// There is none on another computer.
    pub fn start(root: &Path) -> Option<Self> {
        let is_tegra = read(root, "proc/device-tree/compatible").is_some_and(|list| list.contains("nvidia,tegra"));
        if !is_tegra && !root.join("etc/nv_tegra_release").exists() {
            return None;
        }
        let module = read(root, "proc/device-tree/model").unwrap_or_else(|| "a Jetson".into());
        let (power_mode, mut readings) = (power_mode(root), vec![Reading::take(root)]);
        let (root, (stop, stopped)) = (root.to_owned(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            loop {
                let goes_on = stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
                readings.push(Reading::take(&root));
                if !goes_on {
                    return readings;
                }
            }
        });
        Some(Self { module, power_mode, stop, thread })
    }

    pub fn finish(self) -> (Jetson, Vec<Reading>) {
        let Self { module, power_mode, stop, thread } = self;
        drop(stop);
        let readings = thread.join().expect("reading does not panic");
        (
            Jetson { module, power_mode, temperatures: temperatures(&readings), system_memory_bytes: fall(&readings) },
            readings,
        )
    }
}

fn temperatures(readings: &[Reading]) -> BTreeMap<String, Temperatures> {
    let mut zones = BTreeMap::new();
    for (zone, &now_c) in readings.iter().flat_map(|reading| &reading.celsius) {
        let seen = zones.entry(zone.clone()).or_insert(Temperatures { first_c: now_c, max_c: now_c, last_c: now_c });
        (seen.max_c, seen.last_c) = (seen.max_c.max(now_c), now_c);
    }
    zones
}

fn fall(readings: &[Reading]) -> Option<u64> {
    let available = readings.iter().filter_map(|reading| reading.available_bytes);
    Some(available.clone().next()? - available.min()?)
}

/// nvpmodel's status is like `pmode:0002 fmode:quiet`, and its config has a line for each mode, like
/// `< POWER_MODEL ID=2 NAME=MODE_30W >`.
fn power_mode(root: &Path) -> Option<PowerMode> {
    let id = field(&read(root, "var/lib/nvpmodel/status")?, "pmode:")?.parse().ok()?;
    let config = read(root, "etc/nvpmodel.conf").unwrap_or_default();
    let mut modes = config.lines().filter(|line| line.trim_start().starts_with('<') && line.contains("POWER_MODEL"));
    let line = modes.find(|line| field(line, "ID=").and_then(|text| text.parse().ok()) == Some(id));
    Some(PowerMode { id, name: line.and_then(|line| field(line, "NAME=")).map(String::from) })
}

fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split(|letter: char| letter.is_whitespace() || letter == '>').find_map(|word| word.strip_prefix(key))
}

/// The device tree ends its strings with a zero byte.
fn read(folder: &Path, name: &str) -> Option<String> {
    let bytes = std::fs::read(folder.join(name)).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_counts_from_when_it_first_answers() {
        let reading = |(gpu_c, available): (Option<f64>, u64)| Reading {
            time: Instant::now(),
            celsius: gpu_c.map(|gpu_c| ("gpu".into(), gpu_c)).into_iter().collect(),
            available_bytes: Some(available),
        };
        let readings = [(None, 900), (Some(50.0), 300), (Some(71.5), 950), (Some(64.0), 400), (None, 500)].map(reading);
        assert_eq!(temperatures(&readings)["gpu"], Temperatures { first_c: 50.0, max_c: 71.5, last_c: 64.0 });
        assert_eq!(fall(&readings), Some(600));
    }
}
