//! A shell around a command, which stays until all of the command's output has arrived.
//!
//! Nomad's Docker driver drops whatever it has not yet forwarded when a command exits. On a busy
//! node it can also report an exit with 0 before Docker has started the command. So the shell
//! prints a marker between the parts of its output, and then sleeps until the agent ends it:
//!
//! ```text
//! stdout: MARKER pid MARKER (waits for a line) MARKER output MARKER exit-code MARKER
//! stderr:                                             errors MARKER
//! ```

use std::fmt::Write;
use std::mem::take;

use nomadpaas_shared::api::exec::ExecOutput;
use nomadpaas_shared::model::Blob;
use uuid::Uuid;

const SHELL: &str = "/bin/sh";

/// Starts a marker. It is in no argument of the shell, so `ps` cannot print a whole marker.
const RECORD_SEPARATOR: u8 = 0o36;

/// `$0` is the rest of the marker, and the arguments are the command.
const SCRIPT: &str = concat!(
    // Ctrl-C is for the command. `TERM` takes effect once that has ended, so it is never orphaned.
    "trap : INT QUIT; trap exit TERM; set -f; ",
    r#"mark() { printf '\036%s%s' "$0" "$1"; }; "#,
    "mark $$; mark; read -r _ || exit; mark; (",
    r#"for _w; do _w=$(printf "${_w}x"); set -- "$@" "${_w%x}"; shift; done; "#,
    // Some shells drop variables whose names have a dot or a hyphen. This puts them back.
    r#"IFS=$(printf '\nx'); IFS=${IFS%x}; "#,
    r#"for _w in $({ tr '\0\n' '\n\1' </proc/$$/environ | grep '^[^=]*[.-][^=]*='; } 2>/dev/null); "#,
    r#"do set -- env "$(printf %s "$_w" | tr '\1' '\n')" "$@"; done; "#,
    r#"exec "$@"); mark $?; mark; [ -t 1 ] || mark >&2; "#,
    // The sleep runs out only if the agent dies before it ends the shell.
    "exec sleep 3600",
);

/// Reads the wrapper's output, and tells the command's own from the rest.
pub struct Wrapper {
    name: String,
    has_terminal: bool,
    stdout: Parts,
    stderr: Parts,
    pid: Vec<u8>,
    code: Vec<u8>,
}

/// Splits a stream at each marker, wherever its chunks end.
struct Parts {
    marker: Vec<u8>,
    /// Which part is being read, such as [`OUTPUT`]: the number of markers seen so far.
    index: usize,
    /// The start of what may turn out to be a marker.
    buffered: Vec<u8>,
}

/// The parts of standard output.
const PID: usize = 1;
const OUTPUT: usize = 3;
const CODE: usize = 4;

impl Wrapper {
    pub fn new(has_terminal: bool) -> Self {
        let name = Uuid::new_v4().simple().to_string();
        let marker = [&[RECORD_SEPARATOR], name.as_bytes()].concat();
        let parts = || Parts { marker: marker.clone(), index: 0, buffered: Vec::new() };
        let (stdout, stderr) = (parts(), parts());
        Self { name, has_terminal, stdout, stderr, pid: Vec::new(), code: Vec::new() }
    }

    /// The command is passed in octal escapes, so that a `pkill -f` does not find its own wrapper.
    pub fn around(&self, command: &[String]) -> Vec<String> {
        let octal = |word: &String| {
            word.bytes().fold(String::new(), |mut text, byte| {
                let _ = write!(text, "\\{byte:03o}");
                text
            })
        };
        let shell = [SHELL, "-c", SCRIPT, &self.name].map(str::to_owned);
        shell.into_iter().chain(command.iter().map(octal)).collect()
    }

    /// Whether the shell is waiting for the line that starts the command, or is past that.
    pub fn is_ready(&self) -> bool {
        self.stdout.index > PID
    }

    /// The command's exit code, once all of its output has been read.
    pub fn exit_code(&self) -> Option<i32> {
        let is_complete = self.stdout.index > CODE && (self.has_terminal || self.stderr.index > 0);
        str::from_utf8(&self.code).ok().filter(|_| is_complete)?.parse().ok()
    }

    /// The command that ends the shell, as soon as that has no command running.
    pub fn release(&self) -> Option<Vec<String>> {
        let pid: u32 = str::from_utf8(&self.pid).ok().filter(|_| self.is_ready())?.parse().ok()?;
        Some(vec![SHELL.to_owned(), "-c".to_owned(), format!("kill {pid}")])
    }

    /// What the command itself wrote of this chunk of standard output.
    pub fn stdout(&mut self, chunk: &[u8]) -> Option<ExecOutput> {
        /// More than any number that the shell prints.
        const MAX_DIGITS: usize = 16;

        let mut data = Vec::new();
        self.stdout.split(chunk, |part, byte| match part {
            OUTPUT => data.push(byte),
            PID if self.pid.len() < MAX_DIGITS => self.pid.push(byte),
            CODE if self.code.len() < MAX_DIGITS => self.code.push(byte),
            _ => {}
        });
        (!data.is_empty()).then_some(ExecOutput::Stdout { data: Blob(data) })
    }

    /// What the command itself wrote of this chunk of standard error.
    pub fn stderr(&mut self, chunk: &[u8]) -> Option<ExecOutput> {
        let mut data = Vec::new();
        self.stderr.split(chunk, |part, byte| data.extend((part == 0).then_some(byte)));
        (!data.is_empty()).then_some(ExecOutput::Stderr { data: Blob(data) })
    }
}

impl Parts {
    /// Gives `emit` each byte that is in no marker, with the index of its part.
    fn split(&mut self, chunk: &[u8], mut emit: impl FnMut(usize, u8)) {
        for &byte in chunk {
            // A marker's first byte occurs in it only once, so no other can start within
            // `buffered`.
            if byte != self.marker[self.buffered.len()] {
                for earlier in take(&mut self.buffered) {
                    emit(self.index, earlier);
                }
            }
            if byte == self.marker[self.buffered.len()] {
                self.buffered.push(byte);
            } else {
                emit(self.index, byte);
            }
            if self.buffered.len() == self.marker.len() {
                self.buffered.clear();
                self.index += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    fn bytes(output: Option<ExecOutput>) -> Vec<u8> {
        match output {
            Some(ExecOutput::Stdout { data } | ExecOutput::Stderr { data }) => data.0,
            _ => Vec::new(),
        }
    }

    #[test]
    fn output_that_resembles_a_marker_passes_whole_in_chunks_of_any_size() {
        for size in 1..50 {
            let mut wrapper = Wrapper::new(true);
            let mark = format!("\x1e{}", wrapper.name);
            let output = format!("a\x1e\x1e{0}-{0}\x1e", &mark[..9]);
            let stream = format!("noise{mark}7{mark}\r\n{mark}{output}{mark}3{mark}late");
            let chunks = stream.as_bytes().chunks(size);
            let passed: Vec<_> = chunks.flat_map(|it| bytes(wrapper.stdout(it))).collect();
            assert_eq!((&passed[..], wrapper.exit_code()), (output.as_bytes(), Some(3)));
        }
    }

    #[test]
    fn the_shell_passes_on_arguments_variables_input_and_the_exit_code() {
        let script = r#"printf '[%s]' "$@"; cat; echo oops >&2; exit 7"#;
        let words = ["sh", "-c", script, "sh", "", "-n", "a  'b' %s\\ *\n", "é$HOME"];
        let (stdout, stderr, code) = run(&words, "input");
        assert_eq!((&*stdout, &*stderr), ("[][-n][a  'b' %s\\ *\n][é$HOME]input", "oops\n"));
        assert_eq!(code, 7);
        assert_eq!(run(&["printenv", "log.level"], "").0, "a b\nc\n");
        assert_eq!(run(&["/no/such/program"], "").2, 127);
    }

    /// Runs the wrapper on this machine, and ends it as the agent does.
    fn run(words: &[&str], input: &str) -> (String, String, i32) {
        let mut wrapper = Wrapper::new(false);
        let command = wrapper.around(&words.iter().map(ToString::to_string).collect::<Vec<_>>());
        let mut shell = Command::new(&command[0]);
        shell.args(&command[1..]).env("log.level", "a b\nc");
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        write!(shell.stdin.take().unwrap(), "\n{input}").unwrap();

        let (mut stdout, mut stderr, mut buffer) = (Vec::new(), Vec::new(), [0; 1]);
        while wrapper.stdout.index <= CODE {
            shell.stdout.as_mut().unwrap().read_exact(&mut buffer).unwrap();
            stdout.extend(bytes(wrapper.stdout(&buffer)));
        }
        while wrapper.exit_code().is_none() {
            shell.stderr.as_mut().unwrap().read_exact(&mut buffer).unwrap();
            stderr.extend(bytes(wrapper.stderr(&buffer)));
        }
        let release = wrapper.release().unwrap();
        assert!(Command::new(&release[0]).args(&release[1..]).status().unwrap().success());
        shell.wait().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (text(stdout), text(stderr), wrapper.exit_code().unwrap())
    }
}
