//! Renders tables, JSON and pictures. Decides nothing.
