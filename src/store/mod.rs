//! The ledger and the event log on disk.
