//! MySQL's packed DECIMAL: groups of nine digits in four big-endian bytes, counted outward from
//! the point. The first bit is flipped, and a negative number has every bit flipped as well.

use std::{fmt, iter};

use crate::{
    Cursor, Malformed, Result,
    cursor::{big_endian, put_big_endian},
};

/// Bytes taken by a group of so many digits.
const GROUP_WIDTH: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub(super) fn width(precision: u8, scale: u8) -> usize {
    let side = |digits: u8| usize::from(digits / 9) * 4 + GROUP_WIDTH[usize::from(digits % 9)];
    side(precision.saturating_sub(scale)) + side(scale)
}

/// The digits in each group, from the left.
fn groups(precision: u8, scale: u8) -> impl Iterator<Item = usize> {
    let (whole, scale) = (usize::from(precision - scale), usize::from(scale));
    let full = iter::repeat_n(9, whole / 9 + scale / 9);
    iter::once(whole % 9).chain(full).chain([scale % 9]).filter(|&digits| digits > 0)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    /// ASCII, with leading zeros up to the precision.
    digits: String,
    scale: u8,
}

impl Decimal {
    pub fn precision(&self) -> u8 {
        self.digits.len() as u8
    }

    pub fn scale(&self) -> u8 {
        self.scale
    }

    pub(super) fn decode(bytes: &[u8], precision: u8, scale: u8) -> Result<Self> {
        let invalid = || Malformed::new("a DECIMAL is invalid");
        if scale > precision || precision == 0 || bytes.len() != width(precision, scale) {
            return Err(invalid());
        }
        let negative = bytes[0] & 0x80 == 0;
        let mut cursor = Cursor(bytes);
        let mut digits = String::with_capacity(precision.into());
        for length in groups(precision, scale) {
            let bits = 8 * GROUP_WIDTH[length];
            let mut group = big_endian(cursor.take(bits / 8)?);
            group ^= if digits.is_empty() { 1 << (bits - 1) } else { 0 };
            group ^= if negative { (1 << bits) - 1 } else { 0 };
            let mut buffer = itoa::Buffer::new();
            let group = buffer.format(group);
            digits
                .extend(iter::repeat_n('0', length.checked_sub(group.len()).ok_or_else(invalid)?));
            digits += group;
        }
        Ok(Self { negative, digits, scale })
    }

    /// Reads `-12.30` with the precision and scale that it shows.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let unsigned = text.strip_prefix('-');
        let number = unsigned.unwrap_or(text);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = match [whole.trim_start_matches('0'), fraction].concat() {
            zero if zero.is_empty() => "0".to_owned(),
            digits => digits,
        };
        if digits.len() > 81 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Malformed::new("a DECIMAL is invalid"));
        }
        Ok(Self { negative: unsigned.is_some(), digits, scale: fraction.len() as u8 })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>, precision: u8) -> Result<()> {
        let padding = precision.checked_sub(self.precision());
        let padding = padding.ok_or_else(|| Malformed::new("a DECIMAL has too many digits"))?;
        let mut digits = iter::repeat_n(b'0', padding.into()).chain(self.digits.bytes());
        let first = out.len();
        for length in groups(precision, self.scale) {
            let group = digits.by_ref().take(length).fold(0, |n, d| n * 10 + u64::from(d - b'0'));
            put_big_endian(out, if self.negative { !group } else { group }, GROUP_WIDTH[length]);
        }
        out[first] ^= 0x80;
        Ok(())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (whole, fraction) = self.digits.split_at(self.digits.len() - usize::from(self.scale));
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty());
        let sign = if self.negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        write!(f, "{sign}{}{point}{fraction}", whole.unwrap_or("0"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_number_packs_as_the_server_packs_it() {
        let packed = [0x7e, 0xf2, 0x04, 0xc7, 0x2d, 0xfb, 0x2d];
        assert_eq!(Decimal::decode(&packed, 14, 4).unwrap().to_string(), "-1234567890.1234");
        let mut encoded = Vec::new();
        Decimal::parse("-1234567890.1234").unwrap().encode(&mut encoded, 14).unwrap();
        assert_eq!(encoded, packed);
    }
}
