//! The scenarios' names.

use anyhow::{Context, Result};

use crate::fleet::{Row, Rows};
use crate::repairs;
use crate::scenario::{Kind, Scenario};

const EDGE: &str = "tagged-10 managed-10 tagged-1000 managed-1000 tagged-10000 managed-10000";
const FLEET: &str =
    "deploy-40 fanout-100 bulk-2000 idle-10000 fanout-10000 restart-10000 growth-10000 apps-1000";

/// What one lab runs.
pub enum Bench {
    Edge(Scenario),
    Repairs,
    Fleet(Rows),
}

impl Bench {
    fn named(name: &str) -> Option<Self> {
        if name == repairs::NAME {
            return Some(Self::Repairs);
        }
        let (kind, size) = name.rsplit_once('-')?;
        let size = size.parse().ok().filter(|size| *size >= 10)?;
        Some(match kind {
            "tagged" => Self::Edge(Scenario { kind: Kind::Tagged, size }),
            "managed" => Self::Edge(Scenario { kind: Kind::Managed, size }),
            _ => Self::Fleet(Rows::new(Row::named(kind)?, size)),
        })
    }

    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Edge(edge) => vec![edge.to_string()],
            Self::Repairs => vec![repairs::NAME.to_owned()],
            Self::Fleet(rows) => rows.names(),
        }
    }
}

/// No argument means all. `edge` and `fleet` stand for their scenarios, and a name with no size for
/// each of its usual sizes.
pub fn parse(args: &[String]) -> Result<Vec<Bench>> {
    let all = format!("{EDGE} {} {FLEET}", repairs::NAME);
    let names = args.iter().flat_map(|arg| match arg.as_str() {
        "edge" => EDGE.split(' ').collect(),
        "fleet" => FLEET.split(' ').collect(),
        name => {
            let is_sized = |it: &&str| it.rsplit_once('-').is_some_and(|(kind, _)| kind == name);
            let sized: Vec<_> = all.split(' ').filter(is_sized).collect();
            if sized.is_empty() { vec![name] } else { sized }
        }
    });
    let mut benches = Vec::new();
    for name in names.chain(all.split(' ').filter(|_| args.is_empty())) {
        let bench = Bench::named(name).with_context(|| {
            format!("there is no scenario {name}; choose from these, at any size from 10: {all}")
        })?;
        if let (Some(Bench::Fleet(earlier)), Bench::Fleet(rows)) = (benches.last_mut(), &bench)
            && earlier.merge(rows)
        {
            continue;
        }
        benches.push(bench);
    }
    Ok(benches)
}
