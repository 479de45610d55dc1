//! Reads a rules file: changes to the default settings, for the whole fabric or for some of its ports.

mod selector;
mod settings;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fabricscope_model::{Kind, Labels, UnknownWord};
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use selector::fits_description;
pub(crate) use selector::{Link, Selector};
pub(crate) use settings::{Dcqcn, Settings};
use settings::{KEYS, Key};

const DEFAULTS: &str = include_str!("../../../../rules/detectors.toml");

/// What is wrong with a rules file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {key}{}{message}", if key.is_empty() { "" } else { ": " })]
pub struct RulesError {
    /// The line, from 1.
    pub line: usize,
    /// The key, as `section.name`; empty for a syntax error.
    pub key: String,
    /// What is wrong, and what would be right.
    pub message: String,
}

#[derive(Debug, Clone)]
enum Change {
    Number(&'static Key, f32),
    Dcqcn(Dcqcn),
    Disable(Vec<Kind>),
}

/// Changes for the places that a selector chooses.
#[derive(Debug, Clone, Default)]
struct Override {
    line: usize,
    selector: Selector,
    /// Each with its line.
    changes: Vec<(usize, Change)>,
}

impl Override {
    fn apply(&self, settings: &mut Settings) {
        for (_, change) in &self.changes {
            match change {
                Change::Number(key, value) => *(key.slot)(settings) = *value,
                Change::Dcqcn(mode) => settings.dcqcn = *mode,
                Change::Disable(kinds) => settings.disabled.clone_from(kinds),
            }
        }
    }

    /// `settings` with these changes, unless they contradict each other.
    fn over(&self, settings: &Settings) -> Result<Settings, RulesError> {
        let mut settings = settings.clone();
        self.apply(&mut settings);
        let Some(keys) = settings.contradiction() else { return Ok(settings) };
        let blamed = self.changes.iter().find_map(|(line, change)| match change {
            Change::Number(key, _) if keys.contains(&key.name) => Some((*line, key.name)),
            _ => None,
        });
        let (line, key) = blamed.unwrap_or((1, keys[0]));
        Err(RulesError {
            line,
            key: key.into(),
            message: format!("{} must not be above {}", keys[0], keys[1]),
        })
    }
}

/// Detector settings: the defaults with a user's changes. They are saved as the user's text.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Rules {
    text: String,
    base: Arc<Settings>,
    overrides: Vec<Override>,
}

impl Default for Rules {
    fn default() -> Self {
        static BASE: LazyLock<Arc<Settings>> = LazyLock::new(|| {
            let parsed = Rules::parse_over(DEFAULTS, &Settings::default());
            parsed.expect("a test checks the built-in rules").base
        });
        Self { text: String::new(), base: BASE.clone(), overrides: Vec::new() }
    }
}

impl From<Rules> for String {
    fn from(rules: Rules) -> Self {
        rules.text
    }
}

impl TryFrom<String> for Rules {
    type Error = RulesError;

    fn try_from(text: String) -> Result<Self, RulesError> {
        Self::parse(&text)
    }
}

impl Rules {
    /// Reads a user's file over the defaults.
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        Self::parse_over(text, &Self::default().base)
    }

    fn parse_over(text: &str, defaults: &Settings) -> Result<Self, RulesError> {
        let file = File(text.strip_prefix('\u{feff}').unwrap_or(text));
        let table = DeTable::parse(file.0)
            .map_err(|error| file.error(error.span().unwrap_or_default(), "", error.message()))?;
        let (mut everywhere, mut overrides) = (Override::default(), Vec::new());
        for (name, value) in table.get_ref() {
            match (name.get_ref().as_ref(), value.get_ref()) {
                ("override", DeValue::Array(entries)) => {
                    overrides =
                        entries.iter().map(|entry| file.read_override(entry)).collect::<Result<_, _>>()?;
                }
                ("override", _) => {
                    return Err(file.error(name.span(), "override", "write it as [[override]]"));
                }
                (name, _) => file.read_setting(name, value, &mut everywhere)?,
            }
        }
        let base = everywhere.over(defaults)?;
        for entry in &overrides {
            Override::over(entry, &base)?;
        }
        Ok(Self { text: text.to_owned(), base: Arc::new(base), overrides })
    }

    /// The settings where no override applies.
    pub(crate) fn base(&self) -> &Arc<Settings> {
        &self.base
    }

    /// Each override's line and selector, in order.
    pub(crate) fn selectors(&self) -> impl Iterator<Item = (usize, &Selector)> {
        self.overrides.iter().map(|entry| (entry.line, &entry.selector))
    }

    /// The settings with the overrides at these positions applied in order.
    pub(crate) fn with(&self, matching: &[usize]) -> Arc<Settings> {
        let mut settings = self.base.clone();
        for &position in matching {
            self.overrides[position].apply(Arc::make_mut(&mut settings));
        }
        settings
    }
}

/// The text being read, for turning positions into lines.
struct File<'a>(&'a str);

