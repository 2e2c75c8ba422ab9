import {
  to = flink_jar_application.orders
  identity = {
    application_id = "0d3f6c1e-7b52-4a09-9c41-5e8a2f6b7d10"
  }
}
