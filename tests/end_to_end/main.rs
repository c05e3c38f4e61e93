//! Tests of the two programs as users call them.

mod bench;
mod build;
mod calib;
mod common;
mod demo;
mod export;
mod follow;
mod imagine;
mod live;
mod monitor;
mod replay;
mod scenes;
mod sim;
mod stress;
mod validate;
