//! The fused programs against the CPU back end. Their kernels' source is compiled for the host, and run as loops.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use half::{bf16, f16};
use libloading::Library;
use physwam_cpu::{Operand, run_once};
use physwam_engine::bundle::Part;
use physwam_engine::graph::Sizes;
use physwam_engine::staging::port;
use physwam_engine::weights::Network;
use physwam_engine::{Attention, Bundle, Precision};
use physwam_export::{Backbone, RandomModel, RandomShape};

use super::export;
use crate::device::{ALIGNMENT, Address, Call};
use crate::fused::{self, Kind, Product, Program, Step};
use crate::workspace::Workspace;

/// Memory that is full of NaN, and lasts to the end of the tests.
fn allocate(bytes: usize) -> (Address, &'static mut [u8]) {
    let block = vec![0xFFu8; bytes + ALIGNMENT].leak();
    let padding = block.as_ptr().align_offset(ALIGNMENT);
    let block = &mut block[padding..][..bytes];
    (Address(block.as_mut_ptr() as u64), block)
}

extern "C" fn from_half(bits: u16) -> f32 {
    f16::from_bits(bits).into()
}

extern "C" fn to_halves(low: f32, high: f32) -> u32 {
    bytemuck::cast([low, high].map(f16::from_f32))
}

extern "C" fn to_brains(low: f32, high: f32) -> u32 {
    bytemuck::cast([low, high].map(bf16::from_f32))
}

