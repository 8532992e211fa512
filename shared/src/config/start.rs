use std::str::FromStr;

use jiff::{Timestamp, Zoned, civil};

use crate::GtidSet;

/// Where in the source's binlog a new pipeline begins.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    Now,
    /// With the first transaction committed at or after this instant.
    Time {
        unix_micros: i64,
    },
    /// With every transaction that is not in the set.
    After(GtidSet),
    Offset {
        file: String,
        offset: u64,
    },
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("now") {
            return Ok(Self::Now);
        }
        if let Ok(time) = text.parse::<Timestamp>().or(text.parse().map(|z: Zoned| z.timestamp())) {
            return Ok(Self::Time { unix_micros: time.as_microsecond() });
        }
        if let Ok(time) = text.parse::<civil::DateTime>() {
            return Err(format!("`{text}` has no time zone; write {time}Z, or {time}+08:00"));
        }
        if let (false, Ok(gtids)) = (text.is_empty(), text.parse()) {
            return Ok(Self::After(gtids));
        }
        if let Some((file, offset)) = text.rsplit_once(':')
            && let Ok(offset) = offset.trim().parse()
            && file.rsplit_once('.').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
        {
            return Ok(Self::Offset { file: file.to_owned(), offset });
        }
        Err(format!(
            "`{text}` is no starting point; write now, a time (2027-01-31T08:00:00Z), a GTID set \
             (3e11fa47-71ca-11e1-9e33-c80aa9429562:1-57) or a file and offset (binlog.000042:157)"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_apart() {
        assert_eq!("NOW".parse(), Ok(Start::Now));
        let time = Start::Time { unix_micros: 1_500_000 };
        assert_eq!("1970-01-01 08:00:01.5+08:00".parse(), Ok(time));
        let offset = Start::Offset { file: "my.bin.000042".into(), offset: 157 };
        assert_eq!("my.bin.000042:157".parse(), Ok(offset));
        let gtids = "3e11fa47-71ca-11e1-9e33-c80aa9429562:57";
        assert_eq!(gtids.parse(), Ok(Start::After(gtids.parse().unwrap())));
    }

    #[test]
    fn a_time_needs_its_zone() {
        let error = "2027-01-31 08:00".parse::<Start>().unwrap_err();
        assert!(error.contains("2027-01-31T08:00:00Z"), "{error}");
    }
}
