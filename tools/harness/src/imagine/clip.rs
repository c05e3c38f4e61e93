//! One view's imagined frames.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use physwam_cpu::decode_video;
use physwam_engine::future::{Latents, Stage};
use physwam_engine::token::VAE_STRIDE;
use physwam_engine::weights::Network;
use physwam_engine::{EngineError, View};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

/// What the model's depth code spans.
pub(super) const DEPTH_M: RangeInclusive<f32> = 0.5..=80.0;
/// Explains [`Clip::depth_rgb`].
pub const DEPTH_LEGEND: &str = "Depth runs from pale yellow at 0.5 m through red to dark blue at 80 m, on a log scale.";
/// From far to near.
const DEPTH_COLOURS: [[f32; 3]; 4] =
    [[10.0, 10.0, 70.0], [140.0, 40.0, 130.0], [240.0, 90.0, 50.0], [255.0, 250.0, 170.0]];
const FILE_VERSION: &str = "1";

/// The top left of a view, as far as whole latent pixels reach, at the instant and at each waypoint.
#[derive(Clone, Debug)]
pub struct Clip {
    /// The view's.
    pub name: String,
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// For each frame, three bytes a pixel.
    pub rgb: Vec<Vec<u8>>,
    /// For each frame, along the optical axis.
    pub depth_m: Vec<Vec<f32>>,
    latents: Latents,
    latent_channels: usize,
}

impl Clip {
    pub(super) fn decode(
        view: &View,
        latent_channels: usize,
        latents: Latents,
        stages: &[Stage],
        weights: &Network,
    ) -> Result<Self, EngineError> {
        let (rows, columns) = view.latent_size();
        let length = rows * columns * latent_channels;
        let (mut rgb, mut depth_m) = (Vec::new(), Vec::new());
        decode_video(stages, weights, latents.rgb.chunks_exact(length), &mut |frame| {
            rgb.push(frame.iter().map(|value| ((value + 1.0) * 127.5).round() as u8).collect());
        })?;
        decode_video(stages, weights, latents.depth.chunks_exact(length), &mut |frame| {
            let code = |pixel: &[f32]| pixel.iter().map(|value| value.clamp(-1.0, 1.0)).sum::<f32>() / 3.0;
            depth_m.push(frame.as_chunks::<3>().0.iter().map(|pixel| metres((code(pixel) + 1.0) / 2.0)).collect());
        })?;
        let (width, height) = (columns * VAE_STRIDE, rows * VAE_STRIDE);
        Ok(Self { name: view.name.clone(), width, height, rgb, depth_m, latents, latent_channels })
    }

    /// A frame's depth in colour, three bytes a pixel.
    pub fn depth_rgb(&self, frame: usize) -> Vec<u8> {
        let colour = |&depth_m: &f32| {
            let place = nearness(depth_m) * (DEPTH_COLOURS.len() - 1) as f32;
            let below = (place as usize).min(DEPTH_COLOURS.len() - 2);
            let (from, to) = (DEPTH_COLOURS[below], DEPTH_COLOURS[below + 1]);
            [0, 1, 2].map(|at| (from[at] + (place - below as f32) * (to[at] - from[at])).round() as u8)
        };
        self.depth_m[frame].iter().flat_map(colour).collect()
    }
}

/// From 0 at the far end of [`DEPTH_M`] to 1 at the near end, evenly in `ln(1 + depth)`.
fn nearness(depth_m: f32) -> f32 {
    let (near, far) = (DEPTH_M.start().ln_1p(), DEPTH_M.end().ln_1p());
    (far - depth_m.ln_1p()) / (far - near)
}

/// The inverse of [`nearness`].
fn metres(nearness: f32) -> f32 {
    let (near, far) = (DEPTH_M.start().ln_1p(), DEPTH_M.end().ln_1p());
    (far - nearness * (far - near)).exp_m1()
}

/// Writes the clips and their latents as a safetensors file.
pub(super) fn save(clips: &[Clip], path: &Path) -> anyhow::Result<()> {
    let bytes = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>();
    let mut tensors = Vec::new();
    for Clip { name, width, height, rgb, depth_m, latents, latent_channels } in clips {
        let (rows, columns) = (height / VAE_STRIDE, width / VAE_STRIDE);
        let latent = vec![latents.rgb.len() / (rows * columns * latent_channels), rows, columns, *latent_channels];
        tensors.extend([
            (format!("{name}.rgb"), Dtype::U8, vec![rgb.len(), *height, *width, 3], rgb.concat()),
            (format!("{name}.depth_m"), Dtype::F32, vec![rgb.len(), *height, *width], bytes(&depth_m.concat())),
            (format!("{name}.rgb_latent"), Dtype::F32, latent.clone(), bytes(&latents.rgb)),
            (format!("{name}.depth_latent"), Dtype::F32, latent, bytes(&latents.depth)),
        ]);
    }
    let views =
        tensors.iter().map(|(name, dtype, shape, data)| Ok((name, TensorView::new(*dtype, shape.clone(), data)?)));
    let metadata = HashMap::from([("version".into(), FILE_VERSION.into())]);
    Ok(std::fs::write(path, safetensors::serialize(views.collect::<anyhow::Result<Vec<_>>>()?, Some(metadata))?)?)
}
