//! Why each cluster was or was not picked, in words.

use nomadpaas_shared::api::Verdict;
use nomadpaas_shared::model::app::Strategy;

use super::{Exclusion, Part, Placement, Reason, demand, is_countable};
use crate::model::Cluster;

const KEEPS_OLD_COPY: &str = "it keeps its old copy until the app is healthy elsewhere";

impl<'a> Placement<'a> {
    /// The clusters that the app's tenant may use. It is not shown the labels or load of others.
    pub fn open_to_tenant(self) -> impl Iterator<Item = &'a Cluster> {
        let owner = self.world.tenants.get(&self.app.id.tenant);
        let clusters = self.world.clusters.values().map(|cluster| &**cluster);
        clusters.filter(move |it| owner.is_none_or(|owner| owner.tenant.placement.allows(&it.name)))
    }

    /// Explains up to `most` clusters, sorted by name. The picked ones are the last to be cut.
    pub fn verdicts(self, most: usize) -> Vec<Verdict> {
        let picked = self.candidates().filter(|it| self.includes(&it.name));
        let others = self.open_to_tenant().filter(|it| !self.includes(&it.name));
        let mut verdicts: Vec<_> =
            picked.chain(others).take(most).map(|cluster| self.verdict(cluster)).collect();
        verdicts.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        verdicts
    }

    pub fn verdict(self, cluster: &Cluster) -> Verdict {
        let (asked, due) = (self.asked(cluster), self.due(&cluster.name));
        let is_withheld = self.app.withheld.contains(&cluster.name);
        let mut reasons: Vec<_> = if is_withheld {
            vec![awaited(&due, cluster)]
        } else {
            due.iter().map(|part| self.why(part.reason)).collect()
        };
        let is_left_out =
            |part: &&Part<'_>| due.iter().all(|it| it.component.name != part.component.name);
        reasons.extend(asked.iter().filter(is_left_out).map(|part| self.why_not(part, cluster)));
        if asked.is_empty() {
            reasons.push(self.why_unasked(cluster));
        }
        reasons.extend(self.old_copy(&cluster.name).map(|_| KEEPS_OLD_COPY.to_owned()));
        reasons.dedup();
        let picked = !is_withheld && !due.is_empty();
        Verdict { cluster: cluster.name.clone(), picked, reason: reasons.join("; ") }
    }

    fn why(self, reason: Reason<'_>) -> String {
        match reason {
            Reason::Targeted => "listed in `targetClusters`".to_owned(),
            Reason::Listed => "listed in a `topology` policy".to_owned(),
            Reason::Earlier => "it runs an earlier revision".to_owned(),
            Reason::Selected(topology) => format!("it is among {}", topology.describe()),
            Reason::OldCopy(_) => KEEPS_OLD_COPY.to_owned(),
            Reason::Chosen => format!("chosen by the {} strategy", self.strategy_used()),
        }
    }

    fn why_not(self, part: &Part<'_>, cluster: &Cluster) -> String {
        let name = &part.component.name;
        match (self.app_exclusion(cluster), self.exclusion(part, cluster)) {
            (Some(exclusion), _) | (None, Some(exclusion @ Exclusion::Cordon)) => {
                exclusion.to_string()
            }
            (None, Some(exclusion)) => format!("{name} is left out: {exclusion}"),
            (None, None) => format!(
                "{name} is left out, because a component that it depends on cannot run here"
            ),
        }
    }

    fn why_unasked(self, cluster: &Cluster) -> String {
        if let Some(exclusion) = self.app_exclusion(cluster) {
            return exclusion.to_string();
        }
        let Some(chosen) = self.chosen else {
            let how = if self.has_selector() { "names or selects" } else { "names" };
            return format!("nothing in the app file {how} it");
        };
        self.objection(cluster).unwrap_or_else(|| {
            let strategy = self.strategy_used();
            format!("the {strategy} strategy chose {chosen}, and the app stays there")
        })
    }

    fn strategy_used(self) -> Strategy {
        self.app.chosen.as_ref().map(|choice| choice.strategy).unwrap_or_default()
    }
}

fn awaited(due: &[Part<'_>], cluster: &Cluster) -> String {
    if !is_countable(due, cluster) {
        return "waiting for the cluster to report its number of nodes, since a daemon counts \
             against the quota once per node"
            .into();
    }
    format!("waiting for {} of the tenant's quota", demand(due, cluster))
}
