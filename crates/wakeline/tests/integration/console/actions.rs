//! The buttons.

use super::*;

pub fn the_keyboard_alone_pauses_and_resumes(Scene { browser, run, shop, reports, .. }: &mut Scene<'_>) {
    visit(browser, "Overview");
    assert_eq!(browser.focus(), "Overview");
    browser.tab_to("Resync reporting");
    browser.press(Browser::ENTER);
    browser.sees("dialog[open]", &["Resync reporting?", "is lost"]);
    assert_eq!(browser.focus(), "Cancel");
    browser.press(Browser::ESCAPE);
    assert_eq!(
        (browser.focus(), browser.texts("dialog[open], .activity .notice").len()),
        ("Resync reporting".into(), 0)
    );

    browser.tab_to("Pause reporting");
    browser.press(Browser::ENTER);
    browser.sees("tr", &["reporting", "Paused"]);
    shop.sql("UPDATE items SET name = 'while paused' WHERE id = 2");
    browser.sees(".link.warn", &["reporting", "paused"]);
    assert_eq!(reports.count("items WHERE name = 'while paused'"), 0);

    assert_eq!(browser.focus(), "Resume reporting");
    browser.evaluate("document.activeElement.dispatchEvent(new MouseEvent('click', { detail: 2 }))");
    assert!(!browser.texts(".activity").concat().contains("Resume"), "a double click undid the pause");
    browser.press(" ");
    run.process.wait_until("the change", || reports.count("items WHERE name = 'while paused'") == 1);
    ends(browser, "Resume reporting", &["Resumed reporting"]);
}

pub fn verify_finds_what_repair_and_resync_mend(Scene { browser, shop, reports, east, .. }: &mut Scene<'_>) {
    reports.sql(&format!(
        "UPDATE {SCRIPT} SET \"<b>\" = NULL WHERE id <> 'plain'; DELETE FROM {SCRIPT} WHERE id = 'plain';
         DELETE FROM items WHERE id = 3; INSERT INTO \"item*\" VALUES (7)"
    ));
    visit(browser, "Verify");
    browser.sees(".empty", &["Nothing has been compared"]);
    browser.fill("Subscription", "reporting");
    act(browser, "Verify reporting", None, &["Differences in 4 rows of 3 tables"]);
    browser.click("Show <script> of reporting");
    browser.sees("tr", &[MARKUP, "Other values", "<b>"]);
    browser.sees("tr", &["plain", "Missing on the target"]);
    browser.click("Repair <script> of reporting");
    browser.click("Cancel");
    assert_eq!(reports.count(SCRIPT), 1);
    act(browser, "Repair <script> of reporting", Some("Repair"), &["Repaired 2 rows of 1 table"]);
    assert_eq!(reports.count(&format!("{SCRIPT} WHERE \"<b>\" = 'first'")), 2);

    // A name is no pattern.
    visit(browser, "Tables");
    act(browser, "Resync item* of reporting", Some("Resync"), &["Repaired 1 row of 1 table"]);
    assert_eq!([reports.count("\"item*\""), reports.count("items WHERE id = 3")], [0, 0]);
    browser.click("reporting");
    act(browser, "Resync reporting", Some("Resync"), &["Repaired 1 row of 1 table", "2 tables equal"]);
    assert_equal(shop, reports);

    // Nor does it stand for the other targets of its source.
    east.sql("DELETE FROM items WHERE id = 9; DELETE FROM twin WHERE id = 9");
    visit(browser, "Tables");
    act(browser, "Resync items of onward", Some("Resync"), &["Repaired 1 row of 1 table"]);
    assert_eq!(["items", "twin"].map(|table| east.count(&format!("{table} WHERE id = 9"))), [1, 0]);
    visit(browser, "Errors");
    act(browser, "Resync all", Some("Resync"), &["Repaired 1 row of 1 table", "Published"]);
    assert_eq!(east.count("twin WHERE id = 9"), 1);
}

pub fn a_file_switch_closes_files(Scene { browser, run, .. }: &Scene<'_>) {
    visit(browser, "Condense files");
    browser.sees(".empty", &["No closed files yet"]);
    act(browser, "Switch files of lake", None, &["Closed 1 file with 32 records"]);
    let files = run.wakeline.run(&["files", "--json"]).succeeds().json();
    browser.sees("tr", &[files[0]["tag"].as_str().unwrap(), "\t32\t", ".parquet"]);
    assert_eq!(run.wakeline.run(&["extract", "items"]).succeeds().stdout.lines().count(), 32);
    act(browser, "Switch files of lake", None, &["no file was closed"]);

    browser.click("lake");
    act(browser, "Pause lake", None, &["Paused lake"]);
    act(browser, "Switch files of lake", None, &["is paused", "Fix: "]);
    let complaints = browser.complaints();
    assert!(complaints.len() == 1 && complaints[0].contains("409"), "{complaints:?}");
    act(browser, "Resume lake", None, &["Resumed lake"]);
    act(browser, "Resync lake", Some("Resync"), &["Done"]);
}

