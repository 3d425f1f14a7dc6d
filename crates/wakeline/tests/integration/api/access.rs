//! Who is let in, what is refused, and what never gets out.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::*;

#[test]
fn data_and_actions_need_the_token_and_the_runs_own_site() {
    let pair = small_model(REPORTING);
    let (process, api) = listen(&pair.wakeline, &[]);
    assert!(api.address.starts_with("http://127.0.0.1:") && api.token.len() == 32);
    let (bearer, json) = (format!("Bearer {}", api.token), ("content-type", "application/json"));
    let token = ("authorization", bearer.as_str());

    assert!(documented_routes().len() > 12);
    for (method, route) in documented_routes() {
        let path = format!("/api/v1/{route}");
        for headers in [&[][..], &[("authorization", &bearer[..bearer.len() - 1])]] {
            api.request(method, &path, headers, "").refused(401);
        }
        api.request(method, &format!("{path}?token={}", api.token), &[], "").refused(401);
        assert!([200, 204, 400, 415].contains(&api.request(method, &path, &[token], "").status), "{path}");
    }
    for path in ["/metrics", "/healthz", "/readyz"] {
        let reply = open(&api, path);
        assert!(reply.status == 200 && !reply.body.contains("items"), "{reply:?}");
        assert!(
            reply.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none';")
        );
        assert_eq!(
            [&reply.headers["x-content-type-options"], &reply.headers["cache-control"]],
            ["nosniff", "no-store"]
        );
    }

    // These only label requests to the run itself.
    let pause = json!({"command": "pause", "choice": {"only": ["reporting"]}, "paused": true}).to_string();
    for foreign in [
        ("host", "other.example"),
        ("host", "localhost.other.example"),
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        api.request("GET", "/metrics", &[foreign], "").refused(403);
        api.request("POST", "/api/v1/orders", &[token, json, foreign], &pause).refused(403);
    }
    let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    for own in [&[("host", "LOCALHOST:9")][..], &[("host", "[::1]")], &[("origin", &api.address)], &link] {
        assert_eq!(api.request("GET", "/healthz", own, "").status, 200, "{own:?}");
    }

    api.request("POST", "/api/v1/orders", &[token, ("content-type", "text/plain")], &pause).refused(415);
    api.request("POST", "/api/v1/orders", &[token, json], &" ".repeat((2 << 20) + 1)).refused(413);
    api.request("POST", "/api/v1/orders", &[token, json], &"[".repeat(10_000)).refused(400);
    api.ask("orders", None).refused(405);
    api.ask("nothing", None).refused(404);
    for route in ["tables?flwo=x", "tables?limit=-1", "tables?state=odd", "history?range=year", "available"] {
        api.ask(route, None).refused(400);
    }
    let slip = json!({"command": "quarantine", "key": ["id=7"], "settlement": "drop"});
    assert!(api.ask("orders", Some(&slip)).refused(400).contains("unknown field key"));
    assert_eq!(api.get("summary")["flows"][0]["state"], "running");

    let taken = api.address.trim_start_matches("http://");
    let mut silent: Vec<_> = (0..260).map(|_| TcpStream::connect(taken).unwrap()).collect();
    silent[259].set_read_timeout(Some(Duration::from_secs(8))).unwrap();
    assert_eq!(silent[259].read(&mut [0]).unwrap(), 0, "a connection past the limit is closed at once");
    drop(silent);
    pair.wakeline.run(&["run", "--listen", taken]).exits(1).complains(&["cannot listen", "another address"]);
    process.stop();
}

