//! What a series of looks at a lease says about its holder.

use std::collections::BTreeSet;
use std::time::Duration;

use super::lease::beats;
use super::{BEAT, LAPSE};

#[derive(Default)]
pub struct Vigil {
    /// The holder's session and signs at the last look.
    last: Option<(u64, BTreeSet<String>)>,
    /// Its signs at the look before, if it was the holder then.
    before: Option<BTreeSet<String>>,
    silence: Duration,
}

impl Vigil {
    /// Notes a look that came `after` the last. Returns whether it shows a beat.
    pub fn note(&mut self, after: Duration, sight: Option<(u64, BTreeSet<String>)>) -> bool {
        let last = std::mem::replace(&mut self.last, sight);
        self.before =
            last.zip(self.last.as_ref()).filter(|(then, now)| then.0 == now.0).map(|(then, _)| then.1);
        let has_beaten = beats()
            .any(|beat| self.shows(&beat) && self.before.as_ref().is_some_and(|it| !it.contains(&beat)));
        let is_new = self.last.is_some() && self.before.is_none();
        // Time in which this process or the server stood still says nothing about the holder.
        self.silence = if has_beaten || is_new { Duration::ZERO } else { self.silence + after.min(BEAT) };
        has_beaten
    }

    pub fn silence(&self) -> Duration {
        self.silence
    }

    pub fn has_lapsed(&self) -> bool {
        self.silence >= LAPSE
    }

    fn shows(&self, sign: &str) -> bool {
        self.last.as_ref().is_some_and(|(_, signs)| signs.contains(sign))
    }

    /// Whether the holder shows a sign, if that can be told. A session that ends loses its signs one by
    /// one, so an absence counts only if the session is still there at the next look.
    pub fn verdict(&self, sign: &str) -> Option<bool> {
        if self.shows(sign) { Some(true) } else { (!self.before.as_ref()?.contains(sign)).then_some(false) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sight(session: u64, signs: &[&str]) -> Option<(u64, BTreeSet<String>)> {
        Some((session, signs.iter().map(|&sign| sign.into()).collect()))
    }

    #[test]
    fn only_watched_silence_counts() {
        let mut vigil = Vigil::default();
        assert!(!vigil.note(BEAT, sight(1, &["beat 0"])));
        assert!(!vigil.note(LAPSE * 10, sight(1, &["beat 0"])) && !vigil.has_lapsed());
        assert!(vigil.note(BEAT, sight(1, &["beat 1"])));
        for look in [sight(1, &["beat 1"]), sight(1, &[]), None, None, None] {
            assert!(!vigil.has_lapsed() && !vigil.note(BEAT, look));
        }
        assert!(vigil.has_lapsed());
        assert!(!vigil.note(BEAT, sight(2, &["beat 3"])) && !vigil.has_lapsed());
    }

    #[test]
    fn a_session_that_ends_takes_no_sign_back() {
        let mut vigil = Vigil::default();
        let looks = [sight(1, &["x"]), sight(1, &[]), None, sight(2, &[]), sight(2, &[])];
        let verdicts = looks.map(|look| (vigil.note(BEAT, look), vigil.verdict("x")).1);
        assert_eq!(verdicts, [Some(true), None, None, None, Some(false)]);
    }
}
