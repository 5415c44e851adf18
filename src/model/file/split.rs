//! Cuts a stream of JSON into records, without holding more than one.

use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::{FileError, FileErrorKind, MAX_RECORD_MIB, describe};

const BYTE_ORDER_MARK: [u8; 3] = [0xEF, 0xBB, 0xBF];

#[derive(Debug)]
pub(super) struct Splitter<R> {
    input: BufReader<R>,
    line: u64,
    place: Place,
    has_met_array: bool,
    record: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    TopLevel,
    ArrayStart,
    AfterElement,
    AfterComma,
}

impl<R: Read> Splitter<R> {
    pub(super) fn new(input: R) -> Self {
        let input = BufReader::new(input);
        Self { input, line: 1, place: Place::TopLevel, has_met_array: false, record: Vec::new() }
    }

    /// Whether an array has been opened so far, even one with no records.
    pub(super) fn has_met_array(&self) -> bool {
        self.has_met_array
    }

    /// The next well-formed value outside an array or directly in one, and its first line.
    pub(super) fn next_record(&mut self) -> Result<Option<(u64, &[u8])>, FileError> {
        let found = self.find_record().map_err(|kind| kind.at(self.line))?;
        if !found {
            return Ok(None);
        }
        let start = self.line;
        self.take_record().map_err(|kind| kind.at(start))?;
        Ok(Some((start, &self.record)))
    }

    /// Moves to the first byte of a record, if there is another.
    fn find_record(&mut self) -> Result<bool, FileErrorKind> {
        use Place::{AfterComma, AfterElement, ArrayStart, TopLevel};

        let syntax = |reason: &str| Err(FileErrorKind::Syntax(reason.to_owned()));
        loop {
            match (self.place, self.peek().map_err(FileErrorKind::Io)?) {
                (TopLevel, None) => return Ok(false),
                (_, None) => return syntax("the file ends before the array's closing `]`"),
                // JSON has no NUL outside strings, and UTF-16 has one in every ASCII character.
                (_, Some(0 | 0xFE | 0xFF)) if self.line == 1 => return Err(FileErrorKind::Utf16),
                (_, Some(b' ' | b'\t' | b'\r')) => {}
                (_, Some(b'\n')) => self.line += 1,
                (_, Some(b'#' | b'/' | b'`')) => return syntax("remove the comment or code fence"),
                // Not only at the start: files that were concatenated have one each.
                (TopLevel, Some(0xEF)) => {
                    let mut mark = [0; 3];
                    match self.input.read_exact(&mut mark) {
                        Ok(()) if mark == BYTE_ORDER_MARK => continue,
                        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                            return Err(FileErrorKind::Io(error));
                        }
                        _ => return syntax("expected a record"),
                    }
                }
                (TopLevel, Some(b',')) => return syntax("a comma between records, but no array"),
                (TopLevel, Some(b'[')) => (self.place, self.has_met_array) = (ArrayStart, true),
                (TopLevel, Some(_)) => return Ok(true),
                (ArrayStart | AfterElement, Some(b']')) => self.place = TopLevel,
                (AfterElement, Some(b',')) => self.place = AfterComma,
                (AfterElement, Some(_)) => return syntax("expected `,` or `]` after a record"),
                (AfterComma, Some(b']')) => return syntax("trailing comma"),
                (ArrayStart | AfterComma, Some(_)) => {
                    self.place = AfterElement;
                    return Ok(true);
                }
            }
            self.input.consume(1);
        }
    }

    /// Lets the JSON parser find the record's end, and keeps the bytes that it took.
    fn take_record(&mut self) -> Result<(), FileErrorKind> {
        let start = self.line;
        self.record.clear();
        let mut parser = serde_json::Deserializer::from_reader(Recorder(self));
        match IgnoredAny::deserialize(&mut parser) {
            Ok(_) => Ok(()),
            Err(_) if self.record.len() > MAX_RECORD_MIB << 20 => Err(FileErrorKind::TooLarge),
            Err(_) if self.record == b"{\0" => Err(FileErrorKind::Utf16),
            Err(error) if error.is_io() => Err(FileErrorKind::Io(error.into())),
            Err(error) => Err(FileErrorKind::Syntax(describe(&error, start))),
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                bytes => return Ok(bytes?.first().copied()),
            }
        }
    }
}

/// Feeds the parser a byte at a time, so that it takes nothing of the next record.
struct Recorder<'a, R>(&'a mut Splitter<R>);

impl<R: Read> Read for Recorder<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let splitter = &mut *self.0;
        let (Some(slot), Some(byte)) = (out.first_mut(), splitter.peek()?) else {
            return Ok(0);
        };
        // A bare number ends only at the byte after it, which the parser would swallow.
        let number = matches!(splitter.record.first(), Some(b'-' | b'0'..=b'9'));
        if number && !b"0123456789+-.eE".contains(&byte) {
            return Ok(0);
        }
        splitter.input.consume(1);
        splitter.line += u64::from(byte == b'\n');
        splitter.record.push(byte);
        if splitter.record.len() > MAX_RECORD_MIB << 20 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        *slot = byte;
        Ok(1)
    }
}
