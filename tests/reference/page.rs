//! Builds Markdown that GitHub and mdBook show alike, and compares it with the committed page.

use std::collections::BTreeSet;
use std::fmt::Display;

use expect_test::expect_file;

use crate::in_repository;

#[derive(Default)]
pub struct Page {
    blocks: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    /// `source` says what to edit in order to change the page.
    pub fn new(source: &str, title: &str, introduction: &str) -> Self {
        let mut page = Self::default();
        page.add(format!("<!-- Generated from {source}. Rewrite it with `make reference`. -->"));
        page.heading(1, title);
        page.add(introduction);
        page
    }

    /// Adds a block of Markdown as it is.
    pub fn add(&mut self, markdown: impl Into<String>) {
        self.blocks.extend(Some(markdown.into()).filter(|it| !it.is_empty()));
    }

    pub fn heading(&mut self, level: usize, title: &str) {
        // A link to the second of two equal headings would lead to the first.
        assert!(self.anchors.insert(anchor(title)), "two headings are called {title}");
        self.add(format!("{} {title}", "#".repeat(level)));
    }

    pub fn code_block(&mut self, language: &str, text: &str) {
        self.add(format!("```{language}\n{}\n```", text.trim_matches('\n')));
    }

    /// Adds a table of Markdown cells, without the columns that are empty in every row.
    pub fn table<const N: usize>(&mut self, head: [&str; N], rows: &[[String; N]]) {
        if rows.is_empty() {
            return;
        }
        let used: Vec<_> = (0..N).filter(|&at| rows.iter().any(|it| !it[at].is_empty())).collect();
        let line = |row: [&str; N]| {
            let cells = used.iter().map(|&at| row[at].replace('|', "\\|").replace('\n', " "));
            format!("| {} |", join(cells, " | "))
        };
        let body = rows.iter().map(|row| line(row.each_ref().map(String::as_str)));
        self.add(join([line(head), line(["---"; N])].into_iter().chain(body), "\n"));
    }

    pub fn text(&self) -> String {
        self.blocks.join("\n\n") + "\n"
    }

    pub fn check(&self, file: &str) {
        check(file, &self.text());
    }
}

/// Fails unless the reference page `file` holds `text`. With `UPDATE_EXPECT=1`, writes it instead.
pub fn check(file: &str, text: &str) {
    println!("If docs/reference/{file} is out of date, run `make reference`.");
    expect_file![in_repository("docs/reference").join(file)].assert_eq(text);
}

pub fn code(text: impl Display) -> String {
    format!("`{text}`")
}

pub fn join(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

/// A list such as "`a`, `b`".
pub fn codes(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items.into_iter().map(code), ", ")
}

/// A link to a heading of the same page.
pub fn link(text: &str, heading: &str) -> String {
    format!("[{text}](#{})", anchor(heading))
}

fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

/// Turns a help text or a doc comment into one line of sentences. Backticks are its only markup.
pub fn prose(text: &str) -> String {
    let paragraphs = text.split("\n\n").filter(|it| !it.trim().is_empty()).map(|paragraph| {
        let line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
        if line.ends_with(['.', ':', '?', ']']) { line } else { line + "." }
    });
    escape(&join(paragraphs, " "))
}

/// Escapes what Markdown would take for markup, except between backticks.
pub fn escape(text: &str) -> String {
    let (mut escaped, mut is_code) = (String::new(), false);
    for character in text.chars() {
        is_code ^= character == '`';
        let starts_emphasis = character == '_' && !escaped.ends_with(char::is_alphanumeric);
        if !is_code && (starts_emphasis || "\\<*[]~$".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[test]
fn markup_is_escaped_outside_code_and_a_bar_everywhere_in_a_table() {
    let mut page = Page::default();
    page.table(["A", "B"], &[[prose("<NAME> or\n*.x\n\n`<on|off>`"), String::new()]]);
    assert_eq!(page.text(), "| A |\n| --- |\n| \\<NAME> or \\*.x. `<on\\|off>`. |\n");
}
