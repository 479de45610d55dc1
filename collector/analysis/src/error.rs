//! Why a question has no answer, and whose fault that is.

/// A failure. `?` gives [`Error::Failed`]; [`BadInput::bad_input`] gives the other.
#[derive(Debug)]
pub enum Error {
    /// The work failed, as when a disk or a server does.
    Failed(anyhow::Error),
    /// Bad usage, configuration or input.
    BadInput(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Blames an error on what the user gave.
pub trait BadInput<T> {
    /// The same result, with [`Error::BadInput`] for its error.
    fn bad_input(self) -> Result<T, Error>;
}

impl<T, E: Into<anyhow::Error>> BadInput<T> for Result<T, E> {
    fn bad_input(self) -> Result<T, Error> {
        self.map_err(|error| Error::BadInput(error.into()))
    }
}
