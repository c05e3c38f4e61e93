//! Numbers in files, and where a graph's weights come from.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use crate::graph::{Dtype, Graph, Weight, WeightId};

const _: () = assert!(cfg!(target_endian = "little"), "weights are read in the machine's byte order");

/// Gives a graph's weights one at a time, so that no caller needs them all in memory.
pub trait WeightSource: Send + Sync {
    /// The values of a weight. Int8 values come unscaled.
    fn read(&self, id: WeightId) -> io::Result<Vec<f32>>;
}

/// A graph and its weights.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Network {
    pub graph: Arc<Graph>,
    pub weights: Arc<dyn WeightSource>,
}

impl Network {
    /// A graph whose weights lie in `file`.
    pub fn stored(graph: Graph, file: File) -> Self {
        let weights = Arc::new(Stored { weights: graph.weights.clone(), file });
        Self { graph: Arc::new(graph), weights }
    }
}

struct Stored {
    weights: Vec<Weight>,
    file: File,
}

impl WeightSource for Stored {
    fn read(&self, id: WeightId) -> io::Result<Vec<f32>> {
        let weight = &self.weights[id.0];
        weight.dtype.read(&self.file, weight.offset, weight.count())
    }
}

impl Weight {
    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its size in the file.
    pub fn bytes(&self) -> usize {
        self.count() * self.dtype.bytes()
    }
}

impl Dtype {
    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 => 1,
        }
    }

    /// Reads `count` values of this type.
    pub fn read(self, file: &File, offset: u64, count: usize) -> io::Result<Vec<f32>> {
        fn plain<T: bytemuck::Pod>(file: &File, offset: u64, count: usize) -> io::Result<Vec<T>> {
            let mut values = bytemuck::zeroed_vec(count);
            file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset)?;
            Ok(values)
        }
        Ok(match self {
            Self::F32 => plain(file, offset, count)?,
            Self::F16 => plain::<u16>(file, offset, count)?.reinterpret_cast::<f16>().to_f32_vec(),
            Self::Bf16 => plain::<u16>(file, offset, count)?.reinterpret_cast::<bf16>().to_f32_vec(),
            Self::I8 => plain::<i8>(file, offset, count)?.into_iter().map(f32::from).collect(),
        })
    }

    /// The bytes of `values` in this type, rounded to the nearest.
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        match self {
            Self::F32 => bytemuck::cast_slice(values).to_vec(),
            Self::F16 => {
                let mut halves = vec![f16::ZERO; values.len()];
                halves.convert_from_f32_slice(values);
                bytemuck::cast_slice(&halves).to_vec()
            }
            Self::Bf16 => values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
            Self::I8 => {
                // The sum's last place is 1, so adding rounds, and its low byte is the result. That vectorises anywhere.
                const ROUNDER: f32 = (3 << 22) as f32;
                values.iter().map(|value| (value.clamp(-128.0, 127.0) + ROUNDER).to_bits() as u8).collect()
            }
        }
    }

    /// Rounds each value to the nearest that this type holds.
    pub fn round(self, values: &mut [f32]) {
        match self {
            Self::F32 => {}
            Self::F16 => {
                let mut halves = [f16::ZERO; 64];
                for chunk in values.chunks_mut(halves.len()) {
                    let halves = &mut halves[..chunk.len()];
                    halves.convert_from_f32_slice(chunk);
                    halves.convert_to_f32_slice(chunk);
                }
            }
            Self::Bf16 => values.iter_mut().for_each(|value| *value = bf16::from_f32(*value).to_f32()),
            Self::I8 => values.iter_mut().for_each(|value| *value = value.round_ties_even().clamp(-128.0, 127.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn int8_rounds_ties_to_even_and_saturates() {
        let ties = (-600..=600).map(|quarters| quarters as f32 / 4.0);
        let values: Vec<f32> =
            ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).chain([1e30, -1e30]).collect();
        let expected: Vec<u8> = values.iter().map(|value| value.round_ties_even() as i8 as u8).collect();
        assert_eq!(Dtype::I8.encode(&values), expected);
    }
}
