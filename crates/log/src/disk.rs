//! All file access, behind traits so that tests can put a simulated disk under the real code.

use std::fs::{self, DirBuilder, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use wakeline_core::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Makes the file, or empties it.
    Create,
}

/// One folder. A change to its names is durable only after `sync`.
pub(crate) trait Disk: Send + Sync {
    /// Makes the folder itself, durably.
    fn make(&self) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// For salts. It is here so that a simulation replays exactly from its seed.
    fn random(&self) -> u32;
}

pub(crate) trait DiskFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()>;
    fn cut(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

impl Disk for PathBuf {
    fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self)?;
        fs::File::open(self.join(".."))?.sync_all()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let create = access == Access::Create;
        let mut options = OpenOptions::new();
        options.read(true).write(access != Access::Read).create(create).truncate(create).mode(0o600);
        Ok(Box::new(options.open(self.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.join(from), self.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(self)?.sync_all()
    }

    fn random(&self) -> u32 {
        RandomState::new().hash_one(self) as u32
    }
}

impl DiskFile for fs::File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, at)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// A [`Disk`] whose errors name the path and the fix.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub disk: Box<dyn Disk>,
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), disk: Box::new(path.to_path_buf()) }
    }

    pub fn make(&self) -> Result<()> {
        self.disk.make().map_err(failed("create", &self.path))
    }

    /// Empty if there is no folder.
    pub fn list(&self) -> Result<Vec<String>> {
        match self.disk.list() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(failed("list", &self.path)),
        }
    }

    pub fn open(&self, name: &str, access: Access) -> Result<File> {
        let path = self.path.join(name);
        Ok(File { file: self.disk.open(name, access).map_err(failed("open", &path))?, path })
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.disk.rename(from, to).map_err(failed("rename", &self.path.join(from)))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.disk.remove(name).map_err(failed("delete", &self.path.join(name)))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync().map_err(failed("fsync", &self.path))
    }

    pub fn damage(&self, what: impl fmt::Display) -> Error {
        damage(format_args!("{}: {what}", self.path.display()))
    }
}

pub(crate) struct File {
    pub path: PathBuf,
    file: Box<dyn DiskFile>,
}

impl File {
    pub fn length(&self) -> Result<u64> {
        self.file.length().map_err(failed("read", &self.path))
    }

    pub fn read(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read(at, bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damage(at, "the file ends too soon"),
            _ => failed("read", &self.path)(error),
        })
    }

    pub fn write(&self, at: u64, bytes: &[u8]) -> Result<()> {
        self.file.write(at, bytes).map_err(failed("write", &self.path))
    }

    pub fn cut(&self, length: u64) -> Result<()> {
        self.file.cut(length).map_err(failed("truncate", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(failed("fsync", &self.path))
    }

    pub fn damage(&self, at: u64, what: impl fmt::Display) -> Error {
        damage(format_args!("{} at byte {at}: {what}", self.path.display()))
    }
}

pub(crate) fn damage(what: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Damage, format_args!("the change log is damaged: {what}"))
        .with_fix("stop Wakeline and delete the state folder; the log is rebuilt from the source")
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let fix = match error.kind() {
            io::ErrorKind::NotFound => return damage(format_args!("{} is missing", path.display())),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "the disk is full: free some space or lower log_limit, then start again"
            }
            io::ErrorKind::PermissionDenied => "run as the user who owns the state folder",
            _ => "check the disk that holds the state folder, then start again",
        };
        let cause = format!("the change log cannot {action} {}: {error}", path.display());
        Error::new(ErrorKind::Setup, cause).with_fix(fix)
    }
}
