data "flink_jar_application" "orders" {
  name = "orders"
}

data "flink_jar_application_deployment" "orders" {
  application_id = data.flink_jar_application.orders.application_id
}

# A new savepoint is taken when a trigger changes, and after each upgrade, which changes deployment_id.
resource "flink_jar_application_savepoint" "before_migration" {
  application_id = data.flink_jar_application_deployment.orders.application_id
  deployment_id  = data.flink_jar_application_deployment.orders.deployment_id
  directory      = "s3://example-backups/orders"
  triggers       = { migration = "split-payments" }
}

output "savepoint" {
  value = flink_jar_application_savepoint.before_migration.path
}
