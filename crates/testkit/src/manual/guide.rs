//! Playing a guide's fenced blocks, in order and as they stand, against throwaway servers.
//!
//! | block | what is done with it |
//! | --- | --- |
//! | `sh` | run in bash; every command must succeed |
//! | `console` | each `$ command` is run, and must print the lines below it in that order, among others. `...` stands for any text. It must succeed, or do as a comment `# exits with 1` says |
//! | `toml` | becomes `wakeline.toml`, or is appended to it if it starts with `# Add` |
//! | `sql` | run on the server that its first line names, as `-- On db1` does |
//! | `text` right after a `SELECT` | the query's rows, as `psql` shows them |

use std::collections::VecDeque;
use std::fs;

use super::shell::Shell;
use super::{Block, Page};
use crate::{Database, Wakeline};

pub struct Guide<'a> {
    blocks: VecDeque<Block>,
    replacements: Vec<(String, String)>,
    databases: Vec<(String, &'a Database)>,
    shell: Shell,
    /// Runs commands of the test's own in the guide's folder.
    pub wakeline: Wakeline,
}

impl<'a> Guide<'a> {
    /// The section "Walk-through" of `page`, which is a path from the repository's root.
    pub fn walk_through(program: &str, page: &str) -> Self {
        Self::sections(program, page, |heading| heading == "Walk-through")
    }

    /// The sections whose headings are `chosen`.
    pub fn sections(program: &str, page: &str, chosen: impl Fn(&str) -> bool) -> Self {
        let mut blocks = VecDeque::from(Page::read(page).blocks);
        blocks.retain(|block| chosen(&block.section));
        assert!(!blocks.is_empty(), "{page} has nothing to play");
        let wakeline = Wakeline::new(program);
        let shell = Shell::new(program.as_ref(), &wakeline.path(""));
        Self { blocks, replacements: Vec::new(), databases: Vec::new(), shell, wakeline }
    }

    /// Has `database` stand in for the example `url`. SQL blocks name it by that URL's host.
    pub fn server(self, url: &str, database: &'a Database) -> Self {
        self.replace(url, &database.url).called(hosts(url).next().expect("a URL has a host"), database)
    }

    /// Has SQL blocks that start with `-- On NAME` run on `database`.
    pub fn called(mut self, name: &str, database: &'a Database) -> Self {
        self.databases.push((name.into(), database));
        self
    }

    /// Replacements are made in all blocks, in the order in which they were given.
    pub fn replace(mut self, example: &str, actual: &str) -> Self {
        self.replacements.push((example.into(), actual.into()));
        self
    }

    /// Plays all that is left.
    pub fn play(&mut self) {
        while let Some(block) = self.next_block() {
            self.play_block(&block);
        }
    }

    /// Stops before the next block that holds `text`, for a test to act or to look.
    pub fn play_until(&mut self, text: &str) {
        while !self.blocks.front().unwrap_or_else(|| panic!("no block has {text:?}")).text.contains(text) {
            let block = self.next_block().unwrap();
            self.play_block(&block);
        }
    }

    fn next_block(&mut self) -> Option<Block> {
        let block = self.blocks.pop_front()?;
        let text = self.replacements.iter().fold(block.text, |text, (from, to)| text.replace(from, to));
        Some(Block { text, ..block })
    }

    fn play_block(&mut self, block: &Block) {
        let Block { place, text, .. } = block;
        let foreign = hosts(text).find(|host| !host.starts_with("127.0.0.1:"));
        let foreign = foreign.or(["odbc:", "0.0.0.0"].into_iter().find(|word| text.contains(word)));
        assert!(foreign.is_none(), "{place}: the test must replace {foreign:?} by a server of its own");
        match &*block.language {
            "sh" => assert_eq!(self.shell.run(text, false).0, 0, "{place}: a command failed"),
            "console" => format!("\n{text}").split("\n$ ").skip(1).for_each(|it| self.converse(place, it)),
            "toml" => {
                let earlier = text.starts_with("# Add").then(|| self.wakeline.path("wakeline.toml"));
                let earlier = earlier.map(|path| fs::read_to_string(path).unwrap()).unwrap_or_default();
                self.wakeline.write("wakeline.toml", &format!("{earlier}\n{text}"));
            }
            "sql" => self.run_sql(block),
            other => panic!("{place}: a block of {other:?} cannot be played"),
        }
    }

    /// `exchange` is a command, and the lines that it prints.
    fn converse(&mut self, place: &str, exchange: &str) {
        let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let wanted =
            command.split_once("# exits with ").map_or(0, |(_, status)| status.trim().parse().unwrap());
        let (status, output) = self.shell.run(command, true);
        assert_eq!(status, wanted, "{place}: the exit status of `{command}`");
        let mut printed = output.lines().map(squeezed);
        for line in expected.lines().map(squeezed).filter(|line| !line.is_empty() && line != "...") {
            assert!(printed.any(|it| fits(&it, &line)), "{place}: `{command}` did not print {line:?}");
        }
    }

    fn run_sql(&mut self, Block { place, text, .. }: &Block) {
        let (comment, statements) = text.split_once('\n').unwrap_or_default();
        let name = comment.strip_prefix("-- On ").and_then(|rest| rest.split([',', ' ']).next());
        let found = self.databases.iter().find(|(known, _)| Some(&**known) == name);
        let database = found.unwrap_or_else(|| panic!("{place}: start with `-- On SERVER`")).1;
        if !statements.starts_with("SELECT") || self.blocks.front().is_none_or(|it| it.language != "text") {
            return database.sql(statements);
        }
        let shown = self.next_block().unwrap().text;
        let expected = shown.lines().skip(2).map(|row| Vec::from_iter(row.split('|').map(str::trim)));
        let cell =
            |cell: &crate::Cell| if *cell == crate::Cell::Null { String::new() } else { cell.to_string() };
        let rows = database.rows(statements);
        let rows = rows.iter().map(|row| Vec::from_iter(row.iter().map(cell)));
        assert_eq!(Vec::from_iter(rows), Vec::from_iter(expected), "{place}");
    }
}

/// The hosts, with their ports, of all URLs in `text`.
fn hosts(text: &str) -> impl Iterator<Item = &str> {
    let authorities =
        text.split("://").skip(1).flat_map(|rest| rest.split(['/', '?', '"', '\'', ' ', '\n']).next());
    authorities.flat_map(|authority| authority.rsplit('@').next()).flat_map(|hosts| hosts.split(','))
}

fn squeezed(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, later)) = pattern.split_once("...") else { return line == pattern };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| fits(rest, later)))
}
