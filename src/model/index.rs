//! Typed positions in the lists of a `Cluster`. They hold for one snapshot only.

pub use index_vec::IndexVec;

index_vec::define_index_type! {
    /// A position in `Cluster::jobs`. It is not a job id.
    pub struct JobIdx = u32;
}

index_vec::define_index_type! {
    /// A position in `Cluster::partitions`.
    pub struct PartitionIdx = u32;
    DEFAULT = PartitionIdx::from_raw(0);
}

index_vec::define_index_type! {
    /// A position in `Cluster::reservations`.
    pub struct ReservationIdx = u32;
}
