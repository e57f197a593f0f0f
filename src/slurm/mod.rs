//! Slurm's side: the conf grammar, the snapshot readers and the command client.
