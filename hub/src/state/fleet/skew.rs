//! How an agent's release compares with the hub's.

use std::cmp::Ordering;

use nomadpaas_shared::api::Skew;
use semver::Version;

pub fn of_agent(version: &str) -> Skew {
    between(version, env!("CARGO_PKG_VERSION"))
}

fn between(agent: &str, hub: &str) -> Skew {
    let (Ok(agent), Ok(hub)) = (Version::parse(agent), Version::parse(hub)) else {
        return Skew::Unknown;
    };
    match agent.cmp_precedence(&hub) {
        Ordering::Less => Skew::Behind,
        Ordering::Equal => Skew::None,
        Ordering::Greater => Skew::Ahead,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_compared_by_number_and_not_as_text() {
        for (agent, skew) in [
            ("1.9.0", Skew::Behind),
            ("1.10.0-rc.1", Skew::Behind),
            ("1.10.0+local", Skew::None),
            ("1.10.1", Skew::Ahead),
            ("nightly", Skew::Unknown),
        ] {
            assert_eq!(between(agent, "1.10.0"), skew, "{agent}");
        }
    }
}
