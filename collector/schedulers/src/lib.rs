//! Reads jobs from Slurm and Kubernetes.
