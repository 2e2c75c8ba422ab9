//! The binary as a newcomer meets it: run by hand, installed, and found by `init` without a registry.

use anyhow::Result;
use testbed::provider;
use testbed::stack::Stack;
use testbed::terraform::{Cli, Workspace};

/// Runs the provider's binary, and returns whether it succeeded and all that it printed.
fn by_hand(workspace: &Workspace, arguments: &[&str]) -> Result<(bool, String)> {
    let output = workspace.command(&provider::binary()?).args(arguments).output()?;
    Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

#[test]
fn run_by_hand_it_says_what_it_is_and_how_to_install_it() -> Result<()> {
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    let (_, introduction) = by_hand(&workspace, &[])?;
    for phrase in ["Terraform", "Flink", "install"] {
        assert!(introduction.contains(phrase), "no {phrase:?} in:\n{introduction}");
    }
    let version = format!("{} {}\n", provider::PROGRAM, env!("CARGO_PKG_VERSION"));
    assert_eq!(by_hand(&workspace, &["--version"])?, (true, version));
    Ok(())
}

#[test]
fn once_installed_a_plain_init_finds_it() -> Result<()> {
    for cli in [Cli::Terraform, Cli::OpenTofu] {
        let mut stack = Stack::on_session(cli)?;
        stack.workspace = Workspace::without_provider(cli)?;
        stack.build(&testbed::job::Jar::example("1"))?;

        let (installed, advice) = by_hand(&stack.workspace, &["install"])?;
        assert!(installed && advice.contains(provider::ADDRESS), "{advice}");
        stack.written()?.run(&["init"])?.succeeded()?;
        stack.deploy()?;
        stack.finish()?;
    }
    Ok(())
}

#[test]
fn the_quickstart_is_valid_with_a_chosen_plugin_directory() -> Result<()> {
    for cli in [Cli::Terraform, Cli::OpenTofu] {
        let workspace = Workspace::without_provider(cli)?;
        workspace.write("main.tf", include_str!("../../../examples/quickstart/main.tf"))?;

        let (installed, advice) = by_hand(&workspace, &["install", "--dir", "my plugins"])?;
        assert!(installed && advice.contains("-plugin-dir"), "{advice}");
        for command in [&["init", "-plugin-dir=my plugins"][..], &["validate"], &["fmt", "-check"]] {
            workspace.run(command)?.succeeded()?;
        }
    }
    Ok(())
}
