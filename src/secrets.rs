//! Keeps secrets out of text that a server wrote, which may quote whatever it was sent.

use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

/// Every secret that this process has handled. Any of them can turn up in any answer, so there is one set.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

const MASK: &str = "(sensitive)";
/// Anything shorter is masked only as a whole word, or a secret `1` would ruin every number.
const DISTINCTIVE_LENGTH: usize = 6;

/// Notes a secret, and the parts of it that a program would echo on their own: lines, and the value of `--key=value`.
pub fn remember(secret: &str) {
    let value = secret.split_once('=').map(|(_, value)| value);
    let parts = secret.lines().chain([secret]).chain(value).map(str::trim);
    let parts = parts.filter(|part| part.chars().any(char::is_alphanumeric) || *part == secret && !part.is_empty());
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).extend(parts.map(str::to_owned));
}

/// Masks every remembered secret. Call it before shortening a text, or half a secret may survive.
pub fn scrub(text: &str) -> String {
    let mut hidden = vec![false; text.len()];
    for secret in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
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
