//! Pulumi's CLI, YAML host and Terraform bridge, built once from the Go modules that `pulumi/go.mod` pins.

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::Process;
use crate::{cache, tools};

/// Go names a program after its package's directory.
pub const BRIDGE: &str = "dynamic";

/// The bridge needs a newer Go than the pinned package has.
const TOOLCHAIN: &str = "go1.26.10";

/// The version of `pulumi/pkg` in `go.mod`.
const VERSION: &str = "3.280.0";

const MODULE: [(&str, &str); 3] = [
    ("go.mod", include_str!("../../pulumi/go.mod")),
    ("go.sum", include_str!("../../pulumi/go.sum")),
    ("typescript-sdk.go", include_str!("../../pulumi/typescript-sdk.go")),
];

/// Holds the three programs, and `typescript-sdk`.
pub fn directory() -> Result<PathBuf> {
    Ok(cache::built_from("pulumi", &MODULE, build)?.join("bin"))
}

fn build(directory: &Path) -> Result<()> {
    let mut go = tools::go_build(directory, TOOLCHAIN)?;
    writeln!(stderr(), "Building Pulumi {VERSION} into {} (once; it takes minutes)", directory.display())?;
    // Two thousand packages: optimise only the standard library, and let the compiler collect less garbage.
    go.args(["-gcflags=all=-N -l -dwarf=false", "-gcflags=std=-dwarf=false"]).env("GOGC", "400");
    go.arg(format!("-ldflags=-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{VERSION}"));
    Process::spawn(go.args(["-trimpath", "-o", "bin/", "tool", "."]))?.succeed()
}
