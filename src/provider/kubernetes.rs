//! The `kubernetes` attribute.

use std::sync::Arc;

use tfplug::{List, Map, Model, Value};

use super::{filled, owned};
use crate::buckets::Buckets;
use crate::problem::Result;
use crate::service::Service;
use crate::service::flink::Mounted;
use crate::service::kubernetes::{Exec, Kubernetes, Settings};
use crate::store::Store;

#[derive(Clone, Default, Model)]
pub struct KubernetesSettings {
    /// The path of a kubeconfig. With neither this nor `host`, the provider uses `KUBECONFIG`, or else the service
    /// account of the pod that it runs in.
    #[tf(optional)]
    config_path: Value<String>,
    /// The kubeconfig's context to use. By default, its current one.
    #[tf(optional)]
    config_context: Value<String>,
    /// The API server's address, in place of a kubeconfig.
    #[tf(optional)]
    host: Value<String>,
    /// A bearer token for `host`.
    #[tf(optional, sensitive)]
    token: Value<String>,
    /// The authority that signed the certificate of `host`, as PEM text.
    #[tf(optional)]
    cluster_ca_certificate: Value<String>,
    /// A client certificate for `host`, as PEM text.
    #[tf(optional)]
    client_certificate: Value<String>,
    /// The client certificate's private key, as PEM text.
    #[tf(optional, sensitive)]
    client_key: Value<String>,
    /// A program that prints credentials for `host`, such as `aws eks get-token`.
    #[tf(optional)]
    exec: Value<ExecSettings>,
}

#[derive(Clone, Default, Model)]
pub struct ExecSettings {
    /// The version of the `ExecCredential` that it prints, such as `client.authentication.k8s.io/v1beta1`.
    #[tf(required)]
    api_version: Value<String>,
    /// The program.
    #[tf(required)]
    command: Value<String>,
    /// Its arguments.
    #[tf(optional)]
    args: Value<List<String>>,
    /// More variables for its environment.
    #[tf(optional, sensitive)]
    env: Value<Map<String>>,
}

pub async fn service(written: &KubernetesSettings, store: Arc<Store>, buckets: &Buckets) -> Result<Service> {
    let settings = Settings {
        config_path: filled(&written.config_path),
        config_context: filled(&written.config_context),
        host: filled(&written.host),
        token: filled(&written.token),
        cluster_ca_certificate: filled(&written.cluster_ca_certificate),
        client_certificate: filled(&written.client_certificate),
        client_key: filled(&written.client_key),
        exec: written.exec.known().map(|exec| Exec {
            api_version: exec.api_version.as_str().unwrap_or_default().trim().to_owned(),
            command: exec.command.as_str().unwrap_or_default().trim().to_owned(),
            args: exec.args.items().cloned().collect(),
            env: owned(exec.env.entries()),
        }),
    };
    Kubernetes::service(&settings, store, Arc::new(Mounted(buckets.clone()))).await
}
