//! All that the engine asks of a GPU.

use std::ops::DerefMut;

use bytemuck::{Pod, Zeroable};
use physwam_engine::bundle::Part;

use crate::Error;
use crate::kernels::Launch;

/// TensorRT takes a tensor only at a multiple of this many bytes.
pub const ALIGNMENT: usize = 256;

/// A place in the device's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    pub fn bytes(self, count: usize) -> Self {
        Self(self.0 + count as u64)
    }

    pub fn words(self, count: usize) -> Self {
        self.bytes(4 * count)
    }
}

/// One input or output of a network: a matrix of f32 or i32.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub address: Address,
    pub rows: usize,
    pub width: usize,
}

/// A network with all of its ports fixed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub part: Part,
    /// The index in [`crate::profile::profiles`].
    pub profile: usize,
    pub ports: Vec<Port>,
}

/// One thing for the device to do.
#[derive(Clone)]
pub enum Work {
    Kernel(Launch),
    /// Runs the call that [`Device::bind`] was given after this many others.
    Network(usize),
}

/// A GPU with both networks loaded, and one queue. Queued work runs in order, at some time until it is idle.
///
/// Every unsafe method has the same contract: the memory that it names is live, large enough, and left alone by the
/// host until [`Self::is_idle`] says so. For a graph, that holds for each launch.
pub trait Device: Send {
    /// What [`Self::allocate`] gives, and [`Self::bind`] needs.
    const ALIGNMENT: usize = ALIGNMENT;
    /// Frees its memory when dropped.
    type Memory: Send;
    /// Host memory that the device can copy by itself.
    type Pinned: DerefMut<Target = [u8]> + Send;
    type Graph: Send;

    /// Memory with any contents.
    fn allocate(&mut self, bytes: usize) -> Result<(Self::Memory, Address), Error>;

    fn pin(&mut self, bytes: usize) -> Result<Self::Pinned, Error>;

    /// Prepares a call. It must be run once by [`Self::enqueue`] before it is captured.
    fn bind(&mut self, call: &Call) -> Result<(), Error>;

    unsafe fn clear(&mut self, start: Address, bytes: usize) -> Result<(), Error>;

    unsafe fn upload(&mut self, from: &[u8], to: Address) -> Result<(), Error>;

    unsafe fn download(&mut self, from: Address, to: &mut [u8]) -> Result<(), Error>;

    unsafe fn enqueue(&mut self, work: &Work) -> Result<(), Error>;

    /// Records work without running it.
    unsafe fn capture(&mut self, work: Vec<Work>) -> Result<Self::Graph, Error>;

    unsafe fn launch(&mut self, graph: &Self::Graph) -> Result<(), Error>;

    /// Whether all queued work is done, or the error that it met. It never blocks.
    fn is_idle(&mut self) -> Result<bool, Error>;
}

/// The same number of bytes on the host and on the device.
pub struct Mirror<D: Device> {
    pub host: D::Pinned,
    pub address: Address,
    _memory: D::Memory,
}

impl<D: Device> Mirror<D> {
    pub fn new(device: &mut D, bytes: usize) -> Result<Self, Error> {
        let (memory, address) = device.allocate(bytes)?;
        Ok(Self { host: device.pin(bytes)?, address, _memory: memory })
    }
}
