//! The page of statuses, from the doc comments of their enums.

use crate::page::{Page, code, prose};
use crate::source;

/// The name of a table's first column, and the file in `shared/src` and the enum that fill it.
type Table = (&'static str, &'static str, &'static str);

const SECTIONS: &[(&str, &[Table])] = &[
    ("App phases", &[("Phase", "model/status.rs", "Phase")]),
    ("Instance states", &[("State", "api/instances.rs", "InstanceState")]),
    ("Cluster states", &[("State", "api/cluster.rs", "ClusterState")]),
    ("Rollout states", &[("State", "api/rollout.rs", "RolloutState")]),
    ("Wave states", &[("State", "api/rollout.rs", "WaveState")]),
    ("Revision outcomes", &[("Outcome", "api/rollout.rs", "Outcome")]),
    (
        "Git sources",
        &[
            ("State of a source", "api/source.rs", "SourceState"),
            ("State of an object in it", "api/source.rs", "SyncState"),
        ],
    ),
    (
        "Cordons and moves",
        &[
            ("Stage of a cordon", "api/cordon.rs", "CordonStage"),
            ("State of an app that leaves a cluster", "api/cordon.rs", "Departure"),
        ],
    ),
    ("Agent versions", &[("Skew", "api/cluster.rs", "Skew")]),
    (
        "Plan actions",
        &[
            ("Action on a job", "api/plan.rs", "JobAction"),
            ("Action on a route or an access rule", "api/plan.rs", "ChangeAction"),
        ],
    ),
];

#[test]
fn the_reference_page_of_statuses_is_current() {
    let mut page = Page::new(
        "the doc comments of the enums that tests/reference/statuses.rs lists",
        "Statuses",
        "This page explains the status words that the command line, the dashboard and the API show.",
    );
    for (heading, tables) in SECTIONS {
        page.heading(2, heading);
        for (column, file, name) in *tables {
            let status = source::enumeration(&format!("shared/src/{file}"), name);
            let rows: Vec<_> = source::variants(&status)
                .map(|(value, it)| [code(value), prose(&source::doc(&it.ident, &it.attrs))])
                .collect();
            page.table([column, "Meaning"], &rows);
        }
    }
    page.check("statuses.md");
}
