//! Exported functions that only tests call.

stand_in_common::export_hooks!(machine: crate::runtime::lock());
