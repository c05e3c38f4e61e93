//! Obstacles that move, and plans that turn into one, against values worked out by hand.

use physwam_safety::*;

use crate::kit::{MS, Obstacle, Script, World, config};
use crate::things::*;
use crate::{Bench, along_x, assert_near, cruising, poses};

#[test]
fn the_gap_is_kept_to_where_someone_will_cross() {
    assert_near(walker(15.0, 3.0, 1.25).stop_m().unwrap(), 15.0 + HALF_M - REACH_M, 1e-6);
    assert_eq!([0.0, -1.25].map(|inwards_mps| walker(15.0, 3.0, inwards_mps).stop_m()), [None; 2]);
}

#[test]
fn only_what_would_be_met_within_the_foresight_counts() {
    // The body and its margin reach 1.3485 m to the side.
    for (what, met, missed) in [
        ("level within 2 s", walker(21.875, 3.0, 1.25), walker(22.0, 3.0, 1.25)),
        ("in the path within 2 s", walker(15.0, 3.75, 1.25), walker(15.0, 3.875, 1.25)),
        ("in the path before the rear axle is past", walker(8.0, 2.625, 1.25), walker(8.0, 2.75, 1.25)),
        ("still in the path", walker(16.75, 1.5, 2.5), walker(16.875, 1.5, 2.5)),
    ] {
        assert_eq!([met, missed].map(|thing| thing.stop_m().is_some()), [true, false], "{what}");
    }
    let blind = Config { limits: Limits { foresight_s: 0.0, ..Limits::default() }, ..config(10) };
    assert_eq!(planned(blind, SPEED_MPS, 5, 0.1, |time_s| walker(6.0, 1.5, 1.25).points(time_s)).mover_stop_m(), None);
}

#[test]
fn a_slow_or_standing_vehicle_looks_only_as_far_as_it_needs_to_stop() {
    // At 2.5 m/s that is 0.8 + 2.5 / 3 s, and at rest it is as at 1 m/s.
    for (speed_mps, x_m, [met_m, missed_m]) in [(2.5, 9.0, [3.25, 3.375]), (0.0, 8.0, [2.625, 2.75])] {
        let stops = |y_m| {
            let points = |time_s| walker(x_m, y_m, 1.25).points(time_s);
            planned(config(10), speed_mps, 5, 0.1, points).mover_stop_m().is_some()
        };
        assert_eq!([met_m, missed_m].map(stops), [true, false], "{speed_mps}");
    }
}

#[test]
fn the_vehicle_is_to_rest_before_an_oncoming_car_arrives_even_on_an_old_cloud() {
    let oncoming = car(35.0, -0.875, [-7.5, 0.0]);
    let mut world = planned(config(10), SPEED_MPS, 5, 0.1, |time_s| oncoming.points(time_s));
    // It comes 6 m in the 0.8 s of delay, and then twice as far as the braking vehicle goes.
    let stop_m = (35.0 + HALF_M - REACH_M - 6.0) / 3.0;
    assert_near(world.mover_stop_m().unwrap(), stop_m, 1e-6);
    world.run(0.2);
    assert_near(world.mover_stop_m().unwrap(), stop_m - 1.0, 1e-6);
    assert_eq!(car(35.0, 1.5, [-7.5, 0.0]).stop_m(), None);
    // This one has left the path when they are level.
    assert_eq!(car(35.0, 0.0, [-7.5, 1.25]).stop_m(), None);
}

#[test]
fn a_car_that_cuts_in_is_taken_to_stop_where_it_enters_the_path() {
    let enters_s = (2.0 + HALF_M - 1.3485) / (1.25 - 0.08 * 5.0);
    let stop_m = 10.0 + HALF_M + 5.0 * enters_s - REACH_M;
    assert_near(car(10.0, 2.0, [5.0, -1.25]).stop_m().unwrap(), stop_m, 1e-6);
    // While it turns in, its far side need not move.
    let turning = |time_s: f64| Thing { size_m: [4.0, 1.75 + 1.25 * time_s], ..car(10.0, 2.0, [5.0, -1.25]) };
    assert_near(stop_for(|time_s| turning(time_s).points(time_s)).unwrap(), stop_m, 1e-6);
    // One that is beside the vehicle and faster counts until it is past the gap.
    assert_eq!([1.5, 2.0].map(|y_m| car(5.0, y_m, [10.0, -1.25]).stop_m().is_some()), [true, false]);
}

