//! Proof that a stream goes on exactly where an earlier one ended.
//!
//! A slot that has moved past our position, or was made after it, has lost changes; that is easy to
//! see. A server restored from a copy of its disk is harder: it has the slot, and may since have
//! written another history up to and past our position. So each position remembers the last
//! transaction that was sent before it, and a new stream starts at that transaction. The histories
//! are the same only if that one comes again, with its commit time, and no other follows it before
//! the position. Nothing is acknowledged until then, so a slot that is already past the transaction
//! was moved there in our history.

use wakeline_core::{Error, ErrorKind, Micros, Position, Result};

use super::show_lsn;

/// The last transaction sent. Without a time, only a point since which none was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landmark {
    pub commit_lsn: u64,
    pub time: Micros,
}

impl Landmark {
    pub fn of(position: &Position) -> Self {
        match position.proof.as_chunks() {
            (&[lsn, time], []) => {
                Self { commit_lsn: u64::from_be_bytes(lsn), time: Micros(i64::from_be_bytes(time)) }
            }
            _ => Self { commit_lsn: position.offset.0 as u64, time: Micros(0) },
        }
    }

    pub fn proof(self) -> [u8; 16] {
        (u128::from(self.commit_lsn) << 64 | u128::from(self.time.0 as u64)).to_be_bytes()
    }
}

pub struct Continuity {
    resume: u64,
    awaited: Option<Landmark>,
    pub proven: bool,
}

impl Continuity {
    /// `confirmed` is where the slot stands, and `flushed` where the server's WAL ends.
    pub fn new(slot: &str, from: &Position, confirmed: Option<u64>, flushed: u64) -> Result<Self> {
        let (resume, landmark) = (from.offset.0 as u64, Landmark::of(from));
        let gap = |cause: String| Err(Error::new(ErrorKind::Gap, cause));
        match confirmed {
            None => gap(format!("slot {slot} is gone, and with it the changes after {}", show_lsn(resume))),
            Some(confirmed) if confirmed > resume => gap(format!(
                "slot {slot} was made again or moved on by someone else: the changes from {} to {} are lost",
                show_lsn(resume),
                show_lsn(confirmed)
            )),
            Some(_) if flushed < resume => Err(diverged(resume)),
            Some(confirmed) => {
                let awaited =
                    (landmark.time != Micros(0) && confirmed <= landmark.commit_lsn).then_some(landmark);
                Ok(Self { resume, awaited, proven: confirmed == resume || landmark.commit_lsn == resume })
            }
        }
    }

    /// Whether a transaction is new. An old one must be the awaited one.
    pub fn admits(&mut self, transaction: Landmark) -> Result<bool> {
        if transaction.commit_lsn >= self.resume {
            return self.reach(transaction.commit_lsn).map(|()| true);
        }
        if self.awaited.take() == Some(transaction) { Ok(false) } else { Err(diverged(self.resume)) }
    }

    /// Notes that every commit before `lsn` has been sent.
    pub fn reach(&mut self, lsn: u64) -> Result<()> {
        if lsn >= self.resume && self.awaited.is_some() {
            return Err(diverged(self.resume));
        }
        self.proven |= lsn >= self.resume;
        Ok(())
    }
}

fn diverged(resume: u64) -> Error {
    let cause = format!(
        "the server's history no longer leads through {}: it was restored from an older copy",
        show_lsn(resume)
    );
    Error::new(ErrorKind::Gap, cause)
}

#[cfg(test)]
mod tests {
    use wakeline_core::Offset;

    use super::*;

    const LAST: Landmark = Landmark { commit_lsn: 100, time: Micros(7) };

    fn resume(confirmed: u64, flushed: u64) -> Result<Continuity> {
        Continuity::new(
            "s",
            &Position { offset: Offset(200), proof: LAST.proof().into() },
            Some(confirmed),
            flushed,
        )
    }

    #[test]
    fn a_stored_position_has_its_landmark() {
        let stored = r#"{"offset":"25331040","proof":"000000000182853000066445e7e8c5f9"}"#;
        let landmark = Landmark::of(&serde_json::from_str(stored).unwrap());
        assert_eq!(landmark, Landmark { commit_lsn: 25_330_992, time: Micros(1_799_101_266_576_889) });
    }

    #[test]
    fn the_same_history_is_proven() {
        let mut continuity = resume(50, 300).unwrap();
        assert!(!continuity.admits(LAST).unwrap() && !continuity.proven);
        assert!(
            continuity.admits(Landmark { commit_lsn: 200, time: Micros(8) }).unwrap() && continuity.proven
        );
    }

    #[test]
    fn another_history_is_a_gap() {
        assert!(resume(201, 300).is_err() && resume(50, 199).is_err());
        assert!(resume(50, 300).unwrap().admits(Landmark { time: Micros(9), ..LAST }).is_err());
        assert!(resume(50, 300).unwrap().reach(200).is_err());
        assert!(resume(120, 300).unwrap().admits(Landmark { commit_lsn: 150, time: Micros(9) }).is_err());
    }
}
