//! A deterministic driving simulator: seeded scenes, cameras and LiDAR, an expert driver, and NAVSIM's tracker and
//! scorer.
//!
//! A world's ground is flat. Poses are in the scene's frame unless a name says otherwise, and the ego's is its rear axle's.

mod agent;
mod barrier;
mod columns;
mod contact;
mod expert;
mod guide;
mod incident;
mod layout;
mod line;
mod look;
pub mod messages;
mod moment;
mod outlook;
mod pace;
mod rays;
mod road;
mod scene;
pub mod score;
mod sensors;
mod shape;
mod surface;
pub mod tracker;
pub mod vehicle;
pub mod windows;
mod world;
mod wreck;

pub use agent::{Kind, Object};
pub use columns::Columns;
pub use contact::Contact;
pub use incident::{Change, Culprit, Incident, Perturbation};
pub use moment::{KERB_WIDTH_M, Moment, Solid};
pub use outlook::Outlook;
pub use rays::lifted;
pub use sensors::{Picture, rig};
pub use shape::Footprint;
pub use vehicle::VehicleState;
pub use world::{SPEED_LIMIT_MPS, World};
