//! Weights, in the layouts that the products read.

use std::io;

use physwam_engine::graph::{Graph, WeightId};
use physwam_engine::weights::Network;

use super::expr::VECTOR;

/// One allocation of weights.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constant {
    /// These, as they are stored, one after another.
    Joined(Vec<WeightId>),
    /// A convolution's, as `[out][kernel][kernel][in]`, with each output's values padded to [`window_width`].
    Taps(WeightId),
}

/// The values in a window of a convolution with this weight, and then zeros up to a whole vector.
pub fn window_width(graph: &Graph, id: WeightId) -> usize {
    graph.weights[id.0].shape[1..].iter().product::<usize>().next_multiple_of(VECTOR)
}

impl Constant {
    pub fn bytes(&self, graph: &Graph) -> usize {
        match *self {
            Self::Joined(ref ids) => ids.iter().map(|id| graph.weights[id.0].bytes()).sum(),
            Self::Taps(id) => {
                graph.weights[id.0].shape[0] * window_width(graph, id) * graph.weights[id.0].dtype.bytes()
            }
        }
    }

    /// Fills `target`, which is [`Self::bytes`] long.
    pub fn read(&self, network: &Network, mut target: &mut [u8]) -> io::Result<()> {
        let weights = &network.graph.weights;
        match *self {
            Self::Joined(ref ids) => ids.iter().try_for_each(|&id| {
                let part = target.split_off_mut(..weights[id.0].bytes()).expect("it is sized for all");
                network.weights.read_as(id, weights[id.0].dtype, part)
            }),
            Self::Taps(id) => {
                let (weight, width) = (&weights[id.0], window_width(&network.graph, id));
                let (channels, taps) = (weight.shape[1], weight.shape[2] * weight.shape[3]);
                let mut by_tap = vec![0.0; weight.shape[0] * width];
                for (index, values) in network.weights.read(id)?.chunks_exact(taps).enumerate() {
                    let places = by_tap[index / channels * width + index % channels..].iter_mut().step_by(channels);
                    places.zip(values).for_each(|(place, value)| *place = *value);
                }
                target.copy_from_slice(&weight.dtype.encode(&by_tap));
                Ok(())
            }
        }
    }
}
