//! `physwam-monitor` as a process. The tests that use DDS need a network with only loopback.

#[path = "../../runtime/safety/tests/kit/mod.rs"]
mod kit;
#[path = "../../ros/monitor-node/tests/messages/lidar.rs"]
mod lidar;
pub mod vehicle;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use physwam_bag::{Bag, Recorder};
use physwam_msgs::{DiagnosticStatus, Empty};
use physwam_safety::{Fault, State};

use crate::common::physwam;
use kit::MS;
use vehicle::{Process, Vehicle, propose_if_asked};

/// The inputs may be late, since the vehicle here is a test on a busy computer. Plans expire as they always do.
const CONFIG: &str = "version: 1
monitor:
  vehicle: {front_m: 3.8, rear_m: 1.0, width_m: 1.9, height_m: 1.6, wheelbase_m: 2.8}
  timeouts: {odometry_s: 1, obstacles_s: 1, rules_s: 1, permit_s: 1, control_mode_s: 1}
";

fn write_config(folder: &Path, text: &str) -> PathBuf {
    let path = folder.join("config.yaml");
    std::fs::write(&path, text).unwrap();
    path
}

fn faults(vehicle: &Vehicle) -> &[Fault] {
    &vehicle.state.as_ref().unwrap().faults
}

fn diagnostic<'a>(vehicle: &'a Vehicle, name: &str) -> &'a DiagnosticStatus {
    vehicle.diagnostics.status.iter().find(|status| status.name == format!("physwam_monitor: {name}")).unwrap()
}

fn value(status: &DiagnosticStatus, key: &str) -> f64 {
    status.values.iter().find(|pair| pair.key == key).unwrap().value.parse().unwrap()
}

/// Waits for the stop that follows the last approved plan, and prints when it began.
fn assert_expiry(vehicle: &mut Vehicle, cause: &str) {
    vehicle.run_until("stop", |vehicle| vehicle.is(State::Stopping) && vehicle.car.speed_mps == 0.0);
    assert_eq!(faults(vehicle), [Fault::PlanExpired]);
    let approved = vehicle.verdicts.iter().rfind(|verdict| verdict.verdict == "approved").unwrap();
    let after_ns = vehicle.braking_since_ns.unwrap() - approved.capture_ns.unwrap();
    println!("{cause}: braking {} ms after the last approved capture", after_ns / MS);
    // Never early. How late depends on the computer, and a tick that is 200 ms late is a fault of its own.
    assert!((350 * MS..550 * MS).contains(&after_ns));
}

