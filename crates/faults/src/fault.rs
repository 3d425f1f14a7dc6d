//! The faults. Each strikes, lasts for a while, and is over when it returns.

use std::fmt;

use clap::ValueEnum;
use wakeline_testkit::{End, Engine, Rng, Shutdown, Signal};

use crate::application::LONGEST_NOTE;
use crate::damage::damage;
use crate::flow::Source;
use crate::halt::Halt;
use crate::model::SUBSCRIBER;
use crate::rig::Rig;
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL, sometimes again while it starts
    Kill,
    /// SIGSTOP for up to 8 seconds
    Freeze,
    /// The source's or the target's server is killed
    Crash,
    /// One of them is shut down in good order
    Restart,
    /// Connections are closed, up to three times
    Cut,
    /// Connections lose all packets for up to 6 seconds
    PacketLoss,
    /// Wakeline sees its connections closed, and the server hears no more of them
    HalfOpenServer,
    /// The server sees them closed, and Wakeline hears no more of them
    HalfOpenClient,
    /// Wakeline's files can grow by a few kilobytes at most
    FullDisk,
    /// A segment of the change log gets a flipped bit or a zeroed sector, or is cut or deleted
    DamagedLog,
    /// The same for the catalog
    DamagedCatalog,
    /// SIGKILL, and the state folder is deleted
    LostState,
    /// Another process is started on the state folder
    SecondProcess,
    /// The destination is away for 35 to 45 seconds
    LongOutage,
    /// The destination is away until the change log is at its limit
    FullLog,
    /// The destination stays away until the source would be endangered
    Overflow,
    /// Wakeline's clock jumps by up to 400 days either way, and may stay wrong
    ClockJump,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().unwrap().get_name())
    }
}

impl Fault {
    /// How often it is chosen. Those that take a minute are rare.
    pub(crate) fn weight(self, rig: &Rig) -> usize {
        use Fault::*;
        let has_server = rig.servers().next().is_some();
        match self {
            Crash | Restart | PacketLoss | HalfOpenServer | HalfOpenClient if !has_server => 0,
            Cut if !has_server && rig.kafka.is_none() => 0,
            // They begin with a restart under other limits, which a first copy would not outlast.
            FullLog | Overflow if !rig.findings.is_live => 0,
            HalfOpenClient | LongOutage => 1,
            Freeze | Restart | PacketLoss | SecondProcess | FullLog | Overflow => 2,
            Crash | Cut | HalfOpenServer | DamagedLog | DamagedCatalog | LostState | ClockJump => 4,
            Kill | FullDisk => 5,
        }
    }

    pub(crate) fn strike(self, rig: &mut Rig, random: &mut Rng) {
        rig.note(&format!("FAULT: {self}"));
        match self {
            Self::Kill => {
                for _ in 0..random.u8(1..=2) {
                    rig.restart(|rig| rig.pass(random.u64(..500)));
                    rig.pass(random.u64(..500));
                }
            }
            Self::Freeze => {
                rig.process().signal(Signal::SIGSTOP);
                rig.pass(random.u64(500..8000));
                rig.process().signal(Signal::SIGCONT);
            }
            Self::Crash => rig.any_server(random).restart(Shutdown::Immediate),
            Self::Restart => rig.any_server(random).restart(Shutdown::Fast),
            Self::Cut => cut(rig, random),
            Self::PacketLoss => {
                rig.any_server(random)
                    .proxy
                    .as_ref()
                    .unwrap()
                    .lose_packets(|| rig.pass(random.u64(500..6000)));
            }
            Self::HalfOpenServer => rig.any_server(random).proxy.as_ref().unwrap().strand(End::Server),
            Self::HalfOpenClient => rig.any_server(random).proxy.as_ref().unwrap().strand(End::Client),
            Self::FullDisk => fill_disk(rig, random),
            Self::DamagedLog => damage_state(rig, random, &[".log", ".open"]),
            Self::DamagedCatalog => damage_state(rig, random, &["catalog.db"]),
            Self::LostState => rig.restart(|rig| {
                rig.delete_state();
                rig.pass(random.u64(..500));
            }),
            Self::SecondProcess => {
                rig.wait(|rig| {
                    (!rig.wakeline.path("state/status.json").exists()).then(|| "it has no status".into())
                });
                rig.command(&["run"])
                    .exits(1)
                    .complains(&["another Wakeline process", "fix: stop that process"]);
            }
            Self::LongOutage => rig.without_destination(random.bool(), |rig| {
                rig.pass(random.u64(35_000..45_000));
                rig.assert_lag_shows();
            }),
            Self::FullLog => fill_log(rig, random, false),
            Self::Overflow => fill_log(rig, random, true),
            Self::ClockJump => {
                let seconds =
                    random.choice([10, 3600, 86_400 * 400]).unwrap() * random.choice([-1, 1]).unwrap();
                for seconds in [seconds, if random.bool() { 0 } else { seconds }] {
                    rig.note(&format!("the clock is {seconds} s ahead"));
                    rig.machine.set_clock(seconds);
                    rig.pass(random.u64(300..2000));
                }
            }
        }
    }

    /// Once the verdict is in.
    pub(crate) fn clear_up(self, rig: &mut Rig) {
        rig.excused.remove(&Halt::FullDisk);
        if matches!(self, Self::FullLog | Self::Overflow) {
            // Until then the change log may be the only copy, and a lost state folder a gap.
            rig.await_release();
            rig.restart(|rig| rig.write_model(""));
        }
        if !rig.findings.is_damaged {
            rig.excused.clear();
        }
    }
}

