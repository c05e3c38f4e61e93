//! A neighbour that runs into something other than the vehicle. The rigid-body engine says what becomes of both.

use physwam_planner::nalgebra::Translation2;
use physwam_safety::STEP_S;
use physwam_scenes::{AFTERMATH, Actor, RATE_HZ, Scene, Sketch, flattened};
use physwam_sim::World;

/// An incident's scene, and the neighbour that causes it, if one does.
pub(super) struct Crashes {
    pub scene: Scene,
    pub neighbour: Option<usize>,
}

impl Crashes {
    /// Call it before each step. If the neighbour is about to have its first crash, those in it become wrecks.
    pub fn settle(&self, world: &mut World) {
        let Some(neighbour) = self.neighbour.filter(|_| !world.has_wrecks()) else { return };
        let mut next = world.clone();
        next.advance(*world.ego(), STEP_S);
        let (now, soon): (Vec<_>, Vec<_>) = (world.objects().copied().collect(), next.objects().collect());
        let mut touched: Vec<_> =
            (0..soon.len()).filter(|&object| soon[object].footprint.touches(&soon[neighbour].footprint)).collect();
        if touched == [neighbour] {
            return;
        }
        // The scene has the fixtures.
        touched.retain(|&object| object < now.len() - world.scenery().len());
        let route = |&object: &usize| {
            let body = now[object].footprint;
            let step_m = (soon[object].footprint.centre() - body.centre()) / (STEP_S * RATE_HZ);
            let track = (0..AFTERMATH).map(|frame| Translation2::from(step_m * frame as f64) * body.pose);
            (Actor::from(&now[object]), track.collect())
        };
        let (actors, tracks) = touched.iter().map(route).unzip();
        let motion = self.scene.simulate(&Sketch { actors, tracks });
        for (actor, &object) in touched.iter().enumerate().filter(|&(actor, _)| motion.impact(actor).is_some()) {
            world.wreck(object, motion.tracks[actor].iter().map(flattened).collect(), RATE_HZ);
        }
    }
}

#[cfg(test)]
mod tests {
    use physwam_sim::{Kind, Perturbation};

    use super::*;

    /// How far a vehicle gets in 12 s, straight through the scenery to its left or not, and its last step's length.
    fn travel_m(crashes: bool) -> [f64; 2] {
        let scene = Scene::new(2);
        let mut world = scene.world().clone();
        let neighbour = world.objects().position(|object| object.kind == Kind::Vehicle);
        world.perturb(Perturbation { neighbour, speed_mps: 12.0, acceleration_mps2: 4.0, offset_m: 12.0 });
        let crashes = Crashes { scene, neighbour: neighbour.filter(|_| crashes) };
        let centre = |world: &World| world.objects().nth(neighbour.unwrap()).unwrap().footprint.centre();
        let step_m = |_| {
            let before = centre(&world);
            crashes.settle(&mut world);
            world.advance(*world.ego(), STEP_S);
            (centre(&world) - before).norm()
        };
        let steps_m: Vec<_> = (0..120).map(step_m).collect();
        assert!(steps_m.iter().all(|&step_m| step_m < 1.25), "{steps_m:?}");
        [steps_m.iter().sum(), steps_m[119]]
    }

    #[test]
    fn a_neighbour_that_runs_into_something_comes_to_rest_there_without_a_leap() {
        let [[through_m, through_step_m], [crashed_m, crashed_step_m]] = [false, true].map(travel_m);
        assert!(through_step_m > 1.1 && crashed_step_m == 0.0, "{through_step_m} {crashed_step_m}");
        assert!(crashed_m > 1.0 && crashed_m < through_m / 2.0, "{crashed_m} {through_m}");
    }
}
