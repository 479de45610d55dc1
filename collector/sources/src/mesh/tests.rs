//! Hosts on a simulated wire, each with a wall clock of its own. The rig's part `mesh` has real sockets.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::mesh::{Member, PATHS, mirror, peers};
use fabricscope_model::{FactKey, PortRef, Signal, Time};

use super::exchange::{Exchange, MOST_READ, TICK, TICKS_IN_A_ROUND};
use super::identity::{Interface, host_among, rows_here};
use super::message::{Claim, Kind, Message};
use super::rail::Rail;
use super::report::Report;
use super::wire::{Datagram, End, Event, FULL_TTL, Wire};
use super::{List, Settings};
use crate::feed::testing::Capture;

const ONE_WAY: Duration = Duration::from_micros(20);
const ROUTERS: u8 = 3;
/// What a host's sockets hold between them.
const ROOM: usize = 800;

fn address(host: u8, rail: u8) -> IpAddr {
    [10, rail, 0, host].into()
}

/// Even paths cross one spine and odd paths the other.
fn router(ttl: u8, path: u8) -> IpAddr {
    [10, 255, ttl, if ttl == 2 { path % 2 } else { 0 }].into()
}

fn list(nics: &[(u8, u8)]) -> Arc<List> {
    let member = |&(host, rail): &(u8, u8)| Member {
        name: PortRef::new(format!("gpu{host}"), format!("eth{rail}")),
        address: address(host, rail),
        rail: None,
        leaf: None,
    };
    Arc::new(List::new(nics.iter().map(member).collect(), [(router(2, 0), "spine0".into())]))
}

fn two_hosts() -> Arc<List> {
    list(&[(0, 0), (0, 1), (1, 0), (1, 1)])
}

#[derive(Clone, Copy)]
struct Sent {
    end: End,
    to: IpAddr,
    message: Message,
    ttl: u8,
}

#[derive(Default)]
struct Machine {
    now: Time,
    /// How far its wall clock is ahead.
    skew: Duration,
    inbox: VecDeque<(Time, End, Event)>,
    outbox: Vec<Sent>,
}

impl Wire for Machine {
    fn now(&self) -> Time {
        self.now
    }

    fn receive(&mut self) -> Option<(End, Event)> {
        let position = self.inbox.iter().position(|(at, ..)| *at <= self.now)?;
        self.inbox.remove(position).map(|(_, end, event)| (end, event))
    }

    fn send(&mut self, end: End, to: IpAddr, message: &Message, ttl: u8) -> io::Result<Option<Time>> {
        self.outbox.push(Sent { end, to, message: Message::decode(&message.encode()).unwrap(), ttl });
        Ok(Some(self.now + self.skew))
    }
}

struct Host {
    list: Arc<List>,
    machine: Machine,
    exchange: Exchange,
    is_frozen: bool,
    clock_has_stepped: bool,
}

impl Host {
    fn open(&mut self, address: IpAddr) {
        let (row, now) = (self.list.row_at(address).unwrap(), self.machine.now);
        let mut rail = Rail::new(row, &peers(self.list.members())[row], &self.list, now);
        rail.set_link(now, true);
        self.exchange.rails.push(rail);
    }

    fn row_of_open(&self, address: IpAddr) -> Option<usize> {
        self.list.row_at(address).filter(|&row| self.exchange.rails.iter().any(|rail| rail.row() == row))
    }
}

/// What the network does with a packet: how long it takes, or `None` to drop it.
type Fate<'a> = &'a mut dyn FnMut(&Sent) -> Option<Duration>;

struct Cluster {
    now: Time,
    hosts: Vec<Host>,
    traces: usize,
}

impl Cluster {
    /// Two hosts with two rails, which have been at ease for a while.
    fn new() -> Self {
        let mut cluster = Self { now: Time::from_secs(1000), hosts: Vec::new(), traces: 0 };
        (0..2).for_each(|host| cluster.start(host, two_hosts(), &[0, 1]));
        cluster.run(12);
        cluster
    }

    fn start(&mut self, number: u8, list: Arc<List>, rails: &[u8]) {
        let skew = Duration::from_secs(3600 * u64::from(number));
        let (machine, exchange) =
            (Machine { now: self.now, skew, ..Machine::default() }, Exchange::new(list.clone(), self.now));
        let mut host = Host { list, machine, exchange, is_frozen: false, clock_has_stepped: false };
        rails.iter().for_each(|&rail| host.open(address(number, rail)));
        self.hosts.truncate(number.into());
        self.hosts.push(host);
    }

