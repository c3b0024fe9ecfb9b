//! Cuts a page's bytes into parts that each fit into a Secret, and joins them again. One part at a time is in memory.

use std::io::{self, Cursor, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::object::{Json, Packed};

/// A Secret holds 1 MiB.
const PART_BYTES: usize = 900 << 10;

#[derive(Default)]
pub struct PartWriter {
    full: Vec<Packed>,
    current: Vec<u8>,
}

impl PartWriter {
    pub fn into_parts(mut self) -> Vec<Packed> {
        self.end_the_part();
        self.full
    }

    fn end_the_part(&mut self) {
        self.full.push(Packed::new(BASE64_STANDARD.encode(&self.current).into()));
        self.current.clear();
    }
}

impl Write for PartWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.current.len() == PART_BYTES {
            self.end_the_part();
        }
        let fits = bytes.len().min(PART_BYTES - self.current.len());
        self.current.write(&bytes[..fits])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct PartReader<'a> {
    current: Cursor<Vec<u8>>,
    rest: std::slice::Iter<'a, Packed>,
}

impl<'a> PartReader<'a> {
    pub fn new(parts: &'a [Packed]) -> Self {
        Self { current: Cursor::default(), rest: parts.iter() }
    }
}

impl Read for PartReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64
            && let Some(part) = self.rest.next()
        {
            self.current = Cursor::new(BASE64_STANDARD.decode(part.unpack().text("")).map_err(io::Error::other)?);
        }
        self.current.read(buffer)
    }
}
