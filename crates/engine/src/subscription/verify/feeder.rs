//! The subscription that writes a target's tables, where no command can reach it.

use std::time::{Duration, Instant};

use wakeline_core::contract::{ChangeSink, Flow, Source, Target};
use wakeline_core::{Change, Context, Error, ErrorKind, Micros, Offset, Result, Stop};

use super::touches::Touches;
use crate::subscriber::Place;
use crate::subscription::Subscription;
use crate::subscription::compare::Subject;
use crate::subscription::ledger::Ledger;
use crate::survey::Survey;

const PAUSE: Duration = Duration::from_millis(20);

pub struct Feeder<'a> {
    subscription: &'a Subscription<'a>,
    target: Box<dyn Target>,
    pub name: String,
    /// Where it stood when it was found.
    pub place: Option<Place>,
}

impl<'a> Feeder<'a> {
    /// An account that may not read the bookkeeping finds none.
    pub fn find(subscription: &'a Subscription<'a>, subjects: &[&Subject]) -> Result<Option<Self>> {
        let mut target = subscription.open_target()?;
        let names = match target.subscriptions() {
            Err(error) if error.kind() == ErrorKind::Setup => return Ok(None),
            names => subscription.on_target(names)?,
        };
        for name in names {
            let ledger = subscription.on_target(read(&mut *target, &name))?;
            if subjects.iter().any(|subject| ledger.table(&subject.target.to_string()).is_some()) {
                return Ok(Some(Self { subscription, target, name, place: ledger.place }));
            }
        }
        Ok(None)
    }

    fn offset(&mut self) -> Result<Option<Offset>> {
        Ok(read(&mut *self.target, &self.name)?.place.map(|place| place.offset()))
    }

    /// Whether it has moved since it was found, or does within `patience`.
    pub fn moves(&mut self, patience: Duration, cancel: &Stop) -> Result<bool> {
        let (found, start) = (self.place.as_ref().map(|it| it.offset()), Instant::now());
        while self.offset()? == found {
            if start.elapsed() >= patience {
                return Ok(false);
            }
            cancel.sleep(PAUSE)?;
        }
        Ok(true)
    }

    fn open_source(&self) -> Result<(Box<dyn Source>, &Place)> {
        if self.subscription.connectors()?[0].traits().compares_files {
            return Err(Error::new(ErrorKind::Setup, "only a run takes unload files in"));
        }
        let unknown = || Error::new(ErrorKind::Gap, "it has no position in this source");
        let place = self.place.as_ref().ok_or_else(unknown)?;
        let source = self.subscription.project.open_source(&self.subscription.spec.source, &place.capture)?;
        if source.identity().history == place.history { Ok((source, place)) } else { Err(unknown()) }
    }

    /// Waits until it has delivered all that is committed now. Fails once it stands still for `patience`.
    pub fn await_delivery(&mut self, patience: Duration, cancel: &Stop) -> Result<()> {
        let (barrier, mut last) = (self.open_source()?.0.barrier()?, (None, Instant::now()));
        while let offset = self.offset()?
            && offset < Some(barrier)
        {
            last = if offset == last.0 { last } else { (offset, Instant::now()) };
            if last.1.elapsed() > patience {
                return Err(Error::new(ErrorKind::Transient, "it stands still"));
            }
            cancel.sleep(PAUSE)?;
        }
        Ok(())
    }

    /// Reads, without acknowledging any, the changes that it has yet to deliver.
    pub fn read_backlog(&self, tables: &mut [(&Subject, Touches)], cancel: &Stop) -> Result<()> {
        let ((mut source, place), Subscription { project, spec, .. }) =
            (self.open_source()?, self.subscription);
        let (barrier, from) = (source.barrier()?, &place.checkpoint.position);
        if barrier <= from.offset {
            return Ok(());
        }
        let survey = Survey::take(project, &spec.source, &mut *source, &[])?;
        let (mut captured, mut readers) = (Vec::new(), Vec::new());
        for (name, surveyed) in &survey.tables {
            let is_of = |&at: &usize| {
                let subject = tables[at].0;
                subject.source == *name && subject.mapping.source == surveyed.captured.layout
            };
            let of_table: Vec<usize> = (0..tables.len()).filter(is_of).collect();
            if !of_table.is_empty() {
                captured.push(surveyed.captured.clone());
                readers.push(of_table);
            }
        }
        let mut stream = source.stream(&captured, from)?;
        let mut backlog = Backlog { tables, readers, reached: from.offset };
        while backlog.reached < barrier {
            cancel.check()?;
            if stream.poll(&mut backlog, PAUSE)? == Flow::Redefined {
                return Err(Error::new(ErrorKind::Transient, "a table has been altered"));
            }
        }
        stream.close()
    }
}

fn read(target: &mut dyn Target, name: &str) -> Result<Ledger> {
    Ledger::read(target.progress(name)?.unwrap_or_default())
}

struct Backlog<'a, 's> {
    tables: &'a mut [(&'s Subject, Touches)],
    /// For each of the stream's tables, those that it feeds.
    readers: Vec<Vec<usize>>,
    reached: Offset,
}

impl ChangeSink for Backlog<'_, '_> {
    /// No key that is compared depends on it.
    fn context(&mut self, _: Context<'_>) -> Result<()> {
        Ok(())
    }

    fn change(&mut self, table: usize, change: Change<'_>) -> Result<()> {
        for &at in &self.readers[table] {
            let (subject, touches) = &mut self.tables[at];
            touches.note(subject, change, &Context::default());
        }
        Ok(())
    }

    fn truncate(&mut self, tables: &[usize]) -> Result<()> {
        tables.iter().flat_map(|&table| &self.readers[table]).for_each(|&at| self.tables[at].1.note_all());
        Ok(())
    }

    fn interruption(&mut self, _: usize, cause: &str) -> Result<()> {
        Err(Error::new(ErrorKind::Gap, cause))
    }

    /// A row that is taken for pending in error still counts against equality.
    fn rollback(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, offset: Offset, _: &[u8], _: Micros) -> Result<()> {
        self.reached = offset;
        Ok(())
    }
}
