# Runs ../counter-job on a Flink cluster on this machine. `cargo xtask demo --keep` sets all of it up.

terraform {
  required_providers {
    flink = { source = "terraform.local/local/flink" }
  }
}

variable "endpoint" {
  description = "The Flink cluster's REST address."
  type        = string
  default     = "http://localhost:8081"
}

provider "flink" {
  session = { endpoint = var.endpoint }
}

resource "flink_jar_application" "counter" {
  name = "counter"
}

# New bytes in this file make a new version, and the job is upgraded with its state.
resource "flink_jar_application_version" "counter" {
  application_id = flink_jar_application.counter.application_id
  source         = "counter.jar"
}

resource "flink_jar_application_deployment" "counter" {
  application_id      = flink_jar_application.counter.application_id
  version_id          = flink_jar_application_version.counter.application_version_id
  program_args        = ["--output", abspath("counts.log"), "--rate", "100"]
  savepoint_directory = "file://${abspath("savepoints")}"
}

output "web_url" {
  value = flink_jar_application_deployment.counter.web_url
}
