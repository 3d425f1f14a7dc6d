use super::assert_none;
use crate::support::*;

/// The file from the repository's root, and the anchor.
fn resolve(page: &Page, destination: &str) -> Option<(String, String)> {
    let (file, anchor) = destination.split_once('#').unwrap_or((destination, ""));
    let (root, own) = (repository().canonicalize().unwrap(), repository().join(&page.path));
    let path = if file.is_empty() { own } else { own.with_file_name(file) }.canonicalize().ok()?;
    Some((path.strip_prefix(root).ok()?.to_str()?.into(), anchor.into()))
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (pages, mut faults, mut linked) = (Page::all(), Vec::new(), vec!["README.md".to_owned()]);
    for page in &pages {
        for (place, destination) in page.links.iter().filter(|(_, it)| !it.starts_with("https://")) {
            let found = resolve(page, destination).filter(|(path, anchor)| {
                anchor.is_empty() || pages.iter().any(|it| it.path == *path && it.anchors.contains(anchor))
            });
            match found {
                Some((path, _)) => linked.extend((path != page.path).then_some(path)),
                None => faults.push(format!("{place}: {destination} leads nowhere")),
            }
        }
    }
    let orphans = pages.iter().filter(|page| !linked.contains(&page.path));
    assert_none(faults.into_iter().chain(orphans.map(|page| format!("no link leads to {}", page.path))));
}
