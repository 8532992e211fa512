//! Reads a channel file into pipelines, or into every mistake with its line.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive};

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    COPY_CONNECTIONS_MAX, CopyOptions, DataSource, ExistingRows, LANES_MAX, MysqlUrl, Pair, Pairs,
    Pipeline, PipelineName,
    env::{Environment, expand},
};
use crate::{TableName, nearest};

/// A scalar as typed, before `${NAME}` is expanded.
type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    data_sources: BTreeMap<String, DataSourceEntry>,
    channels: Spanned<BTreeMap<String, ChannelEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DataSourceEntry {
    url: Text,
    site: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChannelEntry {
    pipelines: Spanned<BTreeMap<String, PipelineEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PipelineEntry {
    source: Text,
    target: Text,
    pairs: Spanned<Vec<PairEntry>>,
    start: Option<Text>,
    #[serde(default)]
    definitions: BTreeMap<String, Text>,
    existing_rows: Option<Text>,
    #[serde(default)]
    allow_target_triggers: bool,
    lanes: Option<Text>,
    #[serde(default)]
    copy: CopyEntry,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PairEntry {
    source: Text,
    target: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CopyEntry {
    chunk_rows: Option<Text>,
    rows_per_second: Option<Text>,
    connections: Option<Text>,
    #[serde(default)]
    allow_share_locks: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileError {
    pub line: u64,
    pub message: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

pub fn parse(yaml: &str, environment: Environment) -> Result<Vec<Pipeline>, Vec<FileError>> {
    // Snippets are off because the line beside a mistake may hold a password.
    let options = serde_saphyr::options! { with_snippet: false };
    let file: File = serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|error| vec![syntax_error(&error, yaml)])?;

    let mut validator = Validator { environment, errors: Vec::new() };
    let pipelines = validator.file(&file);
    validator.errors.sort();
    if validator.errors.is_empty() { Ok(pipelines) } else { Err(validator.errors) }
}

fn syntax_error(error: &serde_saphyr::Error, yaml: &str) -> FileError {
    let mut message = match error.original_error() {
        serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
            // A stray comma or colon can make part of a password a key.
            let is_word = field.chars().all(|c| c.is_alphabetic() || "_- ".contains(c));
            let field = if is_word { field } else { "…" };
            unknown("key", field, expected.iter().copied())
        }
        other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    };
    let line = error.location().map_or(1, |location| location.line());
    // These come with text pasted from a web page, and look like what YAML wants.
    let is_lookalike = |c: &char| !c.is_ascii() && c.is_whitespace() || *c == '：';
    let text = yaml.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
    if let Some(lookalike) = text.chars().find(is_lookalike) {
        message +=
            &format!("; type a plain space or colon in place of U+{:04X}", u32::from(lookalike));
    }
    FileError { line, message }
}

fn unknown<'a>(kind: &str, typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(typed, known.clone()) {
        Some(name) => format!("unknown {kind} `{typed}`; did you mean `{name}`?"),
        None => format!("unknown {kind} `{typed}`; use {}", Vec::from_iter(known).join(", ")),
    }
}

/// `None` for a data source that has a mistake of its own.
type DataSources<'a> = BTreeMap<&'a str, Option<DataSource>>;

/// Each method returns `None` only after recording why.
struct Validator<'a> {
    environment: Environment<'a>,
    errors: Vec<FileError>,
}

impl Validator<'_> {
    fn file(&mut self, file: &File) -> Vec<Pipeline> {
        let sources: DataSources = file
            .data_sources
            .iter()
            .map(|(name, entry)| (name.as_str(), self.data_source(name, entry)))
            .collect();
        self.require(&file.channels, !file.channels.value.is_empty(), "add a channel");
        let mut pipelines = Vec::new();
        for (channel, ChannelEntry { pipelines: entries }) in &file.channels.value {
            self.require(entries, !entries.value.is_empty(), "add a pipeline to this channel");
            for (pipeline, entry) in &entries.value {
                let is_name = |name: &str| (1..=120).contains(&name.len()) && !name.contains('/');
                let rule = "give channels and pipelines names of 1 to 120 bytes, without `/`";
                self.require(&entry.source, is_name(channel) && is_name(pipeline), rule);
                let name = PipelineName { channel: channel.clone(), pipeline: pipeline.clone() };
                pipelines.extend(self.pipeline(name, entry, &sources));
            }
        }
        pipelines
    }

    fn data_source(&mut self, name: &str, entry: &DataSourceEntry) -> Option<DataSource> {
        let site = self.optional(&entry.site, |site| Ok(site.to_owned()));
        let url = MysqlUrl::from_template(&entry.url.value, self.environment);
        Some(DataSource { name: name.to_owned(), url: self.record(&entry.url, url)?, site })
    }

    fn pipeline(
        &mut self,
        name: PipelineName,
        entry: &PipelineEntry,
        sources: &DataSources,
    ) -> Option<Pipeline> {
        let [source, target] = [&entry.source, &entry.target].map(|text| {
            self.value(text, |name| match sources.get(name) {
                Some(source) => Ok(source.clone()),
                None => Err(unknown("data source", name, sources.keys().copied())),
            })
            .flatten()
        });
        self.require(&entry.pairs, !entry.pairs.value.is_empty(), "add a pair to this pipeline");
        let pairs = Pairs(entry.pairs.value.iter().filter_map(|pair| self.pair(pair)).collect());
        let copy = &entry.copy;
        Some(Pipeline {
            name,
            pairs,
            start: self.optional(&entry.start, str::parse),
            definitions: self.definitions(&entry.definitions),
            existing_rows: self.optional(&entry.existing_rows, existing_rows).unwrap_or_default(),
            allow_target_triggers: entry.allow_target_triggers,
            lanes: self.number(&entry.lanes, 1..=LANES_MAX).unwrap_or(1),
            copy: CopyOptions {
                chunk_rows: self.number(&copy.chunk_rows, 1..=1_000_000).unwrap_or(20_000),
                rows_per_second: self.number(&copy.rows_per_second, 1..=1_000_000_000),
                connections: self.number(&copy.connections, 1..=COPY_CONNECTIONS_MAX).unwrap_or(2),
                allow_share_locks: copy.allow_share_locks,
            },
            source: source?,
            target: target?,
        })
    }

    fn pair(&mut self, entry: &PairEntry) -> Option<Pair> {
        let pair = self.value(&entry.source, |source| Pair::new(source, None))?;
        match &entry.target {
            Some(target) => self.value(target, |target| Pair::new(&pair.source, Some(target))),
            None => Some(pair),
        }
    }

    fn definitions(&mut self, entries: &BTreeMap<String, Text>) -> BTreeMap<TableName, String> {
        let definition = |(name, sql): (&String, &Text)| {
            self.value(sql, |sql| {
                let table = Pair::new(name, None)?.exact_source();
                Ok((table.ok_or("a definition is for one table; remove the `*`")?, sql.to_owned()))
            })
        };
        entries.iter().filter_map(definition).collect()
    }

    fn number(&mut self, text: &Option<Text>, range: RangeInclusive<usize>) -> Option<usize> {
        self.optional(text, |text| {
            let number = text.trim().replace('_', "").parse().ok();
            number.filter(|number| range.contains(number)).ok_or_else(|| {
                format!("`{text}` is not a whole number from {} to {}", range.start(), range.end())
            })
        })
    }

    fn optional<T>(
        &mut self,
        text: &Option<Text>,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.value(text.as_ref()?, convert)
    }

    fn value<T>(
        &mut self,
        text: &Text,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let result = expand(&text.value, self.environment).and_then(|text| {
            // A message may repeat the value, and a URL holds a password.
            let misplaced = "a URL belongs under `data_sources`, and nowhere else";
            convert(&text)
                .map_err(|message| if text.contains("://") { misplaced.into() } else { message })
        });
        self.record(text, result)
    }

    fn require<S>(&mut self, at: &Spanned<S>, holds: bool, remedy: &str) {
        self.record(at, holds.then_some(()).ok_or_else(|| remedy.to_owned()));
    }

    fn record<S, T>(&mut self, at: &Spanned<S>, result: Result<T, String>) -> Option<T> {
        let line = at.referenced.line();
        result.map_err(|message| self.errors.push(FileError { line, message })).ok()
    }
}

