//! The page of a program's commands, from its clap tree.

use std::ffi::OsStr;

use clap::builder::StyledStr;
use clap::{Arg, Command};

use crate::page::{Page, code, codes, escape, join, link, prose};

/// `source` is the folder with the program's help texts.
pub fn check(file: &str, source: &str, program: Command) {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let name = program.get_name();
    let mut page = Page::new(
        &format!("the help texts in {source}"),
        &format!("`{name}` commands"),
        &format!("This page has every command of `{name}`, as its `--help` describes it."),
    );
    describe(&mut page, &program, name, 1, &[]);
    page.check(file);
}

/// `inherited` has the global flags of the commands above, which are not shown again.
fn describe(page: &mut Page, command: &Command, path: &str, level: usize, inherited: &[&Arg]) {
    if level > 1 {
        page.heading(level, &code(path));
    }
    paragraphs(page, command.get_long_about().or(command.get_about()));
    let usage = command.clone().render_usage().to_string();
    let forms = usage.trim_start_matches("Usage:").lines().map(|it| it.trim().to_owned());
    page.code_block("text", &join(forms, "\n"));

    let is_shown = |arg: &&Arg| {
        let is_built_in = arg.get_id() == "help" || (level == 1 && arg.get_id() == "version");
        let is_inherited = arg.is_global_set() && inherited.contains(arg);
        !(arg.is_hide_set() || is_built_in || is_inherited)
    };
    let mut own: Vec<_> = command.get_arguments().filter(is_shown).collect();
    own.sort_by_key(|it| !it.is_positional());
    let (global, local): (Vec<_>, Vec<_>) = own.into_iter().partition(|it| it.is_global_set());
    for (head, arguments) in [("Argument", &local), ("Flag of every subcommand", &global)] {
        let rows: Vec<_> = arguments.iter().copied().map(row).collect();
        page.table([head, "Meaning", "Default", "Variable"], &rows);
    }
    paragraphs(page, command.get_after_long_help().or(command.get_after_help()));
    if command.get_visible_aliases().next().is_some() {
        page.add(format!("Other names: {}.", codes(command.get_visible_aliases())));
    }

    let inner = command.get_subcommands().filter(|it| !it.is_hide_set());
    let inner: Vec<_> = inner.map(|it| (format!("{path} {}", it.get_name()), it)).collect();
    let contents = inner.iter().map(|(path, command)| {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        [link(&code(command.get_name()), path), prose(&about)]
    });
    page.table(["Command", "What it does"], &contents.collect::<Vec<_>>());
    for (path, command) in &inner {
        describe(page, command, path, level + 1, &[inherited, &global].concat());
    }
}

/// A paragraph with indented lines, such as a list of examples, keeps its layout.
fn paragraphs(page: &mut Page, text: Option<&StyledStr>) {
    for paragraph in text.map(ToString::to_string).unwrap_or_default().split("\n\n") {
        if paragraph.lines().any(|line| line.starts_with("  ")) {
            page.code_block("text", paragraph);
        } else {
            page.add(prose(paragraph));
        }
    }
}

fn row(arg: &Arg) -> [String; 4] {
    let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let (help, stated) = split_default(&help);
    let (mut meaning, mut default) = (prose(&help), escape(stated.unwrap_or("")));
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values: Vec<_> = values.iter().filter(|it| !it.is_hide_set()).collect();
        if !values.is_empty() && !arg.is_hide_possible_values_set() {
            let values = values.iter().map(|value| match value.get_help() {
                Some(help) => format!("`{}` ({})", value.get_name(), escape(&help.to_string())),
                None => code(value.get_name()),
            });
            meaning = format!("{meaning} One of {}.", join(values, ", "));
        }
        if stated.is_none() && !arg.is_hide_default_value_set() {
            let values = arg.get_default_values().iter().filter(|it| !it.is_empty());
            default = codes(values.map(|it| it.display()));
        }
    }
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|it| format!("-{it}"));
    let aliases = arg.get_visible_aliases().into_iter().flatten().map(|it| format!("--{it}"));
    let spellings = short.into_iter().chain([arg.to_string()]).chain(aliases);
    // Only the variable's name is shown. Its value here could be a secret.
    [codes(spellings), meaning, default, codes(arg.get_env().map(OsStr::display))]
}

/// Takes `[default: ..]` out of a help text. A flag says that if clap cannot know its default.
pub(crate) fn split_default(help: &str) -> (String, Option<&str>) {
    let split = || {
        let (before, rest) = help.split_once("[default: ")?;
        let (default, after) = rest.split_once(']')?;
        Some((format!("{}{after}", before.trim_end()), Some(default)))
    };
    split().unwrap_or_else(|| (help.to_owned(), None))
}
