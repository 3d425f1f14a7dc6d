//! Noticing that someone else has written to a topic.
//!
//! Without transactions a broker cannot refuse a former process, so one that was frozen may still send what it
//! had queued, after the later events of its successor. The successor finds offsets that are not its own, and
//! publishes the table anew, so that each row's last event is its latest again.

use wakeline_core::contract::Intrusion;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_debezium::marks::HEADER;

use super::record::Standing;
use super::session::Session;

/// More than a former process can cause.
const MOST_INTRUSIONS: u32 = 3;

impl Session<'_> {
    pub fn audit(&mut self) -> Result<()> {
        let mut intrusions = self.wire.intrusions()?;
        // That of the progress first: it may show that this is the former process.
        intrusions.sort_by_key(|intrusion| std::cmp::Reverse(intrusion.topic));
        let (catalog, publication) = (self.routes.len(), self.publication);
        for Intrusion { topic: at, partition, offsets } in
            intrusions.into_iter().filter(|it| it.topic != catalog)
        {
            let (topic, mut is_wakelines) = (self.wire.topics[at].name.clone(), false);
            publication.on_target(self.wire.cluster.read(
                &topic,
                partition,
                offsets.clone(),
                &mut |content| {
                    is_wakelines |= content.headers.iter().any(|(name, _)| *name == HEADER);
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
