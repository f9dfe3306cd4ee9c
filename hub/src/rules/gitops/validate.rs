//! Validates a source's branch, path, host keys, CA and credential.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use nomadpaas_shared::api::source::Credential;
use nomadpaas_shared::text;

use crate::model::git::Remote;
use crate::model::git_url::Scheme;
use crate::model::{Refusal, Result};

/// The limit of each text, since every replica keeps each source in memory. It is room for a
/// certificate chain, or for an RSA key twice.
const MAX_TEXT_BYTES: usize = 16 * 1024;

/// Git's rules for a branch, which keep it from being read as a pattern, a revision or an option.
pub fn branch(text: &str) -> Result<String> {
    let name = text.strip_prefix("refs/heads/").unwrap_or(text);
    let is_odd = |it: char| it.is_control() || " ~^:?*[\\".contains(it);
    let is_valid = name.len() <= 255
        && !name.contains(is_odd)
        && !name.starts_with(['-', '/', '.'])
        && ["..", "@{"].iter().all(|it| !name.contains(it));
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| invalid("/branch", "this is not a valid branch name"))
}

/// Normalizes a folder's path, with no slash at either end.
pub fn path(text: &str) -> Result<String> {
    let parts: Vec<_> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
    if text.len() > 1024 || text.contains(char::is_control) || parts.contains(&"..") {
        return Err(invalid("/path", "give a folder inside the repository, with no `..`"));
    }
    Ok(parts.join("/"))
}

/// Takes the lines of `ssh-keyscan`, of `known_hosts` or of a `.pub` file.
pub fn host_keys(text: &str) -> Result<Vec<String>> {
    let key = |line: &str| {
        let words: Vec<_> = line.split_whitespace().take(3).collect();
        // A key begins with the length and the name of its own type.
        let is_key = |pair: &&[&str]| {
            let bytes = BASE64.decode(pair[1]).unwrap_or_default();
            bytes.get(4..).is_some_and(|rest| rest.starts_with(pair[0].as_bytes()))
        };
        let key = words.windows(2).find(is_key).map(|pair| pair.join(" "));
        key.ok_or_else(|| invalid("/hostKeys", "give public keys, as `ssh-keyscan HOST` prints"))
    };
    let text = tidy("/hostKeys", text)?;
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(key).collect()
}

pub fn ca_cert(text: &str) -> Result<String> {
    let pem = tidy("/caCert", text)?;
    let certificates = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
    if pem.contains("PRIVATE KEY") || (certificates.is_empty() && !pem.is_empty()) {
        return Err(invalid("/caCert", "give certificates in PEM, and no key"));
    }
    Ok(pem)
}

pub fn credential(Credential { username, password, ssh_key }: &Credential) -> Result<Credential> {
    let given = |pointer, text: &Option<String>| {
        let text = tidy(pointer, text.as_deref().unwrap_or_default())?;
        Result::<_>::Ok(Some(text).filter(|it| !it.is_empty()))
    };
    let line =
        |pointer, text| Result::<_>::Ok(given(pointer, text)?.map(|it| it.trim().to_owned()));
    let credential = Credential {
        username: line("/credential/username", username)?,
        password: line("/credential/password", password)?,
        ssh_key: given("/credential/sshKey", ssh_key)?,
    };
    if credential.username.is_some() && credential.password.is_none() {
        return Err(invalid("/credential/password", "a username needs a password"));
    }
    if credential.ssh_key.as_ref().is_some_and(|key| !key.contains("PRIVATE KEY-----")) {
        return Err(invalid("/credential/sshKey", "give the private key, not the public one"));
    }
    Ok(credential)
}

/// Checks that the credential and the host keys suit the URL's scheme.
pub fn check(remote: &Remote, credential: &Credential) -> Result<()> {
    let (is_ssh, is_safe) = (remote.url.scheme == Scheme::Ssh, remote.url.takes_password());
    let (has_key, has_pin) = (credential.ssh_key.is_some(), !remote.host_keys.is_empty());
    let faults = [
        (is_ssh && !has_key, "/credential/sshKey", "an SSH URL needs a private key"),
        (is_ssh && !has_pin, "/hostKeys", "an SSH URL needs the server's public keys"),
        (!is_ssh && has_key, "/credential/sshKey", "a private key is only for an SSH URL"),
        (!is_safe && credential.password.is_some(), "/credential", "a password is only for HTTPS"),
    ];
    let fault = faults.into_iter().find(|(is_fault, ..)| *is_fault);
    fault.map_or(Ok(()), |(_, pointer, detail)| Err(invalid(pointer, detail)))
}

/// Trims each line. SSH reads a key only with Unix line ends, the last one included.
fn tidy(pointer: &str, text: &str) -> Result<String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(invalid(pointer, &format!("this is over {} KiB", MAX_TEXT_BYTES / 1024)));
    }
    // The text may have been pasted from a file, with that file's byte order mark.
    let text =
        text::decode(text.as_bytes()).map_err(|error| invalid(pointer, &error.to_string()))?;
    Ok(text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn invalid(pointer: &str, detail: &str) -> crate::model::Error {
    Refusal::Invalid.at(pointer, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_key_is_found_in_each_kind_of_line_but_not_in_a_revocation() {
        let key = format!("ssh-ed25519 {}", BASE64.encode(b"\0\0\0\x0bssh-ed25519 and so on"));
        let text = format!("\u{feff}# git.test\r\n[git.test]:22 {key}\r\n\r\n{key} root@git");
        assert_eq!(host_keys(&text).unwrap(), [key.as_str(); 2]);
        for text in [format!("@revoked git.test {key}"), "SHA256:abcd".into()] {
            assert!(host_keys(&text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_branch_and_a_path_stay_what_they_are() {
        assert_eq!(branch("refs/heads/release/1.0").unwrap(), "release/1.0");
        assert_eq!(path("./deploy//eu/").unwrap(), "deploy/eu");
        assert!(["--all", "a*", "a:b", "a..b", "a@{1}"].iter().all(|it| branch(it).is_err()));
        assert!(path("deploy/../..").is_err());
    }
}
