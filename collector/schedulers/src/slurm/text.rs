//! The table that `sacct -P` prints, with any `--delimiter` and any order of columns.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, anyhow, ensure};
use fabricscope_model::{HostList, Job, Time};
use jiff::civil;
use jiff::tz::TimeZone;

use super::run::{Listing, Run, gpus_in};

const ADVICE: &str = "write the list with: sacct -a -X -D -P -o JobID,JobIDRaw,User,State,Start,End,NodeList,AllocTRES,JobName";
/// Stands for a delimiter of several characters.
const UNIT_SEPARATOR: &str = "\u{1f}";

/// The columns whose text users write.
const FREE_TEXT: [&str; 8] =
    ["jobname", "constraints", "comment", "admincomment", "systemcomment", "extra", "submitline", "workdir"];
const MOST_SURPLUS: usize = 64;

struct Header {
    /// In lower case.
    columns: Vec<String>,
    delimiter: String,
    /// `sacct` itself quotes nothing, and a job's name may start with a quote.
    quoted: bool,
}

impl Header {
    fn of(line: &str) -> Option<Self> {
        let in_name = |c: char| c.is_alphanumeric() || matches!(c, ' ' | '\u{a0}' | '"' | '_');
        let delimiter = line.split(in_name).find(|between| !between.is_empty())?;
        let delimiter = if delimiter.len() > 1 && delimiter.starts_with([',', ';', '\t']) {
            &delimiter[..1]
        } else {
            delimiter
        };
        let name =
            |cell: &str| cell.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
        let columns: Vec<_> = line.split(delimiter).map(name).collect();
        let quoted = line.contains('"') || matches!(delimiter, "," | ";" | "\t");
        let has_id = columns.iter().any(|column| column == "jobid" || column == "jobidraw");
        has_id.then(|| Self { columns, delimiter: delimiter.into(), quoted })
    }

    fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name == column)
    }

    /// A row's cells. Free text may hold the delimiter, and so takes the pieces that are left over.
    fn cells(&self, pieces: &[&str], zone: &TimeZone) -> Result<Vec<String>, String> {
        let surplus = pieces.len().saturating_sub(self.columns.len());
        let no_fit = || format!("the row has {} cells and the header {}", pieces.len(), self.columns.len());
        if surplus == 0 {
            return Ok(pieces.iter().map(|&piece| piece.to_owned()).collect());
        }
        if surplus > MOST_SURPLUS {
            return Err(no_fit());
        }
        // For each number of spare pieces used so far, one way to fill the columns so far.
        let mut ways = BTreeMap::from([(0, Vec::new())]);
        for (position, column) in self.columns.iter().enumerate() {
            let mut next = BTreeMap::new();
            for (used, cells) in ways {
                let most = if FREE_TEXT.contains(&column.as_str()) { surplus } else { used };
                for now_used in used..=most {
                    let cell = pieces[position + used..=position + now_used].join(&self.delimiter);
                    if fits(column, cell.trim(), zone) {
                        next.entry(now_used).or_insert_with(|| [&cells[..], &[cell]].concat());
                    }
                }
            }
            ways = next;
        }
        ways.remove(&surplus).ok_or_else(no_fit)
    }

    fn run<'a>(&self, cells: &'a [String], zone: &TimeZone) -> Result<Run<'a>, String> {
        let cell = |column| self.position(column).and_then(|at| cells.get(at)).map_or("", |cell| cell.trim());
        if ["nodelist", "start", "end"].iter().any(|column| self.position(column) >= Some(cells.len())) {
            return Err(format!("the row has {} cells and the header {}", cells.len(), self.columns.len()));
        }
        let id = Some(cell("jobid")).filter(|id| !id.is_empty()).unwrap_or(cell("jobidraw"));
        if !id.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("{id:?} is not a job id"));
        }
        Ok(Run {
            id: id.into(),
            raw_id: cell("jobidraw").into(),
            name: cell("jobname"),
            user: cell("user"),
            state: cell("state"),
            hosts: cell("nodelist"),
            gpus: gpus_in(cell("alloctres")),
            start: time(cell("start"), zone)?,
            end: time(cell("end"), zone)?,
        })
    }
}

