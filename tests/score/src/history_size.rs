//! The size of a month of history, and a year of it for a larger fabric, for the benchmark to open.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fabricscope_history::{Piece, Rollup, Span, Store};
use fabricscope_model::{Cable, PortRef, Time};
use fabricscope_recording::cabling;
use fabricscope_sim::Ageing;

use crate::repairs::Followed;

const DAY: Duration = Duration::from_secs(86_400);
const MEASURED_LINKS: usize = 2000;
const MEASURED_DAYS: usize = 30;
const YEAR_DAYS: u32 = 365;

/// The command's flags.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write `month/`, the data folder `year/`, and `links.csv` for one pod of that
    folder: PathBuf,
    /// The year has at least so many ports, as copies of the measured fabric
    #[arg(long, default_value_t = 100_000)]
    ports: usize,
}

/// Runs the command, and prints the month's bytes and its port-days.
pub fn run(Args { folder, ports }: &Args) -> Result<()> {
    let mut followed = Followed::new(Ageing::new(0, MEASURED_LINKS, MEASURED_DAYS as u32 + 2));
    while followed.next_day().is_some() {}
    // The first day is only part of one.
    let (month, store) = (&followed.archive.held[1..=MEASURED_DAYS], Store::in_folder(&folder.join("month")));
    month.iter().try_for_each(|piece| store.write(piece).map(drop))?;
    let bytes = fs::read_dir(folder.join("month/history"))?
        .map(|file| Ok(file?.metadata()?.len()))
        .sum::<Result<u64>>()?;
    let pod_ports = month.iter().map(|piece| piece.rollups.len()).min().unwrap_or(1);
    println!("{bytes} {}", pod_ports * MEASURED_DAYS);

    let today = (Time::default() + SystemTime::UNIX_EPOCH.elapsed()?).floor(DAY);
    let (pods, store) = (ports.div_ceil(pod_ports), Store::in_folder(&folder.join("year")));
    for (day, piece) in (0..YEAR_DAYS).zip(month.iter().cycle()) {
        store.write(&copied(piece, pods, today - (YEAR_DAYS - day) * DAY))?;
    }
    let ends = month[0]
        .rollups
        .iter()
        .filter_map(|row| Some([row.name(), row.peer.clone()?]))
        .filter(|[end, peer]| end < peer);
    let cables: Vec<_> = ends
        .map(|ends| ends.map(|end| in_pod(pods / 2, end)))
        .map(|[end, peer]| Cable::between(end, peer))
        .collect();
    Ok(cabling::write(File::create(folder.join("links.csv"))?, &cables)?)
}

/// A host sorts far from its switch, as in a real fabric.
fn in_pod(pod: usize, end: PortRef) -> PortRef {
    PortRef::new(format!("{}-pod{pod}", end.device), end.port)
}

fn copied(piece: &Piece, pods: usize, day: Time) -> Piece {
    let moved = |time: Time| day + time.since(piece.span.from);
    let copy = |(pod, row): (usize, &Rollup)| {
        let (PortRef { device, port }, peer) =
            (in_pod(pod, row.name()), row.peer.clone().map(|peer| in_pod(pod, peer)));
        let serial = row.serial.as_ref().map(|serial| format!("{serial}-{pod}").into());
        Rollup { device, port, peer, serial, from: moved(row.from), to: moved(row.to), ..row.clone() }
    };
    let mut rollups: Vec<_> =
        (0..pods).flat_map(|pod| piece.rollups.iter().map(move |row| (pod, row))).map(copy).collect();
    rollups.sort_by(|a, b| (&a.device, &a.port).cmp(&(&b.device, &b.port)));
    Piece { span: Span { from: day, to: moved(piece.span.to) }, rollups }
}
