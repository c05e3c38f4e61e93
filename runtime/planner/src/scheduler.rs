//! Picks the best setting that fits the latency budget.
//!
//! Each setting is timed once, on the first real frames. From then on, two figures follow the machine: its load,
//! which slows every setting in proportion, and its longest stall, which adds the same to each. A cheap setting
//! therefore shows when a dearer one would fit again, and no plan is risked to find out.

use std::collections::VecDeque;

use physwam_engine::{EngineError, Frame, Mode, ModelSpec, Setting};
use smallvec::SmallVec;

use crate::no_plan::NoPlan;
use crate::planner::{Plan, Planner};
use crate::sync::Observation;

/// A setting fits if this multiple of its expected cost does.
const HEADROOM: f64 = 1.15;
/// The load and the stall come from this many plans.
const LOAD_PLANS: usize = 20;
/// A setting that takes more budgets than this when it is timed is never used.
const TIMING_LIMIT_BUDGETS: i64 = 3;
/// A setting that keeps missing rests twice as long each time, up to this many plans.
const MAX_REST_PLANS: usize = 32 * LOAD_PLANS;

/// The settings that are allowed when none are configured, from the most faithful to the cheapest.
pub fn default_ladder(spec: &ModelSpec) -> Vec<Setting> {
    let (steps, samples) = (spec.default_steps, Setting::DEFAULT_SAMPLES);
    let mut ladder = vec![
        Setting::new(Mode::Joint, steps, samples),
        Setting::new(Mode::Joint, steps, 1),
        Setting::new(Mode::Focused, steps, samples),
        Setting::new(Mode::Focused, steps.div_ceil(2), samples),
        Setting::new(Mode::Direct, steps, samples),
        Setting::new(Mode::Direct, steps.div_ceil(2), samples),
        Setting::new(Mode::Direct, steps.div_ceil(4), samples),
    ];
    ladder.retain(|setting| setting.mode.suits(spec));
    ladder.dedup();
    ladder
}

/// An allowed setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Rung {
    /// How to denoise.
    pub setting: Setting,
    /// Whether it passed `physwam validate` on this engine.
    pub validated: bool,
    /// What it cost when it was timed. There is none before that, or if it did not finish.
    pub cost_ns: Option<i64>,
    /// Plans to go until it may be picked again, and how long the next rest will be.
    resting: usize,
    next_rest: usize,
}

/// Runs each plan with the best setting for the time that is left.
#[derive(Debug)]
pub struct Scheduler {
    rungs: Vec<Rung>,
    budget_ns: i64,
    /// The timed and the real cost of each recent plan, in nanoseconds.
    recent: VecDeque<(f64, f64)>,
    missed: bool,
}

impl Scheduler {
    /// `allowed` runs from the best setting to the worst.
    pub fn new(allowed: &[Setting], validated: &[Setting], budget_ns: i64) -> Self {
        let rung = |&setting| Rung {
            setting,
            validated: validated.contains(&setting),
            cost_ns: None,
            resting: 0,
            next_rest: LOAD_PLANS,
        };
        Self {
            rungs: allowed.iter().map(rung).collect(),
            budget_ns,
            recent: VecDeque::with_capacity(LOAD_PLANS),
            missed: false,
        }
    }

    /// The allowed settings, with their costs.
    pub fn rungs(&self) -> &[Rung] {
        &self.rungs
    }

    /// How many times slower than when they were timed the settings now run: in the last plan, or in a quarter of
    /// the recent ones if that is worse.
    pub fn load(&self) -> f64 {
        let mut loads: SmallVec<f64, LOAD_PLANS> =
            self.recent.iter().map(|(timed_ns, real_ns)| real_ns / timed_ns).collect();
        let Some(&last) = loads.last() else { return 1.0 };
        loads.sort_unstable_by(f64::total_cmp);
        last.max(loads[loads.len() * 3 / 4])
    }

