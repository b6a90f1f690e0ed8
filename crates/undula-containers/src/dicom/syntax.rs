//! Transfer syntaxes (PS3.5 section 10).

use super::unsupported;
use undula::names::Names;
use undula::{Coder, Result};

/// A transfer syntax that undula writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Htj2kLossless,
    Htj2kRpcl,
    Htj2k,
    J2kLossless,
    J2k,
    /// Explicit VR Little Endian.
    Uncompressed,
}

pub const SYNTAXES: Names<Syntax> = Names {
    what: "syntax",
    entries: &[
        ("htj2k-lossless", Syntax::Htj2kLossless),
        ("htj2k-rpcl", Syntax::Htj2kRpcl),
        ("htj2k", Syntax::Htj2k),
        ("j2k-lossless", Syntax::J2kLossless),
        ("j2k", Syntax::J2k),
        ("uncompressed", Syntax::Uncompressed),
    ],
};

pub(super) const IMPLICIT: &str = "1.2.840.10008.1.2";
pub(super) const DEFLATED: &str = "1.2.840.10008.1.2.1.99";
pub(super) const BIG_ENDIAN: &str = "1.2.840.10008.1.2.2";
pub(super) const RLE: &str = "1.2.840.10008.1.2.5";

/// Those whose pixels are read, each without the UID of [`IMPLICIT`], with which they all begin.
const READABLE: [(&str, &str); 16] = [
    ("", "Implicit VR Little Endian"),
    (".1", "Explicit VR Little Endian"),
    (".1.99", "Deflated Explicit VR Little Endian"),
    (".2", "Explicit VR Big Endian"),
    (".5", "RLE Lossless"),
    (".4.50", "JPEG Baseline"),
    (".4.51", "JPEG Extended"),
    (".4.57", "JPEG Lossless"),
    (".4.70", "JPEG Lossless, First-Order Prediction"),
    (".4.80", "JPEG-LS Lossless"),
    (".4.81", "JPEG-LS Near-Lossless"),
    (".4.90", "JPEG 2000 Lossless"),
    (".4.91", "JPEG 2000"),
    (".4.201", "HTJ2K Lossless"),
    (".4.202", "HTJ2K Lossless RPCL"),
    (".4.203", "HTJ2K"),
];

impl Syntax {
    pub fn uid(self) -> &'static str {
        match self {
            Self::Htj2kLossless => "1.2.840.10008.1.2.4.201",
            Self::Htj2kRpcl => "1.2.840.10008.1.2.4.202",
            Self::Htj2k => "1.2.840.10008.1.2.4.203",
            Self::J2kLossless => "1.2.840.10008.1.2.4.90",
            Self::J2k => "1.2.840.10008.1.2.4.91",
            Self::Uncompressed => "1.2.840.10008.1.2.1",
        }
    }

    pub fn of_uid(uid: &str) -> Option<Self> {
        SYNTAXES.entries.iter().map(|entry| entry.1).find(|syntax| syntax.uid() == uid)
    }

    pub fn coder(self) -> Option<Coder> {
        match self {
            Self::Htj2kLossless | Self::Htj2kRpcl | Self::Htj2k => Some(Coder::Ht),
            Self::J2kLossless | Self::J2k => Some(Coder::Classic),
            Self::Uncompressed => None,
        }
    }

    pub fn allows_loss(self) -> bool {
        matches!(self, Self::Htj2k | Self::J2k)
    }
}

/// Refuses a syntax whose pixels undula cannot read.
pub(super) fn name(uid: &str) -> Result<&'static str> {
    let known = READABLE.iter().find(|entry| uid.strip_prefix(IMPLICIT) == Some(entry.0));
    known
        .map(|entry| entry.1)
        .ok_or_else(|| unsupported(format_args!("pixels in the transfer syntax {}", uid.escape_debug())))
}

pub(super) fn is_native(uid: &str) -> bool {
    [IMPLICIT, DEFLATED, BIG_ENDIAN, Syntax::Uncompressed.uid()].contains(&uid)
}
