//! Bytes as they were saved, to lines that each end in one `\n`: gzip, encodings and line ends stop here.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use fabricscope_model::utf8_reader;

const CHUNK_BYTES: u64 = 64 * 1024;
const MAX_ROW_BYTES: usize = 1 << 20;

pub(super) struct Text<'a> {
    source: Box<dyn Read + 'a>,
    last_byte: u8,
    chunk: Cursor<Vec<u8>>,
    /// What has been read since the reader of rows last set this to zero.
    pub(super) row_bytes: usize,
}

/// The first bytes of `source`, and a reader that still starts with them.
fn peek<'a>(mut source: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    source.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

/// All the text of a file that must be looked at before its format is known.
pub(crate) fn read_whole(source: impl Read) -> io::Result<String> {
    const MAX_BYTES: usize = 1 << 30;
    let (mut text, mut whole) = (Text::new(source)?, Vec::new());
    while let Some(mut chunk) = text.next_chunk()? {
        text.unify_line_ends(&mut chunk);
        whole.append(&mut chunk);
        if whole.len() > MAX_BYTES {
            return Err(io::Error::other("it is larger than 1 GiB"));
        }
    }
    String::from_utf8(whole).map_err(io::Error::other)
}

impl<'a> Text<'a> {
    pub(super) fn new(source: impl Read + 'a) -> io::Result<Self> {
        let (mut start, mut source) = peek(Box::new(source))?;
        if start.starts_with(&[0x1f, 0x8b]) {
            (start, source) = peek(Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::new(source))))?;
        }
        if matches!(start[..], [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0]) {
            return Err(io::Error::other("this is a workbook or a zip archive; save the sheet as CSV"));
        }
        let source = Box::new(utf8_reader(source)?);
        Ok(Self { source, last_byte: b'\n', chunk: Cursor::default(), row_bytes: 0 })
    }

    /// The next chunk, without NULs, which mean nothing in a table; `None` at the end.
    fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES as usize);
        if self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)? == 0 {
            return Ok(None);
        }
        if bytes.contains(&0) {
            bytes.retain(|&byte| byte != 0);
        }
        Ok(Some(bytes))
    }

    fn unify_line_ends(&mut self, bytes: &mut Vec<u8>) {
        if self.last_byte != b'\r' && !bytes.contains(&b'\r') {
            self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
            return;
        }
        bytes.retain_mut(|byte| {
            let before = std::mem::replace(&mut self.last_byte, *byte);
            let second_half = before == b'\r' && *byte == b'\n';
            if *byte == b'\r' {
                *byte = b'\n';
            }
            !second_half
        });
    }
}

impl BufRead for Text<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.fill_buf()?.is_empty() {
            let mut bytes = match self.next_chunk()? {
                Some(bytes) => bytes,
                None if matches!(self.last_byte, b'\n' | b'\r') => break,
                None => vec![b'\n'],
            };
            self.unify_line_ends(&mut bytes);
            self.chunk = Cursor::new(bytes);
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.consume(amount);
    }
}

impl Read for Text<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::Error::other("a row is longer than 1 MiB; look for a quote that never closes"));
        }
        self.fill_buf()?;
        self.chunk.read(into).inspect(|count| self.row_bytes += count)
    }
}
