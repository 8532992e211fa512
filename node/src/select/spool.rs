//! Bytes that wait, in memory while they are few and in an unnamed temporary file beyond that.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
};

use crate::{Fault, Result};

const MEMORY_MAX: usize = 4 << 20;

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    in_file: u64,
    /// What follows the file's bytes.
    tail: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    pub fn in_memory(&self) -> usize {
        self.tail.capacity()
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.tail.len() + bytes.len() > MEMORY_MAX {
            return self.write_out(bytes).map_err(disk_fault);
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    /// Appends the parts as one record, for [`Records`].
    pub fn append_record(&mut self, parts: &[&[u8]]) -> Result<()> {
        let length = parts.iter().map(|part| part.len()).sum::<usize>() as u32;
        self.append(&length.to_le_bytes())?;
        parts.iter().try_for_each(|part| self.append(part))
    }

    /// Frees its memory.
    pub fn spill(&mut self) -> Result<()> {
        self.write_out(&[]).map_err(disk_fault)?;
        self.tail = Vec::new();
        Ok(())
    }

    fn write_out(&mut self, more: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(io::SeekFrom::Start(self.in_file))?;
        file.write_all(&self.tail)?;
        file.write_all(more)?;
        self.in_file += (self.tail.len() + more.len()) as u64;
        self.tail.clear();
        Ok(())
    }

    pub fn truncate(&mut self, length: u64) {
        self.in_file = self.in_file.min(length);
        self.tail.truncate((length - self.in_file) as usize);
    }

    pub fn into_reader(self) -> Result<Box<dyn BufRead + Send + Sync>> {
        let tail = io::Cursor::new(self.tail);
        let Some(mut file) = self.file else { return Ok(Box::new(tail)) };
        file.rewind().map_err(disk_fault)?;
        Ok(Box::new(BufReader::with_capacity(256 << 10, file.take(self.in_file)).chain(tail)))
    }

    pub fn into_records(self) -> Result<Records> {
        Ok(Records { reader: self.into_reader()?, record: Vec::new() })
    }
}

pub struct Records {
    reader: Box<dyn BufRead + Send + Sync>,
    record: Vec<u8>,
}

impl Records {
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        self.read().map_err(disk_fault)
    }

    fn read(&mut self) -> io::Result<Option<&[u8]>> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = [0; 4];
        self.reader.read_exact(&mut length)?;
        self.record.resize(u32::from_le_bytes(length) as usize, 0);
        self.reader.read_exact(&mut self.record)?;
        Ok(Some(&self.record))
    }
}

fn disk_fault(error: io::Error) -> Fault {
    let folder = std::env::temp_dir();
    Fault::transient(
        format!("a large transaction cannot be held in {}: {error}", folder.display()),
        "free space there, or point TMPDIR at a writable disk",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_reaches_into_the_file() {
        let mut spool = Spool::default();
        spool.append_record(&[b"ke", b"pt"]).unwrap();
        let savepoint = spool.len();
        spool.append_record(&[&vec![7; MEMORY_MAX]]).unwrap();
        spool.append_record(&[b"undone"]).unwrap();
        spool.truncate(savepoint);
        spool.append_record(&[b"after"]).unwrap();
        spool.spill().unwrap();
        let mut records = spool.into_records().unwrap();
        assert_eq!(records.next().unwrap(), Some(&b"kept"[..]));
        assert_eq!(records.next().unwrap(), Some(&b"after"[..]));
        assert_eq!(records.next().unwrap(), None);
    }
}
