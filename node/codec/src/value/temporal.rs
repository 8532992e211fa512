//! Dates and times as their fields, so that `2021-02-31` and `0000-00-00` are values like others.
//!
//! Rows and JSON share a "packed" form: the fields in the high bits, above 24 bits of microseconds.

use std::fmt;

use crate::{
    Malformed, Result,
    cursor::{big_endian, little_endian, parse, put_big_endian, put_little_endian, sign_extend},
};

pub(super) fn fraction_width(digits: u8) -> usize {
    digits.div_ceil(2).into()
}

/// Microseconds in one unit of a stored fraction of this width.
fn fraction_unit(width: usize) -> u64 {
    [1_000_000, 10_000, 100, 1][width]
}

/// A row stores whole seconds and their fraction as one big-endian number, its top bit flipped.
fn unpack(bytes: &[u8], whole_width: usize) -> i64 {
    let fraction_width = bytes.len() - whole_width;
    let stored = sign_extend(big_endian(bytes) ^ (1 << (8 * bytes.len() - 1)), bytes.len());
    let (size, bits) = (stored.unsigned_abs(), 8 * fraction_width);
    let micros = (size & ((1 << bits) - 1)) * fraction_unit(fraction_width);
    (((size >> bits << 24) + micros) as i64).wrapping_mul(stored.signum())
}

fn pack(out: &mut Vec<u8>, packed: i64, whole_width: usize, digits: u8) {
    let fraction_width = fraction_width(digits);
    let (size, width) = (packed.unsigned_abs(), whole_width + fraction_width);
    let fraction = (size & 0xff_ffff) / fraction_unit(fraction_width);
    let stored = ((size >> 24 << (8 * fraction_width)) | fraction) as i64 * packed.signum();
    put_big_endian(out, stored as u64 ^ (1 << (8 * width - 1)), width);
}

