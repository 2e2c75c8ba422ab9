//! Serves the plugin when Terraform, OpenTofu or Pulumi launches it. Run by hand, it can install itself.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use flink_provider::install::install;
use flink_provider::provider::Flink;

/// A provider for Terraform, OpenTofu and Pulumi that runs Apache Flink jar jobs and keeps their state.
///
/// Those tools launch it themselves. To let them find it as terraform.local/local/flink, run:
///
///   terraform-provider-flink install
#[derive(Parser)]
#[command(version, verbatim_doc_comment)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Copy this program to where `terraform init` and `tofu init` find it
    Install {
        /// A plugin directory to use instead of your own
        #[arg(long)]
        dir: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    match Arguments::parse().command {
        Some(Command::Install { dir }) => println!("{}", install(dir)?),
        None if tfplug::launched_as_plugin() => tfplug::serve(Flink)?,
        None => <Arguments as clap::CommandFactory>::command().print_long_help()?,
    }
    Ok(())
}
