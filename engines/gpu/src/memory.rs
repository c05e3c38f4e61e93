//! How much memory a GPU has, and how much a bundle needs.

use physwam_engine::Bundle;
use physwam_engine::bundle::Part;

use crate::device::{ALIGNMENT, Address};
use crate::workspace::Workspace;

/// An estimate of what NVIDIA's libraries, the frames and each setting's inputs take.
const OVERHEAD_BYTES: u64 = 1 << 30;

/// The memory of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// All of it.
    pub total_bytes: u64,
    /// What nothing uses. Where the memory is shared, this leaves out the file cache, which would give way.
    pub free_bytes: u64,
    /// Whether it is the system's own, as on a Jetson.
    pub shared: bool,
}

/// What a bundle takes besides its networks and their scratch memory.
pub fn fixed_bytes(bundle: &Bundle) -> u64 {
    Workspace::new(bundle.spec(), Address(0), ALIGNMENT).bytes as u64 + OVERHEAD_BYTES
}

pub fn weight_bytes(bundle: &Bundle) -> u64 {
    let files = Part::ALL.into_iter().filter_map(|part| bundle.path().join(part.weights_file()).metadata().ok());
    files.map(|file| file.len()).sum()
}
