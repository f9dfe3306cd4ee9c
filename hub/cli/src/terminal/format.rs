//! A command's result, for people or for programs.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use console::Term;
use serde::Serialize;

use super::text::is_terminal_control;
use super::{Report, Text, Tone, text};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    pub fn is_text(self) -> bool {
        self == Self::Text
    }

    /// Prints `value`, or for people what `draw` makes of it.
    pub fn show(self, value: &impl Serialize, draw: impl FnOnce(&mut Report)) -> Result<()> {
        match self {
            Self::Text => self.print(draw),
            Self::Json | Self::Yaml => self.data(value),
        }
    }

    /// Prints what `draw` lays out in text mode, and nothing for JSON or YAML.
    pub fn print(self, draw: impl FnOnce(&mut Report)) -> Result<()> {
        if self.is_text() { ignore_broken_pipe(print(draw)) } else { Ok(()) }
    }

    /// Prints a value that has no text form: as YAML if that was asked for, or else as JSON.
    pub fn data(self, value: &impl Serialize) -> Result<()> {
        let data = match self {
            Self::Text | Self::Json => serde_json::to_string_pretty(value)?,
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        ignore_broken_pipe(write(&data))
    }

    /// Prints JSON or YAML that the hub has already serialized.
    pub fn verbatim(data: &str) -> Result<()> {
        ignore_broken_pipe(write(data))
    }

    /// Reports a successful change: `message` in text mode, or else `value`.
    pub fn done(self, value: &impl Serialize, message: impl Into<Text>) -> Result<()> {
        self.show(value, |report| report.wrap(Self::tick(), message))
    }

    /// The check mark before a message of success. It is empty in a pipe.
    pub fn tick() -> Text {
        if io::stdout().is_terminal() { text![Tone::Good.on("✓"), " "] } else { text![] }
    }

    /// A table with a row for each item, or else the note `if_none`.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        if_none: impl Into<Text>,
        header: [&str; N],
        row: impl Fn(&T) -> [Text; N],
    ) -> Result<()> {
        if self.is_text() && items.is_empty() {
            super::note(if_none);
            return Ok(());
        }
        self.show(&items, |report| report.table(header, items.iter().map(row)))
    }

    /// One item of a stream: a line of JSON, or a YAML document.
    pub fn item(self, value: &impl Serialize, draw: impl FnOnce(&mut Report)) -> Result<()> {
        match self {
            Self::Text => print(draw),
            Self::Json => write(&serde_json::to_string(value)?),
            Self::Yaml => write(&format!("---\n{}", serde_saphyr::to_string(value)?)),
        }
    }
}

/// Ignores a closed pipe, so that `| head` neither stops the work nor hides an error.
fn ignore_broken_pipe(written: Result<()>) -> Result<()> {
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match written {
        Err(error) if error.downcast_ref().is_some_and(is_unread) => Ok(()),
        other => other,
    }
}

fn print(draw: impl FnOnce(&mut Report)) -> Result<()> {
    let mut report = Report::new(super::width(&Term::stdout()));
    draw(&mut report);
    let in_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    for line in report.lines {
        writeln!(stdout, "{}", line.render(in_colour))?;
    }
    Ok(stdout.flush()?)
}

fn write(data: &str) -> Result<()> {
    let end = if data.ends_with('\n') { "" } else { "\n" };
    Ok(write!(io::stdout(), "{}{end}", escape_controls(data))?)
}

/// Escapes the control characters that the JSON and YAML serializers leave in quoted strings.
fn escape_controls(data: &str) -> String {
    data.chars().fold(String::new(), |mut escaped, character| {
        if is_terminal_control(character) && !matches!(character, '\n' | '\t') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
        escaped
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_controls() {
        let message = "a\x1b[2J\u{9b}2J\u{7f}\u{202e}b";
        let json = escape_controls(&serde_json::to_string(message).unwrap());
        assert!(!json.contains(is_terminal_control), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), message);
    }

    #[test]
    fn yaml_quotes_what_has_controls() {
        let yaml = escape_controls(&serde_saphyr::to_string(&"a\x1b[2J\u{9b}b").unwrap());
        assert!(
            yaml.starts_with('"') && !yaml.trim_end().contains(is_terminal_control),
            "{yaml:?}"
        );
    }
}