#[test]
fn what_only_comes_into_view_or_jumps_once_is_not_moving() {
    let growing = |time_s: f64| Thing { size_m: [0.375, 1.5 + 1.25 * time_s], ..walker(15.0, 2.0, 1.25) };
    assert_eq!(stop_for(|time_s| growing(time_s).points(time_s)), None);
    for at_s in [-0.35, -0.25, -0.15, -0.05] {
        let jumping = |time_s| car(15.0, if time_s < at_s { 3.0 } else { 1.5 }, [0.0; 2]).points(0.0);
        assert_eq!(stop_for(jumping), None, "{at_s}");
    }
    // With a far edge that moves at a quarter of 5 m/s, the thing moves at half of it.
    let widening = |x_m, time_s: f64| Thing { size_m: [0.375, 3.0 + 3.75 * time_s], ..walker(x_m, 4.0, 5.0) };
    let stops = |x_m| stop_for(|time_s| widening(x_m, time_s).points(time_s)).is_some();
    assert_eq!([7.75, 7.625].map(stops), [true, false]);
}

#[test]
fn a_speck_or_a_wall_that_seems_to_move_fast_is_not_a_road_user() {
    let crossing = |size_m| Thing { size_m, ..walker(15.0, 8.0, 5.0) }.stop_m().is_some();
    assert_eq!([[0.0, 0.5], [0.0, 0.625], [19.5, 0.0], [20.0, 0.0]].map(crossing), [false, true, true, false]);
    let oncoming = |width_m| Thing { size_m: [0.0, width_m], ..car(35.0, 0.0, [-10.0, 0.0]) }.stop_m().is_some();
    assert_eq!([0.5, 0.625].map(oncoming), [false, true]);
}

#[test]
fn returns_up_to_1_5_m_apart_along_the_road_are_one_thing() {
    // Apart, each is a speck.
    let stops = |[x_m, y_m]: [f64; 2]| {
        let speck = |x_m, y_m| Thing { size_m: [0.0; 2], ..walker(x_m, y_m, 5.0) };
        stop_for(|time_s| [speck(15.0, 8.0), speck(x_m, y_m)].iter().flat_map(|it| it.points(time_s)).collect())
            .is_some()
    };
    assert_eq!(
        [[16.5, 8.0], [17.0, 8.0], [16.0, 8.5], [16.0, 7.5], [16.0, 9.0]].map(stops),
        [true, false, true, true, false]
    );
}

#[test]
fn a_speed_takes_three_clouds_across_and_four_along_and_a_fast_sensor_is_no_worse() {
    let stops = |thing: Thing, count, period_s| {
        planned(config(10), SPEED_MPS, count, period_s, |time_s| thing.points(time_s)).mover_stop_m().is_some()
    };
    assert_eq!([2, 3].map(|count| stops(walker(15.0, 4.0, 2.5), count, 0.1)), [false, true]);
    assert_eq!([3, 4].map(|count| stops(car(35.0, 0.0, [-7.5, 0.0]), count, 0.1)), [false, true]);
    assert!(stops(walker(15.0, 3.0, 1.25), 25, 0.02));
    // Over 0.2 s, 1.25 m/s is 3.2 standard errors at 15.2 m.
    assert_eq!([15.0, 15.25].map(|x_m| stops(walker(x_m, 3.0, 1.25), 3, 0.1)), [true, false]);
    // The first of these is over 1 s old.
    assert_eq!([0.5, 0.6].map(|period_s| stops(walker(15.0, 3.0, 1.25), 3, period_s)), [true, false]);
}

#[test]
fn what_would_have_had_to_go_over_40_mps_is_another_thing() {
    assert_eq!([38.75, 41.25].map(|mps| car(30.0, -0.875, [-mps, 0.0]).stop_m().is_some()), [true, false]);
}

#[test]
fn a_walker_is_followed_among_things_that_stand() {
    let standing = (0..12).flat_map(|row| [-6.0, 6.0].map(|y_m| walker(2.5 * f64::from(row), y_m, 0.0)));
    let things: Vec<_> = standing.chain([walker(15.0, 3.0, 1.25)]).collect();
    let stop_m = stop_for(|time_s| things.iter().flat_map(|thing| thing.points(time_s)).collect());
    assert_near(stop_m.unwrap(), 15.0 + HALF_M - REACH_M, 1e-6);
}

#[test]
fn oncoming_traffic_that_follows_a_bend_is_passed_and_one_that_cuts_it_is_not() {
    for (inwards_mps, stops) in [(0.0, false), (2.5, true)] {
        // The path bends left around (0, 20), and the car is in the inner lane, so its tangent crosses the path.
        let bent = |time_s| {
            let straight = car(22.0, 2.5, [-7.5, -inwards_mps]).points(time_s).into_iter();
            straight
                .map(|[x_m, y_m]| [(20.0 - y_m) * (x_m / 20.0).sin(), 20.0 - (20.0 - y_m) * (x_m / 20.0).cos()])
                .collect()
        };
        let mut world = watched(config(10), SPEED_MPS, 5, 0.1, bent);
        world.offer(Script { cruise_mps: SPEED_MPS, curvature_per_m: 0.05 }.poses(Pose::default(), SPEED_MPS, 41));
        assert_eq!(world.mover_stop_m().is_some(), stops, "{inwards_mps}");
    }
}

