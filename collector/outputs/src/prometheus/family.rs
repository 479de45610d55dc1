//! Writes metric families as text 0.0.4 or OpenMetrics 1.0.
//!
//! A client library encodes each label of each line anew, which is most of what a large page costs. Here the lines of
//! one port share their beginning.

use std::fmt;

/// Lines are handed on in blocks of this size, since a compressor pays dearly for each write.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) enum MetricType {
    Counter,
    Gauge,
    Histogram,
    Info,
}

/// A sample's value.
pub(super) trait Number {
    fn write(self, text: &mut String);
}

impl Number for u64 {
    fn write(self, text: &mut String) {
        text.push_str(itoa::Buffer::new().format(self));
    }
}

impl Number for f64 {
    fn write(self, text: &mut String) {
        match self {
            Self::INFINITY => text.push_str("+Inf"),
            Self::NEG_INFINITY => text.push_str("-Inf"),
            _ => text.push_str(dtoa::Buffer::new().format(self)),
        }
    }
}

/// Only for finite numbers. Widened first, they would gain digits that are noise.
impl Number for f32 {
    fn write(self, text: &mut String) {
        text.push_str(dtoa::Buffer::new().format(self));
    }
}

/// One page.
pub(super) struct Encoder<'a> {
    openmetrics: bool,
    block: String,
    out: &'a mut dyn fmt::Write,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(openmetrics: bool, out: &'a mut dyn fmt::Write) -> Self {
        Self { openmetrics, block: String::new(), out }
    }

    pub(super) fn finish(mut self) -> fmt::Result {
        if self.openmetrics {
            self.block.push_str("# EOF\n");
        }
        self.out.write_str(&self.block)
    }

    fn end_line(&mut self, value: impl Number) -> fmt::Result {
        self.block.push(' ');
        value.write(&mut self.block);
        self.block.push('\n');
        self.pass_on_if_full()
    }

    fn pass_on_if_full(&mut self) -> fmt::Result {
        if self.block.len() >= BLOCK_BYTES {
            self.out.write_str(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }
}

/// The lines of one metric.
pub(super) struct Family<'a, 'b> {
    encoder: &'a mut Encoder<'b>,
    /// Until it has been written.
    header: Option<String>,
    name: String,
    /// The name and the shared labels, with the brace still open.
    stem: String,
}

impl<'a, 'b> Family<'a, 'b> {
    /// Starts a family. Counters gain `_total` and infos `_info`. `help` has no line break or backslash.
    pub(super) fn start(
        encoder: &'a mut Encoder<'b>,
        kind: MetricType,
        name: &str,
        help: &str,
    ) -> Result<Self, fmt::Error> {
        let mut family = Self::unless_empty(encoder, kind, name, help);
        family.write_header();
        family.encoder.pass_on_if_full().map(|()| family)
    }

    /// The same, but without a row it has no header either.
    pub(super) fn unless_empty(
        encoder: &'a mut Encoder<'b>,
        kind: MetricType,
        name: &str,
        help: &str,
    ) -> Self {
        let (suffix, kind) = match kind {
            MetricType::Counter => ("_total", "counter"),
            MetricType::Gauge => ("", "gauge"),
            MetricType::Histogram => ("", "histogram"),
            MetricType::Info => ("_info", if encoder.openmetrics { "info" } else { "gauge" }),
        };
        let full_name = format!("{name}{suffix}");
        let heading = if encoder.openmetrics { name } else { &full_name };
        let header = Some(format!("# HELP {heading} {help}\n# TYPE {heading} {kind}\n"));
        Self { encoder, header, name: full_name, stem: String::new() }
    }

    fn write_header(&mut self) {
        if let Some(header) = self.header.take() {
            self.encoder.block.push_str(&header);
        }
    }

    /// A label with no value is left out.
    pub(super) fn row(&mut self, labels: &[(&str, Option<&str>)], value: impl Number) -> fmt::Result {
        self.write_header();
        let block = &mut self.encoder.block;
        block.push_str(&self.name);
        if write_labels(block, labels.iter().filter_map(|&(name, value)| Some((name, value?)))) {
            block.push('}');
        }
        self.encoder.end_line(value)
    }

    pub(super) fn info(&mut self, labels: &[(&str, Option<&str>)]) -> fmt::Result {
        self.row(labels, 1_u64)
    }

    /// Sets the first labels of each [`Self::sharing_row`] that follows.
    pub(super) fn share_labels(&mut self, labels: [(&str, &str); 2]) {
        self.share_labels_of_part("", labels);
    }

    /// The same for the rows of a histogram whose name ends in `suffix`.
    pub(super) fn share_labels_of_part(&mut self, suffix: &str, labels: [(&str, &str); 2]) {
        self.write_header();
        self.stem.clone_from(&self.name);
        self.stem.push_str(suffix);
        write_labels(&mut self.stem, labels.into_iter());
    }

    /// A row with the shared labels, and perhaps one more.
    pub(super) fn sharing_row(&mut self, last: Option<(&str, &str)>, value: impl Number) -> fmt::Result {
        let block = &mut self.encoder.block;
        block.push_str(&self.stem);
        if let Some((name, value)) = last {
            block.push(',');
            write_label(block, name, value);
        }
        block.push('}');
        self.encoder.end_line(value)
    }
}

/// Leaves the brace open, and says whether there was a label to open it for.
fn write_labels<'a>(text: &mut String, labels: impl Iterator<Item = (&'a str, &'a str)>) -> bool {
    labels.fold(false, |is_open, (name, value)| {
        text.push(if is_open { ',' } else { '{' });
        write_label(text, name, value);
        true
    })
}

fn write_label(text: &mut String, name: &str, value: &str) {
    text.push_str(name);
    text.push_str("=\"");
    if value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
        text.push_str(&value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    } else {
        text.push_str(value);
    }
    text.push('"');
}
