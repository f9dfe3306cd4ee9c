//! Keeps the chains for [`probes`] in the kernel, through the `iptables` commands.

use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use super::plan::Observed;
use super::probes::{self, DESTINATION_CHAIN, Family, MATCH_CHAIN};
use super::ruleset::Ruleset;
use super::{command, interfaces};

/// How often the chains are checked for changes by others. A check lists the whole filter table.
const RECHECK: Duration = Duration::from_secs(15);

/// The rule of the `OUTPUT` chain that calls ours, as iptables lists it.
const HOOK: &str = "OUTPUT -p tcp -m conntrack --ctdir ORIGINAL -j NOMADPAAS-PROBES";

/// For each IP version, the rules that were last found in place, and when.
#[derive(Default)]
pub struct ProbeChains([Option<(Vec<String>, Instant)>; 2]);

impl ProbeChains {
    pub async fn enforce(
        &mut self,
        ruleset: &Ruleset,
        observed: Observed<'_>,
    ) -> anyhow::Result<()> {
        let others = interfaces::container_networks()?;
        for (family, last) in families().zip(&mut self.0) {
            let rules = probes::rules(family, ruleset, observed, &others);
            let unchanged = last.as_ref().filter(|(loaded, _)| *loaded == rules);
            if unchanged.is_some_and(|(_, at)| at.elapsed() < RECHECK) {
                continue;
            }
            let (has_hook, rule_count) = find(family).await?;
            if unchanged.is_none() || !has_hook || rule_count != rules.len() {
                let hook = if has_hook { String::new() } else { format!("-I {HOOK}\n") };
                rewrite(family, &format!("{}\n{hook}", rules.join("\n"))).await?;
            }
            *last = Some((rules, Instant::now()));
        }
        Ok(())
    }
}

pub async fn remove() -> anyhow::Result<()> {
    for family in families() {
        // If iptables does not work here, the agent cannot have loaded any chains.
        if let Ok((has_hook, _)) = find(family).await {
            let hook = if has_hook { format!("-D {HOOK}\n") } else { String::new() };
            rewrite(family, &format!("{hook}-X {MATCH_CHAIN}\n-X {DESTINATION_CHAIN}\n")).await?;
        }
    }
    Ok(())
}

fn families() -> impl Iterator<Item = Family> {
    let has_v6 = Path::new("/proc/sys/net/ipv6").exists();
    [Family::V4].into_iter().chain(has_v6.then_some(Family::V6))
}

/// Returns whether the [`HOOK`] is there, and how many rules our two chains have.
async fn find(family: Family) -> anyhow::Result<(bool, usize)> {
    let listing =
        command::run((&family.to_string(), "iptables"), &["--wait", "--list-rules"], "").await?;
    let rules = || listing.lines().filter_map(|line| line.strip_prefix("-A "));
    let is_ours = |rule: &&str| {
        rule.split(' ').next().is_some_and(|it| it == MATCH_CHAIN || it == DESTINATION_CHAIN)
    };
    Ok((rules().any(|it| it == HOOK), rules().filter(is_ours).count()))
}

/// Empties our two chains and runs `commands`, in one transaction that leaves all others alone.
async fn rewrite(family: Family, commands: &str) -> anyhow::Result<()> {
    let script = format!(
        "*filter\n:{MATCH_CHAIN} - [0:0]\n:{DESTINATION_CHAIN} - [0:0]\n{commands}COMMIT\n"
    );
    command::run((&format!("{family}-restore"), "iptables"), &["--wait", "--noflush"], &script)
        .await
        .map(drop)
}
