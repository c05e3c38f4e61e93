//! Matrices in the device's memory, and formulas over them that are not computed yet.

use physwam_engine::graph::Dtype;

use crate::device::Address;

/// Columns that a thread takes at once, where everything that it touches is aligned to them.
pub const VECTOR: usize = 8;

/// How numbers are stored. `kernels/fused.cu` has the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    F32,
    F16,
    Bf16,
    I8,
    I32,
}

impl Kind {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 => 1,
        }
    }

    /// What a product of two such matrices is stored as.
    pub fn of_product(self) -> Self {
        if self == Self::I8 { Self::I32 } else { self }
    }
}

impl From<Dtype> for Kind {
    fn from(dtype: Dtype) -> Self {
        match dtype {
            Dtype::F32 => Self::F32,
            Dtype::F16 => Self::F16,
            Dtype::Bf16 => Self::Bf16,
            Dtype::I8 => Self::I8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// A port or a weight.
    Fixed(Address),
    /// A buffer that lasts from its first use to its last.
    Scratch(usize),
}

/// Query heads, stored by their place in their group and then by the group. All the queries of one key head are then
/// rows of one matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regrouped {
    pub head: usize,
    pub group: usize,
    pub groups: usize,
}

/// A matrix in memory. Sizes count values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub place: Place,
    pub offset: usize,
    pub kind: Kind,
    /// With 0, all rows are the same.
    pub stride: usize,
    pub order: Option<Regrouped>,
}

impl View {
    pub fn new(place: Place, kind: Kind, stride: usize) -> Self {
        Self { place, offset: 0, kind, stride, order: None }
    }

    /// Its part from a row and a column on.
    pub fn at(self, row: usize, column: usize) -> Self {
        Self { offset: self.offset + row * self.stride + column, ..self }
    }

    pub fn takes_vectors(self) -> bool {
        whole_vectors([self.offset, self.stride, self.order.map_or(0, |order| order.head)])
    }
}

pub fn whole_vectors<const N: usize>(counts: [usize; N]) -> bool {
    counts.iter().all(|count| count.is_multiple_of(VECTOR))
}

/// Square windows that slide over an image.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub channels: usize,
    pub side: usize,
    pub step: usize,
    pub padding: usize,
    /// Pixels past these rows and columns are zeros.
    pub bounds: (usize, usize),
    /// Pixels in a row of the image.
    pub pitch: usize,
    /// Windows side by side.
    pub across: usize,
}

/// The value at any row and column. It has at most one norm.
#[derive(Clone, Debug)]
pub enum Expr {
    Number(f32),
    Load(View),
    /// The first value of the view, everywhere.
    First(View),
    Add(Box<Expr>, Box<Expr>),
    Mul(Box<Expr>, Box<Expr>),
    Silu(Box<Expr>),
    Relu2(Box<Expr>),
    /// Each `length` columns over their root mean square, times the gain.
    Norm {
        x: Box<Expr>,
        gain: View,
        length: usize,
        epsilon: f32,
    },
    Rotary {
        x: Box<Expr>,
        cos: View,
        sin: View,
        half: usize,
    },
    Gather {
        table: View,
        indices: View,
    },
    Windows(View, Windows),
}

impl Expr {
    pub fn plus(self, other: Self) -> Self {
        Self::Add(self.into(), other.into())
    }

    pub fn times(self, other: Self) -> Self {
        Self::Mul(self.into(), other.into())
    }

    /// The operand, the length and the epsilon of its norm.
    pub fn norm(&self) -> Option<(&Self, usize, f32)> {
        match self {
            Self::Norm { x, length, epsilon, .. } => Some((x, *length, *epsilon)),
            Self::Add(a, b) | Self::Mul(a, b) => a.norm().or_else(|| b.norm()),
            Self::Silu(x) | Self::Relu2(x) | Self::Rotary { x, .. } => x.norm(),
            _ => None,
        }
    }

    /// Whether no run of `columns` lies across two groups of its norm.
    pub fn keeps_together(&self, columns: usize) -> bool {
        self.norm().is_none_or(|(_, length, _)| length.is_multiple_of(columns))
    }

    pub fn takes_vectors(&self) -> bool {
        match self {
            Self::Number(_) | Self::First(_) => true,
            Self::Load(view) | Self::Gather { table: view, .. } => view.takes_vectors(),
            Self::Add(a, b) | Self::Mul(a, b) => a.takes_vectors() && b.takes_vectors(),
            Self::Silu(x) | Self::Relu2(x) => x.takes_vectors(),
            Self::Norm { x, length, .. } => x.takes_vectors() && whole_vectors([*length]),
            Self::Rotary { x, cos, sin, half } => {
                x.takes_vectors() && cos.takes_vectors() && sin.takes_vectors() && whole_vectors([*half])
            }
            Self::Windows(image, windows) => image.takes_vectors() && whole_vectors([windows.channels]),
        }
    }
}

/// Computes a matrix and stores it.
pub struct Job {
    pub value: Expr,
    pub rows: usize,
    pub width: usize,
    pub target: View,
    /// For a target of bytes.
    pub rounding: Option<Rounding>,
}

/// The end of [`physwam_engine::graph::Op::Quantise`].
#[derive(Clone, Copy)]
pub struct Rounding {
    pub block: usize,
    pub scale: f32,
    /// One f32, which becomes NaN if a value is not finite.
    pub fault: View,
}

/// Turns scores into weights, in place. They are `[key heads][queries][group]` rows, padded to whole vectors.
pub struct Softmax {
    pub scores: View,
    pub key_heads: usize,
    pub queries: usize,
    pub group: usize,
    pub keys: usize,
    /// For each query, the edges of this many runs of keys.
    pub visible: Option<(View, usize)>,
}
