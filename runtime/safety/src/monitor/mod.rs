//! The state machine: arming, latching, and what is published in each state.

mod course;
mod foresight;
mod inputs;
mod review;

pub use course::Limit;
pub use inputs::{Ages, Event, Rules};
pub use review::{Outcome, Verdict};

use crate::clock::Clock;
use crate::path::stand;
use crate::{Config, ConfigError, Fault, Faults, Now, Pose, Refusal, State, Status, Trajectory};
use course::Course;
use inputs::Inputs;
use review::Planner;

/// A vehicle that is slower than this is at a standstill.
const STANDSTILL_MPS: f64 = 0.1;
/// How far a held vehicle may move.
const ROLL_M: f64 = 0.3;
/// How long `holding` may last.
const HOLD_NS: i64 = 10_000_000_000;
/// An arm request is fresh after this long without one, so a publisher that was left repeating never arms.
const FRESH_NS: i64 = 2_000_000_000;

/// The result of a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output<'a> {
    /// The state after the tick.
    pub state: State,
    /// Every fault since the monitor was last armed.
    pub faults: Faults,
    /// The inputs that arming needs and that are not live.
    pub lost_inputs: Faults,
    /// For the vehicle: present exactly when the monitor is armed.
    pub trajectory: Option<&'a Trajectory>,
    /// For people: the same, and in shadow the approved plan, limited, until it expires.
    pub preview: Option<&'a Trajectory>,
    /// What the trajectory is held to, when it follows a plan.
    pub limit: Option<Limit>,
    /// The monitor found the vehicle moving autonomously at its start, and no driver has taken over since.
    pub takeover_alarm: bool,
    boot_id: u64,
}

impl Output<'_> {
    /// The message for the planner.
    pub fn status(&self) -> Status {
        Status { monitor_boot_id: self.boot_id, state: self.state, published: self.trajectory.cloned() }
    }
}

/// The safety monitor. It is about 200 kB, so box it where the stack is small.
#[derive(Clone, Debug)]
pub struct Monitor {
    config: Config,
    speed_cap_mps: f64,
    boot_id: u64,
    clock: Clock,
    inputs: Inputs,
    planner: Planner,
    state: State,
    faults: Faults,
    /// A stop that ends in shadow, because it was asked for.
    disarming: bool,
    /// When the monitor was last armed.
    armed_ns: Option<i64>,
    /// When the last arm request came. The start counts as one; a disarm request forgets it.
    requested_ns: Option<i64>,
    /// Undecided until the control mode and the speed are both known.
    takeover_alarm: Option<bool>,
    /// Where the vehicle is held while armed with no course.
    hold: Pose,
    course: Option<Course>,
    trajectory: Trajectory,
    has_first_foresight: bool,
}

impl Monitor {
    /// A monitor in shadow. `boot_id` must differ from that of every earlier run.
    pub fn new(config: Config, boot_id: u64) -> Result<Self, ConfigError> {
        Ok(Self {
            speed_cap_mps: config.speed_cap_mps()?,
            config,
            boot_id,
            clock: Clock::default(),
            inputs: Inputs::default(),
            planner: Planner::default(),
            state: State::Shadow,
            faults: Faults::default(),
            disarming: false,
            armed_ns: None,
            requested_ns: Some(0),
            takeover_alarm: None,
            hold: Pose::default(),
            course: None,
            trajectory: Trajectory::default(),
            has_first_foresight: false,
        })
    }

    /// Only for judging a recording of version 2 again. Its monitor knew a mover by its outline alone, and took every
    /// path to go straight on past its end.
    pub fn use_first_foresight(&mut self) {
        self.has_first_foresight = true;
    }

    /// What the monitor was started with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The current state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Asks for `holding`, from shadow or from a finished stop.
    pub fn arm(&mut self, now: Now) -> Result<(), Refusal> {
        self.advance(now);
        let previous_ns = self.requested_ns.replace(self.clock.now_ns);
        if previous_ns.is_some_and(|previous_ns| self.clock.now_ns - previous_ns < FRESH_NS) {
            return Err(Refusal::NotFresh);
        }
        self.try_to_hold()
    }

    /// Asks for a stop, and for shadow once the vehicle stands.
    pub fn disarm(&mut self, now: Now) {
        self.advance(now);
        self.requested_ns = None;
        if self.state.is_armed() {
            self.state = State::Stopping;
            self.disarming = true;
        }
    }

