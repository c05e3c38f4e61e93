//! The scene file: a road, and a few timed points for each road user.

use std::f64::consts::{FRAC_PI_2, PI};
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::{Isometry2, UnitComplex, Vector2};
use physwam_planner::hermite;
use physwam_scenes::{Actor, Kind, MAX_ACTORS, RATE_HZ, Scene, Sketch, rectifier};
use serde::Deserialize;

use super::Draft;

pub(super) const EGO: &str = "ego";
const VERSION: u64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
const DURATION_S: RangeInclusive<f64> = 0.5..=30.0;
/// Every road reaches this far.
const ALONG_M: RangeInclusive<f64> = -20.0..=240.0;
const LEFT_M: RangeInclusive<f64> = -20.0..=20.0;
/// The rectifier has seen nothing faster.
const MAX_SPEED_MPS: f64 = 18.0;
/// Slower than this, a road user keeps its heading.
const MOVING_MPS: f64 = 0.2;

#[derive(Deserialize)]
struct Versioned {
    physwam_scene: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    #[serde(rename = "physwam_scene")]
    _version: u64,
    road: u64,
    duration_s: f64,
    ego: Vec<Point>,
    others: Option<Vec<Other>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Other {
    name: String,
    kind: Option<String>,
    size_m: Option<[f64; 3]>,
    heading_deg: Option<f64>,
    track: Vec<Point>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Point {
    t_s: f64,
    along_m: f64,
    #[serde(default)]
    left_m: f64,
}

fn check(name: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    ensure!(range.contains(&value), "{name} is {value}; it must be {} to {}", range.start(), range.end());
    Ok(())
}

impl Draft {
    /// From a scene file.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over 1 MiB, so not a scene file");
            // Text that is copied from a web page holds no-break spaces.
            let text = encoding_rs::UTF_8.decode(&bytes).0.replace('\u{a0}', " ");
            match serde_saphyr::from_str::<Versioned>(&text)?.physwam_scene {
                Some(VERSION) => serde_saphyr::from_str::<Description>(&text)?.draft(),
                Some(version) => bail!("its version is {version}, and this release reads {VERSION}"),
                None => bail!("it has no line `physwam_scene: {VERSION}`, so it is not a scene file"),
            }
        };
        read().with_context(|| path.display().to_string())
    }
}

impl Description {
    fn draft(self) -> Result<Draft> {
        check("duration_s", self.duration_s, DURATION_S)?;
        let (scene, others) = (Scene::new(self.road), self.others.unwrap_or_default());
        ensure!(others.len() < MAX_ACTORS, "there are {} others; the most is {}", others.len(), MAX_ACTORS - 1);
        let ego = track(&scene, &self.ego, None, self.duration_s).context(EGO)?;
        let (mut sketch, mut names) = (Sketch { actors: vec![Actor::EGO], tracks: vec![ego] }, vec![EGO.to_owned()]);
        for other in others {
            let name = other.name.trim();
            ensure!(!name.is_empty() && !name.contains(char::is_control), "{name:?} is no name; give one line of text");
            ensure!(names.iter().all(|taken| taken != name), "the name `{name}` is taken");
            let context = || format!("`{name}`");
            sketch.actors.push(other.actor().with_context(context)?);
            sketch.tracks.push(track(&scene, &other.track, other.heading_deg, self.duration_s).with_context(context)?);
            names.push(name.to_owned());
        }
        rectifier::check(&scene, &sketch, |actor| format!("`{}`", names[actor]))?;
        Ok(Draft { scene, sketch, names })
    }
}

impl Other {
    fn actor(&self) -> Result<Actor> {
        let (kind, usual_m, ranges) = match self.kind.as_deref().unwrap_or("vehicle").trim().to_lowercase().as_str() {
            "vehicle" => (Kind::Vehicle, [4.5, 1.85, 1.55], [3.0..=7.0, 1.5..=2.5, 1.2..=3.0]),
            "pedestrian" => (Kind::Pedestrian, [0.5, 0.6, 1.75], [0.3..=1.0, 0.3..=1.0, 1.0..=2.2]),
            other => bail!("its kind is `{other}`; use vehicle or pedestrian"),
        };
        let size_m = self.size_m.unwrap_or(usual_m);
        for ((side, value), range) in ["length", "width", "height"].into_iter().zip(size_m).zip(ranges) {
            check(&format!("the {side} in size_m"), value, range)?;
        }
        Ok(Actor { kind, size_m })
    }
}

