//! The reader against a fabric in memory, for what ibsim cannot show.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use fabricscope_model::{FactKey, Quality, Signal};

use super::bus::Received;
use super::mad::{Address, Mad};
use super::*;
use crate::Target;
use crate::feed::testing::Capture;

/// Offset, width and value.
type Field = (usize, usize, u64);

#[derive(Default)]
struct Node {
    description: &'static str,
    /// 0 for an adapter.
    switch_ports: u8,
    /// Fields that differ from those of an active 4X NDR port with 64-bit counters at 0, by attribute and port.
    fields: BTreeMap<(u16, u8), Vec<Field>>,
    performance_agent_dead: bool,
}

/// A node's position is its GUID and LID, less one. The first node is the local one.
#[derive(Default)]
struct Subnet {
    nodes: Vec<Node>,
    links: BTreeMap<(usize, u8), (usize, u8)>,
    replies: VecDeque<Received>,
    most_in_flight: usize,
    lost: usize,
    /// If it is not 0, directed routes without it get no answer.
    m_key: u64,
}

impl Subnet {
    /// The first host is the local one. Each hangs on the port of `leaf01` that has its number.
    fn star(hosts: &[&'static str]) -> RefCell<Self> {
        let mut subnet = Self::default();
        subnet.nodes.extend(hosts.iter().map(|description| Node { description, ..Node::default() }));
        subnet.nodes.push(Node { description: "MF0;leaf01:MQM9700/U1", switch_ports: 40, ..Node::default() });
        for host in 0..hosts.len() {
            let (near, far) = ((host, 1), (hosts.len(), host as u8 + 1));
            subnet.links.extend([(near, far), (far, near)]);
        }
        RefCell::new(subnet)
    }

    fn set_on_leaf(&mut self, attribute: u16, port: u8, fields: &[Field]) {
        self.nodes.last_mut().unwrap().fields.insert((attribute, port), fields.to_vec());
    }

    fn answer(&self, to: Address<'_>, request: &Mad) -> Option<Mad> {
        let ((at, entry), port) = match to {
            Address::Lid(lid) => ((usize::from(lid) - 1, 0), request[mad::DATA + 1]),
            Address::Route(_) if self.m_key != 0 && mad::bits(request, 192, 64) != self.m_key => return None,
            Address::Route(_) => {
                let mut hops = request[mad::PATH + 1..][..request[7].into()].iter();
                (hops.try_fold((0, 1), |(at, _), &hop| self.links.get(&(at, hop)).copied())?, request[23])
            }
        };
        let (node, id, attribute) = (&self.nodes[at], at as u64 + 1, mad::bits(request, 128, 16) as u16);
        let (state, physical) = if self.links.contains_key(&(at, port)) { (4, 5) } else { (1, 2) };
        let mut reply = *request;
        let usual = match (to, attribute) {
            (Address::Lid(_), _) if node.performance_agent_dead => return None,
            (Address::Lid(lid), _)
                if lid as usize != self.nodes.len() && !self.links.contains_key(&(at, 1)) =>
            {
                return None;
            }
            (Address::Lid(_), mad::CLASS_PORT_INFO) => vec![(16, 16, 0x5300), (32, 27, 2)],
            (Address::Lid(_), _) => vec![],
            (_, mad::NODE_INFO) => {
                let (kind, ports) = if node.switch_ports > 0 { (2, node.switch_ports) } else { (1, 1) };
                let chip = if node.switch_ports > 0 { 0xd2f2 } else { 0 };
                vec![
                    (16, 8, kind),
                    (24, 8, ports.into()),
                    (96, 64, id),
                    (160, 64, id),
                    (240, 16, chip),
                    (288, 8, entry.into()),
                ]
            }
            (_, mad::PORT_INFO) => {
                let rates =
                    [(232, 8, 0x13), (248, 8, 2), (280, 4, 4), (284, 4, 7), (496, 4, 8), (507, 5, 0xf)];
                [(128, 16, id), (160, 32, 0x4000), (260, 4, state), (264, 4, physical)]
                    .into_iter()
                    .chain(rates)
                    .collect()
            }
            _ => node.description.bytes().enumerate().map(|(n, byte)| (n * 8, 8, byte.into())).collect(),
        };
        for &(offset, width, value) in
            usual.iter().chain(node.fields.get(&(attribute, port)).into_iter().flatten())
        {
            for bit in 0..width {
                let (byte, mask) = (&mut reply[mad::DATA + (offset + bit) / 8], 0x80 >> ((offset + bit) % 8));
                *byte = if value >> (width - 1 - bit) & 1 == 1 { *byte | mask } else { *byte & !mask };
            }
        }
        Some(reply)
    }
}

impl Wire for &RefCell<Subnet> {
    fn send(&mut self, to: Address<'_>, request: &Mad) -> io::Result<()> {
        let subnet = &mut *self.borrow_mut();
        let reply = subnet.answer(to, request);
        subnet.lost += usize::from(reply.is_none());
        subnet.replies.push_back(Received { mad: reply.unwrap_or(*request), lost: reply.is_none() });
        subnet.most_in_flight = subnet.most_in_flight.max(subnet.replies.len());
        Ok(())
    }

