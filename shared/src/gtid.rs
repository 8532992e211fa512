//! MySQL's global transaction identifiers, with gaps and tags.

use std::{collections::BTreeMap, fmt, ops::Range, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A server and a tag, which together own one sequence of transaction numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GtidOrigin {
    pub server: Uuid,
    /// Empty when untagged.
    pub tag: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gtid {
    pub origin: GtidOrigin,
    pub number: u64,
}

/// Invariant: an origin's ranges are sorted, and neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GtidSet(BTreeMap<GtidOrigin, Vec<Range<u64>>>);

impl GtidSet {
    pub fn insert(&mut self, gtid: &Gtid) {
        self.insert_range(&gtid.origin, gtid.number..gtid.number.saturating_add(1));
    }

    fn insert_range(&mut self, origin: &GtidOrigin, mut new: Range<u64>) {
        let Some(ranges) = self.0.get_mut(origin) else {
            self.0.insert(origin.clone(), Vec::from([new]));
            return;
        };
        let first = ranges.partition_point(|range| range.end < new.start);
        let end = ranges.partition_point(|range| range.start <= new.end);
        if first < end {
            new = new.start.min(ranges[first].start)..new.end.max(ranges[end - 1].end);
        }
        ranges.splice(first..end, [new]);
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        self.covers(&gtid.origin, &(gtid.number..gtid.number.saturating_add(1)))
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|(origin, ranges)| ranges.iter().all(|range| other.covers(origin, range)))
    }

    fn covers(&self, origin: &GtidOrigin, inner: &Range<u64>) -> bool {
        let ranges = self.0.get(origin).map_or(&[][..], Vec::as_slice);
        ranges.iter().any(|range| range.start <= inner.start && inner.end <= range.end)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&GtidOrigin, &[Range<u64>])> {
        self.0.iter().map(|(origin, ranges)| (origin, ranges.as_slice()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not part of a GTID set such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-57")]
pub struct BadGtidSet(String);

impl FromStr for GtidSet {
    type Err = BadGtidSet;

    fn from_str(text: &str) -> Result<Self, BadGtidSet> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let bad = || BadGtidSet(entry.to_owned());
            let (server, parts) = entry.split_once(':').ok_or_else(bad)?;
            let server = server.trim().parse().map_err(|_| bad())?;
            let mut origin = GtidOrigin { server, tag: String::new() };
            let mut has_range = false;
            for part in parts.split(':').map(str::trim) {
                has_range = !is_tag(part);
                if has_range {
                    set.insert_range(&origin, parse_range(part).ok_or_else(bad)?);
                } else {
                    origin.tag = part.to_ascii_lowercase();
                }
            }
            if !has_range {
                return Err(bad());
            }
        }
        Ok(set)
    }
}

fn is_tag(text: &str) -> bool {
    text.len() <= 32
        && text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn parse_range(text: &str) -> Option<Range<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    (1 <= first && first <= last && last < i64::MAX as u64).then(|| first..last + 1)
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (origin, ranges)) in self.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "," } else { "" }, origin.server)?;
            if !origin.tag.is_empty() {
                write!(f, ":{}", origin.tag)?;
            }
            for range in ranges {
                write!(f, ":{}", range.start)?;
                if range.end - range.start > 1 {
                    write!(f, "-{}", range.end - 1)?;
                }
            }
        }
        Ok(())
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

impl TryFrom<String> for GtidSet {
    type Error = BadGtidSet;

    fn try_from(text: String) -> Result<Self, BadGtidSet> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(ranges: &str) -> GtidSet {
        format!("{A}:{ranges}").parse().unwrap()
    }

    #[test]
    fn ranges_merge_and_tags_stay_apart() {
        let parsed: GtidSet = format!("{A}:7-9:1-3:Batch:2,\n{A}:4:11").parse().unwrap();
        assert_eq!(parsed.to_string(), format!("{A}:1-4:7-9:11,{A}:batch:2"));
        assert_eq!(set("1-4:7-9:11:5-10"), set("1-11"));
    }

    #[test]
    fn a_gap_is_not_covered() {
        assert!(set("2-3:8").is_subset(&set("1-4:7-9")));
        assert!(!set("3-8").is_subset(&set("1-4:7-9")));
        assert!(!set("tag:1").is_subset(&set("1")));
    }

    #[test]
    fn malformed_sets_are_refused() {
        for tail in ["", ":", ":0", ":5-2", ":tag", ":1-x", ":18446744073709551615"] {
            assert!(format!("{A}{tail}").parse::<GtidSet>().is_err(), "{tail}");
        }
    }
}
