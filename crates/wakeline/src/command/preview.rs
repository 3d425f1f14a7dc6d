use std::io::{self, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;
use wakeline_condense::OutputFormat;
use wakeline_core::contract::Codec;
use wakeline_core::{Cell, Column, Error, ErrorKind, Result, Row, Type};
use wakeline_records::{Condition, Encoding, Preview, RecordCodec, RecordFormat, Spec};

use crate::{Context, output};

const ROWS_IN_A_TABLE: u64 = 20;
/// A table is held whole, to size its columns.
const MOST_CELLS_IN_A_TABLE: u64 = 1_000_000;
const BUFFER: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file of records
    file: PathBuf,
    /// The COBOL copybook that describes them
    #[arg(long, value_name = "FILE")]
    copybook: PathBuf,
    /// fb, vb (rdw or bdw to say which), or text for lines [default: fb]
    #[arg(long)]
    recfm: Option<String>,
    /// The length of a fixed record [default: the copybook's]
    #[arg(long, value_name = "BYTES")]
    lrecl: Option<usize>,
    /// 037, 273, 500, 1047, 1140, ascii or latin1
    #[arg(long, default_value = "037")]
    codepage: String,
    /// ibm or intel: how COMP-5, COMP-1 and COMP-2 are stored [default for EBCDIC: ibm]
    #[arg(long)]
    machine: Option<String>,
    /// Edited pictures have a comma for their point
    #[arg(long)]
    decimal_comma: bool,
    /// What a number of spaces, low values or high values is: unset, null, zero or error
    #[arg(long, default_value = "unset")]
    blanks: String,
    /// Whether fields move up behind an OCCURS DEPENDING ON that is not full [default: if the length shows it]
    #[arg(long, value_name = "BOOL")]
    odoslide: Option<bool>,
    /// The redefinitions or the record of level 01 to read [default: the first]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    layout: Vec<String>,
    /// Only records in which a field has one of these values
    #[arg(long, value_name = "FIELD=A,B", value_parser = condition)]
    when: Vec<Condition>,
    /// No records in which a field has one of these values
    #[arg(long, value_name = "FIELD=A,B", value_parser = condition)]
    unless: Vec<Condition>,
    /// Fields or groups to leave out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Fields to show as their bytes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    binary: Vec<String>,
    /// Read an IMS unload, and of it this segment
    #[arg(long, value_name = "NAME")]
    segment: Option<String>,
    /// How to print the rows
    #[arg(long, default_value = "table")]
    format: Format,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    /// The most rows to print [default: 20 in a table, else all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// List the columns, with their offsets and types, instead of rows
    #[arg(long)]
    fields: bool,
    /// Decode every record, and print just how many there are
    #[arg(long, conflicts_with_all = ["fields", "limit"])]
    count: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Jsonl,
    Csv,
}

fn condition(text: &str) -> Result<Condition, &'static str> {
    let (field, values) = text.split_once('=').ok_or("write FIELD=VALUE")?;
    Ok((field.into(), values.split(',').map(String::from).collect()))
}

impl Arguments {
    fn spec(&self) -> Result<Spec> {
        let usual = if self.segment.is_some() { RecordFormat::Variable } else { RecordFormat::Fixed };
        Ok(Spec {
            table: self.file.file_stem().unwrap_or_default().to_string_lossy().into(),
            file: self.file.clone(),
            copybook: self.copybook.clone(),
            recfm: self.recfm.as_ref().map_or(Ok(usual), |recfm| recfm.parse())?,
            lrecl: self.lrecl,
            encoding: Encoding {
                codepage: self.codepage.parse()?,
                machine: self.machine.as_ref().map(|machine| machine.parse()).transpose()?,
                decimal_comma: self.decimal_comma,
                blanks: self.blanks.parse()?,
                odoslide: self.odoslide,
            },
            layout: self.layout.clone(),
            when: self.when.clone(),
            unless: self.unless.clone(),
            exclude: self.exclude.clone(),
            binary: self.binary.clone(),
            segment: self.segment.as_ref().map(|segment| segment.to_uppercase()),
            ..Spec::default()
        })
    }
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let preview = Preview::new(&arguments.spec()?)?;
    let others: Vec<&str> = preview.other_layouts().collect();
    if arguments.layout.is_empty() && !others.is_empty() {
        output::remark(format_args!("Not shown, unless named with --layout: {}", others.join(", ")));
    }
    let (format, limit) = (if arguments.json { Format::Jsonl } else { arguments.format }, arguments.limit);
    match format {
        _ if arguments.fields => fields(&preview, format == Format::Jsonl),
        _ if arguments.count => count(context, &preview)?,
        Format::Table => table(context, &preview, limit)?,
        Format::Jsonl => lines(context, &preview, OutputFormat::JsonLines, limit)?,
        Format::Csv => lines(context, &preview, OutputFormat::Csv { verbatim: arguments.verbatim }, limit)?,
    }
    Ok(true)
}

fn fields(preview: &Preview, as_json: bool) {
    let fields = preview.columns().iter().zip(preview.places());
    if as_json {
        return fields.for_each(|(column, bytes)| {
            output::line(json!({ "column": column.name, "offset": bytes.start, "bytes": bytes.len(), "declared": column.native }))
        });
    }
    let rows = fields.map(|(column, bytes)| {
        [column.name.clone(), bytes.start.to_string(), bytes.len().to_string(), column.native.clone()]
    });
    output::table(["COLUMN", "OFFSET", "BYTES", "DECLARED"], rows);
}

