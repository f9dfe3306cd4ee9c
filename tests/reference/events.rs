//! The page of event types, from the doc comments in the hub's and the agent's `event_kind.rs`.

use std::collections::BTreeMap;

use syn::punctuated::Punctuated;
use syn::{Expr, Item, LitStr, Token, Variant};

use crate::page::{Page, code, prose};
use crate::source;

/// Event types, each with when it happens.
type Events = BTreeMap<String, String>;

/// `composed` has the types that the hub puts together from parts, such as `app.healthy`.
pub fn check(composed: impl IntoIterator<Item = (String, String)>) {
    let mut page = Page::new(
        "hub/src/model/event_kind.rs and agent/src/model/event_kind.rs",
        "Events",
        "These are the types of event in the hub's log. Use them to filter `nomadpaas events` and \
         to choose what a [webhook](hub-toml.md#webhooks) receives.",
    );
    page.heading(2, "Recorded by the hub");
    table(&mut page, &hub_events().into_iter().chain(composed).collect());
    page.heading(2, "Reported by agents");
    page.add(
        "An agent keeps its events on disk until the hub has them. The hub puts `node.` before any \
         type that it does not expect from an agent, so that an agent cannot imitate the hub.",
    );
    table(&mut page, &agent_events());
    page.check("events.md");
}

fn table(page: &mut Page, events: &Events) {
    let rows: Vec<_> = events.iter().map(|(name, when)| [code(name), prose(when)]).collect();
    page.table(["Type", "When it happens"], &rows);
}

fn hub_events() -> Events {
    let Some(Item::Macro(call)) = source::find("hub/src/model/event_kind.rs", "event_kinds") else {
        panic!("the hub no longer lists its events in `event_kinds!`")
    };
    let kinds = call.mac.parse_body_with(Punctuated::<Variant, Token![,]>::parse_terminated);
    let event = |kind: Variant| {
        let name = kind.discriminant.and_then(|(_, name)| source::string(&name)).unwrap();
        (name, source::doc(&kind.ident, &kind.attrs))
    };
    kinds.unwrap().into_iter().map(event).collect()
}

/// Under the names that they have in the hub's log.
fn agent_events() -> Events {
    let expected = ["KINDS", "ORDERS"].map(expected_by_hub).concat();
    let kinds = source::enumeration("agent/src/model/event_kind.rs", "EventKind").variants;
    let event = |kind: Variant| {
        let display = kind.attrs.iter().find(|it| it.path().is_ident("display")).unwrap();
        let name = display.parse_args::<LitStr>().unwrap().value();
        let prefix = if expected.contains(&name) { "" } else { "node." };
        (format!("{prefix}{name}"), source::doc(&kind.ident, &kind.attrs))
    };
    kinds.into_iter().map(event).collect()
}

fn expected_by_hub(list: &str) -> Vec<String> {
    const FILE: &str = "hub/src/rules/journal.rs";
    if let Some(Item::Const(constant)) = source::find(FILE, list)
        && let Expr::Reference(slice) = *constant.expr
        && let Expr::Array(names) = *slice.expr
    {
        return names.elems.iter().filter_map(source::string).collect();
    }
    panic!("{FILE} has no list called {list}")
}
