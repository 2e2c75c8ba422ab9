//! What Aiven's API has no place for, and its limits.

use super::Aiven;
use crate::ledger::{JobSettings, Policy, UpgradeMode};
use crate::problem::{Problem, Result};
use crate::service::{Rules, Scope};

const HIGHEST_PARALLELISM: u32 = 128;
const MOST_ARGUMENTS: usize = 32;
const LONGEST_ARGUMENT: usize = 64;

fn why_not(name: &str) -> Option<&'static str> {
    Some(match name {
        "secret_args" => {
            "Aiven keeps a deployment's arguments in its history, and shows them to whoever can read the service. Give the \
             job its secrets through a service integration, or accept that and put `sensitive(...)` values in `program_args`."
        }
        "flink_configuration" => "Aiven takes no options for a job. Set them in the jar's code, or on the service.",
        "kubernetes" => "Aiven runs the job on the service's own nodes. Remove it.",
        "take_over_job_id" => {
            "Every job on Aiven has an application. Import that, or move it with a `moved` block: its next deployment takes \
             the job over with its state."
        }
        "savepoint_directory" | "savepoint_format" => "Aiven chooses where and how savepoints are written. Remove it.",
        "allow_non_restored_state" => {
            "Aiven always restores all of the state. Keep the operator in the jar, or start empty with \
             `upgrade_mode = \"stateless\"`."
        }
        "preflight" => "Aiven has no dry run. Remove it: a jar that does not start is rolled back.",
        "blue_green" => "Aiven takes a savepoint only as it stops a job, so the old job cannot run on. Remove it.",
        "keep_savepoints" => {
            "Aiven's history holds ten deployments with their savepoints, and each hand-over deletes the oldest. Remove it."
        }
        "flink_jar_application_savepoint" => {
            "Aiven takes a savepoint only as it stops a job. Set `suspended = true` on the deployment, and use its \
             `last_savepoint`."
        }
        _ => return None,
    })
}

/// For an act that a plan has refused already.
pub fn refusal(name: &str) -> Problem {
    Problem::new(format!("`{name}` is not supported on Aiven"), why_not(name).unwrap_or_default())
}

impl Rules for Aiven {
    fn name(&self) -> &'static str {
        "Aiven"
    }

    fn default_scope(&self) -> Option<Scope> {
        None
    }

    fn keeps_notes(&self) -> bool {
        false
    }

    fn unsupported(&self, name: &str) -> Option<&'static str> {
        why_not(name)
    }

    fn check(&self, job: &JobSettings, policy: &Policy) -> Result<()> {
        let too_much =
            |name, detail: String| Err(Problem::new(format!("`{name}` is past Aiven's limit"), detail).at(name));
        if policy.upgrade_mode == UpgradeMode::LastState {
            let detail = "Aiven gives no access to checkpoints. Use \"savepoint\" or \"stateless\".";
            return Err(
                Problem::new("`upgrade_mode = \"last_state\"` is not supported on Aiven", detail).at("upgrade_mode")
            );
        }
        if let Some(parallelism) = job.parallelism.filter(|parallelism| *parallelism > HIGHEST_PARALLELISM) {
            return too_much("parallelism", format!("It is {parallelism}. Lower it to {HIGHEST_PARALLELISM} at most."));
        }
        let (count, advice) = (job.program_args.len(), "Put the settings in a file in the jar, and pass its name.");
        if count > MOST_ARGUMENTS {
            return too_much(
                "program_args",
                format!("It has {count} arguments, and Aiven takes {MOST_ARGUMENTS}. {advice}"),
            );
        }
        let mut lengths = job.program_args.iter().map(|argument| argument.chars().count()).enumerate();
        if let Some((index, length)) = lengths.find(|(_, length)| *length > LONGEST_ARGUMENT) {
            let detail = format!(
                "`program_args[{index}]` has {length} characters, and Aiven takes {LONGEST_ARGUMENT}. {advice}"
            );
            return too_much("program_args", detail);
        }
        Ok(())
    }
}
