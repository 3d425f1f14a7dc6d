//! What a bad disk or a careless person does to a file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use wakeline_testkit::Rng;

const SECTOR: usize = 512;

/// Says what it has done. Aims at bytes that are not zero, since most others are free space.
pub fn damage(path: &Path, random: &mut Rng) -> io::Result<String> {
    let (bytes, file) = (fs::read(path)?, File::options().write(true).open(path)?);
    let used: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let at = used.get((random.f64() * used.len() as f64) as usize).copied();
    Ok(match (at, random.u8(..8)) {
        (None, _) | (_, 0) => fs::remove_file(path).map(|()| "deleted".into())?,
        (Some(at), 1) => file.set_len(at as u64).map(|()| format!("cut at byte {at}"))?,
        (Some(at), 2 | 3) => {
            let start = at / SECTOR * SECTOR;
            file.write_all_at(&vec![0; SECTOR.min(bytes.len() - start)], start as u64)?;
            format!("zeroed from byte {start}")
        }
        (Some(at), _) => {
            file.write_all_at(&[bytes[at] ^ (1 << random.u8(..8))], at as u64)?;
            let around = &bytes[at.saturating_sub(20)..bytes.len().min(at + 20)];
            format!("a bit flipped in byte {at}, amid {}", around.escape_ascii())
        }
    })
}
