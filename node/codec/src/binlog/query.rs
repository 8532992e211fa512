use super::Header;
use crate::{Cursor, Result, cursor::utf8};

/// A statement, with the state of the session that ran it.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    header: Header,
    variables: &'a [u8],
    /// The session's default schema, or empty.
    pub schema: &'a str,
    /// In the session's client character set.
    pub text: &'a [u8],
}

/// The session variables that decide what a statement does. Collations are given by id.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub unix_seconds: u32,
    pub micros: u32,
    pub sql_mode: u64,
    pub client_collation: u16,
    pub connection_collation: u16,
    pub server_collation: u16,
    pub default_utf8mb4_collation: Option<u16>,
    /// Logged only if the statement used it.
    pub time_zone: Option<String>,
    /// The increment and the offset.
    pub auto_increment: Option<(u16, u16)>,
    pub explicit_timestamp_defaults: Option<bool>,
    /// Set by temporary tables among other things, and for the rest of a stored procedure.
    pub is_thread_specific: bool,
    /// Where the statement wrote, through triggers and functions too; `None` if not known.
    pub written_schemas: Option<Vec<String>>,
}

impl<'a> Query<'a> {
    /// `extra` is how many bytes this kind of event adds to a query's fixed fields.
    pub(super) fn parse(header: &Header, body: &'a [u8], extra: usize) -> Result<Self> {
        let mut cursor = Cursor(body);
        let _thread_and_duration = cursor.take(8)?;
        let (schema_length, _error) = (cursor.byte()?, cursor.take(2)?);
        let (variables_size, _extra) = (cursor.uint(2)?, cursor.take(extra)?);
        let variables = cursor.take(variables_size as usize)?;
        let schema = utf8(cursor.take(schema_length.into())?)?;
        cursor.take(1)?;
        Ok(Self { header: *header, variables, schema, text: cursor.0 })
    }

    pub fn session(&self) -> Result<Session> {
        const THREAD_SPECIFIC: u16 = 4;
        const TOO_MANY_SCHEMAS: u8 = 254;
        let mut session = Session {
            unix_seconds: self.header.timestamp,
            is_thread_specific: self.header.flags & THREAD_SPECIFIC != 0,
            ..Session::default()
        };
        let cursor = &mut Cursor(self.variables);
        let short = |cursor: &mut Cursor| cursor.uint(2).map(|number| number as u16);
        while !cursor.is_empty() {
            match cursor.byte()? {
                1 => session.sql_mode = cursor.uint(8)?,
                3 => session.auto_increment = Some((short(cursor)?, short(cursor)?)),
                4 => {
                    session.client_collation = short(cursor)?;
                    session.connection_collation = short(cursor)?;
                    session.server_collation = short(cursor)?;
                }
                5 => session.time_zone = Some(utf8(cursor.prefixed(1)?)?.to_owned()),
                12 => match cursor.byte()? {
                    0 | TOO_MANY_SCHEMAS => {}
                    count => {
                        let names = (0..count).map(|_| Ok(utf8(cursor.nul_terminated()?)?.into()));
                        session.written_schemas = Some(names.collect::<Result<_>>()?);
                    }
                },
                13 => session.micros = cursor.uint(3)? as u32,
                16 => session.explicit_timestamp_defaults = Some(cursor.byte()? != 0),
                18 => session.default_utf8mb4_collation = Some(short(cursor)?),
                // The rest are skipped by their sizes.
                19 | 20 => _ = cursor.take(1)?,
                7 | 8 => _ = cursor.take(2)?,
                0 | 10 => _ = cursor.take(4)?,
                9 | 17 => _ = cursor.take(8)?,
                6 => _ = cursor.prefixed(1)?,
                11 => _ = (cursor.prefixed(1)?, cursor.prefixed(1)?),
                // Newer variables come last, and the server's own reader stops here too.
                _ => break,
            }
        }
        Ok(session)
    }
}
