//! Commands to a running job, here and through `--at`.

use super::*;

const SLEEPY: &str = "no_data_wait = '1h'\nservice = 'PWXCOND'\n";
const TOKEN: &str = "a-made-up-token-for-tests";

#[test]
fn each_command_returns_when_its_work_is_done() {
    let lake = Lake::of_items(Engine::Sqlite, SLEEPY);
    let insert = |id: u32| lake.source.sql(&format!("INSERT INTO items VALUES ({id}, '', 0)"));
    lake.run("fileswitch").exits(1).complains(&["no condense job is running"]);
    let process = lake.start(&[]);
    assert_eq!(lake.run("fileswitch --json").succeeds().json()["closed_files"], 0);

    insert(1);
    assert_eq!(lake.run("condense --json --service pwxcond").succeeds().json()["open_records"], 1);
    assert!(lake.files().is_empty() && lake.extract("items").is_empty(), "an open file can be read");
    assert!(!lake.wakeline.path("lake/data").exists());
    insert(2);
    lake.run("fileswitch --service lake").succeeds().prints(&["closed 1 file with 2 records"]);
    lake.run("fileswitch --service lkae").exits(2).complains(&["did you mean lake?"]);

    insert(3);
    lake.run("condense").succeeds();
    insert(4);
    lake.run("shutdown").succeeds();
    assert_eq!(lake.brief("items", &["id"]), ["I 1", "I 2", "I 3"]);
    process.finish().succeeds();

    let process = lake.start(&[]);
    insert(5);
    lake.run("shutcond").succeeds();
    assert_eq!(lake.brief("items", &["id"])[3..], ["I 4", "I 5"]);
    process.finish().succeeds();

    insert(6);
    lake.start(&[]).stop();
    lake.assert_items_replay();
}

#[test]
fn shutdown_ends_a_job_whose_source_is_down() {
    let (proxy, mut lake) =
        (Proxy::to(shared_server().port()), Lake::new(Engine::POSTGRES.database().with(ITEMS), ""));
    let url = proxy.url(&lake.source.url);
    let direct = std::mem::replace(&mut lake.source.url, url);
    lake.configure("image = 'ba'");
    lake.source.url = direct;
    lake.run("check --fix").succeeds();
    lake.once();
    proxy.go_down();
    let mut process = lake.wakeline.spawn(&["run"]);
    process.wait_until("the job to shut down", || lake.run("shutdown").status.success());
    process.finish().succeeds();
}

#[test]
fn a_state_folder_may_lie_deeper_than_a_socket_path_is_long() {
    let lake = Lake::new(Engine::Sqlite.database().with(ITEMS), SLEEPY);
    let model = std::fs::read_to_string(lake.wakeline.path("wakeline.toml")).unwrap();
    lake.wakeline.write("wakeline.toml", &model.replace("\"state\"", &format!("'{}'", "deep/".repeat(40))));
    let process = lake.start(&[]);
    lake.run("shutdown").succeeds();
    process.finish().succeeds();
}

/// The port that a run with `--listen 127.0.0.1:0` took.
fn port(process: &Process) -> String {
    let stderr = process.stderr();
    stderr.split_once("://127.0.0.1:").unwrap().1.chars().take_while(char::is_ascii_digit).collect()
}

#[test]
fn remote_commands_need_the_token_and_tls_off_loopback() {
    let mut lake = Lake::of_items(Engine::Sqlite, SLEEPY);
    lake.run("run --listen 0.0.0.0:0").exits(2).complains(&["WAKELINE_TOKEN"]);
    lake.wakeline.set_variable("WAKELINE_TOKEN", TOKEN);
    lake.run("run --listen 0.0.0.0:0").exits(2).complains(&["needs TLS"]);
    let process = lake.start(&["--listen", "127.0.0.1:0"]);
    let (mut far, at) = (Wakeline::new(PROGRAM), format!("http://127.0.0.1:{}", port(&process)));
    far.run(&["shutdown", "--at", &at]).exits(2).complains(&["WAKELINE_TOKEN"]);
    far.set_variable("WAKELINE_TOKEN", &TOKEN.to_uppercase());
    far.run(&["shutdown", "--at", &at]).exits(1).complains(&["the token is wrong"]);
    far.set_variable("WAKELINE_TOKEN", TOKEN);
    // To the client this is not loopback, though it could lead only to the test's own server.
    far.run(&["shutdown", "--at", &at.replace("127.0.0.1", "0.0.0.0")]).exits(2).complains(&["needs TLS"]);
    far.run(&["condense", "--at", &at, "--service", "other"]).exits(2).complains(&["no condense job other"]);
    add_items(&lake.source, 2);
    far.run(&["shutcond", "--at", &at]).succeeds();
    process.finish().succeeds().conceals(TOKEN);
    lake.assert_items_replay();

    let authority = Authority::new("trusted");
    let (chain, key) = authority.issue_for_localhost();
    lake.wakeline.write("chain.pem", &chain);
    lake.wakeline.write("key.pem", &key);
    far.write("trusted.pem", &authority.certificate());
    far.write("other.pem", &Authority::new("other").certificate());
    let process = lake.start(&["--listen", "127.0.0.1:0", "--tls-cert", "chain.pem", "--tls-key", "key.pem"]);
    let at = format!("https://localhost:{}", port(&process));
    far.run(&["shutdown", "--at", &at, "--tls-ca", "other.pem"]).exits(1).complains(&["certificate"]);
    far.run(&["shutdown", "--at", &at, "--tls-ca", "trusted.pem"]).succeeds();
    process.finish().succeeds();
}
