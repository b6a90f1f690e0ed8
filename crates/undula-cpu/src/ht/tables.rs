//! The CxtVLC tables (T.814 Annex C), packed for the vector loop.

use undula_format::tables::{CXT_VLC, Codeword};

/// Indexed by `next 7 bits << 3 | context`: first for a block's top row of quads, then for the rest.
///
/// | bits | field |
/// | --- | --- |
/// | 0–2 | top row: the next quad's context; else bottom-left, either right, and bottom-right significance |
/// | 3 | `u_off` |
/// | 4–6 | codeword length |
/// | 7 | bottom-left significance |
/// | 8–15 | the [`state`] of each sample, two bits each |
pub static VLC: [[u16; 1025]; 2] = [pack(0), pack(1)];

/// What the VLC says of one sample. State 1 is significant with nothing known.
pub mod state {
    pub const INSIGNIFICANT: u8 = 0;
    /// The top bit is known, so MagSgn holds one bit fewer.
    pub const TOP_BIT_0: u8 = 2;
    pub const TOP_BIT_1: u8 = 3;
}

const fn pack(table: usize) -> [u16; 1025] {
    let (mut entries, mut index) = ([0; 1025], 0);
    while index < 1024 {
        let Codeword { rho, u_off, e_k, e_1, length, .. } = CXT_VLC[table][index];
        let (r0, r1, r2, r3) = (rho & 1, rho >> 1 & 1, rho >> 2 & 1, rho >> 3);
        let neighbours = if table == 0 { r0 | r1 | r2 << 1 } else { r1 | (r2 | r3) << 1 } | r3 << 2;
        let (mut states, mut sample) = (0, 0);
        while sample < 4 {
            states |= ((rho >> sample & 1) + (e_k >> sample & 1) + (e_1 >> sample & 1)) << (2 * sample);
            sample += 1;
        }
        entries[index] = u16::from_le_bytes([neighbours | u_off << 3 | length << 4 | r1 << 7, states]);
        index += 1;
    }
    entries
}

/// Two tables indexed by a column's states: a function of the top sample's, and of the bottom one's.
macro_rules! by_state {
    (|$state:ident| $value:expr) => {
        [
            bytes!(|i| {
                let $state = i & 3;
                $value
            }),
            bytes!(|i| {
                let $state = i >> 2;
                $value
            }),
        ]
    };
}
pub(crate) use by_state;
