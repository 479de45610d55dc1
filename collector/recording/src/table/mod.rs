//! One reader for CSV as people and spreadsheets save it.
//!
//! It takes gzip, any encoding and any line ends; commas, semicolons, tabs or bars; columns in any
//! order and letter case; and passes over title rows, blank rows, `#` comments and repeated headers.

mod number;
mod text;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use fabricscope_model::composed;
pub(crate) use number::{Numbers, shift};
use text::Text;
pub(crate) use text::read_whole;

use crate::error::InFile;
use crate::{Error, Result};

const SEPARATORS: [u8; 4] = *b"|\t;,";
const MAX_TITLE_LINES: u64 = 200;
const MAX_HEADER_BYTES: u64 = 64 * 1024;

/// An open CSV file whose header has been found.
pub struct Table<'a> {
    path: PathBuf,
    columns: Vec<String>,
    separator: u8,
    header_line: u64,
    reader: csv::Reader<Text<'a>>,
    record: csv::StringRecord,
}

/// One row with data in it.
pub struct Row<'a> {
    path: &'a Path,
    line: u64,
    record: &'a csv::StringRecord,
}

impl<'a> Table<'a> {
    /// Opens a file. Its header is the first line that has all the `required` columns.
    pub fn open(path: &Path, required: &[&str]) -> Result<Self> {
        Self::from_reader(path, File::open(path).in_file(path)?, required)
    }

    /// As [`Table::open`], from any stream; `path` names it in messages.
    pub fn from_reader(path: &Path, source: impl Read + 'a, required: &[&str]) -> Result<Self> {
        let table = Self::with_repeated_columns(path, source, required)?;
        let columns = &table.columns;
        let repeated =
            (1..columns.len()).find(|&n| !columns[n].is_empty() && columns[..n].contains(&columns[n]));
        if let Some(n) = repeated {
            let cause = format!("two columns are named {:?}; remove or rename one", columns[n]);
            return Err(Error::on_line(path, table.header_line, cause));
        }
        Ok(table)
    }

    /// The same for a format in which two columns may share a name. The first of them is the one found.
    pub(crate) fn with_repeated_columns(
        path: &Path,
        source: impl Read + 'a,
        required: &[&str],
    ) -> Result<Self> {
        let mut text = Text::new(source).in_file(path)?;
        let (header_line, separator, columns) = find_header(path, &mut text, required)?;
        let reader = csv_reader(separator, text);
        Ok(Self {
            path: path.to_owned(),
            columns,
            separator,
            header_line,
            reader,
            record: Default::default(),
        })
    }

    /// The columns' names, in lower case with `_` for spaces and hyphens. An unnamed column's is empty.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The position of a column, for [`Row::get`].
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    /// A reader for the numbers of one column.
    pub(crate) fn numbers(&self) -> Numbers {
        Numbers::new(self.separator)
    }

    /// The next row with data in it.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            let first_line = self.header_line + self.reader.position().line();
            self.reader.get_mut().row_bytes = 0;
            let read = self.reader.read_record(&mut self.record);
            let next_line = self.header_line + self.reader.position().line();
            match read {
                Ok(true) => compose(&mut self.record),
                Ok(false) => return Ok(None),
                Err(error) => {
                    let cause = format!("the file is cut short or damaged here or soon after: {error}");
                    return Err(Error::on_line(&self.path, first_line, cause));
                }
            }
            if self.holds_no_data() {
                continue;
            }
            let breaks = self.record.as_slice().bytes().filter(|&byte| byte == b'\n').count() as u64;
            let unclosed = breaks > 0 && self.reader.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty);
            let unclosed = unclosed && self.record.as_slice().ends_with('\n');
            let row = Row {
                path: &self.path,
                line: next_line - breaks - u64::from(!unclosed),
                record: &self.record,
            };
            if unclosed {
                return Err(row.error("a quote opens here and never closes"));
            }
            if self.record.iter().skip(self.columns.len()).any(|cell| !clean(cell).is_empty()) {
                return Err(row.error(format_args!(
                    "the row has {} cells and the header {}; put quotes around a cell that holds {:?}",
                    self.record.len(),
                    self.columns.len(),
                    char::from(self.separator),
                )));
            }
            return Ok(Some(row));
        }
    }

    fn holds_no_data(&self) -> bool {
        let first = self.record.get(0).map_or("", clean);
        let is_header = || self.record.iter().map(column_name).eq(self.columns.iter().map(String::as_str));
        match first.as_bytes() {
            [] if self.record.iter().all(|cell| clean(cell).is_empty()) => true,
            [b'#', ..] => !is_unknown(first),
            [b'`', b'`', b'`', ..] => true,
            [b'0'..=b'9', ..] => false,
            _ => first.len() == self.columns[0].len() && is_header(),
        }
    }
}

