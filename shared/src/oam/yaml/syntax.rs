//! Syntax errors, with the likely cause where the parser's own words would not give it away.

use saphyr_parser::ScanError;

use super::build::line;
use crate::oam::Diagnostic;

type IsMistake = fn(&str) -> bool;

/// What pasting from a page, a chat or a template leaves in a line.
const MISTAKES: [(IsMistake, &str); 4] = [
    (|line| line.starts_with("```"), "is a Markdown fence; remove it"),
    (|line| line.contains('\u{a0}'), "has a no-break space; replace it with an ordinary one"),
    (|line| line.starts_with("//") || line.starts_with("/*"), "is a comment; start it with #"),
    (|line| line.starts_with("{{"), "is part of a template; fill that in first"),
];

pub(super) fn explain(error: &ScanError, text: &str) -> Diagnostic {
    /// The parser can read this many lines past a mistake before it notices.
    const LOOK_BACK: usize = 3;

    let (cause, marker) = (error.info(), *error.marker());
    let nearby = (1..).zip(text.lines()).take(marker.line());
    let mut nearby = nearby.skip(marker.line().saturating_sub(LOOK_BACK + 1));
    let mistake = nearby.find_map(|(number, line): (u32, _)| {
        let line = line.trim_start_matches(' ');
        let (_, remedy) = MISTAKES.iter().find(|(is_mistake, _)| is_mistake(line))?;
        Some(format!("line {number} {remedy}"))
    });
    let remedy = match &mistake {
        Some(remedy) => remedy,
        None if cause.contains("tab") => "indent with spaces",
        None => "check the indentation, quotes and brackets here and just above",
    };
    let column = marker.col() + 1;
    Diagnostic::at_line(
        line(marker),
        format!("not valid YAML at column {column} ({cause}); {remedy}"),
    )
}
