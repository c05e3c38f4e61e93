//! A GPU made of the host: the real kernels' source, the CPU's networks, and a queue that runs as late as it may.
//!
//! It panics where CUDA or TensorRT document a call as wrong. New memory is full of NaN.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use physwam_cpu::{Operand, run_once};
use physwam_engine::Bundle;
use physwam_engine::bundle::Part;
use physwam_engine::graph::Sizes;
use physwam_engine::staging::port;
use physwam_engine::weights::Network;
use serde::{Deserialize, Serialize};

use crate::build::Job;
use crate::device::{Address, Call, Device, Port, Work};
use crate::engine::GpuEngine;
use crate::gpu::{Loaded, Platform};
use crate::kernels::{Kernel, Launch};
use crate::store::{Engines, Target};
use crate::{Error, Gpu, Memory};

#[link(name = "host_kernels", kind = "static")]
unsafe extern "C" {
    fn host_convert(threads: u32, arguments: *const u8, bytes: usize);
    fn host_load_prompt(threads: u32, arguments: *const u8, bytes: usize);
    fn host_copy_rows(threads: u32, arguments: *const u8, bytes: usize);
    fn host_start(threads: u32, arguments: *const u8, bytes: usize);
    fn host_advance(threads: u32, arguments: *const u8, bytes: usize);
}

/// What a test can make go wrong, and what it can see.
#[derive(Default)]
pub struct Panel {
    pub hangs: bool,
    pub faults: bool,
    pub miscompiles: bool,
    pub miscomputes: bool,
    pub cannot_compile: Option<Part>,
    /// The calls made of the device.
    pub log: Vec<&'static str>,
    /// The timing cache that each compilation began with. Each adds a byte.
    pub timings: Vec<Vec<u8>>,
    /// The size of each live allocation, by its address.
    live: BTreeMap<u64, usize>,
    busy: bool,
}

#[derive(Clone, Default)]
pub struct Controls(Arc<Mutex<Panel>>);

impl Controls {
    pub fn panel(&self) -> MutexGuard<'_, Panel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn gpu<const ALIGNMENT: usize>(&self, tensorrt: &str, gpu: &str) -> Gpu {
        let target = Target { tensorrt: tensorrt.into(), gpu: gpu.into() };
        Gpu(Box::new(StandIn::<ALIGNMENT> { controls: self.clone(), target }))
    }

    pub fn orin(&self) -> Gpu {
        self.gpu::<{ crate::device::ALIGNMENT }>("TensorRT 10.3.0.30", "Orin")
    }

    /// A device with no networks.
    pub fn device<const ALIGNMENT: usize>(&self) -> Host<ALIGNMENT> {
        Host {
            controls: self.clone(),
            networks: Vec::new(),
            calls: Vec::new(),
            warm: BTreeSet::new(),
            queue: Vec::new(),
        }
    }

    /// Panics unless the bytes lie in one live allocation.
    fn pointer(&self, Address(start): Address, bytes: usize) -> *mut u8 {
        let (&base, &size) = self.panel().live.range(..=start).next_back().expect("an allocation");
        assert!(start + bytes as u64 <= base + size as u64, "{bytes} bytes run past their allocation");
        start as *mut u8
    }
}

#[derive(Serialize, Deserialize)]
struct Compiled {
    /// For each profile, the rows that each port may have.
    profiles: Vec<Vec<RangeInclusive<usize>>>,
    wrong: bool,
    /// No two builds give the same bytes.
    serial: usize,
}

struct StandIn<const ALIGNMENT: usize> {
    controls: Controls,
    target: Target,
}

impl<const ALIGNMENT: usize> Platform for StandIn<ALIGNMENT> {
    fn target(&self) -> &Target {
        &self.target
    }

    fn memory(&self) -> Result<Memory, Error> {
        Err(Error::new("the stand-in has no memory of its own"))
    }

