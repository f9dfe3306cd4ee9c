//! Which repositories a source may fetch.
//!
//! The hub can read repositories that a tenant cannot: folders on its disk, and servers on its
//! network that ask for no password. So an allowed URL is not yet one that every tenant may name.

use crate::model::git::GitSource;
use crate::model::git_url::Scheme;
use crate::model::settings::GitopsSettings;

pub const NOT_SHOWN_TO_BE_OWN: &str = "this repository can be read without a credential, so the \
     hub cannot tell that it belongs to the tenant; an admin can add the source, or give each \
     tenant a prefix with {tenant} in gitops.allowedUrls";

#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Always,
    /// Only if the server requires the source's password. One that asks for none ignores a wrong
    /// one, so the fetch has to check that.
    IfItNeedsThePassword,
}

impl GitopsSettings {
    pub fn check_allowed(&self, source: &GitSource) -> Result<Allowed, String> {
        let url = &source.remote.url;
        let prefixes = || self.allowed_urls.iter();
        let tenant = source.id.tenant.as_ref();
        if prefixes().filter_map(|prefix| prefix.of_tenant(tenant?)).any(|own| own.covers(url)) {
            Ok(Allowed::Always)
        } else if !prefixes().any(|prefix| prefix.covers(url)) {
            Err(format!(
                "the hub may not fetch {url}; an admin can list a prefix of it in gitops.allowedUrls"
            ))
        } else if !source.is_self_served || url.scheme == Scheme::Ssh {
            Ok(Allowed::Always)
        } else if source.has_credential {
            Ok(Allowed::IfItNeedsThePassword)
        } else {
            Err(format!(
                "the hub cannot tell that {url} belongs to the tenant; give the source a \
                 credential for it, or have an admin add the source"
            ))
        }
    }
}
