//! Who moves in a scene, how, and what happens to them.

use std::ops::Range;

use nalgebra::{Isometry2, Isometry3, Point2, Translation2, Translation3, Vector3};
use physwam_sim::vehicle::{FRONT_M, HEIGHT_M, REAR_M, WIDTH_M};
use physwam_sim::{Footprint, Kind, Object, lifted};

/// Frames a second, of every track.
pub const RATE_HZ: f64 = 12.0;
/// The most actors in a scene, with the ego.
pub const MAX_ACTORS: usize = 32;
/// Mass goes by the volume of the box: 1.5 t for a car, and 65 kg for a person.
const DENSITY_KGPM3: f64 = 120.0;

/// A box that can move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Actor {
    /// A vehicle or a pedestrian.
    pub kind: Kind,
    /// Length, width and height.
    pub size_m: [f64; 3],
}

impl From<&Object> for Actor {
    fn from(object: &Object) -> Self {
        Self { kind: object.kind, size_m: [object.footprint.length_m, object.footprint.width_m, object.height_m] }
    }
}

impl Actor {
    /// The simulator's ego vehicle.
    pub const EGO: Self = Self { kind: Kind::Vehicle, size_m: [FRONT_M + REAR_M, WIDTH_M, HEIGHT_M] };
    /// How far the ego's `base_link` lies behind its pose.
    pub const EGO_AXLE_M: f64 = (FRONT_M - REAR_M) / 2.0;

    /// The ground under it.
    pub fn footprint(&self, pose: Isometry2<f64>) -> Footprint {
        Footprint { pose, length_m: self.size_m[0], width_m: self.size_m[1] }
    }

    /// In the physics.
    pub fn mass_kg(&self) -> f64 {
        DENSITY_KGPM3 * self.size_m.iter().product::<f64>()
    }

    /// Where it stands on the ground, in its own frame: front left, rear left, rear right, front right.
    pub(crate) fn wheels(&self) -> [Point2<f64>; 4] {
        Footprint { pose: Isometry2::identity(), length_m: 0.6 * self.size_m[0], width_m: 0.84 * self.size_m[1] }
            .corners()
    }
}

/// A pose in space, seen from above.
pub fn flattened(pose: &Isometry3<f64>) -> Isometry2<f64> {
    let forwards = pose.rotation * Vector3::x();
    Isometry2::new(pose.translation.vector.xy(), forwards.y.atan2(forwards.x))
}

/// Lengthens a track, which is not empty, at its last velocity and heading.
pub(crate) fn carry_on(track: &mut Vec<Isometry2<f64>>, frames: usize) {
    let (before, last) = (track[track.len().saturating_sub(2)], track[track.len() - 1]);
    let step = last.translation.vector - before.translation.vector;
    let missing = frames.saturating_sub(track.len());
    track.extend((1..=missing).map(|steps| Translation2::from(step * steps as f64) * last));
}

fn cut<T: Clone>(tracks: &[Vec<T>], frames: Range<usize>) -> Vec<Vec<T>> {
    tracks.iter().map(|track| track[frames.clone()].to_vec()).collect()
}

/// Planar tracks, which may pass through things.
#[derive(Clone, Debug, PartialEq)]
pub struct Sketch {
    /// The first is the ego.
    pub actors: Vec<Actor>,
    /// For each actor, its pose in each frame. All are equally long.
    pub tracks: Vec<Vec<Isometry2<f64>>>,
}

impl Sketch {
    /// The length of each track.
    pub fn frames(&self) -> usize {
        self.tracks.first().map_or(0, Vec::len)
    }

    /// Some of its frames.
    pub fn cut(&self, frames: Range<usize>) -> Self {
        Self { actors: self.actors.clone(), tracks: cut(&self.tracks, frames) }
    }

    /// The tracks as they are, level and at the road's height, with no events.
    pub fn unrectified(&self) -> Motion {
        let tracks = self.tracks.iter().map(|track| track.iter().map(lifted).collect()).collect();
        Motion { actors: self.actors.clone(), tracks, events: Vec::new() }
    }
}

/// Tracks in all six degrees of freedom.
#[derive(Clone, Debug, PartialEq)]
pub struct Motion {
    /// The first is the ego.
    pub actors: Vec<Actor>,
    /// For each actor, its pose in each frame. All are equally long.
    pub tracks: Vec<Vec<Isometry3<f64>>>,
    /// In order of time. Each actor has at most one impact, its first, and one departure.
    pub events: Vec<Event>,
}

impl Motion {
    /// The length of each track.
    pub fn frames(&self) -> usize {
        self.tracks.first().map_or(0, Vec::len)
    }

    /// Some of its frames, and the events between them.
    pub fn cut(&self, frames: Range<usize>) -> Self {
        let events = self.events.iter().filter(|event| frames.start < event.frame && event.frame < frames.end);
        let events = events.map(|event| Event { frame: event.frame - frames.start, ..*event }).collect();
        Self { actors: self.actors.clone(), tracks: cut(&self.tracks, frames), events }
    }

    /// The ego's `base_link` in a frame.
    pub fn base_link(&self, frame: usize) -> Isometry3<f64> {
        self.tracks[0][frame] * Translation3::new(-Actor::EGO_AXLE_M, 0.0, 0.0)
    }

    /// The frame of an actor's impact.
    pub fn impact(&self, actor: usize) -> Option<usize> {
        let is_it = |event: &&Event| event.actor == actor && event.what != Happening::Departure;
        self.events.iter().find(is_it).map(|event| event.frame)
    }
}

/// Something that happens to an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The first frame after it.
    pub frame: usize,
    /// To whom.
    pub actor: usize,
    /// What.
    pub what: Happening,
}

/// What can happen to an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    /// An impact with the actor of this index.
    HitsActor(usize),
    /// An impact with the one of this index in [`crate::Scene::fixtures`].
    HitsFixture(usize),
    /// A vehicle that had all its wheels on the road puts one on the kerb.
    Departure,
}