#[test]
fn past_the_end_of_a_bend_only_what_is_a_threat_whether_or_not_the_road_goes_on_bending_is_one() {
    // The plan is 16 m long, and bends around a centre 20 m to one side.
    let stops = |side: f64, inside_m: f64, goes_on_bending: bool| {
        let place = |[x_m, y_m]: [f64; 2]| {
            let bent_m = if goes_on_bending { x_m } else { x_m.min(16.0) };
            let turn_rad = bent_m / 20.0;
            let on_path = Pose::new(20.0 * turn_rad.sin(), 20.0 * (1.0 - turn_rad.cos()), turn_rad);
            let point = on_path.place(&Pose::new(x_m - bent_m, y_m, 0.0));
            [point.x_m, side * point.y_m]
        };
        let points = |time_s| car(20.0, inside_m, [-7.5, 0.0]).points(time_s).into_iter().map(place).collect();
        let mut world = watched(config(10), 4.0, 5, 0.1, points);
        world.offer(Script { cruise_mps: 4.0, curvature_per_m: side * 0.05 }.poses(Pose::default(), 4.0, 41));
        world.mover_stop_m().is_some()
    };
    for side in [1.0, -1.0] {
        let cases = [(2.0, true), (2.0, false), (-0.875, true), (-0.875, false)];
        assert_eq!(cases.map(|(inside_m, bends)| stops(side, inside_m, bends)), [false, false, true, true], "{side}");
    }
}

/// Where the monitor stops for a mover, after `count` clouds of a thing that touches a wall and so has no outline.
fn stop_beside_a_wall(count: u32, period_s: f64, thing: impl Fn(f64) -> Points) -> Option<f64> {
    let wall = Thing { size_m: [60.0, 0.0], ..car(0.0, 1.625, [0.0; 2]) }.points(0.0);
    let start_s = -period_s * f64::from(count);
    let mut world = watched(config(10), SPEED_MPS, 1, period_s, |_| Vec::new());
    for cloud in 1..=count {
        let from_m = world.car.pose.x_m;
        world.offer(along_x(|time_s| from_m + SPEED_MPS * time_s));
        world.run(period_s);
        let mut points = thing(start_s + period_s * f64::from(cloud));
        // The thing's places count from where the vehicle ends.
        points.iter_mut().for_each(|[x_m, _]| *x_m -= SPEED_MPS * start_s);
        world.show(&[points, wall.clone()].concat());
    }
    world.mover_stop_m()
}

#[test]
fn the_first_obstacle_on_the_path_is_stopped_for_if_it_comes_down_it_whatever_it_touches() {
    let oncoming = |speed_mps: f64| move |time_s| car(20.0, -0.5, [-speed_mps, 0.0]).points(time_s);
    // A cell counts from 0.089 m before its centre.
    let stop_m = (20.0 + HALF_M - 0.089 - REACH_M - 6.0) / 3.0;
    assert_near(stop_beside_a_wall(4, 0.1, oncoming(7.5)).unwrap(), stop_m, 1e-6);
    assert_eq!(stop_beside_a_wall(3, 0.1, oncoming(7.5)), None);
    assert_eq!([2.5, 1.25, 0.0].map(|mps| stop_beside_a_wall(6, 0.1, oncoming(mps)).is_some()), [true, false, false]);
    // A fast sensor needs as long.
    assert_eq!([12, 13].map(|count| stop_beside_a_wall(count, 0.02, oncoming(6.25)).is_some()), [false, true]);
}

#[test]
fn the_first_obstacle_is_not_oncoming_if_it_jumps_once_or_was_missing_from_a_cloud() {
    for at_s in [-0.25, -0.15, -0.05] {
        let jumping = |time_s| car(if time_s < at_s { 24.0 } else { 18.0 }, -0.5, [0.0; 2]).points(0.0);
        assert_eq!(stop_beside_a_wall(6, 0.1, jumping), None, "{at_s}");
    }
    let missing = |at_s: f64| {
        let points = |time_s: f64| car(20.0, -0.5, [-7.5, 0.0]).points(time_s);
        stop_beside_a_wall(7, 0.1, |time_s| if (time_s - at_s).abs() < 0.05 { Vec::new() } else { points(time_s) })
    };
    assert_eq!([-0.4, -0.3].map(|at_s| missing(at_s).is_some()), [true, false]);
}

