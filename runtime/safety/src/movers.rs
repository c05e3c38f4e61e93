//! Follows things from cloud to cloud, and measures how they come towards a path.
//!
//! A thing that comes out from behind another grows at one edge, and one that moves shifts both. Speeds are taken
//! along and across the path, so that traffic that follows a bend is not taken to be leaving its lane.

use core::ops::Range;

use crate::obstacles::Outline;
use crate::odometry::Jump;
use crate::{ObstacleGrid, Pose, seconds};

/// How many clouds are kept.
const SWEEPS: usize = 5;
/// A speed towards the path needs this many, and any other one more.
const FEWEST_SWEEPS: usize = 3;
/// A cloud that comes sooner after the last is passed over, so that a fast sensor's history is no shorter.
pub(crate) const SPACING_NS: i64 = 75_000_000;
/// An older cloud says nothing of how things move now.
const OLDEST_S: f64 = 1.0;
/// Of each cloud. The furthest ahead are left out, and so are taken to stand still.
const MAX_THINGS: usize = 128;
/// A thing that would have had to go faster than this is another thing.
const FASTEST_MPS: f64 = 40.0;
/// An edge is placed no better than this, and worse with distance, as the beams spread.
pub(crate) const NOISE_M: f64 = 0.04;
const NOISE_PER_M: f64 = 0.001;
/// A speed counts from this many standard errors. An edge that jumps once, however far, gives 3 at most.
const SURE_ERRORS: f64 = 3.2;
/// What goes straight across is taken to be no faster than its far edge times this.
const FAR_EDGE_FACTOR: f64 = 2.0;
/// Traffic in its lane wanders against the path by this share of its speed.
const WANDER: f64 = 0.08;
/// A beam that grazes a wall leaves a speck that slides along it at any speed. So a thing must be as large as the way
/// that it makes in these times, towards the path and down it, counting this much of it that falls between beams.
const INWARDS_S: f64 = 0.2;
const ONCOMING_S: f64 = 0.1;
const UNSEEN_M: f64 = 0.4;

/// The least and the greatest value on one axis.
pub(crate) type Span = [f64; 2];

#[derive(Clone, Copy, Debug)]
struct Thing {
    outline: Outline,
    /// Its place in the sweep before.
    earlier: Option<u8>,
}

#[derive(Clone, Debug)]
struct Sweep {
    time_ns: i64,
    odom_from_grid: Pose,
    things: heapless::Vec<Thing, MAX_THINGS>,
}

/// A thing that comes nearer, in a path's coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mover {
    /// Since it was seen where these say.
    pub age_s: f64,
    pub along_m: Span,
    /// From the path, on the side of the thing's middle. The first is negative if it lies across the path.
    pub aside_m: Span,
    /// 1 if that side is the left, or else -1.
    pub side: f64,
    /// Negative against the path.
    pub along_mps: f64,
    /// Negative away from the path.
    pub inwards_mps: f64,
}

/// The things in the last clouds, newest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Movers {
    sweeps: heapless::Deque<Sweep, SWEEPS>,
}

impl Movers {
    /// Takes a cloud that is newer than all before it.
    pub fn see(&mut self, time_ns: i64, odom_from_grid: Pose, grid: &ObstacleGrid) {
        let (mut earlier, mut reach_m) = (heapless::Vec::<_, MAX_THINGS>::new(), 0.0);
        if let Some(last) = self.sweeps.front() {
            if time_ns - last.time_ns < SPACING_NS {
                return;
            }
            let place = odom_from_grid.locate(&last.odom_from_grid).placer();
            earlier.extend(last.things.iter().map(|thing| spans(&thing.outline, &place)));
            reach_m = FASTEST_MPS * seconds(time_ns - last.time_ns);
        }
        let thing = |outline: Outline| {
            let now = spans(&outline, |point| point);
            // The mean shift of both ends along x, and the same along y.
            let shift_m = |before: &[Span; 2]| {
                now.as_flattened().iter().zip(before.as_flattened()).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
            };
            let nearest = earlier.iter().map(shift_m).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            Thing { outline, earlier: nearest.filter(|near| near.1 <= reach_m).map(|near| near.0 as u8) }
        };
        let sweep = Sweep { time_ns, odom_from_grid, things: grid.outlines().take(MAX_THINGS).map(thing).collect() };
        self.sweeps.truncate(SWEEPS - 1);
        self.sweeps.push_front(sweep).expect("there is room");
    }

    pub fn carry(&mut self, jump: &Jump) {
        self.sweeps.iter_mut().for_each(|sweep| jump.carry(&mut sweep.odom_from_grid));
    }

    /// Those of the newest cloud.
    pub fn things(&self) -> Range<u8> {
        0..self.sweeps.front().map_or(0, |sweep| sweep.things.len() as u8)
    }

