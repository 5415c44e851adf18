//! What the frames carry: for each section a line with its heading, then a line of JSON for each row.

use std::fmt;
use std::io::{self, BufRead, Read, Write};
use std::panic::resume_unwind;
use std::thread;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{SaveErrorKind, reason_of};
use super::frames::{FrameReader, FrameWriter, Magic};

/// Starts a heading. No JSON value starts so.
const HEADING: &str = "#";
/// Enough that starting a thread is a small part of parsing it.
const BATCH_BYTES: usize = 1 << 20;

/// Writes a file, a section at a time.
pub struct SectionWriter<'a>(FrameWriter<'a>);

impl<'a> SectionWriter<'a> {
    /// Writes the header.
    pub fn start(output: &'a mut dyn Write, magic: Magic) -> io::Result<Self> {
        FrameWriter::start(output, magic).map(Self)
    }

    /// Writes nothing if there are no rows, so that programs that lack the table can read the file.
    pub fn section(
        &mut self,
        heading: &str,
        rows: impl Iterator<Item: Serialize>,
    ) -> io::Result<()> {
        rows.enumerate().try_for_each(|(position, row)| {
            if position == 0 {
                self.heading(heading)?;
            }
            serde_json::to_writer(&mut self.0, &row)?;
            self.0.write_all(b"\n")
        })
    }

    /// Writes the end mark, and flushes.
    pub fn finish(self) -> io::Result<()> {
        self.0.finish()
    }

    pub(super) fn heading(&mut self, heading: &str) -> io::Result<()> {
        writeln!(self.0, "{HEADING}{heading}")
    }

    pub(super) fn line(&mut self, json: &[u8]) -> io::Result<()> {
        self.0.write_all(json)?;
        self.0.write_all(b"\n")
    }
}

/// Reads a file, a row at a time.
pub struct SectionReader<'a> {
    frames: FrameReader<'a>,
    /// The next line, unless the file has ended.
    line: Option<Vec<u8>>,
    /// How many of the section's rows have been read.
    rows: u64,
}

impl<'a> SectionReader<'a> {
    /// Reads the header.
    pub fn start(input: &'a mut dyn Read, magic: Magic) -> Result<Self, SaveErrorKind> {
        let frames = FrameReader::start(input, magic)?;
        let mut reader = Self { frames, line: Some(Vec::new()), rows: 0 };
        reader.advance()?;
        Ok(reader)
    }

    /// The next heading, once all the rows before it have been read, or `None` at the file's end.
    pub fn next_section(&mut self) -> Result<Option<String>, SaveErrorKind> {
        let Some(line) = &self.line else { return Ok(None) };
        let Some(heading) = line.strip_prefix(HEADING.as_bytes()) else {
            return Err(SaveErrorKind::Malformed("a row comes before any table's name".into()));
        };
        let heading = String::from_utf8_lossy(heading).into_owned();
        self.rows = 0;
        self.advance()?;
        Ok(Some(heading))
    }

    /// The section's next row and its position, from 1. `table` is for errors.
    pub fn next_row<L: DeserializeOwned>(
        &mut self,
        table: &'static str,
    ) -> Result<Option<(u64, L)>, SaveErrorKind> {
        let Some(line) = self.row_line() else { return Ok(None) };
        let parsed = parse(table, self.rows + 1, line)?;
        self.rows += 1;
        self.advance()?;
        Ok(Some(parsed))
    }

    /// Gives `take` each of the section's rows, as `next_row` would. In a long section, another
    /// thread parses and `refine`s the next ones meanwhile.
    pub fn each_row<L: DeserializeOwned + Send, E>(
        &mut self,
        table: &'static str,
        refine: &mut (dyn FnMut(&mut L) + Send),
        take: &mut dyn FnMut(u64, L) -> Result<(), E>,
    ) -> Result<Result<(), E>, SaveErrorKind> {
        let (mut lines, mut parsed) = (Vec::new(), Vec::new());
        loop {
            let first = self.rows + 1;
            lines.clear();
            while let Some(line) = self.row_line().filter(|_| lines.len() < BATCH_BYTES) {
                lines.extend_from_slice(line);
                lines.push(b'\n');
                self.rows += 1;
                self.advance()?;
            }
            let last = self.rows;
            let mut parse_all = || -> Result<Vec<(u64, L)>, SaveErrorKind> {
                let mut rest = &lines[..];
                let rows = (first..=last).map(|row| {
                    let from = rest;
                    let length = rest.skip_until(b'\n').map_err(SaveErrorKind::Io)?;
                    let mut parsed = parse(table, row, &from[..length - 1])?;
                    refine(&mut parsed.1);
                    Ok(parsed)
                });
                rows.collect()
            };
            let (taken, next) = thread::scope(|scope| {
                let is_long = first > 1 && !lines.is_empty();
                let helper = is_long
                    .then(|| thread::Builder::new().spawn_scoped(scope, &mut parse_all).ok());
                let taken = parsed.drain(..).try_for_each(|(row, line)| take(row, line));
                (
                    taken,
                    helper
                        .flatten()
                        .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))),
                )
            });
            if taken.is_err() || lines.is_empty() {
                return Ok(taken);
            }
            parsed = next.unwrap_or_else(parse_all)?;
        }
    }

    fn row_line(&self) -> Option<&[u8]> {
        self.line.as_deref().filter(|it| !it.starts_with(HEADING.as_bytes()))
    }

    fn advance(&mut self) -> Result<(), SaveErrorKind> {
        if let Some(line) = &mut self.line
            && !self.frames.read_line(line)?
        {
            self.line = None;
        }
        Ok(())
    }
}

fn parse<L: DeserializeOwned>(
    table: &'static str,
    row: u64,
    line: &[u8],
) -> Result<(u64, L), SaveErrorKind> {
    match serde_json::from_slice(line) {
        Ok(parsed) => Ok((row, parsed)),
        Err(error) => Err(SaveErrorKind::UnreadableRow { table, row, reason: reason_of(&error) }),
    }
}

impl fmt::Debug for SectionWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SectionWriter").finish_non_exhaustive()
    }
}

impl fmt::Debug for SectionReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SectionReader").finish_non_exhaustive()
    }
}
