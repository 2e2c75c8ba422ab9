//! Copies the running binary to where Terraform and OpenTofu find it without a registry.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The provider's `source` address once installed.
pub const ADDRESS: &str = "terraform.local/local/flink";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("cannot tell where your home directory is. Name a plugin directory with --dir")]
    NoHome,
    #[error("cannot read the running program: {0}")]
    OwnBinary(io::Error),
    #[error("cannot write {}: {cause}. Name a directory that you can write to with --dir", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

/// A finished installation. Displays as the text that tells the user what to do next.
#[derive(Debug)]
pub struct Installed {
    pub binary: PathBuf,
    /// The plugin directory, when the user chose it.
    chosen_directory: Option<PathBuf>,
}

/// Installs the running program under `directory`, by default the user's plugin directory.
pub fn install(directory: Option<PathBuf>) -> Result<Installed, InstallError> {
    let program = std::env::current_exe().and_then(File::open).map_err(InstallError::OwnBinary)?;
    install_program(program, directory)
}

fn install_program(program: impl io::Read, directory: Option<PathBuf>) -> Result<Installed, InstallError> {
    let chosen_directory = directory
        .map(|path| std::path::absolute(&path).map_err(|cause| InstallError::Write { path, cause }))
        .transpose()?;
    let root = chosen_directory.clone().or_else(user_plugin_directory).ok_or(InstallError::NoHome)?;
    let release = ADDRESS.split('/').fold(root, |path, part| path.join(part)).join(VERSION);
    let package = release.join(go_platform(OS, ARCH));
    let binary = package.join(format!("{}{EXE_SUFFIX}", env!("CARGO_PKG_NAME")));
    // The lock file's checksum covers all of `package`, so scratch files stay out of it.
    match fs::create_dir_all(&package).and_then(|()| replace(&binary, program, &release)) {
        Ok(()) => Ok(Installed { binary, chosen_directory }),
        Err(cause) => Err(InstallError::Write { path: binary, cause }),
    }
}

fn user_plugin_directory() -> Option<PathBuf> {
    let settings = if cfg!(windows) {
        PathBuf::from(std::env::var_os("APPDATA")?).join("terraform.d")
    } else {
        std::env::home_dir()?.join(".terraform.d")
    };
    Some(settings.join("plugins"))
}

/// Go's name for the platform that Rust calls `os` and `arch`.
fn go_platform(os: &str, arch: &str) -> String {
    let os = if os == "macos" { "darwin" } else { os };
    let arch = match arch {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        same => same,
    };
    format!("{os}_{arch}")
}

/// Renames a complete copy into place, so that an apply that is running the old binary is not disturbed.
fn replace(binary: &Path, mut program: impl io::Read, scratch: &Path) -> io::Result<()> {
    let mut copy = NamedTempFile::new_in(scratch)?;
    io::copy(&mut program, copy.as_file_mut())?;
    #[cfg(unix)]
    copy.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    copy.as_file().sync_all()?;
    // Closed first: a file that is open for writing cannot be run.
    let copy = copy.into_temp_path();
    if cfg!(windows) && binary.exists() {
        // Windows lets a running program be renamed but not replaced. Dropping `old` deletes it unless it runs.
        let old = NamedTempFile::new_in(scratch)?.into_temp_path();
        fs::rename(binary, &old)?;
        return copy.persist(binary).map_err(|failure| fs::rename(&old, binary).err().unwrap_or(failure.error));
    }
    Ok(copy.persist(binary)?)
}

impl std::fmt::Display for Installed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let binary = self.binary.display();
        let flag = match &self.chosen_directory {
            Some(directory) => format!(" -plugin-dir=\"{}\"", directory.display()),
            None => String::new(),
        };
        write!(
            f,
            r#"Installed {binary}

Add this to your configuration:

  terraform {{
    required_providers {{
      flink = {{
        source  = "{ADDRESS}"
        version = "{VERSION}"
      }}
    }}
  }}

Then run this, or the same with `tofu`:

  terraform init{flag}

A configuration that has used another build of {VERSION} will report a checksum mismatch. Remove this
provider's block from its .terraform.lock.hcl and run init again."#
        )
    }
}
