//! The pages that only show.

use super::*;

pub fn the_overview_and_charts_follow_the_flows(Scene { browser, shop, .. }: &Scene<'_>) {
    browser.sees(".stat", &["Running", "6 of 6"]);
    browser.sees(".link", &["sites", "→ lag", "← lag"]);
    browser.sees(".server", &["lake", "Condense files"]);
    browser.sees(".server", &["events", "Kafka"]);
    let left_to_right = "[...document.querySelectorAll('.server b')]
        .sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x)
        .map((it) => it.textContent).filter((it) => it !== 'lake' && it !== 'events')";
    assert_eq!(browser.evaluate(left_to_right), json!(["shop", "reports", "east", "west"]));

    add_items(shop, 30);
    visit(browser, "Charts");
    browser.sees(".card", &["Held in the change log", "shop", "KiB"]);
    let label = "document.querySelector('[aria-label=\"Changes delivered\"] .plot').ariaLabel";
    wait_until("the changes to be charted", || !browser.evaluate(label).to_string().contains("most 0/s"));
    browser.tab_to("24 hours");
    browser.press(&[Browser::TAB, Browser::LEFT].concat());
    browser.sees("figcaption", &["reporting", "at "]);
    browser.click("24 hours");
    browser.sees(".card", &["Backlog", "reporting"]);

    visit(browser, "Tables");
    browser.sees("tr", &["<script>", "reporting", "Live"]);
    browser.sees("tr", &["items", "reporting", "\t20\t31\t"]);
    browser.click("onward");
    browser.sees(".facts", &["reports", "east", "2 live"]);

    visit(browser, "Registrations");
    browser.fill("Search registrations", "<SCR");
    browser.sees("tr", &["public.<script>", &format!("PGS{}", shop.name), "Active"]);
    wait_until("the search to leave out the rest", || !browser.texts("tbody").concat().contains("items"));
}

pub fn an_error_shows_its_fix(Scene { browser, run, shop, archive, .. }: &mut Scene<'_>) {
    archive.sql("ALTER TABLE goods ADD CONSTRAINT small CHECK (id < 900)");
    shop.sql("INSERT INTO items VALUES (900, 'large', 1)");
    visit(browser, "Errors");
    browser.sees(".page > .notice", &["Subscriber <i>kept: failed", "small", "Fix: "]);
    browser.sees("tr", &["<i>kept", "Ongoing", "small", "Fix: "]);
    archive.sql("ALTER TABLE goods DROP CONSTRAINT small");
    act(browser, "Reload the model", Some("Reload"), &["Reloaded"]);
    run.process.wait_until("the row", || archive.count("goods WHERE id = 900") == 1);
    browser.sees(".notice", &["No source or subscriber has an error now"]);
}

pub fn every_page_is_labelled_and_fits_a_narrow_window(Scene { browser, .. }: &Scene<'_>) {
    let unnamed = "[...document.querySelectorAll('a, button, input, select, [tabindex=\"0\"]')]
        .filter((it) => !(it.ariaLabel ?? it.textContent)).map((it) => it.outerHTML)";
    browser.resize(400, 800);
    for entry in browser.texts("nav a") {
        visit(browser, entry.lines().next().unwrap());
        wait_until("the page to load", || browser.texts("main .icon-busy").is_empty());
        assert_eq!(browser.evaluate(unnamed), json!([]), "{entry}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{entry}");
        assert_eq!(browser.texts("body script, main img, main i"), [""; 0], "{entry}");
    }
    browser.resize(1360, 900);
}
