//! Sending the steps of an attempt without waiting for each answer.
//!
//! Many inserts go by `COPY`, and any other set as one statement over arrays, which needs no
//! staging table. Few changes use a prepared statement each.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesOrdered;
use tokio_postgres::types::{self, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};
use wakeline_core::contract::{Format, Operation, Step};
use wakeline_core::{Cell, Change, Result, Row};
use wakeline_sql::statement::Shape;

use super::bound::Bound;
use super::load::CopyIn;
use crate::connection::Session;

/// From this many changes on, one statement over arrays costs less than one for each.
const SMALLEST_SET: usize = 4;
/// `COPY` cannot be pipelined, so it needs a row more for each microsecond of a round trip.
const SMALLEST_COPY: usize = 50;
/// Planning a statement costs as much as writing some dozen rows, so smaller sets share a plan.
const LARGEST_PREPARED_SET: usize = 1_000;
const SET_BYTES: usize = 2 << 20;
/// Nothing more is sent while so many statements, or bytes, are under way.
const MOST_PENDING: usize = 1024;
const MOST_PENDING_BYTES: usize = SET_BYTES * 3 / 2;
/// A plan made while a table was small must not outlive that for long.
const PLAN_LIFETIME: Duration = Duration::from_secs(10);
const MOST_STATEMENTS: usize = 2000;

pub struct Statements {
    prepared: HashMap<Prepared, Statement>,
    /// By handle: the rows inserted since the statements were last forgotten.
    inserted: HashMap<usize, usize>,
    since: Instant,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Prepared {
    handle: usize,
    operation: Operation,
    shape: Shape,
    is_set: bool,
    /// Rises as the table grows, since a plan that scans a small table is ruinous for a large one.
    growth: u32,
}

pub struct Request<'a> {
    table: &'a Bound,
    changes: &'a [Change<'a>],
    form: Form,
}

enum Form {
    Prepared(Prepared),
    Set(String, Shape),
    Copy,
    Clear,
}

impl Statements {
    pub fn new() -> Self {
        Self { prepared: HashMap::new(), inserted: HashMap::new(), since: Instant::now() }
    }

