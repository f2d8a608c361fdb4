"""Making logs from Gymnasium envs: `collect` runs the env itself, and `Recorder` watches a loop that others run."""
