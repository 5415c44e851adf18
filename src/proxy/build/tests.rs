//! The pass, tested on plain data.