/// A library in which source number `i` is the function `host_kernel{i}`.
fn compile(sources: &[&str]) -> Library {
    let mut text = [include_str!("../../kernels/host.h"), fused::PIECES].concat();
    for (index, source) in sources.iter().enumerate() {
        let source = source.replace("Arguments", &format!("Arguments{index}"));
        text += &source.replace(fused::KERNEL_NAME, &format!("kernel{index}"));
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernels.c"), text).unwrap();
    let flags = "-O1 -fno-strict-aliasing -ffp-contract=off -shared -fPIC kernels.c -o kernels.so -lm".split(' ');
    assert!(Command::new(env!("HOST_KERNELS_CC")).args(flags).current_dir(&folder).status().unwrap().success());
    // SAFETY: it has no initialisers, and these are the types in host.h.
    unsafe {
        let library = Library::new(folder.path().join("kernels.so")).unwrap();
        **library.get::<*mut extern "C" fn(u16) -> f32>("from_half").unwrap() = from_half;
        **library.get::<*mut extern "C" fn(f32, f32) -> u32>("to_halves").unwrap() = to_halves;
        **library.get::<*mut extern "C" fn(f32, f32) -> u32>("to_brains").unwrap() = to_brains;
        library
    }
}

/// # Safety
/// The addresses hold the product's matrices.
unsafe fn multiply(product: &Product, addresses: [Address; 3]) {
    let &Product { left, right, is_transposed, out, rows, columns, depth, batch, scale } = product;
    assert!(addresses.iter().all(|address| address.0.is_multiple_of(ALIGNMENT as u64)));
    assert!(left.view.stride >= depth && out.view.stride >= columns);
    let place = |which: usize, matrix: usize, (row, column): (usize, usize)| {
        let operand = [left, right, out][which];
        addresses[which]
            .bytes((matrix * operand.apart + row * operand.view.stride + column) * operand.view.kind.bytes())
            .0
    };
    // SAFETY: as above.
    let read = |at: u64| unsafe {
        match left.view.kind {
            Kind::F32 => *(at as *const f32),
            Kind::F16 => (*(at as *const f16)).into(),
            Kind::Bf16 => (*(at as *const bf16)).into(),
            Kind::I8 | Kind::I32 => (*(at as *const i8)).into(),
        }
    };
    for matrix in 0..batch {
        let weights = (0..columns * depth).map(|at| (at / depth, at % depth));
        let weights: Vec<f32> =
            weights.map(|(c, k)| read(place(1, matrix, if is_transposed { (c, k) } else { (k, c) }))).collect();
        for row in 0..rows {
            let values: Vec<f32> = (0..depth).map(|k| read(place(0, matrix, (row, k)))).collect();
            for (column, weights) in weights.chunks_exact(depth).enumerate() {
                let sum = scale * values.iter().zip(weights).map(|(a, b)| a * b).sum::<f32>();
                let at = place(2, matrix, (row, column));
                // SAFETY: as above.
                unsafe {
                    match out.view.kind {
                        Kind::F32 => *(at as *mut f32) = sum,
                        Kind::F16 => *(at as *mut f16) = f16::from_f32(sum),
                        Kind::Bf16 => *(at as *mut bf16) = bf16::from_f32(sum),
                        Kind::I8 | Kind::I32 => *(at as *mut i32) = sum as i32,
                    }
                }
            }
        }
    }
}

/// One call, with its weights and ports in the host's memory.
struct Case {
    network: Network,
    sizes: Sizes,
    program: Program,
    ports: BTreeMap<String, &'static mut [f32]>,
}

impl Case {
    /// The queries see runs that start, end and meet inside vectors, and the keys are not whole vectors.
    fn new(bundle: &Bundle, part: Part) -> Self {
        let (spec, sizes) = (bundle.spec(), Sizes { tokens: 21, past: 13, wanted: 5 });
        let space = Workspace::new(spec, Address(0), ALIGNMENT);
        let Call { mut ports, .. } =
            if part == Part::Encoder { space.encoder(spec) } else { space.denoiser(spec, 0, sizes) };
        let values = ports.iter_mut().enumerate().map(|(seed, port)| {
            let (address, bytes) = allocate(4 * port.rows * port.width);
            let values: &mut [f32] = bytemuck::cast_slice_mut(bytes);
            for (at, value) in (0..).zip(&mut *values) {
                *value = match &*port.name {
                    port::TIMESTEPS => f32::from_bits(at * 331 % 1001),
                    port::WANTED => f32::from_bits(20 - 3 * at),
                    port::VISIBLE => {
                        f32::from_bits([at / 4 % 10, 13 + at / 16, 13 + at / 4, 14 + at / 4][at as usize % 4])
                    }
                    _ => ((at * at % 10_007 + 17 * seed as u32) as f32).sin(),
                };
            }
            port.address = address;
            (port.name.clone(), values)
        });
        let (values, network) = (values.collect(), bundle.network(part).unwrap());
        let program = fused::lower(&network.graph, &ports, &mut |constant| {
            let (address, bytes) = allocate(constant.bytes(&network.graph));
            constant.read(&network, bytes).unwrap();
            Ok(address)
        });
        Self { program: program.unwrap(), network, sizes, ports: values }
    }

    fn run(&mut self) {
        let (program, graph) = (&self.program, &self.network.graph);
        graph.outputs.iter().for_each(|(name, _)| self.ports.get_mut(name).unwrap().fill(f32::INFINITY));
        let sources = Vec::from_iter(BTreeSet::from_iter(program.sources()));
        let (library, (scratch, _)) = (compile(&sources), allocate(program.scratch_bytes));
        for step in &program.steps {
            // SAFETY: all that the program names is leaked memory, and that is a kernel's type in host.h.
            unsafe {
                match step {
                    Step::Product(product) => multiply(product, program.operands(product, scratch)),
                    Step::Kernel(kernel) => {
                        let name = format!("host_kernel{}", sources.binary_search(&&*kernel.source).unwrap());
                        let run = library.get::<unsafe extern "C" fn(u32, *const u8, usize)>(name).unwrap();
                        let arguments = program.arguments(kernel, scratch);
                        run(kernel.threads, arguments.as_ptr(), arguments.len());
                    }
                }
            }
        }
    }

    /// The relative error of each output, against the CPU back end.
    fn errors(&mut self) -> Vec<f32> {
        self.run();
        let graph = &self.network.graph;
        let inputs: Vec<_> = graph.inputs().map(|(name, _)| Operand::Floats(self.ports[name])).collect();
        let expected = run_once(self.network.clone(), self.sizes, &inputs).unwrap();
        let errors = graph.outputs.iter().zip(expected).map(|((name, _), expected)| {
            let missed: f32 = self.ports[name].iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
            (missed / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
        });
        errors.collect()
    }
}

/// The first keys follow few roundings, and have the first limit. Later roundings part ways at every near tie.
fn check(case: &str, precision: Precision, [first, rest]: [f32; 2]) {
    let (_folder, bundle) = export(case, precision);
    let [encoder, denoiser] = Part::ALL.map(|part| Case::new(&bundle, part).errors());
    assert!(denoiser[0] < first, "{case}: {denoiser:?}");
    assert!(encoder.iter().chain(&denoiser).all(|&error| error < rest), "{case}: {encoder:?} and {denoiser:?}");
}

#[test]
fn f32_agrees_with_the_cpu_in_both_architectures() {
    check("nano", Precision::F32, [1e-5; 2]);
    check("edge", Precision::F32, [1e-5; 2]);
}

#[test]
fn bf16_agrees_with_the_cpu_but_for_rounding() {
    check("nano", Precision::Bf16, [1e-3, 0.03]);
}

#[test]
fn int8_and_its_f16_encoder_agree_with_the_cpu_but_for_rounding() {
    check("edge", Precision::Int8, [1e-3, 0.06]);
}

#[test]
fn int8_hides_no_nan_and_the_next_call_forgets_it() {
    let mut case = Case::new(&export("nano", Precision::Int8).1, Part::Denoiser);
    *case.ports.get_mut(&port::past(1)).unwrap().last_mut().unwrap() = f32::NAN;
    case.run();
    assert!(case.ports[port::VELOCITY].iter().all(|value| value.is_nan()));
    *case.ports.get_mut(&port::past(1)).unwrap().last_mut().unwrap() = 0.0;
    assert!(case.errors().iter().all(|&error| error < 0.06));
}

#[test]
fn a_whole_model_needs_few_kernels_and_twelve_launches_a_layer() {
    let shape =
        RandomShape { backbone: Backbone::Nano, layers: None, front: RandomShape::FRONT, attention: Attention::Direct };
    let model = RandomModel::new(&shape, Precision::Bf16, 4).unwrap();
    let (spec, sizes) = (model.spec(), Sizes { tokens: 670, past: 32, wanted: 72 });
    let (call, mut next) = (Workspace::new(spec, Address(0), ALIGNMENT).denoiser(spec, 0, sizes), Address(1 << 40));
    let mut anywhere = |_| {
        next = next.bytes(ALIGNMENT);
        Ok(next)
    };
    let program = fused::lower(model.graphs()[1], &call.ports, &mut anywhere).unwrap();
    assert!(program.steps.len() <= 12 * (spec.layers + 1), "{}", program.steps.len());
    assert!(BTreeSet::from_iter(program.sources()).len() < 20);
    assert!(program.scratch_bytes < 100 << 20, "{}", program.scratch_bytes);
}
