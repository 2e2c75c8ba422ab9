import {
  to = flink_jar_application_version.orders
  identity = {
    application_id         = "0d3f6c1e-7b52-4a09-9c41-5e8a2f6b7d10"
    application_version_id = "6a91c4d2-38ef-4b7a-8d05-c2e47f19b3a6"
  }
}
