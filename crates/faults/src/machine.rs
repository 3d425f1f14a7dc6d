//! The clock and the disk as Wakeline sees them, through the preloaded `machine.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::LazyLock;

use wakeline_testkit::{Process, Wakeline};

static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("machine.c"), include_str!("machine.c")).unwrap();
    let options = ["-shared", "-fPIC", "-O1", "-o", "machine.so", "machine.c", "-ldl"];
    Process::spawn(Command::new("cc").current_dir(&folder).args(options)).finish().succeeds();
    fs::read(folder.path().join("machine.so")).unwrap()
});

pub struct Machine(File);

impl Machine {
    /// For all the commands that `wakeline` runs from now on.
    pub fn under(wakeline: &mut Wakeline) -> Self {
        let [library, settings] = ["machine.so", "machine"].map(|name| wakeline.path(name));
        fs::write(&library, &*LIBRARY).unwrap();
        wakeline.set_variable("LD_PRELOAD", library.to_str().unwrap());
        wakeline.set_variable("FAULTS_MACHINE", settings.to_str().unwrap());
        let machine = Self(File::create(settings).unwrap());
        machine.set_room(None);
        machine
    }

    pub fn set_clock(&self, seconds_ahead: i64) {
        self.0.write_all_at(&seconds_ahead.to_ne_bytes(), 0).unwrap();
    }

    /// By how many bytes files may still grow.
    pub fn set_room(&self, bytes: Option<i64>) {
        self.0.write_all_at(&bytes.unwrap_or(-1).to_ne_bytes(), 8).unwrap();
    }
}
