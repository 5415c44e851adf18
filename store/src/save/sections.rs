//! What the frames carry: for each section a line with its heading, then a line of JSON for each row.

use std::fmt;
use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{SaveErrorKind, reason_of};
use super::frames::{FrameReader, FrameWriter, Magic};

/// Starts a heading. No JSON value starts so.
const HEADING: &str = "#";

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
        let Some(line) = self.line.as_ref().filter(|it| !it.starts_with(HEADING.as_bytes())) else {
            return Ok(None);
        };
        self.rows += 1;
        let row = self.rows;
        let unreadable = |reason| SaveErrorKind::UnreadableRow { table, row, reason };
        // Checked whole, which is quicker than one string at a time.
        let line = str::from_utf8(line).map_err(|_| unreadable("it is not UTF-8".into()))?;
        let parsed = serde_json::from_str(line).map_err(|error| unreadable(reason_of(&error)))?;
        self.advance()?;
        Ok(Some((row, parsed)))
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
