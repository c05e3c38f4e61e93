//! Training pairs: a window of planar tracks as the network sees it, and what the physics did.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nalgebra::UnitComplex;
use physwam_engine::graph::Dtype;
use physwam_engine::weights::Network;
use physwam_sim::Columns;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::features::{FRAME, Features, KEYS, MEETING, TRACK};
use super::sight::{Sight, TOKEN_WIDTH};
use super::{Rectifier, WINDOW};
use crate::runners::Runners;
use crate::{Scenario, Set, Sketch, flattened};

const FORMAT: &str = "physwam-rectifier-pairs";
const VERSION: u32 = 1;
const SCENES_PER_FILE: u64 = 1000;
/// A pair holds this many actors, and repeats some if it has fewer.
const ACTORS: usize = 4;

/// Write pairs on which to train the rectifier
#[derive(Clone, Debug, clap::Args)]
pub struct PairsArgs {
    /// The folder to write. Files that are already there are kept, so a second run goes on where the first stopped
    #[arg(short, long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// The first scenario's seed
    #[arg(long, value_name = "N", default_value_t = 3_000_000, value_parser = clap::value_parser!(u64).range(..1 << 39))]
    pub seed: u64,
    /// How many scenarios. Each gives two pairs
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    pub scenarios: u64,
    /// Also store what these weights answer to each pair, to compare with PyTorch
    #[arg(long, value_name = "FILE")]
    pub answers: Option<PathBuf>,
}

impl PairsArgs {
    /// Writes the files, on all cores, and gives how many pairs it wrote. `encoder` is as for [`Rectifier::new`].
    pub fn run(&self, encoder: &Network) -> Result<usize> {
        let answers = self.answers.as_deref().map(|path| Rectifier::open(path, encoder.clone())).transpose()?;
        std::fs::create_dir_all(&self.out).with_context(|| format!("cannot create {}", self.out.display()))?;
        let (encoder, end) = (&Runners::new(encoder.clone()), self.seed + self.scenarios);
        let files = (self.seed..end).step_by(SCENES_PER_FILE as usize).par_bridge();
        files.map(|first| self.write(first..end.min(first + SCENES_PER_FILE), encoder, answers.as_ref())).sum()
    }

    fn write(&self, seeds: Range<u64>, encoder: &Runners, answers: Option<&Rectifier>) -> Result<usize> {
        let path = self.out.join(format!("pairs_{}_{}.safetensors", seeds.start, seeds.end - 1));
        if path.exists() {
            return Ok(0);
        }
        let mut shard = Shard { columns: Columns::default(), encoder, answers };
        for seed in seeds {
            let set = if seed % 10 == 9 { Set::Nominal } else { [Set::Ego, Set::Neighbour][seed as usize % 2] };
            let (scenario, mut rng) = (Scenario::new(seed, set), ChaCha8Rng::seed_from_u64(!seed));
            for input in [&scenario.sketch, &scenario.routes] {
                shard.push(&scenario, input, &mut rng)?;
            }
        }
        ensure!(shard.columns.rows > 0, "no pair came of the seeds of {}", path.display());
        let odd =
            format!(r#"{{"tracks":{},"frames":{},"neighbours":{2},"fixtures":{2}}}"#, TRACK[1], FRAME[1], MEETING[1]);
        shard.columns.write(&path, FORMAT, VERSION, &[("odd", odd)])?;
        Ok(shard.columns.rows)
    }
}

struct Shard<'a> {
    columns: Columns,
    encoder: &'a Runners,
    answers: Option<&'a Rectifier>,
}