    fn run(&mut self, seconds: usize) {
        self.tick(seconds * TICKS_IN_A_ROUND, &mut |_| Some(ONE_WAY));
    }

    fn run_dropping(&mut self, seconds: usize, mut drops: impl FnMut(&Sent) -> bool) {
        self.tick(seconds * TICKS_IN_A_ROUND, &mut |sent| (!drops(sent)).then_some(ONE_WAY));
    }

    fn tick(&mut self, ticks: usize, fate: Fate) {
        for number in (0..ticks).flat_map(|_| 0..2) {
            self.now = self.now + TICK / 2;
            let host = &mut self.hosts[number];
            host.machine.now = self.now;
            if !host.is_frozen {
                host.exchange.tick(&mut host.machine, !std::mem::take(&mut host.clock_has_stepped));
            }
            for sent in std::mem::take(&mut host.machine.outbox) {
                self.traces += usize::from(sent.message.kind == Kind::Trace);
                fate(&sent).into_iter().for_each(|delay| self.carry(number, sent, self.now + delay));
            }
        }
    }

    fn carry(&mut self, sender: usize, Sent { end, to, message, ttl }: Sent, at: Time) {
        if ttl <= ROUTERS {
            let expired = Event::Expired { router: router(ttl, end.path), quoted: None };
            return self.hosts[sender].machine.inbox.push_back((at, end, expired));
        }
        let from = self.hosts[sender].list.members()[end.row].address;
        let receiver = &mut self.hosts[1 - sender];
        if let Some(row) = receiver.row_of_open(to).filter(|_| receiver.machine.inbox.len() < ROOM) {
            let datagram =
                Datagram { from, message, stamp: Some(at + receiver.machine.skew), ttl: Some(ttl - ROUTERS) };
            receiver.machine.inbox.push_back((
                at,
                End { row, path: mirror(end.path) },
                Event::Datagram(datagram),
            ));
        }
    }

    /// What a host would publish now.
    fn results(&mut self, number: usize) -> Arc<Capture> {
        let (Host { list, exchange, .. }, capture) = (&mut self.hosts[number], Arc::new(Capture::default()));
        let (name, interval, labels) = (None, Duration::from_secs(1), Default::default());
        let settings = Settings { list: list.clone(), dscp: 26, first_port: 9781, name, interval, labels };
        Report::new(&settings, "gpu".into(), capture.clone()).publish(exchange, list, self.now);
        capture
    }

    fn value(&mut self, host: usize, port: &str, signal: Signal) -> Option<f64> {
        self.results(host).value(port, signal, None)
    }

    fn lost(&self) -> u64 {
        let rails = self.hosts.iter().flat_map(|host| &host.exchange.rails);
        rails.flat_map(|rail| rail.paths.iter().flatten()).map(|path| path.lost).sum()
    }

    fn route(&self, path: usize) -> String {
        let Host { list, exchange, .. } = &self.hosts[0];
        exchange.rails[0].routes.route(path, &exchange.rails[0].paths, list)
    }

    /// Gives the first host `count` copies of a datagram, and returns what it answers in one tick.
    fn answers_to(&mut self, from: IpAddr, kind: Kind, count: usize) -> usize {
        let claim = Claim { attentive: Duration::ZERO, behind: Duration::ZERO, list: 0, working: 0 };
        let message = Message { kind, sequence: 7, hold: None, claim };
        let event = Event::Datagram(Datagram { from, message, stamp: None, ttl: Some(FULL_TTL) });
        self.hosts[0].machine.inbox.extend(vec![(self.now, End { row: 0, path: 0 }, event); count]);
        let mut answers = 0;
        self.tick(1, &mut |sent| {
            answers += usize::from((sent.message.kind, sent.message.sequence) == (Kind::Answer, 7));
            Some(ONE_WAY)
        });
        answers
    }
}

fn is_of_second_rail(sent: &Sent) -> bool {
    sent.end.row % 2 == 1
}

#[test]
fn the_round_trip_leaves_out_the_responders_hold_and_needs_no_common_clock() {
    let results = Cluster::new().results(0);
    for signal in [Signal::MeshRttP50Seconds, Signal::MeshRttP99Seconds] {
        assert_eq!(results.value("eth1", signal, None), Some(40e-6));
    }
    assert_eq!(results.value("eth1", Signal::MeshPathRttSeconds, Some(15)), Some(40e-6));
    assert_eq!(results.value("eth1", Signal::MeshSent, None), Some(192.0));
    assert_eq!(results.value("eth1", Signal::MeshLost, None), Some(0.0));
    let timed = results.value("eth1", Signal::MeshRttProbes, Some(2)).unwrap();
    assert!(timed >= 172.0, "{timed}");
    assert_eq!(results.value("eth1", Signal::MeshRttSumSeconds, None), Some(timed * 40_000.0 / 1e9));
    assert_eq!(results.fact(Some("eth1"), FactKey::MeshName).as_deref(), Some("gpu0 eth1"));
    assert_eq!(results.fact(Some("eth1"), FactKey::MeshPeer).as_deref(), Some("gpu1 eth1"));
}

