//! Join tokens.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::model::Hash;
use crate::names::ClusterName;
use crate::tls::Anchor;

/// The digit is the token's format.
const PREFIX: &str = "npj1.";

/// All that an agent needs to find the hub, trust it, and be let in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JoinToken {
    pub cluster: ClusterName,
    /// Each is `host:port`.
    pub hubs: Vec<String>,
    pub anchor: Anchor,
    pub secret: Secret,
}

/// The part of a join token that proves the right to enrol. The hub stores only its hash.
#[derive(derive_more::Debug, Clone, PartialEq, Serialize, Deserialize)]
#[debug("Secret(..)")]
pub struct Secret(#[serde(with = "hex")] pub [u8; 16]);

impl Secret {
    pub fn hash(&self) -> Hash {
        Hash::of_bytes(self.0)
    }
}

impl JoinToken {
    /// The token as one word, secret included.
    pub fn expose(&self) -> String {
        let json = serde_json::to_vec(self).expect("a token has string keys");
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidToken {
    #[error("the join token is not valid: it should start with {PREFIX:?}")]
    Prefix,
    #[error("the join token is not valid: it was cut short or changed; copy it again")]
    Damaged,
}

impl FromStr for JoinToken {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        // A token that went through a terminal or a mail may have been wrapped.
        let word: String = text.split_whitespace().collect();
        let encoded = word.strip_prefix(PREFIX).ok_or(InvalidToken::Prefix)?;
        let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| InvalidToken::Damaged)?;
        serde_json::from_slice(&json).map_err(|_| InvalidToken::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tls::{Epoch, Pin};

    fn token() -> JoinToken {
        JoinToken {
            cluster: "aws".parse().unwrap(),
            hubs: vec!["hub.example:4700".into()],
            anchor: Anchor { epoch: Epoch::FIRST, pin: Pin::of_public_key(b"key") },
            secret: Secret([0xab; 16]),
        }
    }

    #[test]
    fn a_token_survives_line_wrapping() {
        let mut text = token().expose() + "\r\n";
        text.insert(40, '\n');
        assert_eq!(text.parse(), Ok(token()));
    }

    #[test]
    fn a_cut_token_is_told_from_some_other_text() {
        assert_eq!(token().expose()[..90].parse::<JoinToken>(), Err(InvalidToken::Damaged));
        assert_eq!("hunter2".parse::<JoinToken>(), Err(InvalidToken::Prefix));
    }

    #[test]
    fn the_secret_cannot_be_printed() {
        assert!(format!("{:?}", token()).ends_with("secret: Secret(..) }"));
    }
}