#[test]
fn a_config_that_is_wrong_or_unsafe_is_refused_before_the_node_starts() {
    let folder = tempfile::tempdir().unwrap();
    for (text, parameter, cause) in [
        ("version: 1", "closed_course:=true", "monitor.vehicle is missing"),
        (CONFIG, "limits.braking:=3", "unknown field `braking`"),
        (CONFIG, "max_speed_mps:=30", "a stop fits inside obstacle_range_m only up to 14.95 m/s"),
        (CONFIG, "planning_rate_hz:=0.5", "leaves under 1 s"),
        (CONFIG, "simulation.allow_unvalidated:=true", "work only with use_sim_time"),
        (CONFIG, "topics.arm:=physwam/permit", "two of the monitor's inputs are on /physwam/permit"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_physwam-monitor"));
        command.arg("--config").arg(write_config(folder.path(), text)).args(["--ros-args", "-p", parameter]);
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
}

#[test]
#[ignore = "uses DDS"]
fn a_frozen_or_killed_proposer_stops_the_vehicle_and_the_run_replays_alike() {
    propose_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let config = write_config(folder.path(), CONFIG);
    let monitor = Process::monitor(&config, &[&"--record", &folder.path()]);
    let proposer = Process::proposer(&config);
    let mut vehicle = Vehicle::new(&config, "physwam/trajectory");
    vehicle.run_until("diagnostics", |vehicle| !vehicle.diagnostics.status.is_empty());
    assert!(vehicle.is(State::Shadow) && vehicle.trajectory.points.is_empty());

    vehicle.engage();
    vehicle.run_for(1.1);
    assert!(vehicle.path.poses.len() > 30 && vehicle.path.header.frame_id == "odom");
    let labels: Vec<_> = vehicle.markers.markers.iter().map(|marker| (&*marker.ns, &*marker.text)).collect();
    assert_eq!(labels, [("state", "driving"), ("verdict", "approved"), ("stop", ""), ("stop_cause", "path_end")]);
    assert!((5.0..15.0).contains(&value(diagnostic(&vehicle, "proposals"), "rate_hz")));
    assert!(value(diagnostic(&vehicle, "odometry"), "age_s") < 1.0);

    proposer.signal("STOP");
    assert_expiry(&mut vehicle, "frozen");
    drop(proposer);
    let proposer = Process::proposer(&config);
    vehicle.run_until("restart", |vehicle| faults(vehicle).contains(&Fault::PlannerRestarted));
    vehicle.run_for(1.5);
    assert_eq!((vehicle.is(State::Stopping), vehicle.car.speed_mps), (true, 0.0));
    let state = diagnostic(&vehicle, "state");
    assert_eq!((state.level, &*state.message), (DiagnosticStatus::ERROR, "stopping: plan_expired, planner_restarted"));
    assert!(value(diagnostic(&vehicle, "proposals"), "denied.stopping") > 0.0);

    vehicle.engage();
    assert_eq!(proposer.exit_code_after("KILL"), None);
    assert_expiry(&mut vehicle, "killed");
    let _proposer = Process::proposer(&config);
    vehicle.run_until("restart", |vehicle| faults(vehicle).contains(&Fault::PlannerRestarted));

    vehicle.engage();
    (vehicle.autonomous, vehicle.car.acceleration_mps2) = (false, -3.0);
    vehicle.run_until("takeover", |vehicle| vehicle.is(State::Shadow));
    vehicle.run_for(0.2);
    let last_ns = vehicle.trajectory.start_ns;
    vehicle.run_for(0.5);
    assert_eq!(vehicle.trajectory.start_ns, last_ns);
    assert_eq!(monitor.exit_code_after("TERM"), Some(0));

    let run = folder.path().join("monitor_000");
    let recorded = &physwam(&[&"replay", &run, &"--json"]).passed().json()["recorded"];
    assert!(recorded["verdicts"].as_u64().unwrap() >= vehicle.verdicts.len() as u64, "{recorded}");
    assert!(recorded["ticks"].as_u64().unwrap() > 500 && recorded["differences"] == 0, "{recorded}");
    let altered = physwam(&[&"replay", &with_gentler_braking(&run), &"--json"]);
    assert!(altered.status == 1 && altered.json()["recorded"]["differences"] != 0, "{}", altered.stdout);
}

/// A copy of a run whose settings are not those that it ran with.
fn with_gentler_braking(run: &Path) -> PathBuf {
    let bag = Bag::open(run).unwrap();
    let metadata = &bag.recording().unwrap().metadata;
    let settings = metadata["run"].replace("normal_braking_mps2\":3", "normal_braking_mps2\":2");
    let altered = [("run_version", &*metadata["run_version"]), ("run", &settings)];
    let copy = Recorder::start(run.parent().unwrap(), "monitor", &altered).unwrap();
    for record in bag.read(|_| true).map(Result::unwrap) {
        copy.channel::<Empty>(&record.topic.name).record(record.time_ns, record.data);
    }
    copy.path().to_owned()
}

#[test]
#[ignore = "uses DDS"]
fn under_simulated_time_a_pause_is_no_fault_and_a_step_back_is() {
    propose_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let wall_config = write_config(folder.path(), CONFIG);
    let mut vehicle = Vehicle::new(&wall_config, "remapped");
    (vehicle.simulated, vehicle.autonomous, vehicle.now_ns) = (true, true, 0);
    let config = write_config(folder.path(), &format!("{CONFIG}use_sim_time: true"));
    let (remap, parameter) = ("physwam/trajectory:=remapped", "simulation.arm_without_request:=true");
    let monitor =
        Process::monitor(&config, &[&"--record", &folder.path(), &"--ros-args", &"-r", &remap, &"-p", &parameter]);
    let _proposer = Process::proposer(&config);

    vehicle.run_until("speed", |vehicle| vehicle.car.speed_mps > 2.9);
    vehicle.listen(Duration::from_secs(2));
    vehicle.run_for(0.5);
    assert!(vehicle.is(State::Driving), "{:?}", vehicle.state);
    vehicle.now_ns -= 1000 * MS;
    vehicle.run_until("stop", |vehicle| vehicle.is(State::Stopping) && vehicle.car.speed_mps == 0.0);
    assert!(faults(&vehicle).contains(&Fault::TimeJump));
    vehicle.request(false);
    vehicle.run_until("shadow", |vehicle| vehicle.is(State::Shadow));
    assert_eq!(monitor.exit_code_after("INT"), Some(0));
    physwam(&[&"replay", &folder.path().join("monitor_000")]).passed();
}

#[test]
#[ignore = "uses DDS"]
fn memory_stays_flat_while_driving_with_150_000_point_clouds() {
    propose_if_asked();
    let duration_s = std::env::var("PHYSWAM_SOAK_S").map_or(10.0, |text| text.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let config = write_config(folder.path(), &format!("{CONFIG}latency_budget_s: 1"));
    let (monitor, _proposer) = (Process::monitor(&config, &[]), Process::proposer(&config));
    let mut vehicle = Vehicle::new(&config, "physwam/trajectory");
    vehicle.cloud = lidar::cloud(0, "base_link", &lidar::street(2344, 8.0));
    vehicle.engage();
    let resident_kb = [(); 10].map(|()| {
        vehicle.run_for(duration_s / 10.0);
        assert!(vehicle.is(State::Driving), "{:?}", vehicle.state);
        monitor.resident_kb()
    });
    println!("resident kB after each tenth of {duration_s} s: {resident_kb:?}");
    // The transport keeps up to eight buffers of 2.4 MB, each from the first time that it is needed, and a few more
    // clouds may be in flight at any one reading. To leak every cloud would add 24 MB a second.
    let [early_kb, late_kb] = [&resident_kb[2..5], &resident_kb[7..]].map(|part| *part.iter().min().unwrap());
    assert!(late_kb < early_kb + 8 * 2_400 + 10_000);
}
