//! Where Consul is, for a job that has to call it too.

use reqwest::Method;

use super::Consul;

impl Consul {
    /// As `CONSUL_HTTP_ADDR` takes it.
    pub fn address(&self) -> Option<String> {
        let request = self.0.request(Method::GET, []).build().ok()?;
        Some(request.url().origin().ascii_serialization())
    }
}
