//! `cuvet doctor`.
