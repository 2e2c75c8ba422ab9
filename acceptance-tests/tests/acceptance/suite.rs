//! The CLIs and back ends that shared scenarios run on.

/// Makes tests of scenarios, each a `fn(Stack) -> Result<()>` in the calling module that any back end can pass.
///
/// All run under both CLIs and on both versions of Flink. Those under `main` run in every combination of the two.
macro_rules! on_every_backend {
    (main: [$($main:ident),* $(,)?], others: [$($other:ident),* $(,)?] $(,)?) => {
        on_session_clusters![$($main,)* $($other,)*];
        on!(terraform_flink_1_20, Terraform, Session::shared(Version::V1_20)?, [$($main,)*]);
        on!(opentofu_flink_2, OpenTofu, Session::shared(Version::V2)?, [$($main,)*]);
        on!(aiven_terraform, Terraform, testbed::stack::Aiven::on_real_flink()?, [$($main,)* $($other,)*]);
        on!(kubernetes_terraform, Terraform, testbed::kubernetes::Kubernetes::shared()?, [$($main,)* $($other,)*]);
    };
}

/// The same for scenarios that need a session cluster.
macro_rules! on_session_clusters {
    ($($scenario:ident),* $(,)?) => {
        on!(terraform_flink_2, Terraform, Session::shared(Version::V2)?, [$($scenario,)*]);
        on!(opentofu_flink_1_20, OpenTofu, Session::shared(Version::V1_20)?, [$($scenario,)*]);
    };
}

/// A module of tests that gives each scenario a new stack under one CLI on one back end.
macro_rules! on {
    ($module:ident, $cli:ident, $backend:expr, []) => {};
    ($module:ident, $cli:ident, $backend:expr, [$($scenario:ident),+ $(,)?]) => {
        mod $module {
            #[allow(unused_imports)]
            use {super::*, testbed::flink::Version, testbed::stack::Session};

            $(#[test]
            fn $scenario() -> anyhow::Result<()> {
                super::$scenario(testbed::stack::Stack::new(testbed::terraform::Cli::$cli, $backend)?)
            })+
        }
    };
}
