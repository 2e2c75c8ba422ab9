resource "flink_jar_application" "orders" {
  name = "orders"
}

# A rebuilt jar with new content is a new version.
resource "flink_jar_application_version" "orders" {
  application_id = flink_jar_application.orders.application_id
  source         = "target/orders.jar"
}
