"""Runs on the nodes of a Slurm cluster: one job a node, submitted through submitit."""
