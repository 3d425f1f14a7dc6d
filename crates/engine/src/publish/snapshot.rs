//! Publishing tables anew: a truncate, then each row as a snapshot has it.
//!
//! All events up to the snapshot's position come first, and only later ones follow. A topic is on record as
//! void from before its truncate until the broker has its last row, so a snapshot that is cut short begins again.

use std::collections::BTreeMap;

use wakeline_core::contract::{Format, Range, Snapshot};
use wakeline_core::{Context, Error, ErrorKind, Micros, Result, Row, RowBlock};
use wakeline_debezium::Event;
use wakeline_debezium::marks::{Entry, Stamp, Start};
use wakeline_log::Batch;

use super::outlet::{Outlet, Way};
use super::record::Standing;
use super::session::{Session, warn};
use crate::status::{FlowState, TableState};

impl Session<'_> {
    /// Leaves out the tables that change their shape meanwhile.
    pub fn publish_anew(&mut self) -> Result<()> {
        let link = self.link;
        link.set_state(FlowState::Copying);
        let due = || self.routes.iter().zip(&self.lanes).filter(|(_, lane)| lane.standing != Standing::Live);
        let revisions: BTreeMap<_, _> =
            due().map(|(route, lane)| (route.topic.clone(), lane.revision)).collect();
        let mut tables: Vec<_> = due().map(|(route, _)| route.table().clone()).collect();
        tables.sort();
        tables.dedup();
        let follows = self.place.is_some() && self.lanes.iter().any(|lane| lane.standing != Standing::Void);
        if !follows {
            link.hold_everything()?;
        }

        let (mut source, time) = (link.open_source()?, Micros::now());
        let taken = link.snapshot(&mut *source, &tables);
        if self.survey.is_outdated(self.publication.project, &mut *source)? {
            self.survey = link.survey_while(true, &|| self.is_wanted())?;
            return self.adopt();
        }
        let (position, snapshot) = taken?;
        if position.offset < self.offset() {
            let cause = "the snapshot is older than what has been published";
            return link.on_source(Err(Error::new(ErrorKind::Transient, cause)));
        } else if follows {
            link.on_source(source.barrier())?;
            let mut batch = Batch::default();
            while self.offset() < position.offset && !self.step(&mut batch, Some(position.offset))? {
                self.is_wanted()?;
            }
        } else {
            link.start_at(&mut *source, &position, &|| self.is_wanted())?;
        }
        (self.place, self.reader) = (Some(link.place(link.unnumbered(position, time))), None);
        let is_due = |at: &usize| revisions.get(&self.routes[*at].topic) == Some(&self.lanes[*at].revision);
        let lanes: Vec<usize> = (0..self.routes.len()).filter(is_due).collect();
        self.begin(&lanes)?;
        let context = Context { offset: self.offset(), time, ..Context::default() };
        for (number, &at) in lanes.iter().enumerate() {
            let (first, last) = (number == 0, number + 1 == lanes.len());
            let copied = self.copy(at, &*snapshot, context, [first, last]);
            self.envelope.set_snapshot(None);
            let table = self.routes[at].table();
            copied.map_err(|error| if self.wire.is_connected() { error.in_table(table) } else { error })?;
        }
        Ok(())
    }

    /// Gives each of the topics a new generation, and tells its readers where that starts.
    fn begin(&mut self, lanes: &[usize]) -> Result<()> {
        if !self.wire.is_fresh {
            self.audit()?;
            let states = self.wire.describe(&self.publication.topics(&self.routes, &self.survey.identity))?;
            self.connect(states)?;
        }
        for &at in lanes {
            let (topic, offset) = (&self.routes[at].topic, self.offset());
            let (lane, ends) = (&mut self.lanes[at], &self.wire.topics[at].ends);
            let generation = Micros::now().0.unsigned_abs().max(lane.stamp.generation + 1);
            // Its events are numbered from its time on, so that `source.sequence` rises too.
            let stamp = Stamp { generation, offset, number: generation };
            (lane.standing, lane.stamp, lane.partitions) = (Standing::Void, stamp, ends.len() as u32);
            let start =
                Start { topic: topic.clone(), stamp, offsets: ends.iter().map(|&end| end as i64).collect() };
            self.progress.edit(topic, |record| {
                (record.standing, record.start) = (Standing::Void, Some(start));
                record.dropped.clear();
            });
        }
        self.save()
    }

    fn copy(
        &mut self,
        at: usize,
        snapshot: &dyn Snapshot,
        context: Context<'_>,
        [first, last]: [bool; 2],
    ) -> Result<()> {
        let (link, mut outlet, source) =
            (self.link, self.present_outlet(at)?, self.routes[at].source.clone());
        let (table, layout, topic) =
            (&source.captured.table.name, &source.captured.layout, self.routes[at].topic.clone());
        let start =
            self.progress.record(&topic).and_then(|record| record.start.clone()).expect("it has begun");
        self.wire.announce(&outlet.description)?;
        self.wire.announce(&Entry::Start(start))?;
        self.wire.flush()?;
        let estimate = snapshot.divide(table)?.estimated_rows;
        let show = |state, rows| {
            let shown = &mut link.tables.lock()[at];
            (shown.state, shown.rows_copied, shown.rows_estimated) = (state, rows, estimate);
        };
        show(TableState::Copying, 0);
        self.envelope.set_clock(Micros::now());
        if std::mem::replace(&mut self.lanes[at].has_past, true) {
            self.lanes[at].stamp.number -= 1;
            self.send_read(&mut outlet, Event::TRUNCATE, "true", context)?;
        }
        // Each row waits for the next, which shows that it is not the last.
        let (mut mapped, mut waiting, mut rows) = (RowBlock::default(), Vec::new(), 0);
        let mark = |rows| {
            if rows > 1 {
                "true"
            } else if first {
                "first"
            } else {
                "first_in_data_collection"
            }
        };
        snapshot.read(table, layout, Range::ALL, Format::Cells, &mut |block| {
            self.is_wanted()?;
            self.envelope.set_clock(Micros::now());
            if !outlet.mapping.is_identity {
                mapped.clear();
                outlet.mapping.map_rows(block, &context, &mut mapped)?;
            }
            for row in if outlet.mapping.is_identity { block } else { &mapped }.rows() {
                if rows > 0 {
                    self.send_read(&mut outlet, Event::read(Row(&waiting)), mark(rows), context)?;
                }
                row.0.clone_into(&mut waiting);
                rows += 1;
            }
            show(TableState::Copying, rows);
            Ok(())
        })?;
        if rows > 0 {
            let mark = if last { "last" } else { "last_in_data_collection" };
            self.send_read(&mut outlet, Event::read(Row(&waiting)), mark, context)?;
        }
        warn(link, &mut outlet);
        // Its outlets may be from when it was void, and so not have been announced.
        self.versions.clear();
        self.lanes[at].standing = Standing::Live;
        self.progress.edit(&topic, |record| (record.standing, record.rows) = (Standing::Live, rows));
        self.save()?;
        show(TableState::Live, rows);
        self.has_advanced = true;
        Ok(())
    }

    #[inline]
    fn send_read(
        &mut self,
        outlet: &mut Outlet,
        event: Event<'_>,
        mark: &'static str,
        context: Context<'_>,
    ) -> Result<()> {
        let Self { envelope, lanes, wire, .. } = self;
        envelope.mark_snapshot(mark, context);
        outlet.send(event, None, &mut Way { envelope, lane: &mut lanes[outlet.lane], wire })
    }
}
