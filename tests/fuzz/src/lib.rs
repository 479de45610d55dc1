//! Each parser that we wrote, as a function of arbitrary bytes. None may panic, hang or give a value that is no
//! number. `tests/fuzz/run` fuzzes them; `cargo test` runs seeded edits of their seeds, and past findings.

mod others;
mod seeds;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;

use fabricscope_engine::{Engine, Rules};
use fabricscope_model::{Batch, Input, Quality, Record, Time};
use fabricscope_recording::{Entry, Recording, cabling, counters};
use fabricscope_sources::profile::Dialect;
use fabricscope_sources::scrape::StoredPages;
use fabricscope_sources::{TomlFile, dial_in, gnmi, host, import, infiniband, mesh, scrape, snmp};
use tempfile::NamedTempFile;

use crate::seeds::{PROFILES, SEPARATOR};

/// One parser.
pub struct Target {
    /// Its name for `tests/fuzz/run`, and the start of its findings' names.
    pub name: &'static str,
    /// Parses an input, and counts what came of it.
    pub run: fn(&[u8]) -> usize,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: [Target; 16] = [
    Target { name: "gnmi", run: notifications, seeds: seeds::notifications },
    Target { name: "profile", run: profile, seeds: seeds::profiles },
    Target { name: "eeprom", run: eeprom, seeds: seeds::modules },
    Target { name: "mad", run: datagrams, seeds: seeds::datagrams },
    Target { name: "exposition", run: pages, seeds: seeds::pages },
    Target { name: "csv", run: tables, seeds: seeds::tables },
    Target { name: "log", run: log, seeds: seeds::logs },
    Target { name: "jobs", run: job_list, seeds: seeds::job_lists },
    Target { name: "nccl", run: nccl_log, seeds: seeds::nccl_logs },
    Target { name: "imported", run: imported_pages, seeds: others::pages },
    Target { name: "messages", run: messages, seeds: others::messages },
    Target { name: "saved", run: saved_messages, seeds: others::saved_messages },
    Target { name: "otlp", run: otlp, seeds: others::otlp_requests },
    Target { name: "cabling", run: plan, seeds: others::plans },
    Target { name: "probe", run: probe, seeds: seeds::probes },
    Target { name: "mesh", run: mesh_list, seeds: seeds::mesh_lists },
];

fn parts(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let (part, rest) =
            Some(input).filter(|input| !input.is_empty())?.split_at(end.unwrap_or(input.len()));
        input = rest.get(SEPARATOR.len()..).unwrap_or_default();
        Some(part)
    })
}

fn file(content: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("a temporary file");
    file.write_all(content).expect("room for a temporary file");
    file
}

fn count(batches: impl IntoIterator<Item = Batch>) -> usize {
    let check = |batch: Batch| {
        for (series, sample) in batch.named().filter(|(_, sample)| sample.quality != Quality::Gone) {
            assert!(sample.value.to_f64(series.signal.kind()).is_finite(), "{series:?} is {sample:?}");
        }
        batch.samples.len() + batch.facts.len()
    };
    batches.into_iter().map(check).sum()
}

/// What a file holds goes on to the engine, which must bear any time and any value.
fn diagnose(records: impl Iterator<Item = Record>) -> usize {
    let (mut engine, mut samples) = (Engine::new("default".into()), 0);
    for record in records {
        engine.apply(&record);
        if let Input::Batch(batch) = record.input {
            samples += batch.samples.len();
        }
    }
    engine.finish();
    samples
}

/// The first byte picks the profile.
fn notifications(input: &[u8]) -> usize {
    let Some((&choice, responses)) = input.split_first() else { return 0 };
    let profile = PROFILES.gnmi.iter().nth(usize::from(choice) % PROFILES.gnmi.iter().count());
    profile.and_then(|profile| gnmi::fuzz::read(profile, parts(responses)).ok()).map_or(0, count)
}

/// The text as each kind of profile, with the path templates, OIDs and mappings in it, and as rules.
fn profile(input: &[u8]) -> usize {
    fn outputs<D: Dialect>(file: &TomlFile, table: &toml::Table) -> usize {
        file.decode::<D>(&[], table.clone().into()).map_or(0, |dialect| dialect.outputs().len())
    }
    let file = TomlFile::new("fuzz.toml".into(), String::from_utf8_lossy(input).into());
    let Ok(mut table) = file.table() else { return 0 };
    table.retain(|key, _| key != "about" && key != "extends");
    outputs::<gnmi::Dialect>(&file, &table)
        + outputs::<snmp::Dialect>(&file, &table)
        + outputs::<host::Dialect>(&file, &table)
        + usize::from(Rules::parse(file.text()).is_ok())
}

