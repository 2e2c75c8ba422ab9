resource "flink_jar_application" "orders" {
  name = "orders"
}

output "savepoints" {
  value = flink_jar_application.orders.savepoints[*].path
}
