//! Whole slides.
