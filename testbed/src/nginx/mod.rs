//! A real nginx on loopback, as a reverse proxy, a forward proxy or a web server, and a private CA for it.

mod authority;

use std::fs;
use std::io::Read;
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
pub use authority::{Authority, Certificate};

use crate::process::{Process, Scratch};
use crate::tools::Package;
use crate::{ports, wait};

/// It brings `openssl` along.
const NGINX: Package = Package::new("nginx", "1.31.1");

pub struct Nginx {
    url: String,
    port: u16,
    _process: Process,
    scratch: Scratch,
}

impl Nginx {
    /// `directives` are the body of a `server` block. Without any, it serves the files in [`Self::root`].
    pub fn http(directives: &str) -> Result<Self> {
        Self::start("http", "", directives)
    }

    /// The same over TLS, with a certificate for `localhost` and `127.0.0.1`. To demand a client certificate from the
    /// same authority, add `ssl_verify_client on;`.
    pub fn https(authority: &Authority, directives: &str) -> Result<Self> {
        Self::https_as(authority.server()?, authority, directives)
    }

    /// With the authority's own certificate, as `openssl req -x509` makes one. It is for `localhost` alone.
    pub fn self_signed(authority: &Authority, directives: &str) -> Result<Self> {
        Self::https_as(authority.own(), authority, directives)
    }

    fn https_as(
        Certificate { certificate, key }: Certificate,
        authority: &Authority,
        directives: &str,
    ) -> Result<Self> {
        let [certificate, key, authority] = [certificate, key, authority.path()].map(|path| path.display().to_string());
        let tls =
            format!("ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_client_certificate {authority};");
        Self::start("https", "ssl", &format!("{tls}\n{directives}"))
    }

    fn start(scheme: &str, listen_flags: &str, directives: &str) -> Result<Self> {
        let (scratch, port) = (Scratch::new("nginx")?, ports::reserve()?);
        let temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path {it};"));
        // `user` counts only under root, where the default names a group that Debian lacks.
        let configuration = format!(
            "user root root; daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
               {}
               log_format requests '$request_method $request_uri $status';
               access_log requests.log requests;
               client_max_body_size 0;
               proxy_read_timeout 1h;
               server {{ listen 127.0.0.1:{port} {listen_flags}; root root; {directives} }}
             }}",
            temporary.join(" ")
        );
        fs::create_dir(scratch.path().join("root"))?;
        fs::write(scratch.path().join("nginx.conf"), configuration)?;

        let (mut nginx, log) = (Command::new(NGINX.prefix()?.join("sbin/nginx")), scratch.path().join("log"));
        nginx.env_clear().args(["-c", "nginx.conf", "-e", "stderr", "-p"]).arg(scratch.path());
        let mut process = Process::spawn_logged(&mut nginx, &log)?;
        wait::until("nginx to listen", || {
            process.check_running()?;
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        })?;
        Ok(Self { url: format!("{scheme}://127.0.0.1:{port}"), port, _process: process, scratch })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The directory that it serves. Directives name a file there as `root/<name>`.
    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("root")
    }

    /// The requests answered since the last call, each as `GET /path?query 200`.
    pub fn take_requests(&self) -> Result<Vec<String>> {
        // nginx logs a request after answering it, and has one thread. So it has, once it has hung up on a later client.
        let mut later = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        later.shutdown(Shutdown::Write)?;
        later.read_to_end(&mut Vec::new())?;
        let log = self.scratch.path().join("requests.log");
        let requests = fs::read_to_string(&log)?.lines().map(str::to_owned).collect();
        fs::write(log, "")?;
        Ok(requests)
    }
}
