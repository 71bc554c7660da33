//! Internal to cuvet: starts a program behind the validation layer and collects its findings.