fn count(context: &Context, preview: &Preview) -> Result<()> {
    let mut rows = 0u64;
    preview.rows(&context.stop, |_| {
        rows += 1;
        Ok(true)
    })?;
    output::line(rows);
    Ok(())
}

/// Appends the value as text. Returns false for NULL.
#[inline]
fn write_plain(column: &Column, cell: Cell<'_>, out: &mut Vec<u8>) -> bool {
    let Cell::Value(bytes) = cell else { return false };
    match column.canonical {
        Type::Decimal(_) | Type::Text { .. } => out.extend_from_slice(bytes),
        _ => RecordCodec.decode(column, bytes).expect("the cell has just been decoded").write_text(out),
    }
    true
}

fn table(context: &Context, preview: &Preview, limit: Option<u64>) -> Result<()> {
    let (columns, mut rows, mut has_more) = (preview.columns(), Vec::new(), false);
    let most = limit.unwrap_or(ROWS_IN_A_TABLE).min(MOST_CELLS_IN_A_TABLE / columns.len() as u64);
    let show = |column: &Column, cell: Cell<'_>| {
        let mut text = Vec::new();
        if write_plain(column, cell, &mut text) {
            String::from_utf8_lossy(&text).into()
        } else {
            "NULL".into()
        }
    };
    let outcome = preview.rows(&context.stop, |row| {
        has_more = rows.len() as u64 == most;
        if !has_more {
            rows.push(
                columns
                    .iter()
                    .zip(row.cells())
                    .map(|(column, cell)| show(column, cell))
                    .collect::<Vec<String>>(),
            );
        }
        Ok(!has_more)
    });
    if outcome.is_ok() || !rows.is_empty() {
        output::wide_table(columns.iter().map(|column| &*column.name), rows);
    }
    if has_more && limit != Some(most) {
        output::remark(format_args!("These are the first {most} rows; --limit or --format csv gives more."));
    }
    outcome
}

fn lines(context: &Context, preview: &Preview, format: OutputFormat, limit: Option<u64>) -> Result<()> {
    // A table is for the eye, to which even misread rows tell something. These are for programs.
    preview.check()?;
    let (mut printer, mut left) = (Printer::new(preview.columns(), format), limit.unwrap_or(u64::MAX));
    let outcome = preview.rows(&context.stop, |row| {
        if left > 0 {
            left -= 1;
            printer.row(row);
        }
        Ok(left > 0 && (printer.out.len() < BUFFER || printer.flush()?))
    });
    printer.flush().and(outcome)
}

struct Printer<'a> {
    columns: &'a [Column],
    format: OutputFormat,
    /// What comes before each cell.
    labels: Vec<Vec<u8>>,
    out: Vec<u8>,
    spare: Vec<u8>,
}

impl<'a> Printer<'a> {
    fn new(columns: &'a [Column], format: OutputFormat) -> Self {
        let (mut labels, mut out) = (Vec::new(), Vec::new());
        for (at, column) in columns.iter().enumerate() {
            let mut label = if at > 0 { b",".to_vec() } else { Vec::new() };
            if format == OutputFormat::JsonLines {
                label.extend((at == 0).then_some(b'{'));
                format.write_text(column.name.as_bytes(), &mut label);
                label.push(b':');
            } else {
                out.extend(&label);
                format.write_text(column.name.as_bytes(), &mut out);
            }
            labels.push(label);
        }
        out.extend((format != OutputFormat::JsonLines).then_some(b'\n'));
        Self { columns, format, labels, out, spare: Vec::new() }
    }

    /// In JSON a decimal is a string, so that no reader rounds it.
    fn row(&mut self, row: Row<'_>) {
        let Self { columns, format, labels, out, spare } = self;
        let is_json = *format == OutputFormat::JsonLines;
        for ((column, label), cell) in columns.iter().zip(labels).zip(row.cells()) {
            out.extend_from_slice(label);
            match (&column.canonical, cell) {
                (_, Cell::Null | Cell::Unchanged) => {
                    out.extend_from_slice(if is_json { b"null" } else { b"" })
                }
                (Type::Text { .. }, Cell::Value(text)) => format.write_text(text, out),
                (Type::Int { .. }, _) => drop(write_plain(column, cell, out)),
                (Type::Decimal(_), _) if !is_json => drop(write_plain(column, cell, out)),
                (canonical, _) => {
                    spare.clear();
                    write_plain(column, cell, spare);
                    let is_number =
                        *canonical == Type::Float64 && spare.last().is_some_and(u8::is_ascii_digit);
                    if is_number { out.extend_from_slice(spare) } else { format.write_text(spare, out) }
                }
            }
        }
        out.extend_from_slice(if is_json { b"}\n" } else { b"\n" });
    }

    /// Returns false once the reader has seen enough.
    fn flush(&mut self) -> Result<bool> {
        let written = io::stdout().write_all(&self.out);
        self.out.clear();
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(ErrorKind::Setup, format_args!("cannot write the output: {error}")))
            }
            written => Ok(written.is_ok()),
        }
    }
}
