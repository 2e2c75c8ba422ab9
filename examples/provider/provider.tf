terraform {
  required_providers {
    flink = { source = "terraform.local/local/flink" }
  }
}

# Each block has one back end. This is a session cluster. Jars and records go into .flink, beside this file.
provider "flink" {
  session = { endpoint = "http://localhost:8081" }
}

# A cluster behind a proxy, with a store that a team shares. The token comes from FLINK_TOKEN.
provider "flink" {
  alias   = "production"
  session = { endpoint = "https://flink.example.com" }
  store   = "s3://example-deployments/flink"
}

# Aiven for Apache Flink. The token comes from AIVEN_TOKEN.
provider "flink" {
  alias = "aiven"
  aiven = {}
}

# The Flink Kubernetes Operator.
provider "flink" {
  alias      = "kubernetes"
  kubernetes = { config_path = "~/.kube/config" }
  store      = "s3://example-deployments/flink-kubernetes"
}
