//! `physwam validate`.

use std::path::PathBuf;

use anyhow::Context;
use indicatif::HumanDuration;
use physwam::Outcome;
use physwam_bag::Bag;
use physwam_engine::{Bundle, Setting};
use physwam_harness::backend::{self, Backend};
use physwam_harness::validate::{Options, Progress, validate};

#[derive(clap::Args)]
pub struct Args {
    /// A folder from `physwam export`. The result is stored in it
    bundle: PathBuf,
    /// A drive with turns and stops, and at least 200 moving instants that are 0.4 s apart
    bag: PathBuf,
    /// The teacher's plans on this bag, from `physwam replay --fresh-noise --plans`
    /// [default: the bundle's joint at 30 steps]
    #[arg(long, value_name = "PLANS")]
    teacher: Option<PathBuf>,
    /// A setting to validate, such as direct:4:8. Repeat it for more [default: all that the node picks from]
    #[arg(long, value_name = "MODE:STEPS:K[:W]", value_parser = setting)]
    setting: Vec<Setting>,
    /// The most moving instants to compare [default: 1000 with --teacher, or else 220]
    #[arg(long, value_name = "N")]
    instants: Option<usize>,
    /// cpu or tensorrt [default: tensorrt once `physwam build` has run on the bundle]
    #[arg(long, value_name = "B")]
    backend: Option<Backend>,
    /// Name the topic of a view, or of odometry, tf_static, command or route, where the bag leaves doubt
    #[arg(long, value_name = "INPUT=TOPIC", value_parser = crate::replay::pair)]
    topic: Vec<(String, String)>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn setting(text: &str) -> Result<Setting, String> {
    let mut parts = text.split(':').map(str::trim);
    let mode = parts.next().unwrap_or_default().parse()?;
    match parts.map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref() {
        Ok(&[steps, samples]) => Ok(Setting::new(mode, steps, samples)),
        Ok(&[steps, samples, joint_steps]) => Ok(Setting { mode, steps, samples, joint_steps }),
        _ => Err("write the mode, the steps and the candidates, like direct:4:8".into()),
    }
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { bundle, bag: path, teacher, setting: settings, instants, backend, topic: topics, json } = args;
    let (bundle, bag) = (Bundle::open(&bundle)?, Bag::open(&path)?);
    bundle.check_trained()?;
    bag.gaps().iter().for_each(|gap| eprintln!("note: {gap}"));
    let is_built = physwam_tensorrt::has_engines(&bundle);
    let engine =
        backend::open(&bundle, backend.unwrap_or(if is_built { Backend::TensorRt } else { Backend::Cpu }), None)?;

    let bar = physwam::progress_bar(0).with_message("instants compared");
    let progress = |progress| match progress {
        Progress::Estimate(count, duration) => {
            bar.suspend(|| eprintln!("estimate: {count} instants will take about {}", HumanDuration(duration)));
            bar.set_length(count as u64);
            bar.reset();
        }
        Progress::Instant => bar.inc(1),
    };
    let report = validate(&bag, &bundle, engine, &Options { teacher, settings, instants, topics }, progress);
    drop(bar);
    let report = report.with_context(|| format!("cannot validate on {}", path.display()))?;
    crate::inspect::print(&report, json)?;
    Ok(if report.passed { Outcome::Passed } else { Outcome::Failed })
}
