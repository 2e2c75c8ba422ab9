use anyhow::Result;
use serde_json::json;
use testbed::job::Jar;
use testbed::stack::Stack;

on!(terraform_flink_2, Terraform, Session::shared(Version::V2)?, [state_is_rescaled_and_changes_backend]);

fn state_is_rescaled_and_changes_backend(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("savepoint_format", "zip");
    stack.plan()?.failed_with(&["savepoint_format", "native"])?;
    stack.config.deployment.remove("savepoint_format");

    for (backend, parallelism) in [("hashmap", 2), ("hashmap", 1), ("rocksdb", 1), ("rocksdb", 3), ("rocksdb", 2)] {
        stack.config.deployment.set("flink_configuration", json!({ "state.backend.type": backend }));
        stack.config.deployment.set("parallelism", parallelism);
        assert_eq!(stack.deploy()?.parallelism, parallelism);
    }

    // The heap backend cannot read RocksDB's own files, which shows that the format is the one asked for.
    stack.config.deployment.set("flink_configuration", json!({ "state.backend.type": "hashmap" }));
    stack.config.deployment.set("savepoint_format", "native");
    stack.apply()?.failed_with(&["canonical"])?;
    assert_eq!(stack.live_jobs()?.len(), 1);

    stack.build(&Jar::new("2"))?;
    stack.config.deployment.set("savepoint_format", "Canonical");
    stack.converge_on("2")?;
    stack.finish().map(drop)
}
