//! Certificates as `openssl` makes them, since those are the ones that users have.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::NGINX;
use crate::process::{Scratch, output_of};

/// A private certificate authority.
pub struct Authority(Scratch);

/// Two PEM files.
pub struct Certificate {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let authority = Self(Scratch::new("ca")?);
        certify(authority.0.path(), "authority", &["-addext", "subjectAltName=DNS:localhost"])?;
        Ok(authority)
    }

    /// Its own certificate, as a PEM file.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("authority.pem")
    }

    pub fn client(&self) -> Result<Certificate> {
        self.issue("client", "clientAuth")
    }

    pub(super) fn server(&self) -> Result<Certificate> {
        self.issue("server", "serverAuth")
    }

    pub(super) fn own(&self) -> Certificate {
        Certificate { certificate: self.path(), key: self.path().with_extension("key") }
    }

    fn issue(&self, name: &str, usage: &str) -> Result<Certificate> {
        let usage = format!("extendedKeyUsage={usage}");
        let extensions = ["basicConstraints=CA:FALSE", "subjectAltName=DNS:localhost,IP:127.0.0.1", &usage];
        let mut options = vec!["-CA", "authority.pem", "-CAkey", "authority.key"];
        options.extend(extensions.iter().flat_map(|extension| ["-addext", extension]));
        certify(self.0.path(), name, &options)
    }
}

fn certify(directory: &Path, name: &str, options: &[&str]) -> Result<Certificate> {
    let (certificate, key) = (directory.join(format!("{name}.pem")), directory.join(format!("{name}.key")));
    let mut openssl = Command::new(NGINX.program("openssl")?);
    openssl.current_dir(directory).args(["req", "-x509", "-noenc", "-days", "2", "-subj", &format!("/CN={name}")]);
    openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]).args(options);
    output_of(openssl.arg("-out").arg(&certificate).arg("-keyout").arg(&key))?;
    Ok(Certificate { certificate, key })
}
