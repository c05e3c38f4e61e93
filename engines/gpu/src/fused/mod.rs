//! Turns a typed graph into matrix products, and kernels that each do all the work between two products.
//!
//! Nothing here calls a GPU. [`crate::nvidia`] runs the result with cuBLASLt and NVRTC.

mod attention;
mod constant;
mod expr;
mod lower;
mod source;
mod steps;

pub use constant::Constant;
pub use expr::Kind;
pub use lower::lower;
pub use source::{KERNEL_NAME, PIECES};
pub use steps::{Product, Program, Step};