pub fn a_resync_publishes_a_table_anew(Scene { browser, events, .. }: &Scene<'_>) {
    visit(browser, "Tables");
    act(browser, "Resync <script> of feed", Some("Resync"), &["Published 2 rows anew to 1 topic"]);
    let topic = events.topics().into_iter().find(|(name, _)| name.contains("script")).unwrap().0;
    let is_copied = |it: &&KafkaMessage| it.value_json().to_string().contains(r#""op":"r""#);
    // In the first copy, the resync of all, and now.
    assert_eq!(events.read(&topic).iter().filter(is_copied).count(), 6);
}

pub fn quarantined_changes_are_retried_or_dropped(Scene { browser, shop, reports, .. }: &mut Scene<'_>) {
    visit(browser, "Quarantine");
    browser.sees(".empty", &["Nothing is in quarantine"]);
    reports.sql(&format!("CREATE UNIQUE INDEX one_note ON {SCRIPT} (note) WHERE note = 'twice'"));
    shop.sql(&format!(
        "INSERT INTO {SCRIPT} (id, note) VALUES ('a', 'twice'), ('<i>b', 'twice'), ('c', 'twice'), ('d', 'twice')"
    ));
    browser.sees("tr", &["<script>", "id='<i>b'", "insert", "UNIQUE"]);
    browser.sees("nav a", &["Quarantine", "3"]);
    act(browser, "Retry all changes in quarantine", None, &["Still refused: 3 of 3"]);
    reports.sql("DROP INDEX one_note");
    let arrived =
        || reports.text(&format!("SELECT group_concat(id ORDER BY id) FROM {SCRIPT} WHERE note = 'twice'"));

    browser.click("Retry id='<i>b' of <script>");
    wait_until("its row to go", || browser.texts("tbody tr").len() == 2);
    // The focus stays near the button that has gone.
    assert_eq!(browser.focus(), "Set aside");
    ends(browser, "Retry id='<i>b' of <script>", &["Applied 1 change"]);
    act(browser, "Drop id='c' of <script>", Some("Drop"), &["Dropped 1 change"]);
    assert_eq!((arrived(), reports.count("wakeline_quarantine")), ("<i>b,a".into(), 1));
    act(browser, "Retry all changes in quarantine", None, &["Applied 1 change"]);
    assert_eq!(arrived(), "<i>b,a,d");
    browser.sees(".empty", &["Nothing is in quarantine"]);
}

/// Both sites write the row with the hostile key, `west` later.
fn collide(Scene { browser, east, west, .. }: &Scene<'_>, in_east: &str, in_west: &str) {
    visit(browser, "Overview");
    act(browser, "Pause sites", None, &["sites, sites.back"]);
    east.sql(&format!("UPDATE {SCRIPT} SET {in_east} WHERE id <> 'plain'"));
    std::thread::sleep(std::time::Duration::from_millis(5));
    west.sql(&format!("UPDATE {SCRIPT} SET {in_west} WHERE id <> 'plain'"));
    browser.click("Resume sites.back");
    ends(browser, "Resume sites.back", &[]);
    visit(browser, "Collisions");
}

pub fn collisions_show_both_rows_and_can_be_restored(scene: &mut Scene<'_>) {
    collide(scene, &format!("\"<b>\" = '{MARKUP}', note = NULL"), "\"<b>\" = 'a\u{202e}b', note = 'NULL'");
    let Scene { browser, run, east, west, .. } = scene;
    browser.sees(".versus", &["west", "Won", "east", "Lost"]);
    assert_eq!(browser.texts(".versus .differs"), ["aU+202Eb", MARKUP, "NULL", "NULL"]);
    assert_eq!(browser.texts(".versus .differs > .value"), ["aU+202Eb", MARKUP, "NULL"]);
    assert_eq!(browser.texts(".versus td:not(.differs)"), [MARKUP, MARKUP, "alike", "alike"]);

    let row = format!("id='{MARKUP}' of <script>");
    let both_have =
        |note: &str| [&*east, &*west].iter().all(|it| it.count(&format!("{SCRIPT} WHERE note {note}")) == 1);
    run.process.wait_until("the winner", || both_have("= 'NULL'"));
    act(
        browser,
        &format!("Restore the losing write to {row}"),
        Some("Restore the losing write"),
        &["Restored"],
    );
    run.process.wait_until("the loser", || both_have("IS NULL"));

    let model = std::fs::read_to_string(run.wakeline.path("wakeline.toml")).unwrap();
    run.wakeline
        .write("wakeline.toml", &model.replace("two_way = true", "two_way = true\non_conflict = 'stop'"));
    visit(browser, "Errors");
    act(browser, "Reload the model", Some("Reload"), &["Reloaded"]);
    collide(scene, "note = 'east'", "note = 'west'");
    let Scene { browser, run, east, west, .. } = scene;
    browser.sees(".versus", &["west", "Later", "east", "Earlier"]);
    act(browser, &format!("Keep east's write to {row}"), Some("Keep east's"), &["Decided"]);
    act(browser, "Reload the model", Some("Reload"), &["Reloaded"]);
    run.process.wait_until("the decision", || {
        [&*east, &*west].iter().all(|it| it.count(&format!("{SCRIPT} WHERE note = 'east'")) == 1)
    });
}
