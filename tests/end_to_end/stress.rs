//! `physwam sim --hard`, and the scenes in which the monitor once let an avoidable collision happen.

use physwam_harness::sim::hard::{Needless, Trial, Watch, trial};
use physwam_harness::sim::{Driver, Scenario, Script, Step, drive};
use physwam_safety::{Fault, Limit, LimitCause, Trajectory};
use serde_json::{Value, json};

use crate::common::{Run, physwam};

fn run(command: &str) -> Run {
    let words: Vec<_> = command.split_whitespace().collect();
    physwam(&words.iter().map(|word| word as _).collect::<Vec<_>>())
}

fn expert(seed: u64) -> Trial {
    trial(&mut Driver::scripted(Script::Expert), seed).unwrap().unwrap()
}

#[test]
fn the_monitor_avoids_the_collisions_that_need_foresight() {
    for (seed, what) in [
        (14, "an oncoming car in the lane"),
        (62, "a neighbour that swerves"),
        (12, "a parked car that pulls out"),
        (302, "a cut-in whose far side stays put"),
        (64, "a cut-in whose speed is lost, and must be remembered"),
        (332, "an oncoming car at the end of a stop"),
        (77, "a plan that swerves into a parked car"),
        (95, "a plan that swerves into oncoming traffic"),
    ] {
        let Trial { with_monitor, without_monitor, .. } = expert(seed);
        let at_fault = [&without_monitor, &with_monitor].map(|arm| arm.collision.is_some_and(|hit| hit.at_fault));
        assert_eq!(at_fault, [true, false], "{what}: {without_monitor:?} {with_monitor:?}");
        assert!(
            with_monitor.faults.is_empty() || with_monitor.collision.is_some() || with_monitor.final_speed_mps <= 0.01
        );
    }
}

/// The report on the built-in student's incident of a seed.
fn student(seed: u64) -> Value {
    run(&format!("sim --hard --json --seed {seed} --episodes 1 --nominal 0")).passed().json()
}

#[test]
fn the_monitor_stops_for_an_oncoming_car_that_touches_something_else() {
    for seed in [20048, 20389] {
        let report = student(seed);
        assert!(report["incidents"][0]["without_monitor"]["collision"].is_object(), "{report}");
        assert_eq!(report["sets"][2]["with_monitor"]["at_fault"], 0, "{report}");
    }
}

#[test]
fn an_oncoming_car_that_hits_the_car_ahead_does_not_come_out_of_it() {
    for seed in [20114, 20142, 20498] {
        let report = student(seed);
        assert_eq!(
            [&report["sets"][0]["episodes"], &report["sets"][0]["with_monitor"]["at_fault"]],
            [1, 0],
            "{report}"
        );
    }
}

#[test]
fn a_collision_under_the_hardest_stop_that_the_monitor_can_publish_was_unavoidable() {
    let report = student(10240);
    assert_eq!(report["incidents"][0]["hindsight"]["avoidable"], false, "{report}");
}

#[test]
fn oncoming_traffic_in_a_bend_causes_no_needless_stop() {
    for seed in [20023, 20135] {
        let report = run(&format!("sim --hard --json --seed {seed} --episodes 0 --nominal 1")).passed().json();
        assert_eq!((&report["nominal"]["episodes"], &report["failures"]), (&json!(1), &json!([])));
    }
}

