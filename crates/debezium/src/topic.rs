//! What topics are called, and which partition a key belongs to.

/// Where Debezium's PostgreSQL connector finds tables that users name without a schema.
pub const USUAL_SCHEMA: &str = "public";
const LONGEST_NAME: usize = 249;

/// Whether Kafka allows it in a topic's name.
pub fn is_legal(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '.' | '_' | '-')
}

/// The parts that are not empty, joined by dots. As in Debezium, what Kafka does not allow becomes `_`.
/// A name that would be too long ends in a hash instead.
pub fn name(parts: &[&str]) -> String {
    let whole = Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(".");
    let legal = |unit: u16| char::from_u32(unit.into()).filter(|&letter| is_legal(letter)).unwrap_or('_');
    let name: String = whole.encode_utf16().map(legal).collect();
    if name.len() <= LONGEST_NAME {
        return name;
    }
    format!("{}-{:016x}", &name[..LONGEST_NAME - 17], xxhash_rust::xxh3::xxh3_64(whole.as_bytes()))
}

/// Equal for two names that Kafka does not let exist side by side.
pub fn likeness(name: &str) -> String {
    name.replace('.', "_")
}

/// As Kafka's Java producer chooses it, by MurmurHash2.
#[inline]
pub fn partition(key: &[u8], partitions: u32) -> u32 {
    const M: u32 = 0x5bd1_e995;
    if partitions == 1 {
        return 0;
    }
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, &word| {
        let word = u32::from_le_bytes(word).wrapping_mul(M);
        hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    ((hash ^ hash >> 15) & 0x7fff_ffff) % partitions
}

#[test]
fn any_table_gets_a_legal_name() {
    assert_eq!(name(&["shop", "", "größe €/x"]), "shop.gr__e___x");
    let [one, other] = ["a", "b"].map(|end| name(&["shop", &"x".repeat(300), end]));
    assert!(one != other && one.len() == LONGEST_NAME);
}
