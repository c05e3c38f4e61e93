//! Runs the typed graphs: their products by cuBLASLt, and the rest by kernels that NVRTC compiles.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaStream, result};
use physwam_engine::Bundle;
use physwam_engine::bundle::Part;
use physwam_engine::weights::Network;
use rayon::prelude::*;

use super::card::Card;
use super::cublas::{Chosen, Cublas, Library};
use super::cuda::{self, Allocation, Networks};
use crate::Error;
use crate::device::{Address, Call};
use crate::fused::{self, Constant, Program, Step};

enum Ready {
    Kernel { function: CudaFunction, threads: u32, arguments: Vec<u8> },
    Product(Chosen, [Address; 3]),
}

/// A network, and those of its weights that a call has needed.
struct Resident {
    network: Network,
    constants: BTreeMap<Constant, Allocation>,
}

pub struct Executor {
    /// Each call's launches, and the scratch memory that they name.
    calls: Vec<(Vec<Ready>, Arc<Allocation>)>,
    /// By [`Part`].
    networks: [Resident; 2],
    /// By their source.
    kernels: BTreeMap<String, CudaFunction>,
    cublas: Cublas,
    card: Card,
}

impl Executor {
    pub fn new(card: &Card, library: Library, bundle: &Bundle) -> Result<Self, Error> {
        let resident = |part| {
            let network = bundle.network(part).map_err(Error::new);
            network.map(|network| Resident { network, constants: BTreeMap::new() })
        };
        Ok(Self {
            calls: Vec::new(),
            networks: [resident(Part::Encoder)?, resident(Part::Denoiser)?],
            kernels: BTreeMap::new(),
            cublas: Cublas::new(card, library)?,
            card: card.clone(),
        })
    }

    fn lower(&mut self, call: &Call, stream: &CudaStream) -> Result<Program, Error> {
        let (Resident { network, constants }, mut bytes) = (&mut self.networks[call.part as usize], Vec::new());
        fused::lower(&network.graph, &call.ports, &mut |constant| match constants.entry(constant) {
            Entry::Occupied(known) => Ok(known.get().address),
            Entry::Vacant(new) => {
                let memory = Allocation::new(&self.card.context, new.key().bytes(&network.graph))?;
                bytes.resize(bytes.len().max(memory.bytes), 0);
                let bytes = &mut bytes[..memory.bytes];
                new.key().read(network, bytes).map_err(|error| Error(format!("cannot read the weights: {error}")))?;
                // SAFETY: the sizes match, and CUDA takes its copy of memory that is not pinned before it returns.
                unsafe { result::memcpy_htod_async(memory.address.0, bytes, stream.cu_stream()) }?;
                Ok(new.insert(memory).address)
            }
        })
    }

    fn compile(&mut self, program: &Program) -> Result<(), Error> {
        let new: BTreeSet<&str> = program.sources().filter(|&source| !self.kernels.contains_key(source)).collect();
        let card = &self.card;
        let codes: Vec<_> = new.par_iter().map(|source| card.compile(&[fused::PIECES, source].concat())).collect();
        for (source, code) in new.into_iter().zip(codes) {
            self.kernels.insert(source.into(), card.load(code?)?.load_function(fused::KERNEL_NAME)?);
        }
        Ok(())
    }
}

impl Networks for Executor {
    fn bind(&mut self, call: &Call, stream: &CudaStream) -> Result<(), Error> {
        let program = self.lower(call, stream)?;
        self.compile(&program)?;
        // Calls run one at a time, so they share scratch memory. Captured graphs hold its address, so it cannot grow.
        let scratch = match self.calls.iter().find(|(_, scratch)| scratch.bytes >= program.scratch_bytes) {
            Some((_, scratch)) => scratch.clone(),
            None => Arc::new(Allocation::new(&self.card.context, program.scratch_bytes)?),
        };
        let ready = program.steps.iter().map(|step| match step {
            Step::Kernel(kernel) => Ok(Ready::Kernel {
                function: self.kernels[&kernel.source].clone(),
                threads: kernel.threads,
                arguments: program.arguments(kernel, scratch.address),
            }),
            Step::Product(product) => {
                Ok(Ready::Product(self.cublas.choose(product)?, program.operands(product, scratch.address)))
            }
        });
        let ready = ready.collect::<Result<_, Error>>()?;
        self.calls.push((ready, scratch));
        Ok(())
    }

    unsafe fn enqueue(&mut self, call: usize, stream: &CudaStream) -> Result<(), Error> {
        // SAFETY: the ports are the caller's promise. The weights and the scratch memory live as long as `self`.
        self.calls[call].0.iter().try_for_each(|ready| unsafe {
            match ready {
                Ready::Kernel { function, threads, arguments } => cuda::launch(function, *threads, arguments, stream),
                Ready::Product(chosen, operands) => self.cublas.enqueue(chosen, *operands, stream),
            }
        })
    }
}
