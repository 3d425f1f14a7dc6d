//! The oracle: a plain list of what was written, and a reader that is checked against it.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use wakeline_core::{Change, Context, Micros, Offset, Position, Registration, Result, Row, Sequence};

use crate::{Batch, Checkpoint, Entry, Limit, Log, LogReader, LogWriter, Origin};

pub const EPOCH: u16 = 3;
/// Large, so that every offset needs the whole width.
pub const START: Offset = Offset(1 << 127);

pub fn origin() -> Origin {
    Origin { history: "source".into(), epoch: EPOCH }
}

pub fn start() -> Position {
    Position { offset: START, proof: vec![1, 2] }
}

pub fn registration(name: &str, version: u32) -> Arc<Registration> {
    let tag = format!("SQLdb{name}{version}");
    Arc::new(Registration { name: name.into(), version, tag, ..Registration::default() })
}

/// An entry, with the offset that decides whether a reader gets it.
#[derive(Clone, Debug)]
struct Written {
    offset: Offset,
    text: String,
    is_commit: bool,
}

fn text(entry: &Entry<'_>) -> String {
    match entry {
        Entry::Change(table, change) => {
            let image = |row: Option<Row<'_>>| row.map(|row| (row.0.len(), crc32c::crc32c(row.0)));
            format!("Change {} {:?} {:?}", table.tag, image(change.before()), image(change.after()))
        }
        other => format!("{other:?}"),
    }
}

pub struct Model {
    pub rng: Rng,
    tables: Vec<Arc<Registration>>,
    written: Vec<Written>,
    /// The start, then each commit; and how much had been written by then.
    pub commits: Vec<(Offset, usize)>,
}

impl Model {
    pub fn new(seed: u64) -> Self {
        let tables = [("a", 1), ("a", 2), ("b", 1), ("a", 1)].map(|(name, n)| registration(name, n)).into();
        Self { rng: Rng::with_seed(seed), tables, written: Vec::new(), commits: vec![(START, 0)] }
    }

    pub fn counter(&self) -> u64 {
        self.commits.len() as u64 - 1
    }

    /// Forgets all that came after a commit.
    pub fn cut(&mut self, counter: u64) {
        self.commits.truncate(counter as usize + 1);
        self.written.truncate(self.commits[counter as usize].1);
    }

    pub fn offset(&self) -> Offset {
        self.written.last().map_or(START, |last| last.offset)
    }

    fn note(&mut self, offset: Offset, entry: &Entry<'_>) {
        self.written.push(Written {
            offset,
            text: text(entry),
            is_commit: matches!(entry, Entry::Commit { .. }),
        });
    }

    /// Writes one random entry other than a commit.
    pub fn write(&mut self, writer: &mut LogWriter) -> Result<()> {
        let mut offset = self.offset();
        let [table, other] = [(); 2].map(|()| self.tables[self.rng.usize(..self.tables.len())].clone());
        let mut bytes = vec![0; if self.rng.usize(..20) == 0 { 900 } else { 40 }];
        self.rng.fill(&mut bytes);
        let (old, new) = bytes.split_at(self.rng.usize(..=bytes.len()));
        let (old, new) = (Row(old), Row(new));
        let entry = match if writer.in_transaction() { self.rng.usize(..12) } else { 0 } {
            0 | 1 => {
                offset.0 += self.rng.u128(1..4);
                let (transaction, time) = (self.rng.u64(..), Micros(self.rng.i64(..)));
                Entry::Context(Context {
                    offset,
                    transaction,
                    time,
                    origin: ["", "é"][self.rng.usize(..2)],
                    skips_cascades: self.rng.bool(),
                    intent: self.rng.bool().then(|| wakeline_core::ibm::Lsn(self.rng.u128(..))),
                    server: [0, u32::MAX][self.rng.usize(..2)],
                    author: ["", "0-1-"][self.rng.usize(..2)],
                })
            }
            2 => Entry::Truncate(vec![&table, &other]),
            3 => Entry::Interruption(&table, "rewritten"),
            4 => Entry::Change(&table, Change::Delete { old }),
            5..8 => Entry::Change(&table, Change::Update { old: self.rng.bool().then_some(old), new }),
            _ => Entry::Change(&table, Change::Insert { new }),
        };
        self.note(offset, &entry);
        match entry {
            Entry::Context(context) => writer.context(context),
            Entry::Change(table, change) => writer.change(table, change),
            Entry::Truncate(tables) => writer.truncate(&tables),
            Entry::Interruption(table, cause) => writer.interruption(table, cause),
            Entry::Commit { .. } => unreachable!(),
        }
    }

