//! Numbers as any locale writes them, to plain decimals.

use std::borrow::Cow;

/// Reads the numbers of one column, and learns from them whether its decimal mark is a point or a comma.
pub(crate) struct Numbers {
    separator: u8,
    mark: Option<char>,
    /// A number such as `1,234` that had to be read before any other showed the mark: its line and text.
    presumed_from: Option<(u64, String)>,
}

impl Numbers {
    pub(super) fn new(separator: u8) -> Self {
        Self { separator, mark: None, presumed_from: None }
    }

    /// The number with a decimal point, no grouping and no exponent; `None` if the text is not a number.
    /// `whole` says that it is a count. The error is for a column that contradicts itself.
    pub(crate) fn plain<'a>(
        &mut self,
        text: &'a str,
        whole: bool,
        line: u64,
    ) -> Result<Option<Cow<'a, str>>, String> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let settled = |(int, fraction)| self.mark == Some('.') && digits(int) && digits(fraction);
        if digits(text) || text.split_once('.').is_some_and(settled) {
            return Ok(Some(text.into()));
        }
        let ascii: String = text.chars().filter_map(to_ascii).collect();
        let (mantissa, exponent) = ascii.split_once(['e', 'E']).unwrap_or((&ascii, "0"));
        let sign = if mantissa.starts_with('-') { "-" } else { "" };
        let mantissa = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let Some(exponent) = exponent.parse::<i16>().ok().filter(|e| (-400..400).contains(e)) else {
            return Ok(None);
        };

        let scientific = ascii.contains(['e', 'E']);
        let readings = ['.', ','].map(|mark| split(mantissa, mark, !scientific));
        let (int, fraction) = match readings {
            [None, None] => return Ok(None),
            [Some(reading), None] => self.learn('.', text).map(|()| reading)?,
            [None, Some(reading)] => self.learn(',', text).map(|()| reading)?,
            [Some(point), Some(comma)] if point == comma || self.presume(text, whole, line) == '.' => point,
            [_, Some(comma)] => comma,
        };
        Ok(Some(format!("{sign}{}", shift(&int, fraction, exponent)).into()))
    }

    fn learn(&mut self, mark: char, text: &str) -> Result<(), String> {
        match (self.mark.replace(mark), self.presumed_from.take()) {
            (Some(presumed), Some((line, earlier))) if presumed != mark => Err(format!(
                "{text:?} has {mark:?} as its decimal mark, which makes {earlier:?} on line {line} ambiguous; \
                 save the numbers without thousands separators"
            )),
            _ => Ok(()),
        }
    }

    /// The mark by which to read a number such as `1,234` or `1.234`.
    fn presume(&mut self, text: &str, whole: bool, line: u64) -> char {
        *self.mark.get_or_insert_with(|| {
            self.presumed_from = Some((line, text.to_owned()));
            // Locales with a decimal comma do not separate cells with commas, and a count has no fraction.
            if self.separator != b',' && text.contains(',') != whole { ',' } else { '.' }
        })
    }
}

fn to_ascii(c: char) -> Option<char> {
    match c {
        '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '\u{2019}' => Some(' '),
        '\u{2212}' => Some('-'),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0),
        _ => Some(c),
    }
}

/// The digits before and after the decimal mark, if the text is a well-formed number with that mark.
fn split(text: &str, mark: char, may_group: bool) -> Option<(String, &str)> {
    let (int, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = int.split(['.', ',', ' ']).collect();
    let grouped = may_group
        && (1..=3).contains(&groups[0].len())
        && !int.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let int = groups.concat();
    let all_digits = int.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (all_digits && int.len() + fraction.len() > 0 && (groups.len() == 1 || grouped))
        .then_some((int, fraction))
}

/// Moves the decimal point in the text, so that no digit passes through a float.
pub(crate) fn shift(int: &str, fraction: &str, places: i16) -> String {
    let zeros = "0".repeat(usize::from(places.unsigned_abs()));
    let (digits, point) = match places {
        0.. => (format!("{int}{fraction}{zeros}"), int.len() + zeros.len()),
        _ => (format!("{zeros}{int}{fraction}"), int.len()),
    };
    let (int, fraction) = (digits[..point].trim_start_matches('0'), digits[point..].trim_end_matches('0'));
    format!("{int:0>1}{}{fraction}", if fraction.is_empty() { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(separator: u8, cells: &[&str]) -> Result<Vec<String>, String> {
        let mut numbers = Numbers::new(separator);
        let read = |(line, cell): (u64, &&str)| {
            Ok(numbers.plain(cell, false, line)?.unwrap_or_default().into_owned())
        };
        (2..).zip(cells).map(read).collect()
    }

    #[test]
    fn each_locale_gives_the_same_number() {
        for text in [
            "1234567.5",
            "1,234,567.5",
            "1.234.567,5",
            "1\u{a0}234\u{a0}567,50",
            "1,2345675E+06",
            "１２３４５６７.５",
        ] {
            assert_eq!(column(b';', &[text]).unwrap(), ["1234567.5"], "{text}");
        }
        assert_eq!(
            column(b',', &["\u{2212}2.5e-3", "1.8446744073709551615e19"]).unwrap(),
            ["-0.0025", "18446744073709551615"]
        );
    }

    #[test]
    fn what_is_not_a_number_is_not_guessed_at() {
        assert_eq!(column(b',', &["about 12", "1.2.3", "12 34", "e5", ".", "1e999"]).unwrap().concat(), "");
    }

    #[test]
    fn three_digits_after_a_mark_follow_the_rest_of_the_column() {
        assert_eq!(column(b';', &["0,5", "4.096", "4,096"]).unwrap(), ["0.5", "4096", "4.096"]);
        assert_eq!(column(b',', &["4,096", "4.096"]).unwrap(), ["4096", "4.096"]);
        assert!(column(b';', &["4.096", "0,5"]).unwrap_err().contains("\"4.096\" on line 2 ambiguous"));
    }
}
