//! Committing one source's writes to one target, each after all that it may rest on.
//!
//! A server's notes say, at their place in its stream, how far it had applied each peer. Its next
//! write waits until the target has applied as much. No write can rest on a later one, so all that
//! is waited for arrives, as long as what came before the wait is committed first.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bumpalo::Bump;
use parking_lot::MutexGuard;
use wakeline_core::contract::{Codec, Durability};
use wakeline_core::{Error, ErrorKind, Offset, Result};
use wakeline_log::Checkpoint;

use super::Direction;
use super::conflicts::Register;
use super::crew::Crew;
use super::legs::Leg;
use super::notes::{DirectionNote, Site};
use super::resolve::{Asks, Resolver};
use super::standing::{Progress, Standing};
use super::version::Write;
use crate::capture::Link;
use crate::subscriber::Subscriber;

/// The writes that are judged at once.
const RUN_BYTES: usize = 4 << 20;
const LONGEST_POLL: Duration = Duration::from_millis(200);

pub struct Delivery<'a> {
    crew: &'a Crew<'a>,
    direction: &'a Direction<'a>,
    link: &'a Link<'a>,
    pub source_codec: &'static dyn Codec,
    pub site: Site,
    pub progress: Progress,
    resolver: Resolver,
    register: Register,
    /// As it should be, and as the open transaction has it.
    note: DirectionNote,
    stored_note: DirectionNote,
    writes: Vec<Write>,
    bytes: usize,
    arena: Bump,
    /// Whether the source's present transaction has had a write.
    has_written: bool,
    /// By direction: how far the target is known to have applied it.
    known: BTreeMap<String, Offset>,
    /// The target's last probe that the source has answered.
    answered: Option<i64>,
    /// For each lane: writes and collisions since the last commit.
    tallies: foldhash::HashMap<usize, (u64, u64)>,
    /// Held while a transaction is open, so that the directions into one server do not deadlock.
    turn: Option<MutexGuard<'a, ()>>,
    pub committed_at: Instant,
    /// Since when the last commit may not be on the target's disk.
    pub accepted_at: Option<Instant>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        (crew, direction, link): (&'a Crew<'a>, &'a Direction<'a>, &'a Link<'a>),
        mut site: Site,
        progress: Progress,
        mut resolver: Resolver,
    ) -> Result<Self> {
        let (register, note) = (Register::open(&mut site)?, site.direction(direction.name())?);
        if resolver.rule.asks == Asks::Always || resolver.lanes.iter().any(|lane| lane.generates_key) {
            resolver.rule.decisions = register.decisions(&mut site)?;
        }
        site.peer.rollback()?;
        // A direction whose source is down cannot be asked to bring its note up to date.
        let mut known = BTreeMap::new();
        for other in crew
            .mesh
            .directions
            .iter()
            .filter(|it| it.target() == site.server && it.name() != direction.name())
        {
            known.extend(
                Standing::read(&mut *site.peer, other.name())?.map(|it| (other.name().into(), it.offset())),
            );
        }
        Ok(Self {
            crew,
            direction,
            link,
            source_codec: link.feed.project.connector(direction.source())?.codec(),
            site,
            progress,
            resolver,
            register,
            stored_note: note.clone(),
            note,
            writes: Vec::new(),
            bytes: 0,
            arena: Bump::new(),
            has_written: false,
            known,
            answered: None,
            tallies: Default::default(),
            turn: None,
            committed_at: Instant::now(),
            accepted_at: None,
        })
    }

    pub fn standing(&mut self) -> &mut Standing {
        self.progress.standing.as_mut().expect("a direction is placed before it runs")
    }

    pub fn write(&mut self, leg: &Leg, write: Write, offset: Offset) -> Result<()> {
        self.await_needs()?;
        let write = leg.map_write(write, &mut self.arena)?;
        (self.note.seen, self.has_written) = (self.note.seen.max(offset), true);
        self.tallies.entry(write.table).or_default().0 += 1;
        self.bytes += write.bytes();
        self.writes.push(write);
        if self.bytes > RUN_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn end_transaction(&mut self, offset: Offset) {
        let standing = self.standing();
        standing.applied = standing.applied.max(offset);
        if std::mem::take(&mut self.has_written) {
            self.note.applied = offset;
        }
    }

    pub fn passed(&mut self, checkpoint: Checkpoint) {
        self.standing().place.checkpoint = checkpoint;
    }

    /// The source asks to be told once the target has all that it had.
    pub fn probed(&mut self, probe: i64) -> Result<()> {
        if probe != self.note.probe {
            self.await_needs()?;
            self.note.probe = probe;
        }
        Ok(())
    }

    /// Takes the source's note of a direction that leads to it.
    pub fn told(&mut self, note: &DirectionNote) {
        let mesh = self.crew.mesh;
        let Some(inward) = mesh.directions.iter().find(|it| it.name() == note.direction) else { return };
        if inward.source() == self.direction.target() {
            self.answered = Some(note.probe);
        } else if let Some(needed) = mesh.between(inward.source(), self.direction.target()) {
            self.standing().needs.insert(needed.name().into(), note.seen);
        }
    }

    fn await_needs(&mut self) -> Result<()> {
        while let Some((direction, offset)) =
            self.standing().needs.first_key_value().map(|(a, b)| (a.clone(), *b))
        {
            let mut pause = Duration::from_millis(1);
            while self.known.get(&direction).copied().unwrap_or_default() < offset
                && self.crew.mesh.has(&direction)
            {
                let applied = self.site.direction(&direction)?.applied;
                self.known.insert(direction.clone(), applied);
                if applied < offset {
                    self.commit_work(Durability::Accepted)?;
                    self.site.peer.rollback()?;
                    self.crew.await_direction(self.link, &direction, offset, pause)?;
                    pause = LONGEST_POLL.min(pause * 2);
                }
            }
            self.standing().needs.remove(&direction);
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        self.turn.get_or_insert_with(|| self.crew.turn(self.direction.target()));
        // Ahead of the writes, as those that settle a collision rest on it.
        if self.note != self.stored_note {
            self.site.put(&self.note)?;
            self.stored_note.clone_from(&self.note);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.begin()?;
        if !self.writes.is_empty() {
            self.resolver.apply(&mut self.site.peer, &self.writes)?;
        }
        self.writes.clear();
        self.bytes = 0;
        self.record_collisions()
    }

    fn record_collisions(&mut self) -> Result<()> {
        let Self { resolver, register, site, crew, tallies, .. } = self;
        if resolver.collisions.iter().all(|collision| !collision.clash.waits) {
            resolver.collisions.iter().for_each(|it| tallies.entry(it.table).or_default().1 += 1);
            return register.record(site, crew.plan, resolver);
        }
        let waiting = register.record_waiting(site, crew.plan, resolver)?;
        let (first, others) = (&waiting[0], waiting.len() - 1);
        let others = if others == 0 { String::new() } else { format!(" (and {others} more)") };
        let cause = if resolver.rule.asks == Asks::Always {
            ""
        } else {
            "two servers generated this key for different rows, so "
        };
        let fix = format!(
            "look at it with `wakeline conflicts`, decide with `wakeline conflicts --settle {} --keep SERVER`, and run again",
            first.id
        );
        let error =
            Error::new(ErrorKind::Data, format_args!("{cause}a collision waits for a person{others}"));
        Err(error.in_table(&first.table).at_key(&first.key).with_fix(fix))
    }

    /// Has the note say how far the direction is, if another waits for that.
    fn answer_waiters(&mut self) {
        let offset = self.standing().offset();
        if self
            .crew
            .take_wanted(self.direction.name(), offset)
            .is_some_and(|wanted| self.note.applied < wanted)
        {
            self.note.applied = offset;
        }
    }

    /// Commits, if there is more than a position to store. Returns whether there was.
    pub fn commit_work(&mut self, durability: Durability) -> Result<bool> {
        self.answer_waiters();
        let has_work = self.turn.is_some() || !self.writes.is_empty() || self.note != self.stored_note;
        if has_work {
            self.commit(durability)?;
        }
        let checkpoint = self.standing().place.checkpoint.clone();
        self.link.report(&checkpoint);
        self.crew.reached(self.direction.name(), checkpoint.position.offset, self.answered, has_work);
        Ok(has_work)
    }

    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        self.flush()?;
        while self.resolver.remove_orphans(&mut self.site.peer)? {
            self.record_collisions()?;
        }
        self.progress.commit(&mut *self.site.peer, durability)?;
        self.crew.issued(std::mem::take(&mut self.resolver.issued));
        (self.turn, self.committed_at) = (None, Instant::now());
        let mut tables = self.link.tables.lock();
        for (at, (changes, collisions)) in self.tallies.drain() {
            tables[at].changes += changes;
            tables[at].collisions += collisions;
        }
        drop(tables);
        if durability == Durability::Accepted {
            self.accepted_at.get_or_insert(self.committed_at);
            return Ok(());
        }
        self.accepted_at = None;
        self.link.release(self.standing().place.offset())
    }
}
