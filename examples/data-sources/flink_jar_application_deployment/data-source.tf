data "flink_jar_application" "orders" {
  name = "orders"
}

data "flink_jar_application_deployment" "orders" {
  application_id = data.flink_jar_application.orders.application_id
}

# Every plan warns while the job is not running.
check "orders_runs" {
  assert {
    condition     = data.flink_jar_application_deployment.orders.status == "RUNNING"
    error_message = "The orders job is ${data.flink_jar_application_deployment.orders.status}."
  }
}
