list "flink_jar_application" "all" {
  provider = flink
}
