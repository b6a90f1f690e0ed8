//! Both ends of a codeword segment, as T.800 C.2, C.3 and D.6 have them.

use undula_format::encode::Pass;
use undula_format::tables::{MQ_AFTER_LPS, MQ_AFTER_MPS, MQ_QE, MQ_SWITCHES};

#[derive(Clone, Copy, Default)]
pub struct State {
    pub index: u8,
    pub mps: bool,
}

impl State {
    fn qe(self) -> u32 {
        MQ_QE[self.index as usize].into()
    }

    fn adapt(&mut self, is_mps: bool) {
        self.mps ^= !is_mps && MQ_SWITCHES.contains(&self.index);
        self.index = if is_mps { &MQ_AFTER_MPS } else { &MQ_AFTER_LPS }[self.index as usize];
    }
}

/// A writer codes `truth`, and a reader ignores it. Both return the decision.
pub trait Channel {
    fn code(&mut self, state: &mut State, truth: bool) -> bool;
}

#[derive(Default)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    raw: bool,
    last: u8,
    interval: u32,
    code: u32,
    count: u32,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], raw: bool) -> Self {
        let mut reader = Self { bytes, raw, ..Self::default() };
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
        (self.code, self.count) = (self.code + ((byte as u32) << (16 - count)), count);
    }

    fn shift(&mut self) {
        if self.count == 0 {
            self.byte_in();
        }
        (self.interval, self.code, self.count) = (self.interval << 1, self.code << 1, self.count - 1);
    }
}

impl Channel for Reader<'_> {
    fn code(&mut self, state: &mut State, _: bool) -> bool {
        if self.raw {
            self.code &= 0xFFFF;
            self.shift();
            return self.code >> 16 & 1 != 0;
        }
        let (qe, mps) = (state.qe(), state.mps);
        self.interval -= qe;
        let mut is_mps = self.interval >= qe;
        if self.code >> 16 < qe {
            (self.interval, is_mps) = (qe, !is_mps);
        } else {
            self.code -= qe << 16;
        }
        if self.interval < 0x8000 {
            state.adapt(is_mps);
        }
        while self.interval < 0x8000 {
            self.shift();
        }
        mps == is_mps
    }
}

pub struct Writer {
    /// After a byte that is not part of the segment.
    bytes: Vec<u8>,
    raw: bool,
    interval: u32,
    code: u32,
    count: u32,
}

impl Writer {
    pub fn new(raw: bool) -> Self {
        Self { bytes: vec![0], raw, interval: 0x8000, code: 0, count: if raw { 8 } else { 12 } }
    }

    fn byte_out(&mut self) {
        let last = self.bytes.last_mut().unwrap();
        if *last != 0xFF && self.code >> 27 != 0 {
            (*last, self.code) = (*last + 1, self.code & 0x7FF_FFFF);
        }
        self.count = if *last == 0xFF { 7 } else { 8 };
        self.bytes.push((self.code >> (27 - self.count)) as u8);
        self.code &= (1 << (27 - self.count)) - 1;
    }

    fn put_raw(&mut self, bit: bool) {
        (self.code, self.count) = (self.code << 1 | bit as u32, self.count - 1);
        if self.count == 0 {
            self.bytes.push(self.code as u8);
            (self.code, self.count) = (0, if self.code == 0xFF { 7 } else { 8 });
        }
    }

    pub fn record(&self, gain: i32) -> Pass {
        let (bytes, last_byte) = (self.bytes.len() as u16 - 1, *self.bytes.last().unwrap());
        Pass { gain, ceiling: self.code + self.interval, bytes, count: self.count as u8, last_byte }
    }

    /// C.2.9. A last 0xFF is left for the reader to supply.
    pub fn finish(mut self) -> Vec<u8> {
        if self.raw {
            (0..self.count).for_each(|_| self.put_raw(true));
        } else {
            let end = self.code + self.interval;
            self.code |= 0xFFFF;
            self.code -= if self.code >= end { 0x8000 } else { 0 };
            for _ in 0..2 {
                self.code <<= self.count;
                self.byte_out();
            }
        }
        self.bytes.pop_if(|last| *last == 0xFF);
        self.bytes.split_off(1)
    }
}

impl Channel for Writer {
    fn code(&mut self, state: &mut State, truth: bool) -> bool {
        if self.raw {
            self.put_raw(truth);
            return truth;
        }
        let (qe, is_mps) = (state.qe(), truth == state.mps);
        self.interval -= qe;
        if is_mps == (self.interval >= qe) {
            self.code += qe;
        } else {
            self.interval = qe;
        }
        if self.interval < 0x8000 {
            state.adapt(is_mps);
        }
        while self.interval < 0x8000 {
            (self.interval, self.code, self.count) = (self.interval << 1, self.code << 1, self.count - 1);
            if self.count == 0 {
                self.byte_out();
            }
        }
        truth
    }
}