#[test]
fn each_dropped_probe_or_answer_is_one_loss() {
    let (mut cluster, mut seen, mut dropped) = (Cluster::new(), 0, 0);
    cluster.run_dropping(30, |sent| {
        seen += 1;
        let drops = seen % 19 == 0 && sent.message.kind != Kind::Trace;
        dropped += u64::from(drops);
        drops
    });
    cluster.run(5);
    assert!(dropped > 100);
    assert_eq!(cluster.lost(), dropped);
}

#[test]
fn a_slow_answer_is_a_long_round_trip_and_no_loss() {
    let mut cluster = Cluster::new();
    let delay = |sent: &Sent| if is_of_second_rail(sent) { Duration::from_millis(800) } else { ONE_WAY };
    cluster.tick(20 * TICKS_IN_A_ROUND, &mut |sent| Some(delay(sent)));
    assert_eq!((cluster.lost(), cluster.value(0, "eth1", Signal::MeshRttP50Seconds)), (0, Some(1.6)));
}

#[test]
fn one_rail_vouches_for_a_host_whose_other_rail_is_dead() {
    let mut cluster = Cluster::new();
    cluster.run_dropping(10, is_of_second_rail);
    assert!(cluster.value(0, "eth1", Signal::MeshLost) > Some(100.0));
    assert_eq!(cluster.value(0, "eth0", Signal::MeshLost), Some(0.0));
    assert_eq!(cluster.value(0, "eth1", Signal::MeshRttP50Seconds), None);
}

#[test]
fn a_freeze_of_any_length_is_neither_loss_nor_delay_at_either_end() {
    for ticks in [1, 2, 3, 4, 5, 7, 8, 9, 13, 33, 250] {
        let mut cluster = Cluster::new();
        // Between freezes it gets one tick, as if it were starved.
        for _ in 0..4 {
            for (is_frozen, ticks) in [(true, ticks), (false, 1)] {
                cluster.hosts[1].is_frozen = is_frozen;
                cluster.tick(ticks, &mut |_| Some(ONE_WAY));
            }
        }
        cluster.run(5);
        assert_eq!((cluster.lost(), cluster.hosts[1].exchange.is_flooded), (0, false), "{ticks}");
        for host in 0..2 {
            assert_eq!(cluster.value(host, "eth0", Signal::MeshRttP99Seconds), Some(40e-6), "{ticks}");
        }
    }
}

#[test]
fn a_reboot_whose_second_rail_comes_up_late_is_no_loss() {
    for seconds_away in [0, 3, 60] {
        let mut cluster = Cluster::new();
        cluster.start(1, two_hosts(), &[]);
        cluster.run(seconds_away);
        cluster.start(1, two_hosts(), &[0]);
        cluster.run(60);
        cluster.hosts[1].open(address(1, 1));
        cluster.run_dropping(15, is_of_second_rail);
        cluster.run(10);
        assert_eq!(cluster.lost(), 0, "{seconds_away}");
        assert_eq!(cluster.value(0, "eth1", Signal::MeshRttP50Seconds), Some(40e-6));
    }
}

#[test]
fn a_link_that_is_up_before_its_agent_notices_vouches_for_nothing() {
    let mut cluster = Cluster::new();
    cluster.hosts[1].exchange.rails[1].set_link(cluster.now, false);
    cluster.run_dropping(15, is_of_second_rail);
    cluster.run(3);
    cluster.hosts[1].exchange.rails[1].set_link(cluster.now, true);
    cluster.run(10);
    assert_eq!((cluster.lost(), cluster.value(1, "eth1", Signal::MeshRttP50Seconds)), (0, Some(40e-6)));
}

#[test]
fn a_rail_that_is_dead_from_the_start_is_loss_in_the_end() {
    let mut cluster = Cluster::new();
    cluster.start(1, two_hosts(), &[0, 1]);
    cluster.run_dropping(40, is_of_second_rail);
    assert!((0..2).all(|host| cluster.value(host, "eth1", Signal::MeshLost) > Some(100.0)));
}

