//! IDs that say something by themselves, for the day when the store is missing or out of date.

use sha2::{Digest, Sha256};
use uuid::Uuid;

/// The first `digits` hexadecimal digits of a hash of `text`.
pub fn digest(text: &str, digits: usize) -> String {
    let mut hash = hex::encode(Sha256::digest(text));
    hash.truncate(digits);
    hash
}

/// A Flink job ID that the provider chose: hashes of the application's name and ID, a serial number, and check digits.
///
/// The name's hash finds a job whose records are lost. The number makes two runs that hold the same records choose the
/// same ID, so that Flink refuses the second, and shows when a job is newer than the records.
#[derive(Debug, PartialEq, Eq)]
pub struct JobId<'a> {
    name: &'a str,
    application: &'a str,
    pub number: u32,
}

impl<'a> JobId<'a> {
    pub fn compose(name: &str, application_id: &str, number: u32) -> String {
        let body = format!("{}{}{number:08x}", digest(name, 9), digest(application_id, 9));
        let check = digest(&body, 6);
        body + &check
    }

    /// `None` for an ID that something else chose.
    pub fn parse(id: &'a str) -> Option<Self> {
        let (body, check) = id.split_at_checked(26)?;
        let parsed = Self {
            name: body.get(..9)?,
            application: body.get(9..18)?,
            number: u32::from_str_radix(body.get(18..)?, 16).ok()?,
        };
        (digest(body, 6) == check).then_some(parsed)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == digest(name, 9)
    }

    pub fn belongs_to(&self, application_id: &str) -> bool {
        self.application == digest(application_id, 9)
    }
}

/// A UUID that ends in a serial number, so that a superseded deployment needs no record to be told from an unknown one.
pub fn deployment_id(number: u32) -> String {
    Uuid::from_u128((Uuid::new_v4().as_u128() >> 32 << 32) | u128::from(number)).to_string()
}

pub fn deployment_number(id: &str) -> Option<u32> {
    Some(Uuid::try_parse(id).ok()?.as_u128() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_id_tells_its_name_application_and_number() {
        let id = JobId::compose("orders", "app-1", 7);
        assert_eq!(id.len(), 32);
        let parsed = JobId::parse(&id).unwrap();
        assert!(parsed.is_named("orders") && !parsed.is_named("Orders"));
        assert!(parsed.belongs_to("app-1") && !parsed.belongs_to("app-2"));
        assert_eq!(parsed.number, 7);
    }

    #[test]
    fn other_job_ids_are_not_mistaken_for_ours() {
        for id in ["", "0123456789abcdef0123456789abcdef", "00000000000000000000000000000000", "ééééééééééééééééé"]
        {
            assert_eq!(JobId::parse(id), None, "{id}");
        }
    }

    #[test]
    fn a_deployment_id_tells_its_number() {
        assert_eq!(deployment_number(&deployment_id(41)), Some(41));
        assert_ne!(deployment_id(41), deployment_id(41));
    }
}
