//! What a host file imports and exports.