    pub fn commit(&mut self, writer: &mut LogWriter) -> Result<()> {
        let offset = Offset(self.offset().0 + self.rng.u128(u128::from(!writer.in_transaction())..3));
        let proof = &self.rng.u64(..).to_le_bytes()[..self.rng.usize(..=8)];
        let (sequence, time) =
            (Sequence { epoch: EPOCH, counter: self.counter() + 1 }, Micros(self.rng.i64(..)));
        self.note(offset, &Entry::Commit { sequence, offset, proof, time });
        self.commits.push((offset, self.written.len()));
        writer.commit(offset, proof, time)
    }

    pub fn transaction(&mut self, writer: &mut LogWriter, entries: usize) -> Result<()> {
        (0..entries).try_for_each(|_| self.write(writer))?;
        self.commit(writer)
    }

    /// Reads all that the log holds.
    pub fn check(&self, log: &Log) -> Result<()> {
        let mut follower = Follower::new(log, log.start().offset)?;
        while follower.read(self, Limit { bytes: 1 << 20, changes: usize::MAX })? {}
        Ok(())
    }
}

/// A reader that asserts that it gets exactly what was written.
pub struct Follower {
    log: Log,
    reader: LogReader,
    batch: Batch,
    after: Offset,
    /// The last commit read.
    reached: Offset,
    next: usize,
    /// The current context, while a transaction is cut.
    context: Option<String>,
    tables: HashMap<String, Arc<Registration>>,
}

impl Follower {
    pub fn new(log: &Log, after: Offset) -> Result<Self> {
        let (reader, (batch, next, context, tables)) = (log.reader(after)?, Default::default());
        Ok(Self { log: log.clone(), reader, batch, after, reached: after, next, context, tables })
    }

    pub fn needs_released(&self) -> bool {
        self.reached < self.log.start().offset
    }

    pub fn read(&mut self, model: &Model, limit: Limit) -> Result<bool> {
        let more = self.reader.read(&mut self.batch, limit)?;
        let published = &model.written[..model.commits[self.log.tail().sequence.counter as usize].1];
        let wanted = published.iter().enumerate().skip(self.next);
        let mut expected = wanted.filter(|(_, written)| written.offset > self.after);
        let entries = self.batch.entries().collect::<Result<Vec<_>>>()?;
        assert_eq!(more, !entries.is_empty());
        if !more {
            assert_eq!(
                expected.next().map(|(_, written)| written.text.as_str()),
                None,
                "published but not read"
            );
            return Ok(false);
        }
        let repeated = self.context.as_ref().inspect(|&context| assert_eq!(&text(&entries[0]), context));
        for entry in &entries[usize::from(repeated.is_some())..] {
            let (index, written) = expected.next().expect("an entry that is not published was read");
            assert_eq!(text(entry), written.text);
            self.next = index + 1;
            match entry {
                Entry::Context(_) => self.context = Some(text(entry)),
                Entry::Change(table, _) => {
                    let known = self.tables.entry(table.tag.clone()).or_insert_with(|| Arc::clone(table));
                    assert!(Arc::ptr_eq(known, table));
                }
                _ if written.is_commit => (self.context, self.reached) = (None, written.offset),
                _ => {}
            }
        }
        self.check_bounds(&entries, limit);
        Ok(true)
    }

    fn check_bounds(&self, entries: &[Entry<'_>], limit: Limit) {
        let batch = &self.batch;
        assert!(batch.change_count() >= entries.iter().filter(|e| matches!(e, Entry::Change(..))).count());
        if let Some(&Entry::Commit { sequence, offset, proof, time }) = entries.last() {
            let position = Position { offset, proof: proof.into() };
            assert_eq!(batch.end(), Some(&Checkpoint { sequence, position, time }));
        } else {
            assert_eq!(batch.end(), None);
            assert!(!entries.iter().any(|entry| matches!(entry, Entry::Commit { .. })));
            assert!(batch.bytes() >= limit.bytes || batch.change_count() >= limit.changes, "cut needlessly");
        }
    }
}
