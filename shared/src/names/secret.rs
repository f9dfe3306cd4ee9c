//! The names of stored secrets. They appear in templates and URLs, so their alphabet is small.

use super::checked_type;
use super::label::word;

checked_type! {
    /// A secret within its environment, such as `db` or `payments/stripe`.
    SecretPath, "secret path", path
}

checked_type! {
    /// One value of a secret. Kubernetes has the same limit.
    SecretKey, "secret key", |text| word(text, 253)
}

fn path(text: &str) -> Result<String, String> {
    /// What a Nomad variable's 128 characters leave after the longest tenant and environment.
    const LIMIT: usize = 80;

    if text.len() > LIMIT {
        return Err(format!("it must be at most {LIMIT} characters long"));
    }
    if text.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(
            "write it relative to the environment's own secrets, as in db or pay/key".into()
        );
    }
    text.split('/').try_for_each(|part| word(part, LIMIT).map(drop))?;
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_path_cannot_leave_its_environment_or_its_quotes() {
        for text in ["../other/db", "/db", "a//b", "a/", "", "a\"b", "{{x}}", "a~b", "a?b"] {
            assert!(text.parse::<SecretPath>().is_err(), "{text}");
        }
        assert!("payments/stripe.v2".parse::<SecretPath>().is_ok());
    }
}
