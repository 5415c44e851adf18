//! What the model-based tests share.
