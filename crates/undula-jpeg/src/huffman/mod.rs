//! Huffman decoding (T.81 F.2.2, G.2).

mod index;
mod lookup;
mod progressive;
mod sequential;
mod stream;

pub(crate) use progressive::Progressive;
pub(crate) use stream::Cursor;
pub use stream::Stream;
