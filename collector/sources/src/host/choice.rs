//! Which ports to watch.

use super::port::{Kind, Port};
use crate::{Failure, FailureKind};

struct Pattern {
    text: String,
    glob: glob::Pattern,
}

impl Pattern {
    fn new(text: &str) -> Result<Self, Failure> {
        // A port's name is no path, so `**` means no more than `*`.
        let mut letters: Vec<_> = text.chars().collect();
        letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let glob = glob::Pattern::new(&String::from_iter(letters)).map_err(|_| {
            let forms = "write a name, or a glob such as eth* or mlx5_[0-3]";
            Failure::new(FailureKind::Setup, format!("ports: cannot read {text:?}; {forms}"))
        })?;
        Ok(Self { text: text.to_owned(), glob })
    }

    /// A port answers to its network device's name, its RDMA device's and its RDMA port's.
    fn matches(&self, port: &Port) -> bool {
        let link = port.link.iter().map(|link| link.name.clone());
        let rdma = port.rdma.iter().flat_map(|rdma| [rdma.device.clone(), rdma.name()]);
        self.glob.matches(&port.name) || link.chain(rdma).any(|name| self.glob.matches(&name))
    }
}

/// The `ports` option.
pub(crate) struct Choice {
    wanted: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Choice {
    pub(crate) fn new(globs: &[String]) -> Result<Self, Failure> {
        let mut choice = Self { wanted: Vec::new(), excluded: Vec::new() };
        for glob in globs.iter().map(|glob| glob.trim()) {
            match glob.strip_prefix('!') {
                Some(glob) => choice.excluded.push(Pattern::new(glob)?),
                None => choice.wanted.push(Pattern::new(glob)?),
            }
        }
        Ok(choice)
    }

    /// The chosen ports, with the ends of each veth pair told of each other.
    pub(crate) fn apply(&self, all: &[Port], mut note: impl FnMut(String)) -> Vec<Port> {
        let default = all.iter().map(|port| port.kind).min().filter(|&kind| kind <= Kind::Virtual);
        let mut chosen: Vec<_> =
            all.iter().map(|port| self.wanted.is_empty() && Some(port.kind) == default).collect();
        for pattern in &self.wanted {
            // A glob takes functions, bonds and the like only if it matches nothing that they would repeat.
            let best = all.iter().filter(|port| pattern.matches(port)).map(|port| port.kind).min();
            for (chosen, port) in chosen.iter_mut().zip(all) {
                *chosen |= pattern.matches(port) && (Some(port.kind) == best || port.kind == Kind::Virtual);
            }
            if best.is_none() {
                let names: Vec<_> = all.iter().take(16).map(|port| &*port.name).collect();
                note(format!("no port matches {:?}; the host has: {}", pattern.text, names.join(", ")));
            }
        }
        if self.wanted.is_empty() && default.is_none() {
            note("the host has no NIC to watch".to_owned());
        }
        let kept = all.iter().zip(chosen).filter_map(|(port, chosen)| chosen.then_some(port));
        let kept: Vec<_> = kept.filter(|port| !self.excluded.iter().any(|not| not.matches(port))).collect();
        kept.iter().map(|&port| Port { peer: peer(port, &kept), ..port.clone() }).collect()
    }
}

fn peer(port: &Port, watched: &[&Port]) -> Option<String> {
    let link = port.link.as_ref().filter(|link| link.lower != Some(link.index))?;
    let mutual =
        |other: &super::port::Link| link.lower == Some(other.index) && other.lower == Some(link.index);
    watched.iter().find(|other| other.link.as_ref().is_some_and(mutual)).map(|other| other.name.clone())
}

#[cfg(test)]
mod tests {
    use super::super::{Link, join};
    use super::*;

    fn choose(links: &[(&str, Kind)], globs: &[&str]) -> String {
        let links: Vec<_> =
            links.iter().map(|&(name, kind)| Link { name: name.into(), kind, ..Link::default() }).collect();
        let choice = Choice::new(&globs.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        let mut words = Vec::new();
        let ports = choice.apply(&join(&links, &[]), |note| words.push(note));
        words.extend(ports.into_iter().map(|port| port.name));
        words.join(" ")
    }

    const HOST: [(&str, Kind); 6] = [
        ("eth0", Kind::Physical),
        ("eth1", Kind::Physical),
        ("eth0v0", Kind::Function),
        ("veth-a", Kind::Virtual),
        ("bond0", Kind::Bond),
        ("eth0.7", Kind::Stacked),
    ];

    #[test]
    fn by_default_only_the_most_physical_ports_are_watched() {
        assert_eq!(choose(&HOST, &[]), "eth0 eth1");
        assert_eq!(choose(&HOST[2..], &[]), "eth0v0");
        assert_eq!(choose(&HOST[3..], &[]), "veth-a");
        assert_eq!(choose(&HOST[4..], &[]), "the host has no NIC to watch");
    }

    #[test]
    fn a_glob_never_takes_a_port_twice_but_a_name_takes_anything() {
        assert_eq!(choose(&HOST, &["*"]), "eth0 eth1 veth-a");
        assert_eq!(choose(&HOST, &["eth[1-3]", "eth0v?", "eth0.7", "veth-a"]), "eth1 eth0v0 veth-a eth0.7");
        assert_eq!(choose(&HOST, &["!eth0"]), "eth1");
        assert_eq!(choose(&HOST, &["e**[!0]"]), "eth1");
    }

    #[test]
    fn a_mistaken_glob_is_explained() {
        assert_eq!(choose(&HOST[..2], &["ens*"]), r#"no port matches "ens*"; the host has: eth0, eth1"#);
        assert!(Choice::new(&["eth[".into()]).err().unwrap().detail.contains(r#"cannot read "eth[""#));
    }
}
