//! Runs that an earlier release recorded.

use std::path::Path;

use physwam_bag::{Bag, Recorder};
use physwam_monitor_node::{NODE, Source, StateReport, Supervisor, replay};
use physwam_msgs::{Bytes, Empty, Header, Message, StringMsg, UInt8MultiArray};
use physwam_safety::{Body, Now, Plan, Pose, Proposal};
use serde_json::json;

use crate::{NOW, lidar, odometry, settings};

/// The messages of a monitor with no foresight, while someone walks towards the path of a standing vehicle.
fn messages() -> Vec<(i64, &'static str, Bytes)> {
    let mut supervisor = Supervisor::new(&settings(without_foresight), 1).unwrap();
    let mut messages = Vec::new();
    for step in 0..5 {
        let now = Now::simulated(NOW.ros_ns + step * 100_000_000);
        let motion = physwam_msgs::Odometry { header: Header::new(now.ros_ns, "odom"), ..odometry(0.0) };
        let cloud = lidar::cloud(now.ros_ns, "base_link", &[[8.0, 3.0 - 0.15 * step as f32, 1.0]]);
        let poses = (0..41).map(|pose| Pose::new(f64::from(pose * pose) / 100.0, 0.0, 0.0)).collect();
        let (hash, start_ns, sequence) = ([0; 32], now.ros_ns, step as u64);
        let plan = Plan { model_hash: hash, rig_hash: hash, validated: true, simulation_only: false, start_ns, poses };
        let proposal =
            Proposal { planner_boot_id: 1, monitor_boot_id: 1, sequence, capture_ns: start_ns, body: Body::Plan(plan) };
        for (topic, source, cdr) in [
            ("/odom", Source::Odometry, motion.encode()),
            ("/points", Source::Obstacles, cloud.encode()),
            ("/proposal", Source::Proposal, UInt8MultiArray::new(&*proposal.encode()).encode()),
        ] {
            supervisor.feed(source, &cdr, now).unwrap();
            messages.push((now.ros_ns, topic, cdr));
        }
        let output = supervisor.monitor().tick(now);
        let state = StringMsg::new(serde_json::to_string(&StateReport::from(&output)).unwrap());
        messages.push((now.ros_ns, "/status", UInt8MultiArray::new(&*output.status().encode()).encode()));
        messages.push((now.ros_ns, "/state", state.encode()));
    }
    messages
}

fn without_foresight(section: &mut physwam_monitor_node::Section) {
    (section.ground_removed, section.limits.foresight_s) = (true, 0.0);
}

#[test]
fn a_run_of_version_1_is_judged_again_without_foresight() {
    let mut settings = serde_json::to_value(settings(without_foresight)).unwrap();
    settings["section"]["limits"].as_object_mut().unwrap().remove("foresight_s").unwrap();
    let inputs = json!({"/odom": "odometry", "/points": "obstacles", "/proposal": "proposal"});
    let run = json!({
        "boot_id": 1, "settings": settings, "inputs": inputs,
        "status_topic": "/status", "state_topic": "/state", "verdict_topic": "/verdict",
    });
    let folder = tempfile::tempdir().unwrap();
    let replayed = |version| {
        let recorder =
            Recorder::start(folder.path(), NODE, &[("run_version", version), ("run", &run.to_string())]).unwrap();
        messages().into_iter().for_each(|(time_ns, topic, cdr)| recorder.channel::<Empty>(topic).record(time_ns, cdr));
        let path = recorder.path().to_owned();
        recorder.finish().unwrap();
        replay(&Bag::open(&path).unwrap()).map(|comparison| comparison.passed()).map_err(|error| error.to_string())
    };
    let refusal = Err("the run has version 4, and this release reads 1 to 3".into());
    assert_eq!(["1", "2", "3", "4"].map(replayed), [Ok(true), Ok(false), Ok(false), refusal]);
}

/// The run has oncoming traffic past the end of a bend, and then a car that comes down the path beside a wall.
#[test]
fn a_stored_run_of_version_2_is_judged_again_by_its_own_foresight() {
    let bag = Bag::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/monitor-run-2")).unwrap();
    let comparison = replay(&bag).unwrap();
    assert_eq!((comparison.ticks, comparison.first_difference), (16, None));

    let (folder, run) = (tempfile::tempdir().unwrap(), &bag.recording().unwrap().metadata["run"]);
    let recorder = Recorder::start(folder.path(), NODE, &[("run_version", "3"), ("run", run)]).unwrap();
    for record in bag.read(|_| true).map(Result::unwrap) {
        recorder.channel::<Empty>(&record.topic.name).record(record.time_ns, record.data);
    }
    let path = recorder.path().to_owned();
    recorder.finish().unwrap();
    // The first is no threat in its last four ticks, and the second is one in its last five.
    assert_eq!(replay(&Bag::open(&path).unwrap()).unwrap().differences, 9);
}