impl File<'_> {
    fn line(&self, span: Range<usize>) -> usize {
        1 + self.0.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn error(&self, span: Range<usize>, key: &str, message: impl ToString) -> RulesError {
        RulesError { line: self.line(span), key: key.to_owned(), message: message.to_string() }
    }

    fn text<'v>(&self, key: &str, value: &'v Spanned<DeValue<'_>>) -> Result<&'v str, RulesError> {
        value.get_ref().as_str().ok_or_else(|| self.error(value.span(), key, "expected text in quotes"))
    }

    /// One text, or a list of some.
    fn texts(&self, key: &str, value: &Spanned<DeValue<'_>>) -> Result<Vec<String>, RulesError> {
        match value.get_ref() {
            DeValue::Array(items) if !items.is_empty() => {
                items.iter().map(|item| self.text(key, item).map(str::to_owned)).collect()
            }
            _ => Ok(vec![self.text(key, value)?.to_owned()]),
        }
    }

    fn labels(&self, key: &str, value: &Spanned<DeValue<'_>>) -> Result<Labels, RulesError> {
        let table = value.get_ref().as_table();
        let table = table.ok_or_else(|| self.error(value.span(), key, r#"write { rack = "a1" }"#))?;
        table
            .iter()
            .map(|(name, value)| Ok((name.get_ref().to_string(), self.text(key, value)?.to_owned())))
            .collect()
    }

    fn read_override(&self, entry: &Spanned<DeValue<'_>>) -> Result<Override, RulesError> {
        let refuse = |message| self.error(entry.span(), "override", message);
        let table = entry.get_ref().as_table().ok_or_else(|| refuse("write it as [[override]]"))?;
        let mut read = Override { line: self.line(entry.span()), ..Override::default() };
        for (name, value) in table {
            let (name, selector) = (name.get_ref().as_ref(), &mut read.selector);
            match name {
                "device" => selector.device = Some(self.text(name, value)?.into()),
                "port" => selector.port = Some(self.text(name, value)?.into()),
                "labels" => selector.labels = self.labels(name, value)?,
                "peer_labels" => selector.peer_labels = self.labels(name, value)?,
                "description" => selector.descriptions = self.texts(name, value)?,
                _ => self.read_setting(name, value, &mut read)?,
            }
        }
        if read.selector == Selector::default() {
            return Err(refuse("give a device, port, labels, peer_labels or description for it to apply to"));
        }
        if read.changes.is_empty() {
            return Err(refuse("it changes no setting"));
        }
        Ok(read)
    }

    fn read_setting(
        &self,
        key: &str,
        value: &Spanned<DeValue<'_>>,
        into: &mut Override,
    ) -> Result<(), RulesError> {
        let refuse = |message: String| self.error(value.span(), key, message);
        let change = match (key, value.get_ref()) {
            ("disable", DeValue::Array(kinds)) => {
                let kind = |item| self.text(key, item)?.parse().map_err(|e| self.error(item.span(), key, e));
                Change::Disable(kinds.iter().map(kind).collect::<Result<_, _>>()?)
            }
            ("disable", _) => {
                return Err(refuse(r#"expected a list of kinds, such as ["congestion"]"#.into()));
            }
            ("ecn.dcqcn", mode) => Change::Dcqcn(match mode.as_str() {
                Some("auto") => Dcqcn::Auto,
                Some("on") => Dcqcn::On,
                Some("off") => Dcqcn::Off,
                _ => return Err(refuse(r#"expected "auto", "on" or "off""#.into())),
            }),
            (_, DeValue::Table(table)) if !key.contains('.') => {
                let sections = KEYS.iter().filter_map(|known| Some(known.name.split_once('.')?.0));
                let sections: std::collections::BTreeSet<_> = sections.collect();
                if !sections.contains(key) {
                    return Err(refuse(UnknownWord::new("section", key, sections).to_string()));
                }
                return table.iter().try_for_each(|(name, value)| {
                    self.read_setting(&format!("{key}.{}", name.get_ref()), value, into)
                });
            }
            (_, number) => {
                let names = KEYS.iter().map(|known| known.name).chain(["ecn.dcqcn", "disable"]);
                let known = KEYS.iter().find(|known| known.name == key);
                let known =
                    known.ok_or_else(|| refuse(UnknownWord::new("setting", key, names).to_string()))?;
                let range = known.range;
                let sensible =
                    |n: &f32| (range.low..=range.high).contains(n) && !(range.whole && n.fract() != 0.0);
                let number = read_number(number).filter(sensible);
                Change::Number(known, number.ok_or_else(|| refuse(format!("expected {}", range.words)))?)
            }
        };
        into.changes.push((self.line(value.span()), change));
        Ok(())
    }
}

fn read_number(value: &DeValue<'_>) -> Option<f32> {
    match value {
        DeValue::Integer(whole) => i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n as f32),
        DeValue::Float(float) => float.as_str().parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_has_a_default() {
        let mut settings = Settings::clone(Rules::default().base());
        for key in KEYS {
            assert!(*(key.slot)(&mut settings) > 0.0, "{}", key.name);
        }
    }

    #[test]
    fn nonsense_is_refused_with_its_line_and_key() {
        let cases = [
            ("[pause]\nstalled_ratio = 90", "line 2: pause.stalled_ratio: expected a share"),
            ("[pause]\nstalled_ratio = nan", "line 2: pause.stalled_ratio: expected a share"),
            ("[pause]\n\nwarn_seconds = '3s'", "line 3: pause.warn_seconds: expected seconds"),
            ("link.flap_downs = 2.5", "line 1: link.flap_downs: expected a whole number"),
            ("[pause]\nwarn_second = 3", "line 2: pause.warn_second: unknown setting"),
            ("[paws]", "line 1: paws: unknown section"),
            ("[pause]\nstalled_ratio = 0.01", "line 2: pause.stalled_ratio: pause.noticed_ratio must not be"),
            ("disable = ['storm']", "line 1: disable: unknown incident kind"),
            ("\n[[override]]\nlink.flap_downs = 5", "line 2: override: give a device"),
            ("[[override]]\ndevice = 'a'", "line 1: override: it changes no setting"),
            ("[[override]]\npeer_labels = 'a'", "line 2: peer_labels: write {"),
            ("[[override]]\ndescription = []", "line 2: description: expected text"),
            ("[ecn]\ndcqcn = true", "line 2: ecn.dcqcn: expected"),
            ("\n[pause", "line 2: "),
        ];
        for (text, expected) in cases {
            let error = Rules::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{text}: {error}");
        }
    }
}
