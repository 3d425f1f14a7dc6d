//! Global transaction ids, and the sets of them that a server has executed.

use std::fmt;
use std::io::Write;

/// MySQL's numbers have a sign.
const HIGHEST: u64 = i64::MAX as u64;

/// The server that first committed a transaction, and a tag that is mostly empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Author {
    pub uuid: [u8; 16],
    pub tag: String,
}

/// A domain's transactions are numbered in order, whichever server commits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DomainPlace {
    pub domain: u32,
    pub server: u32,
    pub number: u64,
}

#[derive(Clone, Debug)]
pub enum Gtid {
    Mysql(Author, u64),
    Mariadb(DomainPlace),
}

impl Gtid {
    pub fn number(&self) -> u64 {
        match self {
            Self::Mysql(_, number) | Self::Mariadb(DomainPlace { number, .. }) => *number,
        }
    }

    /// All of its text but the number.
    pub fn author(&self) -> String {
        match self {
            Self::Mysql(Author { uuid, tag }, _) => {
                let mut text = Vec::with_capacity(38 + tag.len());
                super::row::print_uuid(uuid, &mut text);
                text.extend((!tag.is_empty()).then_some(b':').into_iter().chain(tag.bytes()).chain([b':']));
                String::from_utf8(text).expect("it is made of text")
            }
            Self::Mariadb(DomainPlace { domain, server, .. }) => format!("{domain}-{server}-"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    author: Author,
    first: u64,
    last: u64,
}

/// MySQL's sets are runs and MariaDB's are domains. Both are sorted, and no two runs touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gtids {
    runs: Vec<Run>,
    domains: Vec<DomainPlace>,
}

impl Gtids {
    /// Reads what either server prints: `UUID:1-5:7:tag:1-2,UUID:1` or `0-1-100,1-2-7`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let Some((uuid, parts)) = entry.split_once(':') else {
                let [domain, server, number] = entry.split('-').collect::<Vec<_>>()[..] else { return None };
                let (domain, server) = (domain.parse().ok()?, server.parse().ok()?);
                set.domains.push(DomainPlace { domain, server, number: number.parse().ok()? });
                continue;
            };
            let uuid = hex::decode(uuid.replace('-', "")).ok()?.try_into().ok()?;
            let mut author = Author { uuid, tag: String::new() };
            for part in parts.split(':') {
                if part.starts_with(|first: char| first.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                    (first <= last && last <= HIGHEST).then_some(())?;
                    set.runs.push(Run { author: author.clone(), first, last });
                } else {
                    author.tag = part.into();
                }
            }
        }
        set.runs.sort();
        set.domains.sort();
        Some(set)
    }

    /// How many transactions there are. It is the same on every server that has them.
    pub fn count(&self) -> u128 {
        let runs = self.runs.iter().map(|run| run.last - run.first + 1);
        runs.chain(self.domains.iter().map(|place| place.number)).map(u128::from).sum()
    }

    /// Returns false, changing nothing, unless `gtid` is new, and one that a server can give.
    pub fn add(&mut self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::Mysql(author, number) => {
                *number <= HIGHEST && is_tag(&author.tag) && self.add_to_runs(author, *number)
            }
            Gtid::Mariadb(place) => {
                match self.domains.binary_search_by_key(&place.domain, |known| known.domain) {
                    Ok(at) if self.domains[at].number >= place.number => return false,
                    Ok(at) => self.domains[at] = *place,
                    Err(at) => self.domains.insert(at, *place),
                }
                true
            }
        }
    }

    fn add_to_runs(&mut self, author: &Author, number: u64) -> bool {
        let at = self.runs.partition_point(|run| (&run.author, run.last + 1) < (author, number));
        match self.runs.get_mut(at).filter(|run| run.author == *author && run.first <= number + 1) {
            None => self.runs.insert(at, Run { author: author.clone(), first: number, last: number }),
            Some(run) if number < run.first => run.first = number,
            Some(run) if number <= run.last => return false,
            Some(run) => {
                run.last = number;
                if self
                    .runs
                    .get(at + 1)
                    .is_some_and(|next| next.author == *author && next.first == number + 1)
                {
                    self.runs[at].last = self.runs.remove(at + 1).last;
                }
            }
        }
        true
    }

    pub fn contains(&self, other: &Self) -> bool {
        let has_run = |run: &Run| {
            self.runs
                .iter()
                .any(|own| own.author == run.author && own.first <= run.first && run.last <= own.last)
        };
        let has_place = |place: &DomainPlace| {
            let is_past = |own: &DomainPlace| own.domain == place.domain && own.number > place.number;
            self.domains.iter().any(|own| own == place || is_past(own))
        };
        other.runs.iter().all(has_run) && other.domains.iter().all(has_place)
    }

    /// Appends text that [`parse`](Self::parse) and the servers read.
    pub fn print(&self, text: &mut Vec<u8>) {
        let start = text.len();
        let mut digits = itoa::Buffer::new();
        for Run { author, first, last } in &self.runs {
            super::row::print_uuid(&author.uuid, text);
            if !author.tag.is_empty() {
                write!(text, ":{}", author.tag).expect("a Vec takes all");
            }
            for (before, number) in [(b':', first), (b'-', last)] {
                text.push(before);
                text.extend_from_slice(digits.format(*number).as_bytes());
            }
            text.push(b',');
        }
        for place in &self.domains {
            for (number, after) in
                [(place.domain.into(), b'-'), (place.server.into(), b'-'), (place.number, b',')]
            {
                text.extend_from_slice(digits.format(number).as_bytes());
                text.push(after);
            }
        }
        text.truncate(start.max(text.len().saturating_sub(1)));
    }

    /// As MySQL takes a set in a request for its binlog. Only 8.3 and later know the form with tags.
    pub fn to_binary(&self) -> Vec<u8> {
        let authors = self.runs.chunk_by(|one, other| one.author == other.author);
        let (count, tagged) =
            (authors.clone().count() as u64, self.runs.iter().any(|run| !run.author.tag.is_empty()));
        let mut bytes = Vec::from(if tagged { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes());
        for runs in authors {
            let Author { uuid, tag } = &runs[0].author;
            bytes.extend(uuid);
            if tagged {
                bytes.push((tag.len() as u8) << 1);
                bytes.extend(tag.bytes());
            }
            bytes.extend((runs.len() as u64).to_le_bytes());
            bytes.extend(runs.iter().flat_map(|run| [run.first, run.last + 1]).flat_map(u64::to_le_bytes));
        }
        bytes
    }
}

