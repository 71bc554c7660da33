//! Internal to cuvet: facts about a machine, its loader, driver and toolkits.
