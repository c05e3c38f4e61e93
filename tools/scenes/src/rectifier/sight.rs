//! The first frame's image features, and where each actor is in them.

use anyhow::{Result, ensure};
use nalgebra::{Point2, Point3};
use physwam_cpu::Operand;
use physwam_engine::graph::{Rows, Shape, Sizes};
use physwam_sim::World;

use crate::runners::Runners;
use crate::{Scene, Sketch};

/// A token is the VAE's code for a square of this many pixels a side, in this many numbers.
const TOKEN_PIXELS: u32 = 32;
pub const TOKEN_WIDTH: usize = 192;
/// The views lie one above another in one plane, this many tokens apart.
const VIEW_PITCH: f32 = 16.0;
/// The place of an actor that no camera sees.
const NOWHERE: [f32; 2] = [-VIEW_PITCH; 2];
/// The ego cannot see itself, so it looks at the road this far ahead.
const AHEAD_M: f64 = 10.0;

/// What the ego's cameras show in a window's first frame.
pub struct Sight {
    /// View by view, and row by row.
    pub tokens: Vec<f32>,
    /// The middle of each token.
    pub grid: Vec<[f32; 2]>,
    /// The middle of each actor.
    pub anchors: Vec<[f32; 2]>,
}

fn grid(world: &World) -> Vec<[f32; 2]> {
    let views = world.rig().cameras.iter().enumerate().flat_map(|(view, camera)| {
        let (width, height) = camera.intrinsics.size();
        let (columns, rows) = (width / TOKEN_PIXELS, height / TOKEN_PIXELS);
        (0..rows * columns).map(move |at| [(at % columns) as f32, (at / columns) as f32 + VIEW_PITCH * view as f32])
    });
    views.collect()
}

impl Sight {
    /// Renders the frame, and encodes it.
    pub fn new(encoder: &Runners, scene: &Scene, window: &Sketch) -> Result<Self> {
        let (first, grid) = (window.cut(0..1).unrectified(), grid(scene.world()));
        let moment = scene.moment(&first, 0);
        let code = |byte: &u8| f32::from(*byte) / 127.5 - 1.0;
        let pixels: Vec<Vec<f32>> = moment.cameras().iter().map(|view| view.rgb.iter().map(code).collect()).collect();
        let (shapes, graph) = (encoder.network.graph.shapes()?, &encoder.network.graph);
        let wanted = pixels.iter().map(|view| Shape::floats(Rows::Fixed(view.len() / 3), 3));
        let tokens = Shape::floats(Rows::Fixed(grid.len()), TOKEN_WIDTH);
        ensure!(
            graph.inputs().map(|(_, port)| shapes[port.0]).eq(wanted)
                && graph.outputs.iter().map(|(_, port)| shapes[port.0]).eq([tokens]),
            "the rectifier needs the encoder of a model for the simulator's cameras"
        );
        let inputs: Vec<_> = pixels.iter().map(|view| Operand::Floats(view)).collect();
        let tokens = encoder.run(Sizes::default(), &inputs)?;

        let anchor = |actor: usize| {
            let ahead_m = if actor == 0 { AHEAD_M } else { 0.0 };
            let middle = first.tracks[actor][0] * Point3::new(ahead_m, 0.0, first.actors[actor].size_m[2] / 2.0);
            let mut cameras = scene.world().rig().cameras.iter().enumerate();
            cameras.find_map(|(view, camera)| {
                let seen = (moment.ego * camera.ego_from_camera).inverse_transform_point(&middle);
                let (pixel, (width, height)) = (camera.intrinsics.project(&seen.coords)?, camera.intrinsics.size());
                let at: Point2<f32> = pixel.map(|at| (at + 0.5) / f64::from(TOKEN_PIXELS) - 0.5).cast();
                let is_inside =
                    (0.0..f64::from(width)).contains(&pixel.x) && (0.0..f64::from(height)).contains(&pixel.y);
                is_inside.then_some([at.x, at.y + VIEW_PITCH * view as f32])
            })
        };
        let anchors = (0..window.actors.len()).map(|actor| anchor(actor).unwrap_or(NOWHERE)).collect();
        Ok(Self { tokens, grid, anchors })
    }

    /// The tokens, read bilinearly at each of each actor's offsets from its anchor.
    pub fn samples(&self, offsets: &[f32]) -> Vec<f32> {
        let offsets = offsets.as_chunks::<2>().0;
        let mut samples = vec![0.0; offsets.len() * TOKEN_WIDTH];
        for (index, (sample, offset)) in samples.chunks_mut(TOKEN_WIDTH).zip(offsets).enumerate() {
            let anchor = self.anchors[index * self.anchors.len() / offsets.len()];
            for (middle, token) in self.grid.iter().zip(self.tokens.chunks(TOKEN_WIDTH)) {
                let [across, down] =
                    [0, 1].map(|axis| (1.0 - (anchor[axis] + offset[axis] - middle[axis]).abs()).max(0.0));
                sample.iter_mut().zip(token).for_each(|(sum, value)| *sum += across * down * value);
            }
        }
        samples
    }
}
