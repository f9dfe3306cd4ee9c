//! Work under way: a block that is redrawn in a terminal, and a line for each change elsewhere.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::{Report, Text, Tone, for_stderr, text};

/// One row of the progress display, such as one cluster.
#[derive(Clone)]
pub struct Row {
    name: String,
    state: Text,
    detail: Text,
}

impl Row {
    pub fn new(name: impl Display, state: impl Into<Text>, detail: impl Into<Text>) -> Self {
        Self { name: name.to_string(), state: state.into(), detail: detail.into() }
    }

    pub fn in_one_line(&self) -> Text {
        let said = [Text::from(&self.name), self.state.clone(), self.detail.clone()];
        Text::join(said.into_iter().filter(|it| !it.is_empty()), ": ")
    }
}

/// The progress display. It is cleared from the terminal when dropped.
pub struct Progress {
    bar: ProgressBar,
    printed: BTreeMap<String, Text>,
}

impl Progress {
    pub fn start(title: impl Into<Text>) -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix} {elapsed:.dim}{msg}")
            .expect("the template is valid")
            .tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ");
        let bar = ProgressBar::new_spinner()
            .with_style(style)
            .with_prefix(for_stderr(&title.into()))
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, printed: BTreeMap::new() }
    }

    /// Ends without clearing, which would miss a line once a Ctrl-C has moved the cursor.
    pub fn leave_on_screen(self) {
        if !self.bar.is_hidden() {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
            super::note("");
        }
    }

    /// Shows `parts`. Put the most important first, since not all may fit.
    pub fn update(&mut self, parts: &[Row]) {
        if self.bar.is_hidden() {
            for part in parts {
                let line = text!["  ", part.in_one_line()];
                if self.printed.insert(part.name.clone(), line.clone()).as_ref() != Some(&line) {
                    super::note(line);
                }
            }
        } else {
            let (rows, columns) = Term::stderr().size();
            // What scrolls off the top cannot be redrawn.
            let lines = block(parts, columns.into(), usize::from(rows).saturating_sub(3));
            let lines = lines.iter().map(|line| "\n".to_owned() + &for_stderr(line));
            self.bar.set_message(lines.collect::<String>());
        }
    }
}

fn block(parts: &[Row], width: usize, height: usize) -> Vec<Text> {
    let (count, mut lines) = (parts.len(), Vec::new());
    let name_width = parts.iter().map(|it| it.name.len()).max().unwrap_or_default();
    // As wide as the longest phase, so that the details hold still.
    let state_width = parts.iter().map(|it| it.state.width()).fold(11, usize::max);
    for (index, Row { name, state, detail }) in parts.iter().cloned().enumerate() {
        let mut part = Report::new(Some(width));
        let name = Text::from(name).padded(name_width + 2);
        part.wrap(text!["  ", name, state.padded(state_width + 2)], detail);

        if index > 0 && lines.len() + part.lines.len() > height {
            lines.push(Tone::Dim.on(format_args!("  and {} more", count - index)));
            break;
        }
        lines.extend(part.lines.into_iter().take(height));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_fleet_is_cut_to_the_height_of_the_terminal() {
        let parts: Vec<_> = (0..10_000).map(|n| Row::new(format!("c{n}"), "pending", "")).collect();
        let lines: Vec<_> = block(&parts, 80, 2).iter().map(|line| line.render(false)).collect();
        assert_eq!(lines, ["  c0     pending", "  c1     pending", "  and 9998 more"]);
    }
}