    /// The newest first, since replies come in any order.
    fn receive(&mut self) -> io::Result<Option<Received>> {
        Ok(self.borrow_mut().replies.pop_back())
    }
}

struct Reader<'a> {
    bus: Bus<'a, &'a RefCell<Subnet>>,
    sweeper: Sweeper<'a>,
}

impl<'a> Reader<'a> {
    /// Discovers and sweeps once.
    fn start(subnet: &'a RefCell<Subnet>, feed: &'a Feed, map: &str) -> Self {
        let mut reader =
            Self { bus: Bus::new(subnet, feed), sweeper: Sweeper::new(Names::parse(map).unwrap(), feed) };
        reader.rediscover();
        reader
    }

    fn rediscover(&mut self) {
        let mut discovery = Discovery::new();
        let fabric =
            std::iter::repeat_with(|| discovery.step(&mut self.bus).unwrap()).flatten().next().unwrap();
        self.sweeper.adopt(&fabric, &mut self.bus).unwrap();
        self.sweep();
    }

    fn sweep(&mut self) -> bool {
        self.sweeper.sweep(&mut self.bus).unwrap()
    }
}

fn feed() -> (Feed, Arc<Capture>) {
    Capture::feed(Target::new(crate::Address::Infiniband), false)
}

/// What one device sent.
fn of(device: &str, capture: &Capture) -> Capture {
    Capture(
        capture.0.lock().iter().filter(|batch| &*batch.device == device).cloned().collect::<Vec<_>>().into(),
    )
}

fn quality(capture: &Capture, port: &str, signal: Signal) -> Quality {
    let batches = capture.0.lock();
    let samples = batches.iter().flat_map(|batch| batch.named());
    samples.filter(|(series, _)| (&**series.port, series.signal) == (port, signal)).last().unwrap().1.quality
}

#[test]
fn a_host_has_the_names_that_its_agent_gives() {
    let (subnet, (feed, capture)) = (Subnet::star(&["gpu001 mlx5_0", " gpu001.dc1 mlx5_1 "]), feed());
    Reader::start(&subnet, &feed, "");
    let (host, leaf) = (of("gpu001", &capture), of("leaf01", &capture));
    assert_eq!(host.fact(Some("mlx5_1/1"), FactKey::Guid).as_deref(), Some("0x0000000000000002"));
    assert_eq!(host.fact(Some("mlx5_1/1"), FactKey::NeighborPort).as_deref(), Some("2"));
    assert_eq!(leaf.fact(Some("1"), FactKey::NeighborPort).as_deref(), Some("mlx5_0/1"));
    assert_eq!([host, leaf].map(|device| device.fact(None, FactKey::Role).unwrap()), ["host", "switch"]);
}

#[test]
fn repeated_descriptions_stay_distinct_and_aggregation_nodes_are_left_out() {
    let default = "MT4129 ConnectX7   Mellanox Technologies";
    let hosts =
        ["ubuntu mlx5_0", "ubuntu mlx5_0", default, default, "Mellanox Technologies Aggregation Node"];
    let (subnet, (feed, capture)) = (Subnet::star(&hosts), feed());
    let mut reader = Reader::start(&subnet, &feed, "# rack 7\n0x4 \"gpu004 mlx5_2\" # moved\n");
    let neighbor = |port| of("leaf01", &capture).fact(Some(port), FactKey::NeighborName).unwrap_or_default();
    let expected =
        ["ubuntu-0000000000000001", "ubuntu-0000000000000002", "hca-0000000000000003", "gpu004", ""];
    assert_eq!(["1", "2", "3", "4", "5"].map(neighbor), expected);
    assert_eq!(of("leaf01", &capture).value("5", Signal::LinkUp, None), None);

    subnet.borrow_mut().links.retain(|near, far| near.0 != 1 && far.0 != 1);
    reader.rediscover();
    assert_eq!(neighbor("1"), expected[0]);
}

