//! What a page of the manual holds.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// A fenced block, or code within a line.
#[derive(Clone)]
pub struct Block {
    /// As `docs/page.md:12`.
    pub place: String,
    /// The heading of the second level that it stands under.
    pub section: String,
    pub language: String,
    pub text: String,
}

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub text: String,
    pub blocks: Vec<Block>,
    pub inline_code: Vec<Block>,
    /// The place and the destination of each link and picture.
    pub links: Vec<(String, String)>,
    pub anchors: Vec<String>,
}

impl Page {
    /// The README, and all under `docs`.
    pub fn all() -> Vec<Self> {
        let (mut paths, mut pages) = (vec!["docs".to_owned(), "README.md".into()], Vec::new());
        while let Some(path) = paths.pop() {
            let entries = fs::read_dir(repository().join(&path)).into_iter().flatten();
            paths.extend(entries.map(|entry| format!("{path}/{}", entry.unwrap().file_name().display())));
            pages.extend(path.ends_with(".md").then(|| Self::read(&path)));
        }
        pages
    }

    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(repository().join(path)).unwrap_or_else(|it| panic!("{path}: {it}"));
        let mut page = Self { path: path.into(), text: text.clone(), ..Self::default() };
        // `gathered` is the text since the last heading or fence began.
        let (mut section, mut language, mut gathered) = (String::new(), String::new(), String::new());
        for (event, range) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            let place = || format!("{path}:{}", text[..range.start].matches('\n').count() + 1);
            let block = |language: &str, text: &str| Block {
                place: place(),
                section: section.clone(),
                language: language.into(),
                text: text.into(),
            };
            match event {
                Event::Start(Tag::Heading { .. }) => gathered.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    language =
                        if let CodeBlockKind::Fenced(name) = kind { name.to_string() } else { "".into() };
                    gathered.clear();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((place(), dest_url.to_string()))
                }
                Event::Text(text) => gathered += &text,
                Event::Code(code) => {
                    gathered += &code;
                    page.inline_code.push(block("", &code));
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push(block(&language, &gathered)),
                Event::End(TagEnd::Heading(level)) => {
                    page.add_anchor(&gathered);
                    if level as u8 == 2 {
                        section = gathered.clone();
                    }
                }
                _ => {}
            }
        }
        page
    }

    /// Spelled as GitHub does.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut spellings =
            [plain.clone()].into_iter().chain((1..).map(|number| format!("{plain}-{number}")));
        self.anchors.push(spellings.find(|anchor| !self.anchors.contains(anchor)).unwrap());
    }
}
