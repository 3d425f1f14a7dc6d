//! Printing measurements as they come, and the goals at the end.

use comfy_table::{Table, presets};

use crate::condense::Extraction;
use crate::contender::{Contender, Side, WAKELINE};
use crate::latency::Latency;
use crate::memory::Memory;
use crate::rig::Turn;
use crate::tail::Drained;
use crate::throughput::Race;

const PEAK_MEBIBYTES: Goal = Goal::AtMost(256.0);
const IDLE_MEBIBYTES: Goal = Goal::AtMost(30.0);
const IDLE_PERCENT: Goal = Goal::AtMost(1.0);
const EXTRACTED_MILLIONS: Goal = Goal::AtLeast(2.0);
const TAIL_MEBIBYTES: Goal = Goal::AtMost(128.0);
const LATENCY_RATIO: Goal = Goal::AtMost(3.0);

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Report {
    goals: Vec<[String; 5]>,
}

impl Report {
    /// `unit` is what was counted, and `goal` how many times a peer's rate Wakeline should reach.
    pub fn races(&mut self, name: &str, unit: &str, goal: f64, races: &[Race]) {
        self.races_with_goals(name, unit, |_| Some(goal), races);
    }

    /// A peer without a goal is only shown.
    pub fn races_with_goals(
        &mut self,
        name: &str,
        unit: &str,
        goal: impl Fn(&str) -> Option<f64>,
        races: &[Race],
    ) {
        print_turns(name, unit, races);
        let rounds: Vec<_> = races.iter().map(|race| &race.turns[..]).collect();
        for (peer, ratios) in against_peers(&rounds, |ours, theirs| theirs.seconds / ours.seconds) {
            if let Some(goal) = goal(peer) {
                self.judge(name, &format!("times the rate of {peer}"), ratios, Goal::AtLeast(goal));
            }
        }
        let ours = rounds.iter().copied().flatten().filter(|(contender, _)| *contender == WAKELINE);
        if let Some(peak) = ours.filter_map(|(_, turn)| turn.peak_mebibytes).reduce(f64::max) {
            self.judge(name, "peak MiB", vec![peak], PEAK_MEBIBYTES);
        }
    }

    /// Wakeline's whole run counts, against the best that a peer reaches once it is warm.
    pub fn tails(&mut self, name: &str, goal: f64, rounds: &[(u64, Vec<(Contender, Drained)>)]) {
        let race = |(count, drains): &(u64, Vec<(Contender, Drained)>)| Race {
            count: *count,
            turns: drains.iter().map(|(contender, drained)| (*contender, drained.turn)).collect(),
        };
        print_turns(name, "changes", &rounds.iter().map(race).collect::<Vec<_>>());
        let (mut ratios, mut peaks) = (Vec::new(), Vec::new());
        for (count, drains) in rounds {
            let ours = drains.iter().find(|(contender, _)| *contender == WAKELINE).map(|(_, it)| it.turn);
            peaks.extend(ours.and_then(|turn| turn.peak_mebibytes));
            for (peer, warm) in drains.iter().filter_map(|(peer, it)| Some((peer.name, it.warm_rate?))) {
                println!("{peer} in its best second: {warm:.0} a second");
                ratios.extend(ours.map(|turn| *count as f64 / turn.seconds / warm));
            }
        }
        for (measure, figures, goal) in [
            ("times the warm rate of Debezium", ratios, Goal::AtLeast(goal)),
            ("peak MiB", peaks, TAIL_MEBIBYTES),
        ] {
            if !figures.is_empty() {
                self.judge(name, measure, figures, goal);
            }
        }
    }

    pub fn latencies(&mut self, rounds: &[Vec<(Contender, Latency)>]) {
        let rows = rounds.iter().flatten().map(|(contender, latency)| {
            let [p50, p99, most] =
                [0.5, 0.99, 1.0].map(|share| format!("{:.2}", quantile(&latency.millis, share)));
            let rate = format!("{:.0}", latency.transactions_per_second);
            [contender.name.into(), rate, latency.millis.len().to_string(), p50, p99, most]
        });
        print_table(["latency", "transactions/s", "samples", "p50 ms", "p99 ms", "max ms"], rows);
        let rounds: Vec<_> = rounds.iter().map(Vec::as_slice).collect();
        let p99 = |latency: &Latency| quantile(&latency.millis, 0.99);
        for (peer, ratios) in against_peers(&rounds, |ours, theirs| p99(ours) / p99(theirs)) {
            self.judge("latency", &format!("times the p99 of {peer}"), ratios, LATENCY_RATIO);
        }
    }

    pub fn condense(&mut self, name: &str, (races, extractions): (Vec<Race>, Vec<Extraction>)) {
        print_turns(name, "changes", &races);
        let ratios = races.iter().map(|race| race.turns[2].1.seconds / race.turns[0].1.seconds);
        self.judge(name, "Part, times the rate of tail", ratios.collect(), Goal::AtLeast(1.0));
        for (at, (format, _)) in extractions[0].0.iter().enumerate() {
            let rates = extractions.iter().map(|(seconds, rows)| *rows as f64 / seconds[at].1 / 1e6);
            self.judge(
                name,
                &format!("million rows/s extracted as {format}"),
                rates.collect(),
                EXTRACTED_MILLIONS,
            );
        }
    }

