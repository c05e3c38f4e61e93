//! The stress suite: incidents that are driven with the monitor and without it, and nominal routes for what it costs.

mod crash;
mod hindsight;
mod incident;
mod report;
mod stops;
mod unguarded;

use std::num::NonZeroUsize;

use anyhow::ensure;
use physwam_engine::{Bundle, Setting};

use super::{MAX_EPISODES, Policy, Scenario, drive, parallel};
use crate::backend::Backend;
pub use hindsight::Hindsight;
pub use incident::{Arm, Collision, Trial, trial};
pub use report::{Failure, Nominal, Report, Set, Tally};
pub use stops::{Needless, Watch};

/// The choices of a run.
#[derive(Clone, Debug)]
pub struct Options {
    /// Who drives.
    pub policy: Policy,
    /// How many seeds are given an incident, up to [`MAX_EPISODES`].
    pub episodes: usize,
    /// How many are driven whole with none, up to [`MAX_EPISODES`].
    pub nominal: usize,
    /// The first of both. Each next one adds 1.
    pub seed: u64,
    /// Where the model runs.
    pub backend: Backend,
    /// Episodes at a time. By default one for each core. It changes no result.
    pub threads: Option<NonZeroUsize>,
    /// The command line that chooses this driver. A failure adds its own seed to it.
    pub command: String,
}

/// Runs the suite. A script needs no `model`. `progress` is called once for each seed of either kind.
pub fn stress(
    model: Option<(&Bundle, Setting)>,
    options: &Options,
    progress: impl Fn() + Sync,
) -> anyhow::Result<Report> {
    let Options { policy, episodes, nominal, seed, backend, .. } = *options;
    let most = episodes.max(nominal);
    ensure!(
        (1..=MAX_EPISODES).contains(&most),
        "episodes and nominal episodes must each be 0 to {MAX_EPISODES}, and not both 0; they are {episodes} and {nominal}"
    );
    ensure!(seed.checked_add(most as u64).is_some(), "the seed {seed} leaves no room for {most} episodes");
    // A GPU holds one engine.
    let threads = if backend == Backend::Cpu { options.threads } else { Some(NonZeroUsize::MIN) };
    let driver = || policy.driver(model, backend);

    let trials = parallel::map(episodes, threads, driver, |driver, index| {
        trial(driver, seed + index as u64).inspect(|_| progress())
    })?;
    let routes = parallel::map(nominal, threads, driver, |driver, index| {
        let (scenario, mut watch) =
            (Scenario { seed: seed + index as u64, runs_to_rest: true, ..Scenario::default() }, Watch::default());
        let episode = drive(driver, &scenario, &mut |step| {
            watch.observe(step);
            Ok(())
        })?;
        progress();
        Ok((episode, watch.finish()))
    })?;
    Ok(Report::new(model, options, trials, routes))
}
