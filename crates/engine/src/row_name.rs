//! A row's key as text that no other row shares, since people choose rows by it.

use wakeline_core::contract::{Codec, show_key};
use wakeline_core::{Layout, Row};
use xxhash_rust::xxh3::xxh3_64;

/// As `id=7`. Where that leaves something out, a digest of the `telling` columns follows.
pub fn row_name(codec: &dyn Codec, layout: &Layout, telling: &[usize], row: Row<'_>) -> String {
    let shown = show_key(codec, layout, row);
    let (is_cut, is_unreadable) = (shown.contains("..."), shown.contains("=?"));
    if !is_cut && !is_unreadable && telling == layout.key {
        return shown;
    }
    let mut cells = Vec::new();
    telling.iter().for_each(|&at| row.cell(at).append_to(&mut cells));
    format!("{shown} #{:016x}", xxh3_64(&cells))
}
