//! One incident: the drive up to it, then the same start played out with the monitor and without.

use physwam_planner::nalgebra::Vector2;
use physwam_planner::{NoPlan, Plan};
use physwam_safety::{Fault, STEP_S};
use physwam_scenes::Scene;
use physwam_sim::{Change, Contact, Culprit, Footprint, Incident, Perturbation, World};
use serde::Serialize;

use super::crash::Crashes;
use super::hindsight::{Hindsight, Moment};
use super::unguarded::Unguarded;
use crate::sim::clock;
use crate::sim::driver::{Driver, Script, scripted_plan};
use crate::sim::episode::REST_MPS;
use crate::sim::guard::Guard;

/// The driver takes over from the expert this many steps before the incident is due.
const WARM_UP_STEPS: usize = 20;
/// An incident is aimed this often, and given up this many steps after it was due.
const AIM_STEPS: usize = 5;
const PATIENCE_STEPS: usize = 20;
/// An incident is aimed 4 s ahead. Bad plans go on for longer, so that a collision that is only put off still counts.
const BAD_PLAN_STEPS: usize = 100;
/// They speed up by less than the monitor's limit, or most would simply be denied for that.
const BAD_PLAN_MPS2: f64 = 3.0;
/// A neighbour is followed for this many steps, and then for as long as it and the vehicle draw nearer.
const NEIGHBOUR_STEPS: usize = 50;
/// Nothing is followed for longer.
const LAST_STEP: usize = 200;

/// The first contact, which ends an arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Collision {
    /// By NAVSIM's rule.
    pub at_fault: bool,
    /// `vehicle`, `pedestrian`, `barrier`, `building` or `tree`.
    pub with: &'static str,
    /// From the incident's start.
    pub after_s: f64,
    /// The vehicle's own.
    pub speed_mps: f64,
    /// Of the one against the other.
    pub relative_mps: f64,
}

/// How an incident played out, one way.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Arm {
    /// If there was one.
    pub collision: Option<Collision>,
    /// Whether a corner of the vehicle was ever off the road.
    pub left_road: bool,
    /// What the monitor latched.
    pub faults: Vec<Fault>,
    /// From the incident's start to the arm's end.
    pub duration_s: f64,
    /// The vehicle's, at the end.
    pub final_speed_mps: f64,
}

/// One incident, both ways.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trial {
    /// Of the scene, the incident and the sampler's noise.
    pub seed: u64,
    /// `neighbour` for an even seed, and `ego` for an odd one.
    pub set: &'static str,
    /// `speed`, `offset` or `both`.
    pub change: &'static str,
    /// When it began.
    pub start_s: f64,
    /// The vehicle tracks what the monitor publishes.
    pub with_monitor: Arm,
    /// It tracks the proposals.
    pub without_monitor: Arm,
    /// On an at-fault collision with the monitor.
    pub hindsight: Option<Hindsight>,
}

/// The sets, by a seed's remainder.
pub(super) const SETS: [(Culprit, &str); 2] = [(Culprit::Neighbour, "neighbour"), (Culprit::Ego, "ego")];

/// Plays the incident of a seed. There is none if the scene gives it no chance, or the drive goes wrong before it.
pub fn trial(driver: &mut Driver, seed: u64) -> anyhow::Result<Option<Trial>> {
    let (culprit, set) = SETS[(seed % 2) as usize];
    let mut incident = Incident::new(seed, culprit);
    if culprit == Culprit::Ego {
        incident.acceleration_mps2 = BAD_PLAN_MPS2;
    }
    let scene = Scene::new(seed);
    let mut world = scene.world().clone();
    let mut guard = Guard::new(driver.origin.clone(), &world)?;
    let Some((past, perturbation)) = approach(driver, seed, &incident, &mut world, &mut guard)? else {
        return Ok(None);
    };
    world.perturb(perturbation);
    let crashes = Crashes { scene, neighbour: perturbation.neighbour };

    driver.take_over(&past, seed)?;
    let mut unguarded = Unguarded::after(&guard);
    let without_monitor = play(&world, &crashes, |world| {
        let plan = perturbed(driver, world, perturbation)?;
        unguarded.advance(world, &plan);
        Ok(Vec::new())
    })?;

    driver.take_over(&past, seed)?;
    let mut moments = vec![Moment::new(&world, &guard)];
    let with_monitor = play(&world, &crashes, |world| {
        // After a latch every plan would be denied.
        let plan = guard.faults.is_empty().then(|| perturbed(driver, world, perturbation)).transpose()?;
        guard.advance(world, plan.as_ref())?;
        moments.push(Moment::new(world, &guard));
        Ok(guard.faults.iter().collect())
    })?;

    let struck = moments.last().and_then(|moment| worst_contact(&moment.world)).filter(|contact| contact.is_at_fault);
    let change = match incident.change {
        Change::Speed => "speed",
        Change::Offset => "offset",
        Change::Both => "both",
    };
    let hindsight = struck.map(|contact| Hindsight::new(&moments, contact.object, &crashes));
    let start_s = clock::tenths(world.time_s());
    Ok(Some(Trial { seed, set, change, start_s, with_monitor, without_monitor, hindsight }))
}

