//! Reading one registration's changes back out of closed files.

mod decode;
mod print;

use std::io::{self, Read, Seek, Write};

use parquet::file::reader::{FileReader, SerializedFileReader};
use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::{Error, ErrorKind, Result};
use xxhash_rust::xxh3::Xxh3Default;

use crate::retention::{Reader, reader_path};
use crate::{Catalog, FileEntry, TableEntry, Token};
use print::Printer;

/// A named view of a registration's changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtractionMap {
    /// The name that `wakeline extract` takes.
    pub name: String,
    /// The name of the registration whose changes it shows.
    pub registration: String,
    /// The columns to show. Default: all.
    pub columns: Option<Vec<String>>,
    /// Columns that also get `DTL__BI_<column>`: their value before an update.
    #[serde(default)]
    pub before_image: Vec<String>,
    /// Columns that also get `DTL__CI_<column>`: Y or N, for whether an update changed them.
    #[serde(default)]
    pub change_indicator: Vec<String>,
}

impl ExtractionMap {
    /// The map that every registration has.
    pub fn generated(registration: &str) -> Self {
        Self { name: registration.into(), registration: registration.into(), ..Self::default() }
    }

    pub fn needs_before_images(&self) -> bool {
        !self.before_image.is_empty() || !self.change_indicator.is_empty()
    }

    pub fn named_columns(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flatten().chain(&self.before_image).chain(&self.change_indicator)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Image {
    /// An update is one row.
    #[default]
    #[serde(rename = "ai")]
    After,
    /// An update is a delete and an insert.
    #[serde(rename = "ba")]
    BeforeAndAfter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputFormat {
    #[default]
    JsonLines,
    /// Unless it is `verbatim`, text that a spreadsheet would run gets a `'` in front.
    Csv { verbatim: bool },
}

#[derive(Clone, Debug, Default)]
pub struct Extraction {
    pub map: ExtractionMap,
    /// Keeps its place from one extraction to the next.
    pub application: Option<String>,
    /// Only rows above this token, wherever the application is.
    pub from: Option<Token>,
    pub image: Image,
    pub format: OutputFormat,
}

impl Extraction {
    /// Writes the rows. For an application it flushes them, and only then moves its place. Fails as
    /// [`ErrorKind::Stopped`] if `output` is a pipe that its reader has closed.
    pub fn run(&self, catalog: &Catalog, output: &mut dyn Write) -> Result<()> {
        let table = &catalog.tables[&self.map.registration];
        let path = self.application.as_ref().map(|application| reader_path(application, &self.map.name));
        let stored: Option<Reader> = path.as_ref().map_or(Ok(None), |path| catalog.read(path))?;
        let stored = stored.filter(|reader| reader.registration == self.map.registration);
        let (after, set) = match (self.from, &stored) {
            (Some(from), _) => (from, 0),
            (None, Some(reader)) => (reader.token, reader.set),
            (None, None) => (table.expired, 0),
        };
        self.check_start(catalog, table, after)?;
        let move_to = |token, set| {
            let (Some(path), Some(application)) = (&path, self.application.clone()) else { return Ok(()) };
            let (map, registration) = (self.map.name.clone(), self.map.registration.clone());
            let reader = Reader { application, map, registration, token, set };
            if stored.as_ref() == Some(&reader) { Ok(()) } else { catalog.write(path, &reader) }
        };
        let mut printer = Printer::new(self, table, after)?;
        let files = self.files(catalog, after, set + 1)?;
        if stored.is_none() {
            // From here on, retention waits for it.
            move_to(after, 0)?;
        }
        for file in &files {
            print_file(catalog, table, file, &mut printer, output)?;
        }
        printer.drain(output)?;
        path.as_ref().map_or(Ok(()), |_| output.flush()).map_err(output_error)?;
        move_to(files.last().map_or(after, |file| file.last_token), catalog.progress.set)
    }

    fn check_start(&self, catalog: &Catalog, table: &TableEntry, after: Token) -> Result<()> {
        if after < table.expired {
            let cause =
                format!("retention has deleted changes of {} after token {after}", self.map.registration);
            Err(Error::new(ErrorKind::Gap, cause)
                .with_fix(format_args!("to go on without them, give --from {}", table.expired)))
        } else if after > catalog.progress.token {
            Err(Error::new(
                ErrorKind::Gap,
                format_args!("token {after} lies beyond all that these files hold"),
            )
            .with_fix("give --from a token that came from this job"))
        } else {
            Ok(())
        }
    }

    fn files(&self, catalog: &Catalog, after: Token, first_set: u64) -> Result<Vec<FileEntry>> {
        let mut files = Vec::new();
        for set in catalog.sets(first_set) {
            let is_wanted =
                |file: &FileEntry| file.registration == self.map.registration && file.last_token > after;
            files.extend(set?.files.into_iter().filter(is_wanted));
        }
        // Retention may have thinned the sets since the catalog was opened.
        let now = Catalog::open(crate::Store::open(&catalog.store.location)?)?;
        self.check_start(&now, &now.tables[&self.map.registration], after)?;
        let needs_before = self.image == Image::BeforeAndAfter || self.map.needs_before_images();
        match files.iter().rfind(|file| needs_before && file.lacks_before_images) {
            None => Ok(files),
            Some(file) => Err(Error::new(
                ErrorKind::Setup,
                format_args!("before images cannot be had from {}, which holds after images only", file.path()),
            )
            .with_fix(format_args!(
                "extract without them, or start after it with --from {}; for new files, give the job image = \"ba\" (CAPT_IMAGE=BA)",
                file.last_token
            ))),
        }
    }
}

fn print_file(
    catalog: &Catalog,
    table: &TableEntry,
    entry: &FileEntry,
    printer: &mut Printer<'_>,
    output: &mut dyn Write,
) -> Result<()> {
    let path = entry.path();
    let damaged = |cause: &dyn std::fmt::Display| catalog.damage(&path, cause);
    let shape = table.shapes.iter().find(|shape| shape.folder() == entry.folder);
    let shape = shape.ok_or_else(|| damaged(&"the catalog does not describe its columns"))?;
    let mut file = catalog.store.read(&path)?;
    if checksum(&mut file).map_err(|error| damaged(&error))? != entry.checksum {
        return Err(damaged(&"it fails its checksum"));
    }
    if let Some(gap) = &entry.gap {
        tracing::warn!("changes of {} are missing before its new copy in {path}: {gap}", entry.registration);
    }
    let reader = SerializedFileReader::new(file).map_err(|error| damaged(&error))?;
    // The next row group is decoded while this one is printed.
    std::thread::scope(|threads| {
        let (decoded, groups) = std::sync::mpsc::sync_channel(0);
        threads.spawn(move || {
            let read = |at| reader.get_row_group(at).and_then(|group| decode::Group::read(&*group, shape));
            (0..reader.num_row_groups()).try_for_each(|at| decoded.send(read(at)).ok())
        });
        groups
            .into_iter()
            .try_for_each(|group| printer.print(shape, &group.map_err(|error| damaged(&error))?, output))
    })
}

fn checksum(file: &mut std::fs::File) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; 256 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return file.rewind().map(|()| format!("{:016x}", hasher.digest())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

fn output_error(error: io::Error) -> Error {
    let kind = if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::Stopped } else { ErrorKind::Setup };
    Error::new(kind, format_args!("cannot write the output: {error}"))
        .with_fix("extract again; an application's place has not moved")
}