    /// Plans by `deadline_ns`, or not at all. `clock` reads monotonic nanoseconds, and the deadline is on that clock.
    /// The first usable observation goes to timing the settings.
    pub fn plan<P>(
        &mut self,
        planner: &mut Planner,
        observation: &Observation<P>,
        frames: &[Frame<'_>],
        deadline_ns: i64,
        armed: bool,
        clock: &(dyn Fn() -> i64 + Sync),
    ) -> Result<Plan, NoPlan> {
        if self.rungs.iter().all(|rung| rung.cost_ns.is_none()) {
            return Err(
                self.time_rungs(clock, |setting, is_late| planner.rehearse(observation, frames, setting, is_late))
            );
        }
        let start_ns = clock();
        let (index, timed_ns) = self.pick(deadline_ns.saturating_sub(start_ns), armed)?;
        let plan = planner.plan(observation, frames, self.rungs[index].setting, &|| clock() > deadline_ns);
        if matches!(plan, Ok(_) | Err(NoPlan::Engine(EngineError::Late))) {
            self.record(index, (timed_ns as f64, clock().saturating_sub(start_ns) as f64), plan.is_err());
        }
        plan
    }

    /// Times the second run of each setting, since the first one allocates. Returns why there is no plan.
    fn time_rungs(
        &mut self,
        clock: &(dyn Fn() -> i64 + Sync),
        mut run: impl FnMut(Setting, &(dyn Fn() -> bool + Sync)) -> Result<Plan, NoPlan>,
    ) -> NoPlan {
        let limit_ns = self.budget_ns.saturating_mul(TIMING_LIMIT_BUDGETS);
        let mut time = |setting| {
            let start_ns = clock();
            run(setting, &|| clock().saturating_sub(start_ns) > limit_ns)
                .map(|_| clock().saturating_sub(start_ns).max(1))
        };
        let mut failure = NoPlan::TooSlow;
        for rung in &mut self.rungs {
            let first_ns = time(rung.setting).unwrap_or(i64::MAX);
            match time(rung.setting) {
                Ok(second_ns) => rung.cost_ns = Some(second_ns.min(first_ns)),
                Err(NoPlan::Engine(EngineError::Late)) => {}
                Err(other) => failure = other,
            }
        }
        if self.rungs.iter().any(|rung| rung.cost_ns.is_some()) { NoPlan::WarmingUp } else { failure }
    }

    /// The rung's index and its timed cost. When none fits, the cheapest is tried: only a plan measures the load.
    fn pick(&self, left_ns: i64, armed: bool) -> Result<(usize, i64), NoPlan> {
        let permitted = self.rungs.iter().enumerate().filter(|(_, rung)| rung.validated || !armed);
        if permitted.clone().next().is_none() {
            return Err(NoPlan::NotValidated);
        }
        let mut timed = permitted.filter_map(|(index, rung)| Some((index, rung.cost_ns?)));
        let cheapest = timed.clone().min_by_key(|(_, cost_ns)| *cost_ns).ok_or(NoPlan::TooSlow)?;
        if left_ns <= 0 {
            return Err(NoPlan::LATE);
        }
        // The monitor forgives one lost plan and not two, and a plan that was cut short hides the true load.
        if self.missed {
            return Ok(cheapest);
        }
        let load = self.load();
        let stall_ns = self.recent.iter().map(|(timed_ns, real_ns)| real_ns - load * timed_ns).fold(0.0, f64::max);
        let affordable_ns = (left_ns as f64 - stall_ns) / (HEADROOM * load);
        let fits = |&(index, cost_ns): &(usize, i64)| self.rungs[index].resting == 0 && cost_ns as f64 <= affordable_ns;
        Ok(timed.find(fits).unwrap_or(cheapest))
    }

    fn record(&mut self, index: usize, costs_ns: (f64, f64), missed: bool) {
        if self.recent.len() == LOAD_PLANS {
            self.recent.pop_front();
        }
        self.recent.push_back(costs_ns);
        self.missed = missed;
        self.rungs.iter_mut().for_each(|rung| rung.resting = rung.resting.saturating_sub(1));
        let rung = &mut self.rungs[index];
        if missed {
            (rung.resting, rung.next_rest) = (rung.next_rest, MAX_REST_PLANS.min(2 * rung.next_rest));
        } else {
            rung.next_rest = LOAD_PLANS.max(rung.next_rest - 1);
        }
    }
}
