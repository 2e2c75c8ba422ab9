use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::crds;
use super::node::Node;
use crate::process::{Process, Scratch};
use crate::tools::Package;
use crate::{ports, wait};

const ETCD: Package = Package::new("etcd", "3.4.16");
const KUBERNETES: Package = Package::new("kubernetes-server", "1.34.3");

/// Has no controllers unless they are asked for. Its methods act as an administrator.
pub struct ApiServer {
    pub(super) node: Arc<Node>,
    url: String,
    client: Client,
    runtime: Runtime,
    _processes: [Process; 2],
    controllers: OnceLock<Result<Process>>,
    scratch: Scratch,
}

impl ApiServer {
    /// The provider's user, who may do nothing until a RoleBinding says so.
    pub const USER: &str = "terraform";
    pub const TOKEN: &str = "marker-of-the-kubernetes-user";

    /// The one server that a process's tests share, with the operator's CRDs.
    pub fn shared() -> Result<&'static Self> {
        static SERVER: OnceLock<Result<ApiServer>> = OnceLock::new();
        let started = SERVER.get_or_init(|| Self::start().and_then(|server| server.install_crds().map(|()| server)));
        started.as_ref().map_err(|error| anyhow!("the API server did not start: {error:#}"))
    }

    /// A server without the operator's CRDs.
    pub fn start() -> Result<Self> {
        let scratch = Scratch::new("kubernetes")?;
        let directory = scratch.path();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(directory.join("server.crt"), identity.cert.pem())?;
        fs::write(directory.join("server.key"), identity.signing_key.serialize_pem())?;
        let (key, mut user) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::default());
        user.distinguished_name.push(rcgen::DnType::CommonName, Self::USER);
        fs::write(directory.join("client.crt"), user.self_signed(&key)?.pem())?;
        fs::write(directory.join("client.key"), key.serialize_pem())?;
        let users = format!("administrator,administrator,1,system:masters\n{},{},2\n", Self::TOKEN, Self::USER);
        fs::write(directory.join("users.csv"), users)?;

        let (port, store, peers) = (ports::reserve()?, ports::reserve()?, ports::reserve()?);
        let (store, peers) = (format!("http://127.0.0.1:{store}"), format!("http://127.0.0.1:{peers}"));
        let mut etcd = Command::new(ETCD.program("etcd")?);
        etcd.args(["--data-dir=etcd", "--unsafe-no-fsync", &format!("--initial-cluster=default={peers}")]);
        etcd.args(["listen-client", "advertise-client"].map(|flag| format!("--{flag}-urls={store}")));
        etcd.args(["listen-peer", "initial-advertise-peer"].map(|flag| format!("--{flag}-urls={peers}")));
        let mut server = Command::new(KUBERNETES.program("kube-apiserver")?);
        server.args([format!("--etcd-servers={store}"), format!("--secure-port={port}")]);
        server.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        server.args(["--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--token-auth-file=users.csv"]);
        server.args(["--service-account-key-file=server.crt", "--service-account-signing-key-file=server.key"]);
        server.args(["--service-account-issuer=testbed", "--authorization-mode=RBAC", "--client-ca-file=client.crt"]);
        server.arg("--disable-admission-plugins=ServiceAccount,Priority");
        // With this etcd it would fail each watch that names no version, as Flink's do.
        server.arg("--feature-gates=WatchList=false");
        let log = directory.join("log");
        let spawn = |command: &mut Command| Process::spawn_logged(command.env_clear().current_dir(directory), &log);
        let mut processes = [spawn(&mut etcd)?, spawn(&mut server)?];

        let url = format!("https://127.0.0.1:{port}");
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(write_kubeconfig(directory, &url, "administrator")?)?;
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        wait::until("the API server to be ready", || {
            for process in &mut processes {
                ensure!(process.is_running()?, "it ended:\n{}", fs::read_to_string(&log)?);
            }
            Ok(runtime.block_on(client.request_text(http::Request::get("/readyz").body(Vec::new())?)).is_ok())
        })?;
        let new = Self {
            node: Node::start()?,
            url,
            client,
            runtime,
            _processes: processes,
            controllers: OnceLock::new(),
            scratch,
        };
        new.create("/api/v1/nodes", new.node.object()).map(|_| new)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The server's certificate, as PEM text.
    pub fn certificate(&self) -> Result<String> {
        Ok(fs::read_to_string(self.scratch.path().join("server.crt"))?)
    }

    /// The certificate and the key of [`Self::USER`], as PEM text.
    pub fn client_identity(&self) -> Result<(String, String)> {
        let read = |name| fs::read_to_string(self.scratch.path().join(name));
        Ok((read("client.crt")?, read("client.key")?))
    }

    /// A kubeconfig for [`Self::USER`].
    pub fn kubeconfig(&self) -> Result<PathBuf> {
        write_kubeconfig(self.scratch.path(), &self.url, Self::TOKEN)
    }

    pub(super) fn administrator(&self) -> Result<PathBuf> {
        write_kubeconfig(self.scratch.path(), &self.url, "administrator")
    }

    /// From now on Deployments get their pods, and objects go with their owners.
    pub(super) fn run_controllers(&self) -> Result<()> {
        let started = self.controllers.get_or_init(|| {
            let mut manager = Command::new(KUBERNETES.program("kube-controller-manager")?);
            manager.arg("--kubeconfig").arg(self.administrator()?).args(["--leader-elect=false", "--secure-port=0"]);
            manager.arg("--controllers=deployment-controller,replicaset-controller,garbage-collector-controller");
            Process::spawn_logged(manager.env_clear(), &self.scratch.path().join("log"))
        });
        started.as_ref().map(drop).map_err(|error| anyhow!("the controllers did not start: {error:#}"))
    }

    pub fn send(&self, method: &str, path: &str, media_type: &str, body: impl ToString) -> Result<Value> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", media_type);
        let answer = self.runtime.block_on(self.client.request(request.body(body.to_string().into_bytes())?));
        answer.with_context(|| format!("{method} {path}"))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, "application/json", "")
    }

    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path)?["items"].take())?)
    }

    /// Creates an object, given as JSON or YAML.
    pub fn create(&self, path: &str, object: impl ToString) -> Result<Value> {
        self.send("POST", &format!("{path}?fieldValidation=Strict"), "application/yaml", object)
    }

    pub fn patch(&self, path: &str, change: &Value) -> Result<Value> {
        self.send("PATCH", path, "application/merge-patch+json", change)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.send("DELETE", path, "application/json", "").map(drop)
    }

    /// Ours, or with `FLINK_OPERATOR_CRDS` every YAML file in that directory.
    pub fn install_crds(&self) -> Result<()> {
        for definition in crds::definitions()? {
            self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)?;
        }
        let is_served = |plural| self.list(&format!("/apis/flink.apache.org/v1beta1/{plural}")).is_ok();
        wait::until("the CRDs to be served", || Ok(is_served("flinkdeployments") && is_served("flinkstatesnapshots")))
    }
}

fn write_kubeconfig(directory: &Path, url: &str, token: &str) -> Result<PathBuf> {
    let kubeconfig = json!({
        "current-context": "testbed",
        "contexts": [{ "name": "testbed", "context": { "cluster": "testbed", "user": "testbed" } }],
        "clusters": [{ "name": "testbed", "cluster": { "server": url, "certificate-authority": "server.crt" } }],
        "users": [{ "name": "testbed", "user": { "token": token } }],
    });
    let path = directory.join(format!("kubeconfig-{:08x}", fastrand::u32(..)));
    fs::write(&path, kubeconfig.to_string())?;
    Ok(path)
}
