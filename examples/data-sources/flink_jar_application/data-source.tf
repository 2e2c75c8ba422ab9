data "flink_jar_application" "orders" {
  name = "orders"
}

output "newest_savepoint" {
  value = try(data.flink_jar_application.orders.savepoints[0].path, null)
}
