//! Boxes that move, as clouds on the grid's cells, so that a stop can be worked out by hand.

use physwam_safety::*;

use crate::kit::{Link, Script, World, config};
use crate::{Bench, along_x};

/// A whole number of cells in 0.1 s, as are the things' speeds, so that no place is rounded.
pub const SPEED_MPS: f64 = 7.5;
/// From the rear axle to the end of the gap.
pub const REACH_M: f64 = 4.049 + 3.0;
/// From a cell's corner to its centre.
pub const HALF_M: f64 = 0.0625;

pub type Points = Vec<[f64; 2]>;

/// A box, by the cell that is its least corner at time zero.
#[derive(Clone, Copy, Debug)]
pub struct Thing {
    pub at_m: [f64; 2],
    pub size_m: [f64; 2],
    pub velocity_mps: [f64; 2],
}

pub fn walker(x_m: f64, y_m: f64, inwards_mps: f64) -> Thing {
    Thing { at_m: [x_m, y_m], size_m: [0.375; 2], velocity_mps: [0.0, -inwards_mps] }
}

pub fn car(x_m: f64, y_m: f64, velocity_mps: [f64; 2]) -> Thing {
    Thing { at_m: [x_m, y_m], size_m: [4.0, 1.75], velocity_mps }
}

impl Thing {
    pub fn points(&self, time_s: f64) -> Points {
        let cells = |axis: usize| {
            let from_m = self.at_m[axis] + HALF_M + self.velocity_mps[axis] * time_s;
            (0..=(8.0 * self.size_m[axis]) as u32).map(move |cell| from_m + f64::from(cell) / 8.0)
        };
        cells(0).flat_map(|x_m| cells(1).map(move |y_m| [x_m, y_m])).collect()
    }

    /// Where the monitor would stop for it, and for its mirror image.
    pub fn stop_m(self) -> Option<f64> {
        let mirrored = |time_s| self.points(time_s).into_iter().map(|[x_m, y_m]| [x_m, -y_m]).collect();
        let stop_m = stop_for(|time_s| self.points(time_s));
        assert_eq!(stop_m.is_some(), stop_for(mirrored).is_some(), "{self:?}");
        stop_m
    }
}

impl Bench {
    /// Gives the monitor a cloud of points in the odometry's frame.
    pub fn show(&mut self, points_m: &[[f64; 2]]) {
        let mut grid = ObstacleGrid::default();
        for &[x_m, y_m] in points_m {
            let point = self.car.pose.locate(&Pose::new(x_m, y_m, 0.0));
            grid.insert(point.x_m as f32, point.y_m as f32);
        }
        assert!(self.monitor.handle(self.now(), Event::Obstacles { stamp_ns: self.now().ros_ns, grid: &grid }));
    }

    pub fn mover_stop_m(&mut self) -> Option<f64> {
        self.tick();
        self.seen.limit.filter(|limit| limit.cause == LimitCause::MovingObstacle).map(|limit| limit.distance_m)
    }
}

/// In shadow at the origin at time zero, having seen `count` clouds that were `period_s` apart.
pub fn watched(config: Config, speed_mps: f64, count: u32, period_s: f64, points: impl Fn(f64) -> Points) -> Bench {
    let mut world = World::new(config, Script::cruise(speed_mps));
    (world.link, world.silent) = (Link::Dead, vec![Fault::ObstaclesLost]);
    (world.car.speed_mps, world.car.pose.x_m) = (speed_mps, -speed_mps * period_s * f64::from(count));
    for left in (0..count).rev() {
        world.run(period_s);
        world.show(&points(-period_s * f64::from(left)));
    }
    world
}

/// The same, previewing a plan along x.
pub fn planned(config: Config, speed_mps: f64, count: u32, period_s: f64, points: impl Fn(f64) -> Points) -> Bench {
    let mut world = watched(config, speed_mps, count, period_s, points);
    let plan = along_x(|time_s| speed_mps * time_s + time_s * time_s / 2.0);
    assert_eq!(world.offer(plan), Outcome::Approved);
    world
}

pub fn stop_for(points: impl Fn(f64) -> Points) -> Option<f64> {
    planned(config(10), SPEED_MPS, 7, 0.1, points).mover_stop_m()
}
