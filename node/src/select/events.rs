//! The binlog dump, as verified events.
//!
//! A compressed transaction can be a gigabyte, so it is spooled frame by frame, verified, and then
//! inflated one inner event at a time.

use std::{
    io::{self, BufRead, BufReader, Read},
    sync::Arc,
    time::Duration,
};

use lontra_codec::{
    Cursor, Malformed,
    binlog::{CHECKSUM_SIZE, Checksum, Event, HEADER_SIZE, Header, PayloadHeader, encode_gtid_set},
};
use lontra_shared::config::DataSource;
use tokio::time::{Instant, timeout_at};

use super::spool::Spool;
use crate::{
    Fault, Result,
    mysql::{
        Connection, error,
        wire::{Frame, Wire},
    },
    position::{Coordinates, Position},
};

const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE_MAX: Duration = Duration::from_secs(10);
const EVENT_MAX: usize = 1 << 31;

pub struct EventReader {
    wire: Wire,
    peer: Arc<str>,
    last_heard: Instant,
    has_checksums: bool,
    /// Just after the last event read. Its GTIDs are not kept.
    place: Position,
    /// A dump cannot start past 4 GiB, so it starts earlier and this much is passed over.
    skip_through: Coordinates,
    partial: Option<Partial>,
    inflating: Option<Box<dyn BufRead + Send + Sync>>,
    /// The last event, unless it lies whole in one frame.
    event: Vec<u8>,
}

/// An event that needs more than a look at one frame.
struct Partial {
    header: Header,
    checksum: Checksum,
    size: usize,
    compressed: Spool,
}

enum Arrived {
    InFrame(Frame),
    InBuffer,
}

/// An event's header and body.
pub struct RawEvent<'a>(pub &'a [u8]);

impl<'a> RawEvent<'a> {
    #[inline]
    pub fn parse(&self) -> Result<Event<'a>, Malformed> {
        Event::parse(&Header::parse(self.0)?, &self.0[HEADER_SIZE..])
    }
}

impl EventReader {
    pub async fn open(address: &DataSource, from: &Position) -> Result<Self> {
        let mut connection = Connection::open(address).await?;
        let nanos = HEARTBEAT.as_nanos();
        // Saying NONE admits to knowing checksums, and leaves them off the first, made-up event.
        let setup = ["master", "source"].map(|word| {
            format!("@{word}_binlog_checksum = 'NONE', @{word}_heartbeat_period = {nanos}")
        });
        connection.execute(format!("SET {}", setup.join(", "))).await?;
        let peer = connection.peer().clone();
        let mut wire = connection.into_wire();
        let (command, request) = dump_request(from);
        wire.command(command, &request).await.map_err(|error| error::from_io(&peer, &error))?;
        let is_far = from.gtids.is_none() && from.at.offset > u32::MAX.into();
        Ok(Self {
            wire,
            peer,
            last_heard: Instant::now(),
            has_checksums: false,
            place: Position {
                at: Coordinates::default(),
                file_created: 0,
                gtids: None,
                ..from.clone()
            },
            skip_through: if is_far { from.at } else { Coordinates::default() },
            partial: None,
            inflating: None,
            event: Vec::new(),
        })
    }

    pub fn place(&self) -> &Position {
        &self.place
    }

    /// Waits for more bytes. Safe to cancel.
    pub async fn fill(&mut self) -> Result<()> {
        let silence = || io::Error::other(format!("it has been silent for {SILENCE_MAX:?}"));
        let filled = timeout_at(self.last_heard + SILENCE_MAX, self.wire.fill()).await;
        filled.unwrap_or_else(|_| Err(silence())).map_err(|e| error::from_io(&self.peer, &e))?;
        self.last_heard = Instant::now();
        Ok(())
    }

