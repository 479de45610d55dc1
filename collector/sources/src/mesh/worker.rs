//! The mesh's thread: keeps the sockets in step with the host's interfaces, ticks, and publishes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use fabricscope_model::mesh::{PATHS, Peers, peers};
use fabricscope_model::{Name, Sink, Time, host_key, short_host_name};
use tokio::sync::watch;

use super::Settings;
use super::clock::{self, Comparison};
use super::exchange::{Exchange, TICK};
use super::identity::{self, Interface};
use super::path::Path;
use super::rail::Rail;
use super::report::Report;
use super::socket::Sockets;

/// How often the host's interfaces are listed.
const LOOK_EVERY: Duration = Duration::from_secs(3);

const NOT_LISTED: &str = "no address of this host is in the mesh's list; add its NICs, or bring them up";
const NO_PEERS: &str =
    "it probes nobody, since the list has no other host on its rail; see the column `rail`";
const NOT_TIED: &str = "its probes follow the routing table, which may choose another NIC; \
    to tie them to this one, Linux before 5.7 needs CAP_NET_RAW";
const FLOODED: &str = "more packets reach the mesh's ports than it reads, and no loss is counted meanwhile";

/// One of the rows that the list gives this host.
struct Nic {
    row: usize,
    peers: Peers,
    /// The index of the interface that its sockets were opened on, and whether they could be tied to it.
    opened: Option<(usize, bool)>,
}

pub(super) struct Worker {
    settings: Settings,
    host_name: Name,
    alias: watch::Sender<Option<Name>>,
    nics: Vec<Nic>,
    sockets: Sockets,
    exchange: Exchange,
    report: Report,
}

/// Whether `due` has come, in which case it moves on by one `period`. What was missed is not made up for.
fn take_turn(due: &mut Time, period: Duration, now: Time) -> bool {
    let has_come = *due <= now;
    if has_come {
        *due = if *due + period > now { *due + period } else { now + period };
    }
    has_come
}

impl Worker {
    /// It looks for this host's NICs at once, so that the host's name is settled before its counters are read.
    pub fn new(
        settings: Settings,
        sink: Arc<dyn Sink>,
        alias: watch::Sender<Option<Name>>,
    ) -> io::Result<Self> {
        let host_name: Name = short_host_name(&rustix::system::uname().nodename().to_string_lossy()).into();
        let device = settings.name.clone().or_else(|| alias.borrow().clone()).unwrap_or(host_name.clone());
        let mut worker = Self {
            host_name,
            alias,
            nics: Vec::new(),
            sockets: Sockets::new(settings.dscp, settings.first_port)?,
            exchange: Exchange::new(settings.list.clone(), clock::steady()),
            report: Report::new(&settings, device, sink),
            settings,
        };
        worker.look();
        worker.publish();
        Ok(worker)
    }

    /// Runs until the sender of `stop` sends or is dropped.
    pub fn run(mut self, stop: &Receiver<()>) {
        if catch_unwind(AssertUnwindSafe(|| self.tick_until(stop))).is_err() {
            self.report.fail("the mesh's thread panicked; this is a bug in fabricscope");
        }
    }

