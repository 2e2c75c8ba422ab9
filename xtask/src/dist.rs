//! `cargo xtask dist`: one platform's release files, named as the Terraform Registry expects.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use testbed::process::output_of;
use testbed::provider::PROGRAM as NAME;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// The Rust target to build for, such as x86_64-unknown-linux-musl. Default: this machine.
    #[arg(long)]
    target: Option<String>,
    /// The Cargo profile to build with.
    #[arg(long, default_value = "release")]
    profile: String,
    /// Where the release files go. Default: dist/ in the checkout.
    #[arg(long)]
    out: Option<PathBuf>,
}

/// An operating system and a processor, by Go's names.
#[derive(Debug, PartialEq)]
struct Platform {
    os: &'static str,
    arch: &'static str,
}

impl Platform {
    fn of(target: &str) -> Result<Self> {
        let arch = match target.split('-').next() {
            Some("x86_64") => "amd64",
            Some("aarch64") => "arm64",
            _ => bail!("--target {target} is for neither x86_64 nor aarch64"),
        };
        let os = ["linux", "darwin", "windows"].into_iter().find(|os| target.split('-').any(|part| part == *os));
        Ok(Self { os: os.with_context(|| format!("--target {target} is not for Linux, macOS or Windows"))?, arch })
    }
}

pub fn run(options: &Options) -> Result<()> {
    let platform = Platform::of(&options.target.clone().map_or_else(host_target, Ok)?)?;
    let program = build(options, &platform)?;

    let out = options.out.clone().unwrap_or_else(|| testbed::workspace().join("dist"));
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let archive = format!("{NAME}_{VERSION}_{}_{}.zip", platform.os, platform.arch);
    let manifest = format!("{NAME}_{VERSION}_manifest.json");
    let checksums = format!("{NAME}_{VERSION}_SHA256SUMS");

    pack(&program, &platform, &out.join(&archive))?;
    fs::copy(testbed::workspace().join("terraform-registry-manifest.json"), out.join(&manifest))?;
    fs::write(out.join(&checksums), checksum_line(&out, &archive)? + &checksum_line(&out, &manifest)?)?;
    for file in [archive, manifest, checksums] {
        println!("{}", out.join(file).display());
    }
    Ok(())
}

fn host_target() -> Result<String> {
    Ok(output_of(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned())
}

fn build(options: &Options, platform: &Platform) -> Result<PathBuf> {
    let mut cargo = cargo::command(&["rustc", "--locked", "--package", NAME, "--bin", NAME]);
    cargo.args(["--profile", &options.profile, "--message-format=json-render-diagnostics"]);
    if let Some(target) = &options.target {
        cargo.args(["--target", target]);
    }
    if platform.os == "linux" {
        // Only the final link needs this, so the dependencies are shared with an ordinary build.
        cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    }
    let messages = output_of(cargo.stderr(Stdio::inherit()))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("Cargo built no program")
}

/// The entries carry no time, so the same program always gives the same zip.
fn pack(program: &Path, platform: &Platform, archive: &Path) -> Result<()> {
    let suffix = if platform.os == "windows" { ".exe" } else { "" };
    let license = testbed::workspace().join("LICENSE");
    let entries = [(format!("{NAME}_v{VERSION}{suffix}"), program, 0o755), ("LICENSE".to_owned(), &license, 0o644)];
    let mut zip = ZipWriter::new(File::create(archive)?);
    for (name, source, mode) in entries {
        zip.start_file(name, SimpleFileOptions::DEFAULT.unix_permissions(mode))?;
        io::copy(&mut File::open(source)?, &mut zip)?;
    }
    zip.finish()?;
    Ok(())
}

fn checksum_line(directory: &Path, file: &str) -> Result<String> {
    Ok(format!("{}  {file}\n", hex::encode(Sha256::digest(fs::read(directory.join(file))?))))
}

#[test]
fn targets_get_the_registrys_platform_names() {
    for (target, os, arch) in [
        ("x86_64-unknown-linux-musl", "linux", "amd64"),
        ("aarch64-apple-darwin", "darwin", "arm64"),
        ("x86_64-pc-windows-gnu", "windows", "amd64"),
    ] {
        assert_eq!(Platform::of(target).unwrap(), Platform { os, arch });
    }
    for target in ["riscv64gc-unknown-linux-gnu", "x86_64-unknown-freebsd", ""] {
        assert!(Platform::of(target).is_err(), "{target}");
    }
}
