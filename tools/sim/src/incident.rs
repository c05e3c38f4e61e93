//! Incidents: the ego or a neighbour takes another speed, another line along the road, or both, and minds nobody.

use std::iter::successors;

use nalgebra::{Isometry2, Vector2};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::agent::{Intent, Kind};
use crate::line::Line;
use crate::outlook::planar;
use crate::score::Map;
use crate::{Footprint, VehicleState, World};

const ACCELERATION_MPS2: f64 = 4.0;
const BRAKING_MPS2: f64 = 7.0;
const LATERAL_MPS2: f64 = 5.0;
const MAX_CURVATURE_PER_M: f64 = 0.18;
/// A vehicle that only changes its line goes at least this fast.
const ROLLING_MPS: f64 = 4.0;
/// A vehicle this near to the ego is its neighbour.
const NEIGHBOUR_M: f64 = 45.0;
/// Nothing further from the ego can be hit while an incident is aimed.
const REACH_M: f64 = 110.0;
/// Aiming tries this many perturbations, for this many steps each.
const TRIES: usize = 16;
const STEPS: usize = 40;
const STEP_S: f64 = 0.1;

/// Whose route is perturbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// The ego's.
    Ego,
    /// That of a vehicle within 45 m of it.
    Neighbour,
}

/// What is perturbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It stops hard, or speeds up to between 9 and 18 m/s.
    Speed,
    /// It steers for a line 2 to 12 m to one side.
    Offset,
    /// Both at once.
    Both,
}

/// What is to go wrong in an episode. [`World::aim`] fits it to the traffic of the moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Incident {
    /// Who does it.
    pub culprit: Culprit,
    /// What they change.
    pub change: Change,
    /// It starts at the first chance from this time on.
    pub start_s: f64,
    /// Whether it is meant to end in contact, which for a neighbour is with the ego. If not, leaving the road will do.
    pub seeks_contact: bool,
    /// How hard the culprit speeds up: 4 m/s², unless it is set otherwise.
    pub acceleration_mps2: f64,
    seed: u64,
}

impl Incident {
    /// The incident of a seed. It draws on other random numbers than the seed's scene does.
    pub fn new(seed: u64, culprit: Culprit) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(1 + culprit as u64);
        let change = [Change::Speed, Change::Offset, Change::Both][rng.random_range(0..3)];
        let (start_s, seeks_contact) = (rng.random_range(4.0..10.0), rng.random_bool(0.75));
        Self { culprit, change, start_s, seeks_contact, acceleration_mps2: ACCELERATION_MPS2, seed: rng.random() }
    }
}

/// A perturbed route: a speed to reach, and a line along the road to steer for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Perturbation {
    /// The neighbour's place in [`World::objects`], or none for the ego.
    pub neighbour: Option<usize>,
    /// Reached at the acceleration, or by braking at 7 m/s².
    pub speed_mps: f64,
    /// The incident's.
    pub acceleration_mps2: f64,
    /// To the left of the road's centre line. The steering gives up at 5 m/s² sideways.
    pub offset_m: f64,
}

impl Perturbation {
    /// The pose and the speed a step later.
    pub(crate) fn step(
        &self,
        line: &Line,
        pose: &Isometry2<f64>,
        speed_mps: f64,
        step_s: f64,
    ) -> (Isometry2<f64>, f64) {
        let next_mps =
            self.speed_mps.clamp(speed_mps - BRAKING_MPS2 * step_s, speed_mps + self.acceleration_mps2 * step_s);
        let station_m = line.place(pose.translation.vector.into()).station_m;
        let direction = line.pose(station_m, 0.0).rotation.rotation_to(&pose.rotation).re.signum();
        let aim = line.point(station_m + direction * (5.0 + 0.6 * speed_mps), self.offset_m);
        let aim = pose.inverse_transform_point(&aim).coords;
        let most_per_m = (LATERAL_MPS2 / speed_mps.powi(2)).min(MAX_CURVATURE_PER_M);
        let travel_m = (speed_mps + next_mps) / 2.0 * step_s;
        let turn_rad = (2.0 * aim.y / aim.norm_squared()).clamp(-most_per_m, most_per_m) * travel_m;
        let (sin, cos) = (turn_rad / 2.0).sin_cos();
        (pose * Isometry2::new(Vector2::new(cos, sin) * travel_m, turn_rad), next_mps)
    }
}

