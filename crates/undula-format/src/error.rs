//! What can go wrong, and what is wrong but harmless.

use std::fmt;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Empty, or a file of another format.
    NotJpeg2000,
    /// The data ends too early.
    Truncated,
    /// The data breaks the standard.
    Damaged,
    /// Valid data, with a feature that undula or the chosen device lacks.
    Unsupported,
    /// The request does not suit the image.
    Request,
    /// The image needs more memory than there is, or than is allowed.
    TooLarge,
    /// A device is missing or has failed.
    Device,
    /// Reading or writing failed.
    Io,
    /// The call was told to stop.
    Interrupted,
    /// A fault of undula's own: a panic that a binding has caught.
    Internal,
}

/// A failure, in one line, with the place in the file where it has one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}", .0.message, Place(.0.offset))]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<u64>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), offset: None }))
    }

    #[cold]
    pub fn damaged(offset: u64, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format_args!("damaged: {cause}")).at(offset)
    }

    #[cold]
    pub fn truncated(offset: u64, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Truncated, format_args!("cut short: {cause}")).at(offset)
    }

    #[cold]
    pub fn unsupported(offset: u64, feature: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format_args!("not supported: {feature}")).at(offset)
    }

    /// A request or a setting does not suit the image.
    #[cold]
    pub fn refused(reason: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Request, reason)
    }

    /// Refuses with `rule` unless it holds.
    pub fn require(holds: bool, rule: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::refused(rule)) }
    }

    #[cold]
    pub fn no_memory(bytes: u64) -> Self {
        Self::new(ErrorKind::TooLarge, format_args!("too large: there is no memory for {bytes} more bytes"))
    }

    /// Sets the offset in the file.
    pub fn at(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message without the offset.
    pub fn cause(&self) -> &str {
        &self.0.message
    }

    /// In bytes from the start of the file.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

/// A fault in a file that decoding went past.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub message: String,
    /// In bytes from the start of the file.
    pub offset: u64,
}

impl Warning {
    #[cold]
    pub fn new(offset: u64, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), offset }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.message, Place(Some(self.offset)))
    }
}

struct Place(Option<u64>);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |offset| write!(f, " (at byte {offset})"))
    }
}
