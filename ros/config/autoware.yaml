# Read by both physwam and physwam-monitor, on a vehicle that runs Autoware.
version: 1
model: /var/lib/physwam/bundle
planning_rate_hz: 10
latency_budget_s: 0.1
base_frame: base_link
odometry_topic: /localization/kinematic_state

planner:
  backend: tensorrt # or cpu
  cameras:
    front: {image: /sensing/camera/CAM_FRONT/image_raw}
    left: {image: /sensing/camera/CAM_FRONT_LEFT/image_raw}
    right: {image: /sensing/camera/CAM_FRONT_RIGHT/image_raw}
  command_topic: physwam/command
  route_topic: physwam/route

monitor:
  # A mid-size car. Take your own from vehicle_info.param.yaml before you arm it: front_m is wheel_base plus
  # front_overhang, and width_m is wheel_tread plus both side overhangs.
  vehicle: {front_m: 3.79, rear_m: 1.1, width_m: 1.9, height_m: 2.5, wheelbase_m: 2.79}
  obstacle_range_m: 60
  ground_removed: true
  max_speed_mps: 5
  control_mode_type: autoware
  topics:
    obstacles: /perception/obstacle_segmentation/pointcloud
    rules: physwam/rules
    permit: physwam/permit
    control_mode: /vehicle/status/control_mode
    arm: physwam/arm
    # No other planner may publish here.
    trajectory: /planning/trajectory_generator/trajectory
    path: physwam/path
