//! A cluster behind nginx.

use std::fs;

use anyhow::Result;
use serde_json::json;
use testbed::job::Jar;
use testbed::nginx::{Authority, Nginx};
use testbed::ports;
use testbed::stack::{DEPLOYMENT, Stack};
use testbed::terraform::Cli;

use super::flink_behind;

#[test]
fn a_job_is_upgraded_through_a_forward_proxy_and_a_gateway_that_checks_everything() -> Result<()> {
    let (mut stack, authority) = (Stack::on_session(Cli::Terraform)?, Authority::new()?);
    let checks = "if ($http_authorization != 'Bearer right') { return 401; } if ($http_x_team != a) { return 403; }";
    let gateway = Nginx::https(&authority, &format!("ssl_verify_client on; {}", flink_behind(checks)?))?;
    let forward = Nginx::http(&format!("tunnel_pass 127.0.0.1:{};", gateway.port()))?;
    // Nothing listens there, so only the forward proxy leads to the gateway.
    let endpoint = format!("https://127.0.0.1:{}/team-a/flink", ports::reserve()?);
    let client = authority.client()?;
    let session = json!({
        "endpoint": format!("{endpoint}/"),
        "headers": { "X-Team": "a" },
        "ca_certificate": fs::read_to_string(authority.path())?,
        "client_certificate": fs::read_to_string(client.certificate)?,
        "client_key": fs::read_to_string(client.key)?,
    });
    stack.workspace.env("HTTPS_PROXY", forward.url()).env("FLINK_TOKEN", "right");
    stack.config.provider.set("session", session.clone());
    stack.deploy()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "web_url")?.starts_with(&format!("{endpoint}/#")));

    for (change, phrases) in [
        (json!({ "token": "wrong" }), ["Access to Flink was denied", "HTTP 401"]),
        (json!({ "headers": null }), ["Access to Flink was denied", "HTTP 403"]),
        (json!({ "ca_certificate": null }), ["certificate", "session.ca_certificate"]),
        (json!({ "client_certificate": null, "client_key": null }), ["refused the request", "client certificate"]),
    ] {
        let mut changed = session.as_object().cloned().unwrap_or_default();
        changed.extend(change.as_object().cloned().unwrap_or_default());
        stack.config.provider.set("session", changed);
        stack.plan()?.failed_with(&phrases)?;
    }
    stack.config.provider.set("session", session);
    stack.workspace.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", ports::reserve()?));
    stack.plan()?.failed_with(&["the proxy in HTTPS_PROXY failed"])?;

    stack.workspace.env("HTTPS_PROXY", forward.url());
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

#[test]
fn a_gateway_with_a_password_a_login_page_and_a_size_limit_is_understood() -> Result<()> {
    let mut stack = Stack::on_session(Cli::OpenTofu)?;
    let flink = flink_behind("auth_basic Flink; auth_basic_user_file root/users; client_max_body_size 1m;")?;
    let gateway = Nginx::http(&format!(
        "{flink}
         location /form/ {{ return 200 '<!DOCTYPE html><title>Sign in</title>'; }}
         location /sso/ {{ return 302 /form/; }}"
    ))?;
    fs::write(gateway.root().join("users"), "zoë:{PLAIN}pass word\n")?;
    let session = |path: &str| json!({ "endpoint": format!("{}/{path}", gateway.url()), "username": "zoë" });
    stack.config.provider.set("session", session("team-a/flink"));
    // Plain HTTP to this machine must not go there.
    stack.workspace.env("HTTP_PROXY", format!("http://127.0.0.1:{}", ports::reserve()?));
    stack.workspace.env("FLINK_PASSWORD", "pass word");
    let job = stack.deploy()?.job;

    for (path, phrase) in [("form", "as a login page does"), ("sso", "as a login page does"), ("team-b", "path prefix")]
    {
        stack.config.provider.set("session", session(path));
        stack.plan()?.failed_with(&[phrase])?;
    }

    stack.config.provider.set("session", session("team-a/flink"));
    stack.build(&Jar::new("2").padded(30))?;
    stack.apply()?.failed_with(&["HTTP 413", "the proxy's limit"])?;
    assert_eq!(stack.running()?.job, job);

    stack.build(&Jar::new("3"))?;
    stack.deploy()?;
    stack.finish().map(drop)
}