/// Whether a cell can be this column's, as far as its form tells.
fn fits(column: &str, cell: &str, zone: &TimeZone) -> bool {
    match column {
        "start" | "end" | "submit" | "eligible" => !cell.is_empty() && time(cell, zone).is_ok(),
        "jobid" | "jobidraw" => cell.starts_with(|c: char| c.is_ascii_digit()),
        "uid" | "gid" | "ncpus" | "alloccpus" | "cputimeraw" => cell.chars().all(|c| c.is_ascii_digit()),
        _ => true,
    }
}

/// In the hour that repeats when the clocks go back, a local time is taken as the first of the two.
fn time(text: &str, zone: &TimeZone) -> Result<Option<Time>, String> {
    if ["", "0", "Unknown", "None", "N/A"].iter().any(|unset| text.eq_ignore_ascii_case(unset)) {
        return Ok(None);
    }
    let local = || {
        let instant = zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok()?;
        Some(Time::from_secs(instant.as_second()))
    };
    let time = text.parse().ok().or_else(local);
    time.map(Some).ok_or_else(|| format!("{text:?} is not a time; run sacct with SLURM_TIME_FORMAT=%s"))
}

pub(super) fn parse(text: &str, zone: &TimeZone) -> Result<Listing> {
    let mut lines = text.split_inclusive('\n').zip(1..);
    let found = lines.find_map(|(line, number)| Some((Header::of(line.trim_end_matches('\n'))?, number)));
    let (header, header_line) = found.ok_or_else(|| anyhow!("no header with JobID was found; {ADVICE}"))?;
    for column in ["NodeList", "Start", "End"] {
        let found = header.position(&column.to_lowercase()).is_some();
        ensure!(found, "line {header_line}: no column {column}; {ADVICE}");
    }
    let mut body: String = lines.map(|(line, _)| line).collect();
    let mut delimiter = header.delimiter.as_str();
    if delimiter.len() > 1 {
        (body, delimiter) = (body.replace(delimiter, UNIT_SEPARATOR), UNIT_SEPARATOR);
    }
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter.as_bytes()[0]).has_headers(false).flexible(true).quoting(header.quoted);

    let mut listing = Listing::default();
    for record in reader.from_reader(body.as_bytes()).into_records() {
        let record = record?;
        let pieces: Vec<_> = record.iter().collect();
        let is_header = pieces.iter().any(|piece| piece.trim().eq_ignore_ascii_case("NodeList"));
        if is_header || pieces.iter().all(|piece| piece.trim().is_empty()) {
            continue;
        }
        let line = header_line + record.position().map_or(0, csv::Position::line);
        match header.cells(&pieces, zone).and_then(|cells| header.run(&cells, zone)?.into_job()) {
            Ok(job) => listing.jobs.extend(job),
            Err(cause) => listing.left_out.push(format!("line {line}: {cause}")),
        }
    }
    // A step may have only some of its job's hosts, so it must not stand in for a row that could not be read.
    if !listing.left_out.is_empty() {
        listing.jobs.retain(|row| !row.id.contains('.'));
    }
    listing.jobs = without_steps(listing.jobs);
    Ok(listing)
}

