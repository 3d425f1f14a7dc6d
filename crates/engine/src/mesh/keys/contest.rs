//! One column that several sites generate.
//!
//! Two generators are safe if no value lies in both their series. Sequences are *interleaved*: they get
//! one step and different remainders. A generator that follows the rows would jump into any range above
//! its own, so one such takes the *top range*, and the sequences end below it. Several can only be
//! interleaved, by their servers' settings.

use wakeline_core::contract::{Generator, Series, Stride};
use wakeline_core::{Finding, Result, Type};

use super::Leave;
use crate::mesh::notes::Site;
use crate::mesh::plan::{Member, Sites};

/// Leaves room for ten sites, and shows a key's site in its last digit.
const STEP: i128 = 10;
/// Beyond this, programs that read numbers as floats would round a key.
const EXACT: i128 = 1 << 53;
const SUPPLY: &str = "if the application supplies the keys, say so with keys = \"supplied\" in the table's map, or with --supplied-keys";

/// The column on one site.
pub struct Holder<'a> {
    pub member: &'a Member,
    pub column: &'a str,
    pub generator: Option<Generator>,
    /// Whether Wakeline is about to create its table, or just has.
    pub created: bool,
}

impl Holder<'_> {
    fn is_unique(&self) -> bool {
        let (captured, name) = (self.member.captured(), self.column.to_owned());
        captured.layout.key_names().any(|key| key == name)
            || captured.table.indexes.iter().any(|index| index.exclusive && index.reads.contains(&name))
    }
}

#[derive(Clone, Copy)]
struct Issuer<'a> {
    holder: &'a Holder<'a>,
    generator: &'a Generator,
    /// Whether it has yet to issue a value that only another site holds.
    is_behind: bool,
}

pub struct Contest<'a> {
    sites: &'a mut Sites,
    holders: &'a [Holder<'a>],
    issuers: Vec<Issuer<'a>>,
}