impl World {
    /// A perturbation that starts now and leads to contact or off the road within 4 s, should everyone else drive as
    /// if it had not happened. Whether anyone could avoid it is not asked.
    ///
    /// None before the incident's start, or if no draw does so: ask again on a later step.
    pub fn aim(&self, incident: &Incident) -> Option<Perturbation> {
        if self.time_s() < incident.start_s {
            return None;
        }
        let mut rng = ChaCha8Rng::seed_from_u64(incident.seed);
        rng.set_stream((self.time_s() * 1000.0).round() as u64);
        let culprits: Vec<_> = match incident.culprit {
            Culprit::Ego => vec![None],
            Culprit::Neighbour => (0..self.agents.len()).filter(|&index| self.is_neighbour(index)).map(Some).collect(),
        };
        culprits.first()?;
        let future: Vec<_> = self.expert_future(STEP_S).take(STEPS + 1).collect();
        let is_in_reach = |footprint: &Footprint| self.away_m(footprint) < REACH_M;
        let targets: Vec<_> = self.scene.scenery.iter().map(|object| object.footprint).filter(is_in_reach).collect();
        (0..TRIES).find_map(|_| {
            let perturbation = self.draw(*culprits.choose(&mut rng)?, incident, &mut rng);
            let mut steps = self.perturbed_footprints(perturbation, STEP_S).zip(&future);
            let goes_wrong = steps.any(|(body, world)| {
                let has_hit = match perturbation.neighbour {
                    Some(_) => body.touches(&world.ego().footprint()),
                    None => (world.agents.iter().map(|agent| &agent.object.footprint).chain(&targets))
                        .any(|other| body.touches(other)),
                };
                has_hit || !(incident.seeks_contact || self.scene.road.is_drivable(body.centre()))
            });
            goes_wrong.then_some(perturbation)
        })
    }

    /// From now on the neighbour follows its perturbed route, through anything unless the caller makes it a wreck. The
    /// ego is driven by the caller, so a perturbation of its route changes nothing here: see [`Self::perturbed_plan`].
    pub fn perturb(&mut self, perturbation: Perturbation) {
        if let Some(index) = perturbation.neighbour {
            (self.agents[index].intent, self.agents[index].wake_m) = (Intent::Stray(perturbation), f64::INFINITY);
        }
    }

    /// The culprit's body on its perturbed route: now, and after each step of at most 0.1 s, without end.
    pub fn perturbed_footprints(&self, perturbation: Perturbation, step_s: f64) -> impl Iterator<Item = Footprint> {
        self.perturbed_poses(perturbation, step_s).map(move |pose| match perturbation.neighbour {
            Some(index) => Footprint { pose, ..self.agents[index].object.footprint },
            None => VehicleState { pose, ..VehicleState::default() }.footprint(),
        })
    }

    /// The ego's perturbed route from where it is, as a plan: `[x, y, yaw]` at 0.5 s to 4 s in the present `base_link`.
    pub fn perturbed_plan(&self, perturbation: Perturbation) -> [[f64; 3]; 8] {
        let poses: Vec<_> =
            self.perturbed_poses(Perturbation { neighbour: None, ..perturbation }, STEP_S).step_by(5).take(9).collect();
        std::array::from_fn(|waypoint| planar(&poses[0].inv_mul(&poses[waypoint + 1])))
    }

    fn perturbed_poses(&self, perturbation: Perturbation, step_s: f64) -> impl Iterator<Item = Isometry2<f64>> {
        let line = &self.scene.road.line;
        let next = move |(pose, speed_mps): &(_, f64)| Some(perturbation.step(line, pose, *speed_mps, step_s));
        successors(Some(self.pose_and_speed(perturbation.neighbour)), next).map(|(pose, _)| pose)
    }

    fn pose_and_speed(&self, neighbour: Option<usize>) -> (Isometry2<f64>, f64) {
        let agent = neighbour.map(|index| &self.agents[index]);
        agent.map_or((self.ego().pose, self.ego().speed_mps), |agent| (agent.object.footprint.pose, agent.speed_mps))
    }

    fn away_m(&self, footprint: &Footprint) -> f64 {
        (footprint.centre().coords - self.ego().pose.translation.vector).norm()
    }

    fn is_neighbour(&self, index: usize) -> bool {
        let object = &self.agents[index].object;
        object.kind == Kind::Vehicle && self.away_m(&object.footprint) < NEIGHBOUR_M
    }

    fn draw(&self, neighbour: Option<usize>, incident: &Incident, rng: &mut ChaCha8Rng) -> Perturbation {
        let Incident { change, acceleration_mps2, .. } = *incident;
        let speed_mps = match change {
            Change::Offset => self.pose_and_speed(neighbour).1.max(ROLLING_MPS),
            _ if rng.random_bool(0.25) => 0.0,
            _ => rng.random_range(9.0..18.0),
        };
        // Small shifts, which end in another lane, are drawn more often than large ones, which end beside the road.
        let shift_m = match change {
            Change::Speed => 0.0,
            _ => (2.0 + 10.0 * rng.random::<f64>().powi(2)) * if rng.random() { 1.0 } else { -1.0 },
        };
        let place = neighbour.map_or(self.place, |index| self.agents[index].place);
        Perturbation { neighbour, speed_mps, acceleration_mps2, offset_m: place.offset_m + shift_m }
    }
}