/// Any other would not be read back from a set's text.
fn is_tag(tag: &str) -> bool {
    tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !tag.starts_with(|first: char| first.is_ascii_digit())
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.print(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn ids_in_any_order_make_the_set_that_the_server_prints() {
        let whole =
            Gtids::parse(&format!("{UUID}:1-40:42:nightly:1-3,\n{}:7", UUID.replace('3', "0"))).unwrap();
        let ids = whole
            .runs
            .iter()
            .flat_map(|run| (run.first..=run.last).map(|n| Gtid::Mysql(run.author.clone(), n)));
        let mut ids: Vec<_> = ids.collect();
        for seed in 0..20 {
            fastrand::Rng::with_seed(seed).shuffle(&mut ids);
            let mut set = Gtids::default();
            for id in &ids {
                assert!(!set.contains(&whole) && whole.contains(&set));
                assert!(set.add(id) && !set.add(id));
            }
            assert_eq!((&set, set.count()), (&whole, 45));
            assert_eq!(Gtids::parse(&set.to_string()).unwrap(), whole);
        }
    }

    #[test]
    fn ids_that_no_server_gives_are_refused() {
        for runs in ["5-4", "0-18446744073709551615"] {
            assert_eq!(Gtids::parse(&format!("{UUID}:{runs}")), None);
        }
        for (tag, number) in [("", u64::MAX), ("a,b", 1), ("7", 1)] {
            assert!(!Gtids::default().add(&Gtid::Mysql(Author { uuid: [0; 16], tag: tag.into() }, number)));
        }
    }

    #[test]
    fn a_domain_only_moves_forward() {
        let mut set = Gtids::parse("1-2-7,0-1-100").unwrap();
        assert!(!set.add(&Gtid::Mariadb(DomainPlace { domain: 0, server: 2, number: 100 })));
        assert!(set.add(&Gtid::Mariadb(DomainPlace { domain: 0, server: 2, number: 101 })));
        assert_eq!((set.to_string(), set.count()), ("0-2-101,1-2-7".into(), 108));
        let contains = |text| set.contains(&Gtids::parse(text).unwrap());
        assert!(contains("0-1-100") && !contains("0-1-101") && !contains("2-1-1"));
    }
}
