//! Reading why a flow has stopped, and taking the way on that its message names.

use std::time::Instant;

use wakeline_testkit::Signal;

use crate::rig::Rig;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    /// Start again once there is room.
    FullDisk,
    /// Delete the state folder.
    Damage,
    /// Run the `resync` that the message gives.
    Gap,
    /// A first run changes nothing unless it reaches all servers. Start again.
    FirstStart,
}

impl Halt {
    fn of(cause: &str, fix: &str) -> Option<Self> {
        let has = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if has(cause, &["No space left", "disk is full"]) {
            has(fix, &["room", "space"]).then_some(Self::FullDisk)
        } else if has(fix, &["`wakeline resync"]) {
            Some(Self::Gap)
        } else if has(fix, &["delete the state folder"]) {
            Some(Self::Damage)
        } else {
            has(cause, &["cannot connect", "connection was lost", "database system is", "cannot reach"])
                .then_some(Self::FirstStart)
        }
    }
}

/// Two-way flows that have run wait for their `resync`, rather than stop.
const WAITS: &str = " must be merged again";

fn has_halted(said: &str) -> bool {
    said.contains(" has stopped: ") || said.contains(WAITS)
}

/// The cause and the fix of the first error that has a fix. Those of other flows follow from it.
fn first_error(said: &str) -> Option<(&str, &str)> {
    let start = [" has stopped: ", WAITS, "error: "].into_iter().find_map(|sign| said.find(sign))?;
    let (cause, rest) = said[start..].split_once("fix: ")?;
    Some((cause, rest.lines().next()?))
}

impl Rig {
    /// If a flow has stopped, takes its way on under load, and starts again. Returns whether it has.
    pub fn heed(&mut self) -> bool {
        let process = self.process();
        assert!(!process.stderr().contains("panicked"), "Wakeline has panicked");
        if process.status().is_none() {
            if !has_halted(&process.stderr()) {
                return false;
            }
            let began = Instant::now();
            process.signal(Signal::SIGTERM);
            self.wait(|rig| rig.process().status().is_none().then(|| "SIGTERM has not ended it".into()));
            self.note(&format!("SIGTERM has ended it after {:?}", began.elapsed()));
        }
        let (said, status) = (self.process().stderr(), self.process().status().unwrap());
        self.bury();
        let is_apt = status.code() == Some(1) || status.success() && said.contains(WAITS);
        assert!(is_apt, "a flow has stopped, and the process has ended with {status}");
        self.set_load_paused(false);
        self.take_way_on(&said);
        self.start();
        true
    }

    fn take_way_on(&mut self, said: &str) {
        let (cause, fix) = first_error(said).expect("it has stopped without a cause and a fix");
        let halt = Halt::of(cause, fix).filter(|halt| self.excused.contains(halt));
        let halt = halt.unwrap_or_else(|| panic!("the faults do not excuse this: {cause}fix: {fix}"));
        self.findings.halts.push(halt);
        assert!(self.findings.halts.len() <= 4, "the ways on lead nowhere: {:?}", self.findings.halts);
        match halt {
            Halt::FullDisk | Halt::FirstStart => {}
            Halt::Damage => self.delete_state(),
            Halt::Gap => {
                self.findings.has_gap = true;
                let command = fix.split('`').find_map(|it| it.strip_prefix("wakeline resync")).unwrap();
                let arguments: Vec<_> = ["resync"].into_iter().chain(command.split_whitespace()).collect();
                let outcome = self.command(&arguments);
                if !outcome.status.success() {
                    self.take_way_on(&outcome.stderr);
                }
            }
        }
    }
}
