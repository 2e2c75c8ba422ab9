//! What an application's FlinkDeployments are called.

use super::syntax::{self, LONGEST_NAME};
use crate::ledger::ids::digest;

const GREEN: &str = "-green";
const HASH_DIGITS: usize = 6;

/// The application's name if Kubernetes allows it. Otherwise as much of it as fits, and a hash that keeps it distinct.
pub fn derived(application: &str) -> String {
    if syntax::deployment_name(application).is_ok() {
        return application.to_owned();
    }
    let words = application.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let slug = if slug.starts_with(|c: char| c.is_ascii_alphabetic()) { slug } else { format!("job-{slug}") };
    hashed(&slug, application, LONGEST_NAME - GREEN.len())
}

/// The name of the second object of a blue/green hand-over.
pub fn green(name: &str) -> String {
    let room = LONGEST_NAME - GREEN.len();
    if name.len() <= room { format!("{name}{GREEN}") } else { hashed(name, name, room) + GREEN }
}

fn hashed(slug: &str, whole: &str, room: usize) -> String {
    let start: String = slug.chars().take(room - HASH_DIGITS - 1).collect();
    format!("{}-{}", start.trim_end_matches('-'), digest(whole, HASH_DIGITS))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_application_gets_valid_names_of_its_own() {
        assert_eq!((derived("orders"), green("orders")), ("orders".into(), "orders-green".into()));
        let (long, longer) = ("a".repeat(45), "a".repeat(128));
        let applications = ["orders", "Orders", "orders ", "注文", "заказы", "1st", "-", "a/b?c", &long, &longer];
        let names: BTreeSet<_> = applications.iter().flat_map(|it| [derived(it), green(&derived(it))]).collect();
        assert_eq!(names.len(), applications.len() * 2);
        names.iter().for_each(|name| assert_eq!(syntax::deployment_name(name), Ok(()), "{name}"));
    }
}
