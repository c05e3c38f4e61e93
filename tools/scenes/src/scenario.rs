//! Seeded scenarios: the simulator's traffic, with one route perturbed, run through the physics.

use nalgebra::Isometry2;
use physwam_sim::{Culprit, Incident, World};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::physics::Physics;
use crate::{Actor, Kind, MAX_ACTORS, Motion, RATE_HZ, Scene, Sketch, flattened};

/// Frames before a route is perturbed.
pub const WARM_UP: usize = 24;
/// Frames that are kept from the culprit's last event on.
pub const AFTERMATH: usize = 48;
/// A perturbation that has led to no event in this many frames is dropped.
const PATIENCE: usize = 54;
const MOST_FRAMES: usize = WARM_UP + PATIENCE + 2 * AFTERMATH;
/// Only road users who come this near to the ego are actors.
const CAST_M: f64 = 45.0;
/// A seed that gives no scenario is moved on by this, so seeds below it share no scene.
const RETRY: u64 = 1 << 40;

/// The kinds of scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    /// Nothing is perturbed, and nothing happens.
    Nominal,
    /// The ego hits something or leaves the road.
    Ego,
    /// A neighbour does.
    Neighbour,
}

impl Set {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Nominal, Self::Ego, Self::Neighbour];

    /// In lower case.
    pub fn name(self) -> &'static str {
        ["nominal", "ego", "neighbour"][self as usize]
    }
}

/// At least 72 frames of driving. Nothing happens in the first 24.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Where. Its seed is the scenario's, plus 2⁴⁰ for each draw that came to nothing.
    pub scene: Scene,
    /// Which kind.
    pub set: Set,
    /// The actor whose route is perturbed, if any.
    pub culprit: Option<usize>,
    /// What the drivers meant to do, through whatever was in their way.
    pub routes: Sketch,
    /// What the physics did.
    pub truth: Motion,
    /// The counterfactual: the truth in the plane up to each actor's impact, and at constant velocity from there.
    pub sketch: Sketch,
}

impl Scenario {
    /// The scenario of a seed.
    pub fn new(seed: u64, set: Set) -> Self {
        let mut seeds = std::iter::successors(Some(seed), |seed| Some(seed.wrapping_add(RETRY)));
        seeds.find_map(|seed| Self::draw(seed, set)).expect("the seeds have no end")
    }

    /// The frame of the culprit's impact or, if it has none, of its departure.
    pub fn event_frame(&self) -> Option<usize> {
        let culprit = self.culprit?;
        let first = self.truth.events.iter().find(|event| event.actor == culprit);
        self.truth.impact(culprit).or(first.map(|event| event.frame))
    }

    fn draw(seed: u64, set: Set) -> Option<Self> {
        let scene = Scene::new(seed);
        let (mut routes, culprit) = routes(&scene, set)?;
        let mut physics = Physics::new(&scene, &routes);
        let mut frames = WARM_UP + if culprit.is_some() { PATIENCE } else { AFTERMATH };
        while physics.motion().frames() < frames.min(routes.frames()) {
            physics.run_to(physics.motion().frames() + 1);
            let events = &physics.motion().events;
            if events.first().is_some_and(|first| culprit.is_none() || first.frame < WARM_UP) {
                return None;
            }
            let last = events.iter().rfind(|event| Some(event.actor) == culprit);
            frames = last.map_or(frames, |event| event.frame + AFTERMATH);
        }
        let truth = physics.motion().clone();
        routes.tracks.iter_mut().for_each(|track| track.truncate(frames));
        let scenario = Self { sketch: counterfactual(&truth), scene, set, culprit, routes, truth };
        (culprit.is_none() || scenario.event_frame().is_some()).then_some(scenario)
    }
}

/// Everyone's route from the start of the warm-up, and the culprit.
fn routes(scene: &Scene, set: Set) -> Option<(Sketch, Option<usize>)> {
    let mut rng = ChaCha8Rng::seed_from_u64(scene.seed());
    rng.set_stream(4 + set as u64);
    let mut future = scene.world().expert_future(1.0 / RATE_HZ).skip(rng.random_range(12..16 * RATE_HZ as usize));
    let mut worlds: Vec<World> = future.by_ref().take(WARM_UP + 1).collect();
    let mut perturbation = None;
    if set != Set::Nominal {
        let culprit = if set == Set::Ego { Culprit::Ego } else { Culprit::Neighbour };
        let mut incident = Incident::new(scene.seed(), culprit);
        incident.start_s = 0.0;
        perturbation = (0..5).find_map(|chance| {
            if chance > 0 {
                worlds.extend(future.by_ref().take(WARM_UP));
                worlds.drain(..WARM_UP);
            }
            worlds[WARM_UP].aim(&incident)
        });
        perturbation?;
    }
    let frames = if perturbation.is_some() { MOST_FRAMES } else { WARM_UP + AFTERMATH };
    worlds.extend(future.take(frames - worlds.len()));

    // The ego, and then each of the simulator's road users.
    let users = worlds[0].objects().take_while(|object| matches!(object.kind, Kind::Vehicle | Kind::Pedestrian));
    let others = users.map(Actor::from);
    let mut cast: Vec<(Actor, Vec<_>)> = [Actor::EGO].into_iter().chain(others).map(|actor| (actor, vec![])).collect();
    for world in &worlds {
        let bodies = [world.ego().footprint()].into_iter().chain(world.objects().map(|object| object.footprint));
        cast.iter_mut().zip(bodies).for_each(|((_, track), body)| track.push(body.pose));
    }
    let mut culprit = perturbation.map(|perturbation| {
        let culprit = perturbation.neighbour.map_or(0, |index| index + 1);
        let bodies = worlds[WARM_UP].perturbed_footprints(perturbation, 1.0 / RATE_HZ);
        cast[culprit].1[WARM_UP..].iter_mut().zip(bodies).for_each(|(pose, body)| *pose = body.pose);
        culprit
    });

    let is_near = |(own, ego): (&Isometry2<f64>, &Isometry2<f64>)| {
        (own.translation.vector - ego.translation.vector).norm() < CAST_M
    };
    let is_met = |index: &usize| {
        Some(*index) == culprit || cast[*index].1.iter().zip(&cast[0].1).take(WARM_UP + PATIENCE).any(is_near)
    };
    let met: Vec<_> = (0..cast.len()).filter(is_met).take(MAX_ACTORS).collect();
    if let Some(culprit) = &mut culprit {
        *culprit = met.iter().position(|index| index == culprit)?;
    }
    let (actors, tracks) = met.into_iter().map(|index| cast[index].clone()).unzip();
    Some((Sketch { actors, tracks }, culprit))
}

fn counterfactual(truth: &Motion) -> Sketch {
    let tracks = truth.tracks.iter().enumerate().map(|(actor, track)| {
        let mut kept: Vec<_> = track[..truth.impact(actor).unwrap_or(track.len())].iter().map(flattened).collect();
        crate::tracks::carry_on(&mut kept, track.len());
        kept
    });
    Sketch { actors: truth.actors.clone(), tracks: tracks.collect() }
}
