//! Jars, buckets and the store's files, against a real S3 server and a real web server. No Flink is needed.

mod buckets;
