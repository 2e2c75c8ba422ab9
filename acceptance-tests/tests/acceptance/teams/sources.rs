//! Jars on web servers and in buckets.

use anyhow::Result;
use serde_json::json;
use testbed::flink::Version;
use testbed::job::{Jar, Quirk};
use testbed::nginx::{Authority, Nginx};
use testbed::s3::{READER, S3};
use testbed::stack::{DEPLOYMENT, Stack, VERSION};
use testbed::terraform::{Cli, literal};

fn downloads(server: &Nginx) -> Result<usize> {
    Ok(server.take_requests()?.iter().filter(|request| request.starts_with("GET")).count())
}

#[test]
fn remote_jars_are_downloaded_only_when_they_change() -> Result<()> {
    let (mut stack, authority, bucket) =
        (Stack::on_session(Cli::Terraform)?, Authority::new()?, S3::shared()?.bucket()?);
    let repository = Nginx::https(&authority, "if ($http_private_token != right) { return 401; }")?;
    let s3 = S3::shared()?.behind_nginx("")?;
    let jar = |build| Jar::new(build).with(Quirk::NeedsLibraries);
    let publish = |build| jar(build).write(Version::V2, &repository.root().join("job.jar"));
    publish("1")?;
    let libraries = jar("1").libraries(Version::V2)?;
    bucket.upload(&libraries[0], "library.jar")?;
    stack.config.provider.set("store_options", READER.options(s3.url()));
    stack.config.version.set("source", format!("{}/job.jar", repository.url()));
    stack.config.version.set("libraries", json!([bucket.url("library.jar"), libraries[1]]));

    stack.plan()?.failed_with(&["certificate", "SSL_CERT_FILE"])?;
    stack.workspace.env("SSL_CERT_FILE", authority.path());
    stack.plan()?.failed_with(&["401", "source_headers"])?;
    stack.config.provider.set("source_headers", json!({ repository.url(): { "Private-Token": "right" } }));
    downloads(&repository).and(downloads(&s3))?;

    // An apply is two runs of the provider: one that plans, and one that applies.
    stack.deploy()?;
    assert_eq!([downloads(&repository)?, downloads(&s3)?], [2, 2]);
    stack.workspace.check_plan_is_empty()?;
    assert_eq!([downloads(&repository)?, downloads(&s3)?], [0, 0]);

    publish("22")?;
    stack.converge_on("22")?;
    assert_eq!([downloads(&repository)?, downloads(&s3)?], [2, 1]);

    let checksum = stack.workspace.attribute(VERSION, "source_checksum")?;
    stack.config.version.set("source_checksum", checksum);
    publish("333")?;
    stack.written()?.check_plan_is_empty()?;
    assert_eq!(downloads(&repository)?, 0);

    let job = stack.job_id()?;
    stack.config.version.set("source_checksum", "0".repeat(64));
    stack.apply()?.failed_with(&["job.jar has the SHA-256", "source_checksum"])?;
    assert_eq!(stack.live_jobs()?, [job]);
    stack.config.version.remove("source_checksum");
    stack.converge_on("333")?;
    stack.finish().map(drop)
}

#[test]
fn a_rebuilt_jar_is_planned_while_the_providers_settings_are_unknown() -> Result<()> {
    let mut stack = Stack::on_session(Cli::OpenTofu)?;
    let region = |name: &str| format!("resource \"terraform_data\" \"region\" {{ input = {} }}", literal(name));
    stack.config.provider.set_expression("store_options", "{ aws_region = terraform_data.region.output }");
    stack.config.extra = region("north");
    stack.config.omitted = vec![DEPLOYMENT];
    stack.apply()?.succeeded()?;

    stack.config.extra = region("south");
    stack.build(&Jar::new("2"))?;
    assert_eq!(stack.apply()?.succeeded()?.action(VERSION), "replace");
    stack.workspace.check_plan_is_empty().map(drop)
}
