//! The launches of one call, and where their buffers lie.

use std::ops::Range;

use super::expr::{Place, View};
use crate::device::{ALIGNMENT, Address};

/// One run of a generated kernel.
pub struct Kernel {
    /// It follows [`super::PIECES`]. Layers that differ only in their weights have the same, at any number of rows.
    pub source: String,
    pub threads: u32,
    pub pointers: Vec<View>,
    pub numbers: Vec<u32>,
}

/// A matrix of a product, and the values from each of a batch to the next.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub view: View,
    pub apart: usize,
}

impl From<View> for Operand {
    fn from(view: View) -> Self {
        Self { view, apart: 0 }
    }
}

/// `out = scale · left · right`, for each of a batch. Each operand starts at a multiple of [`ALIGNMENT`].
#[derive(Clone, Debug)]
pub struct Product {
    /// `[rows][depth]`.
    pub left: Operand,
    /// `[columns][depth]` if it is transposed, or else `[depth][columns]`.
    pub right: Operand,
    pub is_transposed: bool,
    /// `[rows][columns]`.
    pub out: Operand,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub batch: usize,
    /// 1 for int8.
    pub scale: f32,
}

pub enum Step {
    Kernel(Kernel),
    Product(Product),
}

impl Step {
    fn views(&self) -> Vec<View> {
        match self {
            Self::Kernel(kernel) => kernel.pointers.clone(),
            Self::Product(Product { left, right, out, .. }) => vec![left.view, right.view, out.view],
        }
    }
}

/// Steps that run in order, in one block of scratch memory.
pub struct Program {
    pub steps: Vec<Step>,
    pub scratch_bytes: usize,
    /// By [`Place::Scratch`].
    offsets: Vec<usize>,
}

impl Program {
    /// Gives each buffer, of these sizes, the lowest place that is free from its first step to its last.
    pub fn new(steps: Vec<Step>, buffers: &[usize]) -> Self {
        let (mut last_steps, mut births) = (vec![None; buffers.len()], Vec::new());
        for (index, step) in steps.iter().enumerate() {
            for view in step.views() {
                if let Place::Scratch(buffer) = view.place
                    && last_steps[buffer].replace(index).is_none()
                {
                    births.push((index, buffer));
                }
            }
        }
        let (mut offsets, mut scratch_bytes) = (vec![0; buffers.len()], 0);
        // In the order of their places.
        let mut live: Vec<(Range<usize>, usize)> = Vec::new();
        for (step, buffer) in births {
            live.retain(|&(_, other)| last_steps[other] >= Some(step));
            let bytes = buffers[buffer].next_multiple_of(ALIGNMENT);
            let start = |gap: usize| gap.checked_sub(1).map_or(0, |before| live[before].0.end);
            let gap = (0..live.len()).find(|&gap| start(gap) + bytes <= live[gap].0.start).unwrap_or(live.len());
            let place = start(gap)..start(gap) + bytes;
            (offsets[buffer], scratch_bytes) = (place.start, scratch_bytes.max(place.end));
            live.insert(gap, (place, buffer));
        }
        Self { steps, scratch_bytes, offsets }
    }

    /// Those of its kernels, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| if let Step::Kernel(kernel) = step { Some(&*kernel.source) } else { None })
    }

    fn address(&self, view: View, scratch: Address) -> Address {
        let start = match view.place {
            Place::Fixed(address) => address,
            Place::Scratch(buffer) => scratch.bytes(self.offsets[buffer]),
        };
        start.bytes(view.offset * view.kind.bytes())
    }

    /// The bytes of a kernel's struct.
    pub fn arguments(&self, kernel: &Kernel, scratch: Address) -> Vec<u8> {
        let pointers = kernel.pointers.iter().flat_map(|&view| self.address(view, scratch).0.to_ne_bytes());
        pointers.chain(kernel.numbers.iter().flat_map(|number| number.to_ne_bytes())).collect()
    }

    /// The left, right and out addresses of a product.
    pub fn operands(&self, product: &Product, scratch: Address) -> [Address; 3] {
        [product.left, product.right, product.out].map(|operand| self.address(operand.view, scratch))
    }
}
