//! Which encoding a platform answers in.

use fabricscope_proto::gnmi::Encoding;
use tonic::Status;

use super::model::{Model, Quirk};

/// The encoding in which a platform answers a request for `asked`.
pub(super) fn encoding(model: &Model, asked: Encoding) -> Result<Encoding, Status> {
    if model.has(Quirk::Database) {
        Ok(Encoding::JsonIetf)
    } else if model.encodings.contains(&asked) && asked != Encoding::Ascii {
        Ok(asked)
    } else {
        Err(Status::unimplemented(format!("unsupported encoding {}", asked.as_str_name())))
    }
}
