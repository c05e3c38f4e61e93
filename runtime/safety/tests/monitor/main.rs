//! The monitor's contract, on a virtual clock.

#[path = "../kit/mod.rs"]
mod kit;

mod arming;
mod basics;
mod config;
mod dynamics;
mod faults;
mod foresight;
mod inputs;
mod limiting;
mod memory;
mod review;
mod sequences;
mod things;
mod traffic;

use kit::{Link, MS, Script, World};
use physwam_safety::{Body, Config, Now, Outcome, Plan, Pose, Poses, Trajectory};

type Bench = World<Script>;

#[track_caller]
fn assert_near(value: f64, expected: f64, within: f64) {
    assert!((value - expected).abs() <= within, "{value} is not within {within} of {expected}");
}

/// 41 poses of a motion that is given by time.
fn poses(at: impl Fn(f64) -> Pose) -> Poses {
    (0..41).map(|step| at(f64::from(step) / 10.0)).collect()
}

fn along_x(at: impl Fn(f64) -> f64) -> Poses {
    poses(|time_s| Pose::new(at(time_s), 0.0, 0.0))
}

/// In shadow with every input live and no planner, at the first instant at which a request is fresh.
fn ready(config: Config) -> Bench {
    let mut world = World::new(config, Script::cruise(0.0));
    world.link = Link::Dead;
    world.run(2.0);
    world
}

/// Armed and autonomous, with no planner.
fn holding(config: Config) -> Bench {
    let mut world = ready(config);
    world.monitor.arm(world.now()).unwrap();
    world.autonomous = true;
    world.run(0.2);
    world
}

/// In shadow with no planner, with a driver who passes the origin at a steady speed just now.
fn passing(config: Config, speed_mps: f64) -> Bench {
    let mut world = World::new(config, Script::cruise(speed_mps));
    world.link = Link::Dead;
    (world.car.speed_mps, world.car.pose.x_m) = (speed_mps, -0.2 * speed_mps);
    world.run(0.2);
    world
}

/// Driving at a steady speed, just after a plan was approved.
fn cruising(rate_hz: i64, speed_mps: f64) -> Bench {
    let mut world = World::new(kit::config(rate_hz), Script::cruise(speed_mps));
    world.engage();
    world.run(speed_mps / 2.0 + 2.0);
    world
}

impl Bench {
    /// Offers poses that were captured, and start, just now.
    fn offer(&mut self, poses: Poses) -> Outcome {
        self.offer_with(poses, |_| {})
    }

    fn offer_with(&mut self, poses: Poses, change: impl FnOnce(&mut Plan)) -> Outcome {
        let mut plan = kit::plan(self.now().ros_ns, poses);
        change(&mut plan);
        let proposal = self.envelope(self.now().ros_ns, Body::Plan(plan));
        self.deliver(&proposal)
    }

    fn later(&self, by_ns: i64) -> Now {
        Now { ros_ns: self.now().ros_ns + by_ns, steady_ns: self.steady_ns + by_ns }
    }

    fn preview(&mut self) -> Trajectory {
        self.tick();
        self.monitor.tick(self.now()).preview.unwrap().clone()
    }

    fn published(&self) -> &Trajectory {
        self.seen.status.published.as_ref().unwrap()
    }

    fn audited_step(&mut self) {
        self.step();
        if self.steady_ns % (20 * MS) == 0 {
            self.audit();
        }
    }

    /// Asserts that the last tick sent the vehicle only checked poses, at speeds that it can follow.
    fn audit(&self) {
        let Some(trajectory) = &self.seen.status.published else { return };
        assert_eq!(trajectory.points.last().unwrap().speed_mps, 0.0);
        let cap_mps = self.monitor.config().speed_cap_mps().unwrap();
        for [from, to] in trajectory.points.array_windows() {
            assert!((0.0..=cap_mps + 1e-9).contains(&from.speed_mps), "{from:?}");
            assert!((-7.001..=4.001).contains(&from.acceleration_mps2), "{from:?}");
            assert_near(from.pose.distance_m(&to.pose), from.speed_mps.midpoint(to.speed_mps) / 10.0, 0.02);
        }
        if self.seen.limit.is_none() {
            assert!(trajectory.points.iter().all(|point| *point == trajectory.points[0]));
            return;
        }
        let Some(Body::Plan(plan)) = self.approved.last().map(|proposal| &proposal.body) else { panic!("no plan") };
        // The trajectory may be behind the plan's first pose by as much as the vehicle may.
        let mut path = vec![plan.poses[0].place(&Pose::new(-3.0, 0.0, 0.0))];
        path.extend(&plan.poses);
        let mut segments = path.array_windows().peekable();
        for point in &trajectory.points {
            let detour_m = |[a, b]: &[Pose; 2]| a.distance_m(&point.pose) + point.pose.distance_m(b) - a.distance_m(b);
            while segments.next_if(|segment| detour_m(segment) > 1e-6).is_some() {}
            assert!(segments.peek().is_some(), "{point:?} is not on the approved path");
        }
    }
}
