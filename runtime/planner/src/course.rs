//! A plan in the odometry frame, resampled to the monitor's 0.1 s steps.

use nalgebra::{Isometry3, Vector3};
use physwam_safety::{MAX_POSES, Pose, Poses, STEP_S, wrap_angle};
use smallvec::SmallVec;

use crate::planner::Plan;
use crate::spline::{Knots, Spline};

/// The pose in the plane, under a pose in space.
pub(crate) fn planar(pose: &Isometry3<f64>) -> Pose {
    let ahead = pose * Vector3::x();
    Pose::new(pose.translation.x, pose.translation.y, ahead.y.atan2(ahead.x))
}

impl Plan {
    /// The distance from the chosen waypoints to where an `earlier` plan put the vehicle at the same times, averaged
    /// over those that it reaches. There is none if it reaches none, or is not earlier.
    pub fn flicker_m(&self, earlier: &Plan) -> Option<f64> {
        let since_s = crate::time::seconds_between(earlier.stamp_ns, self.stamp_ns);
        let (now, before) = (Curve::new(self), Curve::new(earlier));
        let times = (1..=self.waypoints().len()).map(|waypoint| self.spacing_s * waypoint as f64);
        let shared = times.filter(|time_s| since_s > 0.0 && since_s + time_s <= before.horizon_s + 1e-6);
        let poses = shared.map(|time_s| (now.at(time_s).0, before.at(since_s + time_s).0));
        let distances: Vec<_> = poses.map(|(a, b)| (a.x_m - b.x_m).hypot(a.y_m - b.y_m)).collect();
        (!distances.is_empty()).then(|| distances.iter().sum::<f64>() / distances.len() as f64)
    }
}

/// Splines through the chosen waypoints. They leave the vehicle at its measured speed, along its heading.
pub(crate) struct Curve {
    odom_from_ego: Isometry3<f64>,
    x: Spline,
    y: Spline,
    yaw: Spline,
    horizon_s: f64,
}

impl Curve {
    pub(crate) fn new(plan: &Plan) -> Self {
        let [mut xs, mut ys, mut yaws] = [(); 3].map(|()| Knots::from([0.0]));
        for &[x, y, yaw] in plan.waypoints() {
            let last_yaw = yaws[yaws.len() - 1];
            xs.push(x);
            ys.push(y);
            yaws.push(last_yaw + wrap_angle(yaw - last_yaw));
        }
        Self {
            odom_from_ego: plan.vehicle.odom_from_ego,
            x: Spline::new(plan.spacing_s, xs, Some(plan.vehicle.speed_mps)),
            y: Spline::new(plan.spacing_s, ys, Some(0.0)),
            yaw: Spline::new(plan.spacing_s, yaws, None),
            horizon_s: plan.spacing_s * plan.waypoints().len() as f64,
        }
    }

    /// The plan as the model gave it, from the capture on.
    pub(crate) fn poses(&self) -> Poses {
        self.times(0.0).map(|time_s| self.at(time_s).0).collect()
    }

    /// Each step from `from_s` after the capture up to the horizon.
    fn times(&self, from_s: f64) -> impl Iterator<Item = f64> {
        let times = (0..MAX_POSES).map(move |step| from_s + STEP_S * step as f64);
        times.take_while(|time_s| *time_s <= self.horizon_s + 1e-6)
    }

    /// The pose and the forward speed.
    fn at(&self, time_s: f64) -> (Pose, f64) {
        let [(x, x_mps), (y, y_mps), (yaw, _)] = [&self.x, &self.y, &self.yaw].map(|spline| spline.at(time_s));
        let pose = planar(&(self.odom_from_ego * Isometry3::new(Vector3::new(x, y, 0.0), Vector3::z() * yaw)));
        let is_forward = x_mps * yaw.cos() + y_mps * yaw.sin() > 0.0;
        (pose, if is_forward { x_mps.hypot(y_mps) } else { 0.0 })
    }
}

/// One step of a [`Course`].
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub(crate) pose: Pose,
    /// The distance along the path.
    pub(crate) station_m: f64,
    pub(crate) speed_mps: f64,
}

type Nodes = SmallVec<Node, { 2 * MAX_POSES }>;

/// A plan as a path that only goes forwards, with a place and a speed for each step.
pub(crate) struct Course {
    nodes: Nodes,
    /// The nodes before this one are past. They stay as the path behind.
    first: usize,
}

impl Course {
    /// With a step at `start_s` after the capture. There is none once the whole plan is past.
    pub(crate) fn new(curve: &Curve, start_s: f64) -> Option<Self> {
        let past = (0..MAX_POSES).map(|step| STEP_S * step as f64).take_while(|time_s| *time_s < start_s);
        let first = past.clone().count();
        let mut nodes = Nodes::new();
        for (pose, speed_mps) in past.chain(curve.times(start_s)).map(|time_s| curve.at(time_s)) {
            nodes.push(match nodes.last() {
                None => Node { pose, station_m: 0.0, speed_mps },
                Some(last) if last.pose.locate(&pose).x_m > 0.0 => {
                    Node { pose, station_m: last.station_m + last.pose.distance_m(&pose), speed_mps }
                }
                // A spline swings about a stop. The course waits at the furthest point.
                Some(last) => Node { speed_mps: 0.0, ..*last },
            });
        }
        (nodes.len() > first).then_some(Self { nodes, first })
    }

    /// The steps from the start on. There is at least one.
    pub(crate) fn steps(&self) -> &[Node] {
        &self.nodes[self.first..]
    }

    /// The place at a station, and the planned speed there. Past either end the path goes straight on.
    pub(crate) fn at(&self, station_m: f64) -> Node {
        let next = self.nodes.partition_point(|node| node.station_m <= station_m);
        let from = self.nodes[next.saturating_sub(1)];
        let beyond_m = station_m - from.station_m;
        let Some(to) = self.nodes.get(next).filter(|_| next > 0) else {
            return Node { pose: from.pose.place(&Pose::new(beyond_m, 0.0, 0.0)), station_m, ..from };
        };
        let share = beyond_m / (to.station_m - from.station_m);
        // Under constant acceleration it is the square of the speed that is linear in the distance.
        let speed_mps = (from.speed_mps.powi(2) * (1.0 - share) + to.speed_mps.powi(2) * share).sqrt();
        Node { pose: from.pose.towards(&to.pose, share), station_m, speed_mps }
    }

    /// The station that a nearby pose is level with.
    pub(crate) fn station_of(&self, pose: &Pose) -> f64 {
        (0..6).fold(self.steps()[0].station_m, |station_m, _| station_m + self.at(station_m).pose.locate(pose).x_m)
    }
}
