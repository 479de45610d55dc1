//! The output of `ibnetdiscover`, and ibdiagnet's `db_csv`. Nodes get the names that a sweep gives them.
//!
//! A link's rate is left out: it is what the link ran at, and not what it is due to.

use std::collections::BTreeMap;
use std::path::Path;

use fabricscope_model::{CableDetails, NodeName, PortRef, Role, is_aggregation_node, parse_guid};
use hashbrown::HashMap;

use super::plan::Draft;
use crate::{Error, Result};

/// A node's GUID, and a port's number.
type End = (u64, u8);

#[derive(Default)]
struct Subnet {
    /// Each node's role and description.
    nodes: BTreeMap<u64, (Role, String)>,
    /// With their lines.
    links: Vec<(u64, [End; 2])>,
}

impl Subnet {
    /// Aggregation nodes, which live inside switches, get none.
    fn names(&self) -> HashMap<u64, (NodeName, Role)> {
        let real =
            self.nodes.iter().filter(|(_, (role, text))| *role == Role::Switch || !is_aggregation_node(text));
        let wanted: Vec<_> = real
            .map(|(&guid, (role, text))| (guid, NodeName::of(guid, Some(text), Some(*role)), *role))
            .collect();
        let mut uses = HashMap::<&NodeName, usize>::new();
        wanted.iter().for_each(|(_, name, _)| *uses.entry(name).or_default() += 1);
        let distinct = |(guid, name, role): &(u64, NodeName, Role)| {
            (*guid, (if uses[name] > 1 { name.clone().with_guid(*guid) } else { name.clone() }, *role))
        };
        wanted.iter().map(distinct).collect()
    }

    fn plan(self, path: &Path) -> Result<Draft<'_>> {
        let (mut plan, names) = (Draft::new(path), self.names());
        for &(line, ends) in &self.links {
            if let Some((guid, _)) = ends.iter().find(|(guid, _)| !self.nodes.contains_key(guid)) {
                return Err(Error::on_line(path, line, format!("the node {guid:#018x} is not listed")));
            }
            let [Some(end), Some(peer)] = ends.map(|(guid, number)| names.get(&guid).zip(Some(number)))
            else {
                continue;
            };
            for ((name, role), _) in [end, peer] {
                plan.set_role(Some(line), &name.device, *role)?;
            }
            let ends =
                [end, peer].map(|((name, _), number)| PortRef::new(name.device.clone(), name.port(number)));
            plan.connect(Some(line), ends, CableDetails::default())?;
        }
        plan.node_names =
            names.iter().map(|(guid, (name, _))| (format!("{guid:#018x}"), name.to_string())).collect();
        Ok(plan)
    }
}

/// The node that a line names first, as `"S-GUID"` or `"H-GUID"`, with the description in the line's comment.
/// Also gives what follows the name.
fn node(line: &str) -> Option<(u64, (Role, String), &str)> {
    let (id, rest) = line.split_once('"')?.1.split_once('"')?;
    let (kind, guid) = id.split_once('-')?;
    let quoted = rest.split_once('#').and_then(|(_, comment)| comment.split_once('"')?.1.rsplit_once('"'));
    let role = if kind == "S" { Role::Switch } else { Role::Host };
    Some((parse_guid(guid)?, (role, quoted.map_or("", |(text, _)| text.trim()).to_owned()), rest))
}

fn port_number(text: &str) -> Option<u8> {
    text.strip_prefix('[')?.split_once(']')?.0.parse().ok()
}

fn starts_a_node(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("Switch" | "Ca" | "Rt"))
}

pub(super) fn is_ibnetdiscover(text: &str) -> bool {
    text.lines().any(|line| starts_a_node(line) && node(line).is_some())
}

pub(super) fn read_ibnetdiscover<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    let (mut subnet, mut owner) = (Subnet::default(), None);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let malformed = |form: &str| Error::on_line(path, number, format!("expected {form}"));
        if starts_a_node(line) {
            let (guid, about, _) = node(line).ok_or_else(|| malformed(r#"a node, as Switch 65 "S-GUID""#))?;
            subnet.nodes.insert(guid, about);
            owner = Some(guid);
        } else if line.starts_with('[') {
            let link = || {
                let (peer, about, rest) = node(line)?;
                Some(([(owner?, port_number(line)?), (peer, port_number(rest)?)], about))
            };
            let (ends, about) = link().ok_or_else(|| malformed(r#"a node's link, as [1] "H-GUID"[1]"#))?;
            subnet.nodes.entry(ends[1].0).or_insert(about);
            subnet.links.push((number, ends));
        }
    }
    subnet.plan(path)
}

/// The rows between `START_name` and `END_name`: each one's line, and its cells in these columns.
fn section<const N: usize>(
    path: &Path,
    text: &str,
    name: &str,
    columns: [&str; N],
) -> Result<Vec<(u64, [String; N])>> {
    let is_mark = |line: &str, word: &str| {
        line.trim_end_matches([',', ' ']).eq_ignore_ascii_case(&format!("{word}_{name}"))
    };
    let mut lines = (1..).zip(text.lines()).skip_while(|(_, line)| !is_mark(line, "START")).skip(1);
    let cells = |line: &str| {
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).trim(csv::Trim::All).from_reader(line.as_bytes());
        reader.records().next().and_then(|row| row.ok()).unwrap_or_default()
    };
    let header = lines.find(|(_, line)| !line.trim().is_empty());
    let (number, header) = header.ok_or_else(|| Error::new(path, format!("it has no {name} section")))?;
    let header = cells(header);
    let positions = columns.map(|column| header.iter().position(|cell| cell.eq_ignore_ascii_case(column)));
    if let Some(missing) = positions.iter().position(Option::is_none) {
        return Err(Error::on_line(path, number, format!("{name} has no column {}", columns[missing])));
    }
    let mut rows = Vec::new();
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        if is_mark(line, "END") {
            return Ok(rows);
        }
        let row = cells(line);
        rows.push((number, positions.map(|at| at.and_then(|at| row.get(at)).unwrap_or_default().to_owned())));
    }
    Err(Error::new(path, format!("its {name} section never ends, so the file is cut short")))
}

pub(super) fn read_db_csv<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    const SWITCH: &str = "2";
    let mut subnet = Subnet::default();
    let guid = |line, text: &str| {
        parse_guid(text).ok_or_else(|| Error::on_line(path, line, format!("{text:?} is no GUID")))
    };
    for (line, [id, kind, description]) in section(path, text, "NODES", ["NodeGUID", "NodeType", "NodeDesc"])?
    {
        subnet
            .nodes
            .insert(guid(line, &id)?, (if kind == SWITCH { Role::Switch } else { Role::Host }, description));
    }
    for (line, [a, a_port, b, b_port]) in
        section(path, text, "LINKS", ["NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2"])?
    {
        let end = |id: &str, port: &str| {
            let number = port
                .parse()
                .map_err(|_| Error::on_line(path, line, format!("{port:?} is no port number")))?;
            Ok((guid(line, id)?, number))
        };
        subnet.links.push((line, [end(&a, &a_port)?, end(&b, &b_port)?]));
    }
    subnet.plan(path)
}