#[test]
fn no_route_metric_log_or_state_file_holds_a_password_or_the_token() {
    const SECRET: &str = "Tr0ub4dor";
    let mut pair = items_on(Route { source: Engine::POSTGRES, target: Engine::Sqlite });
    // The server trusts its clients, so any password will do.
    let proxy = Proxy::to(shared_server().port());
    let url = |password: &str| proxy.url(&pair.source_url).replacen('@', &format!(":{password}@"), 1);
    let servers = [("shop", url(SECRET)), ("twin", url("${TWIN}")), ("reports", pair.target_url.clone())];
    let rest = format!("# It was {SECRET}.\n{REPORTING}[condense.lake]\nsource = 'shop'\nto = 'lake'");
    pair.wakeline.model(&servers.each_ref().map(|(name, url)| (*name, url.as_str())), &rest);
    pair.wakeline.set_variable("TWIN", &format!("{SECRET}/2"));
    let (process, api) = listen(&pair.wakeline, &["--log-format", "json"]);

    let wish = json!({"name": "more", "source": "twin", "target": "reports", "tables": [{"from": "items", "to": "more"}]});
    let mut open_answers = String::new();
    let mut ask_everything = || {
        for (method, route) in
            documented_routes().into_iter().filter(|it| !["session", "orders"].contains(&it.1))
        {
            let body = match route {
                "condense" => json!({"command": "shutdown"}),
                "collisions" => json!({"command": "restore", "id": 1}),
                _ => wish.clone(),
            };
            let route = if route == "available" { "available?server=twin" } else { route };
            api.ask(route, (method == "POST").then_some(&body));
        }
        open_answers.extend(["/", "/metrics", "/healthz", "/readyz"].map(|path| open(&api, path).body));
    };
    ask_everything();
    api.post("orders", json!({"command": "verify"}));
    proxy.go_down();
    api.wait_for("errors", "the outage to show", |errors| errors["total"] != 0);
    assert_eq!([open(&api, "/healthz").status, open(&api, "/readyz").status], [200, 503]);
    assert!(metric(&api, "wakeline_source_errors_total{source=\"shop\"}") > 0.0);
    ask_everything();
    let model = std::fs::read_to_string(pair.wakeline.path("wakeline.toml")).unwrap();
    pair.wakeline.write("wakeline.toml", &model.replace("url = \"postgres", "url = postgres"));
    api.ask("orders", Some(&json!({"command": "reload", "fix": false}))).refused(400);
    api.ask("draft", Some(&wish)).json(400);

    let heard = api.heard() + &open_answers;
    assert!(
        heard.contains("${SHOP_PASSWORD}")
            && heard.contains("${TWIN}")
            && heard.contains("\"kind\":\"postgres\"")
    );
    let log = process.stop().conceals(SECRET).stderr;
    let failure = pair.wakeline.run(&["run", "--log-format", "json"]).exits(2).conceals(SECRET).stderr;
    for line in log.lines().chain(failure.lines()) {
        let line: Json = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["timestamp", "level", "message"].iter().all(|field| line[field].is_string()), "{line}");
    }
    assert!(log.contains("\"WARN\"") && failure.contains("\"ERROR\""));
    let files = pair.wakeline.state_paths().into_iter().filter_map(|path| std::fs::read(path).ok());
    for text in files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([heard, log]) {
        assert!(!text.contains(SECRET) && !text.contains(&api.token), "{text}");
    }
}

#[test]
fn the_journal_gets_no_token_and_an_idle_connection_is_closed() {
    let mut pair = small_model(REPORTING);
    let path = pair.wakeline.path("journal");
    let journal = std::fs::File::create(&path).unwrap();
    let stream = journal.metadata().unwrap();
    pair.wakeline.set_variable("JOURNAL_STREAM", &format!("{}:{}", stream.dev(), stream.ino()));
    let mut process = pair.wakeline.spawn_into(&["run", "--listen", "0"], journal);
    let printed = || std::fs::read_to_string(&path).unwrap();
    process.wait_until("the link", || printed().contains('\n'));
    let link = printed();
    let address = link.strip_prefix("console: http://").and_then(|it| it.strip_suffix("/\n")).expect(&link);

    let (mut idle, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    idle.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    idle.read_to_string(&mut answer).expect("the connection stays open");
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    process.stop().complains(&["set WAKELINE_TOKEN"]);
}
