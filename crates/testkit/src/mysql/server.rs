//! The life of one MySQL or MariaDB server on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use super::installation::{Flavor, Folder};
use crate::postgres::free_port;
use crate::{Authority, Process, Shutdown};

/// What Wakeline needs of a source.
const FOR_CAPTURE: &[&str] =
    &["log-bin=binlog", "binlog-format=ROW", "binlog-row-metadata=FULL", "character-set-server=utf8mb4"];

/// Small and quick. Without fsync a server still survives its own crash, if not the machine's.
const FOR_TESTS: &[&str] = &[
    "innodb-flush-log-at-trx-commit=2",
    "innodb-flush-method=nosync",
    "innodb-doublewrite=OFF",
    "innodb-buffer-pool-size=64M",
    "innodb-use-native-aio=OFF",
    "sync-binlog=0",
    "performance-schema=OFF",
    "max-connections=500",
    "max-allowed-packet=256M",
];
const FOR_MYSQL_TESTS: &[&str] = &[
    "innodb-redo-log-capacity=16M",
    "innodb-log-writer-threads=OFF",
    "cte-max-recursion-depth=1000000",
    "gtid-mode=ON",
    "enforce-gtid-consistency=ON",
];
const FOR_MARIADB_TESTS: &[&str] = &["innodb-log-file-size=16M", "max-recursive-iterations=1000000"];

/// A server with a row binlog, on which `root` needs no password. It is stopped and deleted when
/// its last handle and database are dropped, or when this process ends in any way.
#[derive(Clone)]
pub struct Mysql(Arc<Instance>);

struct Instance {
    flavor: Flavor,
    port: u16,
    settings: Mutex<Vec<String>>,
    process: Mutex<Option<Process>>,
    folder: Folder,
}

impl Mysql {
    /// The one server of a flavor for all tests that leave the server itself alone.
    pub fn shared(flavor: Flavor) -> Self {
        static SERVERS: [OnceLock<Mysql>; 2] = [OnceLock::new(), OnceLock::new()];
        SERVERS[flavor as usize].get_or_init(|| Self::private(flavor, &[])).clone()
    }

    /// A server for one test. `settings` are options without their dashes, as in `gtid-mode=OFF`.
    pub fn private(flavor: Flavor, settings: &[&str]) -> Self {
        let own = if flavor == Flavor::Mysql { FOR_MYSQL_TESTS } else { FOR_MARIADB_TESTS };
        Self::durable(flavor, &[FOR_TESTS, own, settings].concat())
    }

    /// A server with its own defaults, but for the binlog, the character set and `settings`.
    pub fn durable(flavor: Flavor, settings: &[&str]) -> Self {
        let (port, folder) = (free_port(), Folder::new());
        let server =
            Self(Arc::new(Instance { flavor, port, settings: <_>::default(), process: None.into(), folder }));
        copy(&flavor.template(), &server.data());
        let [socket, pid] = ["socket", "pid"].map(|name| server.path(name).display().to_string());
        server.configure(&["bind-address=127.0.0.1", &format!("port={port}"), &format!("server-id={port}")]);
        server.configure(&[&format!("socket={socket}"), &format!("pid-file={pid}")]);
        server.configure(&[&format!("tmpdir={}", server.0.folder.path.display())]);
        server.configure(match flavor {
            Flavor::Mysql => &["loose-mysqlx=OFF", "auto-generate-certs=OFF"],
            Flavor::Mariadb => &["loose-feedback=OFF"],
        });
        server.configure(&[FOR_CAPTURE, settings].concat());
        server.start();
        server
    }

    pub fn flavor(&self) -> Flavor {
        self.0.flavor
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// `login` is a user's name, or name and password with a colon between them.
    pub fn url(&self, login: &str, database: &str) -> String {
        format!("mysql://{login}@127.0.0.1:{}/{database}", self.port())
    }

    pub fn process_id(&self) -> u32 {
        self.0.process.lock().unwrap().as_ref().expect("the server is down").id()
    }

    /// Adds options for the next start. Later ones override earlier ones.
    pub fn configure(&self, settings: &[&str]) {
        self.0.settings.lock().unwrap().extend(settings.iter().map(|setting| format!("--{setting}")));
    }

    #[track_caller]
    pub fn start(&self) {
        let mut command = self.flavor().server(&self.data());
        let mut process = Process::spawn(command.args(self.0.settings.lock().unwrap().iter()));
        process
            .wait_for("the server to start", || self.try_administer("DO 1").map_err(|error| error.message));
        *self.0.process.lock().unwrap() = Some(process);
    }

    /// An immediate shutdown is a SIGKILL. That loses no commit, so the server comes back as one that syncs them.
    #[track_caller]
    pub fn stop(&self, how: Shutdown) {
        let process = self.0.process.lock().unwrap().take().expect("the server is down");
        match how {
            Shutdown::Fast => drop(process.stop()),
            Shutdown::Immediate => {
                process.kill();
                self.configure(&["sync-binlog=1", "innodb-flush-log-at-trx-commit=1"]);
            }
        }
    }

    #[track_caller]
    pub fn restart(&self, how: Shutdown) {
        self.stop(how);
        self.start();
    }

    /// Crashes and starts again. The tables keep what `unsynced` has done, and the binlog does not.
    pub fn lose_power(&self, unsynced: impl FnOnce()) {
        let index = fs::read_to_string(self.data().join("binlog.index")).unwrap();
        let newest = self.data().join(index.lines().last().unwrap());
        let synced = fs::read(&newest).unwrap();
        unsynced();
        self.administer("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS");
        self.0.process.lock().unwrap().take().expect("the server is down").kill();
        fs::write(newest, synced).unwrap();
        self.start();
    }

    /// Keeps a copy of the server's files, binlog included, as a snapshot of its disk would.
    pub fn back_up(&self) {
        self.stop(Shutdown::Fast);
        copy(&self.data(), &self.path("backup"));
        self.start();
    }

    pub fn restore(&self) {
        self.stop(Shutdown::Immediate);
        copy(&self.path("backup"), &self.data());
        self.start();
    }

    /// From now on the server offers TLS, which an account with `REQUIRE SSL` must use. The
    /// certificate names `localhost` only, so that `127.0.0.1` serves as a wrong host name.
    pub fn offer_tls(&self, authority: &Authority) {
        let (certificate, key) = authority.issue_for_localhost();
        for (option, text) in [("ssl-cert", certificate), ("ssl-key", key)] {
            fs::write(self.path(option), text).unwrap();
            self.configure(&[&format!("{option}={}", self.path(option).display())]);
        }
        self.restart(Shutdown::Immediate);
    }

    /// The folder that holds the tables and the binlog.
    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.folder.path.join(name)
    }
}

fn copy(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    Process::spawn(Command::new("cp").arg("-Rp").args([from, to])).finish().succeeds();
}
