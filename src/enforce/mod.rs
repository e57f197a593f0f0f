//! Holds commitments on a stock Slurm.