    fn tick_until(&mut self, stop: &Receiver<()>) {
        let (start, interval, mut clocks) = (clock::steady(), self.settings.interval, Comparison::take());
        let (mut tick_due, mut look_due, mut results_due) = (start, start + LOOK_EVERY, start + interval);
        loop {
            match stop.recv_timeout(tick_due.min(results_due).since(clock::steady())) {
                Ok(()) => return self.report.withdraw(),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let now = clock::steady();
            if take_turn(&mut tick_due, TICK, now) {
                let earlier = std::mem::replace(&mut clocks, Comparison::take());
                self.exchange.tick(&mut self.sockets, clocks.agrees_with(earlier));
            }
            if take_turn(&mut look_due, LOOK_EVERY, now) {
                self.look();
            }
            if take_turn(&mut results_due, interval, now) {
                self.publish();
            }
        }
    }

    fn publish(&mut self) {
        if !self.exchange.rails.is_empty() {
            self.report.publish(&mut self.exchange, &self.settings.list, clock::steady());
        }
    }

    /// Opens and closes sockets as addresses have come and gone, and says what is amiss.
    fn look(&mut self) {
        let (mut notes, list) = (Vec::new(), self.settings.list.clone());
        match identity::addresses().map(|addresses| identity::rows_here(&list, addresses)) {
            Ok(here) => {
                self.identify(&here);
                notes.extend(self.foreign_rows(&here));
                for position in 0..self.nics.len() {
                    let row = self.nics[position].row;
                    let remarks = self.follow(position, here.get(&row)).unwrap_or_else(|why| vec![why]);
                    notes.extend(
                        remarks.iter().map(|text| format!("{}: {text}", list.members()[row].name.port)),
                    );
                }
            }
            Err(error) => notes.push(format!("cannot list this host's addresses: {}", error.desc())),
        }
        notes.extend(std::mem::take(&mut self.exchange.is_flooded).then(|| FLOODED.to_owned()));
        if self.exchange.rails.is_empty() {
            self.report.set_notes(Vec::new());
            self.report.fail(&if notes.is_empty() { NOT_LISTED.into() } else { notes.join("; ") });
        } else {
            self.report.set_notes(notes);
        }
    }

    /// Settles which of the list's hosts this is. That stands while it has no listed address at all.
    fn identify(&mut self, here: &BTreeMap<usize, Interface>) {
        let (list, given) = (&self.settings.list, self.settings.name.as_ref());
        let Some(host) = identity::host_among(list, here, given.unwrap_or(&self.host_name)) else { return };
        if self.nics.first().is_some_and(|nic| nic.row == host) {
            return;
        }
        self.exchange.rails.drain(..).for_each(|rail| self.sockets.close(rail.row()));
        let all_peers = peers(list.members());
        self.nics = list.rows_of(host).map(|row| Nic { row, peers: all_peers[row], opened: None }).collect();

        let listed = &list.members()[host].name.device;
        let alias = (host_key(listed) != host_key(&self.host_name)).then(|| listed.clone());
        self.report.rename(given.or(alias.as_ref()).unwrap_or(&self.host_name));
        self.alias.send_replace(alias);
    }

    fn foreign_rows(&self, here: &BTreeMap<usize, Interface>) -> Vec<String> {
        let foreign = here.iter().filter(|(row, _)| self.nics.iter().all(|nic| nic.row != **row));
        let note = |(&row, interface): (&usize, &Interface)| {
            let member = &self.settings.list.members()[row];
            format!(
                "{} has {}, which the list gives to {}; it is not used",
                interface.name, member.address, member.name
            )
        };
        foreign.map(note).collect()
    }

    /// Keeps one NIC's sockets on the interface that has its address. Gives its notes, or why it has no sockets.
    fn follow(&mut self, position: usize, interface: Option<&Interface>) -> Result<Vec<String>, String> {
        let (Nic { row, peers, opened }, list) = (&mut self.nics[position], &self.settings.list);
        let (row, address, now) = (*row, list.members()[*row].address, clock::steady());
        if opened.take_if(|(index, _)| interface.is_none_or(|interface| interface.index != *index)).is_some()
        {
            self.sockets.close(row);
            self.exchange.rails.retain(|rail| rail.row() != row);
        }
        let interface = interface.ok_or_else(|| format!("no interface has its address, {address}"))?;
        if opened.is_none() {
            let is_tied =
                self.sockets.open(row, address, interface.carries_packets.then_some(&interface.name))?;
            *opened = Some((interface.index, is_tied));
            self.exchange.rails.push(Rail::new(row, peers, list, now));
        }
        let mut notes = Vec::from_iter(opened.filter(|(_, is_tied)| !is_tied).map(|_| NOT_TIED.to_owned()));
        for rail in self.exchange.rails.iter_mut().filter(|rail| rail.row() == row) {
            rail.set_link(now, interface.has_link);
            match interface.has_link {
                true => notes.extend(troubles(rail, self.settings.first_port, now)),
                false => notes.push("it sends no probes while it has no link".into()),
            }
        }
        Ok(notes)
    }
}

/// What keeps a NIC's probes from telling anything.
fn troubles(rail: &mut Rail, first_port: u16, now: Time) -> impl Iterator<Item = String> + use<> {
    let unsent = rail.send_error.take().map(|error| format!("cannot send probes: {error}"));
    let paths = || rail.paths.iter().flatten();
    let peers_where = |holds: &dyn Fn(&Path) -> bool| {
        let names: BTreeSet<_> = paths().filter(|path| holds(path)).map(|path| &*path.peer_name).collect();
        (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
    };
    let is_silent = |path: &Path| paths().all(|other| other.peer != path.peer || other.is_quiet(now));
    let silent = peers_where(&is_silent).map(|names| {
        let last_port = usize::from(first_port) + PATHS - 1;
        format!("no answer from {names}; check their agents, the routes, and that UDP {first_port} to {last_port} are open")
    });
    let differing =
        peers_where(&|path| path.has_other_list).map(|names| format!("the list differs at {names}"));
    let alone = paths().next().is_none().then(|| NO_PEERS.to_owned());
    [alone, unsent, silent, differing].into_iter().flatten()
}
