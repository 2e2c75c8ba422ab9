//! Loopback ports for programs that must be told which to listen on.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Result, bail};

use crate::cache;

/// Below the range from which Linux and macOS number outgoing connections.
const PORTS: std::ops::Range<u16> = 21000..30000;

/// A port that nothing listens on, and that no other caller is given for as long as this process lives.
pub fn reserve() -> Result<u16> {
    let claims = cache::root()?.join("ports");
    fs::create_dir_all(&claims)?;
    for port in PORTS {
        let claim = File::create(claims.join(port.to_string()))?;
        if claim.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            std::mem::forget(claim);
            return Ok(port);
        }
    }
    bail!("no loopback port in {PORTS:?} is free")
}
