//! Large models.

use super::*;

const TABLES: usize = 1000;

pub fn a_thousand_tables_come_a_page_at_a_time(browser: &Browser) {
    let tables: String =
        (0..TABLES).map(|at| format!("CREATE TABLE t{at:03} (id int PRIMARY KEY);")).collect();
    let (source, target) = (sqlite().with(&format!("BEGIN; {tables} COMMIT")), sqlite());
    let wakeline = Wakeline::new(PROGRAM);
    wakeline.model(&[("shop", &source.url), ("reports", &target.url)], &REPORTING.replace("items", "*"));
    let run = Run::start(wakeline);
    browser.open(&run.link());
    browser.sees(".stat", &["Tables live", "of 1,000"]);
    for (page, noun, rows) in [
        ("Tables", "tables", 50),
        ("Registrations", "registrations", 50),
        ("Mapping", "available tables", 12),
    ] {
        visit(browser, page);
        browser.click(&format!("Next {noun}"));
        browser.sees(".pager", &[&format!("{}–{} of 1,000 {noun}", rows + 1, 2 * rows)]);
        let lines = format!("table[aria-label='{noun}'] tbody tr");
        assert_eq!(browser.texts(&lines).len(), rows);
        browser.fill(&format!("Search {noun}"), "t987");
        wait_until("one row", || matches!(&browser.texts(&lines)[..], [line] if line.contains("t987")));
        assert_eq!(browser.focus(), format!("Search {noun}"));
    }
    browser.fill("Search available tables", "");
    browser.click("Pick all");
    browser.sees("[aria-label=Model]", &["1,000 tables picked"]);
    no_two_parts_of_a_topology_meet(browser);
    run.assert_clean(browser);
}

/// Fifty sources into one target, and seeded tangles with meshes and cycles.
fn no_two_parts_of_a_topology_meet(browser: &Browser) {
    let mut random = Rng::with_seed(1);
    let fan = (1..=50).map(|source| (source, 0)).collect();
    let tangles = (1..30).map(|size| {
        (0..size).map(|_| (random.u8(0..10), random.u8(1..10))).map(|(a, b)| (a, (a + b) % 10)).collect()
    });
    let models: Vec<Vec<(u8, u8)>> = std::iter::once(fan).chain(tangles).collect();
    let faults = browser.evaluate(&format!(
        "import('/console/topology/layout.js').then(({{ layOut }}) => {}.filter((model) => {{
            const {{ boxes }} = layOut(model.map(([from, to]) => ({{ from: `s${{from}}`, to: `s${{to}}` }})));
            const cells = boxes.flatMap((it) => Array.from({{ length: it.height }}, (_, at) => `${{it.column}} ${{it.row + at}}`));
            return new Set(cells).size < cells.length || boxes.filter((it) => it.link).length !== model.length;
        }}))",
        json!(models)
    ));
    assert_eq!(faults, json!([]));
}
