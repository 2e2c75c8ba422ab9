import {
  to = flink_jar_application_savepoint.before_migration
  identity = {
    application_id = "0d3f6c1e-7b52-4a09-9c41-5e8a2f6b7d10"
    savepoint_id   = "e4c8a1b9-52d7-4f30-b6e1-7a09d3c5f284"
  }
}
