//! A folder or an S3 prefix, behind calls that block. Every write is whole and durable once it returns.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use wakeline_core::{Error, ErrorKind, Result};

/// S3 takes 10,000 parts of one size, each of at least 5 MiB.
const SMALLEST_PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 9_000;
const READS_AT_ONCE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl Location {
    /// A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::new(ErrorKind::Usage, cause)
                .with_fix("write a folder or s3://BUCKET/PREFIX; keys go in the AWS_ variables")
        };
        match text.split_once("://") {
            None if text.is_empty() => Err(invalid("the place for the files is empty")),
            None => resolved(&base.join(text)).map(Self::Folder).map_err(|error| invalid(&error.to_string())),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
                match Key::parse(prefix) {
                    Ok(prefix) if !bucket.is_empty() && bucket.chars().all(is_plain) => {
                        Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.into() })
                    }
                    _ => Err(invalid("the S3 address has no valid bucket and prefix")),
                }
            }
            Some(_) => Err(invalid("the files can go to no such kind of place")),
        }
    }
}

/// The path without links and dots, as far as it exists.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(resolved(parent)?.join(name)),
        (outcome, ..) => outcome,
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

/// Paths are relative to the location, and made only of characters that need no escaping.
pub struct Store {
    pub location: Location,
    objects: Box<dyn ObjectStore>,
    root: Key,
    runtime: tokio::runtime::Runtime,
}

impl Store {
    /// Changes nothing.
    pub fn open(location: &Location) -> Result<Self> {
        let failed = |error| failure(location, &error);
        let (objects, root): (Box<dyn ObjectStore>, _) = match location {
            Location::Folder(path) => {
                (Box::new(LocalFileSystem::new().with_fsync(true)), Key::from_absolute_path(path))
            }
            Location::S3 { bucket, prefix } => {
                (Box::new(s3(bucket).build().map_err(failed)?), Key::parse(prefix))
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            location: location.clone(),
            objects,
            root: root.map_err(|error| failed(error.into()))?,
            runtime: runtime.map_err(|error| Error::new(ErrorKind::Setup, error))?,
        })
    }

    fn key(&self, path: &str) -> Key {
        path.split('/').fold(self.root.clone(), Key::join)
    }

    fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(work).map_err(|error| failure(&self.location, &error))
    }

    async fn fetch(&self, path: &str) -> object_store::Result<Option<Bytes>> {
        match self.objects.get(&self.key(path)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found?.bytes().await.map(Some),
        }
    }

    pub(crate) fn get(&self, path: &str) -> Result<Option<Bytes>> {
        self.wait(self.fetch(path))
    }

    pub(crate) fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Bytes>>> {
        let reads = futures_util::stream::iter(paths).map(|path| self.fetch(path));
        self.wait(reads.buffered(READS_AT_ONCE).try_collect())
    }

    pub(crate) fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.wait(self.objects.put(&self.key(path), bytes.into())).map(drop)
    }

    /// Returns false, and changes nothing, if the path already holds something else.
    pub(crate) fn create(&self, path: &str, bytes: Vec<u8>) -> Result<bool> {
        let bytes = Bytes::from(bytes);
        self.wait(async {
            match self.objects.put_opts(&self.key(path), bytes.clone().into(), PutMode::Create.into()).await {
                // A request that was sent again meets its own first try.
                Err(object_store::Error::AlreadyExists { .. }) => Ok(self.fetch(path).await? == Some(bytes)),
                outcome => outcome.map(|_| true),
            }
        })
    }

    /// Stores the `length` bytes that `pieces` gives, holding one part in memory at a time.
    pub(crate) fn upload(
        &self,
        path: &str,
        length: u64,
        mut pieces: impl Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<()> {
        let part_bytes = SMALLEST_PART.max(length / MOST_PARTS) as usize;
        if length <= SMALLEST_PART {
            return self.put(path, pieces.collect::<Result<Vec<_>>>()?.concat());
        }
        let mut upload = self.wait(self.objects.put_multipart(&self.key(path)))?;
        let mut part = Vec::new();
        let mut send = |part: Vec<u8>| self.wait(async { upload.put_part(part.into()).await });
        let sent = pieces.try_for_each(|piece| {
            part.extend_from_slice(&piece?);
            while part.len() > part_bytes {
                let rest = part.split_off(part_bytes);
                send(std::mem::replace(&mut part, rest))?;
            }
            Ok(())
        });
        let outcome = sent.and_then(|()| send(part)).and_then(|()| self.wait(upload.complete()));
        if outcome.is_err() {
            let _ = self.wait(upload.abort());
        }
        outcome.map(drop)
    }

    /// The file itself, or a nameless local copy of it.
    pub(crate) fn read(&self, path: &str) -> Result<File> {
        let unreadable = |error: io::Error| {
            Error::new(ErrorKind::Setup, format_args!("cannot read {}/{path}: {error}", self.location))
        };
        if let Location::Folder(folder) = &self.location {
            return File::open(folder.join(path)).map_err(unreadable);
        }
        let mut copy = tempfile::tempfile().map_err(unreadable)?;
        let key = self.key(path);
        let length = self.wait(self.objects.head(&key))?.size;
        // A request has 30 seconds for its whole answer, however long the file is.
        for start in (0..length).step_by(SMALLEST_PART as usize) {
            let piece = self.wait(self.objects.get_range(&key, start..length.min(start + SMALLEST_PART)))?;
            copy.write_all(&piece).map_err(unreadable)?;
        }
        copy.rewind().map_err(unreadable)?;
        Ok(copy)
    }

    /// The paths of what lies in `folder`, in order.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found = self.wait(self.objects.list_with_delimiter(Some(&self.key(folder))))?.objects;
        let names = found.iter().filter_map(|object| object.location.filename());
        let mut paths: Vec<String> = names.map(|name| format!("{folder}/{name}")).collect();
        paths.sort();
        Ok(paths)
    }

    /// Treats a missing file as done.
    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        if let Location::Folder(folder) = &self.location {
            // What a killed write leaves behind, which `object_store` neither lists nor deletes.
            let _ = std::fs::remove_file(folder.join(format!("{path}#1")));
        }
        self.wait(async {
            match self.objects.delete(&self.key(path)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        })
    }
}

