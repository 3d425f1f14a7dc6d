//! Finding the small tables that are equal, several at a time, since each is mostly waiting for the servers.
//!
//! Whatever is large or differs is left to its own comparison, which has the memory to itself.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wakeline_core::Result;

use super::scan::Scanner;
use super::sieve::Sieve;
use super::{Subject, Views};

const AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Equal {
    pub rows: [u64; 2],
    pub rule_uses: Vec<u64>,
}

impl Views<'_> {
    /// Saves later comparisons of these subjects their reading, where it can.
    pub fn glance_at(&self, subjects: &[impl Borrow<Subject> + Sync]) -> Result<()> {
        if subjects.len() < AT_ONCE {
            return Ok(());
        }
        let next = AtomicUsize::new(0);
        let glance = || {
            while let Some(subject) = subjects.get(next.fetch_add(1, Relaxed)) {
                self.glance(subject.borrow()).inspect_err(|_| next.store(subjects.len(), Relaxed))?;
            }
            Ok(())
        };
        std::thread::scope(|threads| {
            let all = [(); AT_ONCE].map(|()| threads.spawn(glance));
            all.into_iter().try_for_each(|thread| thread.join().expect("reading does not panic"))
        })
    }

    fn glance(&self, subject: &Subject) -> Result<()> {
        if !subject.is_comparable(&mut Default::default()) {
            return Ok(());
        }
        let mut scanner = Scanner::new(self, subject)?;
        if scanner.is_small() {
            let Sieve { rows, suspects, .. } = Sieve::coarse(&mut scanner)?;
            let equal = Equal { rows, rule_uses: subject.take_rule_uses() };
            self.equal.lock().extend((suspects == 0.0).then(|| (subject.target.clone(), equal)));
        }
        Ok(())
    }
}
