# Read by both physwam and physwam-monitor. A topic with no leading slash is in the nodes' namespace.
version: 1
model: /var/lib/physwam/bundle
planning_rate_hz: 10
latency_budget_s: 0.1
base_frame: base_link # the middle of the rear axle
odometry_topic: odom

planner:
  backend: tensorrt # or cpu
  cameras:
    front: {image: camera/front/image_raw}
    left: {image: camera/left/image_raw}
    right: {image: camera/right/image_raw}
  command_topic: physwam/command
  route_topic: physwam/route

monitor:
  # A minivan. Measure your own vehicle before you arm it; front and rear count from the rear axle.
  vehicle: {front_m: 4.05, rear_m: 1.13, width_m: 2.3, height_m: 1.8, wheelbase_m: 3.09}
  obstacle_range_m: 60
  max_speed_mps: 5
  topics:
    obstacles: points
    rules: physwam/rules
    permit: physwam/permit
    control_mode: physwam/control_mode
    arm: physwam/arm
    trajectory: physwam/trajectory
    path: physwam/path
