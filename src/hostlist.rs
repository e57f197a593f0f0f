//! Slurm's host lists, such as `gpu[1-4,08]`.
