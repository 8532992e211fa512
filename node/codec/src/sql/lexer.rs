//! Splits SQL into tokens, in the bytes of whichever character set the client used.

use std::{borrow::Cow, ops::Range};

use encoding_rs::Encoding;

use crate::{Malformed, Result};

/// The settings under which a statement was read.
#[derive(Clone, Copy, Debug)]
pub struct Dialect<'a> {
    pub charset: &'a str,
    pub sql_mode: u64,
    /// As in `/*!80402 … */`.
    pub server_version: u32,
    /// Whether the server stores the names of schemas and tables in lower case.
    pub lowercase_names: bool,
}

impl Dialect<'_> {
    /// For what a server prints in a session with default settings.
    pub const PLAIN: Dialect<'static> = Dialect {
        charset: "utf8mb4",
        sql_mode: 0,
        server_version: 999_999,
        lowercase_names: false,
    };

    pub(super) fn real_is_float(&self) -> bool {
        self.sql_mode & 1 != 0
    }

    fn has_ansi_quotes(&self) -> bool {
        self.sql_mode & 4 != 0
    }

    fn has_backslash_escapes(&self) -> bool {
        self.sql_mode & 1 << 20 == 0
    }

    fn encoding(&self) -> Result<&'static Encoding> {
        let label = match self.charset {
            "utf8mb3" | "utf8mb4" | "binary" | "ascii" => "utf-8",
            "cp932" => "sjis",
            "ujis" | "eucjpms" => "euc-jp",
            "euckr" => "euc-kr",
            "koi8r" => "koi8-r",
            "koi8u" => "koi8-u",
            "latin7" => "iso-8859-13",
            "tis620" => "tis-620",
            other => other,
        };
        let unknown = || Malformed::new(format!("non-ASCII names in {label} are not supported"));
        Encoding::for_label(label.as_bytes()).ok_or_else(unknown)
    }

    pub fn decode<'t>(&self, text: &'t [u8]) -> Result<Cow<'t, str>> {
        let encoding = if text.is_ascii() { encoding_rs::UTF_8 } else { self.encoding()? };
        let decoded = encoding.decode_without_bom_handling_and_without_replacement(text);
        decoded.ok_or_else(|| Malformed::new(format!("a name is not valid {}", self.charset)))
    }

    pub fn encode<'t>(&self, text: &'t str) -> Result<Cow<'t, [u8]>> {
        let encoding = if text.is_ascii() { encoding_rs::UTF_8 } else { self.encoding()? };
        match encoding.encode(text) {
            (encoded, _, false) => Ok(encoded),
            _ => Err(Malformed::new(format!("{text} cannot be written in {}", self.charset))),
        }
    }

    /// Whether a character starts here whose second byte may look like `\` or a backtick.
    fn starts_pair(&self, byte: u8) -> bool {
        byte >= 0x81
            && match self.charset {
                "gbk" | "gb18030" => byte <= 0xfe,
                "big5" => (0xa1..=0xf9).contains(&byte),
                "sjis" | "cp932" => byte <= 0x9f || (0xe0..=0xfc).contains(&byte),
                _ => false,
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword, a bare name or a number.
    Word,
    QuotedName,
    String,
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    /// Without quotes, and with escapes resolved.
    pub text: Cow<'a, [u8]>,
    pub span: Range<usize>,
}

impl Token<'_> {
    /// Whether this is the keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Symbol)
            && self.text.eq_ignore_ascii_case(word.as_bytes())
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    pub(super) dialect: Dialect<'a>,
    in_executed_comment: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect<'a>) -> Self {
        Self { text, at: 0, dialect, in_executed_comment: false }
    }

    /// Ends with [`TokenKind::End`], for ever.
    pub fn next_token(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.at;
        let (kind, text) = match self.rest().first() {
            None => (TokenKind::End, Cow::default()),
            Some(b'`') => (TokenKind::QuotedName, self.quoted(b'`', false)),
            Some(b'"') if self.dialect.has_ansi_quotes() => {
                (TokenKind::QuotedName, self.quoted(b'"', false))
            }
            Some(&quote @ (b'"' | b'\'')) => {
                (TokenKind::String, self.quoted(quote, self.dialect.has_backslash_escapes()))
            }
            Some(&byte) if is_word_byte(byte) => (TokenKind::Word, self.word().into()),
            Some(_) => (TokenKind::Symbol, self.take(1).into()),
        };
        Token { kind, text, span: start..self.at }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken = &self.rest()[..length.min(self.rest().len())];
        self.at += taken.len();
        taken
    }

    fn take_character(&mut self) -> &'a [u8] {
        let is_pair =
            matches!(self.rest(), [lead, 0x30..=0xff, ..] if self.dialect.starts_pair(*lead));
        self.take(1 + usize::from(is_pair))
    }

    fn skip_past(&mut self, end: &[u8]) {
        let found = self.rest().windows(end.len()).position(|window| window == end);
        self.take(found.map_or(usize::MAX, |found| found + end.len()));
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.rest() {
                [b'#', ..] | [b'-', b'-', ..=b' ', ..] | [b'-', b'-'] => self.skip_past(b"\n"),
                [b'/', b'*', b'!', version @ ..] => self.enter_executed_comment(version),
                [b'/', b'*', ..] => {
                    self.take(2);
                    self.skip_past(b"*/");
                }
                [b'*', b'/', ..] if self.in_executed_comment => {
                    self.take(2);
                    self.in_executed_comment = false;
                }
                [..=b' ', ..] => self.at += 1,
                _ => return,
            }
        }
    }

    fn enter_executed_comment(&mut self, version: &[u8]) {
        let digits = match version.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            ..=4 => 0,
            6 if version.get(6).is_some_and(u8::is_ascii_whitespace) => 6,
            _ => 5,
        };
        let version = version[..digits].iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'));
        self.take(3 + digits);
        if version <= self.dialect.server_version {
            self.in_executed_comment = true;
        } else {
            self.skip_past(b"*/");
        }
    }

    fn word(&mut self) -> &'a [u8] {
        let start = self.at;
        let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
        while let Some(&byte) = self.rest().first()
            && (is_word_byte(byte) || byte == b'.' && is_number(&self.text[start..self.at]))
        {
            self.take_character();
        }
        &self.text[start..self.at]
    }

    fn quoted(&mut self, quote: u8, has_escapes: bool) -> Cow<'a, [u8]> {
        let mut text = Vec::new();
        self.take(1);
        loop {
            match self.take_character() {
                [] => break,
                [byte] if *byte == quote => match self.rest() {
                    [next, ..] if *next == quote => text.extend(self.take(1)),
                    _ => break,
                },
                b"\\" if has_escapes => match self.take(1) {
                    b"0" => text.push(0),
                    b"b" => text.push(8),
                    b"n" => text.push(b'\n'),
                    b"r" => text.push(b'\r'),
                    b"t" => text.push(b'\t'),
                    b"Z" => text.push(26),
                    wildcard @ (b"%" | b"_") => text.extend([b'\\', wildcard[0]]),
                    other => text.extend(other),
                },
                character => text.extend(character),
            }
        }
        text.into()
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
