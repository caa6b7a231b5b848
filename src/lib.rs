//! Shrike
