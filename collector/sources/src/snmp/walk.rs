//! Walks several columns of a table side by side with GETBULK, and survives what agents do to walks.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::agent::{Agent, Datum, SYS_UPTIME, Unanswered};
use crate::{Failure, FailureKind, Feed};

/// The most values in one table. The largest table of a 512-port chassis has about 80,000.
pub(super) const MAX_VALUES: usize = 250_000;
/// The longest that one table may take.
const MAX_DURATION: Duration = Duration::from_secs(120);
/// More columns than this in a request would leave too few rows in each reply.
const MAX_COLUMNS: usize = 10;
/// How often a lost reply is asked for again at half the size, before the table is given up.
const MAX_HALVINGS: u32 = 3;
/// The most numbers in a row's index.
pub(super) const MAX_INDEX: usize = 6;

/// The numbers that follow a column's OID. Zero padding makes the derived order that of OIDs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Index([u32; MAX_INDEX], u8);

impl Index {
    pub(super) fn new(arcs: &[u32]) -> Option<Self> {
        let mut index = Self([0; MAX_INDEX], arcs.len() as u8);
        index.0.get_mut(..arcs.len())?.copy_from_slice(arcs);
        Some(index)
    }
}

impl From<u32> for Index {
    fn from(arc: u32) -> Self {
        Self([arc, 0, 0, 0, 0, 0], 1)
    }
}

impl Deref for Index {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0[..self.1.into()]
    }
}

/// The part of a column to read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    pub(super) column: u32,
    /// The walk starts behind this row.
    pub(super) after: Index,
    /// The last row wanted, and how many rows are expected up to it. Knowing them saves reading past the end.
    pub(super) until: Option<(Index, usize)>,
}

/// One value of a walk.
pub(super) struct Cell {
    /// The position of its span.
    pub(super) span: usize,
    pub(super) index: Index,
    pub(super) datum: Datum,
}

struct Cursor {
    span: usize,
    /// The last OID read.
    oid: Vec<u32>,
    until: Option<(Index, usize)>,
    done: bool,
}

/// A walk in progress.
pub(super) struct Walk {
    /// The length of a column's OID.
    prefix: usize,
    cursors: Vec<Cursor>,
    columns: usize,
    values: usize,
    started: Instant,
    /// Set after an error status, which may be about what lies past the table and not about the table.
    row_by_row: bool,
    /// Why some rows were not read.
    pub(super) fault: Option<String>,
}

impl Walk {
    pub(super) fn new(entry: &[u32], spans: &[Span]) -> Self {
        let cursor = |(span, Span { column, after, until }): (usize, &Span)| {
            let oid = [entry, &[*column][..], &after[..]].concat();
            Cursor { span, oid, until: *until, done: false }
        };
        let cursors = spans.iter().enumerate().map(cursor).collect();
        Self {
            prefix: entry.len() + 1,
            cursors,
            columns: spans.chunk_by(|a, b| a.column == b.column).count(),
            values: 0,
            started: Instant::now(),
            row_by_row: false,
            fault: None,
        }
    }

    fn give_up(&mut self, fault: impl Into<String>) {
        self.cursors.clear();
        self.fault = Some(fault.into());
    }

    /// Takes the next value of the column at `position`.
    fn advance(&mut self, position: usize, oid: &[u32], datum: Datum) -> Option<Cell> {
        let cursor = &mut self.cursors[position];
        cursor.done |= datum == Datum::End || !oid.starts_with(&cursor.oid[..self.prefix]);
        if cursor.done {
            return None;
        }
        let arcs = &oid[self.prefix..];
        if *arcs <= cursor.oid[self.prefix..] {
            (cursor.done, self.fault) = (true, Some("its OIDs do not increase".into()));
            return None;
        }
        cursor.oid.truncate(self.prefix);
        cursor.oid.extend_from_slice(arcs);
        self.values += 1;
        if let Some((last, rows)) = &mut cursor.until {
            (cursor.done, *rows) = (*arcs >= **last, rows.saturating_sub(1));
        }
        (datum != Datum::Absent).then_some(Cell { span: cursor.span, index: Index::new(arcs)?, datum })
    }
}

/// Whole columns of one table, joined by index.
#[derive(Default)]
pub(super) struct Rows(BTreeMap<u32, BTreeMap<Index, Datum>>);

impl Rows {
    pub(super) fn get(&self, column: u32, index: impl Into<Index>) -> Option<&Datum> {
        self.0.get(&column)?.get(&index.into())
    }

    pub(super) fn integer(&self, column: u32, index: impl Into<Index>) -> Option<i64> {
        self.get(column, index)?.integer()
    }

    pub(super) fn text(&self, column: u32, index: impl Into<Index>) -> Option<String> {
        self.get(column, index)?.text()
    }

    /// A column's rows, in order.
    pub(super) fn column(&self, column: u32) -> impl Iterator<Item = (Index, &Datum)> {
        self.0.get(&column).into_iter().flatten().map(|(index, datum)| (*index, datum))
    }

    /// The rows of a column whose index is one number.
    pub(super) fn numbered(&self, column: u32) -> impl Iterator<Item = (u32, &Datum)> {
        self.column(column).filter(|(index, _)| index.len() == 1).map(|(index, datum)| (index[0], datum))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Sends one request at a time, and learns how large a reply gets through.
pub(super) struct Walker<'a, A> {
    pub(super) agent: &'a A,
    pub(super) feed: &'a Feed,
    /// How many values to ask for at once.
    pub(super) bulk_size: usize,
    /// How many walks have ended early.
    pub(super) faults: usize,
    /// What the walks have asked of the agent since this was last reset.
    pub(super) work: Work,
}

#[derive(Default)]
pub(super) struct Work {
    pub(super) requests: usize,
    pub(super) columns: usize,
    pub(super) values: usize,
}

impl<'a, A: Agent> Walker<'a, A> {
    pub(super) fn new(agent: &'a A, feed: &'a Feed) -> Self {
        Self {
            agent,
            feed,
            bulk_size: feed.target().snmp.bulk_size.get().into(),
            faults: 0,
            work: Work::default(),
        }
    }

