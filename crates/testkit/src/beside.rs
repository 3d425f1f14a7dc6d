//! An application that keeps going while a test does its work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Runs `load` on a thread for as long as `work` takes. Its flag is raised then, even if `work` panics.
pub fn beside<T>(load: impl FnOnce(&AtomicBool) + Send, work: impl FnOnce() -> T) -> T {
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _ending = Ending(&is_over);
        threads.spawn(|| load(&is_over));
        work()
    })
}
