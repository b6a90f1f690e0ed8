//! Encodes batches: from samples to compacted code-blocks, which are downloaded once.

mod classic;
