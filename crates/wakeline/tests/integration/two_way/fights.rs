//! All sites fight over the same rows while Wakeline is killed and its links are cut.
//! `WAKELINE_FIGHT_ROUNDS` makes the fights longer, and `WAKELINE_FIGHT_SEED` different.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::sites::Sites;
use crate::support::*;

const KEYS: u32 = 200;
const TALLIES: usize = 5;
const SCHEMA: &str = "
    CREATE TABLE goods (id int PRIMARY KEY, code {key} UNIQUE, note text, stock bigint NOT NULL);
    CREATE TABLE parts (id int PRIMARY KEY, good int NOT NULL, FOREIGN KEY (good) REFERENCES goods (id));
    CREATE TABLE tallies (id int PRIMARY KEY, total bigint NOT NULL);
    @sqlite PRAGMA journal_mode = WAL;";
const TABLES: [(&str, &str); 3] = [
    ("goods", "counters = ['stock']\nshadow = 'goods_versions'"),
    ("parts", "shadow = 'parts_versions'"),
    ("tallies", "counters = ['total']"),
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn statement(random: &mut Rng) -> String {
    let [id, other, code] = [(); 3].map(|()| random.u32(1..=KEYS));
    let (part, any) = (random.u32(1..=40), random.u16(..));
    match random.u32(..20) {
        0..=4 => format!("{{insert new}} goods VALUES ({id}, 'c{code}', 'n{any}', {any}) {{only}}"),
        5..=7 => format!("UPDATE goods SET note = 'n{any}' WHERE id = {id}"),
        8 | 9 => format!("UPDATE goods SET stock = stock + {part} WHERE id BETWEEN {id} AND {id} + 3"),
        10..=12 => format!("UPDATE goods SET code = 'c{code}' WHERE id = {id}"),
        13 => format!("UPDATE goods SET id = {other} WHERE id = {id}"),
        14 => format!("UPDATE goods SET note = note WHERE id = {id}"),
        15 | 16 => format!("DELETE FROM goods WHERE id = {id}"),
        17 => format!("{{insert new}} parts VALUES ({part}, {id}) {{only}}"),
        18 => format!("UPDATE parts SET good = {id} WHERE id = {part}"),
        _ => format!("DELETE FROM parts WHERE id = {part}"),
    }
}

/// Writes until it is `over`, and gives what it has added to each tally.
fn application(site: &Database, seed: u64, over: &AtomicBool) -> [i64; TALLIES] {
    let (mut session, mut random, mut added) = (site.session(), Rng::with_seed(seed), [0; TALLIES]);
    while !over.load(Ordering::Relaxed) {
        let (tally, amount) = (random.usize(..TALLIES), random.i64(-20..100));
        let mut statements = Vec::from_iter((0..random.usize(1..=3)).map(|_| statement(&mut random)));
        statements.push(format!("UPDATE tallies SET total = total + {amount} WHERE id = {tally}"));
        let begin = if site.family() == "sqlite" { "BEGIN IMMEDIATE" } else { "BEGIN" };
        match session.try_sql(&format!("{begin};\n{};\nCOMMIT;", statements.join(";\n"))) {
            Ok(()) => added[tally] += amount,
            Err(SqlError { message, breaks_constraint }) => {
                let is_own =
                    breaks_constraint && !message.contains("versions") && !message.contains("akeline");
                assert!(is_own || message.to_lowercase().contains("deadlock"), "a write failed: {message}");
                session.sql("ROLLBACK");
            }
        }
        thread::sleep(Duration::from_millis(random.u64(..40)));
    }
    added
}

fn disturb(sites: &Sites, proxies: &[&Proxy], random: &mut Rng) {
    for _ in 0..setting("WAKELINE_FIGHT_ROUNDS", 2) {
        let mut process = sites.wakeline.spawn(&["run"]);
        let recorded = || {
            sites
                .all
                .iter()
                .map(|site| site.count(&super::sites::own_table(site, "wakeline_conflict")))
                .sum::<i64>()
        };
        let before = recorded();
        process.wait_until("a collision to be resolved", || recorded() > before);
        let proxy = random.choice(proxies).unwrap();
        let mut pause = || thread::sleep(Duration::from_millis(random.u64(..500)));
        pause();
        proxy.go_down();
        pause();
        proxy.come_up();
        pause();
        process.kill();
    }
}

fn fight(engines: &[Engine]) {
    let (sites, seed) = (Sites::new(engines, SCHEMA), setting("WAKELINE_FIGHT_SEED", 1) * 100);
    sites.all[0].sql(&format!(
        "INSERT INTO goods SELECT 2 * i, 'c' || i, 'first', 0 FROM {{numbers}} WHERE i <= {KEYS} / 2;
INSERT INTO tallies SELECT i - 1, 0 FROM {{numbers}} WHERE i <= {TALLIES};"
    ));
    let port = |site: &Database| site.url.rsplit_once(':')?.1.split('/').next()?.parse().ok();
    let proxies = Vec::from_iter(sites.all.iter().map(|site| port(site).map(Proxy::to)));
    let url = |(site, proxy): (&Database, &Option<Proxy>)| {
        proxy.as_ref().map_or(site.url.clone(), |proxy| proxy.url(&site.url))
    };
    sites.model_through(&Vec::from_iter(sites.all.iter().zip(&proxies).map(url)), &TABLES);
    sites.join();

    let mut added = Vec::new();
    let load = |over: &_| {
        thread::scope(|scope| {
            let writers = sites.all.iter().chain(&sites.all).zip(seed..);
            let writers = Vec::from_iter(
                writers.map(|(site, seed)| scope.spawn(move || application(site, seed, over))),
            );
            added.extend(writers.into_iter().map(|writer| writer.join().unwrap()));
        })
    };
    beside(load, || disturb(&sites, &Vec::from_iter(proxies.iter().flatten()), &mut Rng::with_seed(seed)));

    let mut process = sites.wakeline.spawn(&["run"]);
    let own = ["goods_versions", "parts_versions", "wakeline_conflict", "wakeline_mesh"];
    sites.wait_for_rest(&mut process, &TABLES.map(|(table, _)| table), &own);
    process.stop();
    let totals = (0..TALLIES).map(|tally| added.iter().map(|added| added[tally]).sum::<i64>().to_string());
    assert_eq!(sites.agreed("SELECT total FROM tallies ORDER BY id"), Vec::from_iter(totals).join(", "));
    assert_eq!(sites.agreed("SELECT id FROM parts WHERE good NOT IN (SELECT id FROM goods)"), "");
}

#[test]
fn postgres_and_postgres_end_equal() {
    fight(&[Engine::POSTGRES, Engine::Postgres(15)]);
}

#[test]
fn postgres_and_mariadb_end_equal() {
    fight(&[Engine::POSTGRES, Engine::MARIADB]);
}

#[test]
fn postgres_and_sqlite_end_equal() {
    fight(&[Engine::POSTGRES, Engine::Sqlite]);
}

#[test]
fn a_mesh_of_three_ends_equal() {
    fight(&[Engine::POSTGRES, Engine::MYSQL, Engine::Sqlite]);
}
