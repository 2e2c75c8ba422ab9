terraform {
  required_providers {
    flink = { source = "terraform.local/local/flink" }
  }
}

provider "flink" {
  session = { endpoint = "http://localhost:8081" }
}

resource "flink_jar_application" "counter" {
  name = "counter"
}

resource "flink_jar_application_version" "counter" {
  application_id = flink_jar_application.counter.application_id
  source         = "counter.jar"
}

# Both paths are on the cluster, not on the machine that runs Terraform.
resource "flink_jar_application_deployment" "counter" {
  application_id      = flink_jar_application.counter.application_id
  version_id          = flink_jar_application_version.counter.application_version_id
  program_args        = ["--output", "/data/counts.log"]
  savepoint_directory = "file:///data/savepoints"
}

output "web_url" {
  value = flink_jar_application_deployment.counter.web_url
}