/// Splits `1-2-3 4:5:6.7` into its whole fields and its microseconds.
fn fields<const N: usize>(text: &str) -> Result<([u32; N], u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut fields = [0; N];
    for (field, digits) in fields.iter_mut().zip(whole.split(['-', ' ', ':'])) {
        *field = parse(digits)?;
    }
    let missing = 6_usize.checked_sub(fraction.len());
    let missing = missing.ok_or_else(|| Malformed::new("a time has too many digits"))?;
    Ok((fields, parse::<u32>(fraction)? * 10_u32.pow(missing as u32)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    pub negative: bool,
    pub hours: u16,
    pub minutes: u8,
    pub seconds: u8,
    pub micros: u32,
}

impl Time {
    pub(super) fn decode(bytes: &[u8]) -> Self {
        Self::from_packed(unpack(bytes, 3))
    }

    pub(super) fn encode(self, out: &mut Vec<u8>, digits: u8) {
        pack(out, self.packed(), 3, digits);
    }

    pub(super) fn from_packed(packed: i64) -> Self {
        let size = packed.unsigned_abs();
        Self {
            negative: packed < 0,
            hours: (size >> 36 & 0x3ff) as u16,
            minutes: (size >> 30 & 0x3f) as u8,
            seconds: (size >> 24 & 0x3f) as u8,
            micros: (size & 0xff_ffff) as u32,
        }
    }

    pub(super) fn packed(self) -> i64 {
        let minutes = i64::from(self.hours) << 6 | i64::from(self.minutes);
        let size = (minutes << 6 | i64::from(self.seconds)) << 24 | i64::from(self.micros);
        if self.negative { -size } else { size }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let (clock, micros) = fields(text.trim_start_matches('-'))?;
        Ok(Self { negative: text.starts_with('-'), ..Self::from_fields(clock, micros) })
    }

    fn from_fields([hours, minutes, seconds]: [u32; 3], micros: u32) -> Self {
        let (hours, minutes, seconds) = (hours as u16, minutes as u8, seconds as u8);
        Self { negative: false, hours, minutes, seconds, micros }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        write!(f, "{sign}{:02}:{:02}:{:02}", self.hours, self.minutes, self.seconds)?;
        if self.micros > 0 { write!(f, ".{:06}", self.micros) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub time: Time,
}

impl DateTime {
    pub(super) fn decode(bytes: &[u8]) -> Self {
        Self::from_packed(unpack(bytes, 5))
    }

    pub(super) fn encode(self, out: &mut Vec<u8>, digits: u8) {
        pack(out, self.packed(), 5, digits);
    }

    pub(super) fn decode_date(bytes: &[u8]) -> Self {
        let date = little_endian(bytes);
        let (year, month, day) = ((date >> 9) as u16, (date >> 5 & 15) as u8, (date & 31) as u8);
        Self { year, month, day, time: Time::default() }
    }

    pub(super) fn encode_date(self, out: &mut Vec<u8>) {
        let date = u64::from(self.year) << 9 | u64::from(self.month) << 5 | u64::from(self.day);
        put_little_endian(out, date, 3);
    }

    /// A TIMESTAMP counts from 1970 in UTC, except that zero stands for `0000-00-00`.
    pub(super) fn decode_timestamp(bytes: &[u8]) -> Self {
        let (seconds, fraction) = bytes.split_at(4);
        let seconds = big_endian(seconds) as u32;
        let micros = (big_endian(fraction) * fraction_unit(fraction.len())) as u32;
        if (seconds, micros) == (0, 0) {
            return Self::default();
        }
        // Counting from 1968-03-01 puts each leap day last in its four years; 2100 is out of range.
        let quarter_days = 4 * (seconds / 86_400 + 671) + 3;
        let (years, day_of_year) = (quarter_days / 1461, quarter_days % 1461 / 4);
        let months_after_march = (5 * day_of_year + 2) / 153;
        Self {
            year: (1968 + years + months_after_march / 10) as u16,
            month: ((months_after_march + 2) % 12 + 1) as u8,
            day: (day_of_year - (153 * months_after_march + 2) / 5 + 1) as u8,
            time: Time::from_fields([seconds / 3600 % 24, seconds / 60 % 60, seconds % 60], micros),
        }
    }

    /// Encodes a TIMESTAMP from the text of its `UNIX_TIMESTAMP()`.
    pub(super) fn encode_timestamp(out: &mut Vec<u8>, unix_time: &str, digits: u8) -> Result<()> {
        let ([seconds], micros) = fields(unix_time)?;
        let width = fraction_width(digits);
        put_big_endian(out, seconds.into(), 4);
        put_big_endian(out, u64::from(micros) / fraction_unit(width), width);
        Ok(())
    }

    pub(super) fn from_packed(packed: i64) -> Self {
        let (date, time) = (packed.unsigned_abs() >> 41, packed & ((1 << 41) - 1));
        let (months, day) = (date >> 5, (date & 31) as u8);
        let (year, month) = ((months / 13) as u16, (months % 13) as u8);
        Self { year, month, day, time: Time::from_packed(time) }
    }

    pub(super) fn packed(self) -> i64 {
        let months = i64::from(self.year) * 13 + i64::from(self.month);
        ((months << 5 | i64::from(self.day)) << 41 | self.time.packed()) & i64::MAX
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let ([year, month, day, clock @ ..], micros) = fields::<6>(text)?;
        let time = Time::from_fields(clock, micros);
        Ok(Self { year: year as u16, month: month as u8, day: day as u8, time })
    }

    pub fn date(self) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "{:04}-{:02}-{:02}", self.year, self.month, self.day))
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.date(), self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_fraction_borrows_from_the_seconds() {
        assert_eq!(Time::decode(&[0x7f, 0xff, 0xfe, 0xce]).to_string(), "-00:00:01.500000");
    }

    #[test]
    fn every_day_of_the_timestamp_range_follows_the_one_before() {
        let day = |days: u32| DateTime::decode_timestamp(&(days * 86_400 + 1).to_be_bytes());
        let (mut year, mut month, mut day_of_month) = (1970, 1, 1);
        for days in 0..=24_855 {
            let date = day(days);
            assert_eq!((date.year, date.month, date.day), (year, month, day_of_month));
            let february = if year % 4 == 0 { 29 } else { 28 };
            let lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
            day_of_month = day_of_month % lengths[usize::from(month) - 1] + 1;
            month = if day_of_month == 1 { month % 12 + 1 } else { month };
            year += u16::from((month, day_of_month) == (1, 1));
        }
        assert_eq!(day(24_855).to_string(), "2038-01-19 00:00:01");
    }
}