/// A step is part of its job. Steps stand in for a job that has no row of its own.
fn without_steps(rows: Vec<Job>) -> Vec<Job> {
    let (steps, mut jobs): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.id.contains('.'));
    let listed: HashSet<_> = jobs.iter().map(|job| job.id.clone()).collect();
    let whole = |id: &str| id.split('.').next().unwrap_or(id).to_owned();
    let mut orphans = BTreeMap::<String, Job>::new();
    for step in steps.into_iter().filter(|step| !listed.contains(&whole(&step.id))) {
        let (id, raw_id) = (whole(&step.id), step.raw_id.as_deref().map(whole));
        let job =
            orphans.entry(id.clone()).or_insert(Job { id, raw_id, name: String::new(), ..step.clone() });
        let hosts = job.hosts.names().iter().chain(step.hosts.names());
        job.hosts = HostList::of(hosts.map(String::as_str)).unwrap_or(step.hosts.clone());
        job.started_at = job.started_at.min(step.started_at);
        job.ended_at = job.ended_at.zip(step.ended_at).map(|(one, other)| one.max(other));
        job.gpus = job.gpus.max(step.gpus);
    }
    jobs.extend(orphans.into_values());
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\
JobID|JobIDRaw|JobName|User|State|Start|End|NodeList|AllocTRES
41|41|\"a|b|ada|CANCELLED by 1234|2026-09-21T16:13:20|2026-09-21T16:14:00|gpu[001-002]|cpu=4,gres/gpu=16
41.batch|41.batch|batch||CANCELLED|2026-09-21T16:13:20|2026-09-21T16:14:01|gpu001|cpu=2
42_3|45|sweep|bo|RUNNING|1790000010|Unknown|gpu003|
42_[4-9]|42|sweep|bo|PENDING|Unknown|Unknown|None assigned|
";

    fn read(text: &str) -> Result<Listing> {
        parse(text, &TimeZone::fixed(jiff::tz::offset(2)))
    }

    #[test]
    fn runs_are_read_without_their_steps_and_a_name_may_hold_the_delimiter() {
        let Listing { jobs, left_out } = read(LIST).unwrap();
        let [cancelled, task] = &jobs[..] else { panic!("{jobs:?} {left_out:?}") };
        assert_eq!((&*cancelled.name, &*cancelled.user, &*cancelled.state), ("\"a|b", "ada", "cancelled"));
        assert_eq!(cancelled.started_at, Time::from_secs(1_790_000_000));
        assert_eq!((cancelled.gpus, cancelled.hosts.names().len()), (Some(16), 2));
        assert_eq!((&*task.id, task.raw_id.as_deref(), task.ended_at), ("42_3", Some("45"), None));
    }

    #[test]
    fn bars_in_several_columns_of_free_text_shift_no_other() {
        let list = "Constraints|End|JobID|JobName|NodeList|Start|SubmitLine|UID|User\n\
            h100|a100|200|7|a|b|gpu[1-2]|100|sbatch -J a|b --wrap x|y|1000|ada\n";
        let [job] = &read(list).unwrap().jobs[..] else { panic!() };
        assert_eq!([&*job.id, &job.name, job.hosts.text(), &job.user], ["7", "a|b", "gpu[1-2]", "ada"]);
    }

    #[test]
    fn any_delimiter_gives_the_same_runs() {
        let plain = LIST.replace("\"a|b", "a");
        let quoted = |line: &str| format!("\"{}\"\n", line.replace('|', "\",\""));
        let saved = [
            plain.replace('|', "|#"),
            format!("$ sacct -p\n{}", plain.replace('\n', "|\n")),
            plain.replace('|', "\t"),
            plain.lines().map(quoted).collect(),
        ];
        for text in saved {
            assert_eq!(read(&text).unwrap().jobs, read(&plain).unwrap().jobs, "{text}");
        }
    }

    #[test]
    fn steps_stand_in_for_a_job_that_has_no_row() {
        let steps = "JobID|Start|End|NodeList\n7.0|100|150|gpu[1-2]\n7.1|160|200|gpu3\n";
        let [job] = &read(steps).unwrap().jobs[..] else { panic!() };
        assert_eq!((&*job.id, job.hosts.text(), job.ended_at), ("7", "gpu[1-3]", Some(Time::from_secs(200))));
    }

    #[test]
    fn a_bad_row_is_named_and_loses_only_itself() {
        let listing = read(&LIST.replace("1790000010", "09/21-16:13")).unwrap();
        assert_eq!(listing.jobs.len(), 1);
        assert_eq!(read(&LIST.replace("gpu[001-002]", "gpu[001-")).unwrap().jobs.len(), 1);
        assert!(listing.left_out[0].starts_with("line 4: \"09/21-16:13\" is not a time"), "{listing:?}");
    }

    #[test]
    fn a_list_that_lacks_a_column_or_its_header_says_how_to_write_one() {
        for (text, cause) in
            [("JobID|JobName|State\n", "line 1: no column NodeList"), ("41|ada\n", "no header")]
        {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(cause) && error.contains("sacct -a"), "{error}");
        }
    }
}
