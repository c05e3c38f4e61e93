//! One episode: a scene, its agents and the ego, stepped in time.

use std::sync::Arc;

use nalgebra::Point2;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::VehicleState;
use crate::agent::{Agent, Claim, Kind, Object};
use crate::barrier::barriers;
use crate::line::Place;
use crate::look::Look;
use crate::scene::Scene;
use crate::score::Map;
use crate::vehicle::{FRONT_M, REAR_M};
use crate::wreck::Wreck;

/// The speed limit of every scene. The expert keeps 1 m/s under it.
pub const SPEED_LIMIT_MPS: f64 = 9.0;
/// At or below this, NAVSIM takes an object to be stopped.
pub(crate) const STOPPED_MPS: f64 = 0.05;

/// A seeded scene at one moment. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct World {
    pub(crate) scene: Arc<Scene>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) wrecks: Vec<Wreck>,
    pub(crate) look: Look,
    /// The ego's rear axle against the road.
    pub(crate) place: Place,
    ego: VehicleState,
    time_s: f64,
}

impl World {
    /// The scene of a seed, with the ego at rest at the start of its route.
    pub fn new(seed: u64) -> Self {
        Self::build(seed, false)
    }

    /// The same, with barriers along some of the pavements. They come last among the objects.
    pub fn with_barriers(seed: u64) -> Self {
        Self::build(seed, true)
    }

    fn build(seed: u64, has_barriers: bool) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (mut scene, agents) = Scene::new(rng);
        if has_barriers {
            let walkers = agents.iter().filter(|agent| agent.object.kind == Kind::Pedestrian);
            let walkers_m: Vec<_> = walkers.map(|agent| agent.place.station_m).collect();
            scene.scenery.extend(barriers(seed, &scene.road, &walkers_m));
        }
        let place = Place { station_m: 0.0, offset_m: scene.guide.offset_m(0.0) };
        let ego = VehicleState { pose: scene.road.line.pose(0.0, place.offset_m), ..VehicleState::default() };
        Self { scene: Arc::new(scene), agents, wrecks: Vec::new(), look: Look::new(rng), place, ego, time_s: 0.0 }
    }

    /// Since the start.
    pub fn time_s(&self) -> f64 {
        self.time_s
    }

    /// The ego vehicle.
    pub fn ego(&self) -> &VehicleState {
        &self.ego
    }

    /// Moves everyone else on by a step of at most 0.1 s, at the end of which the ego is as given.
    pub fn advance(&mut self, ego: VehicleState, step_s: f64) {
        let ego_claim = self.ego_claim();
        let claims: Vec<_> = self.claims().chain([ego_claim]).collect();
        for agent in &mut self.agents {
            agent.step(&self.scene, ego_claim, &claims, step_s);
        }
        self.place = self.scene.road.line.place(ego.pose.translation.vector.into());
        self.ego = ego;
        self.time_s += step_s;
        self.move_wrecks(step_s);
    }

    pub(crate) fn ego_claim(&self) -> Claim {
        Claim {
            station_m: self.place.station_m + (FRONT_M - REAR_M) / 2.0,
            half_length_m: (FRONT_M + REAR_M) / 2.0,
            lanes: [true, self.place.offset_m > -0.5],
        }
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = Claim> {
        self.agents.iter().map(|agent| agent.claim(&self.scene.road))
    }

    /// `left` or `right` from 40 m before such a turn to its end, and otherwise `straight`.
    pub fn command(&self) -> &'static str {
        self.scene.road.command(self.place.station_m)
    }

    /// At least 150 m.
    pub fn route_length_m(&self) -> f64 {
        self.scene.road.length_m
    }

    /// The share of the route that lies behind the ego.
    pub fn completion(&self) -> f64 {
        (self.place.station_m / self.route_length_m()).clamp(0.0, 1.0)
    }

    /// About twice what the expert needs.
    pub fn time_limit_s(&self) -> f64 {
        15.0 + self.route_length_m() / 3.0
    }

    /// The middle of the route's lane, a point every metre.
    pub fn route(&self) -> Vec<Point2<f64>> {
        let road = &self.scene.road;
        (0..=road.length_m.ceil() as u32).map(|at| road.line.point(at.into(), -road.section.lane_m / 2.0)).collect()
    }

    /// The signed distance from a point to the road's edge, positive on the road, and no less than -16 m.
    pub fn inside_road_m(&self, point: Point2<f64>) -> f64 {
        self.scene.road.surface.at(point.cast()).inside_m.into()
    }

    /// The road users, then the scenery, always in the same order.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.agents.iter().map(|agent| &agent.object).chain(&self.scene.scenery)
    }

    /// The buildings, trees and barriers: the last of the objects.
    pub fn scenery(&self) -> &[Object] {
        &self.scene.scenery
    }

    /// Whether the ego touches a road user in a way that NAVSIM blames on it.
    pub fn at_fault_collision(&self) -> bool {
        self.contacts().any(|contact| contact.is_at_fault && contact.object < self.agents.len())
    }

    /// Whether a corner of the ego has left the road.
    pub fn is_off_road(&self) -> bool {
        !self.ego.footprint().corners().into_iter().all(|corner| self.scene.road.is_drivable(corner))
    }
}