#[test]
fn plans_that_meet_a_wall_ever_sooner_do_not_make_it_oncoming() {
    let wall = Thing { size_m: [60.0, 0.0], ..car(0.0, 3.0, [0.0; 2]) }.points(0.0);
    let mut world = watched(config(10), SPEED_MPS, 1, 0.1, |_| wall.clone());
    for plan in 0..8 {
        let script = Script { cruise_mps: SPEED_MPS, curvature_per_m: 0.006 + 0.002 * f64::from(plan) };
        assert_eq!(world.offer(script.poses(world.car.pose, SPEED_MPS, 41)), Outcome::Approved);
        world.run(0.1);
        world.show(&wall);
        world.tick();
        assert_eq!(world.seen.limit.unwrap().cause, LimitCause::Obstacle);
    }
}

#[test]
fn what_was_seen_moves_with_a_pose_jump() {
    let mut world = planned(config(10), SPEED_MPS, 5, 0.1, |time_s| walker(15.0, 3.0, 1.25).points(time_s));
    world.car.pose.y_m -= 20.0;
    world.run(0.02);
    assert_near(world.mover_stop_m().unwrap(), 15.0 + HALF_M - REACH_M - 0.15, 1e-6);
}

#[test]
fn in_closed_loop_the_vehicle_rests_before_a_car_in_its_lane_arrives_and_only_with_foresight() {
    for (foresight_s, rests) in [(2.0, true), (0.0, false)] {
        let limits = Limits { foresight_s, ..Limits::default() };
        let mut world = World::new(Config { limits, ..config(10) }, Script::cruise(8.0));
        world.engage();
        world.run(5.0);
        world.obstacles = vec![Obstacle { x_m: world.bumper_m() + 50.0, y_m: 0.0, speed_mps: -10.0 }];
        world.run_until(6.0, |world| world.obstacles[0].x_m <= world.bumper_m());
        assert_eq!(world.car.speed_mps < 0.05, rests, "{:?}", world.car);
    }
}

#[test]
fn a_plan_that_turns_into_what_cannot_be_stopped_for_is_denied_unless_the_last_one_is_no_better() {
    let swerve = |world: &mut Bench, points_m: &[[f64; 2]]| {
        let start = world.published().points[0].pose;
        let place = |&[x_m, y_m]: &[f64; 2]| [start.x_m + x_m, y_m];
        world.steady_ns += MS;
        world.show(&points_m.iter().map(place).collect::<Vec<_>>());
        world.offer(Script { cruise_mps: 8.0, curvature_per_m: 0.08 }.poses(start, 8.0, 41))
    };
    // The stop takes 2.4 + 4.57 m. This is where the middle of the bumper is after so many metres of the swerve.
    let bumper_at = |along_m: f64| {
        let turn_rad = 0.08 * along_m;
        let pose = Pose::new(12.5 * turn_rad.sin(), 12.5 * (1.0 - turn_rad.cos()), turn_rad)
            .place(&Pose::new(4.049, 0.0, 0.0));
        [pose.x_m, pose.y_m]
    };
    for (points_m, outcome) in [
        (vec![bumper_at(6.8)], Outcome::Denied(Denial::CollisionCourse)),
        (vec![bumper_at(7.3)], Outcome::Approved),
        (vec![bumper_at(6.8), [10.8, -1.0]], Outcome::Approved),
        (vec![bumper_at(6.8), [10.8, -1.35]], Outcome::Denied(Denial::CollisionCourse)),
    ] {
        assert_eq!(swerve(&mut cruising(10, 8.0), &points_m), outcome, "{points_m:?}");
    }

    let limits = Limits { foresight_s: 0.0, ..Limits::default() };
    let mut world = World::new(Config { limits, ..config(10) }, Script::cruise(8.0));
    world.engage();
    world.run(6.0);
    assert_eq!(swerve(&mut world, &[bumper_at(6.8)]), Outcome::Approved);
}

#[test]
fn a_plan_that_points_at_oncoming_traffic_is_denied_only_if_it_reaches_that_far() {
    let outcome = |ahead_m: f64| {
        let mut world = cruising(10, 4.0);
        world.obstacles = vec![Obstacle { x_m: world.car.pose.x_m + ahead_m + 14.0, y_m: 2.5, speed_mps: -10.0 }];
        world.run(1.0);
        world.steady_ns += MS;
        let start = Pose { yaw_rad: 0.1, ..world.published().points[0].pose };
        world.offer(poses(|time_s| start.place(&Pose::new(4.0 * time_s, 0.0, 0.0))))
    };
    // The bumper ends 20 m on, and the last cloud has the car 1 m further off than it is.
    assert_eq!([18.0, 20.0].map(outcome), [Outcome::Denied(Denial::CollisionCourse), Outcome::Approved]);
}