    /// Looks for faults, limits the plan again with the newest inputs, and returns what to publish.
    pub fn tick(&mut self, now: Now) -> Output<'_> {
        self.advance(now);
        if self.config.simulation.arm_without_request && self.armed_ns.is_none() {
            self.try_to_hold().ok();
        }
        if let (None, Some(mode), Some(odometry)) = (self.takeover_alarm, self.inputs.mode, self.live_odometry()) {
            self.takeover_alarm = Some(mode.value && odometry.speed_mps.abs() > STANDSTILL_MPS);
        }
        self.lost_inputs().iter().for_each(|fault| self.latch(fault));
        self.watch_hold();
        self.watch_tracking();
        let limit = self.limit();
        if self.disarming && self.stop_is_finished() && self.at_standstill() {
            self.enter_shadow();
        }

        match &self.course {
            Some(course) => course.roll_out(&self.config.limits, &mut self.trajectory),
            None => stand(self.hold, &mut self.trajectory),
        }
        self.trajectory.start_ns = self.clock.ros_now_ns();
        let armed = self.state.is_armed();
        Output {
            state: self.state,
            faults: self.faults,
            lost_inputs: self.lost_inputs(),
            trajectory: armed.then_some(&self.trajectory),
            preview: (armed || self.course.is_some()).then_some(&self.trajectory),
            limit: limit.filter(|_| self.course.is_some()),
            takeover_alarm: self.takeover_alarm == Some(true),
            boot_id: self.boot_id,
        }
    }

    /// Brings the clock and the course up to `now`. Every call starts here, so nothing can revive an expired plan.
    fn advance(&mut self, now: Now) {
        let before_ns = self.clock.now_ns;
        if let Some(fault) = self.clock.advance(now, self.config.simulated_time) {
            self.latch(fault);
        }
        let Some(course) = &mut self.course else { return };
        course.advance(self.clock.now_ns - before_ns, &self.config.limits);
        if self.clock.now_ns > course.expires_ns {
            match self.state {
                State::Driving => self.latch(Fault::PlanExpired),
                State::Shadow => self.course = None,
                State::Holding | State::Stopping => {}
            }
        }
    }

    /// Starts a stop that only a request ends. In shadow there is nothing to stop.
    fn latch(&mut self, fault: Fault) {
        if self.state.is_armed() && !self.faults.contains(fault) {
            self.faults.insert(fault);
            self.state = State::Stopping;
            self.disarming = false;
        }
    }

    fn try_to_hold(&mut self) -> Result<(), Refusal> {
        if self.state.is_armed() && !self.stop_is_finished() {
            return Err(Refusal::AlreadyArmed);
        }
        let odometry = self.live_odometry().filter(|_| self.lost_inputs().is_empty()).ok_or(Refusal::InputLost)?;
        if !self.at_standstill() {
            return Err(Refusal::Moving);
        }
        self.state = State::Holding;
        self.faults = Faults::default();
        self.disarming = false;
        self.armed_ns = Some(self.clock.now_ns);
        self.takeover_alarm = Some(false);
        self.hold = odometry.pose;
        self.course = None;
        Ok(())
    }

    fn enter_shadow(&mut self) {
        self.state = State::Shadow;
        self.disarming = false;
        self.course = None;
    }

    fn watch_hold(&mut self) {
        if self.state != State::Holding {
            return;
        }
        if self.live_odometry().is_some_and(|odometry| odometry.pose.distance_m(&self.hold) > ROLL_M) {
            self.latch(Fault::Rolled);
        }
        if self.armed_ns.is_some_and(|armed_ns| self.clock.now_ns - armed_ns > HOLD_NS) {
            self.latch(Fault::HoldTimedOut);
        }
    }

    /// The pose and the speed that the vehicle is being asked for just now.
    fn published(&self) -> Option<(Pose, f64)> {
        let on_course = self.course.as_ref().map(|course| (course.pose(), course.cursor.speed_mps));
        self.state.is_armed().then_some(on_course.unwrap_or((self.hold, 0.0)))
    }

    fn stop_is_finished(&self) -> bool {
        self.state == State::Stopping && self.published().is_some_and(|(_, speed_mps)| speed_mps == 0.0)
    }

    fn at_standstill(&self) -> bool {
        self.live_odometry().is_some_and(|odometry| odometry.speed_mps.abs() <= STANDSTILL_MPS)
    }
}