    fn compile(&self, job: Job<'_>) -> Result<(), Error> {
        let mut panel = self.controls.panel();
        if panel.cannot_compile == Some(job.profiles[0][0].part) {
            return Err(Error::new("out of memory"));
        }
        panel.timings.push(job.timings.clone());
        job.timings.push(0);
        let ranges = |[least, usual, greatest]: &[Call; 3]| {
            let range = |index: usize| least.ports[index].rows..=greatest.ports[index].rows;
            assert!(usual.ports.iter().enumerate().all(|(index, port)| range(index).contains(&port.rows)));
            (0..usual.ports.len()).map(range).collect()
        };
        let profiles = job.profiles.iter().map(ranges).collect();
        (job.keep)(
            &serde_json::to_vec(&Compiled { profiles, wrong: panel.miscompiles, serial: panel.timings.len() }).unwrap(),
        );
        Ok(())
    }

    fn load(&self, bundle: &Bundle, engines: &Engines, identity: String) -> Result<Loaded, Error> {
        let parts = Part::ALL.into_iter().zip([&engines.encoder, &engines.denoiser]);
        let networks = parts.map(|(part, file)| (bundle.network(part).unwrap(), serde_json::from_slice(file).unwrap()));
        let device = Host { networks: networks.collect(), ..self.controls.device::<ALIGNMENT>() };
        let engine = GpuEngine::new(bundle, device, identity, self.target.to_string())?;
        Ok(Loaded { engine: Box::new(engine), scratch_bytes: 1 << 20 })
    }
}

pub struct Block {
    bytes: Vec<u8>,
    padding: usize,
    controls: Controls,
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.padding..]
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.padding..]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut panel = self.controls.panel();
        panel.live.remove(&(self.as_ptr() as u64));
        assert!(!panel.hangs || !panel.busy || std::thread::panicking(), "freeing memory waits for a hung device");
    }
}

enum Queued {
    Clear(Address, usize),
    Copy { from: Address, to: Address, bytes: usize },
    Work(Work),
}

pub struct Host<const ALIGNMENT: usize> {
    controls: Controls,
    /// By [`Part`].
    networks: Vec<(Network, Compiled)>,
    calls: Vec<Call>,
    warm: BTreeSet<usize>,
    queue: Vec<Queued>,
}

impl<const ALIGNMENT: usize> Host<ALIGNMENT> {
    fn push(&mut self, name: &'static str, work: impl IntoIterator<Item = Queued>) -> Result<(), Error> {
        let mut panel = self.controls.panel();
        panel.log.push(name);
        panel.busy = true;
        self.queue.extend(work);
        Ok(())
    }

    fn run(&self, queued: &Queued) {
        // SAFETY: `pointer` checks the copies' bounds. The kernels' are the caller's promise, as on a GPU.
        unsafe {
            match *queued {
                Queued::Clear(start, bytes) => self.controls.pointer(start, bytes).write_bytes(0, bytes),
                Queued::Copy { from, to, bytes } => {
                    self.controls.pointer(to, bytes).copy_from(self.controls.pointer(from, bytes), bytes)
                }
                Queued::Work(Work::Network(index)) => self.run_network(&self.calls[index]),
                Queued::Work(Work::Kernel(Launch { kernel, threads, ref arguments })) => {
                    let function = match kernel {
                        Kernel::Convert => host_convert,
                        Kernel::LoadPrompt => host_load_prompt,
                        Kernel::CopyRows => host_copy_rows,
                        Kernel::Start => host_start,
                        Kernel::Advance => host_advance,
                    };
                    function(threads, arguments.as_ptr(), arguments.len())
                }
            }
        }
    }

    fn run_network(&self, call: &Call) {
        let (network, compiled) = &self.networks[call.part as usize];
        let find = |name: &str| call.ports.iter().find(|port| port.name == name);
        let values = |name: &str| {
            let &Port { address, rows, width, .. } = find(name).expect("every port is bound");
            // SAFETY: `pointer` checks the bounds, and `bind` that the ports are aligned and apart.
            unsafe {
                std::slice::from_raw_parts_mut(self.controls.pointer(address, 4 * rows * width).cast(), rows * width)
            }
        };
        let rows = |name: &str| find(name).map_or(0, |port| port.rows);
        let sizes = Sizes { tokens: rows(port::TOKENS), past: rows(&port::past(0)), wanted: rows(port::WANTED) };
        let inputs: Vec<_> = network.graph.inputs().map(|(name, _)| Operand::Floats(values(name))).collect();
        let outputs = run_once(network.clone(), sizes, &inputs).unwrap();
        let wrong = compiled.wrong || self.controls.panel().miscomputes;
        for ((name, _), output) in network.graph.outputs.iter().zip(outputs) {
            values(name).copy_from_slice(&output);
            values(name).iter_mut().filter(|_| wrong).for_each(|value| *value *= 1.1);
        }
    }
}

