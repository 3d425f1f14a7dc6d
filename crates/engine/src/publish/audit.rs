//! Noticing that someone else has written to a topic, or that it has lost messages.
//!
//! Without transactions a broker cannot refuse a former process, so one that was frozen may still send what it
//! had queued, after the later events of its successor. The successor finds offsets that are not its own, and
//! publishes the table anew, so that each row's last event is its latest again.
//!
//! The ends up to which that has been checked are stored with the position, for the next start to go on from.
//! All that the position contains was sent before them. So an event beyond them that it contains came late, while
//! any other is what a kill leaves behind, and is about to be sent again.

use std::collections::BTreeMap;

use wakeline_core::contract::{Content, Intrusion};
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_debezium::marks::{HEADER, Marks};

use super::record::Standing;
use super::session::Session;

/// More than a former process can cause.
const MOST_INTRUSIONS: u32 = 3;

fn header<'a>(content: &Content<'a>) -> Option<&'a [u8]> {
    content.headers.iter().find(|(name, _)| *name == HEADER).map(|&(_, header)| header)
}

impl Session<'_> {
    pub fn audit(&mut self) -> Result<()> {
        self.wire.look().and_then(|()| self.audit_receipts())
    }

    /// Goes by what the producer has noticed unasked. After a fault, the next session finds the same.
    pub fn audit_receipts(&mut self) -> Result<()> {
        let (intrusions, ends) = self.wire.intrusions()?;
        self.judge(intrusions).inspect_err(|_| self.wire.disconnect())?;
        self.routes.iter().zip(ends).for_each(|(route, ends)| self.progress.set_ends(&route.topic, ends));
        Ok(())
    }

    /// Looks at what has happened to the topics before the producer was made.
    pub fn audit_absence(&mut self) -> Result<()> {
        let (mut stretches, mut owners, mut doubts) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (at, (lane, topic)) in self.lanes.iter_mut().zip(&self.wire.topics).enumerate() {
            let (known, ends) = (self.progress.ends(&topic.name), &topic.ends);
            lane.has_past |= ends.iter().any(|&end| end > 0);
            if ends.len() < known.len() || ends.iter().zip(known).any(|(end, known)| end < known) {
                doubts.insert(at, (Standing::Void, "its topic has lost messages, or was made again"));
            } else if lane.standing == Standing::Live {
                let since = (0..).zip(known).zip(ends);
                stretches
                    .extend(since.map(|((partition, &start), &end)| (&*topic.name, partition, start..end)));
                owners.resize(stretches.len(), at);
            }
        }
        let offset = self.place.as_ref().map(|place| place.offset());
        self.publication.on_target(self.wire.cluster.read(&stretches, &mut |stretch, content| {
            let (at, generation) = (owners[stretch], self.lanes[owners[stretch]].stamp.generation);
            let comes_again =
                |it: Marks<'_>| it.stamp.generation == generation && Some(it.stamp.offset) > offset;
            if header(&content).is_some_and(|header| !Marks::read(header).is_ok_and(comes_again)) {
                doubts.insert(at, (Standing::Stale, "events of another process have landed in its topic"));
            }
            Ok(())
        }))?;
        doubts.into_iter().for_each(|(at, (standing, cause))| self.doubt(at, standing, cause));
        self.audit_receipts()
    }

    fn judge(&mut self, mut intrusions: Vec<Intrusion>) -> Result<()> {
        // That of the progress first: it may show that this is the former process.
        intrusions.sort_by_key(|intrusion| std::cmp::Reverse(intrusion.topic));
        let (catalog, publication) = (self.routes.len(), self.publication);
        for Intrusion { topic: at, partition, offsets } in
            intrusions.into_iter().filter(|it| it.topic != catalog)
        {
            let (topic, mut is_wakelines) = (self.wire.topics[at].name.clone(), false);
            publication.on_target(self.wire.cluster.read(
                &[(&topic, partition, offsets.clone())],
                &mut |_, content| {
                    is_wakelines |= header(&content).is_some();
                    if at > catalog { self.progress.check_rival(&content) } else { Ok(()) }
                },
            ))?;
            if at > catalog && offsets.is_empty() {
                let cause = format!("topic {topic} has lost records");
                return publication.on_target(Err(Error::new(ErrorKind::Transient, cause)));
            } else if at > catalog {
                continue;
            }
            let place = format!(
                "topic {topic}, partition {partition}, from offset {}",
                offsets.start.min(offsets.end)
            );
            if offsets.is_empty() {
                self.doubt(at, Standing::Void, &format!("messages are lost in {place}"));
            } else if is_wakelines {
                self.lanes[at].intrusions += u32::from(self.lanes[at].standing == Standing::Live);
                self.doubt(at, Standing::Stale, &format!("events of another process have landed in {place}"));
            } else {
                tracing::warn!("{}: another producer has written to {place}", self.link.name());
            }
            if self.lanes[at].intrusions > MOST_INTRUSIONS {
                let error = Error::new(
                    ErrorKind::Setup,
                    format_args!("another Wakeline keeps writing to topic {topic}"),
                );
                return publication
                    .on_target(Err(error.with_fix("stop it, or give one of the two another prefix")));
            }
        }
        Ok(())
    }
}