fn existing_rows(text: &str) -> Result<ExistingRows, String> {
    match text {
        "refuse" => Ok(ExistingRows::Refuse),
        "replace" => Ok(ExistingRows::Replace),
        "merge" => Ok(ExistingRows::Merge),
        _ => Err(unknown("value", text, ["refuse", "replace", "merge"].into_iter())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
data_sources:
  east: { url: 'mysql://sync:hunter2@east' }
  west: { url: 'mysql://sync:${PASSWORD}@west', site: us }
channels:
  shop:
    pipelines:
      out:
        source: east
        target: west
        pairs: [{ source: shop.* }]
        lanes: 4
";

    fn parse_file(yaml: &str) -> Result<Vec<Pipeline>, Vec<FileError>> {
        parse(yaml, &|name| (name == "PASSWORD").then(|| "a: #b".into()))
    }

    fn errors(from: &str, to: &str) -> Vec<String> {
        parse_file(&FILE.replace(from, to)).unwrap_err().iter().map(FileError::to_string).collect()
    }

    #[test]
    fn a_file_from_windows_reads_like_any_other() {
        for yaml in [FILE.to_owned(), format!("\u{feff}{}", FILE.replace('\n', "\r\n"))] {
            let [pipeline] = &parse_file(&yaml).unwrap()[..] else { panic!("one pipeline") };
            assert_eq!(pipeline.name.to_string(), "shop/out");
            assert_eq!((pipeline.lanes, pipeline.target.url.password.reveal()), (4, "a: #b"));
        }
    }

    #[test]
    fn an_unknown_key_gives_its_line_and_the_nearest_name() {
        assert_eq!(errors("lanes", "lane"), ["line 11: unknown key `lane`; did you mean `lanes`?"]);
    }

    #[test]
    fn a_pasted_no_break_space_is_named() {
        assert!(errors("source: east", "source:\u{a0}east")[0].contains("U+00A0"));
    }

    #[test]
    fn every_mistake_is_listed() {
        let errors = errors("east\n        target: west", "eats\n        target: ${WHERE}");
        assert_eq!(errors[0], "line 8: unknown data source `eats`; did you mean `east`?");
        assert!(errors[1].starts_with("line 9: the environment variable WHERE is not set"));
    }

    #[test]
    fn no_mistake_prints_a_password() {
        let entry = "{ url: 'mysql://sync:hunter2@east' }";
        let url = "mysql://sync:hunter2@east";
        for broken in [url.to_owned(), format!("{{ {url} }}"), format!("{{ url: '{url} }}")] {
            let errors = errors(entry, &broken);
            assert!(!errors.concat().contains("hunter2"), "{errors:?}");
        }
        let slips = [
            (entry, "{ url: mysql://sync:a,hunter2@east }"),
            ("shop.*", url),
            ("target: west", &format!("target: {url}")),
        ];
        for (from, to) in slips {
            assert!(!errors(from, to).concat().contains("hunter2"), "{to}");
        }
    }
}
