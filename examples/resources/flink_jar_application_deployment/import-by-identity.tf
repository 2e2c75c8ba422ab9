import {
  to = flink_jar_application_deployment.orders
  identity = {
    application_id = "0d3f6c1e-7b52-4a09-9c41-5e8a2f6b7d10"
    deployment_id  = "b7e20f58-94c3-4d61-a2f8-13d9c6e05a74"
  }
}
