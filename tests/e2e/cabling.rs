//! One fabric's cabling in each format that sites keep it in.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::process::Scratch;

const COUNTERS: &str = "run/counters.csv.gz";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    device: String,
    port: String,
}

impl End {
    /// An InfiniBand node's description, and the port's number on it.
    fn node(&self) -> (String, &str) {
        match self.port.split_once('/') {
            Some((adapter, number)) => (format!("{} {adapter}", self.device), number),
            None => (format!("MF0;{}:MQM9700/U1", self.device), &self.port),
        }
    }

    fn is_host(&self) -> bool {
        self.device.starts_with("gpu")
    }

    fn in_netbox(&self) -> Value {
        json!({"device": {"id": id(&self.device), "name": self.device}, "name": self.port})
    }
}

type Link = [End; 2];

/// A number that stands for a text.
fn id(text: &str) -> u64 {
    text.bytes().fold(0, |sum: u64, byte| sum.wrapping_mul(131).wrapping_add(byte.into())) % (1 << 48)
}

fn parse(csv: &str) -> BTreeSet<Link> {
    let link = |row: &str| {
        let cells: Vec<_> = row.split(',').collect();
        let mut link = [0, 3].map(|at| End { device: cells[at].into(), port: cells[at + 2].into() });
        link.sort();
        link
    };
    assert!(csv.starts_with("device,role,port,peer_device,peer_role,peer_port"), "{csv}");
    csv.lines().skip(1).map(link).collect()
}

fn rows(links: &BTreeSet<Link>, row: impl Fn(&End, &End) -> String) -> String {
    links.iter().map(|[a, b]| row(a, b) + "\n").collect()
}

fn dot(links: &BTreeSet<Link>) -> String {
    let edge = |a: &End, b: &End| format!("{:?}:{:?} -- {:?}:{:?}", a.device, a.port, b.device, b.port);
    format!("graph G {{\n{}}}\n", rows(links, edge))
}

fn ibnetdiscover(links: &BTreeSet<Link>) -> String {
    let name =
        |end: &End| format!("\"{}-{:016x}\"", if end.is_host() { "H" } else { "S" }, id(&end.node().0));
    rows(links, |a, b| {
        let ((own, port), (other, peer_port)) = (a.node(), b.node());
        let kind = if a.is_host() { "Ca" } else { "Switch" };
        format!(
            "{kind}\t64 {}\t# {own:?}\n[{port}]\t{}[{peer_port}]\t# {other:?} lid 1 4xNDR",
            name(a),
            name(b)
        )
    })
}

fn db_csv(links: &BTreeSet<Link>) -> String {
    let node = |end: &End| {
        format!("{:?},{},{:#018x}", end.node().0, if end.is_host() { 1 } else { 2 }, id(&end.node().0))
    };
    let port = |end: &End| format!("{:#018x},{}", id(&end.node().0), end.node().1);
    format!(
        "START_NODES\nNodeDesc,NodeType,NodeGUID\n{}END_NODES\n\
         START_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n{}END_LINKS\n",
        rows(links, |a, b| format!("{}\n{}", node(a), node(b))),
        rows(links, |a, b| format!("{},{}", port(a), port(b)))
    )
}

fn ndt(links: &BTreeSet<Link>) -> String {
    let end = |end: &End| match end.is_host() {
        true => format!("{},{}", end.device, end.node().0),
        false => format!("{},Port {}", end.device, end.port),
    };
    "#StartDevice,StartPort,EndDevice,EndPort\n".to_owned()
        + &rows(links, |a, b| format!("{},{}", end(a), end(b)))
}

fn netbox_export(links: &BTreeSet<Link>) -> String {
    let row = |a: &End, b: &End| format!("{},{},Connected,{},{}", a.port, b.port, a.device, b.device);
    "Termination A,Termination B,Status,Device A,Device B\n".to_owned() + &rows(links, row)
}

