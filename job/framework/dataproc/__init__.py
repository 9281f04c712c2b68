"""Running on Dataproc. `submission`, `releasing`, `monitoring` and `workflows` serve the commands,
and `driver` is what Dataproc starts."""
