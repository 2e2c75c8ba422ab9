//! A plan after many upgrades, beside a plan after one.
//!
//! The upgrades are made on S3, where deleted objects could slow a listing. That store is then copied to a directory.

use anyhow::Result;
use indicatif::ProgressIterator;
use testbed::flink::Cluster;
use testbed::job::Jar;
use testbed::s3::{Bucket, S3, WRITER};
use testbed::stack::{Session, Stack};
use testbed::terraform::Cli;

use super::plan::planning;
use super::report::Quantity;
use super::rounds::Bench;

const AFTER_ONE: &str = "after one upgrade";

pub fn measure(bench: &mut Bench, upgrades: u32) -> Result<()> {
    let (cluster, s3) = (super::cluster().start()?, S3::start()?);
    eprintln!("Upgrading a job {upgrades} times");
    let mut aged = [upgraded(upgrades, &cluster, &s3)?, upgraded(1, &cluster, &s3)?];

    let mut compare = |store: &str, [(old, _), (young, _)]: &[(Stack, Bucket); 2]| {
        let time = Quantity::milliseconds("Unchanged plan").at_most(1.1, AFTER_ONE, 0.0);
        let contenders = vec![planning("after all upgrades", old.written()?), planning(AFTER_ONE, young.written()?)];
        bench.compare_quick(&format!("{upgrades} upgrades, {store} store"), [time], contenders)
    };
    compare("S3", &aged)?;
    for (stack, bucket) in &mut aged {
        for key in bucket.keys()? {
            stack.workspace.write(&key, bucket.get(&key)?)?;
        }
        stack.config.provider.set("store", "store");
    }
    compare("local", &aged)
}

fn upgraded<'a>(upgrades: u32, cluster: &Cluster, s3: &'a S3) -> Result<(Stack, Bucket<'a>)> {
    let (mut stack, bucket) = (Stack::new(Cli::Terraform, Session::on(cluster))?, s3.bucket()?);
    stack.config.provider.set("store", bucket.url("store")).set("store_options", WRITER.options(s3.endpoint()));
    stack.set_arguments(&["--rate", "2"]);
    for build in (0..upgrades + 1).progress() {
        stack.build(&Jar::example(&build.to_string()))?;
        stack.apply()?.succeeded()?;
    }
    stack.journal.read()?.check_exactly_once()?;
    Ok((stack, bucket))
}