impl<'a> Contest<'a> {
    /// The rows matter only while a site `is_joining`. Later ones come from generators that are apart.
    pub fn settle(
        sites: &'a mut Sites,
        holders: &'a [Holder<'a>],
        is_joining: bool,
        leave: Leave,
    ) -> Result<Vec<Finding>> {
        let issuer = |holder: &'a Holder<'a>| {
            Some(Issuer { holder, generator: holder.generator.as_ref()?, is_behind: false })
        };
        let mut contest = Self { sites, holders, issuers: holders.iter().filter_map(issuer).collect() };
        if contest.issuers.len() < 2 || !holders.iter().any(Holder::is_unique) {
            return Ok(Vec::new());
        }
        for at in (0..contest.issuers.len()).filter(|_| is_joining) {
            let Issuer { holder, generator, .. } = contest.issuers[at];
            let anywhere = contest.greatest(holders, generator.issues)?;
            contest.issuers[at].is_behind =
                anywhere > contest.greatest(std::slice::from_ref(holder), generator.issues)?;
        }
        contest.part(leave)
    }

    fn site(&mut self, member: &Member) -> &mut Site {
        self.sites.get_mut(&member.server).expect("its server is present")
    }

    fn part(&mut self, leave: Leave) -> Result<Vec<Finding>> {
        let meets =
            |one: &Issuer<'_>, other: &Issuer<'_>| overlap(one.generator.issues, other.generator.issues);
        if !self.any_pair(meets) && !self.issuers.iter().any(|issuer| issuer.is_behind) {
            return Ok(Vec::new());
        }
        let courses = match self.obstacle() {
            Some(obstacle) => Err(obstacle),
            None => self.plan()?.ok_or("too few numbers are left to share out; widen the column"),
        };
        match courses {
            Ok(courses) => self.steer(&courses, leave),
            Err(why) => {
                let fix = format!("{SUPPLY}; or let only one site generate them, or use UUIDs");
                Ok(vec![self.finding(self.issuers[0], &format!(", and {why}"), &fix)])
            }
        }
    }

    fn any_pair(&self, holds: impl Fn(&Issuer<'_>, &Issuer<'_>) -> bool) -> bool {
        self.issuers
            .iter()
            .enumerate()
            .any(|(at, one)| self.issuers[..at].iter().any(|other| holds(one, other)))
    }

    fn greatest(&mut self, holders: &[Holder<'_>], among: Series) -> Result<Option<i128>> {
        let mut greatest = None;
        for &Holder { member, column, .. } in holders {
            let table = &member.captured().table;
            if table
                .column(column)
                .is_some_and(|it| matches!(it.canonical, Type::Int { .. } | Type::Decimal(_)))
            {
                greatest =
                    greatest.max(self.site(member).on(|site| site.peer.greatest(table, column, among))?);
            }
        }
        Ok(greatest)
    }

    /// The greatest value up to `last` that any site holds or may have issued.
    fn top(&mut self, last: i128) -> Result<i128> {
        let held = self.greatest(self.holders, Series { first: 1, step: 1, last })?;
        let issued =
            self.issuers.iter().map(|issuer| issuer.generator.issues.first - 1).filter(|&value| value < last);
        Ok(issued.chain(held).fold(0, i128::max))
    }

    fn obstacle(&self) -> Option<&'static str> {
        let place = |issuer: &Issuer<'_>| &self.sites[&issuer.holder.member.server].peer.identity().place;
        let both_follow =
            |one: &Issuer<'_>, other: &Issuer<'_>| one.generator.follows_rows && other.generator.follows_rows;
        let is_fixed = |issuer: &Issuer<'_>| issuer.generator.stride == Stride::Fixed;
        if self.any_pair(|one, other| both_follow(one, other) && (is_fixed(one) || is_fixed(other))) {
            Some("nothing can keep them apart: each goes on from the greatest value that it has seen")
        } else if self.any_pair(|one, other| both_follow(one, other) && place(one) == place(other)) {
            Some("nothing can keep them apart: they take their step from one server")
        } else {
            None
        }
    }

    /// New series for the generators that need them, unless there is no room.
    fn plan(&mut self) -> Result<Option<Vec<(Issuer<'a>, Series)>>> {
        let capacity = self.issuers.iter().map(|issuer| issuer.generator.capacity).min().unwrap_or(0);
        let top = self.top(capacity)?;
        let (followers, sequences): (Vec<_>, Vec<_>) =
            self.issuers.iter().partition(|issuer| issuer.generator.follows_rows);
        let courses = if let [follower] = followers[..] {
            let start = self.top_range(follower, &sequences, capacity)?.unwrap_or(top.midpoint(capacity));
            let mut courses = interleave(sequences, self.top(start - 1)?, start - 1);
            if follower.is_behind || follower.generator.issues.first < start {
                courses.push((follower, Series { first: start.max(top + 1), step: 1, last: capacity }));
            }
            courses
        } else {
            interleave(self.issuers.clone(), top, i128::MAX)
        };
        Ok(Some(courses).filter(|courses| courses.iter().all(|(_, series)| series.first < series.last)))
    }

    /// Where the top range starts: after a sequence that was given an end, or else at a round number
    /// or where the follower stands, if that leaves the sequences room.
    fn top_range(
        &mut self,
        follower: Issuer<'_>,
        sequences: &[Issuer<'_>],
        capacity: i128,
    ) -> Result<Option<i128>> {
        let series = || sequences.iter().map(|issuer| issuer.generator.issues);
        if let Some(end) = series().map(|it| it.last).filter(|end| (1..capacity - 1).contains(end)).max() {
            return Ok(Some(end + 1));
        }
        let round = 10_i128.pow((capacity.min(EXACT) / 2).max(1).ilog10());
        for start in [round, follower.generator.issues.first] {
            if series().all(|it| it.first < start) && start - self.top(start - 1)? > round / 2 {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    fn steer(&mut self, courses: &[(Issuer<'_>, Series)], leave: Leave) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for &(issuer @ Issuer { holder, generator, .. }, series) in courses {
            let (site, table) = (self.site(holder.member), &holder.member.captured().table);
            let [own, server] = site.on(|site| site.peer.steering(table, generator, series))?;
            let (sets_server, sql) = (!server.is_empty(), [server, own].concat());
            let is_ours = holder.created && !sets_server;
            let advice = if sql.is_empty() || is_ours && leave == Leave::None {
                continue;
            } else if !is_ours && leave != Leave::All {
                format!("{SUPPLY}; otherwise run with --fix, which has this site issue {}", show(series))
            } else if let Err(error) = site.on(|site| site.peer.steer(&sql)) {
                if error.is_inconclusive() {
                    return Err(error);
                }
                format!("have an administrator run this, since Wakeline could not ({})", error.cause())
            } else {
                tracing::info!(
                    "server {}: {} of {} goes on with {}",
                    site.server,
                    generator.column,
                    table.name,
                    show(series)
                );
                findings.extend(sets_server.then(|| reconnection(&site.server, series.step)));
                continue;
            };
            findings.push(Finding { sql, ..self.finding(issuer, "", &advice) });
        }
        Ok(findings)
    }

    fn finding(&self, Issuer { holder, .. }: Issuer<'_>, more: &str, fix: &str) -> Finding {
        let servers =
            Vec::from_iter(self.issuers.iter().map(|issuer| &*issuer.holder.member.server)).join(" and ");
        let problem =
            format!("servers {servers} could generate the same {} for different rows{more}", holder.column);
        holder.member.place(Finding::error(problem, fix))
    }
}

fn reconnection(server: &str, step: i128) -> Finding {
    let problem = format!(
        "all of the server's tables now count in steps of {step}, but not in sessions that were open"
    );
    let fix = "have the application reconnect, and keep the setting in the server's configuration";
    Finding::warning(problem, fix).on_server(server)
}

fn show(Series { first, step, .. }: Series) -> String {
    format!("{first}, {}, {} and so on", first + step, first + 2 * step)
}

fn overlap(one: Series, other: Series) -> bool {
    let (mut divisor, mut rest) = (one.step, other.step);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    one.first <= other.last && other.first <= one.last && (one.first - other.first) % divisor == 0
}

/// Gives each generator a remainder of its own, above `top` and up to `last`. It leaves out those that
/// can stay as they are, so that a site that joins does not disturb the others.
fn interleave(mut issuers: Vec<Issuer<'_>>, top: i128, last: i128) -> Vec<(Issuer<'_>, Series)> {
    issuers.sort_by_key(|issuer| (issuer.generator.stride != Stride::Server, issuer.holder.created));
    let count = issuers.len() as i128;
    let step = issuers
        .iter()
        .map(|issuer| issuer.generator.issues.step)
        .find(|&step| step >= count)
        .unwrap_or(STEP.max(count));
    let mut remainders: Vec<Option<i128>> = Vec::new();
    for Generator { issues, .. } in issuers.iter().map(|issuer| issuer.generator) {
        let own = Some(issues.first.rem_euclid(step));
        remainders.push(own.filter(|_| issues.step == step && !remainders.contains(&own)));
    }
    let mut free =
        (1..=step).map(|number| number % step).filter(|&number| !remainders.contains(&Some(number)));
    let mut courses = Vec::new();
    for (issuer, kept) in issuers.into_iter().zip(&remainders) {
        let Generator { issues, capacity, .. } = *issuer.generator;
        if kept.is_none() || issuer.is_behind || issues.last > last {
            let remainder = kept.or_else(|| free.next()).expect("the step has a remainder for each");
            let end = if issues.last > top { issues.last } else { capacity };
            courses.push((
                issuer,
                Series { first: top + 1 + (remainder - top - 1).rem_euclid(step), step, last: end.min(last) },
            ));
        }
    }
    courses
}
