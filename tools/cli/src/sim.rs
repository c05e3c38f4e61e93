//! `physwam sim`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use physwam::Outcome;
use physwam_engine::Mode;
use physwam_harness::backend::Backend;
use physwam_harness::sim::{self, Frames, Policy, hard, table};

use crate::builtin::{self, ModelArgs};
use crate::inspect::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// How many scenes to drive
    #[arg(long, value_name = "N", default_value_t = 10)]
    episodes: usize,
    /// The first scene; each next one adds 1. The built-in pair was trained on scenes from 1000000 up
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// model, expert, constant_velocity, always_stop or blank_cameras
    #[arg(long, value_name = "D", default_value = "model")]
    driver: Policy,
    /// Also drive the scenes with every other driver, and score each on the model's instants
    #[arg(long)]
    baselines: bool,
    /// Write training windows into this folder: what the expert would do from where the driver got to
    #[arg(long, value_name = "DIR")]
    windows: Option<PathBuf>,
    /// Give each window all nine frames, as a joint model needs
    #[arg(long, requires = "windows")]
    clips: bool,
    /// Record the episodes as a new bag in this folder, for `replay` and `validate`
    #[arg(long, value_name = "DIR")]
    bag: Option<PathBuf>,
    /// cpu or tensorrt
    #[arg(long, value_name = "B", default_value_t)]
    backend: Backend,
    /// Scenes at a time, which changes no result [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hard: HardArgs,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    node: crate::sim_ros::NodeArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The stress suite")]
struct HardArgs {
    /// Give each scene an incident, and drive it with the monitor and without
    #[arg(long, conflicts_with_all = ["baselines", "windows", "bag", "table", "ros"])]
    hard: bool,
    /// How many routes to drive with no incident, to count needless stops [default: as --episodes]
    #[arg(long, value_name = "N", requires = "hard")]
    nominal: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The table of modes")]
struct TableArgs {
    /// Score and time every mode on the same instants of the expert's drives
    #[arg(long, conflicts_with_all = [
        "model", "mode", "steps", "samples", "episodes", "driver", "baselines", "windows", "bag",
    ])]
    table: bool,
    /// How many instants; each scene gives ten [default: 1000]
    #[arg(long, value_name = "N", requires = "table")]
    instants: Option<usize>,
    /// [default: builtin:teacher]
    #[arg(long, value_name = "BUNDLE", requires = "table")]
    teacher: Option<PathBuf>,
    /// [default: builtin:student]
    #[arg(long, value_name = "BUNDLE", requires = "table")]
    student: Option<PathBuf>,
    /// The step counts of the student's rows, such as 1,2,4 [default: the bundle's]
    #[arg(long, value_name = "N", value_delimiter = ',', requires = "table")]
    student_steps: Vec<usize>,
    /// Leave the student's rows out
    #[arg(long, requires = "table", conflicts_with_all = ["student", "student_steps"])]
    no_student: bool,
    /// Keep every plan in this file, and take from it those that an earlier run made
    #[arg(long, value_name = "FILE", requires = "table")]
    results: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    if args.node.ros {
        return crate::sim_ros::run(args.node, args.seed, args.json);
    }
    if args.table.table {
        return tabulate(args);
    }
    if args.hard.hard {
        return stress(args);
    }
    let Args { model, episodes, seed, driver: policy, baselines, windows, clips, bag, backend, threads, json, .. } =
        args;
    let model = (!matches!(policy, Policy::Script(_))).then(|| model.open()).transpose()?;
    let windows = windows.map(|folder| (folder, if clips { Frames::Clip } else { Frames::Still }));
    let options = sim::Options { policy, episodes, seed, baselines, backend, threads, windows, bag };

    let bar = physwam::progress_bar(episodes as u64).with_message("episodes driven");
    let report = sim::simulate(model.as_ref().map(|(bundle, setting)| (bundle, *setting)), &options, |total| {
        bar.set_length(total as u64);
        bar.inc(1);
    });
    drop(bar);
    print(&report?, json)?;
    Ok(Outcome::Passed)
}

fn stress(args: Args) -> anyhow::Result<Outcome> {
    let (command, nominal) = (hard_command(&args)?, args.hard.nominal.unwrap_or(args.episodes));
    let Args { model, episodes, seed, driver: policy, backend, threads, json, .. } = args;
    let model = (!matches!(policy, Policy::Script(_))).then(|| model.open()).transpose()?;
    let options = hard::Options { policy, episodes, nominal, seed, backend, threads, command };

    let bar = physwam::progress_bar(episodes.saturating_add(nominal) as u64).with_message("episodes driven");
    let report = hard::stress(model.as_ref().map(|(bundle, setting)| (bundle, *setting)), &options, || bar.inc(1));
    drop(bar);
    print(&report?, json)?;
    Ok(Outcome::Passed)
}

/// The command line with all that chooses the driver, quoted for a shell.
fn hard_command(Args { model, driver, backend, .. }: &Args) -> anyhow::Result<String> {
    let flags = [
        ("--driver", (*driver != Policy::Model).then(|| driver.name().to_owned())),
        ("--model", model.model.as_ref().map(|path| path.display().to_string())),
        ("--mode", model.mode.map(|mode| mode.to_string())),
        ("--steps", model.steps.map(|steps| steps.to_string())),
        ("--samples", model.samples.map(|samples| samples.to_string())),
        ("--backend", (*backend != Backend::default()).then(|| backend.to_string())),
    ];
    let given = flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?]));
    Ok(shlex::try_join(["physwam", "sim", "--hard"].into_iter().chain(given.flatten()))?)
}

fn tabulate(Args { seed, backend, threads, json, table, .. }: Args) -> anyhow::Result<Outcome> {
    let TableArgs { instants, teacher, student, student_steps, no_student, results, .. } = table;
    let teacher = builtin::open(teacher.as_deref(), Some(Mode::Joint))?;
    let student = (!no_student).then(|| builtin::open(student.as_deref(), Some(Mode::Direct))).transpose()?;
    let options = table::Options { instants: instants.unwrap_or(1000), seed, student_steps, backend, threads, results };

    let bar = physwam::progress_bar(options.instants as u64).with_message("instants planned");
    let table = table::table(&teacher, student.as_ref(), &options, || bar.inc(1));
    drop(bar);
    print(&table?, json)?;
    Ok(Outcome::Passed)
}
