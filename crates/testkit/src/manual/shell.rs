//! A reader's terminal: one bash, whose variables and background jobs last from script to script.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::postgres::servers_folder;
use crate::wait::wait_for;
use crate::watchdog::Watchdog;

/// Dropping it kills all that it has started, and shows the session if the test is failing.
pub(super) struct Shell {
    bash: Child,
    /// For each script: its text, its output, and at its end its exit status.
    records: TempDir,
    scripts: usize,
    watchdog: Option<Watchdog>,
}

impl Shell {
    /// In `home`, with `program` on the path, and no variable that could point it at another server.
    pub fn new(program: &Path, home: &Path) -> Self {
        let records = TempDir::with_prefix("wakeline-shell-").unwrap();
        let path =
            format!("{}:/usr/bin:/bin:{}/duckdb/bin", program.parent().unwrap().display(), servers_folder());
        let mut bash = Command::new("bash");
        bash.env_clear()
            .env("PATH", path)
            .env("HOME", home)
            .env("RECORDS", records.path())
            .env("LANG", "C.UTF-8");
        let bash = bash.current_dir(home).process_group(0).stdin(Stdio::piped()).spawn().unwrap();
        // Bash is not reaped before this has run, so the group's id cannot have passed to another.
        let group = bash.id().to_string();
        let watchdog = Watchdog::arm(Command::new("sh"), r#"kill -s KILL -- "-$1""#, &[group.as_ref()]);
        let mut shell = Self { bash, records, scripts: 0, watchdog: Some(watchdog) };
        shell.send(r#"set -eo pipefail; trap 'echo $? >"$record.status"' EXIT"#);
        shell
    }

    fn send(&mut self, line: &str) {
        writeln!(self.bash.stdin.as_mut().unwrap(), "{line}").expect("the shell has ended");
    }

    fn record(&self, script: usize, part: &str) -> String {
        let bytes = fs::read(self.records.path().join(format!("{script}.{part}"))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The exit status, and both kinds of output. Unless the script `may_fail`, its first failure ends the shell.
    pub fn run(&mut self, script: &str, may_fail: bool) -> (i32, String) {
        self.scripts += 1;
        let number = self.scripts;
        fs::write(self.records.path().join(format!("{number}.sh")), script).unwrap();
        let tolerance = if may_fail { "&& :" } else { "" };
        self.send(&format!(
            r#"record=$RECORDS/{number}; . "$record.sh" </dev/null >>"$record.out" 2>&1 {tolerance}; echo $? >"$record.status""#
        ));
        let status =
            wait_for(script, || self.record(number, "status").trim().parse().or(Err("it still runs".into())));
        (status, self.record(number, "out"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        drop(self.watchdog.take());
        let _ = self.bash.wait();
        for script in (1..=self.scripts).filter(|_| std::thread::panicking()) {
            eprintln!("$ {}\n{}", self.record(script, "sh").trim_end(), self.record(script, "out"));
        }
    }
}
