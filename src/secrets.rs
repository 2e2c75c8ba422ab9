//! Keeps secrets out of text that a server wrote, which may quote whatever it was sent.

use std::collections::BTreeSet;

use parking_lot::RwLock;

/// Every secret that this process has handled. Any of them can turn up in any answer, so there is one set.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

const MASK: &str = "(sensitive)";
/// Anything shorter is masked only as a whole word, or a secret `1` would ruin every number.
const DISTINCTIVE_LENGTH: usize = 6;
/// Anything shorter may well be a word in a path or a name, such as `flink` or `orders`.
const UNMISTAKABLE_LENGTH: usize = 12;
/// Parts may overlap, so without these two a long secret could take memory by the square of its length.
const MOST_EMBEDDED: usize = 100;
const LONGEST_EMBEDDED: usize = 16 << 10;

/// Notes a secret, the parts of it that a program would echo on their own, and how it would escape them.
pub fn remember(secret: &str) {
    let value = secret.split_once('=').map(|(_, value)| value);
    let parts = secret.lines().chain([secret]).chain(value).chain(embedded(secret)).map(str::trim);
    let parts = parts.filter(|part| part.chars().any(char::is_alphanumeric) || *part == secret && !part.is_empty());
    KNOWN.write().extend(parts.flat_map(spellings));
}

/// The credentials inside a URL, a connection string, a JAAS line or a JSON object.
fn embedded(secret: &str) -> impl Iterator<Item = &str> {
    let in_urls = secret.split("://").skip(1).filter_map(|rest| Some(rest.split_once('@')?.0.split_once(':')?.1));
    let named = secret.match_indices(['=', ':']).filter_map(|(at, _)| {
        let name = secret[..at].trim_end_matches([' ', '"', '\'']).as_bytes();
        let ends_with = |word: &str| {
            name.len() >= word.len() && name[name.len() - word.len()..].eq_ignore_ascii_case(word.as_bytes())
        };
        if !["password", "pwd", "secret", "token", "key", "sig"].into_iter().any(ends_with) {
            return None;
        }
        let value = secret[at + 1..].trim_start();
        match value.chars().next()? {
            quote @ ('"' | '\'') => value[1..].split(quote).next(),
            _ => value.split(['&', ';', ',', ' ', '\r', '\n']).next(),
        }
    });
    in_urls.chain(named).take(MOST_EMBEDDED).filter(|part| part.len() <= LONGEST_EMBEDDED)
}

/// As it is, in a JSON string, and in a URL.
fn spellings(part: &str) -> [String; 3] {
    let json = serde_json::Value::from(part).to_string();
    [
        part.to_owned(),
        json[1..json.len() - 1].to_owned(),
        url::form_urlencoded::byte_serialize(part.as_bytes()).collect(),
    ]
}

/// Masks every remembered secret. Call it on all that a server wrote, and before shortening, or half a secret may survive.
pub fn scrub(text: &str) -> String {
    mask(text, 0)
}

/// The last line of defence, for whole messages. Masking a short secret in the provider's own words would spoil the
/// paths and commands that a user must copy, and the gap would give the secret away.
pub fn scrub_unmistakable(text: &str) -> String {
    mask(text, UNMISTAKABLE_LENGTH)
}

fn mask(text: &str, shortest: usize) -> String {
    let mut hidden = vec![false; text.len()];
    for secret in KNOWN.read().iter().filter(|it| it.len() >= shortest) {
        for (start, _) in text.match_indices(secret.as_str()) {
            let end = start + secret.len();
            let in_word =
                text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
            if secret.len() >= DISTINCTIVE_LENGTH || !in_word {
                hidden[start..end].fill(true);
            }
        }
    }
    let mut scrubbed = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if !hidden[at] {
            scrubbed.push(character);
        } else if at == 0 || !hidden[at - 1] {
            scrubbed.push_str(MASK);
        }
    }
    scrubbed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_a_secret_however_it_is_echoed() {
        remember("--db-password=пароль-7f3a");
        remember("first-line-91c\nsecond-line-91c");
        assert_eq!(scrub("bad option --db-password=пароль-7f3a!"), "bad option (sensitive)!");
        assert_eq!(scrub("login xпароль-7f3ax refused"), "login x(sensitive)x refused");
        assert_eq!(scrub("near second-line-91c"), "near (sensitive)");
    }

    #[test]
    fn masks_a_credential_that_was_taken_out_of_a_longer_secret() {
        for (secret, credential) in [
            ("jdbc:postgresql://db/shop?user=app&password=in-query-31&ssl=true", "in-query-31"),
            ("amqp://app:in-userinfo-31@broker/", "in-userinfo-31"),
            (r#"PlainLoginModule required username="app" password="in jaas 31";"#, "in jaas 31"),
            (r#"{"user": "app", "apiKey": "in-json-31"}"#, "in-json-31"),
            ("Server=db;PWD=in-odbc-31;", "in-odbc-31"),
        ] {
            remember(secret);
            assert_eq!(scrub(&format!("app cannot log in with {credential}")), "app cannot log in with (sensitive)");
        }
    }

    #[test]
    fn masks_a_secret_that_was_escaped() {
        remember(r#"a"b\c/d+31"#);
        assert_eq!(scrub(r#"{"p":"a\"b\\c/d+31"} ?p=a%22b%5Cc%2Fd%2B31"#), r#"{"p":"(sensitive)"} ?p=(sensitive)"#);
    }

    #[test]
    fn a_secret_that_is_also_a_plain_word_leaves_the_providers_own_words_alone() {
        remember("quokkas");
        remember("unmistakable-31");
        assert_eq!(scrub_unmistakable("s3://quokkas/sp unmistakable-31"), "s3://quokkas/sp (sensitive)");
        assert_eq!(scrub("wrong password quokkas"), "wrong password (sensitive)");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn no_surroundings_let_a_secret_through(secret in "Zq[ -~é注]{4,30}qZ", before in "\\PC{0,9}", after in "\\PC{0,9}") {
            remember(&secret);
            let scrubbed = scrub(&[before, secret.clone(), after].concat());
            proptest::prop_assert!(!scrubbed.contains(&secret) && scrubbed.contains(MASK), "{}", scrubbed);
        }
    }

    #[test]
    fn masks_overlapping_secrets_whole() {
        remember("overlap-ab");
        remember("ab-overlap");
        assert_eq!(scrub("<overlap-ab-overlap>"), "<(sensitive)>");
    }

    #[test]
    fn masks_a_short_secret_only_as_a_word() {
        remember("q9");
        assert_eq!(scrub("pin q9 in faq99"), "pin (sensitive) in faq99");
    }
}
