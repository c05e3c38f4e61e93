//! A threat whose speed can no longer be measured.

use crate::kit::config;
use crate::things::*;
use crate::{Bench, along_x, assert_near};

#[test]
fn a_threat_whose_speed_is_lost_is_remembered_for_a_second_while_something_is_where_it_should_be() {
    // Once it touches this wall, it is no thing of its own.
    let wall = |y_m| Thing { size_m: [40.0, 0.0], ..car(0.0, y_m, [0.0; 2]) }.points(0.0);
    let stops = |thing: Thing, clear_clouds: u32, stays: bool| {
        let mut world = planned(config(10), SPEED_MPS, 5, 0.1, |time_s| thing.points(time_s));
        assert!(world.mover_stop_m().is_some());
        let cloud = |count: u32| {
            world.run(0.1);
            world.offer(along_x(|time_s| SPEED_MPS * (time_s + 0.1 * f64::from(count))));
            let mut points = thing.points(0.1 * f64::from(count));
            if count > clear_clouds {
                let (wall_m, bridge_m) = (points[0][1].max(1.0) + 1.875, [points[0][0], points[0][1] + 2.125]);
                points.retain(|_| stays);
                points.extend(wall(wall_m).into_iter().chain([bridge_m]));
            }
            world.show(&points);
            world.mover_stop_m().is_some()
        };
        (1..=16).map(cloud).skip(clear_clouds as usize).take_while(|&stops| stops).count()
    };
    let (cutting_in, oncoming) = (car(10.0, 2.0, [5.0, -1.25]), car(36.0, 4.75, [-7.5, -2.5]));
    // After 0.4 s the first is in the path, and so is a plain obstacle.
    let remembered = [(cutting_in, 0, true), (cutting_in, 0, false), (oncoming, 0, true), (oncoming, 3, true)];
    assert_eq!(remembered.map(|(thing, clear_clouds, stays)| stops(thing, clear_clouds, stays)), [4, 0, 0, 11]);
}

/// 0.1 s after a car cut in from one side, with a cloud that has only a wall, and a spur from that to a cell.
fn lost(side: f64, [x_m, y_m]: [f64; 2]) -> Bench {
    let sided = |points: Points| points.into_iter().map(|[x_m, y_m]| [x_m, side * y_m]).collect::<Points>();
    let cutting_in = car(10.0, 2.0, [5.0, -1.25]);
    let mut world = planned(config(10), SPEED_MPS, 5, 0.1, |time_s| sided(cutting_in.points(time_s)));
    assert!(world.mover_stop_m().is_some());
    world.run(0.1);
    let line = |at_m, size_m| Thing { at_m, size_m, velocity_mps: [0.0; 2] }.points(0.0);
    world.show(&sided([line([0.0, 8.0], [40.0, 0.0]), line([x_m, y_m], [0.0, 8.0 - y_m])].concat()));
    world
}

#[test]
fn a_lost_threat_is_looked_for_within_1_5_m_along_the_path_and_0_25_m_across_it() {
    // It should be from 10.5 to 14.5 m on, and 1.915 m to the side.
    for (found, missed) in [([9.0, 2.0], [8.875, 2.0]), ([16.0, 2.0], [16.125, 2.0]), ([12.0, 2.125], [12.0, 2.375])] {
        for side in [1.0, -1.0] {
            let stops = |cell| lost(side, cell).mover_stop_m().is_some();
            assert_eq!([found, missed].map(stops), [true, false], "{found:?} {side}");
        }
    }
}

#[test]
fn a_lost_threat_keeps_its_speeds_and_moves_with_a_pose_jump() {
    let mut world = lost(1.0, [12.0, 2.0]);
    let enters_s = (2.0 + HALF_M - 1.3485) / (1.25 - 0.08 * 5.0);
    let stop_m = 10.0 + HALF_M + 5.0 * enters_s - REACH_M - 0.75;
    assert_near(world.mover_stop_m().unwrap(), stop_m, 1e-6);
    world.car.pose.x_m += 20.0;
    world.run(0.02);
    assert_near(world.mover_stop_m().unwrap(), stop_m - 0.15, 1e-6);
}