    /// A thing, if it comes towards a path or down it. `locate` is the path's.
    pub fn nearing(&self, thing: u8, locate: &impl Fn([f64; 2]) -> [f64; 2], now_ns: i64) -> Option<Mover> {
        let sightings = self.sweeps.iter().scan(Some(thing), |index, sweep| {
            let thing = &sweep.things[usize::from((*index)?)];
            *index = thing.earlier;
            let (age_s, place) = (seconds(now_ns - sweep.time_ns), sweep.odom_from_grid.placer());
            (age_s <= OLDEST_S).then(|| (age_s, spans(&thing.outline, |point| locate(place(point)))))
        });
        Mover::measure(sightings.collect())
    }
}

impl Mover {
    /// From the age of each sighting, newest first, with its spans along the path and to the left of it.
    fn measure(mut sightings: heapless::Vec<(f64, [Span; 2]), SWEEPS>) -> Option<Self> {
        let [_, [right_m, left_m]] = sightings.first()?.1;
        let side = if right_m + left_m < 0.0 { -1.0 } else { 1.0 };
        if side < 0.0 {
            sightings.iter_mut().for_each(|(_, [_, aside_m])| *aside_m = [-aside_m[1], -aside_m[0]]);
        }
        let (age_s, [along_m, aside_m]) = sightings[0];
        let noise_m = NOISE_M + NOISE_PER_M * along_m[0].abs();
        let edge_mps = |count: usize, axis: usize, end: usize| {
            speed_mps(sightings[..count].iter().map(move |(age_s, spans)| [-age_s, spans[axis][end]]), noise_m)
        };
        // The near edges are the ones in plain view.
        let count = sightings.len();
        let [along_mps, outwards_mps] =
            if count > FEWEST_SWEEPS { [0, 1].map(|axis| edge_mps(count, axis, 0)) } else { [0.0; 2] };
        let inwards_mps = |count| match along_mps == 0.0 {
            true => (-edge_mps(count, 1, 0)).min(-FAR_EDGE_FACTOR * edge_mps(count, 1, 1)),
            // A vehicle that turns in swings its tail out.
            false => -edge_mps(count, 1, 0) - WANDER * along_mps.abs(),
        };
        // The newest few clouds show a swerve first, and all of them a slow approach.
        let inwards_mps = (FEWEST_SWEEPS..=count).map(inwards_mps).fold(0.0, f64::max);
        let least_size_m = INWARDS_S * inwards_mps + ONCOMING_S * (-along_mps).max(0.0);
        let size_m = libm::hypot(along_m[1] - along_m[0], aside_m[1] - aside_m[0]) + UNSEEN_M;
        (least_size_m > 0.0 && size_m >= least_size_m).then(|| {
            let inwards_mps = if inwards_mps > 0.0 { inwards_mps } else { -outwards_mps.max(0.0) };
            Self { age_s, along_m, aside_m, side, along_mps, inwards_mps }
        })
    }
}

/// The slope of the line that fits times and places best, or zero if scatter or noise could account for it.
pub(crate) fn speed_mps(samples: impl ExactSizeIterator<Item = [f64; 2]> + Clone, noise_m: f64) -> f64 {
    let count = samples.len() as f64;
    let [mean_s, mean_m] = [0, 1].map(|axis| samples.clone().map(|sample| sample[axis]).sum::<f64>() / count);
    let sum = |term: &dyn Fn(f64, f64) -> f64| samples.clone().map(|[s, m]| term(s - mean_s, m - mean_m)).sum::<f64>();
    let spread_s2 = sum(&|s, _| s * s);
    let slope_mps = sum(&|s, m| s * m) / spread_s2;
    let scatter_m2 = sum(&|s, m| (m - slope_mps * s) * (m - slope_mps * s)) / (count - 2.0);
    let error_mps = libm::sqrt(scatter_m2.max(noise_m * noise_m) / spread_s2);
    if slope_mps.abs() > SURE_ERRORS * error_mps { slope_mps } else { 0.0 }
}

/// What an outline spans on each axis of another frame.
fn spans(outline: &Outline, place: impl Fn([f64; 2]) -> [f64; 2]) -> [Span; 2] {
    let mut spans = [[f64::INFINITY, f64::NEG_INFINITY]; 2];
    for alike in outline.chunk_by(PartialEq::eq) {
        for (span, value) in spans.iter_mut().zip(place(alike[0].map(f64::from))) {
            *span = [span[0].min(value), span[1].max(value)];
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slope_counts_from_3_2_standard_errors_of_its_scatter() {
        // These leave the fitted line as it is, and make the slope's error √(14 / 3 / 10) = 0.6831.
        let scatter_m = [2.0, -1.0, -2.0, -1.0, 2.0];
        let measured_mps = |true_mps: f64| {
            speed_mps((0..5).map(|step| [step as f64, true_mps * step as f64 + scatter_m[step]]), NOISE_M)
        };
        for (true_mps, expected_mps) in [(2.19, 2.19), (-2.19, -2.19), (2.18, 0.0), (-2.18, 0.0)] {
            assert!((measured_mps(true_mps) - expected_mps).abs() < 1e-12, "{true_mps}");
        }
    }
}
