//! Small crates that show what the rules catch, and what they let through.

use std::fs;

use super::{AGENT, Crate, circle_faults, dependency_faults, layer_faults};

const LIB: &str = "
    mod run; mod commands; mod link; mod writer; mod store; mod model;
    pub use writer::Lock as Exported;
    struct Agent;";

/// The faults of a crate with the agent's rows. It has these files, and its others are empty.
fn faults(files: &[(&str, &str)]) -> Vec<String> {
    let src = tempfile::tempdir().unwrap();
    let empty = ["run.rs", "commands.rs", "link.rs", "writer.rs", "store/mod.rs", "model.rs"];
    for (name, text) in [("lib.rs", LIB)].iter().chain(&empty.map(|it| (it, ""))).chain(files) {
        let file = src.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    let (code, prefix) = (Crate::read(src.path()), format!("{}/", src.path().display()));
    let faults = [layer_faults(&code, AGENT), circle_faults(&code)].concat();
    faults.iter().map(|fault| fault.replace(&prefix, "")).collect()
}

#[test]
fn an_import_from_above_is_caught_however_it_is_written() {
    for source in [
        "use crate::writer::Lock;",
        "use super::writer::Lock as Other;",
        "use self::super::writer::Lock;",
        "use {std::fs, crate::{model::Id, writer::{Lock}}};",
        "use crate::writer::Lock::*;",
        "fn f() { use crate::writer::Lock; }",
        "fn f() { let _ = crate::writer::Lock; }",
        "fn f(crate::writer::Lock(_): T) {}",
        "struct S(Vec<crate::writer::Lock>);",
        "impl crate::writer::Lock for S {}",
        "fn f() { crate::writer::Lock!(); }",
        "fn f() { assert!(g(S { a: crate::writer::Lock })); }",
        "fn f() { vec![super::writer::Lock::<u8>::new()]; }",
        "m! { use crate::{model, writer::Lock}; }",
        "macro_rules! m { () => { $crate::writer::Lock } }",
        "#[derive(crate::writer::Lock)] struct S;",
        "#[serde(with = \"crate::writer::Lock\")] struct S;",
        "#[cfg(test)] mod tests { use super::super::writer::Lock; }",
    ] {
        let expected = "store/mod.rs:1: `crate::writer::Lock` is above `store`";
        assert_eq!(faults(&[("store/mod.rs", source)]), [expected], "{source}");
    }
}

#[test]
fn submodules_and_reexports_are_followed() {
    let found = faults(&[
        ("model.rs", "mod a { mod b; } #[path = \"other.rs\"] mod c;"),
        ("model/a/b.rs", "use super::super::Id;\nuse super::super::super::store;"),
        ("other.rs", "use crate::Exported;"),
    ]);
    let expected = [
        "model/a/b.rs:2: `crate::store` is above `model`",
        "other.rs:1: `crate::Exported` is above `model`",
    ];
    assert_eq!(found, expected);
}

#[test]
fn what_goes_down_or_is_no_import_passes() {
    let store = r#"
        //! See [`crate::writer`].
        use crate::{model::Id, store::S};
        use other::writer::Lock;
        pub(super) struct S { pub(in crate::store) writer: u8 }
        m! { pub(crate) fn f(self: S) { self.writer; "crate::writer" } }
        mod writer { use super::*; use self::writer::X; }"#;
    let run = "use crate::{commands, link, model, writer};";
    assert_eq!(faults(&[("store/mod.rs", store), ("run.rs", run)]), [""; 0]);
}

#[test]
fn an_import_from_the_same_row_or_from_lib_rs_is_caught() {
    let expected = [
        "link.rs:1: `crate::writer` is in the same row as `link`",
        "link.rs:1: `crate::Agent` is from lib.rs, which is above every row",
        "model.rs:1: `crate::*` is from lib.rs, which is above every row",
        "model.rs:1: `crate::*` hides which modules are used: name them",
    ];
    let files = [("link.rs", "use crate::{writer, Agent};"), ("model.rs", "use super::*;")];
    assert_eq!(faults(&files), expected);
}

#[test]
fn a_module_in_no_row_and_an_eleventh_are_caught() {
    let lib = format!("{LIB} mod node {{}} mod clients {{}} mod simulation {{}} mod extra {{}}");
    assert_eq!(faults(&[("lib.rs", &lib)]), ["the top-level module `extra` is in no row"]);
    let lib = lib + "mod more {}";
    assert_eq!(faults(&[("lib.rs", &lib)])[0], "11 top-level modules are over 10");
}

#[test]
fn a_circle_is_caught_even_in_the_top_row() {
    let found = faults(&[
        ("lib.rs", "mod run; mod commands; mod model; mod simulation { use crate::run; }"),
        ("run.rs", "use crate::{commands, model};"),
        ("commands.rs", "use crate::simulation;"),
    ]);
    let expected = [
        "run.rs:1: `crate::commands` is in the circle run -> commands -> simulation -> run",
        "commands.rs:1: `crate::simulation` is in the circle commands -> simulation -> run -> commands",
        "lib.rs:1: `crate::run` is in the circle simulation -> run -> commands -> simulation",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_dependency_between_hub_and_agent_is_caught_even_through_another_crate() {
    let lock = "package = [
        { name = 'nomadpaas-agent', dependencies = ['nomadpaas-hub'] },
        { name = 'nomadpaas-hub', dependencies = ['lab 0.1.0'] },
        { name = 'lab', dependencies = ['nomadpaas-agent'] },
    ]";
    let expected = [
        "Cargo.lock: nomadpaas-hub -> lab -> nomadpaas-agent",
        "Cargo.lock: nomadpaas-agent -> nomadpaas-hub",
    ];
    assert_eq!(dependency_faults(&lock.parse().unwrap()), expected);
}
