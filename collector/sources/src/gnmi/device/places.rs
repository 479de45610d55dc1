//! From a device's encoded paths to places in the profile's tree, through a cache keyed by their raw bytes.
//!
//! The cache holds steps, not whole paths: one element, one JSON member, or an update's path below a prefix that has
//! named the port. Ports then share nearly all steps, so it grows with the ports and not with the series.

use std::hash::BuildHasher;

use fabricscope_model::{Name, reserve_gently};
use fabricscope_proto::gnmi::{Path, PathElem, lean};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use prost::Message;

use crate::gnmi::dialect::{Captures, NodeId, ROOT, Tree};

/// A full cache is emptied. A 512-port chassis needs about a third of this.
const MAX_CACHE_BYTES: usize = 8 << 20;
/// A longer element, name or text is not read.
pub(super) const MAX_TEXT_BYTES: usize = 1024;

/// A text, stored once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(2))]
pub(super) struct TextId(pub(super) u32);

impl TextId {
    /// The empty text.
    pub(super) const NONE: Self = Self(0);

    fn or(self, other: Self) -> Self {
        if self == Self::NONE { other } else { self }
    }
}

/// The names in a device's paths, and the texts of its facts.
pub(super) struct Texts {
    all: Vec<Name>,
    ids: HashMap<Name, TextId>,
    pub(super) bytes: usize,
}

impl Texts {
    pub(super) fn intern(&mut self, text: &str) -> TextId {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let (text, id) = (Name::from(text), TextId(self.all.len() as u32));
        self.bytes += text.len() + 3 * size_of::<Name>();
        self.all.push(text.clone());
        self.ids.insert(text, id);
        id
    }

    pub(super) fn get(&self, id: TextId) -> &str {
        &self.all[id.0 as usize]
    }
}

/// A node of the tree, with what the placeholders above it matched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(in crate::gnmi) struct Place {
    pub(super) node: NodeId,
    pub(super) owner: TextId,
    pub(super) index: TextId,
    /// What `*` matched, which keeps one neighbour apart from another.
    pub(super) entry: TextId,
}

impl Place {
    pub(super) const ROOT: Self =
        Self { node: ROOT, owner: TextId::NONE, index: TextId::NONE, entry: TextId::NONE };

    /// Whether `other` is this place or lies below it.
    pub(super) fn contains(self, other: Self, tree: &Tree) -> bool {
        other.then(Self { node: other.node, ..self }) == other
            && tree.lineage(other.node).any(|id| id == self.node)
    }

    fn then(self, step: Self) -> Self {
        Self {
            node: step.node,
            owner: step.owner.or(self.owner),
            index: step.index.or(self.index),
            entry: step.entry.or(self.entry),
        }
    }
}

/// What the bytes of a step are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// An encoded `Path`.
    Path,
    /// An encoded `PathElem`.
    Element,
    /// The name of a JSON member.
    Member,
    /// The values of a list's keys, in the tree's order, with NULs between.
    Keys,
}

type Key<'b> = (NodeId, Step, &'b [u8]);

struct Cached {
    from: NodeId,
    step: Step,
    bytes: std::ops::Range<u32>,
    to: Option<Place>,
    /// The position of the step that last came after it. Devices repeat their order, so that one is tried first.
    followed_by: u32,
}

impl Cached {
    fn key<'b>(&self, arena: &'b [u8]) -> Key<'b> {
        (self.from, self.step, &arena[self.bytes.start as usize..self.bytes.end as usize])
    }
}

pub(super) struct Places<'a> {
    tree: &'a Tree,
    pub(super) texts: Texts,
    cache: Vec<Cached>,
    positions: HashTable<u32>,
    /// The positions of the last step and of the likely next.
    last: usize,
    expected: usize,
    arena: Vec<u8>,
    hasher: DefaultHashBuilder,
}

