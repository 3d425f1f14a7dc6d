//! The sessions that this process has let go of, which their server may not have noticed.
//!
//! Where a firewall or a failing network swallows the goodbye, a session lives on with its slot, claims and
//! row locks: on MySQL for hours. So each session shows a sign of its own, and the next one ends any that
//! still shows the sign of one that was dropped.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use wakeline_core::Result;

#[derive(Clone, Default)]
pub struct Roll(Arc<Mutex<Vec<String>>>);

/// Lives as long as its session is in use.
pub struct Badge {
    pub sign: String,
    roll: Roll,
}

impl Roll {
    /// For a session that has logged in.
    pub fn badge(&self) -> Badge {
        Badge { sign: format!("session {:016x}", RandomState::new().hash_one(())), roll: self.clone() }
    }

    /// Hands `end` the signs of the dropped sessions. They are kept if it fails.
    pub fn end_dropped(&self, end: impl FnOnce(&[String]) -> Result<()>) -> Result<()> {
        let signs = std::mem::take(&mut *self.0.lock().unwrap());
        end(&signs).inspect_err(|_| self.0.lock().unwrap().extend(signs))
    }
}

impl Drop for Badge {
    fn drop(&mut self) {
        self.roll.0.lock().unwrap().push(std::mem::take(&mut self.sign));
    }
}