/// The monotone cubic through one coordinate of the points. It never overshoots, so two equal values are a wait.
fn smooth(points: &[Point], value: fn(&Point) -> f64, t_s: f64) -> f64 {
    let Some(last) = points.len().checked_sub(2) else { return value(&points[0]) };
    let chord = |at: usize| (value(&points[at + 1]) - value(&points[at])) / (points[at + 1].t_s - points[at].t_s);
    let slope = |at: usize| {
        let (before, after) = (chord(at.saturating_sub(1)), chord(at.min(last)));
        if before * after > 0.0 { 2.0 * before * after / (before + after) } else { 0.0 }
    };
    let at = (points.partition_point(|point| point.t_s <= t_s).max(1) - 1).min(last);
    let span_s = points[at + 1].t_s - points[at].t_s;
    let ends = [at, at + 1].map(|end| (value(&points[end]), slope(end) * span_s));
    hermite(ends, (t_s - points[at].t_s) / span_s).0
}

/// A pose for each frame. A road user points the way that it moves, and reverses where it would have to turn about.
fn track(scene: &Scene, points: &[Point], heading_deg: Option<f64>, duration_s: f64) -> Result<Vec<Isometry2<f64>>> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else { bail!("its track has no points") };
    for (index, point) in points.iter().enumerate() {
        let is_later = point.t_s.is_finite() && points[..index].last().is_none_or(|before| before.t_s < point.t_s);
        ensure!(is_later, "point {}: t_s is {}; it must be later than the one before", index + 1, point.t_s);
        let place = check("along_m", point.along_m, ALONG_M).and(check("left_m", point.left_m, LEFT_M));
        place.with_context(|| format!("point {}", index + 1))?;
    }
    ensure!(
        first.t_s == 0.0 && (points.len() == 1 || last.t_s >= duration_s),
        "its track runs from {} to {} s; it must start at 0, and reach duration_s or be a single point",
        first.t_s,
        last.t_s
    );
    heading_deg.map_or(Ok(()), |degrees| check("heading_deg", degrees, -360.0..=360.0))?;

    let on_road = |frame: usize| {
        let t_s = frame as f64 / RATE_HZ;
        scene.world().lane_pose(smooth(points, |point| point.along_m, t_s), smooth(points, |point| point.left_m, t_s))
    };
    let mut track: Vec<_> = (0..=(duration_s * RATE_HZ + 1e-6) as usize).map(on_road).collect();
    let velocity = |frame: usize| {
        let (before, after) = (frame.saturating_sub(1), (frame + 1).min(track.len() - 1));
        (track[after].translation.vector - track[before].translation.vector) * RATE_HZ / (after - before) as f64
    };
    let velocities: Vec<Vector2<f64>> = (0..track.len()).map(velocity).collect();
    if let Some(frame) = velocities.iter().position(|velocity| velocity.norm() > MAX_SPEED_MPS) {
        let (t_s, speed_mps) = (frame as f64 / RATE_HZ, velocities[frame].norm());
        bail!("at {t_s:.2} s it moves at {speed_mps:.1} m/s; the most is {MAX_SPEED_MPS}");
    }
    let course = |velocity: &Vector2<f64>| {
        (velocity.norm() > MOVING_MPS).then(|| UnitComplex::new(velocity.y.atan2(velocity.x)))
    };
    let given = heading_deg.map(|degrees| track[0].rotation * UnitComplex::new(degrees.to_radians()));
    let mut heading = given.or(velocities.iter().find_map(course)).unwrap_or(track[0].rotation);
    for (pose, velocity) in track.iter_mut().zip(&velocities) {
        if let Some(course) = course(velocity) {
            heading = if heading.angle_to(&course).abs() > FRAC_PI_2 { course * UnitComplex::new(PI) } else { course };
        }
        pose.rotation = heading;
    }
    Ok(track)
}
