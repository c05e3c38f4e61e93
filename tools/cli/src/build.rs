//! `physwam build`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanDuration};
use physwam::Outcome;
use physwam_engine::Bundle;
use physwam_tensorrt::{BuildOptions, Built, Gpu};

#[derive(clap::Args)]
pub struct Args {
    /// A folder from `physwam export`
    bundle: PathBuf,
    /// Build even if the bundle has sound engines, and time every kernel afresh
    #[arg(long)]
    force: bool,
    /// Start from the kernel timings of another bundle: its tensorrt/timing.cache
    #[arg(long, value_name = "FILE")]
    timing_cache: Option<PathBuf>,
}

pub fn run(Args { bundle, force, timing_cache }: Args) -> anyhow::Result<Outcome> {
    let gpu = Gpu::find()?;
    let (bundle, started) = (Bundle::open(&bundle)?, Instant::now());
    let bar = physwam::progress_bar(100);
    bar.enable_steady_tick(Duration::from_secs(1));
    let built = gpu.build(&bundle, &BuildOptions { force, timing_cache }, &|stage, done| {
        if bar.message() != stage {
            bar.suspend(|| tracing::info!("{stage}"));
            bar.set_message(stage.to_owned());
            bar.reset();
        }
        bar.set_position((100.0 * done) as u64);
    })?;
    drop(bar);

    let path = bundle.path().display();
    match built {
        Built::UpToDate => println!("{path}: the engines for {gpu} are up to date, and pass the probes"),
        Built::Stored { engine_bytes, weight_bytes } => println!(
            "{path}: built {} of engines from {} of weights for {gpu}, in {}\n\
             They pass the probes. Run `physwam validate` before they drive.",
            DecimalBytes(engine_bytes),
            DecimalBytes(weight_bytes),
            HumanDuration(started.elapsed()),
        ),
        Built::Rejected(cause) => {
            eprintln!("{path}: the new engines were not stored: {cause}\nExport in another precision, and build that.");
            return Ok(Outcome::Failed);
        }
    }
    Ok(Outcome::Passed)
}
