//! The other road users, and how each moves.

use nalgebra::UnitComplex;

use crate::Footprint;
use crate::incident::Perturbation;
use crate::line::Place;
use crate::pace;
use crate::road::Road;
use crate::scene::Scene;

/// A vehicle that has stopped counts down its wait once the ego is this near.
const WAITED_FOR_M: f64 = 35.0;
const HARD_BRAKING_MPS2: f64 = 3.5;
/// The tangent of the angle at which a vehicle changes lane.
const MERGE_SLOPE: f64 = 0.28;

/// What an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A car, a van or a lorry.
    Vehicle,
    /// Someone on foot.
    Pedestrian,
    /// Scenery, off the road.
    Building,
    /// Scenery, off the road.
    Tree,
    /// Scenery, on the pavement of a scene that has barriers.
    Barrier,
}

impl Kind {
    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vehicle => "vehicle",
            Self::Pedestrian => "pedestrian",
            Self::Building => "building",
            Self::Tree => "tree",
            Self::Barrier => "barrier",
        }
    }
}

/// An upright box on the ground.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object {
    /// What it is.
    pub kind: Kind,
    /// The ground under it.
    pub footprint: Footprint,
    /// From the ground to its top.
    pub height_m: f64,
    /// Whether its brake lights are on.
    pub is_braking: bool,
}

/// What an agent does once it is awake.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Stay,
    /// Keeps its lane, along the route (1) or against it (-1).
    Drive {
        direction: f64,
    },
    /// Brakes hard for a stop at a station, waits, and drives on.
    Stop {
        station_m: f64,
        wait_s: f64,
    },
    /// Moves into the ego's lane when the ego is this near behind. One that is parked stands until then.
    CutIn {
        gap_m: f64,
        is_parked: bool,
    },
    Merge,
    /// Walks to the other side.
    Cross {
        to_offset_m: f64,
    },
    /// Follows a perturbed route.
    Stray(Perturbation),
    /// It is moved as one of the world's wrecks.
    Wrecked,
}

/// The stretch of road that something takes up, as those behind it see it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) station_m: f64,
    pub(crate) half_length_m: f64,
    /// Whether it holds up the right lane, and the left.
    pub(crate) lanes: [bool; 2],
}