#[test]
fn a_mistake_in_the_node_name_map_names_its_line() {
    for map in ["0x1 a\nleaf01 0x2", "\n0x2", "0x1 a\n0x01 b"] {
        assert!(Names::parse(map).unwrap_err().starts_with("2: "), "{map}");
    }
}

#[test]
fn extended_counters_are_preferred_and_data_is_in_units_of_four_bytes() {
    let (subnet, (feed, capture)) = (Subnet::star(&["gpu001 mlx5_0"]), feed());
    let extended = [(64, 64, 1 << 50), (704, 64, 300), (960, 64, 70_000), (1344, 64, 1 << 40)];
    subnet.borrow_mut().set_on_leaf(mad::PORT_COUNTERS_EXTENDED, 1, &extended);
    subnet.borrow_mut().set_on_leaf(mad::PORT_COUNTERS, 1, &[(56, 8, 255)]);
    Reader::start(&subnet, &feed, "");
    let leaf = of("leaf01", &capture);
    let signals = [Signal::TxBytes, Signal::LinkDowns, Signal::TxDiscards, Signal::IbXmitWaitTicks];
    assert_eq!(
        signals.map(|signal| leaf.value("1", signal, None).unwrap() as u64),
        [1 << 52, 300, 70_000, 1 << 40]
    );
    assert_eq!(leaf.fact(Some("1"), FactKey::XmitWaitTickBytes).as_deref(), Some("8"));
}

#[test]
fn a_narrow_counter_at_all_ones_is_saturated_until_it_is_cleared() {
    let (subnet, (feed, capture)) = (Subnet::star(&["gpu001 mlx5_0"]), feed());
    subnet.borrow_mut().set_on_leaf(mad::CLASS_PORT_INFO, 0, &[(16, 16, 0), (32, 27, 0)]);
    subnet.borrow_mut().set_on_leaf(
        mad::PORT_COUNTERS,
        1,
        &[(56, 8, 255), (192, 32, u32::MAX.into()), (32, 16, 255)],
    );
    let mut reader = Reader::start(&subnet, &feed, "");
    let qualities = || {
        [Signal::LinkDowns, Signal::TxBytes, Signal::SymbolErrors]
            .map(|s| quality(&of("leaf01", &capture), "1", s))
    };
    assert_eq!(qualities(), [Quality::Saturated, Quality::Saturated, Quality::Good]);
    assert_eq!(of("leaf01", &capture).value("1", Signal::IbXmitWaitTicks, None), None);
    subnet.borrow_mut().set_on_leaf(mad::PORT_COUNTERS, 1, &[]);
    reader.sweep();
    assert_eq!(qualities(), [Quality::Restarted; 3]);
}

#[test]
fn speed_state_and_physical_state_are_kept_apart() {
    let (subnet, (feed, capture)) = (Subnet::star(&["a mlx5_0", "b mlx5_0"]), feed());
    subnet.borrow_mut().set_on_leaf(mad::PORT_INFO, 2, &[(260, 4, 2), (248, 8, 16), (496, 4, 4)]);
    subnet.borrow_mut().set_on_leaf(mad::PORT_INFO, 4, &[(264, 4, 3)]);
    Reader::start(&subnet, &feed, "");
    let leaf = of("leaf01", &capture);
    let signals = [Signal::LinkUp, Signal::AdminUp, Signal::IbPortState, Signal::SpeedBps];
    let read = |port| signals.map(|signal| leaf.value(port, signal, None).unwrap_or(-1.0));
    assert_eq!(read("1"), [1.0, 1.0, 4.0, 400e9]);
    assert_eq!(read("2"), [1.0, 1.0, 2.0, 100e9]);
    assert_eq!(read("3"), [0.0, 1.0, 1.0, -1.0]);
    assert_eq!(read("4"), [0.0, 0.0, 1.0, -1.0]);
    assert_eq!(leaf.fact(Some("2"), FactKey::MaxSpeedBps).as_deref(), Some("400000000000"));
}

