//! All output and prompts. Results go to standard output, and everything else to standard error.
//!
//! Start at [`Format`], which prints a result as text, JSON or YAML. Text is laid out by a
//! [`Report`], from lines of [`Text`]. This module uses no other.

mod format;
pub mod human;
mod progress;
mod report;
mod text;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use console::Term;
pub use format::Format;
pub use progress::{Progress, Row};
pub use report::Report;
pub use text::{Text, Tone};
pub(crate) use text::{cells, text};

/// Whether a person is at the terminal to watch and to answer.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn note(line: impl Into<Text>) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "{}", for_stderr(&line.into()));
}

pub fn warn(warning: impl Display) {
    explain(Tone::Warning.on("warning: "), warning);
}

/// Prints a note that is wrapped in a terminal, and stays one line in a log.
pub fn explain(lead: Text, body: impl Display) {
    let mut report = Report::new(width(&Term::stderr()));
    report.wrap(lead, body);
    report.lines.into_iter().for_each(note);
}

/// Prints a remark to standard error, but only if standard output is a terminal.
pub fn tty_note(remark: impl Display) {
    if io::stdout().is_terminal() {
        note(Tone::Dim.on(remark));
    }
}

/// Suggests a command of ours to a person, and nothing to a script.
pub fn hint(purpose: &str, command: impl Display) {
    if io::stderr().is_terminal() {
        note(suggestion(purpose, command));
    }
}

pub fn suggestion(purpose: &str, command: impl Display) -> Text {
    text![Tone::Dim.on(purpose), " ", Tone::Link.on(format_args!("nomadpaas {command}"))]
}

pub fn ask(question: &Text) -> io::Result<String> {
    write!(io::stderr(), "{} ", for_stderr(question))?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        note("");
    }
    Ok(answer.trim().to_owned())
}

/// Prompts without echoing what is typed.
pub fn ask_hidden(question: &Text) -> io::Result<String> {
    write!(io::stderr(), "{} ", for_stderr(question))?;
    Term::stderr().read_secure_line()
}

fn for_stderr(text: &Text) -> String {
    text.render(AutoStream::choice(&io::stderr()) != ColorChoice::Never)
}

/// The terminal's width in columns, or `None` for a pipe.
fn width(terminal: &Term) -> Option<usize> {
    terminal.is_term().then(|| terminal.size().1.into())
}
