//! The HT block encoder (T.814 clause 7).

pub mod plain;
