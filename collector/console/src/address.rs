//! What is wrong with an address's parameters, in a reader's words and not the parser's.

use axum::extract::rejection::QueryRejection;

use crate::api::Refusal;

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), plain(&rejection.body_text()))
    }
}

/// The parser's phrases, and ours.
const PHRASES: [(&str, &str); 13] = [
    ("Failed to deserialize query string: ", ""),
    ("missing field", "the address lacks the parameter"),
    ("duplicate field", "the address repeats the parameter"),
    ("unknown field", "there is no parameter"),
    ("unknown variant", "there is no choice"),
    (", expected one of", "; use one of"),
    (", expected", "; use"),
    ("invalid digit found in string", "write a whole number"),
    ("cannot parse integer from empty string", "write a whole number"),
    ("number too large to fit in target type", "the number is too large"),
    ("invalid float literal", "write a number"),
    ("provided string was not", "write"),
    ("`", "\""),
];

fn plain(message: &str) -> String {
    PHRASES.iter().fold(message.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
}
