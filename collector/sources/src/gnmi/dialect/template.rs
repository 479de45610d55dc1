//! The one pattern language of gNMI profiles: text with `*` and `{placeholders}`.

use std::str::FromStr;

use serde::Deserialize;

fabricscope_model::words! {
    /// What a placeholder stands for.
    pub(in crate::gnmi) enum Hole as "placeholder" {
        Port = "port", "A port's name.";
        Alias = "alias", "Another name for a port.";
        Module = "module", "An optic's component.";
        Profile = "profile", "Settings that several queues share.";
        Object = "object", "An id that stands for a port, a queue or a priority.";
        Index = "index", "Digits: a priority or a queue.";
        Queue = "queue", "A queue's name.";
        Lane = "lane", "Digits: an optical lane, as the device counts.";
        Any = "*", "Any text.";
    }
}

impl Hole {
    /// Whether it leads to a port.
    pub(in crate::gnmi) fn is_owner(self) -> bool {
        self <= Self::Object
    }

    /// Whether it leads to a priority, a queue or a lane.
    pub(in crate::gnmi) fn is_index(self) -> bool {
        !self.is_owner() && self != Self::Any
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Piece {
    Text(String),
    Hole(Hole),
}

/// What a template's placeholders matched, last first.
pub(in crate::gnmi) type Captures<'t> = Vec<(Hole, &'t str)>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::gnmi) struct Template(Vec<Piece>);

impl Template {
    /// Adds to `captures` if `text` matches. Plain text also matches after a YANG module's name.
    pub(in crate::gnmi) fn capture<'t>(&self, text: &'t str, captures: &mut Captures<'t>) -> bool {
        match &*self.0 {
            [Piece::Text(plain)] => plain == text || plain == unqualified(text),
            pieces => capture(pieces, text, captures),
        }
    }

    pub(in crate::gnmi) fn matches(&self, text: &str) -> bool {
        self.capture(text, &mut Vec::new())
    }

    /// The same, with its plain text spelled another way.
    pub(in crate::gnmi) fn respelled(mut self, spell: impl Fn(&str) -> String) -> Self {
        for piece in &mut self.0 {
            if let Piece::Text(text) = piece {
                *text = spell(text);
            }
        }
        self
    }

    pub(in crate::gnmi) fn holes(&self) -> impl Iterator<Item = Hole> {
        self.0.iter().filter_map(|piece| if let Piece::Hole(hole) = piece { Some(*hole) } else { None })
    }

    /// The text with every placeholder blanked. Of two templates with one outline, the second would never match.
    pub(in crate::gnmi) fn outline(&self) -> String {
        self.0.iter().map(|piece| if let Piece::Text(text) = piece { text } else { "\0" }).collect()
    }

    /// How much of it is plain text. Where several templates match, the most specific one is meant.
    pub(super) fn specificity(&self) -> usize {
        self.0.iter().map(|piece| if let Piece::Text(text) = piece { text.len() } else { 0 }).sum()
    }
}

/// A name without its `module:`. One with several colons, such as a MAC address, has no module.
pub(in crate::gnmi) fn unqualified(name: &str) -> &str {
    name.split_once(':').map(|(_, rest)| rest).filter(|rest| !rest.contains(':')).unwrap_or(name)
}

fn capture<'t>(pieces: &[Piece], text: &'t str, captures: &mut Captures<'t>) -> bool {
    match pieces {
        [] => text.is_empty(),
        [Piece::Text(plain), rest @ ..] => {
            text.strip_prefix(&**plain).is_some_and(|tail| capture(rest, tail, captures))
        }
        [Piece::Hole(hole), rest @ ..] => {
            let longest = match hole {
                Hole::Index | Hole::Lane => text.bytes().take_while(u8::is_ascii_digit).count(),
                _ => text.len(),
            };
            let mut splits =
                (usize::from(*hole != Hole::Any)..=longest).rev().filter_map(|at| text.split_at_checked(at));
            let found = splits.find(|(_, tail)| capture(rest, tail, captures));
            found.map(|(taken, _)| captures.push((*hole, taken))).is_some()
        }
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let (piece, rest) = if let Some(rest) = text.strip_prefix('*') {
                (Piece::Hole(Hole::Any), rest)
            } else if let Some(inside) = text.strip_prefix('{') {
                let (word, rest) = inside.split_once('}').ok_or("a { is never closed")?;
                (Piece::Hole(word.parse().map_err(|error| format!("{error}"))?), rest)
            } else {
                let (plain, rest) = text.split_at(text.find(['*', '{']).unwrap_or(text.len()));
                (Piece::Text(plain.to_owned()), rest)
            };
            pieces.push(piece);
            text = rest;
        }
        Ok(Self(pieces))
    }
}

/// A list of templates for names, of which any may match. Unlike in paths, case does not count.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(in crate::gnmi) struct Templates(Vec<Template>);

impl TryFrom<Vec<String>> for Templates {
    type Error = String;

    fn try_from(texts: Vec<String>) -> Result<Self, String> {
        texts.iter().map(|text| text.to_lowercase().parse()).collect::<Result<_, _>>().map(Self)
    }
}

impl Templates {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::gnmi) fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.0.iter().any(|template| template.matches(&name))
    }

    /// The last `{index}` of the first template that matches.
    pub(super) fn index_in(&self, name: &str) -> Option<u8> {
        let (name, mut captures) = (name.to_lowercase(), Vec::new());
        self.0.iter().find(|template| template.capture(&name, &mut captures))?;
        captures.iter().find(|(hole, _)| *hole == Hole::Index)?.1.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured<'t>(template: &str, text: &'t str) -> Option<Vec<&'t str>> {
        let mut captures = Vec::new();
        let matched = template.parse::<Template>().unwrap().capture(text, &mut captures);
        matched.then(|| captures.into_iter().rev().map(|(_, text)| text).collect())
    }

    #[test]
    fn an_index_is_digits_and_a_name_is_anything() {
        assert_eq!(captured("{alias}:{index}", "Ethernet68/1:3"), Some(vec!["Ethernet68/1", "3"]));
        assert_eq!(captured("{alias}:{index}", "Ethernet68/1:3:periodic"), None);
        assert_eq!(captured("rx{lane}power", "rx12power"), Some(vec!["12"]));
        assert_eq!(captured("{port}", ""), None);
    }

    #[test]
    fn a_module_is_stripped_only_before_a_single_colon() {
        assert_eq!(unqualified("openconfig-interfaces:state"), "state");
        assert_eq!(unqualified("01:00:5e:1e:1e:1e"), "01:00:5e:1e:1e:1e");
    }
}
