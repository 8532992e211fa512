//! The protocol's frames: three bytes of length, a sequence number, then the payload. A packet is
//! a run of full frames and the shorter one that ends it.

use std::{io, ops::Range};

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsConnector;

const HEADER: usize = 4;
const FRAME_MAX: usize = 0xff_ffff;
/// The server's own limit, and a little for an event's header.
const PACKET_MAX: usize = (1 << 30) + (1 << 20);
const READ_SIZE: usize = 128 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Wire {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    /// How much of `input` has been handed out.
    taken: usize,
    /// A packet of several frames, joined.
    joined: Vec<u8>,
    sequence: u8,
}

/// Valid until the next [`Wire::fill`].
pub struct Frame {
    range: Range<usize>,
    pub ends_packet: bool,
}

impl Wire {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            input: Vec::new(),
            taken: 0,
            joined: Vec::new(),
            sequence: 0,
        }
    }

    /// The next frame, if all of it has arrived.
    #[inline]
    pub fn take_frame(&mut self) -> Option<Frame> {
        let &[low, middle, high, sequence] = self.input[self.taken..].first_chunk()?;
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let range = self.taken + HEADER..self.taken + HEADER + length;
        if range.end > self.input.len() {
            return None;
        }
        (self.taken, self.sequence) = (range.end, sequence.wrapping_add(1));
        Some(Frame { range, ends_packet: length < FRAME_MAX })
    }

    #[inline]
    pub fn payload(&self, frame: &Frame) -> &[u8] {
        &self.input[frame.range.clone()]
    }

    /// Waits for more bytes. Safe to cancel.
    pub async fn fill(&mut self) -> io::Result<()> {
        if self.taken > 0 {
            self.input.drain(..self.taken);
            self.input.shrink_to(self.input.len() + 4 * READ_SIZE);
            self.taken = 0;
        }
        self.input.reserve(READ_SIZE);
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the server closed the connection",
            )),
            _ => Ok(()),
        }
    }

    pub async fn packet(&mut self) -> io::Result<&[u8]> {
        self.joined = Vec::new();
        loop {
            let Some(frame) = self.take_frame() else {
                self.fill().await?;
                continue;
            };
            if frame.ends_packet && self.joined.is_empty() {
                return Ok(self.payload(&frame));
            }
            self.joined.extend_from_slice(&self.input[frame.range]);
            if self.joined.len() > PACKET_MAX {
                return Err(io::Error::other("the server sent a packet over 1 GiB"));
            }
            if frame.ends_packet {
                return Ok(&self.joined);
            }
        }
    }

    /// Starts an exchange.
    pub async fn command(&mut self, code: u8, argument: &[u8]) -> io::Result<()> {
        self.sequence = 0;
        self.send(&[code], argument).await
    }

    /// Sends one packet, of a short head and a body.
    pub(super) async fn send(&mut self, mut head: &[u8], mut body: &[u8]) -> io::Result<()> {
        loop {
            let length = FRAME_MAX.min(head.len() + body.len());
            let (now, later) = body.split_at(length - head.len());
            let [low, middle, high, _] = (length as u32).to_le_bytes();
            // A short packet goes in one write; a long one is not copied.
            let (first, rest) = now.split_at(now.len().min(16_000));
            let opening = [&[low, middle, high, self.sequence], head, first].concat();
            self.stream.write_all(&opening).await?;
            self.stream.write_all(rest).await?;
            (head, body, self.sequence) = (&[], later, self.sequence.wrapping_add(1));
            if length < FRAME_MAX {
                return self.stream.flush().await;
            }
        }
    }

    /// The same conversation, over TLS.
    pub(super) async fn secure(
        self,
        tls: TlsConnector,
        name: ServerName<'static>,
    ) -> io::Result<Self> {
        Ok(Self { sequence: self.sequence, ..Self::new(tls.connect(name, self.stream).await?) })
    }
}
