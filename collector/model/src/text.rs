//! Bytes as people save them, to text. Every file that a user supplies is read through here.

use std::io::{self, Cursor, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::composed;

/// How much of a stream `chardetng` is shown.
const SAMPLE_BYTES: u64 = 1 << 20;

/// `source` as UTF-8. A byte-order mark names its encoding; without one, `chardetng` does.
pub fn utf8_reader<R: Read>(mut source: R) -> io::Result<impl Read + use<R>> {
    let mut sample = Vec::new();
    let whole = source.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)? < SAMPLE_BYTES as usize;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, whole);
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(Some(detector.guess(None, Utf8Detection::Allow)))
        .bom_override(true)
        .build(Cursor::new(sample).chain(source)))
}

/// A whole file, character for character, as a secret must be read.
pub fn read_exact_text(path: &Path) -> io::Result<String> {
    io::read_to_string(utf8_reader(std::fs::File::open(path)?)?)
}

/// A whole text, with accents composed and each line ended by `\n`.
pub fn read_text(source: impl Read) -> io::Result<String> {
    let text = io::read_to_string(utf8_reader(source)?)?;
    Ok(composed(&text).replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_text() {
        let plain = "rack = \"Zürich – Halle 2, Süd\"\n";
        let marked = format!("\u{feff}{plain}");
        let files: [Vec<u8>; 6] = [
            plain.into(),
            marked.replace('\n', "\r\n").into(),
            plain.replace('ü', "u\u{308}").into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            b"rack = \"Z\xfcrich \x96 Halle 2, S\xfcd\"\r".into(),
        ];
        for file in files {
            assert_eq!(read_text(&file[..]).unwrap(), plain, "{}", file.escape_ascii());
        }
    }

    #[test]
    fn utf8_that_starts_or_is_cut_at_the_end_of_the_sample_stays_utf8() {
        for before in [SAMPLE_BYTES - 1, SAMPLE_BYTES + 1] {
            let text = "a".repeat(before as usize) + "é";
            assert!(read_text(text.as_bytes()).unwrap() == text);
        }
    }
}
