//! An embeddable service catalog.
