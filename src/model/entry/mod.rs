//! Config entries and intentions.
