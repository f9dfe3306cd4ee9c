//! The names of resource classes, and of a claim's secrets.

use super::label::{DNS_LABEL, label};
use super::{AppName, ComponentName, SecretPath, checked_type};

/// The folder of secrets that agents write for claims, and that users cannot write to.
const FOLDER: &str = "resources/";

checked_type! {
    /// Also names the job of each of its claims.
    ClassName, "class name", |text| {
        text.parse::<ComponentName>().map(|name| name.to_string()).map_err(|error| error.problem)
    }
}

checked_type! {
    /// Also the name of a variable in OpenTofu.
    ParameterName, "parameter name", |text| {
        let is_word = text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if is_word && text.len() <= DNS_LABEL && text.starts_with(|c: char| c.is_ascii_alphabetic()) {
            Ok(text.to_owned())
        } else {
            Err(format!("use up to {DNS_LABEL} letters, digits and underscores, starting with a letter"))
        }
    }
}

checked_type! {
    /// One set of a cluster's cloud credentials.
    CredentialsName, "name for credentials", |text| label(text, DNS_LABEL)
}

impl ClassName {
    pub fn component(&self) -> ComponentName {
        self.0.parse().expect("it was checked as one")
    }
}

impl SecretPath {
    /// The connection secret of `claim`, which the apps that are bound to it read.
    pub fn of_connection(claim: &AppName) -> Self {
        format!("{FOLDER}{claim}").parse().expect("a name leaves room in a path")
    }

    /// The secret with a claim's generated password. It is kept for as long as the claim's data.
    pub fn of_password(claim: &AppName) -> Self {
        format!("{FOLDER}{claim}/own").parse().expect("a name leaves room in a path")
    }

    /// The claim whose connection secret this is.
    pub fn claim(&self) -> Option<AppName> {
        self.as_str().strip_prefix(FOLDER)?.parse().ok()
    }

    pub fn is_for_resources(&self) -> bool {
        self.as_str().starts_with(FOLDER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::{AppId, Namespace};

    #[test]
    fn the_longest_claim_has_its_names_and_is_found_by_them() {
        let id: AppId = format!("a-b/c/{}", "d".repeat(DNS_LABEL)).parse().unwrap();
        assert_eq!(SecretPath::of_connection(&id.name).claim().as_ref(), Some(&id.name));
        assert_eq!(SecretPath::of_password(&id.name).claim(), None);
        let (platform, job) = (Namespace::of_platform(), id.run_job());
        assert_eq!(AppId::of_run_job(platform.as_str(), job.as_str()), Some(id));
        assert_eq!(AppId::of_run_job("tenant-a", job.as_str()), None);
    }
}
