//! One line of coloured text. All text for people goes through here, so this is the one place that
//! strips the escape sequences which a container's log or another user's message may hold.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use console::{measure_text_width, strip_ansi_codes};

/// What a piece of text means. The colours are the terminal's own, so they suit its theme.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Bold,
    Dim,
    Good,
    Busy,
    Warning,
    Bad,
    Error,
    /// Something to open or to type.
    Link,
    /// A colour for each numbered source of log lines.
    Source(usize),
}

impl Tone {
    pub fn on(self, words: impl Display) -> Text {
        Text(vec![(self, printable(&words.to_string()))])
    }

    fn style(self) -> Style {
        use AnsiColor::{Blue, BrightBlue, BrightMagenta, Cyan, Green, Magenta, Red, Yellow};
        const SOURCES: [AnsiColor; 6] = [Cyan, Magenta, Green, BrightBlue, Yellow, BrightMagenta];
        match self {
            Self::Plain => Style::new(),
            Self::Bold => Style::new().bold(),
            Self::Dim => Style::new().dimmed(),
            Self::Good => Green.on_default(),
            Self::Busy => Blue.on_default().bold(),
            Self::Warning => Yellow.on_default(),
            Self::Bad => Red.on_default(),
            Self::Error => Red.on_default().bold(),
            Self::Link => Cyan.on_default(),
            Self::Source(number) => SOURCES[number % SOURCES.len()].on_default(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text(Vec<(Tone, String)>);

/// Joins [`Text`] and anything that displays.
macro_rules! text {
    ($($part:expr),* $(,)?) => {
        $crate::terminal::Text::default()$(.and($part))*
    };
}

/// A row of a table.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => {
        [$($crate::terminal::Text::from($cell)),*]
    };
}

pub(crate) use {cells, text};

impl<T: Display> From<T> for Text {
    fn from(words: T) -> Self {
        Tone::Plain.on(words)
    }
}

impl Text {
    /// Keeps the tabs, and so has no known width.
    pub fn with_tabs(words: &str) -> Self {
        Self(vec![(Tone::Plain, words.split('\t').map(printable).collect::<Vec<_>>().join("\t"))])
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        parts.into_iter().reduce(|all, next| all.and(separator).and(next)).unwrap_or_default()
    }

    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, words)| words.is_empty())
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, words)| measure_text_width(words)).sum()
    }

    pub fn padded(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.and(" ".repeat(missing))
    }

    pub fn trimmed(mut self) -> Self {
        while let Some((_, last)) = self.0.last_mut() {
            last.truncate(last.trim_end().len());
            if !last.is_empty() {
                break;
            }
            self.0.pop();
        }
        self
    }

    /// Breaks between words only, so that an address or an id can still be copied.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        let (mut lines, mut line, mut used) = (Vec::new(), Self::default(), 0);
        for (tone, words) in &self.0 {
            for word in words.split_inclusive(' ') {
                let needed = measure_text_width(word.trim_end());
                if used > 0 && needed > 0 && used + needed > width {
                    lines.push(std::mem::take(&mut line).trimmed());
                    used = 0;
                }
                used += measure_text_width(word);
                match line.0.last_mut() {
                    Some((last, words)) if last == tone => words.push_str(word),
                    _ => line.0.push((*tone, word.to_owned())),
                }
            }
        }
        lines.push(line.trimmed());
        lines
    }

    pub fn render(&self, in_colour: bool) -> String {
        self.0.iter().fold(String::new(), |mut all, (tone, words)| {
            let style = if in_colour && !words.is_empty() { tone.style() } else { Style::new() };
            let _ = write!(all, "{style}{words}{style:#}");
            all
        })
    }
}

/// Whether this is a control character, or a mark that changes the direction of text.
pub fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn printable(words: &str) -> String {
    strip_ansi_codes(words).replace(['\n', '\t'], " ").replace(is_terminal_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_foreign_text_steers_the_terminal() {
        for hostile in
            ["\x1b[2J", "\x1b]0;title\x07", "\x1b]52;c;aGk=\x1b\\", "\u{9b}2J", "\r", "\u{202e}"]
        {
            let line = format!("before{hostile}\nafter");
            for text in [Text::from(&line), Text::with_tabs(&line), Tone::Bad.on(&line)] {
                let shown = text.render(false);
                assert!(!shown.contains(is_terminal_control), "{shown:?}");
                assert!(shown.starts_with("before") && shown.ends_with(" after"), "{shown:?}");
            }
        }
    }

    #[test]
    fn an_apps_own_colours_leave_no_litter() {
        assert_eq!(Text::with_tabs("\x1b[1;31mERROR\x1b[0m\tdisk").render(true), "ERROR\tdisk");
    }

    #[test]
    fn colour_is_the_only_difference_between_the_two_renderings() {
        let text = text!["shop is ", Tone::Good.on("healthy")];
        assert_eq!(text.render(false), "shop is healthy");
        assert_eq!(text.render(true), "shop is \x1b[32mhealthy\x1b[0m");
    }

    #[test]
    fn wrapping_counts_columns_and_splits_no_word() {
        let lines = Text::from("日本語 ab https://shop.acme.example c").wrapped(8);
        let lines: Vec<_> = lines.iter().map(|line| line.render(false)).collect();
        assert_eq!(lines, ["日本語", "ab", "https://shop.acme.example", "c"]);
    }
}
