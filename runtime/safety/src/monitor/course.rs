//! The plan that is being followed, and the limits on it.

use super::Monitor;
use super::foresight::Passage;
use crate::obstacles::{AHEAD_M, Footprint};
use crate::path::{Bounds, Cursor, Path};
use crate::{Fault, LimitCause, Limits, MAX_POINTS, ObstacleGrid, Pose, STEP_NS, State, Trajectory, seconds};

/// Normal braking aims this far short of a stop point or of the gap to an obstacle. A standing vehicle needs as much
/// again to move off, so that it does not creep whenever the sensor's noise gives it room.
const SLACK_M: f64 = 0.25;

/// What the published trajectory is held to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// The lower of the configured cap and the rules' speed limit; zero while stopping.
    pub speed_mps: f64,
    /// The nearest reason to come to rest.
    pub cause: LimitCause,
    /// Where the rear axle is at the latest by then.
    pub pose: Pose,
    /// From the vehicle to there, along the path.
    pub distance_m: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Course {
    pub path: Path,
    pub cursor: Cursor,
    pub bounds: Bounds,
    pub expires_ns: i64,
}

impl Course {
    pub fn pose(&self) -> Pose {
        self.path.pose(self.cursor.along_m)
    }

    /// Follows what was last published. After the longest trajectory's time, that has come to rest.
    pub fn advance(&mut self, elapsed_ns: i64, limits: &Limits) {
        for done_ns in (0..elapsed_ns).step_by(STEP_NS as usize).take(MAX_POINTS) {
            let step_s = seconds((elapsed_ns - done_ns).min(STEP_NS));
            self.cursor = self.path.advance(self.cursor, step_s, &self.bounds, limits);
        }
    }

    pub fn roll_out(&self, limits: &Limits, trajectory: &mut Trajectory) {
        self.path.roll_out(self.cursor, &self.bounds, limits, trajectory);
    }
}

impl Monitor {
    /// Latches when the vehicle is too far from the published trajectory, and starts that stop where the vehicle is.
    pub(super) fn watch_tracking(&mut self) {
        let watched = self.state.is_armed() && !self.faults.contains(Fault::TrackingError);
        let (true, Some(vehicle), Some(course)) = (watched, self.live_odometry(), &mut self.course) else { return };
        let error = course.pose().locate(&vehicle.pose);
        if !self.config.limits.tracking.allows(&error) {
            // A vehicle that has fallen behind must not be asked to catch up with its own stop.
            course.cursor.along_m += error.x_m.min(0.0);
            course.cursor.speed_mps = course.cursor.speed_mps.min(vehicle.speed_mps.max(0.0));
            self.latch(Fault::TrackingError);
        }
    }

    /// Sets the course's bounds from the newest good inputs, live or not.
    pub(super) fn limit(&mut self) -> Option<Limit> {
        let (course, limits) = (self.course.as_ref()?, self.config.limits);
        let (passage, end_m) = (self.passage(course), course.path.length_m());
        let Passage { along_m: vehicle_m, speed_mps, .. } = passage;
        let contact_m = self.obstacle_contact_m(&course.path, passage);
        let (mover_stop_m, threat) = self.foresee(&course.path, passage, contact_m);
        let slack_m = if course.cursor.speed_mps == 0.0 { 2.0 * SLACK_M } else { SLACK_M };
        let (mut cause, mut aim_m, mut latest_m) = (LimitCause::PathEnd, end_m, end_m);
        for (nearer_cause, stop_m) in [
            (LimitCause::StopPoint, self.stop_point_contact_m(&course.path, vehicle_m)),
            (LimitCause::Obstacle, contact_m.map(|contact_m| contact_m - limits.obstacle_gap_m)),
            (LimitCause::MovingObstacle, mover_stop_m),
        ] {
            if let Some(stop_m) = stop_m.filter(|stop_m| stop_m - slack_m < aim_m) {
                (cause, aim_m, latest_m) = (nearer_cause, stop_m - slack_m, stop_m.min(end_m));
            }
        }
        let pose = course.path.pose(latest_m);
        self.inputs.threat = threat;

        let stopping_m = speed_mps * speed_mps / (2.0 * limits.emergency_braking_mps2);
        if speed_mps > super::STANDSTILL_MPS && contact_m.is_some_and(|contact_m| vehicle_m + stopping_m > contact_m) {
            self.latch(Fault::ObstacleTooClose);
        }
        let rule_mps = self.inputs.rules.map_or(f64::INFINITY, |rules| rules.value.speed_limit_mps);
        let speed_mps = if self.state == State::Stopping { 0.0 } else { self.speed_cap_mps.min(rule_mps) };
        let emergency = self.state.is_armed() && self.faults.contains(Fault::ObstacleTooClose);
        let braking_mps2 = if emergency { limits.emergency_braking_mps2 } else { limits.normal_braking_mps2 };
        self.course.as_mut()?.bounds = Bounds { speed_mps, braking_mps2, aim_m, latest_m };
        Some(Limit { speed_mps, cause, pose, distance_m: latest_m - vehicle_m })
    }

    /// Without odometry the vehicle is taken to be on the trajectory.
    pub(super) fn passage(&self, course: &Course) -> Passage {
        let (vehicle, limits) = (self.live_odometry(), &self.config.limits);
        let error = vehicle.map_or(Pose::default(), |vehicle| course.pose().locate(&vehicle.pose));
        Passage {
            along_m: course.cursor.along_m + error.x_m,
            speed_mps: vehicle.map_or(course.cursor.speed_mps, |vehicle| vehicle.speed_mps.max(0.0)),
            half_width_m: self.config.vehicle.width_m / 2.0 + limits.side_margin_m + error.y_m.abs(),
            gap_m: limits.obstacle_gap_m,
        }
    }

    /// Where on the path the body, as wide as the passage, first meets an obstacle.
    pub(super) fn obstacle_contact_m(&self, path: &Path, passage: Passage) -> Option<f64> {
        self.contact_in_m(&self.inputs.grid, self.inputs.odom_from_grid?.value, path, passage)
    }

    /// The same, in any grid.
    pub(super) fn contact_in_m(
        &self,
        grid: &ObstacleGrid,
        odom_from_grid: Pose,
        path: &Path,
        passage: Passage,
    ) -> Option<f64> {
        let (vehicle, Passage { along_m: from_m, half_width_m, gap_m, .. }) = (&self.config.vehicle, passage);
        let footprint = Footprint { front_m: vehicle.front_m, rear_m: vehicle.rear_m, half_width_m };
        // The gap is also kept to what stands just past the end of the path.
        let to_m = (path.length_m() + gap_m + 2.0 * SLACK_M).min(from_m + AHEAD_M);
        path.first_contact_m(from_m, to_m, |pose| grid.depth_m(&odom_from_grid.locate(pose), &footprint))
    }

    /// Where on the path the front bumper draws level with the stop point. A plan cannot swerve around it.
    fn stop_point_contact_m(&self, path: &Path, from_m: f64) -> Option<f64> {
        let [x_m, y_m] = self.inputs.rules?.value.stop_point_m?;
        let (front_m, reach_m) = (self.config.vehicle.front_m, self.config.limits.stop_point_reach_m);
        let footprint = Footprint { front_m, rear_m: reach_m - front_m, half_width_m: reach_m };
        let to_m = (path.length_m() + 2.0 * SLACK_M).min(from_m + AHEAD_M);
        path.first_contact_m(from_m, to_m, |pose| {
            let point = pose.locate(&Pose::new(x_m, y_m, 0.0));
            footprint.depth_m(point.x_m, point.y_m)
        })
    }
}