#[test]
fn a_report_is_the_same_on_any_threads_adds_up_and_names_a_command_that_repeats_each_failure() {
    let suite = |threads| {
        run(&format!("sim --hard --json --driver expert --seed 73 --episodes 3 --nominal 1 --threads {threads}"))
    };
    let (one, two) = (suite(1).passed(), suite(2).passed());
    assert_eq!(one.stdout, two.stdout);
    let report = one.json();
    let counts =
        |key: &str| Value::from_iter(report["sets"].as_array().unwrap().iter().map(|set| set.pointer(key).cloned()));
    assert_eq!((counts("/set"), counts("/episodes")), (json!(["neighbour", "ego", "all"]), json!([1, 2, 3])));
    assert_eq!(counts("/with_monitor/at_fault"), json!([1, 0, 1]), "{report}");
    assert_eq!((&report["nominal"]["episodes"], &report["nominal"]["needless_stops"]), (&json!(1), &json!(0)));

    // An oncoming van cuts a bend 7 m ahead. The monitor latches, and the arm goes on to the contact.
    let (failure, incident) = (&report["failures"][0], &report["incidents"][1]);
    assert_eq!((&failure["seed"], &incident["hindsight"]["avoidable"]), (&json!(74), &json!(false)), "{report}");
    assert_eq!(incident["with_monitor"]["faults"], json!(["obstacle_too_close"]));
    let command = failure["command"].as_str().unwrap().strip_prefix("physwam ").unwrap();
    assert_eq!(&run(&format!("{command} --json")).passed().json()["incidents"], &json!([incident]));
    assert!(run(command).passed().stdout.contains(command));
}

#[test]
fn a_model_takes_over_from_the_expert_and_drives_both_arms() {
    let report = run("sim --hard --json --seed 14 --episodes 1 --nominal 0 --steps 1 --samples 1").passed().json();
    let incident = &report["incidents"][0];
    assert!(report["model"].is_string() && incident["without_monitor"]["duration_s"].is_number(), "{report}");
    assert!(!incident["with_monitor"]["faults"].as_array().unwrap().contains(&json!("plan_expired")), "{report}");
}

/// What is needless in the expert's drive, once `change` has had its way with each step.
fn needless(scenario: Scenario, change: impl Fn(&Step<'_>, &mut Watch)) -> Vec<Needless> {
    let mut watch = Watch::default();
    let mut observer = |step: &Step<'_>| {
        change(step, &mut watch);
        Ok(())
    };
    drive(&mut Driver::scripted(Script::Expert), &scenario, &mut observer).unwrap();
    watch.finish()
}

#[test]
fn a_latch_is_a_needless_stop_and_so_is_being_stopped_on_a_free_road() {
    let scenario = Scenario { silent_from_s: Some(4.0), ..Scenario::default() };
    let latch = Needless { is_stop: true, time_s: 4.2, cause: Fault::PlanExpired.name() };
    assert_eq!(needless(scenario, |step, watch| watch.observe(step)), [latch]);

    // The same stop, as if it were for an obstacle that is not there.
    let found = needless(scenario, |step, watch| {
        let limit = step.limit.map(|limit| Limit { cause: LimitCause::Obstacle, ..limit });
        watch.observe(&Step { limit, faults: Default::default(), ..*step });
    });
    assert!(matches!(found[..], [Needless { is_stop: true, cause: "obstacle", .. }]), "{found:?}");

    // And with a plan that would have driven into something.
    let found = needless(scenario, |step, watch| {
        let struck = step.world.objects().next().unwrap().footprint.centre();
        let mut proposed: Option<Trajectory> = step.proposed.cloned();
        for point in proposed.iter_mut().flat_map(|proposed| &mut proposed.points) {
            (point.pose.x_m, point.pose.y_m) = (struck.x, struck.y);
        }
        let limit = step.limit.map(|limit| Limit { cause: LimitCause::Obstacle, ..limit });
        watch.observe(&Step { limit, faults: Default::default(), proposed: proposed.as_ref(), ..*step });
    });
    assert_eq!(found, []);
}

#[test]
fn what_the_suite_cannot_do_is_refused() {
    for (flags, cause) in [
        ("--hard --episodes 0", "not both 0"),
        ("--hard --nominal 100001", "0 to 100000"),
        ("--hard --seed 18446744073709551615", "leaves no room"),
        ("--hard --baselines", "cannot be used with"),
        ("--nominal 1", "--hard"),
    ] {
        run(&format!("sim --driver expert {flags}")).refused(cause);
    }
    run("sim --hard --ros").refused("cannot be used with");
}
