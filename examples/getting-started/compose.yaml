# A Flink session cluster on this machine, at http://localhost:8081.
name: flink

x-flink: &flink
  image: flink:2.3.0-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 4
  # The JobManager and the TaskManager both read and write savepoints and checkpoints.
  volumes:
    - data:/data

services:
  # A new volume belongs to root, and Flink does not run as root.
  permissions:
    <<: *flink
    user: root
    entrypoint: [chown, "flink:flink", /data]

  jobmanager:
    <<: *flink
    command: jobmanager
    # Whoever reaches this port can run code in the cluster.
    ports:
      - 127.0.0.1:8081:8081
    depends_on:
      permissions: { condition: service_completed_successfully }

  taskmanager:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]

volumes:
  data:
