//! Programs that a test runs, with their output kept.

use std::fmt;
use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::wait::wait_for;
use crate::watchdog::Watchdog;
use crate::{Database, Json, difference};

/// A running program. Dropping it kills it, and shows its standard error if the test is failing.
pub struct Process {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    watchdog: Watchdog,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_into(command, None)
    }

    /// With `output`, standard output goes there and is not kept.
    #[track_caller]
    pub fn spawn_into(command: &mut Command, output: Option<Stdio>) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let output = output.unwrap_or_else(|| stdout.reopen().unwrap().into());
        command.stdin(Stdio::null()).stdout(output).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {shown}: {error}"));
        let pid = child.id().to_string();
        let watchdog = Watchdog::arm(Command::new("sh"), r#"kill -KILL "$1""#, &[pid.as_ref()]);
        Self { command: shown, child, stdout, stderr, watchdog }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// How it has ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap();
        if status.is_some() {
            // The id is free now, and may come to mean another process.
            self.watchdog.disarm();
        }
        status
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.status() {
            panic!("`{}` ended early, with {status}", self.command);
        }
    }

    /// Waits for `probe` to succeed, and fails at once if the program ends first.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
        wait_for(what, || {
            self.assert_running();
            probe()
        })
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        self.wait_for(what, || holds().then_some(()).ok_or_else(|| "it never happened".into()));
    }

    #[track_caller]
    pub fn wait_equal(&mut self, source: &Database, target: &Database) {
        self.wait_for("the target to equal the source", || difference(source, target).map_or(Ok(()), Err));
    }

    /// Waits for the program to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let status = wait_for("the program to end", || self.status().ok_or_else(|| "it still runs".into()));
        Outcome { command: self.command.clone(), status, stdout: read(&self.stdout), stderr: self.stderr() }
    }

    /// Sends `signal` to the program, which must still be running, and waits for it to end.
    #[track_caller]
    pub fn end(mut self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.finish()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        nix::sys::signal::kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Asks the program to stop, and expects it to exit with 0.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.end(Signal::SIGTERM).succeeds()
    }

    /// A program that is meant to end may have done so well.
    #[track_caller]
    pub fn kill(mut self) {
        // One that has ended but is not reaped yet can still be signalled.
        if self.status().is_none() {
            self.child.kill().unwrap();
            self.finish();
        } else {
            self.finish().succeeds();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog.disarm();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- standard error of `{}`\n{}", self.command, self.stderr());
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// How a program ended. Its assertions can be chained, and show all of its output when they fail.
pub struct Outcome {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}, but {self}");
        self
    }

    /// Expects all of `words` on standard output.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        self.expect(words, "output", &self.stdout);
        self
    }

    /// Expects all of `words` on standard error.
    #[track_caller]
    pub fn complains(self, words: &[&str]) -> Self {
        self.expect(words, "error", &self.stderr);
        self
    }

    #[track_caller]
    fn expect(&self, words: &[&str], stream: &str, text: &str) {
        for word in words {
            assert!(text.contains(word), "expected {word:?} on standard {stream}, but {self}");
        }
    }

    #[track_caller]
    pub fn conceals(self, secret: &str) -> Self {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "{secret:?} leaked: {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(
            f,
            "`{command}` ended with {status}\n--- standard output\n{stdout}--- standard error\n{stderr}"
        )
    }
}
