//! The web console, in one browser, against live replications. The databases say what each action did.

mod access;
mod actions;
mod mapping;
mod pictures;
mod reading;
mod size;

use crate::support::*;

/// A table, as SQL names it.
const SCRIPT: &str = r#""<script>""#;
const MARKUP: &str = "<img src=http://127.0.0.1:9/x onerror=alert(1)>";

const MODEL: &str = "
    [subscription.reporting]
    source = 'shop'
    target = 'reports'
    tables = ['<script>', 'items', 'item*']
    on_error = 'quarantine'
    [subscription.onward]
    source = 'reports'
    target = 'east'
    map = [{ from = 'items' }, { from = 'items', to = 'twin' }]
    [subscription.sites]
    source = 'east'
    target = 'west'
    tables = ['<script>']
    two_way = true
    keys = 'supplied'
    [subscription.feed]
    source = 'shop'
    target = 'events'
    tables = ['<script>']
    [condense.lake]
    source = 'shop'
    to = 'lake'
    initial = false";

/// A `wakeline run --listen`.
struct Run {
    process: Process,
    api: Api,
    wakeline: Wakeline,
}

impl Run {
    fn start(wakeline: Wakeline) -> Self {
        let mut process = wakeline.spawn(&["run", "--listen", "0"]);
        Self { api: Api::of(&mut process), process, wakeline }
    }

    fn link(&self) -> String {
        format!("{}/#token={}", self.api.address, self.api.token)
    }

    /// Since the last call, the page has had no error, and has asked nobody else for anything.
    #[track_caller]
    fn assert_clean(&self, browser: &Browser) {
        assert_eq!(browser.complaints(), [""; 0]);
        let requests = browser.requests();
        let is_own = |url: &String| url.starts_with(&self.api.address) || url.starts_with("data:");
        assert!(!requests.is_empty() && requests.iter().all(is_own), "{requests:?}");
    }
}

struct Scene<'a> {
    browser: &'a Browser,
    run: Run,
    shop: Database,
    reports: Database,
    east: Database,
    west: Database,
    archive: Database,
    events: Kafka,
}

impl<'a> Scene<'a> {
    /// A chain from `shop` over `reports` to `east`, which is two-way with `west`. Nothing uses `archive` yet.
    fn new(browser: &'a Browser) -> Self {
        let script = format!(
            "CREATE TABLE {SCRIPT} (id text PRIMARY KEY, \"<b>\" text, note text, same text);
             INSERT INTO {SCRIPT} VALUES ('{MARKUP}', 'first', 'first', 'alike'), ('plain', 'first', 'first', 'alike');"
        );
        let shop = stocked(Engine::POSTGRES.database())
            .with(&script)
            .with("CREATE TABLE \"item*\" (id int PRIMARY KEY)");
        let (reports, archive) = (sqlite().with(ITEMS), Engine::POSTGRES.database());
        let (east, west) = (sqlite().with(&script), sqlite());
        let (events, wakeline) = (Kafka::mock(), Wakeline::new(PROGRAM));
        let servers =
            [("shop", &shop), ("reports", &reports), ("east", &east), ("west", &west), ("archive", &archive)];
        let rest = format!("[server.events]\nurl = '{}'{MODEL}", events.url());
        wakeline.model(&servers.map(|(name, database)| (name, database.url.as_str())), &rest);
        Self { browser, run: Run::start(wakeline), shop, reports, east, west, archive, events }
    }
}

/// Goes to a page by the menu, whose entries may carry a count.
#[track_caller]
fn visit(browser: &Browser, page: &str) {
    let entry = browser.texts("nav a").iter().position(|text| text.starts_with(page)).unwrap();
    browser.evaluate(&format!("document.querySelectorAll('nav a')[{entry}].focus()"));
    browser.press(Browser::ENTER);
    browser.sees("h1", &[page]);
}

/// Waits for the outcome of the action with that title, and puts it away.
#[track_caller]
fn ends(browser: &Browser, title: &str, words: &[&str]) {
    browser.sees(".activity .notice:not(.busy)", &[&[title], words].concat());
    browser.click(&format!("Dismiss {title}"));
}

/// Carries out an action. One that rewrites data asks first, and `verb` agrees.
#[track_caller]
fn act(browser: &Browser, title: &str, verb: Option<&str>, outcome: &[&str]) {
    browser.click(title);
    if let Some(verb) = verb {
        browser.sees("dialog[open]", &[title]);
        browser.click(verb);
    }
    ends(browser, title, outcome);
}

#[test]
fn every_page_and_action_works_in_a_browser() {
    let browser = Browser::start();
    let mut scene = Scene::new(&browser);
    access::a_token_opens_it(&scene);
    reading::the_overview_and_charts_follow_the_flows(&scene);
    actions::the_keyboard_alone_pauses_and_resumes(&mut scene);
    actions::a_file_switch_closes_files(&scene);
    actions::verify_finds_what_repair_and_resync_mend(&mut scene);
    actions::a_resync_publishes_a_table_anew(&scene);
    actions::quarantined_changes_are_retried_or_dropped(&mut scene);
    actions::collisions_show_both_rows_and_can_be_restored(&mut scene);
    mapping::its_text_runs(&mut scene);
    reading::an_error_shows_its_fix(&mut scene);
    reading::every_page_is_labelled_and_fits_a_narrow_window(&scene);
    access::it_rests_while_hidden(&scene);
    scene.run.assert_clean(&browser);
    access::old_figures_never_look_live(scene);
    access::a_standby_says_so(&browser);
    access::off_loopback_it_signs_in_over_tls(&browser);
    size::a_thousand_tables_come_a_page_at_a_time(&browser);
}
