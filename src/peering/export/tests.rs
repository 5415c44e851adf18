//! The exporter, round by round.
