//! The mapping page, and the copy that its model starts.

use super::*;

pub fn its_text_runs(Scene { browser, run, shop, archive, .. }: &mut Scene<'_>) {
    shop.sql("ANALYZE items");
    archive.sql("CREATE TABLE goods (id integer PRIMARY KEY, name text, amount integer)");
    visit(browser, "Mapping");
    browser.fill("Source", "shop");
    browser.fill("Target", "archive");
    browser.fill("Subscription's name", "<i>kept");
    browser.sees(".card", &["Tables of shop", "items"]);
    browser.click("Pick <script>");
    browser.fill("Target name of column <b>", "bold \"one\"");
    browser.click("Include column same");
    browser.click("Edit items");
    browser.fill("Target table", "goods");
    browser.fill("Only rows where", "idd > 10");
    browser.click("Validate");
    browser.sees("[aria-label=Model]", &["would not run", "idd", "Fix: "]);

    browser.fill("Only rows where", "id > 10");
    browser.sees("[aria-label=Model]", &["The mapping has changed"]);
    browser.click("Validate");
    shop.sql(&browser.sees("tr:first-child pre", &["REPLICA IDENTITY FULL"]));
    browser.click("Validate");
    browser.sees("[aria-label=Model]", &["The model is valid"]);
    browser.devtools(
        "Browser.grantPermissions",
        json!({ "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"] }),
    );
    browser.click("Copy");
    browser.sees("[role=status]", &["Copied"]);
    browser.click("Save");
    let addition = browser.downloaded("subscription.toml");
    assert_eq!(browser.evaluate("navigator.clipboard.readText()"), addition);
    browser.click("Whole model");
    browser.click("Save");
    let model = browser.downloaded("wakeline.toml");
    assert!(model.contains(&addition) && model.contains("[condense.lake]"), "{model}");
    run.wakeline.write("wakeline.toml", &model);

    // The copy waits at its last row, so that its progress can be seen.
    let mut holder = archive.session();
    holder.sql("ALTER TABLE goods ADD CHECK (id <> 50 OR pg_advisory_xact_lock_shared(1)::text = '')");
    holder.rows("SELECT pg_advisory_lock(1)::text");
    act(browser, "Reload the model", Some("Reload"), &["Added", "<i>kept"]);
    visit(browser, "Tables");
    browser.sees("tr", &["goods", "<i>kept", "Copying", "of about 50"]);
    browser.click("Verify goods of <i>kept");
    browser.sees(".activity", &["Verify goods of <i>kept", "Working for"]);
    browser.click("Cancel Verify goods of <i>kept");
    ends(browser, "Verify goods of <i>kept", &["Cancelled"]);
    drop(holder);
    browser.sees("tr", &["goods", "<i>kept", "Live"]);
    browser.sees("tr", &["<script>", "<i>kept", "Live"]);

    assert_eq!([archive.count("goods"), archive.number("SELECT min(id) FROM goods")], [40, 11]);
    let columns =
        "SELECT string_agg(column_name, ', ' ORDER BY ordinal_position) FROM information_schema.columns
                   WHERE table_name = '<script>'";
    assert_eq!(archive.text(columns), "id, bold \"one\", note");
    assert_eq!(archive.count(SCRIPT), shop.count(SCRIPT));
}
