# Each application's current deployment, with its attributes.
list "flink_jar_application_deployment" "all" {
  provider         = flink
  include_resource = true
}