    /// Prepares what is needed first, since that waits for the server and would upset the order.
    pub fn plan<'a>(
        &mut self,
        session: &Session,
        tables: &'a [Bound],
        steps: &[Step<'a>],
    ) -> Result<Vec<Request<'a>>> {
        if self.since.elapsed() > PLAN_LIFETIME || self.prepared.len() > MOST_STATEMENTS {
            *self = Self::new();
        }
        let mut requests = Vec::with_capacity(steps.len());
        let smallest_copy = SMALLEST_COPY + session.round_trip.as_micros() as usize;
        for &Step { handle, operation, changes } in steps {
            let table = &tables[handle];
            let shape = || Shape::of(operation, changes[0], &table.layout);
            let is_set =
                changes.len() >= SMALLEST_SET && (operation == Operation::Insert || table.prefers_sets());
            let inserted = self.inserted.entry(handle).or_default();
            let growth = (*inserted / 100 + 1).ilog(4);
            *inserted += if operation == Operation::Insert { changes.len() } else { 0 };
            let prepared = || Form::Prepared(Prepared { handle, operation, shape: shape(), is_set, growth });
            let form = match operation {
                Operation::Clear => Form::Clear,
                Operation::Insert
                    if changes.len() >= smallest_copy || is_set && table.layout.columns.is_empty() =>
                {
                    Form::Copy
                }
                _ if !is_set
                    || operation == Operation::Insert
                    || changes.len() <= LARGEST_PREPARED_SET && table.has_indexed_key() =>
                {
                    prepared()
                }
                _ => Form::Set(table.for_set(operation, &shape()), shape()),
            };
            requests.push(Request { table, changes, form });
        }
        self.prepare(session, tables, &requests).map(|()| requests)
    }

    fn prepare(&mut self, session: &Session, tables: &[Bound], requests: &[Request<'_>]) -> Result<()> {
        let missing = requests.iter().filter_map(|request| match &request.form {
            Form::Prepared(key) if !self.prepared.contains_key(key) => Some(key),
            _ => None,
        });
        let prepare = async |key: &Prepared| {
            let (table, Prepared { operation, shape, .. }) = (&tables[key.handle], key);
            let (sql, types) = if key.is_set {
                (table.for_set(*operation, shape), vec![Type::TEXT_ARRAY; shape.columns().count()])
            } else {
                (table.for_one(*operation, shape), Vec::new())
            };
            Ok((key.clone(), session.client.prepare_typed(&sql, &types).await?))
        };
        let missing: HashSet<&Prepared> = missing.collect();
        if !missing.is_empty() {
            self.prepared.extend(session.run(try_join_all(missing.into_iter().map(prepare)))?);
        }
        Ok(())
    }

    /// Runs `opening` and then the requests, and returns the rows touched by each.
    pub fn send(&self, session: &Session, opening: &str, requests: &[Request<'_>]) -> Result<Vec<u64>> {
        let client = &session.client;
        let mut pending =
            Pending { answers: FuturesOrdered::new(), bytes: 0, counts: vec![0; requests.len()] };
        session.run(async {
            pending.push(run(client, None, Message::Plain(opening.into()), 0)).await?;
            let mut join_settings = "";
            for (step, request) in requests.iter().enumerate() {
                let mut rest = request.changes;
                if matches!(request.form, Form::Set(..) | Form::Prepared(Prepared { is_set: true, .. }))
                    && join_settings != request.table.join_settings()
                {
                    join_settings = request.table.join_settings();
                    pending.push(run(client, None, Message::Plain(join_settings.into()), 0)).await?;
                }
                if let Form::Copy = request.form {
                    pending.await_all_but(0, 0).await?;
                    let mut copy = CopyIn::start(client, request.table, Format::Cells).await?;
                    copy.write(rest.iter().map(|change| change.subject())).await?;
                    pending.counts[step] = copy.finish().await?;
                    continue;
                }
                loop {
                    let (message, bytes) = request.next_message(self, &mut rest);
                    pending.bytes += bytes;
                    pending.push(run(client, Some(step), message, bytes)).await?;
                    if rest.is_empty() {
                        break;
                    }
                }
            }
            pending.await_all_but(0, 0).await
        })?;
        Ok(pending.counts)
    }
}

/// The statements that are under way. One is sent when its future is first polled, and futures are first polled in order.
struct Pending<F: Future> {
    answers: FuturesOrdered<F>,
    bytes: usize,
    /// The rows that each step has touched.
    counts: Vec<u64>,
}

struct Answer {
    step: Option<usize>,
    rows: u64,
    /// The size of its statement.
    bytes: usize,
}

impl<F: Future<Output = Result<Answer, tokio_postgres::Error>>> Pending<F> {
    async fn push(&mut self, answer: F) -> Result<(), tokio_postgres::Error> {
        self.answers.push_back(answer);
        self.await_all_but(MOST_PENDING, MOST_PENDING_BYTES).await
    }

    async fn await_all_but(&mut self, statements: usize, bytes: usize) -> Result<(), tokio_postgres::Error> {
        while (self.answers.len() > statements || self.bytes > bytes)
            && let Some(answer) = self.answers.next().await.transpose()?
        {
            self.bytes -= answer.bytes;
            answer.step.inspect(|&step| self.counts[step] += answer.rows);
        }
        Ok(())
    }
}

/// Runs a query that takes `values` as arrays, and hands `take` its rows, whose columns are texts.
pub fn find(
    session: &Session,
    query: &str,
    values: &[Row<'_>],
    take: &mut dyn FnMut(Row<'_>) -> Result<()>,
) -> Result<()> {
    let mut arrays: Vec<TextArray> = values[0].cells().map(|_| TextArray::default()).collect();
    for value in values {
        arrays.iter_mut().zip(value.cells()).for_each(|(array, cell)| array.push(cell));
    }
    let parameters = arrays.iter().map(|array| (array, Type::TEXT_ARRAY));
    session.run(async {
        let (mut rows, mut cells) =
            (pin!(session.client.query_typed_raw(query, parameters).await?), Vec::new());
        while let Some(row) = rows.next().await.transpose()? {
            cells.clear();
            for column in 0..row.len() {
                let text = row.try_get::<_, Option<&str>>(column)?;
                text.map_or(Cell::Null, |text| Cell::Value(text.as_bytes())).append_to(&mut cells);
            }
            if let Err(error) = take(Row(&cells)) {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    })?
}

enum Message<'a> {
    Plain(String),
    Prepared(&'a Statement, Vec<Cell<'a>>),
    PreparedArrays(&'a Statement, Vec<TextArray>),
    Arrays(&'a str, Vec<TextArray>),
}

impl<'a> Request<'a> {
    /// Takes the changes for one statement off `rest`. Also returns their size.
    fn next_message(
        &'a self,
        statements: &'a Statements,
        rest: &mut &'a [Change<'a>],
    ) -> (Message<'a>, usize) {
        match &self.form {
            Form::Prepared(key @ Prepared { is_set: false, shape, .. }) => {
                let mut cells = Vec::new();
                shape.gather(*rest.split_off_first().expect("a step has changes"), &mut cells);
                let bytes = size(&cells);
                (Message::Prepared(&statements.prepared[key], cells), bytes)
            }
            Form::Prepared(key) => {
                let (arrays, bytes) = take_set(&key.shape, rest);
                (Message::PreparedArrays(&statements.prepared[key], arrays), bytes)
            }
            Form::Set(sql, shape) => {
                let (arrays, bytes) = take_set(shape, rest);
                (Message::Arrays(sql, arrays), bytes)
            }
            Form::Clear | Form::Copy => (Message::Plain(self.table.clear()), 0),
        }
    }
}

fn take_set(shape: &Shape, rest: &mut &[Change<'_>]) -> (Vec<TextArray>, usize) {
    let mut arrays: Vec<TextArray> = shape.columns().map(|_| TextArray::default()).collect();
    let (mut cells, mut bytes) = (Vec::new(), 0);
    while bytes < SET_BYTES
        && let Some(&change) = rest.split_off_first()
    {
        shape.gather(change, &mut cells);
        bytes += size(&cells);
        arrays.iter_mut().zip(&cells).for_each(|(array, &cell)| array.push(cell));
    }
    (arrays, bytes)
}

fn size(cells: &[Cell<'_>]) -> usize {
    cells.iter().map(|cell| if let Cell::Value(bytes) = cell { bytes.len() + 4 } else { 4 }).sum()
}

async fn run(
    client: &Client,
    step: Option<usize>,
    message: Message<'_>,
    bytes: usize,
) -> Result<Answer, tokio_postgres::Error> {
    let rows = match message {
        Message::Plain(sql) => client.batch_execute(&sql).await.map(|()| 0)?,
        Message::Prepared(statement, cells) => {
            client.execute_raw(statement, cells.into_iter().map(Text)).await?
        }
        Message::PreparedArrays(statement, arrays) => client.execute_raw(statement, &arrays).await?,
        Message::Arrays(sql, arrays) => {
            let parameters: Vec<_> =
                arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)).collect();
            client.execute_typed(sql, &parameters).await?
        }
    };
    Ok(Answer { step, rows, bytes })
}

type Encoded = Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

/// A cell as a parameter in text format, which suits every type.
#[derive(Debug)]
struct Text<'a>(Cell<'a>);

impl ToSql for Text<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Encoded {
        match self.0 {
            Cell::Value(bytes) => out.put_slice(bytes),
            Cell::Null => return Ok(IsNull::Yes),
            Cell::Unchanged => return Err("a change lacks a value that it needs".into()),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> types::Format {
        types::Format::Text
    }

    to_sql_checked!();
}

/// A `text[]` in binary format, whose elements are laid out just as cells are.
#[derive(Debug, Default)]
struct TextArray {
    length: u32,
    elements: Vec<u8>,
}

impl TextArray {
    #[inline]
    fn push(&mut self, cell: Cell<'_>) {
        cell.append_to(&mut self.elements);
        self.length += 1;
    }
}

impl ToSql for TextArray {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Encoded {
        let (dimensions, may_hold_nulls, first_index) = (1, 1, 1);
        [dimensions, may_hold_nulls, Type::TEXT.oid(), self.length, first_index]
            .into_iter()
            .for_each(|field| out.put_u32(field));
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