/// Gives the process's HTTP clients and servers their cryptography, unless they already have it.
pub fn prepare_tls() {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn s3(bucket: &str) -> AmazonS3Builder {
    prepare_tls();
    let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(20), ..Default::default() };
    // Plain HTTP is used only where the user's own endpoint says so.
    AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true")
}

fn failure(location: &Location, error: &object_store::Error) -> Error {
    use object_store::Error::{Generic, PermissionDenied, Unauthenticated};
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let (whole, root) = (error.to_string(), causes.last().map(ToString::to_string).unwrap_or_default());
    let detail = if whole.contains(&root) { whole } else { format!("{whole}: {root}") };
    // A refusal's body may quote the access key and the signed request.
    let detail = match detail.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')) {
        Some((code, _)) => format!("the store answers {code}"),
        None => detail,
    };
    let (kind, fix) = match (location, error) {
        (Location::Folder(_), _) => (ErrorKind::Setup, "make the folder writable and give it room"),
        (_, PermissionDenied { .. } | Unauthenticated { .. }) => (
            ErrorKind::Setup,
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that may use the bucket",
        ),
        (_, Generic { .. }) => (
            ErrorKind::Transient,
            "see that the store is up, and that AWS_ENDPOINT_URL and AWS_REGION are right",
        ),
        _ => (ErrorKind::Setup, "see that the bucket exists, and that the store has conditional writes"),
    };
    Error::new(kind, format_args!("cannot use {location}: {detail}"))
        .with_fix(format_args!("{fix}; then run again, and nothing is lost"))
}

#[test]
fn a_file_of_several_parts_comes_back_whole() {
    let store = Store {
        location: Location::S3 { bucket: "lake".into(), prefix: String::new() },
        objects: Box::new(object_store::memory::InMemory::new()),
        root: Key::default(),
        runtime: tokio::runtime::Builder::new_current_thread().build().unwrap(),
    };
    for length in [0, SMALLEST_PART, 2 * SMALLEST_PART + 1] {
        let bytes = (0..251).cycle().take(length as usize).collect::<Vec<u8>>();
        store.upload("file", length, [Ok(bytes.clone())].into_iter()).unwrap();
        let mut read = Vec::new();
        io::Read::read_to_end(&mut store.read("file").unwrap(), &mut read).unwrap();
        assert!(read == bytes, "{length} bytes");
    }
}
