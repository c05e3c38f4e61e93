//! The two messages between the planner and the monitor.
//!
//! Each is a version byte, the message in postcard's format, and a little-endian CRC-32C of all that precedes it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Denial, NoPlanCause, Pose, State, Trajectory};

const VERSION: u8 = 1;
/// At these lengths it detects every error of up to three bits, and every burst of up to 32.
const CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
/// Holds the longest of either message: a status with 128 points of 40 bytes.
const MAX_BYTES: usize = 5200;

/// The most poses in a plan.
pub const MAX_POSES: usize = 64;
/// Poses that are [`STEP_NS`](crate::STEP_NS) apart, in the odometry's frame.
pub type Poses = heapless::Vec<Pose, MAX_POSES>;
/// Identifies a model or a camera rig.
pub type Hash = [u8; 32];

/// What the planner sends on every cycle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// Drawn at random when the planner starts.
    pub planner_boot_id: u64,
    /// From the monitor's newest [`Status`].
    pub monitor_boot_id: u64,
    /// Rises with every message, with or without a plan.
    pub sequence: u64,
    /// The ROS time of the images.
    pub capture_ns: i64,
    /// The plan, or why there is none.
    pub body: Body,
}

/// A plan, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "this crate has no heap to box a plan on")]
pub enum Body {
    /// A plan to check.
    Plan(Plan),
    /// It is reported, and refreshes nothing.
    NoPlan(NoPlanCause),
}

/// Exactly the poses that the planner wants driven, and where they come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The bundle's hash.
    pub model_hash: Hash,
    /// The calibration's hash.
    pub rig_hash: Hash,
    /// Whether the mode, steps and samples in use passed validation on this engine.
    pub validated: bool,
    /// Whether the model is marked as for simulation only.
    pub simulation_only: bool,
    /// The ROS time of the first pose, from the capture up to the time of sending.
    pub start_ns: i64,
    /// They reach to within 0.2 s of the horizon.
    pub poses: Poses,
}

/// What the monitor tells the planner on every tick.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Drawn at random when the monitor starts.
    pub monitor_boot_id: u64,
    /// While it is armed, only validated settings are approved.
    pub state: State,
    /// What the vehicle is following, for the next plan to blend into. There is none in shadow.
    pub published: Option<Trajectory>,
}

impl Proposal {
    /// The bytes to send.
    pub fn encode(&self) -> heapless::Vec<u8, MAX_BYTES> {
        seal(self)
    }

    /// The proposal in `bytes`, or [`Denial::Corrupt`] or [`Denial::Version`].
    pub fn decode(bytes: &[u8]) -> Result<Self, Denial> {
        open(bytes)
    }
}

impl Status {
    /// The bytes to send.
    pub fn encode(&self) -> heapless::Vec<u8, MAX_BYTES> {
        seal(self)
    }

    /// The status in `bytes`, or [`Denial::Corrupt`] or [`Denial::Version`].
    pub fn decode(bytes: &[u8]) -> Result<Self, Denial> {
        open(bytes)
    }
}

fn seal(message: &impl Serialize) -> heapless::Vec<u8, MAX_BYTES> {
    let mut bytes = heapless::Vec::new();
    postcard::to_extend(&(VERSION, message), &mut bytes).expect("every message serialises");
    let crc = CRC.checksum(&bytes);
    bytes.extend(crc.to_le_bytes());
    bytes
}

fn open<M: DeserializeOwned>(bytes: &[u8]) -> Result<M, Denial> {
    let (covered, crc) = bytes.split_last_chunk().ok_or(Denial::Corrupt)?;
    let (&version, payload) = covered.split_first().ok_or(Denial::Corrupt)?;
    if CRC.checksum(covered) != u32::from_le_bytes(*crc) {
        return Err(Denial::Corrupt);
    }
    if version != VERSION {
        return Err(Denial::Version);
    }
    postcard::from_bytes_exact(payload).or(Err(Denial::Corrupt))
}
