//! A reader's place in one stream of one task, which Nomad keeps as numbered files.

use std::collections::BTreeMap;

/// The most that is read at a time. A longer line comes in pieces.
const CHUNK_BYTES: u64 = 64 * 1024;

/// Each file's size, by its number.
pub type Sizes = BTreeMap<u64, u64>;

#[derive(Debug, Clone, Copy, Default)]
pub struct Cursor {
    file: u64,
    /// Where the next line starts.
    offset: u64,
    /// How far the file has been read. What lies past `offset` is an unfinished line.
    seen: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Read {
    pub file: u64,
    pub offset: u64,
    pub limit: u64,
    /// Nothing more will be written after these bytes.
    is_last: bool,
}

impl Cursor {
    pub fn at(file: u64, offset: u64) -> Self {
        Self { file, offset, seen: offset }
    }

    /// Whether Nomad has deleted lines before they were read.
    pub fn is_overtaken(&self, sizes: &Sizes) -> bool {
        sizes.keys().next().is_some_and(|oldest| *oldest > self.file)
    }

    /// The next range to read, if any. With `is_final`, an unfinished last line is not waited for.
    pub fn next(&mut self, sizes: &Sizes, is_final: bool) -> Option<Read> {
        let mut files = sizes.range(self.file..).peekable();
        while let Some((&file, &size)) = files.next() {
            if file != self.file || size < self.seen {
                *self = Self::at(file, 0);
            }
            let is_closed = is_final || files.peek().is_some();
            if size > if is_closed { self.offset } else { self.seen } {
                let (offset, limit) = (self.offset, CHUNK_BYTES.min(size - self.offset));
                let is_last = is_closed && offset + limit == size;
                return Some(Read { file, offset, limit, is_last });
            }
        }
        None
    }

    /// Moves past the whole lines among the `bytes` that `read` gave, and returns them.
    pub fn advance(&mut self, read: Read, bytes: &[u8]) -> Vec<String> {
        self.seen = read.offset + read.limit;
        let is_short = (bytes.len() as u64) < read.limit;
        let unfinished = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
        let is_endless = unfinished as u64 == CHUNK_BYTES;
        let left = if read.is_last || is_short || is_endless { 0 } else { unfinished };
        self.offset = self.seen - left as u64;
        String::from_utf8_lossy(&bytes[..bytes.len() - left]).lines().map(str::to_owned).collect()
    }
}

/// Where the last `lines` lines start in the `end` of a file. The first line of `end` may lack its
/// beginning, unless `is_whole`.
pub fn start_of_tail(end: &[u8], lines: u32, is_whole: bool) -> usize {
    let body = end.strip_suffix(b"\n").unwrap_or(end);
    let starts = body.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
    let starts = starts.map(|(position, _)| position + 1).chain(is_whole.then_some(0));
    starts.take(lines as usize).last().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(cursor: &mut Cursor, files: &[Vec<u8>], is_final: bool) -> Vec<String> {
        let sizes = (0..).zip(files.iter().map(|file| file.len() as u64)).collect();
        let mut lines = Vec::new();
        while let Some(read) = cursor.next(&sizes, is_final) {
            let [file, offset, limit] =
                [read.file, read.offset, read.limit].map(|it| usize::try_from(it).unwrap());
            lines.extend(cursor.advance(read, &files[file][offset..][..limit]));
        }
        lines
    }

    #[test]
    fn every_line_comes_once_and_whole_however_the_files_grow_and_rotate() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let lines: Vec<_> =
                (0..60).map(|n| format!("{n} {}", "é".repeat(random.usize(..3000)))).collect();
            let (mut cursor, mut files, mut read) =
                (Cursor::default(), vec![Vec::new()], Vec::new());
            for line in &lines {
                if random.u8(..20) == 0 {
                    files.push(Vec::new());
                }
                for piece in format!("{line}\n").as_bytes().chunks(random.usize(500..5000)) {
                    files.last_mut().unwrap().extend(piece);
                    if random.u64(..=seed) == 0 {
                        read.extend(drain(&mut cursor, &files, false));
                    }
                }
            }
            read.extend(drain(&mut cursor, &files, false));
            assert!(read == lines, "seed {seed}");
        }
    }

    #[test]
    fn an_unfinished_line_waits_for_the_end_and_an_endless_one_comes_in_pieces() {
        let (mut cursor, files) = (Cursor::default(), [b"one\r\n\xfftwo".to_vec()]);
        assert_eq!(drain(&mut cursor, &files, false), ["one"]);
        assert_eq!(drain(&mut cursor, &files, true), ["\u{fffd}two"]);

        let pieces = drain(&mut Cursor::default(), &[vec![b'x'; 150_000]], true);
        assert_eq!(pieces.iter().map(String::len).collect::<Vec<_>>(), [65_536, 65_536, 18_928]);
    }

    #[test]
    fn a_reader_that_rotation_has_overtaken_goes_on_with_the_oldest_file() {
        let (mut cursor, sizes) = (Cursor::at(1, 7), Sizes::from([(3, 5), (4, 5)]));
        assert!(cursor.is_overtaken(&sizes));
        let read = cursor.next(&sizes, false).unwrap();
        assert_eq!((read.file, read.offset, cursor.is_overtaken(&sizes)), (3, 0, false));
    }

    #[test]
    fn a_tail_starts_at_a_line() {
        for (lines, is_whole, tail) in
            [(1, true, "c\n"), (9, false, "b\nc\n"), (9, true, "a\nb\nc\n")]
        {
            assert_eq!(&"a\nb\nc\n"[start_of_tail(b"a\nb\nc\n", lines, is_whole)..], tail);
        }
    }
}
