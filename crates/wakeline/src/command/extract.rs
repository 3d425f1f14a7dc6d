use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use wakeline_condense::{Catalog, Extraction, ExtractionMap, Image, OutputFormat, Token};
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_engine::Job;
use wakeline_engine::model::suggestion;

use crate::Context;
use crate::control::lists::chosen_jobs;

#[derive(clap::Args)]
pub struct Arguments {
    /// An extraction map, or a registration's name
    map: String,
    /// Go on where this reader left off, and move its place once the output is complete
    #[arg(long, value_name = "NAME")]
    application: Option<String>,
    /// Start after this DTL__CAPXRESTART1
    #[arg(long, value_name = "TOKEN")]
    from: Option<Token>,
    /// An update as one row (ai), or as a delete and an insert (ba)
    #[arg(long, default_value = "ai", value_parser = ["ai", "ba"])]
    image: String,
    /// JSON lines, or CSV with a header
    #[arg(long, default_value = "jsonl", value_parser = ["jsonl", "csv"])]
    format: String,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    /// The job, where several write the registration
    #[arg(long, value_name = "JOB")]
    service: Option<String>,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let project = context.load()?;
    let maps = &project.model.extraction_maps;
    let map = maps.iter().find(|map| map.name == arguments.map).cloned();
    let map = map.unwrap_or_else(|| ExtractionMap::generated(&arguments.map));
    let catalog = catalog_of(&map, &chosen_jobs(&project, arguments.service.as_deref())?, maps)?;
    let extraction = Extraction {
        map,
        application: arguments.application,
        from: arguments.from,
        image: if arguments.image == "ba" { Image::BeforeAndAfter } else { Image::After },
        format: match &*arguments.format {
            "csv" => OutputFormat::Csv { verbatim: arguments.verbatim },
            _ => OutputFormat::JsonLines,
        },
    };
    let file =
        io::stdout().as_fd().try_clone_to_owned().map_err(|error| Error::new(ErrorKind::Setup, error))?;
    match extraction.run(&catalog, &mut Output(file.into(), &context.stop)) {
        // Whoever closed the pipe has seen enough. An application must learn that it has not moved.
        Err(error) if error.kind() == ErrorKind::Stopped && extraction.application.is_none() => Ok(true),
        outcome => outcome.map(|()| true),
    }
}

fn catalog_of(map: &ExtractionMap, jobs: &[Job<'_>], maps: &[ExtractionMap]) -> Result<Catalog> {
    let catalogs = jobs.iter().map(Job::catalog).collect::<Result<Vec<_>>>()?;
    let names = catalogs.iter().flat_map(|it| it.tables.keys()).chain(maps.iter().map(|map| &map.name));
    let fix = suggestion(&map.registration, names.map(String::as_str).filter(|&name| name != map.name));
    let mut holders = catalogs.into_iter().filter(|it| it.tables.contains_key(&map.registration));
    let usage =
        |cause: &str| Error::new(ErrorKind::Usage, format_args!("{cause} registration {}", map.registration));
    match (holders.next(), holders.next()) {
        (Some(catalog), None) => Ok(catalog),
        (Some(_), Some(_)) => Err(usage("several condense jobs write").with_fix("choose one with --service")),
        (None, _) => Err(usage("no condense job has written").with_fix(
            fix.unwrap_or("name an extraction map or a registration, once its job has run".into()),
        )),
    }
}

/// Standard output, unbuffered. Flushing it puts a file's content on the disk.
struct Output<'a>(File, &'a Stop);

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.0.metadata()?.is_file() { self.0.sync_data() } else { Ok(()) }
    }
}
