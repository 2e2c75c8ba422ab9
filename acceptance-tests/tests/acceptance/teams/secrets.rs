//! Every secret here holds the word "marker", and nothing that is logged or shown may.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::flink::Version;
use testbed::job::{Jar, Quirk};
use testbed::nginx::{Authority, Nginx};
use testbed::s3::{S3, WRITER};
use testbed::stack::{DEPLOYMENT, Stack};
use testbed::terraform::{Cli, Outcome, Workspace};

use super::flink_behind;

const OLD: [&str; 3] = ["--password", "old-marker \"é\"", "--url=jdbc:postgresql://db/?password=marker-in-url"];
const NEW: [&str; 3] = ["--password", "new-marker\nsecond-marker", "marker"];

/// Terraform quotes the lines that a diagnostic is about, so secrets have to come from variables.
const VARIABLES: &str = r#"
variable "secret" {
  type      = any
  sensitive = true
}
data "flink_jar_application_deployment" "job" {
  application_id = flink_jar_application_deployment.job.application_id
  deployment_id  = flink_jar_application_deployment.job.deployment_id
}
"#;

fn check_silent(workspace: &Workspace, outcome: Outcome, forbidden: &[&str]) -> Result<Outcome> {
    let path = workspace.path().join("trace.log");
    let log = fs::read_to_string(&path)?;
    fs::remove_file(path)?;
    ensure!(log.contains("flink_provider::"), "the provider logged nothing");
    for line in log.lines().chain(outcome.0.raw.lines()) {
        ensure!(!forbidden.iter().any(|secret| line.contains(secret)), "a secret is in: {line}");
    }
    Ok(outcome)
}

#[test]
fn no_secret_is_logged_or_shown_even_when_a_server_echoes_it() -> Result<()> {
    let (mut stack, authority, bucket) =
        (Stack::on_session(Cli::Terraform)?, Authority::new()?, S3::shared()?.bucket()?);
    let echo = r#"location /echo/ { return 503 '{"errors": ["echo $http_authorization $http_x_key"]}'; }"#;
    let gateway = Nginx::https(&authority, &format!("ssl_verify_client on; {echo} {}", flink_behind("")?))?;
    let publish = |jar: Jar| jar.write(Version::V2, &gateway.root().join("job.jar"));
    let repository = Nginx::http(&format!("location / {{ alias {}/; }}", gateway.root().display()))?;
    let client = authority.client()?;
    let key = fs::read_to_string(client.key)?;
    let mut secret = json!({
        "session": {
            "endpoint": format!("{}/team-a/flink", gateway.url()),
            "token": "marker-token",
            "headers": { "X-Key": "marker-header" },
            "ca_certificate": fs::read_to_string(authority.path())?,
            "client_certificate": fs::read_to_string(client.certificate)?,
            "client_key": key,
        },
        "store_options": WRITER.options(S3::shared()?.endpoint()),
        "source_headers": { repository.url(): { "Authorization": "Bearer marker-repository" } },
        "source": format!("{}/job.jar?signature=marker-signature", repository.url()),
        "secret_args": OLD,
    });
    for name in ["session", "store_options", "source_headers"] {
        stack.config.provider.set_expression(name, &format!("var.secret.{name}"));
    }
    stack.config.provider.set("store", bucket.url(""));
    stack.config.version.set_expression("source", "var.secret.source");
    stack.config.deployment.set_expression("secret_args", "var.secret.secret_args");
    stack.config.extra = VARIABLES.to_owned();
    stack.workspace.env("TF_LOG", "TRACE").env("TF_LOG_PATH", "trace.log");
    // The third is how basic authentication encodes "ab:marker".
    let forbidden = ["marker", key.lines().nth(1).unwrap_or_default(), "YWI6bWFya2Vy"];
    let apply = |secret: &serde_json::Value| {
        stack.workspace.write("secret.auto.tfvars.json", json!({ "secret": secret }).to_string())?;
        check_silent(&stack.workspace, stack.apply()?, &forbidden)
    };
    let stored = |word: &str| {
        let holds =
            |key: &String| bucket.get(key).is_ok_and(|content| String::from_utf8_lossy(&content).contains(word));
        anyhow::Ok(bucket.keys()?.into_iter().filter(holds).count())
    };

    publish(Jar::new("1"))?;
    apply(&secret)?.succeeded()?;
    assert_eq!(stack.running()?.arguments[2..], OLD);

    secret["secret_args"] = json!(NEW);
    publish(Jar::new("2").with(Quirk::ThrowsInMain))?;
    apply(&secret)?.failed_with(&["main() failed on purpose with --output", "(sensitive)"])?;

    // Terraform no longer has the old arguments, so the rollback takes them from the store.
    publish(Jar::new("3").with(Quirk::RenamesOperator))?;
    apply(&secret)?.failed_with(&["Cannot map checkpoint/savepoint state"])?;
    assert_eq!(stack.running()?.arguments[2..], OLD);

    publish(Jar::new("4"))?;
    apply(&secret)?.succeeded()?;
    assert_eq!(stack.running()?.arguments[2..], NEW);
    assert_eq!((stored("old-marker")?, stored("marker")?), (0, 1));
    assert!(!stack.workspace.resource(&format!("data.{DEPLOYMENT}"))?.to_string().contains("marker"));

    let mut echoed = secret.clone();
    echoed["session"]["endpoint"] = json!(format!("{}/echo", gateway.url()));
    apply(&echoed)?.failed_with(&["echo Bearer (sensitive) (sensitive)"])?;
    for (name, value) in [("token", ""), ("username", "ab"), ("password", "marker-password")] {
        echoed["session"][name] = json!(value);
    }
    apply(&echoed)?.failed_with(&["echo Basic (sensitive) (sensitive)"])?;

    stack.workspace.write("secret.auto.tfvars.json", json!({ "secret": secret }).to_string())?;
    check_silent(&stack.workspace, stack.destroy()?, &forbidden)?.succeeded()?;
    assert_eq!(stored("marker")?, 0);
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn ordinary_arguments_are_not_logged_and_a_short_secret_spoils_no_path() -> Result<()> {
    let mut stack = Stack::on_session(Cli::OpenTofu)?;
    stack.set_arguments(&["--topic", "plain-argument"]);
    stack.config.deployment.set("flink_configuration", json!({ "my.option": "plain-option" }));
    stack.config.deployment.set("secret_args", ["--user", "savepoints"]);
    stack.workspace.env("TF_LOG", "TRACE").env("TF_LOG_PATH", "trace.log");
    check_silent(&stack.workspace, stack.apply()?, &["plain-argument", "plain-option"])?.succeeded()?;
    stack.running()?;
    stack.finish()?.warned_of(&[&format!("{}/savepoints/", stack.files().display())]).map(drop)
}
