//! Reads a large JSON list or map as it arrives, so that its text is never in memory whole.

use reqwest::Response;
use serde::de::DeserializeOwned;

use super::Result;
use super::http::Http;

/// A list's items, or a map's keys and values in turn.
pub struct JsonStream<'a> {
    http: &'a Http,
    response: Response,
    splitter: Splitter,
}

impl<'a> JsonStream<'a> {
    pub fn new(http: &'a Http, response: Response) -> Self {
        Self { http, response, splitter: Splitter::default() }
    }

    pub async fn collect<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.for_each(|item| items.push(item)).await.map(|()| items)
    }

    pub async fn for_each<T: DeserializeOwned>(mut self, mut take: impl FnMut(T)) -> Result<()> {
        while let Some(item) = self.next().await? {
            take(item);
        }
        Ok(())
    }

    /// `None` at the closing bracket. An answer that ends before that is an error, not a short
    /// list.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let http = self.http;
        loop {
            match self.splitter.next().map_err(|error| http.unreadable(error))? {
                Split::Element(element) => return Ok(Some(element)),
                Split::End => break,
                Split::Incomplete => {
                    let chunk = self.response.chunk().await.map_err(|it| http.unreachable(&it))?;
                    self.splitter.push(&chunk.ok_or_else(|| http.unreadable("it was cut short"))?);
                }
            }
        }
        // A connection is used again only if its answer was read to the end.
        while let Ok(Some(_)) = self.response.chunk().await {}
        Ok(None)
    }
}

#[derive(Debug, PartialEq)]
enum Split<T> {
    Element(T),
    Incomplete,
    End,
}

#[derive(Default)]
struct Splitter {
    buffer: Vec<u8>,
    position: usize,
    is_open: bool,
}

impl Splitter {
    fn push(&mut self, chunk: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.position));
        self.buffer.extend_from_slice(chunk);
    }

    /// Parses the next element. It must not be a bare number, which could continue in the next
    /// chunk.
    fn next<T: DeserializeOwned>(&mut self) -> serde_json::Result<Split<T>> {
        loop {
            match (self.buffer.get(self.position), self.is_open) {
                (None, _) => return Ok(Split::Incomplete),
                // Go writes an empty list as `null`.
                (Some(b']' | b'}'), true) | (Some(b'n'), false) => return Ok(Split::End),
                (Some(b'[' | b'{'), false) => self.is_open = true,
                (Some(b',' | b':'), true) | (Some(b' ' | b'\t' | b'\r' | b'\n'), _) => {}
                (Some(_), true) => break,
                (Some(_), false) => {
                    return Err(serde::de::Error::custom("it is not a JSON list or object"));
                }
            }
            self.position += 1;
        }
        let mut values =
            serde_json::Deserializer::from_slice(&self.buffer[self.position..]).into_iter();
        match values.next() {
            Some(Ok(element)) => {
                self.position += values.byte_offset();
                Ok(Split::Element(element))
            }
            Some(Err(error)) if !error.is_eof() => Err(error),
            _ => Ok(Split::Incomplete),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_elements_are_the_same_wherever_the_text_is_cut() {
        let text = r#" {"a]": ["é\"}", {"n": -1.5e3, "t": true}], "b" : null} "#;
        for size in 1..=text.len() {
            let (mut splitter, mut chunks) = (Splitter::default(), text.as_bytes().chunks(size));
            let mut elements = Vec::new();
            loop {
                match splitter.next::<Value>().unwrap() {
                    Split::Element(element) => elements.push(element),
                    Split::Incomplete => splitter.push(chunks.next().unwrap()),
                    Split::End => break,
                }
            }
            assert_eq!(
                json!(elements),
                json!(["a]", ["é\"}", {"n": -1500.0, "t": true}], "b", null])
            );
        }
    }
}
