//! Comparing both sides at one position of the source, beside a running subscription.
//!
//! The subscription waits while the source gives a snapshot, applies exactly up to that snapshot's
//! position, opens a view of the target, and goes on. Neither view changes from then on, so the
//! comparison holds up nothing, and whatever differs between them is wrong on the target.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use wakeline_core::contract::{Binding, Snapshot, Source};
use wakeline_core::{Error, ErrorKind, Micros, Offset, Position, Result, Stop};

use super::{Tables, patiently};
use crate::subscription::Subscription;
use crate::subscription::apply::{Applier, Halt};
use crate::subscription::compare::{Comparison, Subject};
use crate::subscription::desk::Turn;
use crate::subscription::evolve;
use crate::subscription::plan::{self, Route};
use crate::subscription::resync::get_past;
use crate::subscription::session::Session;

/// How long the subscription first waits for a snapshot. It doubles with each try.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

/// Both sides at one position.
pub struct Aligned {
    pub offset: Offset,
    pub snapshots: [Box<dyn Snapshot>; 2],
    /// The session whose routes these are.
    pub session: u64,
    pub tables: Vec<(Route, Binding, Comparison)>,
}

type Taken = Result<(Box<dyn Source>, Position, Box<dyn Snapshot>)>;

enum Try {
    Aligned(Aligned),
    /// The snapshot waits for transactions on the source, and the subscription has gone on without it.
    Late(Receiver<Taken>),
}

impl Subscription<'_> {
    pub fn verify_in_step(&self, tables: Tables<'_>, cancel: &Stop) -> Result<Vec<Comparison>> {
        let compare = |subscription: &Subscription<'_>, aligned: Aligned, cancel: &Stop| {
            let views = subscription.views(aligned.snapshots.each_ref().map(|it| &**it), cancel);
            views.glance_at(&aligned.tables.iter().map(|it| Subject::of(&it.0)).collect::<Vec<_>>())?;
            let compare = |(route, _, mut comparison): (Route, Binding, Comparison)| {
                let subject = Subject::of(&route);
                if subject.is_comparable(&mut comparison) {
                    subject.compare(&views, &mut comparison, |_| Ok(true))?;
                }
                Ok(comparison)
            };
            aligned.tables.into_iter().map(compare).collect()
        };
        patiently(cancel, || self.in_step(tables, false, cancel, compare))
    }

    /// Runs `work` on both sides at one position, while the subscription goes on. With
    /// `holds_log`, the change log keeps what follows that position.
    pub(super) fn in_step<T>(
        &self,
        tables: Tables<'_>,
        holds_log: bool,
        cancel: &Stop,
        work: impl FnOnce(&Subscription<'_>, Aligned, &Stop) -> Result<T>,
    ) -> Result<T> {
        let mut patience = FIRST_PATIENCE;
        loop {
            let tables = tables.cloned();
            let align = move |session: &mut Session<'_>| {
                holds_log.then(|| session.hold_for_repair(false));
                let turn = align(session, tables.as_ref(), patience)?;
                holds_log.then(|| session.hold_for_repair(true));
                Ok(turn)
            };
            match self.call(cancel, align)? {
                Try::Aligned(aligned) => return work(self, aligned, cancel),
                Try::Late(taken) => {
                    drop(self.project.board.wait_for(self.name, cancel, || taken.try_recv().ok())??);
                    patience *= 2;
                }
            }
        }
    }
}

fn align(
    session: &mut Session<'_>,
    tables: Option<&BTreeSet<String>>,
    patience: Duration,
) -> Result<Turn<Try>> {
    let Session { subscription, link, .. } = *session;
    let is_chosen = |route: &&Route| tables.is_none_or(|tables| tables.contains(&route.record));
    let names: Vec<_> = session
        .routes
        .iter()
        .filter(is_chosen)
        .map(|route| route.source.captured.table.name.clone())
        .collect();
    let (connections, time, mut source) =
        (link.feed.shared().connections, Micros::now(), link.open_source()?);
    let (hand_over, taken) = channel::<Taken>();
    let snapshotting = link.feed.snapshotting.lock();
    std::thread::spawn(move || {
        hand_over.send(source.snapshot(&names).map(|(at, it)| (source, at, it))).is_ok()
    });
    let Ok(outcome) = taken.recv_timeout(patience) else { return Ok(Turn::Done(Try::Late(taken))) };
    drop(snapshotting);

    let (mut source, position, snapshot) = link.on_source(outcome)?;
    // The position will be stored, so capture must prove it on any later connection.
    link.feed.catalog.set_ahead(&link.feed.server, link.name(), &position)?;
    let offset = position.offset;
    if link.feed.shared().connections != connections || offset < session.offset() {
        return Err(Error::new(
            ErrorKind::Transient,
            "the source's snapshot is not in step with its capture",
        ));
    }
    // A schema change that the snapshot holds must be followed first.
    if evolve::is_outdated(session)? {
        return Ok(Turn::Halted(Halt::Replan));
    }
    link.on_source(source.barrier())?;
    let applied = Applier::new(session, Some(link.unnumbered(position, time)))?.run(&mut false);
    match get_past(session, applied) {
        Ok(Halt::Done) => {}
        Ok(halt) => return Ok(Turn::Halted(halt)),
        Err(error) => return Ok(Turn::Failed(error)),
    }
    // A subscription that has just been copied may be ahead of a capture that is yet to meet a gap.
    link.await_offset(offset, &|| Ok(()))?;
    let mut aligned = Vec::new();
    let chosen = session.routes.iter().filter(is_chosen);
    let bindings = subscription.on_target(plan::bind(&mut *session.target, chosen.clone()))?;
    for (route, binding) in chosen.zip(bindings) {
        let blank = subscription.blank_comparison(&route.table.name, session.target.identity());
        let quarantined = session.ledger.table(&route.record).map_or(0, |record| record.quarantined);
        aligned.push((
            route.clone(),
            binding,
            Comparison { position: link.feed.show(offset), quarantined, ..blank },
        ));
    }
    let absent = tables.into_iter().flatten().find(|&name| aligned.iter().all(|it| it.0.record != *name));
    if let Some(name) = absent {
        return Err(Error::new(ErrorKind::Setup, "the table is not being replicated")
            .in_table(name)
            .with_fix("see what `wakeline status` says of it"));
    }
    let snapshots = [snapshot, subscription.on_target(session.target.view())?];
    let session = subscription.desk().session();
    Ok(Turn::Done(Try::Aligned(Aligned { offset, snapshots, session, tables: aligned })))
}