/// Drives `world` up to the incident's start, and gives every step before it. The expert drives most of the way.
fn approach(
    driver: &mut Driver,
    seed: u64,
    incident: &Incident,
    world: &mut World,
    guard: &mut Guard,
) -> anyhow::Result<Option<(Vec<World>, Perturbation)>> {
    let route = world.expert_future(STEP_S).take_while(|world| crate::sim::Ending::of(world).is_none());
    let mut chances = route.enumerate().step_by(AIM_STEPS);
    let Some((due, _)) = chances.find(|(_, world)| world.aim(incident).is_some()) else { return Ok(None) };
    let (mut expert, mut past) = (Driver::scripted(Script::Expert), Vec::new());
    for step in 0..=due + PATIENCE_STEPS {
        if !guard.faults.is_empty() || worst_contact(world).is_some() {
            break;
        }
        if step >= due
            && step % AIM_STEPS == 0
            && let Some(perturbation) = world.aim(incident)
        {
            return Ok(Some((past, perturbation)));
        }
        if step + WARM_UP_STEPS == due {
            driver.take_over(&past, seed)?;
        }
        let plan = planned(if step + WARM_UP_STEPS < due { &mut expert } else { driver }, world)?;
        past.push(world.clone());
        guard.advance(world, plan.as_ref())?;
    }
    Ok(None)
}

/// Drivers change on the way, which the monitor is not to take for a change of rig.
fn planned(driver: &mut Driver, world: &World) -> anyhow::Result<Option<Result<Plan, NoPlan>>> {
    Ok(driver.attempt(world)?.map(|attempt| attempt.plan.map(|plan| Plan { rig_hash: [0; 32], ..plan })))
}

/// The driver's plan, unless the incident is the ego's.
fn perturbed(driver: &mut Driver, world: &World, perturbation: Perturbation) -> anyhow::Result<Result<Plan, NoPlan>> {
    match perturbation.neighbour {
        Some(_) => Ok(planned(driver, world)?.unwrap_or(Err(NoPlan::NoOdometry))),
        None => Ok(Ok(scripted_plan(world, world.perturbed_plan(perturbation).into()))),
    }
}

/// `advance` moves the world on by a step, and gives what is latched. No latch ends an arm while the vehicle moves.
fn play(
    start: &World,
    crashes: &Crashes,
    mut advance: impl FnMut(&mut World) -> anyhow::Result<Vec<Fault>>,
) -> anyhow::Result<Arm> {
    let (mut world, mut left_road) = (start.clone(), false);
    for step in 1.. {
        crashes.settle(&mut world);
        let before = world.clone();
        let faults = advance(&mut world)?;
        left_road |= world.is_off_road();
        let (duration_s, speed_mps) = (clock::tenths(step as f64 * STEP_S), world.ego().speed_mps);
        let collision = worst_contact(&world).map(|Contact { object, is_at_fault }| {
            let own_mps = world.ego().pose * Vector2::new(speed_mps, 0.0);
            let other_mps = (footprint(&world, object).centre() - footprint(&before, object).centre()) / STEP_S;
            let with = world.objects().nth(object).expect("it was touched").kind.name();
            let relative_mps = (own_mps - other_mps).norm();
            Collision { at_fault: is_at_fault, with, after_s: duration_s, speed_mps, relative_mps }
        });
        let has_played_out = crashes.neighbour.map_or(step >= BAD_PLAN_STEPS, |neighbour| {
            let apart_m =
                |world: &World| (footprint(world, neighbour).centre() - world.ego().footprint().centre()).norm();
            step >= NEIGHBOUR_STEPS && apart_m(&world) >= apart_m(&before)
        });
        let is_stopping = !faults.is_empty() && speed_mps > REST_MPS;
        if collision.is_some() || ((has_played_out || step >= LAST_STEP) && !is_stopping) {
            return Ok(Arm { collision, left_road, faults, duration_s, final_speed_mps: speed_mps });
        }
    }
    unreachable!("a latched monitor brings the vehicle to rest")
}

pub(super) fn worst_contact(world: &World) -> Option<Contact> {
    world.contacts().max_by_key(|contact| contact.is_at_fault)
}

pub(super) fn footprint(world: &World, object: usize) -> Footprint {
    world.objects().nth(object).expect("a scene keeps its objects").footprint
}
