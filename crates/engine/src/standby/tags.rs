//! Going on with a former leader's versions and tags, which its condense files have made public.

use wakeline_core::Result;

use crate::capture::Feed;
use crate::subscriber::Subscriber;

/// To be called before a new change log's tables are registered.
pub fn inherit_tags(feed: &Feed<'_>) -> Result<()> {
    for job in feed.project.jobs().filter(|job| feed.has_rival() && job.source() == feed.server) {
        let tables = job.catalog()?.tables;
        feed.catalog.inherit(&feed.server, tables.values().flat_map(|table| table.registrations()))?;
    }
    Ok(())
}
