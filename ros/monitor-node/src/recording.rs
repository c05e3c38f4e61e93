//! Recorded runs, and their replay.
//!
//! A recording holds every message that the monitor consumed, in order, logged at the ROS time that the monitor was
//! given with it. A status message stands for each tick. The monotonic time follows from the last clock message.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use physwam_bag::{Bag, Channel, Record, Recorder};
use physwam_msgs::{Message, StringMsg, UInt8MultiArray};
use physwam_safety::{Now, Status};
use serde::{Deserialize, Serialize};

use crate::report::json;
use crate::{Reply, Settings, Source, StateReport, Supervisor, VerdictReport};

/// The node's name in a recording.
pub const NODE: &str = "monitor";
/// The versions differ in their monitor's foresight, which [`supervisor`] restores.
const VERSION: u32 = 3;
const METADATA_KEY: &str = "run";
/// Holds the ROS time less the monotonic time, in nanoseconds, whenever that changes.
const CLOCK_TOPIC: &str = "/physwam/monitor/clock_offset_ns";

/// What a replay needs besides the messages.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub boot_id: u64,
    pub settings: Settings,
    pub inputs: BTreeMap<String, Source>,
    pub status_topic: String,
    pub state_topic: String,
    pub verdict_topic: String,
}

pub(crate) struct Recording {
    pub recorder: Recorder,
    clock: Channel,
    offset_ns: Option<i64>,
}

impl Recording {
    pub fn start(folder: &Path, run: &Run) -> anyhow::Result<Self> {
        let metadata = [("run_version", &*VERSION.to_string()), (METADATA_KEY, &json(run).data)];
        let recorder = Recorder::start(folder, NODE, &metadata)?;
        Ok(Self { clock: recorder.channel::<StringMsg>(CLOCK_TOPIC), recorder, offset_ns: None })
    }

    /// Comes before anything is recorded at `now`.
    pub fn note(&mut self, now: Now) {
        let offset_ns = now.ros_ns - now.steady_ns;
        if self.offset_ns.replace(offset_ns) != Some(offset_ns) {
            self.clock.record_message(now.ros_ns, &json(&offset_ns));
        }
    }
}

/// A recorded run against the same events, judged again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Comparison {
    /// How many recorded verdicts were compared.
    pub verdicts: u64,
    /// How many ticks were compared, by their state, their faults and the trajectory for the vehicle.
    pub ticks: u64,
    /// How many of either differ.
    pub differences: u64,
    /// The first that differs, with its time.
    pub first_difference: Option<String>,
    /// The replay's verdicts, counted by `approved` or by the reason.
    pub outcomes: BTreeMap<String, u64>,
}

impl Comparison {
    /// Whether there was something to compare, and all of it was the same.
    pub fn passed(&self) -> bool {
        self.differences == 0 && self.verdicts + self.ticks > 0
    }

    fn compare<T: PartialEq>(&mut self, record: &Record, recorded: T, replayed: Option<T>, show: fn(&T) -> String) {
        if replayed.as_ref() != Some(&recorded) {
            self.differences += 1;
            self.first_difference.get_or_insert_with(|| {
                let (recorded, replayed) = (show(&recorded), replayed.as_ref().map_or("nothing".into(), show));
                format!("at {} ns, {} had {recorded}, and the replay has {replayed}", record.time_ns, record.topic.name)
            });
        }
    }
}

/// Feeds a run that `physwam-monitor --record` stored to a new monitor, and compares the two.
pub fn replay(bag: &Bag) -> anyhow::Result<Comparison> {
    let (run, version) = read_run(bag)?;
    let mut supervisor = supervisor(&run, version)?;
    let mut comparison = Comparison::default();
    let (mut offset_ns, mut verdict, mut state) = (0_i64, None, None);
    for record in bag.read(|_| true) {
        let record = record?;
        let topic = &record.topic.name;
        let now = Now { ros_ns: record.time_ns, steady_ns: record.time_ns.saturating_sub(offset_ns) };
        if let Some(&source) = run.inputs.get(topic) {
            if let Ok(Reply::Verdict(judged)) = supervisor.feed(source, &record.data, now) {
                let name = judged.outcome.reason().unwrap_or(judged.outcome.name());
                *comparison.outcomes.entry(name.into()).or_default() += 1;
                verdict = Some(VerdictReport::from(judged));
            }
        } else if topic == CLOCK_TOPIC {
            offset_ns = parse(&record)?;
        } else if *topic == run.verdict_topic {
            comparison.verdicts += 1;
            comparison.compare(&record, parse(&record)?, verdict.take(), |verdict| json(verdict).data);
        } else if *topic == run.status_topic {
            comparison.ticks += 1;
            let output = supervisor.monitor().tick(now);
            state = Some(StateReport::from(&output));
            let Ok(status) = Status::decode(&UInt8MultiArray::decode(&record.data)?.data) else {
                bail!("the status at {} ns is damaged", record.time_ns);
            };
            comparison.compare(&record, status, Some(output.status()), describe);
        } else if *topic == run.state_topic {
            comparison.compare(&record, parse(&record)?, state.take(), |state| json(state).data);
        }
    }
    Ok(comparison)
}

/// The monitor that made a run.
fn supervisor(run: &Run, version: u32) -> anyhow::Result<Supervisor> {
    let mut settings = run.settings.clone();
    if version == 1 {
        settings.section.limits.foresight_s = 0.0;
    }
    let mut supervisor = Supervisor::new(&settings, run.boot_id)?;
    if version == 2 {
        supervisor.monitor().use_first_foresight();
    }
    Ok(supervisor)
}

fn read_run(bag: &Bag) -> anyhow::Result<(Run, u32)> {
    let recording = bag.recording().filter(|recording| recording.node == NODE);
    let recording = recording.context("this bag was not recorded by `physwam-monitor --record`")?;
    let value = |key| recording.metadata.get(key).with_context(|| format!("the recording has no `{key}`"));
    let version = value("run_version")?;
    let known = (1..=VERSION).find(|known| known.to_string() == *version);
    let version =
        known.with_context(|| format!("the run has version {version}, and this release reads 1 to {VERSION}"))?;
    ensure!(
        recording.losses == 0,
        "the disk lost {} messages of this run, so it cannot be repeated; record to a faster disk",
        recording.losses
    );
    Ok((serde_json::from_str(value(METADATA_KEY)?).context("the recording's settings are damaged")?, version))
}

fn parse<T: serde::de::DeserializeOwned>(record: &Record) -> anyhow::Result<T> {
    let value = serde_json::from_str(&StringMsg::decode(&record.data)?.data);
    value.with_context(|| format!("{} is damaged at {} ns", record.topic.name, record.time_ns))
}

fn describe(status: &Status) -> String {
    let points = status.published.as_ref().map_or(&[][..], |trajectory| &trajectory.points);
    format!("{} with {} points, from {:?} to {:?}", status.state.name(), points.len(), points.first(), points.last())
}
