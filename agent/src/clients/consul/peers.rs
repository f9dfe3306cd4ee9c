//! Consul's own servers.

use reqwest::Method;

use super::{Consul, Result};

impl Consul {
    /// The `address:port` of each server.
    pub async fn peers(&self) -> Result<Vec<String>> {
        self.0.json(self.0.request(Method::GET, ["status", "peers"])).await
    }
}