impl<'a> Places<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        let mut texts = Texts { all: Vec::new(), ids: HashMap::new(), bytes: 0 };
        texts.intern("");
        Self {
            tree,
            texts,
            cache: Vec::new(),
            positions: HashTable::new(),
            last: 0,
            expected: 0,
            arena: Vec::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    /// Where an encoded path leads from `from`, unless the profile has nothing there. Origins are ignored.
    #[inline]
    pub(super) fn follow(&mut self, from: Place, path: &[u8]) -> Option<Place> {
        if path.is_empty() {
            return Some(from);
        }
        let mut elements = lean::elements(path);
        match (from.owner == TextId::NONE).then(|| elements.next()).flatten() {
            None => self.step(from, Step::Path, path),
            Some(first) => {
                let at = self.step(from, Step::Element, first)?;
                elements.try_fold(at, |at, element| self.step(at, Step::Element, element))
            }
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, from: Place, step: Step, bytes: &[u8]) -> Option<Place> {
        let key = (from.node, step, bytes);
        match self.cache.get(self.expected).filter(|cached| cached.key(&self.arena) == key) {
            Some(cached) => {
                (self.last, self.expected) = (self.expected, cached.followed_by as usize);
                cached.to
            }
            None => self.look_up(key),
        }
        .map(|step| from.then(step))
    }

    fn look_up(&mut self, key: Key<'_>) -> Option<Place> {
        let hash = hash_with(&self.hasher, key);
        let known =
            self.positions.find(hash, |&position| self.cache[position as usize].key(&self.arena) == key);
        let position = known.copied().or_else(|| self.learn(hash, key))?;
        self.cache.get_mut(self.last).into_iter().for_each(|last| last.followed_by = position);
        let cached = &self.cache[position as usize];
        (self.last, self.expected) = (position as usize, cached.followed_by as usize);
        cached.to
    }

    #[cold]
    fn learn(&mut self, hash: u64, (from, step, bytes): Key<'_>) -> Option<u32> {
        if bytes.len() > MAX_TEXT_BYTES {
            return None;
        }
        if self.arena.len() + self.cache.len() * size_of::<Cached>() > MAX_CACHE_BYTES {
            self.cache.clear();
            self.positions.clear();
            self.arena.clear();
        }
        let to = self.resolve(from, step, bytes);
        let (start, position) = (self.arena.len() as u32, self.cache.len() as u32);
        reserve_gently(&mut self.arena, bytes.len());
        self.arena.extend_from_slice(bytes);
        reserve_gently(&mut self.cache, 1);
        self.cache.push(Cached { from, step, bytes: start..self.arena.len() as u32, to, followed_by: 0 });
        let hash_of =
            |&position: &u32| hash_with(&self.hasher, self.cache[position as usize].key(&self.arena));
        self.positions.insert_unique(hash, position, hash_of);
        Some(position)
    }

    fn resolve(&mut self, from: NodeId, step: Step, bytes: &[u8]) -> Option<Place> {
        let (tree, mut captures) = (self.tree, Captures::new());
        let elements;
        let node = match step {
            Step::Member => {
                let name = str::from_utf8(bytes).ok()?;
                tree.child(from, name, &mut captures)
                    .or_else(|| tree.is_called(from, name).then_some(from))?
            }
            Step::Keys => {
                let values = str::from_utf8(bytes).ok()?.split('\0');
                let keys: Vec<_> = tree[from].keys.iter().map(String::as_str).zip(values).collect();
                tree.entry(from, &keys, &mut captures)?
            }
            Step::Element | Step::Path => {
                elements = decode(step, bytes)?;
                elements.iter().try_fold(from, |at, PathElem { name, key }| {
                    // Junos writes a list's keys in a nameless element of their own.
                    let at = if name.is_empty() { at } else { tree.child(at, name, &mut captures)? };
                    let keys: Vec<_> = key.iter().map(|(name, value)| (&**name, &**value)).collect();
                    if keys.is_empty() { Some(at) } else { tree.entry(at, &keys, &mut captures) }
                })?
            }
        };
        let (mut place, mut entry) = (Place { node, ..Place::ROOT }, String::new());
        for (hole, text) in captures {
            match (hole.is_owner(), hole.is_index()) {
                (true, _) => place.owner = self.texts.intern(text),
                (_, true) => place.index = self.texts.intern(text),
                _ => entry.extend([text, "\0"]),
            }
        }
        Some(Place { entry: self.texts.intern(&entry), ..place })
    }
}

#[inline]
fn hash_with(hasher: &DefaultHashBuilder, (from, step, bytes): Key<'_>) -> u64 {
    hasher.hash_one((u32::from(from) << 8 | step as u32, bytes))
}

fn decode(step: Step, bytes: &[u8]) -> Option<Vec<PathElem>> {
    if step == Step::Element {
        return Some(vec![PathElem::decode(bytes).ok()?]);
    }
    let path = Path::decode(bytes).ok()?;
    Some(if path.elem.is_empty() { path.element.join("/").parse::<Path>().ok()?.elem } else { path.elem })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gnmi::Dialect;

    #[test]
    fn endless_new_paths_do_not_grow_the_cache_or_lose_old_ones() {
        let dialect: Dialect =
            toml::from_str("subscribe.a = 'fast'\nmap.'/a[n={port}]'.b = 'rx_bytes'").unwrap();
        let mut places = Places::new(&dialect.tree);
        let known = "/a[n=p1]/b".parse::<Path>().unwrap().encode_to_vec();
        let before = places.follow(Place::ROOT, &known).unwrap();
        for stray in 0..20_000 {
            assert_eq!(places.step(Place::ROOT, Step::Member, format!("{stray:900}").as_bytes()), None);
        }
        assert!(places.arena.len() <= MAX_CACHE_BYTES + MAX_TEXT_BYTES);
        assert_eq!(places.follow(Place::ROOT, &known), Some(before));
    }
}