    pub fn unloads(&mut self, rounds: &[crate::unloads::Figures]) {
        let of = |figure: fn(&crate::unloads::Figures) -> f64| rounds.iter().map(figure).collect();
        self.judge("unloads", "MB/s decoded", of(|it| it.megabytes_per_second), Goal::AtLeast(300.0));
        self.judge("unloads", "comparing, times decoding both", of(|it| it.ratio), Goal::AtMost(3.0));
        self.judge("unloads", "peak MiB", of(|it| it.peak_mebibytes), Goal::AtMost(512.0));
    }

    pub fn memory(&mut self, memory: &Memory) {
        print_turns("memory", "rows", &[Race { count: memory.rows, turns: vec![(WAKELINE, memory.turn)] }]);
        self.judge("memory", "peak MiB", vec![memory.turn.peak_mebibytes.unwrap()], PEAK_MEBIBYTES);
        for (when, idle) in ["at first", "afterwards"].iter().zip(&memory.idle) {
            self.judge("memory", &format!("idle MiB, {when}"), vec![idle.mebibytes], IDLE_MEBIBYTES);
            self.judge(
                "memory",
                &format!("idle % of a core, {when}"),
                vec![idle.percent_of_a_core],
                IDLE_PERCENT,
            );
        }
    }

    /// Takes the median of the rounds' figures.
    pub fn judge(&mut self, name: &str, measure: &str, mut figures: Vec<f64>, goal: Goal) {
        figures.sort_by(f64::total_cmp);
        let median = (figures[(figures.len() - 1) / 2] + figures[figures.len() / 2]) / 2.0;
        let (goal, met) = match goal {
            Goal::AtLeast(limit) => (format!("at least {limit}"), median >= limit),
            Goal::AtMost(limit) => (format!("at most {limit}"), median <= limit),
        };
        let figure = match figures[..] {
            [least, .., most] => format!("{median:.2} ({least:.2} to {most:.2})"),
            _ => format!("{median:.2}"),
        };
        self.goals.push([
            name.into(),
            measure.into(),
            figure,
            goal,
            if met { "met" } else { "MISSED" }.into(),
        ]);
    }

    pub fn finish(self) {
        if !self.goals.is_empty() {
            print_table(["workload", "measure", "wakeline", "goal", ""], self.goals);
        }
    }
}

/// For each peer, a ratio from each round: only figures from one round can be compared.
fn against_peers<T>(
    rounds: &[&[(Contender, T)]],
    ratio: impl Fn(&T, &T) -> f64,
) -> Vec<(&'static str, Vec<f64>)> {
    let peers =
        rounds[0].iter().map(|(contender, _)| *contender).filter(|contender| contender.side == Side::Peer);
    let against = |peer: Contender| {
        let ratios = rounds.iter().map(|round| {
            let of =
                |wanted| round.iter().find(|(contender, _)| *contender == wanted).map(|(_, result)| result);
            Some(ratio(of(WAKELINE)?, of(peer)?))
        });
        Some((peer.name, ratios.collect::<Option<_>>()?))
    };
    peers.filter_map(against).collect()
}

fn quantile(ascending: &[f64], share: f64) -> f64 {
    ascending[((ascending.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn print_turns(name: &str, unit: &str, races: &[Race]) {
    let row = |count: u64, (contender, turn): &(Contender, Turn)| {
        let figure = |figure: Option<f64>| figure.map_or_else(String::new, |figure| format!("{figure:.2}"));
        [
            contender.name.into(),
            count.to_string(),
            figure(Some(turn.seconds)),
            format!("{:.0}", count as f64 / turn.seconds),
            figure(Some(turn.source_cpu)),
            figure(Some(turn.target_cpu)),
            figure(turn.own_cpu),
            figure(turn.peak_mebibytes),
        ]
    };
    let rows = races.iter().flat_map(|race| race.turns.iter().map(|turn| row(race.count, turn)));
    print_table(
        [name, unit, "seconds", "a second", "source CPU s", "target CPU s", "own CPU s", "peak MiB"],
        rows,
    );
}

pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    println!("\n{table}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_judged_by_the_median_of_each_rounds_own_ratio() {
        let peer = Contender { name: "peer", side: Side::Peer };
        let turn =
            |seconds| Turn { seconds, source_cpu: 0.0, target_cpu: 0.0, own_cpu: None, peak_mebibytes: None };
        let races = [(1.0, 1.5), (10.0, 19.0), (2.0, 8.0)].map(|(ours, theirs)| Race {
            count: 1,
            turns: vec![(peer, turn(theirs)), (WAKELINE, turn(ours))],
        });
        let mut report = Report::default();
        report.races("oltp", "changes", 2.0, &races);
        assert_eq!(
            report.goals,
            [["oltp", "times the rate of peer", "1.90 (1.50 to 4.00)", "at least 2", "MISSED"]]
        );
    }

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let samples: Vec<_> = (1..=200).map(f64::from).collect();
        assert_eq!([0.5, 0.99, 1.0].map(|share| quantile(&samples, share)), [100.0, 198.0, 200.0]);
    }
}
