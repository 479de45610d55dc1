//! Influx line protocol: `measurement,tag=text field=1i,other="text" time`.

use std::sync::Arc;

use fabricscope_model::Labels;

use super::stamp;
use crate::points::{Point, flattened};

/// A text that is still open after this many line breaks was never closed.
const MOST_BREAKS: usize = 16;
const FORM: &str = "it is not JSON, and not `measurement,tags fields time`";

/// The text before the first of `ends` that is not escaped, without its escapes, and the rest from there.
fn until<'t>(text: &'t str, ends: &[char]) -> (String, &'t str) {
    let (mut taken, mut chars) = (String::new(), text.char_indices().peekable());
    while let Some((at, next)) = chars.next() {
        if ends.contains(&next) {
            return (taken, &text[at..]);
        }
        let is_escapable = |&(_, escaped): &(usize, char)| [',', ' ', '=', '"', '\\'].contains(&escaped);
        let escaped = if next == '\\' { chars.next_if(is_escapable) } else { None };
        taken.push(escaped.map_or(next, |(_, escaped)| escaped));
    }
    (taken, "")
}

fn field_value(text: &str) -> Option<(Box<str>, &str)> {
    if let Some(quoted) = text.strip_prefix('"') {
        let (value, rest) = until(quoted, &['"']);
        return Some((value.into(), rest.strip_prefix('"')?));
    }
    let (word, rest) = text.split_at(text.find([',', ' ']).unwrap_or(text.len()));
    let value = match word.to_ascii_lowercase().as_str() {
        "t" | "true" => "1".into(),
        "f" | "false" => "0".into(),
        _ => Point::number(Some(word.trim_end_matches(['i', 'u'])).filter(|n| n.parse::<f64>().is_ok())?),
    };
    Some((value, rest))
}

fn parse(line: &str) -> Option<Vec<Point>> {
    let ((measurement, mut rest), mut labels) = (until(line, &[',', ' ']), Labels::new());
    while let Some(tag) = rest.strip_prefix(',') {
        let (name, after) = until(tag, &['=', ',', ' ']);
        let (text, after) = until(after.strip_prefix('=')?, &[',', ' ']);
        labels.extend((!text.is_empty()).then(|| (flattened(&name), text)));
        rest = after;
    }
    let (mut fields, mut separator) = (Vec::new(), ' ');
    while let Some(field) = rest.strip_prefix(separator) {
        let (name, after) = until(field, &['=', ',', ' ']);
        let (value, after) = field_value(after.strip_prefix('=')?)?;
        fields.push((name, value));
        (rest, separator) = (after, ',');
    }
    let time = Some(rest.trim()).filter(|time| !time.is_empty()).map(str::parse).transpose().ok()?;
    let (labels, stamp) = (Arc::new(labels), time.and_then(stamp));
    let point =
        |(field, value)| Point { name: name(&measurement, field), labels: labels.clone(), value, stamp };
    Some(fields.into_iter().map(point).collect::<Vec<_>>()).filter(|points| !points.is_empty())
}

/// A field that is a whole path needs nothing of the measurement, which is only the user's name for it.
pub(super) fn name(measurement: &str, field: impl AsRef<str>) -> fabricscope_model::Name {
    let field = super::path::without_modules(field.as_ref());
    if field.starts_with('/') { field.into() } else { format!("{}/{field}", flattened(measurement)).into() }
}

/// Whether a line ends within a field's text.
fn is_unfinished(line: &str) -> bool {
    let mut rest = until(line, &[' ']).1;
    loop {
        let Some(quoted) = until(rest, &['"']).1.strip_prefix('"') else { return false };
        let Some(after) = until(quoted, &['"']).1.strip_prefix('"') else { return true };
        rest = after;
    }
}

/// The points of each line, with its number. A text may hold line breaks, as six bytes of a MAC address can.
pub(in crate::import) fn lines<S: AsRef<str>>(
    lines: impl Iterator<Item = S>,
) -> impl Iterator<Item = (u64, Result<Vec<Point>, String>)> {
    let mut lines = (1..).zip(lines);
    std::iter::from_fn(move || {
        let is_data = |(_, line): &(u64, S)| line.as_ref().trim().starts_with(|first| first != '#');
        let (number, first) = lines.find(is_data)?;
        let mut line = first.as_ref().to_owned();
        for _ in 0..MOST_BREAKS {
            let Some((_, more)) = is_unfinished(&line).then(|| lines.next()).flatten() else { break };
            line.extend(["\n", more.as_ref()]);
        }
        Some((number, parse(line.trim()).ok_or_else(|| FORM.to_owned())))
    })
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Time;

    use super::*;

    #[test]
    fn escapes_types_and_the_time_are_read() {
        let line = r#"if\ counters,name=Ethernet\ 1\,2,a-b=c up=true,text="say \"a, b\"",big=1.5e+09,n=7u 1790000000"#;
        let points = parse(line).unwrap();
        let values: Vec<_> = points.iter().map(|point| (&*point.name, &*point.value)).collect();
        let expected = [("up", "1"), ("text", "say \"a, b\""), ("big", "1500000000"), ("n", "7")];
        let expected = expected.map(|(field, value)| (format!("if_counters/{field}"), value));
        assert_eq!(values, expected.iter().map(|(name, value)| (name.as_str(), *value)).collect::<Vec<_>>());
        assert_eq!((points[0].label("name"), points[0].label("a_b")), (Some("Ethernet 1,2"), Some("c")));
        assert_eq!(points[0].stamp, Some(Time::from_secs(1_790_000_000)));
    }

    #[test]
    fn a_text_may_hold_a_line_break() {
        let text = "# saved\nm,q=\" id=\"a\nb\",n=1i\n\nm n=2i";
        let read: Vec<_> =
            lines(text.lines()).map(|(line, points)| (line, points.unwrap()[0].value.clone())).collect();
        assert_eq!(read, [(2, "a\nb".into()), (5, "2".into())]);
    }

    #[test]
    fn other_text_is_refused() {
        for line in ["time,device,port", "m a=", "m a=\"open", "m,a b=1", "m a=1 noon", "m a=x"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