impl Row<'_> {
    /// A cell, trimmed. It is empty if the row is short or there is no such column.
    pub fn get(&self, column: impl Into<Option<usize>>) -> &str {
        let cell = column.into().and_then(|column| self.record.get(column)).map_or("", clean);
        cell.strip_prefix('\'').filter(|rest| reads_as_formula(rest)).unwrap_or(cell)
    }

    /// The line on which the row starts, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// An error that names this row's file and line.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::on_line(self.path, self.line, cause)
    }
}

/// Text as a cell that a spreadsheet will not run, and that [`Row::get`] gives back unchanged.
pub fn cell(text: &str) -> Cow<'_, str> {
    let guard = if reads_as_formula(text) { "'" } else { "" };
    if text.contains([',', ';', '\t', '"', '\n', '\r']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\"")).into()
    } else if guard.is_empty() {
        text.into()
    } else {
        format!("{guard}{text}").into()
    }
}

/// Leading apostrophes count for nothing, so that adding and removing one guard is reversible.
fn reads_as_formula(text: &str) -> bool {
    text.trim_start_matches('\'').trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Whether a cell is one of the ways in which people and programs write "no value".
pub(crate) fn is_unknown(cell: &str) -> bool {
    const WORDS: [&str; 12] =
        ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "+inf", "-inf", "infinity"];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        || cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(' ')
}

fn clean(cell: &str) -> &str {
    if let [first, .., last] | [first @ last] = cell.as_bytes()
        && first.is_ascii_graphic()
        && last.is_ascii_graphic()
    {
        return cell;
    }
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    // After a space, the CSV parser takes a quote as part of the text.
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}

