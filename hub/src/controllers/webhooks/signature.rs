//! Signatures as the Standard Webhooks specification defines them, so that its libraries check them.

use anyhow::ensure;
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

/// The least that the specification allows.
const MIN_SECRET_BYTES: usize = 24;

/// A webhook's signing secrets. There is more than one while a secret is being replaced.
pub struct Secrets(Vec<hmac::Key>);

impl Secrets {
    /// One to a line, in base64, with or without the prefix `whsec_`.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let key = |line: &str| {
            let bytes = BASE64.decode(line.strip_prefix("whsec_").unwrap_or(line));
            let bytes = bytes.unwrap_or_default();
            ensure!(
                bytes.len() >= MIN_SECRET_BYTES,
                "a secret is at least {MIN_SECRET_BYTES} bytes in base64; make one with \
                 `openssl rand -base64 32`"
            );
            Ok(hmac::Key::new(HMAC_SHA256, &bytes))
        };
        let keys: Vec<_> = text.split_whitespace().map(key).collect::<anyhow::Result<_>>()?;
        ensure!(!keys.is_empty(), "it holds no secret");
        Ok(Self(keys))
    }

    /// The value of the header `webhook-signature`.
    pub fn sign(&self, id: &str, timestamp: i64, body: &str) -> String {
        let content = format!("{id}.{timestamp}.{body}");
        let sign = |key| format!("v1,{}", BASE64.encode(hmac::sign(key, content.as_bytes())));
        self.0.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that the specification's libraries test with.
    #[test]
    fn each_secret_signs_as_standard_webhooks_does() {
        let secrets =
            Secrets::parse(&format!("whsec_{0}\n{0}\n", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"));
        let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", r#"{"test": 2432232314}"#);
        let expected = ["v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; 2].join(" ");
        assert_eq!(secrets.unwrap().sign(id, 1_614_265_330, body), expected);
    }
}
