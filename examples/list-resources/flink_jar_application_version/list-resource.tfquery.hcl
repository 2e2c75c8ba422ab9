list "flink_jar_application_version" "orders" {
  provider = flink

  config {
    name = "orders"
  }
}
