//! The proposal envelope and the safety monitor's state machine.
//!
//! The [`Monitor`] takes events and the time, and returns verdicts and trajectories. It reads no clock, does no I/O
//! and allocates nothing, so the same calls always give the same results.
//!
//! To read it, start at `monitor/mod.rs` (states and latches), then `monitor/review.rs` and `dynamics.rs` (what is
//! denied), then `path.rs` (how speed is limited), then `monitor/foresight.rs` and what it uses (what moves).
#![no_std]

mod approach;
mod clock;
mod config;
mod dynamics;
mod geometry;
mod monitor;
mod movers;
mod names;
mod obstacles;
mod odometry;
mod path;
mod threat;
pub mod topics;
mod trajectory;
mod wire;

pub use clock::Now;
pub use config::{Config, ConfigError, Limits, Simulation, Timeouts, Timing, Tolerance, Vehicle};
pub use dynamics::check_dynamics;
pub use geometry::{Pose, wrap_angle};
pub use monitor::{Ages, Event, Limit, Monitor, Outcome, Output, Rules, Verdict};
pub use names::{Denial, Fault, Faults, LimitCause, NoPlanCause, Refusal, State};
pub use obstacles::{GridCell, ObstacleGrid};
pub use odometry::Odometry;
pub use trajectory::{MAX_POINTS, Point, Trajectory};
pub use wire::{Body, Hash, MAX_POSES, Plan, Poses, Proposal, Status};

/// The time between two poses of a plan, and between two points of a trajectory.
pub const STEP_NS: i64 = 100_000_000;
/// [`STEP_NS`] in seconds.
pub const STEP_S: f64 = 0.1;
/// How often [`Monitor::tick`] is to be called.
pub const TICK_NS: i64 = 20_000_000;

/// Nanoseconds as seconds.
pub fn seconds(ns: i64) -> f64 {
    ns as f64 / 1e9
}