impl Shard<'_> {
    /// Most windows have their event early, where the rectifier puts it.
    fn push(&mut self, scenario: &Scenario, input: &Sketch, rng: &mut ChaCha8Rng) -> Result<()> {
        let Scenario { scene, truth, .. } = scenario;
        let lead = if rng.random_bool(0.75) { rng.random_range(2..14) } else { rng.random_range(14..WINDOW + 4) };
        let event = scenario.event_frame().unwrap_or(WINDOW);
        let start = event.saturating_sub(lead);
        let (frames, centre) = (start..start + WINDOW, scenario.culprit.unwrap_or(0));
        let (whole, events) = (input.cut(frames.clone()), truth.cut(frames.clone()));

        // Those who are struck come first, and then those nearest to the culprit. Wrecks have no place.
        let mut cast: Vec<_> =
            (0..truth.actors.len()).filter(|&it| truth.impact(it).is_none_or(|at| at > start)).collect();
        let place = |actor: usize| truth.tracks[actor][event].translation.vector;
        cast.sort_by_key(|&actor| {
            (events.impact(actor).unwrap_or(WINDOW), (place(actor) - place(centre)).norm() as u32)
        });
        cast.truncate(ACTORS);
        if cast.is_empty() {
            return Ok(());
        }
        let (actors, tracks) = cast.iter().map(|&actor| (whole.actors[actor], whole.tracks[actor].clone())).unzip();
        let window = Sketch { actors, tracks };
        let mut features = Features::new(scene, &window);
        let mut sight = Sight::new(self.encoder, scene, &whole)?;
        sight.anchors = cast.iter().map(|&actor| sight.anchors[actor]).collect();
        // The answers are to the pair as it is stored.
        let Features { tracks, frames, neighbours, fixtures, .. } = &mut features;
        for values in
            [&mut tracks[..], frames, neighbours, fixtures, &mut sight.tokens, sight.anchors.as_flattened_mut()]
        {
            Dtype::F16.round(values);
        }
        let answers = self.answers.map(|rectifier| rectifier.graphs.run(&features, &sight)).transpose()?;

        let columns = &mut self.columns;
        columns.halves("image", &[sight.grid.len(), TOKEN_WIDTH], sight.tokens.iter().copied());
        columns.halves("grid", &[sight.grid.len(), 2], sight.grid.iter().flatten().copied());
        for slot in (0..ACTORS).map(|slot| slot % cast.len()) {
            let (actor, impact) = (cast[slot], events.impact(cast[slot]));
            for (name, shape, values) in [
                ("tracks", &[ACTORS, TRACK[0]][..], &features.tracks[..]),
                ("frames", &[ACTORS, WINDOW, FRAME[0]], &features.frames),
                ("neighbours", &[ACTORS, KEYS, MEETING[0]], &features.neighbours),
                ("fixtures", &[ACTORS, KEYS, MEETING[0]], &features.fixtures),
                ("anchors", &[ACTORS, 2], sight.anchors.as_flattened()),
            ] {
                let width = values.len() / cast.len();
                columns.halves(name, shape, values[slot * width..][..width].iter().copied());
            }
            let others: Vec<_> = features.others[slot * KEYS..][..KEYS].iter().map(|&other| other as u8).collect();
            columns.bytes("others", &[ACTORS, KEYS], &others);
            let own_event = impact.or(events.events.iter().find(|event| event.actor == actor).map(|event| event.frame));
            for (name, frame) in [("impact", impact), ("event", own_event)] {
                columns.bytes(name, &[ACTORS], &[frame.unwrap_or(WINDOW) as u8]);
            }

            // In the plane, the truth is given against the last pose before the impact.
            let anchor = window.tracks[slot][impact.unwrap_or(WINDOW) - 1];
            let mut yaw_rad = 0.0;
            let target = events.tracks[actor].iter().flat_map(|pose| {
                let (flat, (roll, pitch, _)) = (flattened(pose), pose.rotation.euler_angles());
                let (placed, stance) = (anchor.inv_mul(&flat), scene.stance(&truth.actors[actor], &flat));
                yaw_rad += UnitComplex::new(yaw_rad).angle_to(&placed.rotation);
                let lean = [pose.translation.z - stance[0], roll - stance[1], pitch - stance[2]];
                [[placed.translation.x, placed.translation.y, yaw_rad], lean].concat()
            });
            columns.halves("target", &[ACTORS, WINDOW, 6], target.map(|value| value as f32));
            if let Some(answers) = &answers {
                let numbers = answers[slot].iter().flat_map(|it| [&it.step[..], &it.lean, &[it.odds]].concat());
                columns.singles("answers", &[ACTORS, WINDOW, 7], numbers);
            }
        }
        columns.rows += 1;
        Ok(())
    }
}
