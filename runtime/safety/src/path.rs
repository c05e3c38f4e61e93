//! An approved plan as a path, and the one rule that moves along it. Limits change the speed, never the path.

use crate::geometry::mix;
use crate::odometry::Jump;
use crate::{Limits, MAX_POINTS, MAX_POSES, Point, Pose, STEP_S, Trajectory};

/// A trajectory at rest still has this many points, since controllers refuse shorter ones.
const MIN_POINTS: usize = 10;
/// The distance between two footprints that are tested along the path.
const SWEEP_M: f64 = 0.25;
/// The bend at a path's end is read over this distance, and one that is less than this is none.
const BEND_M: f64 = 4.0;
const STRAIGHT_PER_M: f64 = 0.002;

#[derive(Clone, Copy, Debug)]
struct Node {
    pose: Pose,
    along_m: f64,
    speed_mps: f64,
}

/// The poses of a plan, with the distance to each and the planned speed there.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    nodes: heapless::Vec<Node, MAX_POSES>,
}

/// Where on its path the published trajectory is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    /// Negative when a new plan starts ahead of the published trajectory, which then does not leap to it.
    pub along_m: f64,
    pub speed_mps: f64,
    /// How much of the plan has been driven. It runs slow under a limit, so no place is passed faster than planned.
    pub plan_s: f64,
}

/// What holds the cursor back.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub speed_mps: f64,
    /// How hard to brake for `speed_mps`.
    pub braking_mps2: f64,
    /// Where normal braking is to end.
    pub aim_m: f64,
    /// Braking is harder than normal only to stay short of this, so noise in `aim_m` causes no jolt.
    pub latest_m: f64,
}

impl Path {
    /// The path through at least three poses.
    pub fn new(poses: &[Pose]) -> Self {
        let mut nodes: heapless::Vec<Node, MAX_POSES> =
            poses.iter().map(|&pose| Node { pose, along_m: 0.0, speed_mps: 0.0 }).collect();
        for index in 1..nodes.len() {
            let (from, to) = (nodes[index - 1], nodes[index]);
            // What wanders backwards is not driven.
            let length_m = if from.pose.locate(&to.pose).x_m > 0.0 { from.pose.distance_m(&to.pose) } else { 0.0 };
            nodes[index].along_m = from.along_m + length_m;
        }
        for index in 0..nodes.len() {
            // The slope of the parabola through three nodes: exact under constant acceleration, at the ends too.
            let middle = index.clamp(1, nodes.len() - 2);
            let [before, at, after] = [middle - 1, middle, middle + 1].map(|near| nodes[near].along_m);
            let per_step_m = (after - before) / 2.0 + (index as f64 - middle as f64) * (after - 2.0 * at + before);
            nodes[index].speed_mps = (per_step_m / STEP_S).max(0.0);
        }
        Self { nodes }
    }

    pub fn length_m(&self) -> f64 {
        self.nodes[self.nodes.len() - 1].along_m
    }

    /// Where the plan is after `plan_s`, and how fast.
    pub fn planned(&self, plan_s: f64) -> Cursor {
        let steps = (plan_s / STEP_S).clamp(0.0, (self.nodes.len() - 1) as f64);
        let index = (steps as usize).min(self.nodes.len() - 2);
        let (from, to, share) = (self.nodes[index], self.nodes[index + 1], steps - index as f64);
        let along_m = mix(from.along_m, to.along_m, share);
        Cursor { along_m, speed_mps: mix(from.speed_mps, to.speed_mps, share), plan_s }
    }

    /// The pose at a distance along the path. Beyond either end, the path goes straight on.
    pub fn pose(&self, along_m: f64) -> Pose {
        let next = self.nodes.partition_point(|node| node.along_m < along_m);
        let from = self.nodes[next.saturating_sub(1)];
        match self.nodes.get(next) {
            Some(to) if next > 0 => from.pose.towards(&to.pose, (along_m - from.along_m) / (to.along_m - from.along_m)),
            _ => from.pose.place(&Pose::new(along_m - from.along_m, 0.0, 0.0)),
        }
    }

    /// The curvature with which the path ends, if it bends there.
    pub fn last_bend_per_m(&self) -> Option<f64> {
        let (end_m, over_m) = (self.length_m(), self.length_m().min(BEND_M));
        let curvature_per_m = self.pose(end_m - over_m).locate(&self.pose(end_m)).yaw_rad / over_m.max(1.0);
        (curvature_per_m.abs() >= STRAIGHT_PER_M).then_some(curvature_per_m)
    }

    /// Gives how far along the path a point is, and how far to its left. Past its end, the path has the given bend.
    pub fn locator(&self, bend_per_m: Option<f64>) -> impl Fn([f64; 2]) -> [f64; 2] {
        let headings: heapless::Vec<_, MAX_POSES> =
            self.nodes.iter().map(|node| libm::sincos(node.pose.yaw_rad)).collect();
        move |[x_m, y_m]| {
            let offset_m = |node: &Node| [x_m - node.pose.x_m, y_m - node.pose.y_m];
            // Numbers that are not negative sort as their bits do.
            let squares = self.nodes.iter().map(offset_m).map(|[x, y]| (x * x + y * y).to_bits());
            let (index, _) = squares.enumerate().min_by_key(|&(_, square)| square).expect("a path has nodes");
            let ([x, y], (sin, cos)) = (offset_m(&self.nodes[index]), headings[index]);
            let [along_m, left_m] = [self.nodes[index].along_m + cos * x + sin * y, cos * y - sin * x];
            let beyond_m = along_m - self.length_m();
            bend_per_m.filter(|_| beyond_m > 0.0).map_or([along_m, left_m], |bend_per_m| {
                // From the bend's centre, in radii.
                let (ahead, out) = (bend_per_m * beyond_m, 1.0 - bend_per_m * left_m);
                [self.length_m() + libm::atan2(ahead, out) / bend_per_m, (1.0 - libm::hypot(ahead, out)) / bend_per_m]
            })
        }
    }

