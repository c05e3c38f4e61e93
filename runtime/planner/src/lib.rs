//! From sensor events to a proposal. This crate knows no ROS, reads no files and has no clock of its own.
//!
//! A [`Synchronizer`] gathers [`SensorEvent`]s into [`Observation`]s. It does little work, and belongs on the thread
//! that receives them. A [`Planner`] runs the model on one and gives a [`Plan`]; on a vehicle a [`Scheduler`] calls
//! it with the best setting that fits the time. A [`Proposer`] turns the plan into a message for the safety monitor.
//! Each stage names its failure with a [`NoPlan`].

mod blend;
mod candidates;
mod command;
mod course;
mod decode;
mod feed;
mod no_plan;
mod noise;
mod odometry;
mod planner;
mod proposer;
mod route;
mod scheduler;
mod spline;
mod sync;
mod time;
mod views;

pub use candidates::Candidates;
pub use decode::{Waypoint, action_row, mean_distance_m, medoid};
/// The geometry types of this interface.
pub use nalgebra;
pub use no_plan::NoPlan;
pub use odometry::{Odometry, Track};
pub use planner::{Plan, Planner};
pub use proposer::{Origin, Proposer};
pub use scheduler::{Rung, Scheduler, default_ladder};
pub use spline::hermite;
pub use sync::{DEFAULT_COMMAND, Observation, SensorEvent, SyncConfig, Synchronizer};
pub use time::CLOCK_JUMP_NS;
pub use views::model_rig;
