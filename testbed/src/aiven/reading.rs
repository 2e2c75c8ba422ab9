//! A switch for each thing that Aiven's API description and documentation leave open.

/// The default is the harsh reading: the one that is hardest on a client.
#[derive(Clone, Debug)]
pub struct Reading {
    /// Deleting a deployment's record deletes its savepoint.
    pub delete_destroys_savepoint: bool,
    /// A second live deployment of one application is refused, not started.
    pub refuses_second_live: bool,
    /// A deployment is refused once the history holds this many records.
    pub history_limit: usize,
    /// Records without a savepoint count towards that limit.
    pub history_counts_every_record: bool,
    /// A version that a record refers to cannot be deleted.
    pub records_hold_versions: bool,
    /// An application that has versions cannot be deleted.
    pub versions_hold_application: bool,
    /// The first answer that says `FINISHED` does not have the new savepoint yet.
    pub savepoint_arrives_late: bool,
    /// What `last_savepoint` shows while a deployment has no savepoint of its own.
    pub leftover: Leftover,
    /// A `starting_savepoint` that is not in the application's history is refused at once.
    pub validates_savepoint: bool,
    /// The statuses that refused calls take in turn.
    pub refusal_statuses: &'static [u16],
    /// Lists come in the order of their random IDs, not of their age.
    pub shuffles_lists: bool,
    pub unique_names: bool,
    /// `current_deployment` still shows a deployment that has ended.
    pub current_may_have_ended: bool,
    /// An argument of more than 64 characters is refused.
    pub limits_argument_length: bool,
    /// `restart_enabled = false` has an effect.
    pub honours_restart_enabled: bool,
    /// An upload needs its type, checksum and length as headers.
    pub signs_upload_headers: bool,
    pub jar_size_limit: usize,
    /// Reading a version answers 409 until its upload is processed.
    pub conflict_while_verifying: bool,
    /// `file_sha256` is not the hash of the bytes that were sent.
    pub alters_checksum: bool,
    /// `verify_error_code` is a string, as in the API description, not the number that Aiven's client expects.
    pub error_code_is_text: bool,
    /// Deployments pass through `RECONCILING`, `SAVING` and a status that no client knows.
    pub uses_rare_statuses: bool,
    /// A powered-off service answers 404, not 409 `not_powered`.
    pub powered_off_is_not_found: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover {
    Nothing,
    /// Its `starting_savepoint` or, if its job ended without a stop, a checkpoint that is gone.
    Checkpoint,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            delete_destroys_savepoint: true,
            refuses_second_live: true,
            history_limit: 10,
            history_counts_every_record: true,
            records_hold_versions: true,
            versions_hold_application: true,
            savepoint_arrives_late: true,
            leftover: Leftover::Checkpoint,
            validates_savepoint: false,
            refusal_statuses: &[400, 409, 417],
            shuffles_lists: true,
            unique_names: false,
            current_may_have_ended: true,
            limits_argument_length: true,
            honours_restart_enabled: false,
            signs_upload_headers: true,
            jar_size_limit: 256 << 20,
            conflict_while_verifying: true,
            alters_checksum: true,
            error_code_is_text: true,
            uses_rare_statuses: true,
            powered_off_is_not_found: true,
        }
    }
}

impl Reading {
    /// Every switch the other way from the default.
    pub fn opposite() -> Self {
        Self {
            delete_destroys_savepoint: false,
            refuses_second_live: false,
            history_limit: 11,
            history_counts_every_record: false,
            records_hold_versions: false,
            versions_hold_application: false,
            savepoint_arrives_late: false,
            leftover: Leftover::Nothing,
            validates_savepoint: true,
            refusal_statuses: &[409],
            shuffles_lists: false,
            unique_names: true,
            current_may_have_ended: false,
            limits_argument_length: false,
            honours_restart_enabled: true,
            signs_upload_headers: false,
            jar_size_limit: usize::MAX,
            conflict_while_verifying: false,
            alters_checksum: false,
            error_code_is_text: false,
            uses_rare_statuses: false,
            powered_off_is_not_found: false,
        }
    }

    /// The default with one switch turned, for each switch.
    pub fn with_each_switch() -> Vec<(&'static str, Self)> {
        macro_rules! turned {
            ($($switch:ident),*) => {{
                let Self { $($switch),* } = Self::opposite();
                vec![$((stringify!($switch), Self { $switch, ..Self::default() })),*]
            }};
        }
        turned!(
            delete_destroys_savepoint,
            refuses_second_live,
            history_limit,
            history_counts_every_record,
            records_hold_versions,
            versions_hold_application,
            savepoint_arrives_late,
            leftover,
            validates_savepoint,
            refusal_statuses,
            shuffles_lists,
            unique_names,
            current_may_have_ended,
            limits_argument_length,
            honours_restart_enabled,
            signs_upload_headers,
            jar_size_limit,
            conflict_while_verifying,
            alters_checksum,
            error_code_is_text,
            uses_rare_statuses,
            powered_off_is_not_found
        )
    }

    /// The default, less what Aiven's own client and provider show to be otherwise, as they could not work with it.
    pub fn as_aivens_tools_expect() -> Self {
        Self { alters_checksum: false, error_code_is_text: false, ..Self::default() }
    }
}
