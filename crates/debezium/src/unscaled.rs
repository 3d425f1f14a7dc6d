//! Kafka Connect's decimals: the digits without their point, as a big-endian two's complement number.

use bigdecimal::num_bigint::BigInt;

use crate::json::Json;

/// With a `scale`, Connect's `Decimal`; without, Debezium's `VariableScaleDecimal`. Fails for NaN, the
/// infinities, and digits beyond the scale.
pub fn write(number: &str, scale: Option<i16>, out: &mut Vec<u8>) -> Option<()> {
    let unsigned = number.strip_prefix('-').unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let given = whole.bytes().chain(fraction.bytes());
    let places = scale.map_or(fraction.len() as isize, isize::from);
    let count = whole.len().saturating_add_signed(places);
    if !given.clone().all(|it| it.is_ascii_digit()) || given.clone().skip(count).any(|it| it != b'0') {
        return None;
    }
    if scale.is_none() {
        out.raw(r#"{"scale":"#).integer(places).raw(r#","value":"#);
    }
    let digits = given.chain(std::iter::repeat(b'0')).take(count).map(|digit| digit - b'0');
    let sign: i128 = if unsigned.len() < number.len() { -1 } else { 1 };
    if count <= 38 {
        let value = sign * digits.fold(0, |sum, digit| sum * 10 + i128::from(digit));
        let spare_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() } - 1;
        out.base64(&value.to_be_bytes()[spare_bits as usize / 8..]);
    } else {
        let magnitude =
            BigInt::from_radix_be(bigdecimal::num_bigint::Sign::Plus, &Vec::from_iter(digits), 10)?;
        out.base64(&(magnitude * sign).to_signed_bytes_be());
    }
    out.raw(if scale.is_none() { "}" } else { "" });
    Some(())
}

#[test]
fn every_size_and_scale_agrees_with_a_big_integer() {
    let written = |number: &str, scale| {
        let mut out = Vec::new();
        write(number, scale, &mut out).map(|()| out)
    };
    let mut random = fastrand::Rng::with_seed(1);
    let edges = ["0", "127", "128", "-128", "-129", "-1"].map(String::from);
    let drawn = (0..500).map(|_| {
        let digits: String = (0..random.usize(1..60)).map(|_| random.digit(10)).collect();
        if random.bool() { format!("-{digits}") } else { digits }
    });
    for whole in edges.into_iter().chain(drawn) {
        let bytes =
            |text: &str| Vec::new().base64(&text.parse::<BigInt>().unwrap().to_signed_bytes_be()).clone();
        assert_eq!(written(&whole, Some(0)), Some(bytes(&whole)));
        assert_eq!(written(&format!("{whole}.5"), Some(3)), Some(bytes(&format!("{whole}500"))));
        assert_eq!(written(&format!("{whole}00"), Some(-2)), Some(bytes(&whole)));
    }
    assert_eq!(written("3.14159", None).unwrap(), br#"{"scale":5,"value":"BMsv"}"#);
    assert_eq!([written("NaN", None), written("1.25", Some(1))], [None, None]);
}
