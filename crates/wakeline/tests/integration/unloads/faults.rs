use std::time::Duration;

use super::*;

#[test]
fn a_bad_unload_fails_the_run_and_changes_nothing() {
    let host = Host::new(Engine::Sqlite, &format!("{ACCOUNTS}{COPY}"));
    host.once();
    let good = accounts((1..=20).map(|id| (id, 5)));
    let mut bad_digit = good.clone();
    bad_digit[19] = 0xab;
    for (unload, words) in [
        (&bad_digit[..], &["record 2", "BALANCE", "offset 7", "18 of the file", "X'00AB005C'"][..]),
        (&good[..215], &["record 20", "short"]),
        (&good[..110], &["would delete 10 of 20", "max_delete"]),
        (&[&good[..], &good[..11]].concat(), &["key ACCT_ID=1", "record 21", "duplicate"]),
        ("000001A...<\n".repeat(22).as_bytes(), &["text mode"]),
    ] {
        host.send(unload);
        host.run("run --once").exits(1).complains(words);
        assert_eq!(host.totals(), (20, 21_000));
    }
    host.send(&good[..110]);
    host.configure("vsam", &format!("{ACCOUNTS}max_delete = 10\n{COPY}"));
    host.once();
    assert_eq!(host.totals(), (10, 50));
}

#[test]
fn a_lost_state_folder_costs_nothing_and_lost_images_are_noticed() {
    let host = Host::new(Engine::Sqlite, &format!("{ACCOUNTS}{COPY}{LAKE}"));
    host.once();
    let send =
        |first| host.send(&accounts((1..=20).map(|id| (id, if id == 1 { first } else { id as i32 * 100 }))));
    send(1);
    host.run("run --once --only copy").succeeds();
    host.wakeline.delete_state();
    send(2);
    host.once();
    assert_eq!((host.totals(), host.wakeline.drift()), ((20, 20_902), 0));
    assert_eq!(host.extracted(), ["U 1 0.01", "U 1 0.02"]);

    fs::remove_dir_all(host.wakeline.path("wakeline-images")).unwrap();
    send(3);
    host.run("run --once").exits(1).complains(&["changes are lost", "resync --all"]);
    host.wakeline.delete_state();
    host.run("run --once").exits(1).complains(&["changes are lost"]);
    host.configure("vsam", &format!("{ACCOUNTS}{COPY}{LAKE}on_gap = 'reload'"));
    host.run("resync --all").succeeds();
    host.once();
    assert_eq!(host.totals(), (20, 20_903));
    assert!(host.extracted().contains(&"I 1 0.03".into()));
}

#[test]
fn a_changed_copybook_makes_a_version_with_the_same_tag() {
    let host =
        Host::new(Engine::POSTGRES, &format!("{ACCOUNTS}exclude = 'STATE'\n{COPY}existing = 'replace'"));
    host.once();
    host.wakeline.write("accounts.cpy", &COPYBOOK.replace("X.", "X"));
    host.run("run --once").exits(1).complains(&["accounts.cpy, line 4"]);
    host.wakeline.write("accounts.cpy", &COPYBOOK.replace("S9(5)V99", "S9(6)V9"));
    host.once();
    assert_eq!(host.totals(), (20, 210_000));
    let versions = host.run("registrations --json").succeeds().json();
    assert_eq!([0, 1].map(|at| &versions[at]["tag"]), ["VSAMPROD.ACCOUNTS"; 2]);
    assert_eq!([0, 1].map(|at| &versions[at]["status"]), ["history", "active"]);
}

/// Each unload sets one tenth of the balances to its number. `WAKELINE_KILLS` sets how many there are.
#[test]
fn kills_lose_and_double_nothing() {
    const ROWS: u32 = 3000;
    let registration = ACCOUNTS.replace("accounts.dat", "accounts.g*");
    let (host, mut random) =
        (Host::new(Engine::POSTGRES, &format!("{registration}{COPY}{LAKE}")), Rng::with_seed(8));
    let unloads = std::env::var("WAKELINE_KILLS").map_or(8, |kills| kills.parse().unwrap());
    for unload in 0..=unloads {
        let mut rows: Vec<_> = (0..ROWS).map(|id| (id, if id % 10 == 0 { unload } else { 0 })).collect();
        random.shuffle(&mut rows);
        fs::write(host.wakeline.path(&format!("accounts.g{unload}")), accounts(rows)).unwrap();
        if unload == 0 {
            host.once();
            continue;
        }
        let run = host.wakeline.spawn(&["run", "--once"]);
        std::thread::sleep(Duration::from_millis(random.u64(20..400)));
        run.kill();
        assert_eq!(
            host.target.number(r#"SELECT count(DISTINCT "BALANCE") FROM accounts WHERE "ACCT_ID" % 10 = 0"#),
            1
        );
    }
    host.once();
    assert_eq!((host.totals(), host.wakeline.drift()), ((ROWS.into(), 300 * i64::from(unloads)), 0));
    let balances: Vec<String> =
        host.extracted().iter().map(|row| row.rsplit(' ').next().unwrap().into()).collect();
    let expected = (1..=unloads).flat_map(|cents| vec![format!("{}.{:02}", cents / 100, cents % 100); 300]);
    assert_eq!(balances, expected.collect::<Vec<_>>());
}

#[test]
fn verify_goes_by_the_last_unload_that_was_taken() {
    let host = Host::new(Engine::Sqlite, &format!("{ACCOUNTS}{COPY}"));
    host.once();
    let half = accounts((1..=10).map(|id| (id, id as i32 * 100)));
    host.send(&half[..105]);
    host.run("verify").exits(1).prints(&["the newest unload cannot be read"]);
    host.send(&half);
    host.run("run --once").exits(1).complains(&["max_delete"]);
    host.target.sql("DELETE FROM accounts WHERE ACCT_ID = 3");
    host.run("verify").exits(1).prints(&["differs in 1 row and 10 pending rows", "missing: ACCT_ID=3"]);
}