#[test]
fn a_nic_that_the_peers_list_lacks_loses_nothing() {
    let mut cluster = Cluster::new();
    cluster.start(1, list(&[(0, 0), (1, 0), (1, 1)]), &[0, 1]);
    cluster.run(60);
    assert_eq!(cluster.lost(), 0);
    assert!(cluster.hosts[0].exchange.rails[0].paths.iter().flatten().all(|path| path.has_other_list));
    assert_eq!(cluster.value(1, "eth1", Signal::MeshLost), None, "it has nobody to probe");
}

#[test]
fn a_probe_that_the_peers_host_refuses_is_not_lost() {
    let mut cluster = Cluster::new();
    for _ in 0..10 {
        cluster.run_dropping(1, |sent| sent.to == address(1, 1) && sent.message.kind == Kind::Probe);
        let refusal = (cluster.now, End { row: 1, path: 0 }, Event::Refused(address(1, 1)));
        cluster.hosts[0].machine.inbox.push_back(refusal);
    }
    assert_eq!(cluster.lost(), 0);
}

#[test]
fn a_step_of_either_wall_clock_is_no_round_trip() {
    for host in 0..2 {
        let mut cluster = Cluster::new();
        cluster.hosts[host].machine.skew += Duration::from_millis(10);
        cluster.hosts[host].clock_has_stepped = true;
        cluster.run(3);
        for rail in cluster.hosts.iter().flat_map(|host| &host.exchange.rails) {
            assert_eq!(rail.histogram.buckets.iter().sum::<u64>(), rail.histogram.buckets[2]);
        }
    }
}

#[test]
fn only_a_listed_nics_probe_is_answered_and_a_flood_only_in_part() {
    let (mut cluster, peer) = (Cluster::new(), address(1, 0));
    assert_eq!(cluster.answers_to(peer, Kind::Probe, 1), 1);
    for (from, kind) in
        [(address(9, 0), Kind::Probe), (router(2, 0), Kind::Probe), (peer, Kind::Answer), (peer, Kind::Trace)]
    {
        assert_eq!(cluster.answers_to(from, kind, 1), 0, "{from} {kind:?}");
    }
    assert!((1..=2 * MOST_READ).contains(&cluster.answers_to(peer, Kind::Probe, 2000)));
    cluster.run(10);
    assert_eq!((cluster.hosts[0].exchange.is_flooded, cluster.lost()), (true, 0));
}

#[test]
fn an_answer_with_another_sequence_answers_nothing() {
    let mut cluster = Cluster::new();
    let answered =
        |cluster: &mut Cluster| cluster.results(0).value("eth0", Signal::MeshPathAnswered, Some(0));
    cluster.hosts[1].is_frozen = true;
    cluster.run(2);
    let before = answered(&mut cluster);
    cluster.answers_to(address(1, 0), Kind::Answer, 1);
    assert_eq!(answered(&mut cluster), before);
}

#[test]
fn routes_are_named_soon_asked_for_seldom_and_kept_through_silence() {
    let mut cluster = Cluster::new();
    assert_eq!([cluster.route(0), cluster.route(15)], ["spine0", "10.255.2.1"]);
    assert_eq!(cluster.results(0).fact(Some("eth0"), FactKey::MeshGateway).as_deref(), Some("10.255.1.0"));
    let (nics, hops) = (4, PATHS + 1);
    cluster.run(45);
    assert_eq!(cluster.traces, nics * hops);
    cluster.run_dropping(300, |sent| sent.message.kind == Kind::Trace);
    assert_eq!(cluster.route(0), "spine0");
    assert!(cluster.traces <= nics * hops * 10, "{}", cluster.traces);
}

#[test]
fn a_switch_that_never_answers_is_a_star_unless_the_peer_is_unheard_too() {
    for (peers_rails, route) in [(&[0, 1][..], "*"), (&[], "")] {
        let mut cluster = Cluster::new();
        cluster.start(0, two_hosts(), &[0, 1]);
        cluster.start(1, two_hosts(), peers_rails);
        cluster.run_dropping(30, |sent| sent.ttl == 2);
        assert_eq!(cluster.route(0), route);
    }
}

#[test]
fn a_host_with_rows_of_two_is_the_one_of_its_name_or_else_the_one_with_more() {
    let list = two_hosts();
    let addresses = [address(0, 0), address(1, 0), address(1, 1), address(9, 0)];
    let here = rows_here(&list, addresses.map(|address| (address, Interface::default())).into());
    let name =
        |called| host_among(&list, &here, called).map(|host| list.members()[host].name.device.to_string());
    assert_eq!([name("GPU0.example.net"), name("node")], [Some("gpu0".into()), Some("gpu1".into())]);
}
