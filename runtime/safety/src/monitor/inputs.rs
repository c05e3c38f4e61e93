//! The newest good value of each input, and when an input counts as lost.

use super::Monitor;
use crate::approach::Approach;
use crate::movers::Movers;
use crate::odometry::{Jump, Track};
use crate::threat::Threat;
use crate::{Fault, Faults, Now, ObstacleGrid, Odometry, Pose, seconds};

/// An input other than a proposal or a request.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The vehicle's motion.
    Odometry(Odometry),
    /// What one cloud holds, less the ground and the vehicle's own body.
    Obstacles {
        /// The ROS time of the cloud.
        stamp_ns: i64,
        /// In the vehicle's frame at that time.
        grid: &'a ObstacleGrid,
    },
    /// The rules of the road here.
    Rules(Rules),
    /// Whether the operator or the vehicle permits driving. It has to be repeated.
    Permit(bool),
    /// Who has the controls.
    ControlMode {
        /// Whether the vehicle follows a trajectory, and not a driver.
        autonomous: bool,
    },
}

/// The rules of the road here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// It can only lower the configured cap.
    pub speed_limit_mps: f64,
    /// The next place that the front bumper must not pass, as x and y in the odometry's frame.
    pub stop_point_m: Option<[f64; 2]>,
}

/// How old the newest good value of each input is, if there has been one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "each field is the age of the input that it names")]
pub struct Ages {
    pub odometry_s: Option<f64>,
    pub obstacles_s: Option<f64>,
    pub rules_s: Option<f64>,
    pub permit_s: Option<f64>,
    pub control_mode_s: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timed<T> {
    pub value: T,
    time_ns: i64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    pub track: Track,
    pub grid: ObstacleGrid,
    /// Where the vehicle was when the grid's cloud was taken.
    pub odom_from_grid: Option<Timed<Pose>>,
    pub movers: Movers,
    pub threat: Option<Threat>,
    pub approach: Approach,
    pub rules: Option<Timed<Rules>>,
    /// Whether the vehicle is autonomous.
    pub mode: Option<Timed<bool>>,
    permit_ns: Option<i64>,
}

impl Monitor {
    /// Takes an input. One that is unsound, stale, stamped in the future or older than the last refreshes nothing,
    /// and gives `false`.
    pub fn handle(&mut self, now: Now, event: Event) -> bool {
        self.advance(now);
        let time_ns = self.clock.now_ns;
        match event {
            Event::Odometry(odometry) => return self.take_odometry(odometry).is_some(),
            Event::Obstacles { stamp_ns, grid } => return self.take_obstacles(stamp_ns, grid).is_some(),
            Event::Rules(rules) => {
                let [x_m, y_m] = rules.stop_point_m.unwrap_or_default();
                if !((0.0..=f64::MAX).contains(&rules.speed_limit_mps) && Pose::new(x_m, y_m, 0.0).is_sound()) {
                    return false;
                }
                self.inputs.rules = Some(Timed { value: rules, time_ns });
            }
            Event::Permit(true) => self.inputs.permit_ns = Some(time_ns),
            Event::Permit(false) => {
                self.inputs.permit_ns = None;
                // At once, or a permit that follows before the next tick would hide it.
                self.latch(Fault::PermitLost);
            }
            Event::ControlMode { autonomous } => {
                let before = self.inputs.mode.replace(Timed { value: autonomous, time_ns });
                if !autonomous && before.is_some_and(|before| before.value) {
                    self.takeover_alarm = Some(false);
                    self.enter_shadow();
                }
            }
        }
        true
    }

    /// The age of each input, as of the last call.
    pub fn ages(&self) -> Ages {
        let age_s = |time_ns: Option<i64>| time_ns.map(|time_ns| seconds(self.clock.now_ns - time_ns));
        Ages {
            odometry_s: age_s(self.inputs.track.newest.map(|odometry| odometry.stamp_ns)),
            obstacles_s: age_s(self.inputs.odom_from_grid.map(|grid| grid.time_ns)),
            rules_s: age_s(self.inputs.rules.map(|rules| rules.time_ns)),
            permit_s: age_s(self.inputs.permit_ns),
            control_mode_s: age_s(self.inputs.mode.map(|mode| mode.time_ns)),
        }
    }

