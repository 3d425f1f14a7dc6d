//! The token, and the connection.

use std::time::Duration;

use super::*;

pub fn a_token_opens_it(Scene { browser, run, .. }: &Scene<'_>) {
    browser.open(&run.api.address);
    browser.sees("h1", &["needs a token"]);
    browser.fill("Token", &format!("not-the-token-at-all{}", Browser::ENTER));
    browser.sees("[role=alert]", &["not accepted"]);
    let complaints = browser.complaints();
    assert!(complaints.len() == 1 && complaints[0].contains("401"), "{complaints:?}");

    let token = &run.api.token;
    browser.fill("Token", &format!("{token}{}", Browser::ENTER));
    browser.sees("h1", &["Overview"]);

    browser.evaluate("sessionStorage.clear()");
    browser.open(&run.link());
    browser.click("Dark");
    browser.command("/refresh", json!({}));
    browser.sees(".brand", &["Live"]);
    assert!(!browser.evaluate("location.href").to_string().contains(token));
    let ground = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let dark = ground();
    browser.click("System");
    assert_ne!(ground(), dark);
    let preference = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    browser.devtools("Emulation.setEmulatedMedia", preference);
    assert_eq!(ground(), dark);
}

/// The mapped address is 127.0.0.1 to the system, but the run takes it for any other.
pub fn off_loopback_it_signs_in_over_tls(browser: &Browser) {
    const TOKEN: &str = "a-token-that-outlives-the-run";
    let (shop, reports, mut wakeline) = (stocked(sqlite()), sqlite(), Wakeline::new(PROGRAM));
    wakeline.model(&[("shop", &shop.url), ("reports", &reports.url)], REPORTING);
    let (chain, key) = Authority::new("own").issue_for_localhost();
    wakeline.write("chain.pem", &chain);
    wakeline.write("key.pem", &key);
    wakeline.set_variable("WAKELINE_TOKEN", TOKEN);
    let command = "run --listen [::ffff:127.0.0.1]:0 --tls-cert chain.pem --tls-key key.pem";
    let mut process = wakeline.spawn(&Vec::from_iter(command.split(' ')));
    process.wait_equal(&shop, &reports);
    let address = format!("https://127.0.0.1:{}", process.stdout().split_once("]:").unwrap().1.trim());
    browser.devtools("Security.setIgnoreCertificateErrors", json!({ "ignore": true }));

    browser.open(&format!("{address}#/tables"));
    browser.sees("label", &["The run's token"]);
    browser.press(&format!("wrong{}", Browser::ENTER));
    browser.sees("[role=alert]", &["the token is wrong"]);
    browser.evaluate(&format!("document.querySelector('input').value = '{TOKEN}'"));
    browser.click("Sign in");
    act(browser, "Verify items of reporting", None, &["1 table equal"]);
    assert!(!browser.devtools("Page.getNavigationHistory", json!({})).to_string().contains(TOKEN));
    assert_eq!(browser.evaluate("[document.cookie, localStorage.length]"), json!(["", 0]));

    browser.evaluate("sessionStorage.clear()");
    browser.devtools("Network.clearBrowserCookies", json!({}));
    browser.open("about:blank");
    browser.open(&format!("{address}#token={TOKEN}"));
    browser.sees(".brand", &["Live"]);
    assert!(!browser.evaluate("location.href").to_string().contains(TOKEN));
    leave(browser);
}

pub fn it_rests_while_hidden(Scene { browser, run, .. }: &Scene<'_>) {
    visit(browser, "Overview");
    browser.command("/window/minimize", json!({}));
    browser.sees(".outdated", &["Overview"]);
    // A request that was on its way may still ask for its page's figures.
    std::thread::sleep(Duration::from_millis(500));
    run.assert_clean(browser);
    std::thread::sleep(Duration::from_millis(2200));
    assert_eq!(browser.requests(), [""; 0]);
    browser.command("/window/maximize", json!({}));
    browser.sees(".page:not(.outdated)", &["Overview"]);
}

pub fn old_figures_never_look_live(Scene { browser, mut run, .. }: Scene<'_>) {
    run.process.signal(Signal::SIGSTOP);
    browser.sees("[role=alert]", &["Connection lost", "The figures below are from"]);
    browser.sees(".outdated", &["Overview"]);
    assert_eq!(browser.texts("td .button[aria-disabled=false]"), [""; 0]);
    run.process.signal(Signal::SIGCONT);
    browser.sees(".brand", &["Live"]);
    assert_eq!(browser.texts(".outdated, .banner .notice"), [""; 0]);
    run.process.kill();
    browser.sees(".brand", &["Not live"]);
    leave(browser);
}

pub fn a_standby_says_so(browser: &Browser) {
    let (shop, reports) = (stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    let start = || {
        let wakeline = Wakeline::new(PROGRAM);
        wakeline.model(&[("shop", &shop.url), ("reports", &reports.url)], REPORTING);
        Run::start(wakeline)
    };
    let mut leader = start();
    leader.process.wait_equal(&shop, &reports);
    let standby = start();
    browser.open(&standby.link());
    browser.sees("[role=alert]", &["This process is standing by"]);
    assert_eq!(
        (browser.sees(".link", &["reporting"]), browser.texts(".stat").len()),
        ("reporting\nstandby".into(), 0)
    );
    standby.assert_clean(browser);
    leave(browser);
}

/// Forgets what a page made of the end of its run.
fn leave(browser: &Browser) {
    browser.open("about:blank");
    drop((browser.complaints(), browser.requests()));
}
