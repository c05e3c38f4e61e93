//! What is about to go wrong: something moves into the path or down it, or a new plan turns the path into something.

use super::Monitor;
use crate::movers::{Mover, Span};
use crate::obstacles::Footprint;
use crate::path::Path;
use crate::threat::Threat;
use crate::{ObstacleGrid, Pose};

/// A slower vehicle is taken to have this speed, so that it does not move off into something.
const SLOWEST_MPS: f64 = 1.0;
/// A controller eases off the brake at the end of a stop, and so comes to rest this much later than it is asked to.
const EASING_S: f64 = 0.5;

/// A lost mover is looked for this far from where it should be, along the path and across it.
const ASTRAY_M: [f64; 2] = [1.5, 0.25];

/// The vehicle on a path, and the room that is to be kept around it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passage {
    pub along_m: f64,
    pub speed_mps: f64,
    pub half_width_m: f64,
    pub gap_m: f64,
}

impl Monitor {
    /// The nearest stop for a mover, and the threat to remember. `contact_m` is where the path meets an obstacle.
    pub(super) fn foresee(
        &self,
        path: &Path,
        passage: Passage,
        contact_m: Option<f64>,
    ) -> (Option<f64>, Option<Threat>) {
        let (now_ns, threat) = (self.clock.now_ns, self.inputs.threat);
        let mut lost = threat.and_then(|threat| threat.recall(path, now_ns)).filter(|lost| self.is_there(path, lost));
        let movers =
            self.judge_movers(path, passage).inspect(|(mover, _)| _ = lost.take_if(|lost| lost.is_near(mover)));
        let nearest = movers.filter_map(|(mover, stop_m)| Some((stop_m?, mover))).min_by(|a, b| a.0.total_cmp(&b.0));
        let others = lost.into_iter().chain(contact_m.and_then(|contact_m| self.oncoming(contact_m)));
        let stops_m = others.filter_map(|mover| self.mover_stop_m(mover, passage));
        let renewed = nearest.map(|(_, mover)| Threat::new(mover, path, passage.along_m, now_ns, threat));
        (stops_m.chain(nearest.map(|(stop_m, _)| stop_m)).reduce(f64::min), renewed.or(threat))
    }

    /// Each thing that comes nearer, with its stop if it is a threat.
    ///
    /// Past the path's end the road may go straight on or keep its bend, and a threat must be one either way. Otherwise
    /// all oncoming traffic on the inside of a bend would be one.
    fn judge_movers(&self, path: &Path, passage: Passage) -> impl Iterator<Item = (Mover, Option<f64>)> {
        let (movers, now_ns, straight) = (&self.inputs.movers, self.clock.now_ns, path.locator(None));
        let bend_per_m = path.last_bend_per_m().filter(|_| !self.has_first_foresight);
        movers.things().filter_map(move |thing| {
            let mover = movers.nearing(thing, &straight, now_ns)?;
            let is_threat_on_the_bend = |_: &f64| {
                let bent = movers.nearing(thing, &path.locator(bend_per_m), now_ns);
                bent.and_then(|bent| self.mover_stop_m(bent, passage)).is_some()
            };
            Some((mover, self.mover_stop_m(mover, passage).filter(is_threat_on_the_bend)))
        })
    }

    /// Measures the first obstacle on the path in a new cloud, before that takes the last one's place.
    pub(super) fn watch_approach(&mut self, time_ns: i64, odom_from_grid: Pose, grid: &ObstacleGrid) {
        let course = self.course.as_ref().filter(|_| !self.has_first_foresight);
        let way = course.map(|course| (&course.path, self.passage(course)));
        let contact_m = way.and_then(|(path, passage)| self.contact_in_m(grid, odom_from_grid, path, passage));
        let earlier_m = contact_m.and(way).and_then(|(path, passage)| self.obstacle_contact_m(path, passage));
        self.inputs.approach.see(time_ns, contact_m, earlier_m);
    }

    /// The first obstacle on the path, if it comes down it.
    fn oncoming(&self, contact_m: f64) -> Option<Mover> {
        Some(Mover {
            age_s: self.ages().obstacles_s?,
            along_m: [contact_m + self.config.vehicle.front_m; 2],
            aside_m: [0.0; 2],
            side: 1.0,
            along_mps: -self.inputs.approach.oncoming_mps(self.clock.now_ns)?,
            inwards_mps: 0.0,
        })
    }