    /// Reads whole columns. After a fault, the rows read so far are kept.
    pub(super) async fn rows(
        &mut self,
        table: &str,
        entry: &[u32],
        columns: &[u32],
    ) -> Result<Rows, Failure> {
        let whole = |&column| Span { column, after: Index::default(), until: None };
        self.spans(table, entry, &columns.iter().map(whole).collect::<Vec<_>>()).await
    }

    /// Reads parts of columns.
    pub(super) async fn spans(
        &mut self,
        table: &str,
        entry: &[u32],
        spans: &[Span],
    ) -> Result<Rows, Failure> {
        let (mut walk, mut rows) = (Walk::new(entry, spans), Rows::default());
        while let Some(cells) = self.step(table, &mut walk).await? {
            for Cell { span, index, datum } in cells {
                rows.0.entry(spans[span].column).or_default().insert(index, datum);
            }
        }
        Ok(rows)
    }

    /// The values of the next reply, or `None` at the end. An error means that the whole device failed.
    pub(super) async fn step(&mut self, table: &str, walk: &mut Walk) -> Result<Option<Vec<Cell>>, Failure> {
        if walk.values > MAX_VALUES {
            let detail = format!("the table {table} has more than {MAX_VALUES} values");
            return Err(Failure::new(FailureKind::Limit, detail));
        }
        let (size_before, mut halvings) = (self.bulk_size, 0);
        loop {
            walk.cursors.retain(|cursor| !cursor.done);
            if walk.cursors.is_empty() {
                self.work.columns += walk.columns;
                if let Some(fault) = &walk.fault {
                    (self.bulk_size, self.faults) = (size_before, self.faults + 1);
                    self.feed.count_bad(1);
                    self.feed.note(format!("the table {table} was not read to its end: {fault}"));
                }
                return Ok(None);
            }
            if walk.started.elapsed() > MAX_DURATION {
                walk.give_up(format!("it takes more than {MAX_DURATION:?}"));
                continue;
            }
            let (asked, reply) = self.request(walk).await;
            match reply {
                Ok(cells) => return Ok(Some(cells)),
                Err(Unanswered::Fatal(failure)) => return Err(failure),
                Err(Unanswered::TooBig) if asked > 1 => self.bulk_size = asked / 2,
                Err(Unanswered::TooBig) => walk.give_up("the agent cannot send even one value"),
                Err(Unanswered::Timeout) => {
                    self.scalars(&[SYS_UPTIME]).await?;
                    if asked > 1 && halvings < MAX_HALVINGS {
                        (self.bulk_size, halvings) = (asked / 2, halvings + 1);
                    } else {
                        walk.give_up("the agent does not answer for it");
                    }
                }
                Err(Unanswered::Error { .. }) if !walk.row_by_row => walk.row_by_row = true,
                Err(Unanswered::Error { status, position }) => {
                    let fault = format!("the agent answered {status}");
                    match position.and_then(|position| walk.cursors.get_mut(position)) {
                        Some(cursor) => (cursor.done, walk.fault) = (true, Some(fault)),
                        None => walk.give_up(fault),
                    }
                }
            }
        }
    }

    /// Sends one GETBULK. Also returns how many values it asked for.
    async fn request(&mut self, walk: &mut Walk) -> (usize, Result<Vec<Cell>, Unanswered>) {
        let columns = walk.cursors.len().min(MAX_COLUMNS).min(self.bulk_size);
        let cursors = &walk.cursors[..columns];
        let expected = |cursor: &Cursor| cursor.until.map(|(_, rows)| rows).filter(|&rows| rows > 0);
        let rows_left = cursors.iter().map(|cursor| expected(cursor).unwrap_or(usize::MAX)).max();
        let repetitions = (self.bulk_size / columns).min(rows_left.filter(|_| !walk.row_by_row).unwrap_or(1));
        let after: Vec<_> = cursors.iter().map(|cursor| cursor.oid.clone()).collect();
        let (mut cells, mut received) = (Vec::with_capacity(columns * repetitions), 0);
        let each = |oid: &[u32], datum| {
            cells.extend(walk.advance(received % columns, oid, datum));
            received += 1;
        };
        let reply = self.agent.get_bulk(&after, repetitions, each).await;
        self.work.requests += 1;
        self.work.values += received;
        // A short reply is not the end of the table, but an empty one makes no progress.
        (columns * repetitions, reply.and(if received == 0 { Err(Unanswered::TooBig) } else { Ok(cells) }))
    }

    /// GETs scalars that every living agent answers for, if only to say that it lacks them.
    pub(super) async fn scalars(&self, oids: &[&[u32]]) -> Result<Vec<Datum>, Failure> {
        match self.agent.get(oids).await {
            Ok(values) => Ok(values),
            Err(Unanswered::Fatal(failure)) => Err(failure),
            Err(Unanswered::Timeout) => {
                Err(Failure::new(FailureKind::Timeout, "the agent stopped answering"))
            }
            Err(Unanswered::TooBig | Unanswered::Error { .. }) => Ok(vec![Datum::Absent; oids.len()]),
        }
    }
}