fn cut(rig: &mut Rig, random: &mut Rng) {
    for _ in 0..random.u8(1..=3) {
        let (broker, pause) = (rig.kafka.as_ref().filter(|_| random.bool()), random.u64(50..700));
        broker.inspect(|kafka| kafka.go_down());
        rig.servers()
            .filter(|_| random.u8(..3) > 0)
            .flat_map(|site| &site.proxy)
            .for_each(|proxy| proxy.cut());
        rig.pass(pause);
        broker.inspect(|kafka| kafka.come_up());
    }
}

fn fill_disk(rig: &mut Rig, random: &mut Rng) {
    rig.excused.insert(Halt::FullDisk);
    let room = random.choice([0, 300, 5000, 40_000]).unwrap();
    let fill = |rig: &mut Rig| {
        rig.note(&format!("the disk has room for {room} bytes"));
        rig.machine.set_room(Some(room));
    };
    if random.u8(..4) == 0 {
        rig.restart(fill)
    } else {
        fill(rig)
    }
    rig.pass(random.u64(1000..3000));
    rig.machine.set_room(None);
}

/// At rest, or under a process that has yet to read a backlog from there.
fn damage_state(rig: &mut Rig, random: &mut Rng, endings: &[&str]) {
    let (is_at_rest, cuts_broker) = (random.u8(..3) > 0 || !rig.findings.is_live, random.bool());
    let mut harm = |rig: &mut Rig| {
        let mut paths = rig.wakeline.state_paths();
        paths.retain(|path| endings.iter().any(|ending| path.to_string_lossy().ends_with(ending)));
        paths.sort();
        if let Some(path) = random.choice(paths) {
            rig.note(&format!("{}: {:?}", path.display(), damage(&path, random)));
            rig.excused.extend([Halt::Damage, Halt::Gap]);
            rig.findings.is_damaged = true;
        }
    };
    if is_at_rest {
        return rig.restart(harm);
    }
    rig.without_destination(cuts_broker, |rig| {
        rig.pass(1000);
        harm(rig);
    });
}

fn fill_log(rig: &mut Rig, random: &mut Rng, overflows: bool) {
    rig.restart(|rig| rig.write_model("log_limit = '1MiB'\nsource_budget = '1MiB'"));
    rig.verdict();
    rig.set_load_paused(false);
    rig.excused.insert(Halt::Gap);
    // The others keep their changes whoever has read them, up to limits of their own.
    let may_overflow = matches!(rig.flow.source, Source::Database(Engine::Postgres(_) | Engine::Sqlite));
    let write_notes = |rig: &mut Rig, length| {
        rig.applications[0].order_notes(length);
        rig.wait(|rig| rig.applications[0].has_orders().then(|| "the notes are not written".into()));
    };
    let mut write_until = |rig: &mut Rig, sign: &str| {
        let lacks =
            |rig: &mut Rig| ![sign, " has stopped: "].iter().any(|it| rig.process().stderr().contains(it));
        for _ in 0..4 {
            if lacks(rig) {
                write_notes(rig, LONGEST_NOTE);
                rig.pass(random.u64(1600..2000));
            }
        }
        rig.set_load_paused(true);
        rig.wait(|rig| lacks(rig).then(|| format!("it has not said \"{sign}\"")));
        rig.set_load_paused(false);
    };
    rig.without_destination(true, |rig| {
        write_until(rig, "the change log has reached");
        if overflows && may_overflow {
            write_until(rig, "is detached");
        }
        write_notes(rig, 8);
    });
}

impl Rig {
    fn servers(&self) -> impl Iterator<Item = &Site> {
        [&self.source].into_iter().chain(&self.target).filter(|site| site.proxy.is_some())
    }

    fn any_server(&self, random: &mut Rng) -> &Site {
        let site = random.choice(Vec::from_iter(self.servers())).unwrap();
        self.note(if std::ptr::eq(site, &self.source) { "on the source" } else { "on the target" });
        site
    }

    fn restart(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.kill();
        meanwhile(self);
        self.start();
    }

    /// A destination that cannot be out of reach is paused instead.
    fn without_destination(&mut self, prefers_broker: bool, meanwhile: impl FnOnce(&mut Self)) {
        let set_away = |rig: &mut Self, is_away: bool| {
            rig.note(if is_away { "the destination is away" } else { "the destination is back" });
            match (rig.target.as_ref().and_then(|target| target.proxy.as_ref()), &rig.kafka, is_away) {
                (proxy, Some(kafka), true) if prefers_broker || proxy.is_none() => kafka.go_down(),
                (proxy, Some(kafka), false) if prefers_broker || proxy.is_none() => kafka.come_up(),
                (Some(proxy), _, true) => proxy.go_down(),
                (Some(proxy), _, false) => proxy.come_up(),
                (None, ..) => rig.wait(|rig| {
                    let outcome = rig.command(&[if is_away { "pause" } else { "resume" }, SUBSCRIBER]);
                    let is_done =
                        outcome.status.success() || rig.heed() && !is_away && rig.findings.is_damaged;
                    (!is_done).then_some(outcome.stderr)
                }),
            }
        };
        set_away(self, true);
        meanwhile(self);
        set_away(self, false);
    }
}