    /// Whether the newest cloud has anything as near to the path as a mover should be by now.
    fn is_there(&self, path: &Path, mover: &Mover) -> bool {
        let [[from_m, to_m], [near_m, _]] = mover.now_m();
        let (half_length_m, half_width_m) = ((to_m - from_m) / 2.0 + ASTRAY_M[0], near_m.max(0.0) / 2.0);
        let middle = path.pose(from_m.midpoint(to_m)).place(&Pose::new(0.0, mover.side * half_width_m, 0.0));
        let between =
            Footprint { front_m: half_length_m, rear_m: half_length_m, half_width_m: half_width_m + ASTRAY_M[1] };
        self.inputs
            .odom_from_grid
            .is_some_and(|grid| self.inputs.grid.depth_m(&grid.value.locate(&middle), &between).is_some())
    }

    /// The furthest place on the path at which the vehicle is at rest before a moving obstacle reaches it.
    ///
    /// It counts only if they would meet within a normal stop's time, were both to keep their speeds.
    fn mover_stop_m(&self, mover: Mover, passage: Passage) -> Option<f64> {
        let Passage { along_m: vehicle_m, half_width_m, gap_m, .. } = passage;
        let (front_m, limits) = (self.config.vehicle.front_m, &self.config.limits);
        let speed_mps = passage.speed_mps.max(SLOWEST_MPS);
        let delay_s = limits.reaction_s + EASING_S;
        let horizon_s = limits.foresight_s.min(delay_s + speed_mps / limits.normal_braking_mps2);
        let Mover { along_mps, inwards_mps, .. } = mover;
        let [along_m, aside_m] = mover.now_m();
        let ahead_m = along_m.map(|along_m| along_m - vehicle_m);
        let level_s = overlap_s(ahead_m, speed_mps - along_mps, [0.0, front_m + gap_m]);
        let across_s = overlap_s(aside_m, inwards_mps, [-half_width_m, half_width_m]);
        let enters_s = across_s[0].max(0.0);
        if level_s[0].max(enters_s) >= level_s[1].min(across_s[1]).min(horizon_s) {
            return None;
        }
        // What goes the vehicle's way is taken to stop where it enters the path.
        let (away_mps, oncoming_mps) = (along_mps.max(0.0), (-along_mps).max(0.0));
        let room_m = ahead_m[0] - front_m - gap_m + away_mps * enters_s - oncoming_mps * delay_s;
        // Even braking has half the speed on average, and the other comes on all the while.
        Some(vehicle_m + room_m * speed_mps / (speed_mps + 2.0 * oncoming_mps))
    }

    /// Whether a new path leaves no room to stop short of something, while the one being followed does.
    pub(super) fn turns_into_collision(&self, path: &Path, along_m: f64, speed_mps: f64) -> bool {
        let limits = &self.config.limits;
        let stopping_m = speed_mps * (limits.reaction_s + speed_mps / (2.0 * limits.emergency_braking_mps2));
        let collides = |path: &Path, along_m: f64| {
            // With margins, a plan that shifts by a hair beside a parked car would be denied.
            let bare = Passage { along_m, speed_mps, half_width_m: self.config.vehicle.width_m / 2.0, gap_m: 0.0 };
            // Past its end a path goes straight on, so one that stops in a turn would point at traffic in its own lane.
            let is_reached = |mover: &Mover| mover.along_m[0] <= path.length_m() + self.config.vehicle.front_m;
            let stops_m =
                self.judge_movers(path, bare).filter_map(|(mover, stop_m)| stop_m.filter(|_| is_reached(&mover)));
            stops_m.chain(self.obstacle_contact_m(path, bare)).any(|stop_m| stop_m < along_m + stopping_m)
        };
        let course = self.course.as_ref().filter(|_| self.state.is_armed() && limits.foresight_s > 0.0);
        course.is_some_and(|course| collides(path, along_m) && !collides(&course.path, course.cursor.along_m))
    }
}

/// From when and until when a span that moves down its axis overlaps a fixed one. If never, the first is the later.
fn overlap_s([near_m, far_m]: Span, closing_mps: f64, [low_m, high_m]: Span) -> Span {
    let times_s = [(near_m - high_m) / closing_mps, (far_m - low_m) / closing_mps];
    if closing_mps.is_sign_negative() { [times_s[1], times_s[0]] } else { times_s }
}
