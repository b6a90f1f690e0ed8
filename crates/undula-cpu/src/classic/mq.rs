//! The readers of a codeword segment: the MQ decoder (T.800 C.3), and raw bits (D.6).

use undula_format::tables::{MQ_AFTER_LPS, MQ_AFTER_MPS, MQ_QE, MQ_SWITCHES};

#[derive(Clone, Copy, Default)]
pub struct State {
    pub index: u8,
    pub mps: bool,
}

#[derive(Default)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    last: u8,
    interval: u32,
    code: u32,
    count: u32,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], raw: bool) -> Self {
        let mut reader = Self { bytes, ..Self::default() };
        if !raw {
            reader.byte_in();
            reader.code <<= 8;
            reader.byte_in();
            (reader.code, reader.count, reader.interval) = (reader.code << 7, reader.count - 7, 0x8000);
        }
        reader
    }

    /// Ones follow a marker, or the end.
    fn byte_in(&mut self) {
        let (byte, count) = match self.bytes.first() {
            None => (0xFF, 8),
            Some(0x90..) if self.last == 0xFF => (0xFF, 8),
            Some(&byte) => {
                self.bytes = &self.bytes[1..];
                (byte, if std::mem::replace(&mut self.last, byte) == 0xFF { 7 } else { 8 })
            }
        };
        (self.code, self.count) = (self.code.wrapping_add((byte as u32) << (16 - count)), count);
    }

    pub fn raw(&mut self) -> bool {
        if self.count == 0 {
            self.code = 0;
            self.byte_in();
        }
        self.count -= 1;
        self.code <<= 1;
        self.code >> 16 & 1 != 0
    }

    pub fn decode(&mut self, state: &mut State) -> bool {
        let (qe, mps) = (MQ_QE[state.index as usize] as u32, state.mps);
        self.interval -= qe;
        let mut is_mps = self.interval >= qe;
        if self.code >> 16 < qe {
            (self.interval, is_mps) = (qe, !is_mps);
        } else {
            self.code -= qe << 16;
            if self.interval >= 0x8000 {
                return mps;
            }
        }
        state.mps ^= !is_mps && MQ_SWITCHES.contains(&state.index);
        state.index = if is_mps { &MQ_AFTER_MPS } else { &MQ_AFTER_LPS }[state.index as usize];
        while self.interval < 0x8000 {
            if self.count == 0 {
                self.byte_in();
            }
            (self.interval, self.code, self.count) = (self.interval << 1, self.code << 1, self.count - 1);
        }
        mps == is_mps
    }
}
