//! Whether the monitor could have avoided a collision, from what its clouds showed.

use physwam_planner::nalgebra::{Point2, Translation2};
use physwam_safety::{Limits, Point, STEP_NS, STEP_S, Trajectory};
use physwam_sim::{Footprint, VehicleState, World};
use serde::Serialize;

use super::crash::Crashes;
use super::incident::{footprint, worst_contact};
use super::unguarded;
use crate::sim::clock;
use crate::sim::episode::REST_MPS;
use crate::sim::guard::{self, Guard};

/// How many steps ahead a collision course is looked for.
const HORIZON_STEPS: i64 = 40;
/// A return is an object's if it is this near its footprint and this high, which is the monitor's least height.
const NEAR_M: f64 = 0.05;
const ABOVE_GROUND_M: f32 = 0.25;

/// The world at a cloud, and the trajectories that followed from it.
pub(super) struct Moment {
    pub world: World,
    proposed: Option<Trajectory>,
    published: Option<Trajectory>,
}

/// A collision, looked back on. Times count from the incident's start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Hindsight {
    /// From this cloud on, the object had returns and was on a collision course, by its shift since the cloud before.
    pub shown_s: Option<f64>,
    /// The last cloud from which publishing an emergency stop on the same path leads to no at-fault collision.
    pub last_chance_s: Option<f64>,
    /// Whether there was such a chance once the threat had shown.
    pub avoidable: bool,
}

impl Hindsight {
    /// `moments` run from the incident's start to the contact with `object`.
    pub(super) fn new(moments: &[Moment], object: usize, crashes: &Crashes) -> Self {
        let steps = || (0..moments.len() - 1).rev();
        let shows = |&step: &usize| moments[step].shows(&moments[step.saturating_sub(1)], object);
        // At the very end the object may be too near for the sensor.
        let shown = steps().skip_while(|step| !shows(step)).take_while(shows).last();
        let last_chance = steps().find(|&step| moments[step].braking_avoids(crashes));
        let [shown_s, last_chance_s] = [shown, last_chance].map(|step| Some(clock::tenths(step? as f64 * STEP_S)));
        Self { shown_s, last_chance_s, avoidable: shown.is_some() && shown <= last_chance }
    }
}

/// The vehicle on a trajectory, at a time.
pub(super) fn on_time(trajectory: &Trajectory, time_ns: i64) -> VehicleState {
    let point = trajectory.at(time_ns);
    VehicleState { pose: guard::isometry(&point.pose), speed_mps: point.speed_mps, ..VehicleState::default() }
}

impl Moment {
    pub fn new(world: &World, guard: &Guard) -> Self {
        Self { world: world.clone(), proposed: guard.proposed.clone(), published: guard.status.published.clone() }
    }

    fn shows(&self, before: &Self, object: usize) -> bool {
        let (now, now_ns) = (footprint(&self.world, object), clock::stamp_ns(&self.world));
        let shift_m = now.centre() - footprint(&before.world, object).centre();
        let meets = |trajectory: &Trajectory| {
            (0..=HORIZON_STEPS).any(|step| {
                let later = Footprint { pose: Translation2::from(shift_m * step as f64) * now.pose, ..now };
                on_time(trajectory, now_ns + step * STEP_NS).footprint().touches(&later)
            })
        };
        let object_from_ego = now.pose.inv_mul(&self.world.ego().pose);
        let is_its = |&[x_m, y_m, z_m]: &[f32; 3]| {
            let point = object_from_ego * Point2::new(x_m, y_m).cast::<f64>();
            let beyond_m = (point.x.abs() - now.length_m / 2.0).max(point.y.abs() - now.width_m / 2.0);
            z_m >= ABOVE_GROUND_M && beyond_m <= NEAR_M
        };
        self.proposed.iter().chain(&self.published).any(meets) && self.world.lidar().iter().any(is_its)
    }

    fn braking_avoids(&self, crashes: &Crashes) -> bool {
        let (mut world, stop) = (self.world.clone(), self.published.as_ref().map(hardest_stop));
        while world.ego().speed_mps > REST_MPS && worst_contact(&world).is_none() {
            crashes.settle(&mut world);
            unguarded::step(&mut world, |ego, time_ns| guard::controls(ego, stop.as_ref(), time_ns));
        }
        worst_contact(&world).is_none_or(|contact| !contact.is_at_fault)
    }
}

/// The most that the monitor can ask for: emergency braking, on the same path.
fn hardest_stop(published: &Trajectory) -> Trajectory {
    let (points, braking_mps2) = (&published.points, Limits::default().emergency_braking_mps2);
    let point = |step: usize| {
        let speed_mps = (points[0].speed_mps - braking_mps2 * STEP_S * step as f64).max(0.0);
        let mut left_m = (points[0].speed_mps.powi(2) - speed_mps.powi(2)) / (2.0 * braking_mps2);
        let pose = points.array_windows().find_map(|[from, to]| {
            let length_m = from.pose.distance_m(&to.pose);
            left_m -= length_m;
            (left_m < 0.0).then(|| from.pose.towards(&to.pose, 1.0 + left_m / length_m))
        });
        Point { pose: pose.unwrap_or(points[points.len() - 1].pose), speed_mps, acceleration_mps2: 0.0 }
    };
    Trajectory { start_ns: published.start_ns, points: (0..points.len()).map(point).collect() }
}

#[cfg(test)]
mod tests {
    use physwam_safety::Pose;

    use super::*;

    #[test]
    fn the_hardest_stop_from_7_mps_takes_1_s_and_3_5_m_of_the_path() {
        let point =
            |step| Point { pose: Pose::new(0.0, 0.7 * f64::from(step), 0.0), speed_mps: 7.0, ..Point::default() };
        let stop = hardest_stop(&Trajectory { start_ns: 0, points: (0..20).map(point).collect() });
        for (step, along_m, speed_mps) in [(0, 0.0, 7.0), (5, 2.625, 3.5), (10, 3.5, 0.0), (19, 3.5, 0.0)] {
            let point = stop.points[step];
            assert!((point.pose.y_m - along_m).hypot(point.speed_mps - speed_mps) < 1e-9, "{step}: {point:?}");
        }
    }
}
