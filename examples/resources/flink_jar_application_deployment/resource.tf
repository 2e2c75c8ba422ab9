resource "flink_jar_application" "orders" {
  name = "orders"
}

resource "flink_jar_application_version" "orders" {
  application_id = flink_jar_application.orders.application_id
  source         = "target/orders.jar"
}

# Replacing this stops the job with a savepoint and starts the new one from it.
resource "flink_jar_application_deployment" "orders" {
  application_id      = flink_jar_application.orders.application_id
  version_id          = flink_jar_application_version.orders.application_version_id
  parallelism         = 2
  program_args        = ["--topic", "orders"]
  savepoint_directory = "file:///var/flink/savepoints"

  flink_configuration = {
    "execution.checkpointing.interval" = "30s"
  }

  timeouts {
    create = "30m"
  }
}