#[test]
fn a_link_that_falls_shows_in_the_same_sweep_and_asks_for_a_discovery() {
    let (subnet, (feed, capture)) = (Subnet::star(&["a mlx5_0", "a mlx5_1"]), feed());
    let mut reader = Reader::start(&subnet, &feed, "");
    assert!(!reader.sweep());
    subnet.borrow_mut().links.retain(|near, far| near.0 != 1 && far.0 != 1);
    subnet.borrow_mut().set_on_leaf(mad::PORT_COUNTERS_EXTENDED, 2, &[(704, 64, 1)]);
    assert!(reader.sweep());
    assert_eq!(of("leaf01", &capture).value("2", Signal::LinkUp, None), Some(0.0));
    reader.rediscover();
    assert_eq!(of("leaf01", &capture).value("2", Signal::LinkDowns, None), Some(1.0));
    assert_eq!(quality(&of("a", &capture), "mlx5_1/1", Signal::LinkUp), Quality::Gone);
}

#[test]
fn a_dead_performance_agent_costs_only_its_own_counters_and_is_not_asked_again() {
    let (subnet, (feed, capture)) = (Subnet::star(&["a mlx5_0", "b mlx5_0"]), feed());
    let mut reader = Reader::start(&subnet, &feed, "");
    subnet.borrow_mut().nodes[1].performance_agent_dead = true;
    assert_eq!([reader.sweep(), reader.sweep()], [true, false]);
    assert_eq!(subnet.borrow().lost, 1);
    assert_eq!(
        ["a", "b"].map(|host| of(host, &capture).value("mlx5_0/1", Signal::RxBytes, None)),
        [Some(0.0), None]
    );

    subnet.borrow_mut().nodes[1].performance_agent_dead = false;
    reader.rediscover();
    assert_eq!(of("b", &capture).value("mlx5_0/1", Signal::RxBytes, None), Some(0.0));
}

#[test]
fn many_queries_are_in_flight() {
    let (subnet, (feed, _)) = (Subnet::star(&[""; 40]), feed());
    Reader::start(&subnet, &feed, "");
    assert_eq!(subnet.borrow().most_in_flight, 32);
}

#[test]
fn a_local_port_without_a_link_fails_the_target_and_no_switch() {
    let (subnet, (feed, capture)) = (Subnet::star(&["a mlx5_0"]), feed());
    subnet.borrow_mut().links.clear();
    let failure = watch(Bus::new(&subnet, &feed), Names::default(), &mpsc::channel().1).unwrap_err();
    assert_eq!((failure.kind, capture.0.lock().len()), (FailureKind::Unreachable, 0));
}

#[test]
fn a_protected_subnet_answers_only_with_its_key() {
    let (subnet, (feed, _)) = (Subnet::star(&["gpu001 mlx5_0"]), feed());
    subnet.borrow_mut().m_key = 0x0123_4567_89ab_cdef;
    let refusal = Discovery::new().step(&mut Bus::new(&subnet, &feed)).err().unwrap();
    assert!(refusal.detail.contains("m_key_file"), "{refusal}");
    let (mut bus, mut discovery) =
        (Bus::new(&subnet, &feed).with_m_key(0x0123_4567_89ab_cdef), Discovery::new());
    let fabric = std::iter::repeat_with(|| discovery.step(&mut bus).unwrap()).flatten().next().unwrap();
    assert_eq!(fabric.nodes.len(), 2);
}

#[test]
fn fec_is_read_only_where_a_reed_solomon_code_is_active() {
    let (subnet, (feed, capture)) = (Subnet::star(&["gpu001 mlx5_0", "gpu002 mlx5_0"]), feed());
    subnet.borrow_mut().set_on_leaf(mad::PORT_INFO, 0, &[(160, 32, 0xc000), (480, 16, 2)]);
    for (port, mode) in [(1, 4), (2, 1)] {
        let subnet = &mut *subnet.borrow_mut();
        subnet.set_on_leaf(mad::PORT_INFO_EXTENDED, port, &[(0, 32, 1), (32, 16, mode)]);
        subnet.set_on_leaf(mad::PORT_EXTENDED_SPEEDS_COUNTERS, port, &[(1120, 32, 900), (1152, 32, 7)]);
    }
    Reader::start(&subnet, &feed, "");
    let leaf = of("leaf01", &capture);
    let fec = |port| {
        [Signal::FecCorrectedCodewords, Signal::FecUncorrectedCodewords].map(|s| leaf.value(port, s, None))
    };
    assert_eq!([fec("1"), fec("2")], [[Some(900.0), Some(7.0)], [None, None]]);
}
