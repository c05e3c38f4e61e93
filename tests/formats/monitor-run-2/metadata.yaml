rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 10000000000
  duration:
    nanoseconds: 1500000000
  message_count: 80
  topics_with_message_count:
  - topic_metadata:
      name: /odom
      type: nav_msgs/msg/Odometry
      serialization_format: cdr
      offered_qos_profiles: ""
    message_count: 16
  - topic_metadata:
      name: /points
      type: sensor_msgs/msg/PointCloud2
      serialization_format: cdr
      offered_qos_profiles: ""
    message_count: 16
  - topic_metadata:
      name: /proposal
      type: std_msgs/msg/UInt8MultiArray
      serialization_format: cdr
      offered_qos_profiles: ""
    message_count: 16
  - topic_metadata:
      name: /status
      type: std_msgs/msg/UInt8MultiArray
      serialization_format: cdr
      offered_qos_profiles: ""
    message_count: 16
  - topic_metadata:
      name: /state
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ""
    message_count: 16
  compression_format: ""
  compression_mode: ""
  relative_file_paths:
  - monitor_000_0.mcap
  files:
  - path: monitor_000_0.mcap
    starting_time:
      nanoseconds_since_epoch: 10000000000
    duration:
      nanoseconds: 1500000000
    message_count: 80
