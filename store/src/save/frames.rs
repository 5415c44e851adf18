//! The container: a header, then a stream of bytes cut into bounded frames.
//!
//! Each checksum covers everything before it, so frames cannot be lost or reordered and the last
//! one vouches for the whole. Earlier checksums are left out: feeding a CRC its own value would
//! reset it to a constant.

use std::io::{self, Read, Write};

use crc32fast::Hasher;

use super::SaveErrorKind;

/// A file's first bytes, which say what it holds. A line ending in them shows up a transfer that
/// rewrote text.
pub type Magic = [u8; 8];

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const VERSION: u32 = 1;
const FRAME_BYTES: usize = 64 * 1024;

pub(super) struct FrameWriter<'a> {
    output: io::BufWriter<&'a mut dyn Write>,
    sum: Hasher,
    payload: Vec<u8>,
}

impl<'a> FrameWriter<'a> {
    pub(super) fn start(output: &'a mut dyn Write, magic: Magic) -> io::Result<Self> {
        let output = io::BufWriter::new(output);
        let mut writer = Self { output, sum: Hasher::new(), payload: Vec::new() };
        writer.put_checked(&[&magic[..], &VERSION.to_le_bytes()].concat())?;
        Ok(writer)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.put_frame()?;
        self.put_checked(&0_u32.to_le_bytes())?;
        self.output.flush()
    }

    fn put_frame(&mut self) -> io::Result<()> {
        // A length of zero would end the file.
        if !self.payload.is_empty() {
            let mut payload = std::mem::take(&mut self.payload);
            self.put_checked(&(payload.len() as u32).to_le_bytes())?;
            self.put_checked(&payload)?;
            payload.clear();
            self.payload = payload;
        }
        Ok(())
    }

    fn put_checked(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        self.output.write_all(bytes)?;
        self.output.write_all(&self.sum.clone().finalize().to_le_bytes())
    }
}

impl Write for FrameWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.payload.len() == FRAME_BYTES {
            self.put_frame()?;
        }
        let taken = bytes.len().min(FRAME_BYTES - self.payload.len());
        self.payload.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.put_frame()?;
        self.output.flush()
    }
}

/// Hands out only bytes whose checksum has matched, so damage is never taken for bad JSON.
pub(super) struct FrameReader<'a> {
    input: &'a mut dyn Read,
    offset: u64,
    sum: Hasher,
    /// What was last read from the input.
    piece: Vec<u8>,
    /// How much of it has been handed out.
    used: usize,
}

impl<'a> FrameReader<'a> {
    pub(super) fn start(input: &'a mut dyn Read, magic: Magic) -> Result<Self, SaveErrorKind> {
        let mut reader = Self { input, offset: 0, sum: Hasher::new(), piece: Vec::new(), used: 0 };
        match reader.read_header(magic)? {
            VERSION => Ok(reader),
            0 => Err(SaveErrorKind::Malformed("there is no format version 0".into())),
            found => Err(SaveErrorKind::NewerVersion { found, supported: VERSION }),
        }
    }

    /// Reads the next line, however many frames it spans. Returns false at the file's end.
    pub(super) fn read_line(&mut self, line: &mut Vec<u8>) -> Result<bool, SaveErrorKind> {
        line.clear();
        loop {
            let rest = &self.piece[self.used..];
            if let Some(end) = memchr::memchr(b'\n', rest) {
                line.extend_from_slice(&rest[..end]);
                self.used += end + 1;
                return Ok(true);
            }
            line.extend_from_slice(rest);
            if !self.read_frame()? {
                return match line.is_empty() {
                    true => Ok(false),
                    false => Err(SaveErrorKind::Malformed("its last line is unfinished".into())),
                };
            }
        }
    }

    /// Returns the version.
    fn read_header(&mut self, magic: Magic) -> Result<u32, SaveErrorKind> {
        self.read_up_to(magic.len())?;
        if self.piece.is_empty() {
            return Err(SaveErrorKind::Empty);
        }
        if self.piece.starts_with(&GZIP_MAGIC) {
            return Err(SaveErrorKind::Gzip);
        }
        let is_ours = magic.starts_with(&self.piece);
        // If the checksum fits the true magic, a wrong one is damage and not another format.
        self.sum.update(&magic);
        let offset = self.offset + size_of::<u32>() as u64;
        match self.read_checked_number() {
            Ok(_) if !is_ours => Err(SaveErrorKind::Damaged { offset }),
            Err(SaveErrorKind::Damaged { .. } | SaveErrorKind::Truncated { .. }) if !is_ours => {
                Err(SaveErrorKind::OtherFormat)
            }
            version => version,
        }
    }

    /// Returns false at the end mark.
    fn read_frame(&mut self) -> Result<bool, SaveErrorKind> {
        // The length has its own checksum, or a damaged one could pass for a truncated file.
        match self.read_checked_number()? as usize {
            0 => {
                let offset = self.offset;
                self.read_up_to(1)?;
                match self.piece.is_empty() {
                    true => Ok(false),
                    false => Err(SaveErrorKind::TrailingData { offset }),
                }
            }
            length @ 1..=FRAME_BYTES => self.read_checked(length).map(|()| true),
            length => Err(SaveErrorKind::Malformed(format!(
                "a frame has {length} bytes, and the limit is {FRAME_BYTES}"
            ))),
        }
    }

    fn read_checked_number(&mut self) -> Result<u32, SaveErrorKind> {
        let mut number = [0; size_of::<u32>()];
        self.read_checked(number.len())?;
        number.copy_from_slice(&self.piece);
        self.piece.clear();
        Ok(u32::from_le_bytes(number))
    }

    /// Leaves `length` bytes in `piece`, having checked the sum that follows them.
    fn read_checked(&mut self, length: usize) -> Result<(), SaveErrorKind> {
        let (offset, with_sum) = (self.offset + length as u64, length + size_of::<u32>());
        self.read_up_to(with_sum)?;
        if self.piece.len() < with_sum {
            return Err(SaveErrorKind::Truncated { length: self.offset });
        }
        let (bytes, saved) = self.piece.split_at(length);
        self.sum.update(bytes);
        if saved != self.sum.clone().finalize().to_le_bytes() {
            return Err(SaveErrorKind::Damaged { offset });
        }
        self.piece.truncate(length);
        Ok(())
    }

    fn read_up_to(&mut self, length: usize) -> Result<(), SaveErrorKind> {
        self.piece.clear();
        self.used = 0;
        let read = Read::take(&mut *self.input, length as u64).read_to_end(&mut self.piece);
        self.offset += read.map_err(SaveErrorKind::Io)? as u64;
        Ok(())
    }
}
