//! `physwam bench`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use physwam::Outcome;
use physwam_engine::{Attention, Bundle, Mode, Precision};
use physwam_export::{DEFAULT_STEPS, RandomModel, RandomShape};
use physwam_harness::backend::{self, Backend};
use physwam_harness::bench::{Bench, Grid, Options, Work};
use physwam_harness::replay;

use crate::builtin::{self, ModelArgs};
use crate::random::{RandomArgs, image_size};

#[derive(clap::Args)]
#[command(mut_arg("model", |model| model.help(
    "A bundle, or random:nano or random:edge for random weights of that size \
     [default: builtin:teacher for joint, focused and --sweep, or else builtin:student]"
)))]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Slots per second. Each starts one plan, unless the last is still under way
    #[arg(long, value_name = "HZ", default_value_t = 10.0)]
    rate: f64,
    /// The time that a plan may take. The exit status is 1 if no timed setting fits it [default: one slot, and status 0]
    #[arg(long, value_name = "MS")]
    budget_ms: Option<f64>,
    /// End a setting's run after this many plans [default: 300, or 30 in a sweep]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    plans: Option<u32>,
    /// End it after this long [default: 30, or 3 in a sweep]
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u16).range(1..=7200))]
    seconds: Option<u16>,
    /// The size of each camera's raw RGB frames, such as 1920x1080 [default: each view's own]
    #[arg(long, value_name = "WxH", value_parser = image_size)]
    camera: Option<(usize, usize)>,
    /// cpu or tensorrt
    #[arg(long, value_name = "B", default_value_t)]
    backend: Backend,
    /// Threads for the cpu back end [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Where a Jetson's /etc, /var, /proc and /sys are, such as a container's mount of the host
    #[arg(long, value_name = "DIR", default_value = "/")]
    system_root: PathBuf,

    /// Time every mode, step count and K, or as many as --mode, --steps and --samples leave open
    #[arg(long, help_heading = "Sweep")]
    sweep: bool,
    /// The step counts, such as 2,4,30 [default: 1, 2, 4, 8 and the bundle's]
    #[arg(long, value_name = "N", value_delimiter = ',', requires = "sweep", conflicts_with = "steps")]
    #[arg(help_heading = "Sweep")]
    sweep_steps: Vec<usize>,
    /// The candidate counts [default: 1,4,8]
    #[arg(long, value_name = "K", value_delimiter = ',', requires = "sweep", conflicts_with = "samples")]
    #[arg(help_heading = "Sweep")]
    sweep_samples: Vec<usize>,

    /// Write one HTML page with the plots
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    report: Option<PathBuf>,
    /// Write every plan's stages as a trace for Perfetto
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    trace: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,

    #[command(flatten)]
    random: RandomArgs,
    /// f32, f16, bf16 or int8 [default: f32]
    #[arg(long, value_name = "P", value_parser = crate::export::precision)]
    precision: Option<Precision>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { model: ModelArgs { model, mode, steps, samples }, backend, precision, .. } = args;
    ensure!(args.threads.is_none() || backend == Backend::Cpu, "--threads is for the cpu back end only");
    let threads = args.threads.and_then(|count| NonZeroUsize::new(count.into()));
    let attention =
        if matches!(mode, Some(Mode::Joint | Mode::Focused)) { Attention::Joint } else { Attention::Direct };
    let random = args.random.shape(model.as_deref(), attention)?;
    ensure!(random.is_some() || precision.is_none(), "--precision is only for random weights; a bundle has its own");
    ensure!(
        random.is_none() || backend == Backend::Cpu,
        "{backend} needs built engines: run `physwam export random:NAME -o BUNDLE` and `physwam build BUNDLE`, \
         then time that bundle"
    );
    let bench = Bench::new(Options {
        rate_hz: args.rate,
        budget_ms: args.budget_ms,
        plans: args.plans.map(|plans| plans as usize),
        time: args.seconds.map(|seconds| Duration::from_secs(seconds.into())),
        camera: args.camera,
        system_root: args.system_root,
        page: args.report,
        trace: args.trace,
    })?;
    let work = |spec: &_| -> anyhow::Result<Work> {
        if !args.sweep {
            return Ok(Work::One(replay::Options { mode, steps, samples, ..Default::default() }.setting(spec)?));
        }
        let axis = |one: Option<usize>, many: &[usize]| one.map_or_else(|| many.to_vec(), |one| vec![one]);
        Ok(Work::Sweep(Grid::new(spec, mode, axis(steps, &args.sweep_steps), axis(samples, &args.sweep_samples))?))
    };

    let (bundle, opening) = match random {
        Some(shape) => open_random(&shape, precision.unwrap_or_default(), |spec| work(spec).map(drop))?,
        None => timed(|| builtin::open(model.as_deref(), mode.or(args.sweep.then_some(Mode::Joint))))?,
    };
    let work = work(bundle.spec())?;
    if backend == Backend::Cpu {
        let device = backend::report(backend, Some(&bundle));
        ensure!(device.fits != Some(false), "{device}");
    }
    let bar = physwam::progress_bar(100).with_message("loading the engine");
    let progress = |setting, share: f64| {
        bar.set_message(format!("{setting}"));
        bar.set_position((100.0 * share) as u64);
    };
    let report = bench.run(&bundle, opening, || backend::open(&bundle, backend, threads), &work, &progress);
    drop(bar);
    let report = report?;
    crate::inspect::print(&report, args.json)?;
    Ok(if report.passed { Outcome::Passed } else { Outcome::Failed })
}

fn timed(open: impl FnOnce() -> anyhow::Result<Bundle>) -> anyhow::Result<(Bundle, Duration)> {
    let start = Instant::now();
    Ok((open()?, start.elapsed()))
}

/// Nothing is written unless the model passes `check` and fits in memory. Writing it is no part of a cold start.
fn open_random(
    shape: &RandomShape,
    precision: Precision,
    check: impl FnOnce(&physwam_engine::ModelSpec) -> anyhow::Result<()>,
) -> anyhow::Result<(Bundle, Duration)> {
    let model = RandomModel::new(shape, precision, DEFAULT_STEPS)?;
    check(model.spec())?;
    backend::check_cpu_memory(model.spec(), model.graphs())?;
    let (folder, bar) = (builtin::temporary_folder()?, physwam::progress_bar(0));
    let target = folder.path().join("random");
    model.write(&target, &crate::export::stages(&bar)).context("cannot write the random weights under TMPDIR")?;
    physwam_harness::bench::forget_peak_memory();
    timed(|| Ok(Bundle::open(&target)?))
}
