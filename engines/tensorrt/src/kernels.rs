//! The arguments of the kernels in `kernels/kernels.cu`, which says what each one does. Sizes count 4-byte words.

use bytemuck::{Pod, Zeroable};
use physwam_engine::sampler::Step;
use physwam_engine::{Frame, View};

use crate::device::Address;

/// Words in the sampler's memory of one value.
pub const MEMORY_WORDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Convert,
    LoadPrompt,
    CopyRows,
    Start,
    Advance,
}

impl Kernel {
    /// In the order of their values.
    pub const NAMES: [&str; 5] = ["convert", "load_prompt", "copy_rows", "start", "advance"];
}

/// One run of a kernel.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Kernel,
    pub threads: u32,
    /// The bytes of the kernel's own struct.
    pub arguments: Vec<u8>,
}

impl Launch {
    fn new(kernel: Kernel, threads: usize, addresses: &[Address], rest: &[impl Pod]) -> Self {
        let threads = u32::try_from(threads).expect("no buffer that a kernel walks holds 16 GiB");
        Self { kernel, threads, arguments: [bytemuck::cast_slice(addresses), bytemuck::cast_slice(rest)].concat() }
    }

    /// `image` is an [`Image`].
    pub fn convert(image: Address, pixels: Address, view: &View) -> Self {
        let (rows, columns) = view.padded_size();
        Self::new(Kernel::Convert, rows * columns, &[image, pixels], &[view.width, view.height, columns])
    }

    pub fn load_prompt(cache: Strided, table: Strided, rows: Address, [planes, text_rows, width]: [usize; 3]) -> Self {
        let sizes = [text_rows, width, cache.stride, table.stride];
        Self::new(Kernel::LoadPrompt, planes * text_rows * width, &[cache.start, table.start, rows], &sizes)
    }

    pub fn copy_rows(to: Strided, from: Strided, rows: usize, width: usize) -> Self {
        Self::new(Kernel::CopyRows, rows * width, &[to.start, from.start], &[width, to.stride, from.stride])
    }

    pub fn copy(to: Address, from: Address, words: usize) -> Self {
        Self::copy_rows(Strided { start: to, stride: 0 }, Strided { start: from, stride: 0 }, 1, words)
    }

    pub fn start(tokens: Address, memory: Address, initial: Address, values: usize) -> Self {
        Self::new(Kernel::Start, values, &[tokens, memory, initial], &[0u8; 0])
    }

    pub fn advance([tokens, memory, velocity, generated]: [Address; 4], step: &Step, values: usize) -> Self {
        let coefficients = [&[step.sigma][..], &step.corrector, &step.predictor, &[0.0]].concat();
        Self::new(Kernel::Advance, values, &[tokens, memory, velocity, generated], &coefficients)
    }
}

/// Rows or planes that lie `stride` words apart.
#[derive(Clone, Copy)]
pub struct Strided {
    pub start: Address,
    pub stride: usize,
}

impl Strided {
    pub fn at(self, index: usize) -> Address {
        self.start.words(index * self.stride)
    }
}

/// How to read a frame whose rows are packed at `data`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Image {
    data: Address,
    start: [f64; 2],
    scale: [f64; 2],
    size: [i32; 2],
    pixel_bytes: i32,
    rgb_offsets: [i32; 3],
}

impl Image {
    /// `frame` has passed [`Frame::check`].
    pub fn new(data: Address, frame: &Frame<'_>, view: &View) -> Self {
        Self {
            data,
            start: [frame.crop.left, frame.crop.top],
            scale: [frame.crop.width / view.width as f64, frame.crop.height / view.height as f64],
            size: [frame.width as i32, frame.height as i32],
            pixel_bytes: frame.format.bytes() as i32,
            rgb_offsets: frame.format.rgb_offsets().map(|offset| offset as i32),
        }
    }
}