impl Claim {
    /// The free road before the nearest claim on one of this one's lanes.
    pub(crate) fn gap_m(&self, claims: impl Iterator<Item = Claim>, direction: f64) -> f64 {
        claims
            .filter(|other| (other.lanes[0] && self.lanes[0]) || (other.lanes[1] && self.lanes[1]))
            .map(|other| ((other.station_m - self.station_m) * direction, other.half_length_m))
            .filter(|&(ahead_m, _)| ahead_m > 0.0)
            .map(|(ahead_m, half_length_m)| ahead_m - half_length_m - self.half_length_m)
            .fold(f64::INFINITY, f64::min)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Agent {
    pub(crate) object: Object,
    pub(crate) place: Place,
    pub(crate) speed_mps: f64,
    pub(crate) cruise_mps: f64,
    pub(crate) intent: Intent,
    /// It stands still until the ego first comes this near.
    pub(crate) wake_m: f64,
}

impl Agent {
    pub(crate) fn claim(&self, road: &Road) -> Claim {
        let (offset_m, lane_m) = (self.place.offset_m, road.section.lane_m);
        let lanes = match self.intent {
            Intent::Stay | Intent::CutIn { is_parked: true, .. } => [false; 2],
            Intent::Cross { to_offset_m } => {
                [self.speed_mps > 0.0 && offset_m * to_offset_m.signum() < lane_m + 0.5; 2]
            }
            Intent::Merge => [true, offset_m > -1.0],
            Intent::Stray(_) | Intent::Wrecked => [-0.5, 0.5]
                .map(|middle| (offset_m - middle * lane_m).abs() < (lane_m + self.object.footprint.width_m) / 2.0),
            _ => [offset_m < 0.0, offset_m > 0.0],
        };
        // People are given a wider berth than their bodies need.
        let half_length_m = (self.object.footprint.length_m / 2.0).max(1.0);
        Claim { station_m: self.place.station_m, half_length_m, lanes }
    }

    /// `claims` are everyone's, its own included.
    pub(crate) fn step(&mut self, scene: &Scene, ego: Claim, claims: &[Claim], step_s: f64) {
        let (road, own) = (&scene.road, self.claim(&scene.road));
        let lead_m = own.station_m - own.half_length_m - ego.station_m - ego.half_length_m;
        if lead_m > self.wake_m {
            return;
        }
        self.wake_m = f64::INFINITY;
        let mut turn_rad = 0.0;
        match self.intent {
            Intent::Stay | Intent::Wrecked => return,
            Intent::Stray(perturbation) => {
                let body = &mut self.object.footprint;
                (body.pose, self.speed_mps) = perturbation.step(&road.line, &body.pose, self.speed_mps, step_s);
                self.place = road.line.place(body.centre());
                self.object.is_braking = self.speed_mps > perturbation.speed_mps || self.speed_mps == 0.0;
                return;
            }
            Intent::Cross { to_offset_m } => {
                let left_m = to_offset_m - self.place.offset_m;
                self.speed_mps = self.cruise_mps;
                self.place.offset_m += left_m.signum() * self.speed_mps * step_s;
                if left_m.abs() < 0.3 {
                    (self.intent, self.speed_mps) = (Intent::Stay, 0.0);
                }
            }
            Intent::Drive { direction } => {
                self.drive(scene, own.gap_m(claims.iter().copied(), direction), direction, step_s);
                turn_rad = direction.acos();
            }
            Intent::Stop { station_m, wait_s } => {
                let room_m = station_m - own.station_m;
                if self.speed_mps.powi(2) < 2.0 * HARD_BRAKING_MPS2 * room_m && !self.object.is_braking || room_m > 8.0
                {
                    self.drive(scene, own.gap_m(claims.iter().copied(), 1.0), 1.0, step_s);
                } else {
                    self.accelerate(-HARD_BRAKING_MPS2, 1.0, road, step_s);
                    let wait_s = wait_s - if self.speed_mps == 0.0 && lead_m < WAITED_FOR_M { step_s } else { 0.0 };
                    self.intent = if wait_s > 0.0 {
                        Intent::Stop { station_m, wait_s }
                    } else {
                        Intent::Drive { direction: 1.0 }
                    };
                }
            }
            Intent::CutIn { gap_m, is_parked } => {
                if !is_parked {
                    self.drive(scene, own.gap_m(claims.iter().copied(), 1.0), 1.0, step_s);
                }
                let is_beside = |other: &Claim| other.lanes[0] && (other.station_m - own.station_m).abs() < 14.0;
                let has_room =
                    !claims.iter().any(is_beside) && !road.has_junction(own.station_m - 15.0..own.station_m + 10.0);
                if has_room && (0.7 * gap_m..gap_m).contains(&lead_m) {
                    self.intent = Intent::Merge;
                }
            }
            Intent::Merge => {
                self.drive(scene, own.gap_m(claims.iter().copied(), 1.0), 1.0, step_s);
                let left_m = -road.section.lane_m / 2.0 - self.place.offset_m;
                let slope = (0.3 * left_m).clamp(-MERGE_SLOPE, MERGE_SLOPE);
                self.place.offset_m += slope * self.speed_mps * step_s;
                turn_rad = slope.atan();
                if left_m.abs() < 0.1 {
                    self.intent = Intent::Drive { direction: 1.0 };
                }
            }
        }
        self.object.footprint.pose =
            road.line.pose(self.place.station_m, self.place.offset_m) * UnitComplex::new(turn_rad);
    }

    fn drive(&mut self, scene: &Scene, gap_m: f64, direction: f64, step_s: f64) {
        let wanted_mps = scene.guide.speed_mps(self.place.station_m).min(self.cruise_mps).min(pace::speed_for(gap_m));
        self.accelerate(pace::acceleration(self.speed_mps, wanted_mps), direction, &scene.road, step_s);
    }

    fn accelerate(&mut self, acceleration_mps2: f64, direction: f64, road: &Road, step_s: f64) {
        self.speed_mps = (self.speed_mps + acceleration_mps2 * step_s).max(0.0);
        self.object.is_braking = acceleration_mps2 < -0.5 || self.speed_mps == 0.0;
        // A lane on the inside of a bend is shorter than the centre line.
        let stretch = 1.0 - road.line.piece(self.place.station_m).curvature_per_m * self.place.offset_m;
        self.place.station_m += direction * self.speed_mps * step_s / stretch;
    }
}