fn netbox_cables(links: &BTreeSet<Link>) -> String {
    let side = |end: &End| json!([{"object_type": "dcim.interface", "object": end.in_netbox()}]);
    let cable = |[a, b]: &Link| json!({"a_terminations": side(a), "b_terminations": side(b), "status": {"value": "connected"}});
    json!({"next": null, "results": links.iter().map(cable).collect::<Value>()}).to_string()
}

/// Serves the interfaces a few at a time, to a client with the token. Gives its address.
fn netbox(links: &BTreeSet<Link>) -> String {
    const PAGE: usize = 7;
    let interface = |[a, b]: &Link| {
        let mut interface = a.in_netbox();
        interface["connected_endpoints"] = json!([b.in_netbox()]);
        interface["connected_endpoints_type"] = "dcim.interface".into();
        interface
    };
    let interfaces: Vec<_> = links.iter().map(interface).collect();
    let answer = move |head: &str| {
        let offset = head.split_once("offset=")?.1.split([' ', '&']).next()?.parse::<usize>().ok()?;
        let all = if head.contains("/api/dcim/interfaces/") { &interfaces[offset..] } else { &[] };
        let page =
            json!({"next": (all.len() > PAGE).then_some("more"), "results": &all[..PAGE.min(all.len())]});
        head.contains("Token sesame").then_some(page)
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let page = answer(&lines.take_while(|line| !line.is_empty()).collect::<String>());
            let status = if page.is_some() { 200 } else { 403 };
            write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{}", page.unwrap_or_default())
                .unwrap();
        }
    });
    address
}

/// A stall on InfiniBand, whose cabling every format can hold.
fn stall() -> (Scratch, BTreeSet<Link>) {
    let scratch = Scratch::new();
    let sim =
        "sim --scenario credit_stall --transport infiniband --hosts 16 --nics 2 --duration 60s --output run";
    assert_eq!(scratch.run(&sim.split(' ').collect::<Vec<_>>()).status, 0);
    let links = parse(&scratch.run(&["cabling", "--links", "run/links.csv"]).stdout);
    (scratch, links)
}

#[test]
fn every_format_gives_the_same_links_and_the_same_incidents() {
    let (scratch, links) = stall();
    let run = |args: &[&str]| {
        let done = scratch.command(args).env("FABRICSCOPE_NETBOX_TOKEN", "sesame").output().unwrap();
        assert!(done.status.success(), "{args:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    };
    let incidents = |plan: &str| run(&["replay", COUNTERS, "--json", "--links", plan]);
    let expected = incidents("run/links.csv");
    let first: Value = serde_json::from_str(expected.lines().next().unwrap()).unwrap();
    assert_eq!(first["root"]["device"], scratch.planted("run/truth.json")[0]);

    let files = [dot, ibnetdiscover, db_csv, ndt, netbox_export, netbox_cables].map(|format| format(&links));
    for text in files {
        scratch.write("plan", &text);
        assert!(parse(&run(&["cabling", "--links", "plan"])) == links, "{text}");
        assert_eq!(incidents("plan"), expected, "{text}");
    }
    assert_eq!(incidents(&netbox(&links)), expected);
}

#[test]
fn a_netbox_that_wants_a_token_names_its_variable() {
    let done = Scratch::new().run(&["cabling", "--links", &netbox(&BTreeSet::new())]);
    assert!(done.status == 2 && done.stderr.contains("FABRICSCOPE_NETBOX_TOKEN"), "{}", done.stderr);
}

#[test]
fn the_written_plan_never_replaces_the_one_that_was_read() {
    let (scratch, plan) = (Scratch::new(), "graph { a:1 -- b:1 }");
    scratch.write("topology.dot", plan);
    assert_eq!(scratch.run(&["cabling", "--links", "topology.dot", "-o", "./topology.dot"]).status, 2);
    assert_eq!(std::fs::read_to_string(scratch.path("topology.dot")).unwrap(), plan);
}
