//! An answer that arrives line by line.

use std::collections::VecDeque;
use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use reqwest::Response;

/// Far more than the hub puts in one line.
const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;

pub struct Lines {
    response: Response,
    unread: VecDeque<u8>,
}

impl Lines {
    pub(super) fn new(response: Response) -> Self {
        Self { response, unread: VecDeque::new() }
    }

    /// The next line that is not empty, or `None` once the hub has ended the stream.
    pub async fn next(&mut self) -> Result<Option<String>> {
        loop {
            while self.unread.contains(&b'\n') {
                let mut line = String::new();
                self.unread.read_line(&mut line)?;
                if !line.trim().is_empty() {
                    return Ok(Some(line));
                }
            }
            ensure!(self.unread.len() <= MAX_LINE_BYTES, "the stream has a line with no end");
            let chunk = self.response.chunk().await.ok().context("the hub's stream broke off")?;
            let Some(chunk) = chunk else { return Ok(None) };
            self.unread.extend(&chunk);
        }
    }
}
