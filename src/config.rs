//! Config entries and intentions: how the mesh routes calls, and which it allows.