    pub fn carry(&mut self, jump: &Jump) {
        self.nodes.iter_mut().for_each(|node| jump.carry(&mut node.pose));
    }

    /// The first place from `from_m` to `to_m` at which a footprint touches something, erring on the near side.
    ///
    /// `depth_m` says how far behind the front edge that thing is, for the footprint at a pose.
    pub fn first_contact_m(&self, from_m: f64, to_m: f64, depth_m: impl Fn(&Pose) -> Option<f64>) -> Option<f64> {
        let steps = libm::ceil((to_m - from_m) / SWEEP_M) as usize;
        (0..=steps)
            .map(|step| from_m + step as f64 * SWEEP_M)
            .find_map(|along_m| Some(along_m - depth_m(&self.pose(along_m))?.min(SWEEP_M)))
    }

    /// Moves a cursor on by at most one step of the plan.
    pub fn advance(&self, cursor: Cursor, elapsed_s: f64, bounds: &Bounds, limits: &Limits) -> Cursor {
        let Cursor { along_m, speed_mps, plan_s } = cursor;
        let (normal, emergency) = (limits.normal_braking_mps2, limits.emergency_braking_mps2);
        let needed = speed_mps * speed_mps / (2.0 * (bounds.latest_m - along_m).max(f64::MIN_POSITIVE));
        let braking = needed.clamp(normal, emergency);

        // The highest speed to end this step with, such that normal braking from there ends at the aim.
        let half_mps = normal * elapsed_s / 2.0;
        let room_m = bounds.aim_m - along_m - speed_mps * elapsed_s / 2.0;
        let to_aim_mps = libm::sqrt(half_mps * half_mps + 2.0 * normal * room_m.max(0.0)) - half_mps;

        let [planned_mps, next_planned_mps] = [plan_s, plan_s + elapsed_s].map(|at_s| self.planned(at_s).speed_mps);
        let next_mps = next_planned_mps
            .min(speed_mps + limits.acceleration_mps2 * elapsed_s)
            .min(bounds.speed_mps.max(speed_mps - bounds.braking_mps2 * elapsed_s))
            .min(to_aim_mps.max(speed_mps - braking * elapsed_s))
            .max(speed_mps - emergency * elapsed_s)
            .max(0.0);

        let mut moved_m = speed_mps.midpoint(next_mps) * elapsed_s;
        if next_mps == 0.0 {
            // It came to rest within the step.
            moved_m = moved_m.min(speed_mps * speed_mps / (2.0 * braking));
        }
        let planned_m = planned_mps.midpoint(next_planned_mps) * elapsed_s;
        // Where the plan stands this is 0/0, which `min` turns into 1: a planned wait passes in its own time.
        let pace = (moved_m / planned_m).min(1.0);
        Cursor {
            along_m: self.length_m().min(along_m + moved_m),
            speed_mps: next_mps,
            plan_s: plan_s + pace * elapsed_s,
        }
    }

    /// Writes the points from `cursor` until it is at rest for good.
    pub fn roll_out(&self, mut cursor: Cursor, bounds: &Bounds, limits: &Limits, trajectory: &mut Trajectory) {
        trajectory.points.clear();
        for steps_left in (1..MAX_POINTS).rev() {
            // A slow crawl along a long path would outlast the trajectory, so it is ended in time.
            let in_time_mps = limits.normal_braking_mps2 * STEP_S * (steps_left - 1) as f64;
            let bounds = Bounds { speed_mps: bounds.speed_mps.min(in_time_mps), ..*bounds };
            let next = self.advance(cursor, STEP_S, &bounds, limits);
            let acceleration_mps2 = (next.speed_mps - cursor.speed_mps) / STEP_S;
            let point = Point { pose: self.pose(cursor.along_m), speed_mps: cursor.speed_mps, acceleration_mps2 };
            trajectory.points.extend([point]);
            cursor = next;
        }
        trajectory.points.extend([Point { pose: self.pose(cursor.along_m), ..Point::default() }]);
        let at_rest = trajectory.points.iter().rposition(|point| point.speed_mps > 0.0).map_or(0, |last| last + 1);
        trajectory.points.truncate(MIN_POINTS.max(at_rest + 1));
    }
}

/// Writes the points of standing at `pose`.
pub(crate) fn stand(pose: Pose, trajectory: &mut Trajectory) {
    trajectory.points = [Point { pose, ..Point::default() }; MIN_POINTS].into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_beside_a_bend_or_past_its_end_is_located_by_its_arc_and_radius() {
        // Around (0, 10), for 20 m.
        let at = |along_m: f64, left_m: f64| {
            let (sin, cos) = libm::sincos(along_m / 10.0);
            Pose::new((10.0 - left_m) * sin, 10.0 - (10.0 - left_m) * cos, along_m / 10.0)
        };
        let path = Path::new(&core::array::from_fn::<_, 41, _>(|step| at(step as f64 / 2.0, 0.0)));
        let locate = path.locator(path.last_bend_per_m());
        for (along_m, left_m) in (0..30).flat_map(|along_m| [-4.0, 4.0].map(|left_m| (f64::from(along_m), left_m))) {
            let place = at(along_m, left_m);
            let found_m = locate([place.x_m, place.y_m]);
            assert!(libm::hypot(found_m[0] - along_m, found_m[1] - left_m) < 0.01, "{along_m} {left_m}: {found_m:?}");
        }
    }
}
