//! `nomadpaas class`.

use std::path::PathBuf;

use anyhow::Result;
use nomadpaas_shared::api::resources::{ClassView, Parameter};
use nomadpaas_shared::names::ClassName;
use nomadpaas_shared::oam::resource;
use serde_json::json;

use crate::args::{Confirm, Input};
use crate::commands::Cli;
use crate::terminal::{Report, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Class {
    /// List the classes that a claim may ask for
    #[command(visible_alias = "ls")]
    List,
    /// Show a class's parameters, and the keys of its connection secret
    Show {
        /// The class's name
        name: ClassName,
    },
    /// Create or replace a class
    Put {
        /// A file with one ResourceClass, or - for standard input
        #[arg(short, long, value_name = "PATH")]
        file: PathBuf,
    },
    /// Delete a class that has no claims
    Delete {
        /// The class's name
        name: ClassName,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Class {
    pub async fn run(self, Cli { hub, out, .. }: &Cli) -> Result<()> {
        match self {
            Self::List => {
                let classes = hub.get("classes").list().await?;
                let header = ["CLASS", "KIND", "DESCRIPTION"];
                out.list(&classes, "there are no classes", header, |it: &ClassView| {
                    cells![&it.name, human::variant_name(&it.kind), &it.description]
                })
            }
            Self::Show { name } => {
                let view = hub.get(format_args!("classes/{name}")).read().await?;
                out.show(&view, |report| draw(report, &view))
            }
            Self::Put { file } => {
                let file = Input::read(&file)?;
                let class =
                    resource::Class::parse(&file.bytes).map_err(|it| file.refuse(&it.errors))?;
                let view: ClassView = hub.post("classes").yaml(class.source()).read().await?;
                out.done(&view, format_args!("defined the class {}", view.name))
            }
            Self::Delete { name, confirm } => {
                confirm.ask(format_args!("delete the class {name}"))?;
                hub.delete(format_args!("classes/{name}")).send().await?;
                out.done(&json!({"deleted": name}), format_args!("deleted the class {name}"))
            }
        }
    }
}

fn draw(report: &mut Report, view: &ClassView) {
    report.line(text![Tone::Bold.on(&view.name), format!("  {}", view.description)]);
    report.fields([
        ("Kind", human::variant_name(&view.kind).into()),
        ("Keys", human::list(&view.keys).into()),
    ]);
    let rows = view.parameters.iter().map(|(name, it)| {
        let default =
            it.default.as_ref().map_or_else(|| "(required)".to_owned(), ToString::to_string);
        cells![name, allowed(it), default, human::yes_no(it.immutable), &it.description]
    });
    report.section(["PARAMETER", "VALUES", "DEFAULT", "IMMUTABLE", "DESCRIPTION"], rows);
}

fn allowed(Parameter { r#type, choices, minimum, maximum, .. }: &Parameter) -> String {
    if !choices.is_empty() {
        return human::list(choices);
    }
    let least = minimum.map(|it| format!(" from {it}")).unwrap_or_default();
    let most = maximum.map(|it| format!(" up to {it}")).unwrap_or_default();
    format!("{}{least}{most}", human::variant_name(r#type))
}