fn column_name(cell: &str) -> String {
    clean(cell)
        .to_lowercase()
        .split([' ', '\u{a0}', '-'])
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

fn csv_reader<R: Read>(separator: u8, source: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

fn compose(record: &mut csv::StringRecord) {
    if !record.as_slice().is_ascii() {
        *record = record.iter().map(composed).collect();
    }
}

/// Reads up to and including the header, and returns its line, separator and names.
fn find_header(path: &Path, text: &mut Text, required: &[&str]) -> Result<(u64, u8, Vec<String>)> {
    let mut nearest: Option<(u64, Vec<&str>)> = None;
    let mut blank = true;
    for line in 1..=MAX_TITLE_LINES {
        let mut bytes = Vec::new();
        if text.take(MAX_HEADER_BYTES).read_until(b'\n', &mut bytes).in_file(path)? == 0 {
            break;
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        blank = false;
        // Making a reader is dear. With no separator in the line, any one of them reads it alike.
        let possible = SEPARATORS.iter().filter(|separator| bytes.contains(separator));
        let readings = possible.chain(SEPARATORS.last().filter(|comma| !bytes.contains(comma))).filter_map(
            |&separator| {
                let mut record = csv_reader(separator, &bytes[..]).into_records().next()?.ok()?;
                compose(&mut record);
                let names: Vec<String> = record.iter().map(column_name).collect();
                let missing: Vec<&str> =
                    required.iter().copied().filter(|name| !names.iter().any(|n| n == name)).collect();
                Some((separator, names, missing))
            },
        );
        let best = readings.max_by_key(|(_, names, missing)| (required.len() - missing.len(), names.len()));
        let Some((separator, names, missing)) = best else { continue };
        if missing.is_empty() {
            return Ok((line, separator, names));
        }
        if missing.len() < nearest.as_ref().map_or(required.len(), |(_, fewest)| fewest.len()) {
            nearest = Some((line, missing));
        }
    }
    let wanted = format!("the header must name the columns {}", required.join(", "));
    Err(match nearest {
        Some((line, missing)) => {
            Error::on_line(path, line, format!("no column {}; {wanted}", missing.join(", ")))
        }
        None if blank => Error::new(path, format!("the file is empty; {wanted}")),
        None => Error::new(path, format!("no header row was found; {wanted}")),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<(u64, String, String)>> {
        let mut table = Table::from_reader(Path::new("in.csv"), bytes, &["device", "peer_port"])?;
        let (device, port) = (table.column("device"), table.column("peer_port"));
        let mut rows = Vec::new();
        while let Some(row) = table.next_row()? {
            rows.push((row.line(), row.get(device).to_owned(), row.get(port).to_owned()));
        }
        Ok(rows)
    }

    fn refusal(text: &str) -> String {
        read(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_cells() {
        let plain = "device,peer_port\nléaf,eth0\n";
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(plain.as_bytes()).unwrap();
        let files: [Vec<u8>; 9] = [
            gzip.finish().unwrap(),
            format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            plain.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            b"device,peer_port\rl\xe9af,eth0".into(),
            "\u{feff}\"Peer Port\";DEVICE ;\r\neth0;léaf;\r\n;;\r\n".into(),
            "Cabling, hall 2\n\ndevice\tnote\tpeer-port\n# spare\nléaf\ta,b\teth0\n  \n".into(),
            "sep=;\ndevice;peer_port\ndevice;peer_port\nléaf;eth0".into(),
            "```csv\ndevice, peer_port\nléaf, \"eth0\"\n```\n".into(),
            "device|peer_port\nle\u{301}af|eth0".into(),
        ];
        for file in files {
            let cells: Vec<_> =
                read(&file).unwrap().into_iter().map(|(_, device, port)| (device, port)).collect();
            assert_eq!(cells, [("léaf".to_owned(), "eth0".to_owned())], "{}", file.escape_ascii());
        }
    }

    #[test]
    fn lines_are_counted_as_an_editor_shows_them() {
        let rows = read(b"title\r\ndevice,peer_port\r\n\r\na,\"1\r\n2\"\r\n\r\n\r\nb,2").unwrap();
        assert_eq!(rows.iter().map(|row| row.0).collect::<Vec<_>>(), [4, 8]);
    }

    #[test]
    fn a_refusal_names_the_line_and_the_cause() {
        assert!(refusal("title\ndevice,port\n").starts_with("in.csv, line 2: no column peer_port;"));
        assert!(refusal("\n").starts_with("in.csv: the file is empty"));
        assert!(refusal("device,peer_port,Device\n").contains("two columns are named \"device\""));
        assert!(refusal("device,peer_port\na,1,5\n").starts_with("in.csv, line 2: the row has 3 cells"));
        assert_eq!(
            refusal("device,peer_port\na,\"1\nb,2\n"),
            "in.csv, line 2: a quote opens here and never closes"
        );
        assert!(refusal("PK\x03\x04").contains("save the sheet as CSV"));
    }

    proptest! {
        #[test]
        fn text_is_never_a_formula_and_reads_back(text in "[-=+@'\"a,;#]([-=+@'\"a,; \t\n]{0,4}[a'\"])?") {
            let written = cell(&text);
            prop_assert!(!written.trim_start_matches('"').starts_with(['=', '+', '-', '@']) || text.starts_with('"'));
            let rows = read(format!("device,peer_port\nleaf,{written}\n").as_bytes()).unwrap();
            prop_assert_eq!(&rows[0].2, &text);
        }
    }
}
