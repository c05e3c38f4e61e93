//! `physwam replay`.

use std::fmt;
use std::path::PathBuf;

use anyhow::bail;
use physwam::Outcome;
use physwam_bag::Bag;
use physwam_harness::backend::{self, Backend};
use physwam_harness::replay::{Limits, Options, Replayed, Request, Review};
use physwam_monitor_node::Comparison;

use crate::builtin::{self, ModelArgs};
use crate::inspect::print;

#[derive(clap::Args)]
pub struct Args {
    /// Each a rosbag2 folder, one .mcap or .db3 file, or a folder that --record wrote
    #[arg(required = true, value_name = "BAG")]
    bags: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    /// Plans per second [default: 10]
    #[arg(long, value_name = "HZ")]
    rate: Option<f64>,
    /// The driving command, such as left, straight, right or route [default: the bag's, or else route]
    #[arg(long, value_name = "C")]
    command: Option<String>,
    /// Seeds the sampler's noise [default: 0]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Draw new noise for every plan, as a teacher's plans for `physwam validate` need
    #[arg(long, conflicts_with = "noise")]
    fresh_noise: bool,
    /// Start every plan from the noise in this safetensors file
    #[arg(long, value_name = "FILE", conflicts_with = "seed")]
    noise: Option<PathBuf>,
    /// Name the topic of a view, or of odometry, tf_static, command, route or lidar, where the bag leaves doubt
    #[arg(long, value_name = "INPUT=TOPIC", value_parser = pair)]
    topic: Vec<(String, String)>,
    /// Calibrate the cameras by this file from `physwam calib convert`, not by camera_info and /tf_static
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// cpu or tensorrt
    #[arg(long, value_name = "B", default_value_t)]
    backend: Backend,
    /// Begin this long after each bag's first message
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    from: Option<f64>,
    /// End this long after each bag's first message
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    to: Option<f64>,

    /// Replace a check's limit, or turn it off, as in error_4s_m=3 or gap_s=off
    #[arg(long, value_name = "NAME=VALUE", value_parser = limit, help_heading = "Checks")]
    limit: Vec<(String, String)>,
    /// Plan and measure without judging: any run with a plan has exit status 0
    #[arg(long, conflicts_with = "limit", help_heading = "Checks")]
    no_checks: bool,
    /// Compare with a run that --save stored
    #[arg(long, value_name = "FILE", help_heading = "Checks")]
    baseline: Option<PathBuf>,

    /// Store this run, to be a later one's baseline
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    save: Option<PathBuf>,
    /// Write one HTML page with the summary, the timeline and the worst instants
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    report: Option<PathBuf>,
    /// How many of the worst instants, and of the worst changes, to rank and show
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=50))]
    #[arg(help_heading = "Output")]
    worst: u8,
    /// Also show the instant nearest to this time from the bag's first message
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Output")]
    at: Vec<f64>,
    /// Decode the video and depth that the model imagined at each shown instant, and score the depth against LiDAR
    #[arg(long, help_heading = "Output")]
    imagine: bool,
    /// Write each imagined future to this folder, as safetensors
    #[arg(long, value_name = "DIR", requires = "imagine", help_heading = "Output")]
    imagine_out: Option<PathBuf>,
    /// Write the cameras, the plans and their errors to one MCAP file, for Foxglove
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    mcap: Option<PathBuf>,
    /// Write the checks as JUnit XML
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    junit: Option<PathBuf>,
    /// Write every plan to this file, as JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    plans: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (input, topic) = text.split_once('=').ok_or("write it like front=/camera/image_raw")?;
    Ok((input.into(), topic.into()))
}

fn limit(text: &str) -> Result<(String, String), &'static str> {
    pair(text).or(Err("write it like error_4s_m=3 or gap_s=off"))
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e8).contains(seconds));
    seconds.ok_or("give the seconds since the bag's first message, such as 12.5")
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let ModelArgs { model, mode, steps, samples } = args.model;
    let options = Options {
        mode,
        steps,
        samples,
        rate_hz: args.rate,
        command: args.command,
        seed: args.seed,
        fresh_noise: args.fresh_noise,
        noise: args.noise,
        topics: args.topic,
        rig: args.rig,
        from_s: args.from,
        to_s: args.to,
        imagine: args.imagine,
    };
    let mut limits = Limits::default();
    args.limit.iter().try_for_each(|(name, value)| limits.set(name, value))?;
    let files = [&args.baseline, &args.save, &args.report, &args.junit, &args.mcap];
    let is_plain = args.bags.len() == 1 && args.limit.is_empty() && files.iter().all(|file| file.is_none());
    let mut review = Review::new(Request {
        bags: args.bags.clone(),
        limits: (!args.no_checks).then_some(limits),
        baseline: args.baseline,
        worst: args.worst.into(),
        at_s: args.at,
        plans: args.plans,
        save: args.save,
        report: args.report,
        junit: args.junit,
        mcap: args.mcap,
        imagine_out: args.imagine_out,
    })?;

    let mut bags = args.bags.iter().map(|path| (path.as_path(), Bag::open(path).map_err(Into::into))).peekable();
    if let Some((_, Ok(bag))) = bags.peek().filter(|_| is_plain)
        && bag.recording().is_some_and(|recording| recording.node == physwam_monitor_node::NODE)
    {
        return judge_again(bag, args.json);
    }
    let open = if args.imagine { builtin::open_to_imagine } else { builtin::open };
    let bundle = open(model.as_deref(), mode)?;
    for bag in bags {
        let bar = physwam::progress_bar(0);
        let progress = |counted, count, total| {
            bar.set_message(counted);
            bar.set_length(total);
            bar.set_position(count);
        };
        let open_engine = || backend::open(&bundle, args.backend, None);
        let Replayed { bag, summary, .. } = review.replay(bag, &bundle, open_engine, &options, &progress);
        drop(bar);
        let whose = if args.bags.len() > 1 { format!("{bag}: ") } else { String::new() };
        if let Some(summary) = summary {
            summary.notes.iter().for_each(|note| eprintln!("note: {whose}{note}"));
            summary.faults().iter().for_each(|fault| eprintln!("warning: {whose}{fault}"));
        }
    }

    let results = review.finish()?;
    match &results.bags[..] {
        [only] => only.summary.iter().try_for_each(|summary| print(summary, args.json))?,
        _ => print(&results, args.json)?,
    }
    let errors: Vec<_> = results.bags.iter().filter_map(|bag| bag.error.as_deref()).collect();
    if !errors.is_empty() {
        bail!("{}", errors.join("\nerror: "));
    }
    Ok(if results.passed { Outcome::Passed } else { Outcome::Failed })
}

#[derive(serde::Serialize)]
struct Judged {
    recorded: Comparison,
}

impl fmt::Display for Judged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { verdicts, ticks, differences, first_difference, outcomes } = &self.recorded;
        writeln!(f, "recorded  {verdicts} verdicts and {ticks} ticks, of which {differences} came out differently")?;
        first_difference.iter().try_for_each(|difference| writeln!(f, "first     {difference}"))?;
        outcomes.iter().try_for_each(|(outcome, count)| writeln!(f, "verdict   {count} x {outcome}"))
    }
}

fn judge_again(bag: &Bag, json: bool) -> anyhow::Result<Outcome> {
    bag.gaps().iter().for_each(|gap| eprintln!("note: {gap}"));
    let judged = Judged { recorded: physwam_monitor_node::replay(bag)? };
    print(&judged, json)?;
    Ok(if judged.recorded.passed() { Outcome::Passed } else { Outcome::Failed })
}
