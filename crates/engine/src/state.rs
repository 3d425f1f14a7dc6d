//! The state folder: private to its user, and owned by one process at a time.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::Durability;
use wakeline_core::{Error, ErrorKind, Result};

use crate::document::json;
use crate::project::{plain, short_hash};

const LOCK: &str = "lock";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Note<T> {
    format: u32,
    content: T,
}

#[derive(Clone, Debug)]
pub struct StateFolder(pub PathBuf);

/// Held for as long as the folder is owned. The system frees it however the process ends.
pub struct Ownership(#[allow(dead_code, reason = "closing the file frees the lock")] File);

impl StateFolder {
    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog.db")
    }

    pub fn status(&self) -> PathBuf {
        self.0.join("status.json")
    }

    pub fn log(&self, server: &str) -> PathBuf {
        self.0.join(format!("log-{}-{}", plain(server), short_hash(&[server])))
    }

    pub fn has_logs(&self) -> bool {
        let mut entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().starts_with("log-"))
    }

    /// Creates the folder if need be.
    pub fn own(&self) -> Result<Ownership> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .map_err(|error| file_error(&self.0, &error))?;
        let lock = create_private(&self.0.join(LOCK))?;
        // `status` holds the lock for an instant to see whether anyone else does.
        for _ in 0..20 {
            match lock.try_lock() {
                Ok(()) => return Ok(Ownership(lock)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(25)),
                Err(TryLockError::Error(error)) => return Err(file_error(&self.0, &error)),
            }
        }
        Err(Error::new(
            ErrorKind::Setup,
            format_args!("another Wakeline process is using the state folder {}", self.0.display()),
        )
        .with_fix("stop that process, or give this one a state folder of its own"))
    }

    /// What [`Self::remember`] has stored under `file`.
    pub fn recall<T: DeserializeOwned + Default>(&self, file: &str) -> Result<T> {
        let path = self.0.join(file);
        let Some(text) = read_file(&path)? else { return Ok(T::default()) };
        let cause = match serde_json::from_slice(&text) {
            Ok(Note { format: FORMAT, content }) => return Ok(content),
            Ok(Note { format, .. }) => format!("it has format {format}"),
            Err(error) => error.to_string(),
        };
        Err(Error::new(ErrorKind::Damage, format_args!("cannot read {}: {cause}", path.display()))
            .with_fix("use the Wakeline that wrote it, or delete it"))
    }

    /// Replaces a small file whole and durably. For the process that owns the folder.
    pub fn remember(&self, file: &str, content: &impl Serialize) -> Result<()> {
        replace_file(&self.0.join(file), &json(&Note { format: FORMAT, content }), Durability::Durable)
    }

    pub fn forget(&self, file: &str) -> Result<()> {
        removed(&self.0.join(file), std::fs::remove_file(self.0.join(file)))
    }

    pub fn is_owned(&self) -> bool {
        File::open(self.0.join(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// Opens a file for writing, creating it so that only its user can read it.
pub fn create_private(path: &Path) -> Result<File> {
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(|error| file_error(path, &error))
}

/// `None` if there is no such file.
pub fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(|error| file_error(path, &error)),
    }
}

/// Readers see the old content or the new, never a part.
pub fn replace_file(path: &Path, text: &str, durability: Durability) -> Result<()> {
    let (draft, is_durable) = (path.with_extension("new"), durability == Durability::Durable);
    let mut file = create_private(&draft)?;
    let mut replace = || {
        file.set_len(0)?;
        file.write_all(text.as_bytes())?;
        if is_durable {
            file.sync_all()?;
        }
        std::fs::rename(&draft, path)?;
        if is_durable { File::open(path.with_file_name("."))?.sync_all() } else { Ok(()) }
    };
    replace().map_err(|error| file_error(path, &error))
}

pub fn file_error(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Setup, format_args!("cannot use {}: {error}", path.display()))
        .with_fix("make the state folder writable and give it room, or choose another")
}

/// Treats a missing file as done.
pub fn removed(path: &Path, outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(file_error(path, &error)),
        _ => Ok(()),
    }
}
