terraform {
  required_providers {
    flink = { source = "terraform.local/local/flink" }
  }
}

# A session cluster. Jars and records go into .flink, beside this file.
provider "flink" {
  session = { endpoint = "http://localhost:8081" }
}

# A cluster behind a proxy, with a store that a team shares. The token comes from FLINK_TOKEN.
provider "flink" {
  alias   = "production"
  session = { endpoint = "https://flink.example.com" }
  store   = "s3://example-deployments/flink"
}