    /// The inputs that arming needs and that are not live, each as the fault that it latches while armed.
    pub fn lost_inputs(&self) -> Faults {
        let (ages, timeouts) = (self.ages(), &self.config.timeouts);
        let mut lost = Faults::default();
        for (age_s, timeout_s, fault) in [
            (ages.odometry_s, timeouts.odometry_s, Fault::OdometryLost),
            (ages.obstacles_s, timeouts.obstacles_s, Fault::ObstaclesLost),
            (ages.rules_s, timeouts.rules_s, Fault::RulesLost),
            (ages.permit_s, timeouts.permit_s, Fault::PermitLost),
            (ages.control_mode_s, timeouts.control_mode_s, Fault::ControlModeLost),
        ] {
            let waived = fault == Fault::RulesLost && self.config.closed_course;
            if !waived && age_s.is_none_or(|age_s| age_s > timeout_s) {
                lost.insert(fault);
            }
        }
        lost
    }

    /// The newest odometry unless it is lost, with its pose moved on to the present.
    pub(super) fn live_odometry(&self) -> Option<Odometry> {
        let newest = self.inputs.track.newest.filter(|_| !self.lost_inputs().contains(Fault::OdometryLost))?;
        Some(Odometry { stamp_ns: self.clock.now_ns, pose: newest.pose_at(self.clock.now_ns), ..newest })
    }

    fn take_odometry(&mut self, odometry: Odometry) -> Option<()> {
        let newest_ns = self.inputs.track.newest.map(|newest| newest.stamp_ns);
        let stamp_ns = self.place_stamp(odometry.stamp_ns, newest_ns).filter(|_| odometry.is_sound())?;
        let sample = Odometry { stamp_ns, ..odometry };
        if let Some(jump) = self.jump_to(&sample) {
            // The vehicle has not really moved, so all that was placed around it moves with its pose.
            jump.carry(&mut self.hold);
            self.inputs.track.carry(&jump);
            self.inputs.movers.carry(&jump);
            self.inputs.threat.iter_mut().for_each(|threat| threat.carry(&jump));
            self.inputs.odom_from_grid.iter_mut().for_each(|grid| jump.carry(&mut grid.value));
            self.course.iter_mut().for_each(|course| course.path.carry(&jump));
            self.latch(Fault::PoseJump);
        }
        self.inputs.track.push(sample);
        Some(())
    }

    fn jump_to(&self, sample: &Odometry) -> Option<Jump> {
        let (previous, limits) = (self.inputs.track.newest?, &self.config.limits);
        // After a long gap the old velocity says nothing, and the best guess is that the vehicle did as it was told.
        let (before, tolerance) = match seconds(sample.stamp_ns - previous.stamp_ns) <= self.config.timeouts.odometry_s
        {
            true => (previous.pose_at(sample.stamp_ns), limits.pose_jump),
            false => (self.published()?.0, limits.tracking),
        };
        (!tolerance.allows(&before.locate(&sample.pose))).then_some(Jump { before, after: sample.pose })
    }

    fn take_obstacles(&mut self, stamp_ns: i64, grid: &ObstacleGrid) -> Option<()> {
        let time_ns = self.place_stamp(stamp_ns, self.inputs.odom_from_grid.map(|grid| grid.time_ns))?;
        let value = self.inputs.track.near(time_ns, self.config.timeouts.odometry_s)?.pose_at(time_ns);
        self.watch_approach(time_ns, value, grid);
        self.inputs.odom_from_grid = Some(Timed { value, time_ns });
        self.inputs.grid.clone_from(grid);
        self.inputs.movers.see(time_ns, value, grid);
        Some(())
    }

    /// The time of a stamp, if it is recent and after the input's last.
    fn place_stamp(&self, stamp_ns: i64, last_ns: Option<i64>) -> Option<i64> {
        // No stamped input may be given a longer timeout.
        const OLDEST_NS: i64 = 1_000_000_000;
        self.clock.recent(stamp_ns, OLDEST_NS).filter(|&time_ns| Some(time_ns) > last_ns)
    }
}
