//! A real S3 server on loopback: SeaweedFS, with one key that may write and one that may only read.
//!
//! Files are put and fetched through its filer, which shares no code with the provider and needs no signature.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use ureq::Agent;

use crate::nginx::Nginx;
use crate::process::{Process, Scratch};
use crate::tools::Package;
use crate::{ports, wait, web};

const SEAWEEDFS: Package = Package::new("seaweedfs", "4.18");

pub const REGION: &str = "us-east-1";
pub const WRITER: Key = Key { id: "writer", secret: "marker-of-the-s3-writer" };
pub const READER: Key = Key { id: "reader", secret: "marker-of-the-s3-reader" };

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub id: &'static str,
    pub secret: &'static str,
}

impl Key {
    /// The provider's `store_options` for an S3 server, or for a proxy in front of one.
    pub fn options(self, endpoint: &str) -> Value {
        json!({
            "aws_endpoint": endpoint,
            "aws_region": REGION,
            "aws_access_key_id": self.id,
            "aws_secret_access_key": self.secret,
        })
    }

    fn identity(self, actions: &[&str]) -> Value {
        json!({ "name": self.id, "credentials": [{ "accessKey": self.id, "secretKey": self.secret }], "actions": actions })
    }
}

/// It understands path-style requests only.
pub struct S3 {
    endpoint: String,
    filer: String,
    agent: Agent,
    process: Process,
    _scratch: Scratch,
}

impl S3 {
    /// The one server that a process's tests share. Each makes its own [`Bucket`].
    pub fn shared() -> Result<&'static Self> {
        static SERVER: OnceLock<Result<S3>> = OnceLock::new();
        SERVER.get_or_init(Self::start).as_ref().map_err(|error| anyhow!("the S3 server did not start: {error:#}"))
    }

    pub fn start() -> Result<Self> {
        let scratch = Scratch::new("s3")?;
        let anyone = json!({ "name": "anonymous", "actions": ["Read:open-*", "List:open-*", "Write:open-*"] });
        let identities = [WRITER.identity(&["Read", "List", "Write"]), READER.identity(&["Read", "List"]), anyone];
        fs::write(scratch.path().join("s3.json"), json!({ "identities": identities }).to_string())?;

        let (s3, filer) = (ports::reserve()?, ports::reserve()?);
        let mut weed = Command::new(SEAWEEDFS.program("weed")?);
        weed.env_clear().current_dir(scratch.path()).args(["server", "-dir=.", "-ip=127.0.0.1"]);
        weed.args(["-master.telemetry=false", "-master.peers=none", "-volume.max=1000"]);
        weed.args(["-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0"]);
        weed.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
        weed.args([format!("-s3.port={s3}"), format!("-filer.port={filer}")]);
        for other in
            ["master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port.grpc", "s3.port.grpc"]
        {
            weed.arg(format!("-{other}={}", ports::reserve()?));
        }
        let mut server = Self {
            endpoint: format!("http://127.0.0.1:{s3}"),
            filer: format!("http://127.0.0.1:{filer}"),
            agent: web::client().build().into(),
            process: Process::spawn_logged(&mut weed, &scratch.path().join("log"))?,
            _scratch: scratch,
        };
        wait::until("the S3 server to store a file", || {
            server.process.check_running()?;
            Ok(server.agent.get(format!("{}/status", server.endpoint)).call().is_ok()
                && server.agent.put(format!("{}/ready", server.filer)).send("ready").is_ok())
        })?;
        Ok(server)
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Another endpoint for this server, at which requests can be counted, or altered by `directives`.
    pub fn behind_nginx(&self, directives: &str) -> Result<Nginx> {
        let Self { endpoint, .. } = self;
        // The signature covers the host.
        Nginx::http(&format!("location / {{ proxy_pass {endpoint}; proxy_set_header Host $http_host; {directives} }}"))
    }

    /// A new, empty bucket.
    pub fn bucket(&self) -> Result<Bucket<'_>> {
        self.bucket_named("bucket")
    }

    /// A new bucket, and an endpoint for it that ignores `If-None-Match`, as older S3 servers do.
    pub fn careless(&self) -> Result<(Bucket<'_>, Nginx)> {
        // That header is signed, so the signature has to go too, and the bucket must be open to anyone.
        let dropped = ["If-None-Match", "Authorization"].map(|header| format!("proxy_set_header {header} '';"));
        Ok((self.bucket_named("open")?, self.behind_nginx(&dropped.concat())?))
    }

    /// The content of the object at an `s3://` URL.
    pub fn fetch(&self, url: &str) -> Result<Vec<u8>> {
        let (name, key) = url.strip_prefix("s3://").and_then(|rest| rest.split_once('/')).context("not an S3 URL")?;
        Bucket { server: self, name: name.to_owned() }.get(key)
    }

    fn bucket_named(&self, prefix: &str) -> Result<Bucket<'_>> {
        let bucket = Bucket { server: self, name: format!("{prefix}-{:08x}", fastrand::u32(..)) };
        self.agent.post(bucket.at_filer("")).send_empty().context("cannot create a bucket")?;
        Ok(bucket)
    }
}

pub struct Bucket<'a> {
    server: &'a S3,
    name: String,
}

impl Bucket<'_> {
    /// `s3://<this bucket>/<key>`
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn put(&self, key: &str, content: &[u8]) -> Result<()> {
        self.server.agent.put(self.at_filer(key)).send(content).map(drop).with_context(|| self.url(key))
    }

    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        let response = self.server.agent.get(self.at_filer(key)).call().with_context(|| self.url(key))?;
        Ok(response.into_body().with_config().read_to_vec()?)
    }

    /// Copies a file, or a directory with all that is in it, as `aws s3 sync` does.
    pub fn upload(&self, local: &Path, key: &str) -> Result<()> {
        if !local.is_dir() {
            return self.put(key, &fs::read(local)?);
        }
        for entry in fs::read_dir(local)? {
            let entry = entry?;
            self.upload(&entry.path(), &format!("{key}/{}", entry.file_name().display()))?;
        }
        Ok(())
    }

    /// The key of every object, in order.
    pub fn keys(&self) -> Result<Vec<String>> {
        self.keys_under("")
    }

    fn keys_under(&self, folder: &str) -> Result<Vec<String>> {
        const GO_DIRECTORY_BIT: u64 = 1 << 31;
        let request = self.server.agent.get(self.at_filer(folder)).query("limit", "1000");
        let listing = request.header("Accept", "application/json").call()?.into_body().read_to_vec()?;
        let mut keys = Vec::new();
        for entry in serde_json::from_slice::<Value>(&listing)?["Entries"].as_array().into_iter().flatten() {
            let name = entry["FullPath"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            match entry["Mode"].as_u64().unwrap_or_default() & GO_DIRECTORY_BIT {
                0 => keys.push(format!("{folder}{name}")),
                _ => keys.extend(self.keys_under(&format!("{folder}{name}/"))?),
            }
        }
        Ok(keys)
    }

    fn at_filer(&self, key: &str) -> String {
        let escaped: String = form_urlencoded::byte_serialize(key.as_bytes()).collect();
        format!("{}/buckets/{}/{}", self.server.filer, self.name, escaped.replace('+', "%20").replace("%2F", "/"))
    }
}
