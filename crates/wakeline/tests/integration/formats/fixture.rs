//! Keeping a Wakeline's folder as a fixture, and making one of a fixture again.

use std::fs;
use std::path::{Path, PathBuf};

use wakeline_log::Log;

use crate::support::*;

pub struct Scene(pub Wakeline);

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

/// All that is in a folder, each folder before its own content.
fn walk(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|path| [vec![path.clone()], walk(&path)].concat()).collect()
}

fn copy(from: &Path, to: &Path) {
    for file in walk(from).iter().filter(|path| path.is_file()) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
}

impl Scene {
    /// The scene as each release has left it.
    pub fn stored(name: &str) -> impl Iterator<Item = Self> {
        let folders = fs::read_dir(releases()).unwrap().map(|release| release.unwrap().path().join(name));
        let folders: Vec<PathBuf> = folders.filter(|folder| folder.is_dir()).collect();
        assert!(!folders.is_empty(), "{name} has no fixture: run scripts/write-fixtures");
        folders.into_iter().map(|folder| {
            eprintln!("from {}", folder.display());
            let scene = Self(Wakeline::new(PROGRAM));
            copy(&folder, &scene.0.path(""));
            scene
        })
    }

    /// Does nothing if this release has the fixture.
    pub fn write(name: &str, play: impl FnOnce(&mut Self)) {
        let fixture = releases().join(env!("CARGO_PKG_VERSION")).join(name);
        if !fixture.exists() {
            let mut scene = Self(Wakeline::new(PROGRAM));
            play(&mut scene);
            scene.tidy();
            copy(&scene.0.path(""), &fixture);
            println!("wrote {}", fixture.display());
        }
    }

    /// Takes out unused room, and the name of the folder, which only reports may hold.
    fn tidy(&self) {
        let folder = self.0.path("").components().collect::<PathBuf>().display().to_string();
        for path in self.paths() {
            match path.file_name().unwrap().to_str().unwrap() {
                "catalog.db" => sqlite_at(path).sql("PRAGMA page_size = 512;\nVACUUM;"),
                "status.json" | "tail-position.json" => {
                    fs::write(&path, fs::read_to_string(&path).unwrap().replace(&folder, ".")).unwrap()
                }
                // Opening cuts the zeros that were written ahead.
                name if name.starts_with("log-") => drop(Log::open(&path).unwrap()),
                _ => {}
            }
        }
        for file in self.paths().iter().filter(|path| path.is_file()) {
            assert!(
                !String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&folder),
                "{file:?} has a path"
            );
        }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        walk(&self.0.path(""))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path(name)).unwrap()
    }

    /// The file `NAME.db`, with small pages if it is new.
    pub fn database(&self, name: &str) -> Database {
        let path = self.0.path(&format!("{name}.db"));
        let is_new = !path.exists();
        sqlite_at(path).with(if is_new { "PRAGMA page_size = 512;\nPRAGMA user_version = 0;" } else { "" })
    }

    /// Writes a model whose first servers are the files of these names.
    pub fn model(&self, files: &[&str], rest: &str) {
        files.iter().for_each(|name| drop(self.database(name)));
        let urls: Vec<_> = files.iter().map(|name| format!("sqlite:{name}.db")).collect();
        self.0.model(&Vec::from_iter(files.iter().copied().zip(urls.iter().map(String::as_str))), rest);
    }

    #[track_caller]
    pub fn attempt(&self, command: &str) -> Outcome {
        self.0.run(&Vec::from_iter(command.split(' ')))
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> Outcome {
        self.attempt(command).succeeds()
    }

    /// Each line of JSON that a command prints, as the values at `pointers`.
    #[track_caller]
    pub fn lines(&self, command: &str, pointers: &[&str]) -> String {
        let show = |line: &str| {
            let line: Json = line.parse().unwrap();
            Vec::from_iter(pointers.iter().map(|at| line.pointer(at).unwrap_or(&Json::Null).to_string()))
                .join(" ")
        };
        Vec::from_iter(self.run(command).stdout.lines().map(show)).join(", ").replace('"', "")
    }
}
