//! PTM's `topology.dot`: a Graphviz graph whose edges are `"device":"port" -- "device":"port"`.

use std::path::Path;

use fabricscope_model::{CableDetails, PortRef};

use super::plan::Draft;
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token<'t> {
    Name(&'t str),
    Edge,
    Mark(char),
    /// A quote or a comment that is never closed.
    Unclosed,
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_./-".contains(letter)
}

/// The token that `text` starts with, if that is no comment, and its length.
fn token(text: &str) -> (Option<Token<'_>>, usize) {
    let enclosed = |open: usize, close: &str| {
        text[open..].find(close).map(|end| (&text[open..open + end], open + end + close.len()))
    };
    let unclosed = (Some(Token::Unclosed), text.len());
    match text.chars().next().unwrap_or_default() {
        _ if text.starts_with('#') || text.starts_with("//") => (None, text.find('\n').unwrap_or(text.len())),
        _ if text.starts_with("/*") => enclosed(2, "*/").map_or(unclosed, |(_, length)| (None, length)),
        _ if text.starts_with("--") || text.starts_with("->") => (Some(Token::Edge), 2),
        '"' => enclosed(1, "\"").map_or(unclosed, |(name, length)| (Some(Token::Name(name.trim())), length)),
        first if is_in_name(first) => {
            let ends = |&(at, letter): &(usize, char)| {
                !is_in_name(letter) || text[at..].starts_with("--") || text[at..].starts_with("->")
            };
            let length = text.char_indices().find(ends).map_or(text.len(), |(at, _)| at);
            (Some(Token::Name(&text[..length])), length)
        }
        other => ((!other.is_whitespace()).then_some(Token::Mark(other)), other.len_utf8()),
    }
}

/// Each token with its line.
fn tokens(mut text: &str) -> impl Iterator<Item = (u64, Token<'_>)> {
    let mut line = 1;
    let all = std::iter::from_fn(move || {
        let (found, length) = (!text.is_empty()).then(|| token(text))?;
        let found = found.map(|token| (line, token));
        line += text[..length].matches('\n').count() as u64;
        text = &text[length..];
        Some(found)
    });
    all.flatten()
}

pub(super) fn is_graph(text: &str) -> bool {
    let start: Vec<_> = tokens(text).take(4).map(|(_, token)| token).collect();
    let is_keyword =
        |word: &str| ["graph", "digraph", "strict"].iter().any(|key| word.eq_ignore_ascii_case(key));
    matches!(start.first(), Some(Token::Name(word)) if is_keyword(word)) && start.contains(&Token::Mark('{'))
}

pub(super) fn read<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    use Token::{Edge, Mark, Name};
    let mut plan = Draft::new(path);
    let (lines, tokens): (Vec<_>, Vec<_>) = tokens(text).unzip();
    if tokens.last() != Some(&Mark('}')) {
        let cause = match tokens.last() {
            Some(Token::Unclosed) => "a quote or a comment opens here and never closes",
            _ => "the graph does not end with }, so the file may be cut short",
        };
        return Err(plan.error(lines.last().copied(), cause));
    }
    for at in (0..tokens.len()).filter(|&at| tokens[at] == Edge) {
        match (&tokens[..at], &tokens[at + 1..]) {
            (&[.., Name(device), Mark(':'), Name(port)], &[Name(peer), Mark(':'), Name(peer_port), ..])
                if ![device, port, peer, peer_port].contains(&"") =>
            {
                let ends = [PortRef::new(device, port), PortRef::new(peer, peer_port)];
                plan.connect(Some(lines[at]), ends, CableDetails::default())?;
            }
            _ => {
                plan.leave_out("since an edge needs a port at each end", || format!("on line {}", lines[at]))
            }
        }
    }
    Ok(plan)
}
