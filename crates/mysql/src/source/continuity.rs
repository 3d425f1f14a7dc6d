//! Proving that the binlog still leads through a place.
//!
//! A server never goes back into a file: after a crash, a restore or a reset it begins another. So
//! on the server that a place is from, the file of its number must have been begun in the same
//! second, and be long enough. GTIDs alone would not do, since a server that was reset or restored
//! gives the same ones again. Any other server must have all of the place's transactions, and the
//! binlog of all others.
//!
//! A server that does not sync its commits can lose them from the binlog alone, or from the tables
//! alone, and nothing shows whether it has. There, no stream goes past a file that ends in a crash.

use std::fmt::Display;
use std::time::Duration;

use wakeline_core::{Error, ErrorKind, Result};

use super::access::Access;
use super::binlog::{Cursor, Dump, Start};
use super::gtid::Gtids;
use super::place::Place;
use super::status::{Binlog, Mark, executed, purged};
use crate::database::Server;

fn gap(cause: impl Display) -> Error {
    Error::new(ErrorKind::Gap, format_args!("changes are lost: {cause}"))
}

fn was_reset(place: &Place) -> Error {
    gap(format_args!(
        "the binlog no longer leads through {}: it was reset, or the server was restored, replaced, or lost writes in a crash",
        place.coordinates
    ))
}

/// The second in which a file was begun. It returns once that second is over, so that no file which
/// takes the name later can share it.
pub fn file_begun(server: &mut Server, Mark { name, coordinates }: &Mark) -> Result<u32> {
    let begun =
        Dump::peek(&server.address, server.session.stop(), Start::At(name, coordinates.at))?.file_begun;
    // A server's sessions can be given a clock that stands still.
    for _ in 0..20 {
        if server.session.row("SELECT UNIX_TIMESTAMP()")?.number(0) != Some(begun) {
            break;
        }
        server.session.stop().sleep(Duration::from_millis(50))?;
    }
    Ok(begun)
}

/// Fails unless the server has all that follows `place`. Says where a dump of that starts.
pub fn prove<'a>(
    server: &mut Server,
    binlog: Binlog,
    files: &'a [Mark],
    place: &'a Place,
) -> Result<Start<'a>> {
    let is_home = place.server == binlog.server;
    let witness = |server: &Server| {
        let start = Start::At(file_of(files, place)?, place.coordinates.at);
        let cursor = Dump::peek(&server.address, server.session.stop(), start)?;
        if cursor.file_begun == place.file_begun { Ok(start) } else { Err(was_reset(place)) }
    };
    match &place.gtids {
        None if is_home && !binlog.by_gtid => witness(server),
        Some(gtids) if binlog.by_gtid => {
            let purged = purged(&mut server.session, &files[0])?;
            if is_home && place.coordinates.file >= files[0].coordinates.file {
                witness(server)?;
            } else {
                // Where the place's own file is gone, all its transactions must be gone too.
                let executed = executed(&mut server.session)?;
                if !executed.contains(gtids) || is_home && !purged.contains(gtids) {
                    return Err(gap(format_args!(
                        "{gtids} were captured, but the server has {executed}: it was reset, restored or replaced, or is a replica that lags"
                    )));
                }
            }
            none_missed(&purged, gtids).map(|()| Start::After(gtids))
        }
        _ => Err(gap("the position is another server's, or GTIDs were switched on or off since")),
    }
}

/// The name of the file that has `place`, unless it is gone or too short.
fn file_of<'a>(files: &'a [Mark], place: &Place) -> Result<&'a str> {
    let wanted = place.coordinates;
    match files.iter().find(|file| file.coordinates.file == wanted.file && file.coordinates >= wanted) {
        Some(file) => Ok(&file.name),
        None if wanted.file < files[0].coordinates.file => Err(gap(format_args!(
            "the binlog was purged up to {}, and is needed from {wanted}",
            files[0].name
        ))),
        None => Err(was_reset(place)),
    }
}

#[inline]
pub fn no_harmful_crash(binlog: Binlog, cursor: &Cursor) -> Result<()> {
    match cursor.crashed_in {
        Some(file) if !binlog.is_synced => Err(Error::new(
            ErrorKind::Gap,
            format_args!(
                "changes may be lost: the server crashed in binlog file {file:06}, and sync_binlog or innodb_flush_log_at_trx_commit is not 1"
            ),
        )),
        _ => Ok(()),
    }
}

/// A dump by GTID starts in the last file that it can. This looks at the ends of those that it passes over.
pub fn no_crash_skipped(access: &Access, files: &[Mark], place: &Place, dump: &Dump) -> Result<()> {
    let (binlog, first_sent) = (access.binlog, dump.cursor.coordinates.file);
    let is_due = !binlog.is_synced && place.server == binlog.server && place.coordinates.file < first_sent;
    let Some(name) = file_of(files, place).ok().filter(|_| is_due) else { return Ok(()) };
    let mut skipped = access.dump(Start::At(name, place.coordinates.at))?;
    while skipped.cursor.coordinates.file < first_sent {
        skipped.next()?;
    }
    no_harmful_crash(binlog, &skipped.cursor)
}

pub fn none_missed(purged: &Gtids, captured: &Gtids) -> Result<()> {
    if captured.contains(purged) {
        return Ok(());
    }
    Err(gap(format_args!("the binlog was purged of {purged}, and only {captured} were captured")))
}