fn eeprom(input: &[u8]) -> usize {
    let readings = host::fuzz::module(input).unwrap_or_default();
    assert!(readings.iter().all(|reading| reading.is_finite()), "{readings:?}");
    readings.len()
}

fn datagrams(input: &[u8]) -> usize {
    infiniband::fuzz::read(parts(input)).map_or(0, count)
}

fn any_target() -> fabricscope_sources::Target {
    fabricscope_sources::Target::new(fabricscope_sources::Address::Host)
}

fn pages(input: &[u8]) -> usize {
    let mut reader =
        StoredPages::new("gpu001:9100", &any_target(), &PROFILES).expect("the built-in profiles");
    let read = |(second, page)| reader.read(&String::from_utf8_lossy(page), Time::from_secs(second)).ok();
    count((0..).zip(parts(input)).filter_map(read).flatten())
}

/// The bytes as a cabling file if they speak of peers, else as a counter file.
fn tables(input: &[u8]) -> usize {
    if input.windows(4).any(|word| word == b"peer") {
        return plan(input);
    }
    let counters = counters::from_reader(Path::new("fuzz.csv"), input, "default");
    counters.map_or(0, |counters| diagnose(counters.records.flatten()))
}

fn plan(input: &[u8]) -> usize {
    cabling::read(file(input).path()).map_or(0, |cables| cables.len())
}

fn imported_pages(input: &[u8]) -> usize {
    count(scrape::fuzz::imported_pages(&PROFILES, parts(input)))
}

/// The reader has a thread of its own, whose panic comes as an error.
fn imported(records: import::Records) -> usize {
    let is_a_panic = |error: &anyhow::Error| error.to_string().contains("panicked");
    diagnose(records.filter_map(|record| record.inspect_err(|error| assert!(!is_a_panic(error))).ok()))
}

fn messages(input: &[u8]) -> usize {
    let message =
        |payload: &[u8]| Ok(import::Message { key: "leaf01:::a".into(), payload: payload.into(), at: None });
    let partition = parts(input).map(message).collect::<Vec<_>>().into_iter();
    imported(import::topic_records(vec![partition], "default", any_target(), PROFILES.clone()))
}

fn saved_messages(input: &[u8]) -> usize {
    import::file_records(file(input).path(), "default", any_target(), PROFILES.clone()).map_or(0, imported)
}

fn otlp(input: &[u8]) -> usize {
    count(dial_in::fuzz_otlp(&PROFILES, parts(input)))
}

fn log(input: &[u8]) -> usize {
    let file = file(&fabricscope_recording::fuzz::frame(parts(input)).expect("a vector takes all"));
    let Ok(recording) = Recording::open(file.path()) else { return 0 };
    let _refusal_is_fine = (recording.span(), recording.incidents());
    diagnose(recording.entries(None, None).with_kept().map_while(Result::ok).filter_map(
        |entry| match entry {
            Entry::Record(record) | Entry::InForce(record) => Some(record),
            Entry::Checkpoint(_) | Entry::Loss(_) | Entry::Thinned(..) | Entry::Kept(_) => None,
        },
    ))
}

/// What is understood must also be said again in the same size, as an answer is.
fn probe(input: &[u8]) -> usize {
    let Some(again) = mesh::fuzz_message(input) else { return 0 };
    assert_eq!((again.len(), mesh::fuzz_message(&again).as_ref()), (input.len(), Some(&again)));
    1
}

/// On to the choice of peers.
fn mesh_list(input: &[u8]) -> usize {
    let list = fabricscope_settings::read_mesh_list(file(input).path());
    list.map_or(0, |list| fabricscope_model::mesh::peers(list.members()).iter().flatten().flatten().count())
}

fn job_list(input: &[u8]) -> usize {
    let listing = fabricscope_schedulers::slurm::parse(&String::from_utf8_lossy(input));
    listing.map_or(0, |listing| listing.jobs.len())
}

fn nccl_log(input: &[u8]) -> usize {
    let failure = fabricscope_analysis::nccl::scan(input, &jiff::tz::TimeZone::UTC);
    usize::from(failure.is_ok_and(|failure| failure.is_some()))
}
