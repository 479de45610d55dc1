//! A cursor over JSON text. It builds no tree, and numbers stay text so that no counter passes through a float.

use std::borrow::Cow;

/// No model nests a tenth as deep.
pub(super) const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum JsonError {
    Malformed,
    TooDeep,
}

/// The start of a value.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Start<'j> {
    /// Read it with [`Json::member`].
    Object,
    /// Read it with [`Json::item`].
    Array,
    /// A string's content, or a bare word or number. `null` is empty.
    Scalar(Cow<'j, [u8]>),
}

#[derive(Clone)]
pub(super) struct Json<'j> {
    rest: &'j [u8],
    depth: usize,
}

impl<'j> Json<'j> {
    pub(super) fn new(text: &'j [u8]) -> Self {
        Self { rest: text, depth: 0 }
    }

    #[inline]
    pub(super) fn start(&mut self) -> Result<Start<'j>, JsonError> {
        match self.peek()? {
            opening @ (b'{' | b'[') => {
                (self.rest, self.depth) = (&self.rest[1..], self.depth + 1);
                if self.depth > MAX_DEPTH {
                    return Err(JsonError::TooDeep);
                }
                Ok(if opening == b'{' { Start::Object } else { Start::Array })
            }
            b'"' => self.string().map(Start::Scalar),
            b',' | b':' | b'}' | b']' => Err(JsonError::Malformed),
            _ => {
                let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
                // Only what follows a number shows that it was not cut short.
                let length = self.rest.iter().position(ends).or((self.depth == 0).then_some(self.rest.len()));
                let word;
                (word, self.rest) = self.rest.split_at(length.ok_or(JsonError::Malformed)?);
                Ok(Start::Scalar(Cow::Borrowed(if word == b"null" { b"" } else { word })))
            }
        }
    }

    /// The next member's name, which its value follows; `None` at the end of the object.
    #[inline]
    pub(super) fn member(&mut self) -> Result<Option<Cow<'j, [u8]>>, JsonError> {
        if !self.more(b'}')? {
            return Ok(None);
        }
        let name = if self.peek()? == b'"' { self.string()? } else { return Err(JsonError::Malformed) };
        self.peek()?;
        self.rest = self.rest.strip_prefix(b":").ok_or(JsonError::Malformed)?;
        Ok(Some(name))
    }

    /// Whether the array has another item.
    pub(super) fn item(&mut self) -> Result<bool, JsonError> {
        self.more(b']')
    }

    /// Passes over the rest of a value.
    #[inline]
    pub(super) fn finish(&mut self, start: &Start<'_>) -> Result<(), JsonError> {
        match start {
            Start::Scalar(_) => {}
            Start::Object => {
                while self.member()?.is_some() {
                    self.skip()?;
                }
            }
            Start::Array => {
                while self.item()? {
                    self.skip()?;
                }
            }
        }
        Ok(())
    }

    /// Passes over a whole value.
    pub(super) fn skip(&mut self) -> Result<(), JsonError> {
        let start = self.start()?;
        self.finish(&start)
    }

    #[inline]
    fn more(&mut self, closing: u8) -> Result<bool, JsonError> {
        let next = self.peek()?;
        if next == closing || next == b',' {
            self.rest = &self.rest[1..];
        }
        self.depth -= usize::from(next == closing);
        Ok(next != closing)
    }

    #[inline]
    fn peek(&mut self) -> Result<u8, JsonError> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied().ok_or(JsonError::Malformed)
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'j, [u8]>, JsonError> {
        let inside = &self.rest[1..];
        let end = quote_or_escape(inside).ok_or(JsonError::Malformed)?;
        if inside[end] == b'"' {
            self.rest = &inside[end + 1..];
            return Ok(Cow::Borrowed(&inside[..end]));
        }
        self.escaped_string()
    }

    /// A string with a bad escape comes back empty, and its siblings are still read.
    #[cold]
    fn escaped_string(&mut self) -> Result<Cow<'j, [u8]>, JsonError> {
        let mut end = 1;
        while *self.rest.get(end).ok_or(JsonError::Malformed)? != b'"' {
            end += if self.rest[end] == b'\\' { 2 } else { 1 };
        }
        let quoted;
        (quoted, self.rest) = self.rest.split_at(end + 1);
        Ok(Cow::Owned(serde_json::from_slice::<String>(quoted).unwrap_or_default().into_bytes()))
    }
}

/// Most of SONiC's bytes are in names, so they are searched eight at a time.
#[inline]
fn quote_or_escape(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = text.as_chunks::<8>();
    for (at, word) in words.iter().enumerate() {
        // The lowest bit that is set marks the first byte equal to `byte`.
        let marks = |byte: u8| {
            let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        let found = marks(b'"') | marks(b'\\');
        if found != 0 {
            return Some(8 * at + found.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + tail.iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    /// The value with every scalar as a string, read through the cursor.
    fn read(json: &mut Json<'_>) -> Value {
        let text = |bytes: Cow<'_, [u8]>| String::from_utf8(bytes.into_owned()).unwrap();
        match json.start().unwrap() {
            Start::Scalar(bytes) => text(bytes).into(),
            Start::Array => std::iter::from_fn(|| json.item().unwrap().then(|| read(json))).collect(),
            Start::Object => {
                std::iter::from_fn(|| json.member().unwrap().map(|name| (text(name), read(json)))).collect()
            }
        }
    }

    fn documents() -> impl Strategy<Value = Value> {
        any::<String>().prop_map(Value::from).prop_recursive(3, 16, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((any::<String>(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn the_cursor_agrees_with_serde_json(document in documents()) {
            for text in [document.to_string(), format!("{document:#}")] {
                prop_assert_eq!(&read(&mut Json::new(text.as_bytes())), &document);
            }
        }

        #[test]
        fn a_cut_document_is_malformed(document in documents(), cut: prop::sample::Index) {
            let text = format!("[{document},123456]");
            let cut = &text.as_bytes()[..cut.index(text.len())];
            prop_assert_eq!(Json::new(cut).skip(), Err(JsonError::Malformed));
        }
    }
}