    /// The next event among the bytes that have arrived.
    pub fn try_next(&mut self) -> Result<Option<RawEvent<'_>>> {
        let arrived = loop {
            let arrived = if self.inflate()? {
                Some(Arrived::InBuffer)
            } else if let Some(frame) = self.wire.take_frame() {
                self.accept(frame)?
            } else {
                return Ok(None);
            };
            if let Some(arrived) = arrived.filter(|_| self.place.at > self.skip_through) {
                break arrived;
            }
        };
        Ok(Some(RawEvent(match arrived {
            Arrived::InBuffer => &self.event,
            Arrived::InFrame(frame) => {
                without_checksum(&self.wire.payload(&frame)[1..], self.has_checksums)
            }
        })))
    }

    fn accept(&mut self, frame: Frame) -> Result<Option<Arrived>> {
        let mut bytes = self.wire.payload(&frame);
        let mut partial = match self.partial.take() {
            Some(partial) => partial,
            None => {
                bytes = match bytes {
                    [0, event @ ..] => event,
                    [0xff, ..] => return Err(error::from_packet(&self.peer, bytes)),
                    _ => {
                        return Err(error::from_io(
                            &self.peer,
                            &io::Error::other("it ended the dump"),
                        ));
                    }
                };
                let header = Header::parse(bytes)?;
                self.has_checksums = header.declares_checksums(bytes).unwrap_or(self.has_checksums);
                self.event = Vec::new();
                Partial {
                    header,
                    checksum: Checksum::default(),
                    size: 0,
                    compressed: Spool::default(),
                }
            }
        };
        let is_whole = partial.size == 0 && frame.ends_packet;
        partial.size += bytes.len();
        partial.checksum.update(bytes);
        if partial.header.is_compressed_transaction() {
            partial.compressed.append(bytes)?;
        } else if !is_whole {
            self.event.extend_from_slice(bytes);
        }
        if !frame.ends_packet && partial.size < EVENT_MAX {
            self.partial = Some(partial);
            return Ok(None);
        }

        if partial.size != partial.header.size as usize {
            return Err(Malformed::new("an event is not as long as it says").into());
        }
        if self.has_checksums {
            partial.checksum.verify()?;
        }
        let event = without_checksum(bytes, self.has_checksums);
        advance(&mut self.place, &partial.header, is_whole.then_some(RawEvent(event)))?;
        if partial.header.is_compressed_transaction() {
            self.inflating = Some(inflater(partial.compressed.into_reader()?).map_err(damaged)?);
            return Ok(None);
        }
        self.event.truncate(without_checksum(&self.event, self.has_checksums).len());
        Ok(Some(if is_whole { Arrived::InFrame(frame) } else { Arrived::InBuffer }))
    }

    /// Reads the next event of a compressed transaction, if there is one.
    fn inflate(&mut self) -> Result<bool> {
        let Some(inner) = &mut self.inflating else { return Ok(false) };
        if inner.fill_buf().map_err(damaged)?.is_empty() {
            self.inflating = None;
            return Ok(false);
        }
        self.event.resize(HEADER_SIZE, 0);
        inner.read_exact(&mut self.event).map_err(damaged)?;
        let size = Header::parse(&self.event)?.size as usize;
        inner.take((size - HEADER_SIZE) as u64).read_to_end(&mut self.event).map_err(damaged)?;
        if self.event.len() < size {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(true)
    }
}

fn without_checksum(event: &[u8], has_checksum: bool) -> &[u8] {
    &event[..event.len().saturating_sub(if has_checksum { CHECKSUM_SIZE } else { 0 })]
}

fn advance(place: &mut Position, header: &Header, event: Option<RawEvent>) -> Result<()> {
    match event.filter(|_| header.is_about_the_file()).map(|event| event.parse()).transpose()? {
        Some(Event::Rotate { file, offset }) => {
            *place = Position::in_file(&place.server, file, offset)?;
            return Ok(());
        }
        Some(Event::Heartbeat { file }) if !place.file.as_bytes().ends_with(file) => return Ok(()),
        Some(Event::FormatDescription) => place.file_created = header.timestamp,
        _ => {}
    }
    if header.end_offset != 0 {
        // Headers hold 32 bits of an offset that can have more.
        place.at.offset += u64::from(header.end_offset.wrapping_sub(place.at.offset as u32));
    }
    Ok(())
}

fn inflater(
    mut event: Box<dyn BufRead + Send + Sync>,
) -> io::Result<Box<dyn BufRead + Send + Sync>> {
    let opening = event.fill_buf()?;
    let mut cursor = Cursor(opening.get(HEADER_SIZE..).unwrap_or_default());
    let header = PayloadHeader::parse(&mut cursor).map_err(io::Error::other)?;
    let consumed = opening.len() - cursor.0.len();
    event.consume(consumed);
    let payload = event.take(header.payload_size);
    if !header.is_zstd {
        return Ok(Box::new(payload));
    }
    Ok(Box::new(BufReader::new(zstd::Decoder::with_buffer(payload)?)))
}

fn damaged(error: io::Error) -> Fault {
    Malformed::new(format!("a compressed transaction cannot be inflated: {error}")).into()
}

fn dump_request(from: &Position) -> (u8, Vec<u8>) {
    const COM_BINLOG_DUMP: u8 = 0x12;
    const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
    const THROUGH_GTID: u16 = 4;
    // The server ends an earlier dump that has the same id.
    let replica_id = fastrand::u32(1 << 24..).to_le_bytes();
    let Some(gtids) = &from.gtids else {
        let offset = u32::try_from(from.at.offset).unwrap_or(Coordinates::FIRST_OFFSET as u32);
        let request = [&offset.to_le_bytes()[..], &[0, 0], &replica_id, from.file.as_bytes()];
        return (COM_BINLOG_DUMP, request.concat());
    };
    let set = encode_gtid_set(gtids);
    let no_file = [&[0; 4][..], &Coordinates::FIRST_OFFSET.to_le_bytes()].concat();
    let set_size = (set.len() as u32).to_le_bytes();
    (
        COM_BINLOG_DUMP_GTID,
        [&THROUGH_GTID.to_le_bytes()[..], &replica_id, &no_file, &set_size, &set].concat(),
    )
}
