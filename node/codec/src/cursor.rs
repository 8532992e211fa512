use crate::{Malformed, Result};

/// Reads MySQL's primitive encodings off the front of a slice, checking every bound.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| Malformed::new("the data ends too early"))
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A little-endian integer of up to eight bytes.
    #[inline]
    pub fn uint(&mut self, width: usize) -> Result<u64> {
        self.take(width).map(little_endian)
    }

    /// Bytes that follow their length, which is `width` bytes wide.
    #[inline]
    pub fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.uint(width)?;
        self.take(length as usize)
    }

    /// The protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Result<u64> {
        match self.byte()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.uint(2),
            253 => self.uint(3),
            254 => self.uint(8),
            _ => Err(Malformed::new("a length is invalid")),
        }
    }

    #[inline]
    pub fn packed_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.packed()?;
        self.take(length as usize)
    }

    pub fn nul_terminated(&mut self) -> Result<&'a [u8]> {
        let bytes = self.take(self.0.iter().position(|&byte| byte == 0).unwrap_or(usize::MAX))?;
        self.take(1)?;
        Ok(bytes)
    }
}

pub fn put_packed(out: &mut Vec<u8>, number: usize) {
    let (marker, width) = match number {
        ..=250 => (None, 1),
        251..=0xffff => (Some(252), 2),
        _ => (Some(254), 8),
    };
    out.extend(marker);
    put_little_endian(out, number as u64, width);
}

#[inline]
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Reads the low `width` bytes of a number as two's complement.
#[inline]
pub(crate) fn sign_extend(number: u64, width: usize) -> i64 {
    let unused = 64 - 8 * width as u32;
    (number << unused) as i64 >> unused
}

pub(crate) fn put_little_endian(out: &mut Vec<u8>, number: u64, width: usize) {
    out.extend_from_slice(&number.to_le_bytes()[..width]);
}

pub(crate) fn put_big_endian(out: &mut Vec<u8>, number: u64, width: usize) {
    out.extend_from_slice(&number.to_be_bytes()[8 - width..]);
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Malformed::new("text is not UTF-8"))
}

pub(crate) fn parse<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Malformed::new("a number is invalid"))
}
