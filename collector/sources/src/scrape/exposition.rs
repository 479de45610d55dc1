//! The lines of a Prometheus text page, read in place.

use std::borrow::Cow;

use fabricscope_model::Labels;
use smallvec::SmallVec;

const USUAL_LABELS: usize = 6;

/// One sample line: `name{label="text",…} value [timestamp]`.
#[derive(Debug, PartialEq)]
pub(super) struct Line<'a> {
    pub(super) name: &'a str,
    /// The value as written, so that a 64-bit count stays exact.
    pub(super) value: &'a str,
    /// Its own time, since 1970.
    pub(super) milliseconds: Option<i64>,
    /// Label values still hold their escapes.
    labels: SmallVec<[(&'a str, &'a str); USUAL_LABELS]>,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = text.split_at(metric_name(text).len());
        let (mut rest, mut labels) = (rest.trim_ascii_start(), SmallVec::new());
        if let Some(mut inside) = rest.strip_prefix('{') {
            rest = loop {
                inside = inside.trim_start_matches([',', ' ', '\t']);
                if let Some(after) = inside.strip_prefix('}') {
                    break after;
                }
                let (label, quoted) = inside.split_at(inside.bytes().position(|byte| byte == b'=')?);
                let (value, after) = until_quote(quoted[1..].trim_ascii_start().strip_prefix('"')?)?;
                labels.push((label.trim_ascii_end(), value));
                inside = after;
            };
        }
        let mut fields = rest.split_ascii_whitespace();
        Some(Self {
            name,
            value: fields.next()?,
            milliseconds: fields.next().and_then(|at| at.parse().ok()),
            labels,
        })
    }

    /// A last line with no end may have lost digits.
    pub(super) fn whole(text: &'a str) -> Option<Self> {
        Self::parse(text.strip_suffix('\n')?)
    }

    pub(super) fn labels(&self) -> Labels {
        let given = self.labels.iter().filter(|(_, text)| !text.is_empty());
        given.map(|(name, text)| ((*name).to_owned(), unescape(text))).collect()
    }

    /// A label's text. As in Prometheus, an empty label is an absent one.
    pub(super) fn label(&self, name: &str) -> Option<Cow<'a, str>> {
        let (_, text) = self.labels.iter().find(|(label, text)| *label == name && !text.is_empty())?;
        Some(if text.bytes().any(|byte| byte == b'\\') { unescape(text).into() } else { (*text).into() })
    }
}

fn until_quote(text: &str) -> Option<(&str, &str)> {
    let mut escaped = false;
    let end = text.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    })?;
    Some((&text[..end], &text[end + 1..]))
}

fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    let next = || match chars.next()? {
        '\\' => chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

/// The lines of `page` whose name starts with one of `prefixes`; `None` stands for one that cannot be read.
pub(super) fn lines<'a>(page: &'a str, prefixes: &[&str]) -> impl Iterator<Item = Option<Line<'a>>> {
    let wanted = move |line: &&str| prefixes.iter().any(|prefix| line.starts_with(prefix));
    sample_lines(page).filter(wanted).map(Line::whole)
}

/// The lines that are no comment, each with its end.
pub(super) fn sample_lines(page: &str) -> impl Iterator<Item = &str> {
    page.split_inclusive('\n').filter(|line| line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
}

pub(super) fn metric_name(line: &str) -> &str {
    &line[..line.bytes().position(|byte| matches!(byte, b'{' | b' ' | b'\t')).unwrap_or(line.len())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn labels_may_hold_quotes_braces_and_commas() {
        let line = Line::parse(r#"m{a="say \"hi\", {x}\\", b = "1\n2",c="",} 17 1790000000000"#).unwrap();
        assert_eq!(line.label("a").unwrap(), r#"say "hi", {x}\"#);
        assert_eq!(line.label("b").unwrap(), "1\n2");
        assert_eq!((line.name, line.label("c"), line.value), ("m", None, "17"));
    }

    #[test]
    fn a_broken_or_cut_line_is_one_bad_value() {
        let page = "# HELP m x\nm 1\r\nm{a=\"open} 2\nother 3\nm{a=\"b\"}\nm 4\nm 56";
        let values: Vec<_> = lines(page, &["m"]).map(|line| line.map(|line| line.value)).collect();
        assert_eq!(values, [Some("1"), None, None, Some("4"), None]);
    }

    proptest! {
        #[test]
        fn no_text_gives_an_empty_value(text in r#"m[{}=",\\ aé1]{0,24}"#) {
            prop_assert!(Line::parse(&text).is_none_or(|line| !line.value.is_empty() && line.label("a") != Some("".into())));
        }
    }
}
