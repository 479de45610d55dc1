//! Closed sets of published words. They are always stored and sent by name, so adding one breaks no format.

/// A word outside its set, with the nearest one if it looks like a slip.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown {set} {word:?}{hint}")]
pub struct UnknownWord {
    set: &'static str,
    word: String,
    hint: String,
}

impl UnknownWord {
    /// The error for `word`, which is none of the `known` words of `set`.
    pub fn new<'a>(set: &'static str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let nearest = known.iter().map(|name| (strsim::levenshtein(name, word), name)).min();
        let hint = match nearest {
            Some((distance, name)) if distance <= word.chars().count().div_ceil(3) => {
                format!("; did you mean {name:?}?")
            }
            Some(_) if known.len() <= 12 => format!("; use one of: {}", known.join(", ")),
            _ => String::new(),
        };
        Self { set, word: word.to_owned(), hint }
    }
}

/// Declares an enum whose variants have a published name and a description.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis enum $type:ident as $set:literal { $($variant:ident = $name:literal, $help:literal;)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis enum $type { $(#[doc = $help] $variant,)* }

        impl $type {
            /// Every word, in declaration order.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The published name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What the word means, as one sentence.
            pub const fn help(self) -> &'static str {
                match self { $(Self::$variant => $help,)* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::UnknownWord;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($name => Ok(Self::$variant),)*
                    _ => Err($crate::UnknownWord::new($set, word, [$($name,)*])),
                }
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use crate::{Severity, Signal};

    #[test]
    fn a_slip_is_answered_with_the_nearest_word() {
        let error = "pfc_rx_frame".parse::<Signal>().unwrap_err();
        assert_eq!(error.to_string(), r#"unknown signal "pfc_rx_frame"; did you mean "pfc_rx_frames"?"#);
    }

    #[test]
    fn a_small_set_is_listed() {
        let error = "page".parse::<Severity>().unwrap_err();
        assert!(error.to_string().ends_with("use one of: info, warning, critical"), "{error}");
    }
}
