//! Lays out lines, fields and tables for a terminal of some width, or for a pipe.

use super::{Text, Tone, text};

const GAP: usize = 2;

/// A last column with less room than this goes under its row.
const MIN_COLUMN_WIDTH: usize = 24;

pub struct Report {
    /// `None` for a pipe, where a row is one line and a table always has the same columns.
    width: Option<usize>,
    pub(super) lines: Vec<Text>,
}

impl Report {
    pub fn new(width: Option<usize>) -> Self {
        Self { width, lines: Vec::new() }
    }

    /// Adds a line without wrapping it.
    pub fn line(&mut self, line: impl Into<Text>) {
        self.lines.push(line.into());
    }

    /// An empty line, except at the top.
    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.line("");
        }
    }

    /// Adds `lead`, then `body` wrapped with a hanging indent.
    pub fn wrap(&mut self, lead: impl Into<Text>, body: impl Into<Text>) {
        let (mut lead, body) = (lead.into(), body.into());
        let Some(width) = self.width else { return self.line(lead.and(body).trimmed()) };
        if width.saturating_sub(lead.width()) < body.width().min(MIN_COLUMN_WIDTH) {
            self.line(lead.trimmed());
            lead = Text::from("    ");
        }
        let indent = lead.width();
        for line in body.wrapped(width.saturating_sub(indent)) {
            self.line(std::mem::take(&mut lead).padded(indent).and(line).trimmed());
        }
    }

    /// Adds aligned names and values, and leaves out those whose value is empty.
    pub fn fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Text)>) {
        let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let widest = fields.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        for (name, value) in fields {
            self.wrap(text!["  ", Tone::Dim.on(name).padded(widest + GAP)], value);
        }
    }

    /// Adds a table. Only the last column wraps, so put free text there.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [Text; N]>,
    ) {
        let rows: Vec<_> = rows.into_iter().collect();
        let is_shown =
            |column: &usize| self.width.is_none() || rows.iter().any(|it| !it[*column].is_empty());
        let columns: Vec<_> = (0..N).filter(is_shown).collect();
        let Some((&last, others)) = columns.split_last() else { return };
        let widest =
            |at: usize| rows.iter().map(|it| it[at].width()).fold(header[at].len(), usize::max);
        let others: Vec<_> = others.iter().map(|&at| (at, widest(at) + GAP)).collect();

        for row in [header.map(|title| Tone::Dim.on(title))].iter().chain(&rows) {
            let lead = others.iter().map(|&(at, width)| {
                let cell = if row[at].is_empty() { Tone::Dim.on("-") } else { row[at].clone() };
                cell.padded(width)
            });
            self.wrap(Text::join(lead, ""), row[last].clone());
        }
    }

    /// A table after a gap, or nothing if it has no rows.
    pub fn section<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [Text; N]>,
    ) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            self.gap();
            self.table(header, rows);
        }
    }

    /// What `draw` lays out, without colour.
    #[cfg(test)]
    pub fn to_plain_text(width: Option<usize>, draw: impl FnOnce(&mut Self)) -> String {
        let mut report = Self::new(width);
        draw(&mut report);
        report.lines.iter().map(|line| line.render(false) + "\n").collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::cells;

    fn fleet(width: Option<usize>) -> String {
        let message = "no agent has been heard for a minute or more";
        let rows = [cells!["東京", "", "online", ""], cells!["aws", "", "offline", message]];
        Report::to_plain_text(width, |it| it.table(["CLUSTER", "LABELS", "STATE", "MESSAGE"], rows))
    }

    #[test]
    fn in_a_pipe_a_row_is_one_line_with_every_column() {
        let expected = "\
CLUSTER  LABELS  STATE    MESSAGE
東京     -       online
aws      -       offline  no agent has been heard for a minute or more
";
        assert_eq!(fleet(None), expected);
    }

    #[test]
    fn in_a_terminal_the_last_column_wraps_and_empty_ones_go() {
        let expected = "\
CLUSTER  STATE    MESSAGE
東京     online
aws      offline  no agent has been heard for a
                  minute or more
";
        assert_eq!(fleet(Some(48)), expected);
    }

    #[test]
    fn in_a_narrow_terminal_long_text_goes_under_its_row() {
        let expected = "\
CLUSTER  STATE    MESSAGE
東京     online
aws      offline
    no agent has been heard
    for a minute or more
";
        assert_eq!(fleet(Some(30)), expected);
    }
}