impl<const ALIGNMENT: usize> Device for Host<ALIGNMENT> {
    const ALIGNMENT: usize = ALIGNMENT;
    type Memory = Block;
    type Pinned = Block;
    type Graph = Vec<Work>;

    fn allocate(&mut self, bytes: usize) -> Result<(Block, Address), Error> {
        let block = self.pin(bytes)?;
        let address = Address(block.as_ptr() as u64);
        Ok((block, address))
    }

    fn pin(&mut self, size: usize) -> Result<Block, Error> {
        let mut bytes = vec![0xFF; size + ALIGNMENT];
        let padding = bytes.as_ptr().align_offset(ALIGNMENT);
        bytes.truncate(padding + size);
        let mut panel = self.controls.panel();
        panel.log.push("allocate");
        panel.live.insert(bytes[padding..].as_ptr() as u64, size);
        Ok(Block { bytes, padding, controls: self.controls.clone() })
    }

    fn bind(&mut self, call: &Call) -> Result<(), Error> {
        let mut spans = Vec::new();
        for (port, rows) in call.ports.iter().zip(&self.networks[call.part as usize].1.profiles[call.profile]) {
            assert!(port.address.0.is_multiple_of(ALIGNMENT as u64), "{port:?} is not aligned");
            assert!(port.rows > 0 && rows.contains(&port.rows), "{port:?} is outside its profile, {rows:?}");
            spans.push([port.address.0, port.address.words(port.rows * port.width).0]);
        }
        spans.sort();
        assert!(spans.as_flattened().is_sorted(), "two ports overlap");
        self.calls.push(call.clone());
        self.push("bind", None)
    }

    unsafe fn clear(&mut self, start: Address, bytes: usize) -> Result<(), Error> {
        self.push("clear", [Queued::Clear(start, bytes)])
    }

    unsafe fn upload(&mut self, from: &[u8], to: Address) -> Result<(), Error> {
        self.push("upload", [Queued::Copy { from: Address(from.as_ptr() as u64), to, bytes: from.len() }])
    }

    unsafe fn download(&mut self, from: Address, to: &mut [u8]) -> Result<(), Error> {
        self.push("download", [Queued::Copy { from, to: Address(to.as_mut_ptr() as u64), bytes: to.len() }])
    }

    unsafe fn enqueue(&mut self, work: &Work) -> Result<(), Error> {
        if let Work::Network(index) = work {
            self.warm.insert(*index);
        }
        self.push("enqueue", [Queued::Work(work.clone())])
    }

    unsafe fn capture(&mut self, work: Vec<Work>) -> Result<Vec<Work>, Error> {
        assert!(work.iter().all(|work| !matches!(work, Work::Network(index) if !self.warm.contains(index))));
        self.push("capture", None).map(|()| work)
    }

    unsafe fn launch(&mut self, graph: &Vec<Work>) -> Result<(), Error> {
        self.push("launch", graph.iter().cloned().map(Queued::Work))
    }

    /// Says no once, so that the caller always has to wait.
    fn is_idle(&mut self) -> Result<bool, Error> {
        let mut panel = self.controls.panel();
        if panel.faults {
            return Err(Error::new("CUDA failed: an illegal memory access was encountered"));
        }
        if panel.hangs || std::mem::take(&mut panel.busy) {
            return Ok(false);
        }
        drop(panel);
        std::mem::take(&mut self.queue).iter().for_each(|queued| self.run(queued));
        Ok(true)
    }
}
